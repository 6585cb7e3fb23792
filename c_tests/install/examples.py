"""The examples work, and the docs show nothing else."""

import os
import re
import shutil
import unittest
from pathlib import Path

from support.harness import BUILD, CLANG, ROOT, ScratchTest, run

STAGE = BUILD / "stage"
LLVM = "/usr/lib/llvm-22"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
BLOCKS = [(page.name, language, text) for page in PAGES for language, text in BLOCK.findall(page.read_text())]
TUTORIAL = BLOCK.findall((ROOT / "docs/guide.md").read_text().split("\n## ")[1])


class Examples(ScratchTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
        Path("P").symlink_to(STAGE)
        path = f"{STAGE}/bin:{LLVM}/bin:{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, "HOME": str(self.folder)}

    def output_of(self, source, *arguments, compiler="gcc", launcher=(), more=()):
        flags = ["-Wall", "-Wextra", "-Werror", "-IP/include", "-LP/lib", "-ljitney", f"-Wl,-rpath,{STAGE}/lib"]
        run(compiler, source, *flags, *more, "-o", "example")
        return run(*launcher, "./example", *arguments, env=self.environment)

    def test_the_smallest_host(self):
        self.assertEqual(self.output_of("square.c"), "49\n")

    def test_an_engine(self):
        self.assertEqual(self.output_of("engine.c", "scale.ll"), "42\n")

    def test_hot_swap(self):
        self.assertEqual(self.output_of("swap.c"), "1\n42\n")

    def test_the_repl_answers_as_its_page_shows(self):
        session = next(text for page, language, text in BLOCKS if (page, language) == ("repl.md", "text"))
        typed = "".join(re.findall(r"^> (.*\n)", session, re.MULTILINE))
        self.output_of("repl.c", launcher=["true"])
        shown, printed = (re.sub(r"(?m)^> .*\n|0x\w+", "", it) for it in (session, run("./example", input=typed)))
        self.assertEqual(printed, shown)

    def test_an_executor(self):
        guest = self.compile(
            "guest.c", Path("remote_guest.c").read_text(), "-IP/include", "-Wall", "-Wextra", "-Werror"
        )
        self.assertEqual(self.output_of("remote_host.c", guest), "hello, host\n42\n")

    def test_cpp(self):
        self.assertEqual(self.output_of("typed.cpp", compiler="g++"), "49\n")

    def test_mpi(self):
        kernels = [lambda x: x * x, lambda x: 3 * x, lambda x: x + 1, abs]
        total = sum(kernels[(task // 4 + task) % 4]((task - 10) * 1000 + x) for task in range(32) for x in range(1000))
        output = self.output_of("mpi_tasks.c", compiler="mpicc.mpich", launcher=["mpiexec.mpich", "-n", "4"])
        self.assertEqual(output, f"32 tasks on 4 ranks gave {total}, which is right\n")

    def test_an_expression_jit(self):
        run(CLANG, "-O2", "-c", "-emit-llvm", "-Wall", "-Wextra", "-Werror", "expressions/runtime.c")
        llvm = [f"-isystem{LLVM}/include", f"{LLVM}/lib/libLLVM.so"]
        output = self.output_of("expressions/expressions.cpp", "runtime.bc", "300", "llvm", compiler="g++", more=llvm)
        self.assertRegex(output, r"^compiled 3\d\d hits [1-9]\d+ evicted [1-9]\d+ ")
        self.assertRegex(run("./example", "runtime.bc", "2000", "baseline"), r"^compiled 2\d\d\d ")

    def test_a_calculator_on_lljit(self):
        places = f"-DCMAKE_PREFIX_PATH={STAGE};{LLVM}"
        run("cmake", "-S", "calculator", "-B", "built", places, "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
        run("cmake", "--build", "built")
        output = run("built/calculator", input=Path("calculator/session.txt").read_text() + "fib(\nfib(20)\n")
        results = [line.split()[0] for line in output.splitlines() if not line.startswith("defined")]
        self.assertEqual(results, ["25.000000", "91.000000", "27.500000", "error:", "6765.000000", "Jitney"])

    def test_a_host_with_its_own_compiler(self):
        answer = self.compile("answer.c", "int answer(void) { return 42; }")
        self.assertEqual(self.output_of("own_compiler.c", answer), "found\ncompiling version 1\n42\n")

    def test_the_code_in_the_docs_is_from_the_examples(self):
        files = [path for path in Path().rglob("*.*") if path.is_file()]
        known = {line.strip() for path in files for line in path.read_text().splitlines()} | {"/* ... */"}
        for page, language, text in BLOCKS:
            if language not in ("sh", "text"):
                self.assertEqual({line.strip() for line in text.splitlines()} - known, set(), page)

    def test_the_reference_is_complete_and_the_links_hold(self):
        reference, header = (ROOT / "docs/reference.md").read_text(), (STAGE / "include/jitney.h").read_text()
        helps = "".join(run(STAGE / "bin/jitney", command, "-h") for command in ["run", "exec", "compile"])
        names = re.findall(r"^ +(--[\w-]+)", helps, re.MULTILINE)
        names += re.findall(r"typedef struct (\w+) ", header) + re.findall(r"#define JITNEY_ERROR_(\w+)", header)
        self.assertEqual([name for name in names if f"`{name}`" not in reference], [])
        for page in PAGES:
            text = page.read_text()
            self.assertEqual([it for it in re.findall(r"`(jitney_(?!packed_)\w+)`", text) if it not in header], [])
            for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), (page, file))
                if anchor:
                    titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                    self.assertIn(anchor, [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles], page)

    def test_the_tutorial_prints_what_it_shows(self):
        Path("empty").mkdir()
        os.chdir("empty")
        (_, build), *steps = TUTORIAL
        # The build has brought us here, so only the install is left.
        Path("build").symlink_to(BUILD)
        run("bash", "-ec", build.split(" && ")[-1])
        self.assertEqual([language for language, _ in steps], ["sh", "text"] * 2)
        for (_, commands), (_, shown) in zip(steps[::2], steps[1::2], strict=True):
            self.assertEqual(run("bash", "-e", input=commands), shown)

    def test_the_commands_in_the_docs(self):
        source = "int main(void) { for (volatile int i = 0; i < 50000000; i++) {} }"
        shutil.copy(self.compile("a.c", source, "-g", "-fPIC"), "program.o")
        run(CLANG, "-S", "-emit-llvm", "a.c")
        run(CLANG, "-O2", "-c", "-emit-llvm", "a.c", "-o", "app.bc")
        Path("liborc_rt-x86_64.a").symlink_to(f"{LLVM}/lib/clang/22/lib/linux/liborc_rt-x86_64.a")
        # Those that build and test Jitney have brought us here.
        commands = [text for _, language, text in BLOCKS if language == "sh" and not re.match("cmake|scripts/", text)]
        commands = [text for text in commands if ("sh", text) not in TUTORIAL]
        self.assertGreater(len(commands), 4)
        for text in commands:
            # By default Debian lets only root use perf.
            sudo = ["sudo", "-E", "env", f"PATH={self.environment['PATH']}"] if os.geteuid() and "perf" in text else []
            run(*sudo, "bash", "-ec", f"exec > output; {text}".replace(" && ", "\n"), env=self.environment, input="")


unittest.main()
