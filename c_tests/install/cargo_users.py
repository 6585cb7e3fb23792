"""A project outside the checkout takes Jitney with `cargo add`, on a machine with only Rust and a C compiler."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support.harness import BUILD, ROOT, attempt, run

TOOLS = ["git", "cc", "gcc", "as", "ld", "ar"]
BACKEND = BUILD / "stage/lib/jitney/llvm-22.so"

thorough = unittest.skipUnless(os.getenv("THOROUGH"), "slow")

# It runs a loop until that has been optimized, and says whether its own process has loaded LLVM.
HOT = r"""
fn main() -> jitney::Result<()> {
    let session = jitney::Session::with_options(&jitney::SessionOptions::new().tier_thresholds(10, 10))?;
    let module = session.add("define i64 @f(i64 %x) { %y = mul i64 %x, 3  ret i64 %y }")?;
    let f = module.function::<extern "C" fn(i64) -> i64>("f")?;
    let start = std::time::Instant::now();
    while session.statistics().reoptimizations == 0 && start.elapsed().as_secs() < 60 {
        assert_eq!(unsafe { f.call(14) }, 42);
    }
    let has_llvm = std::fs::read_to_string("/proc/self/maps").unwrap().contains("libLLVM");
    println!("{} {} {has_llvm}", session.statistics().reoptimizations, unsafe { f.call(5) });
    Ok(())
}"""

FALLBACK = r"""
fn main() -> jitney::Result<()> {
    let session = jitney::Session::new()?;
    let module = session.add(r#"module asm ".globl f; f: lea 2(%rdi), %eax; ret""#)?;
    let result = unsafe { module.function::<extern "C" fn(i32) -> i32>("f")?.call(40) };
    println!("{result} {}", session.statistics().fallbacks);
    Ok(())
}"""


def read_example(name):
    return (ROOT / "examples" / f"{name}.rs").read_text()


class CargoUsers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        os.chdir(cls.folder)
        cls.addClassCleanup(os.chdir, BUILD)
        shutil.copytree(ROOT, "repository", ignore=shutil.ignore_patterns(".git", "build", "build-*", "target"))
        for command in ["init -b main", "add .", "-c user.name=test -c user.email= commit -m test"]:
            run("git", *command.split(), cwd="repository")

        Path("tools").mkdir()
        for tool in TOOLS:
            Path("tools", tool).symlink_to(shutil.which(tool))
        rust = Path(run("rustc", "--print", "sysroot").strip(), "bin")
        cls.environment = {name: value for name, value in os.environ.items() if not name.startswith("JITNEY_")}
        # All the builds share their dependencies, and make nothing that is not needed here.
        cls.environment |= {"CARGO_TARGET_DIR": str(cls.folder / "target"), "CARGO_INCREMENTAL": "0"}
        cls.environment |= {"PATH": f"{cls.folder}/tools:{rust}", "CARGO_PROFILE_DEV_DEBUG": "0"}

        cls.new_project("user")
        readme = re.search(r"(?s)```rust\n(.*?)```", (ROOT / "README.md").read_text())[1]
        programs = {"readme": readme, "hot": HOT, "fallback": FALLBACK}
        for name, source in (programs | {name: read_example(name) for name in ["grep", "swap"]}).items():
            Path(f"user/src/bin/{name}.rs").write_text(source)
        cls.cargo("build", "--bins", cwd="user")
        cls.programs = cls.folder / "target/debug"

    @classmethod
    def cargo(cls, *arguments, cwd, **variables):
        return run("cargo", *arguments, cwd=cwd, env=cls.environment | variables)

    @classmethod
    def new_project(cls, name, *options):
        cls.cargo("new", name, cwd=".")
        Path(name, "src/bin").mkdir()
        # With these versions, a new release of some crate cannot fail the test.
        shutil.copy(ROOT / "Cargo.lock", name)
        cls.cargo("add", "--git", (cls.folder / "repository").as_uri(), "jitney", *options, cwd=name)

    def start(self, program, *arguments, backend="", **options):
        environment = self.environment | {"JITNEY_LLVM_BACKEND": str(backend)}
        return attempt(self.programs / program, *arguments, env=environment, **options)

    def test_the_readmes_example(self):
        self.assertEqual(self.start("readme").stdout, "49\n")

    def test_the_program_keeps_its_c_library_and_links_no_llvm(self):
        self.assertEqual(run("nm", "--dynamic", "--defined-only", self.programs / "readme"), "")
        self.assertNotRegex(run("nm", self.programs / "readme"), r"(?m) [TtWw] (malloc|dlsym|pthread_create|_Znwm)$")
        self.assertNotRegex(run("ldd", self.programs / "readme"), r"LLVM|stdc\+\+")

    def test_a_shared_library_keeps_its_own_name(self):
        Path("user/src/lib.rs").write_text("#[unsafe(no_mangle)] extern fn f() { jitney::Session::new().unwrap(); }")
        self.addCleanup(os.remove, "user/src/lib.rs")
        self.cargo("rustc", "--lib", "--crate-type", "cdylib", cwd="user")
        self.assertNotIn("libjitney", run("readelf", "--dynamic", self.programs / "libuser.so"))

    def test_the_layers_cannot_be_named(self):
        layers = re.findall(r"(?m)^mod (\w+);", (ROOT / "src/lib.rs").read_text())
        Path("user/src/bin/pry.rs").write_text(f"use jitney::{{{', '.join(layers)}}}; fn main() {{}}")
        errors = attempt("cargo", "build", "--bin", "pry", cwd="user", env=self.environment).stderr
        self.assertIn("session", layers)
        self.assertCountEqual(re.findall(r"module `(\w+)` is private", errors), layers)

    def test_the_example_finds_what_grep_does(self):
        text = (ROOT / "docs/guide.md").read_text() + "ab\n\nno newline at the end"
        for expression in ["session", r"[a-z]+_(new|free)\(?", "(a|b)*a(a|b)", "[^ -~]", "x*", "t.e end", "qqq"]:
            expected = attempt("grep", "-aE", expression, input=text, env={"LC_ALL": "C"}).stdout
            for backend in ["", BACKEND]:
                found = self.start("grep", expression, input=text, backend=backend)
                self.assertEqual((found.returncode, found.stdout), (0, expected), expression)
        self.assertIn("not closed", self.start("grep", "(a", input="").stderr)

    def test_what_needs_llvm_works_with_a_back_end(self):
        for program, output in [("swap", "42\n"), ("fallback", "42 1\n")]:
            self.assertRegex(self.start(program).stderr, "(?s)NoLlvm.*JITNEY_LLVM_BACKEND")
            self.assertEqual(self.start(program, backend=BACKEND).stdout, output)

    def test_the_back_ends_install_optimizes_hot_code(self):
        self.assertEqual(self.start("hot", backend=BACKEND).stdout, "1 15 false\n")

    def test_a_programs_neighbours_are_not_taken_for_an_install(self):
        for folder in ["other/bin", "other/lib/jitney", "other/lib/elsewhere"]:
            Path(folder).mkdir(parents=True)
        Path("other/bin/jitney").write_text(f"#!/bin/sh\n: > {self.folder}/started")
        Path("other/bin/jitney").chmod(0o755)
        for program in ["hot", "swap"]:
            shutil.copy(self.programs / program, "other/bin")
        shutil.copy(BACKEND.with_name("backends"), "other/lib/jitney")
        shutil.copy(BACKEND, "other/lib/jitney")
        self.assertIn("NoLlvm", self.start(self.folder / "other/bin/swap").stderr)
        # A back end that has been parted from its install works in the program's own process.
        parted = shutil.copy(BACKEND, self.folder / "other/lib/elsewhere")
        self.assertEqual(self.start(self.folder / "other/bin/hot", backend=parted).stdout, "1 15 true\n")
        self.assertFalse(Path("started").exists())

    def test_cargo_package(self):
        self.cargo("package", "--locked", cwd="repository")
        files = self.cargo("package", "--list", cwd="repository").split()
        self.assertEqual([it for it in files if not re.search(r"^[\w.]+$|\.rs$|unlinked\.c|rust\.md", it)], [])

    @thorough
    def test_inkwell_with_an_old_and_a_new_llvm(self):
        self.new_project("with-inkwell", "--no-default-features", "--features", "inkwell")
        Path("with-inkwell/src/main.rs").write_text(read_example("from_inkwell"))
        self.cargo("add", "inkwell@0.11", "--no-default-features", "--features", "target-x86", cwd="with-inkwell")
        for major, minor in [(14, 0), (22, 1)]:
            prefix = {f"LLVM_SYS_{major}{minor}_PREFIX": run(f"llvm-config-{major}", "--prefix").strip()}
            feature = f"inkwell/llvm{major}-{minor}-force-dynamic"
            self.assertEqual(self.cargo("run", "--features", feature, cwd="with-inkwell", **prefix), "42\n")


unittest.main()
