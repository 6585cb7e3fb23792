"""Each way to get Jitney gives something that runs outside the checkout."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from support.harness import BUILD, HAS_LLVM, ROOT, ScratchTest, attempt, run

HOST = ROOT / "c_tests/install/package/host.c"
ANSWER = "define i32 @answer() { ret i32 42 }\ndefine i32 @main() { %x = call i32 @answer()\nret i32 %x }"


class Packages(ScratchTest):
    def setUp(self):
        super().setUp()
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))
        Path("answer.ll").write_text(ANSWER)
        source = "int answer(void) { return 42; } int main(void) { return answer(); }"
        self.input = "answer.ll" if HAS_LLVM else self.compile("answer.c", source)

    def check_programs(self, folder):
        for where in [[], ["--executor", folder / "jitney-executor"]]:
            self.assertEqual(attempt(folder / "jitney", "run", *where, self.input).returncode, 42)

    def check_prefix(self, prefix):
        self.check_programs(prefix / "bin")
        flags = run("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/jitney.pc").split()
        run("gcc", HOST, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "host")
        self.assertEqual(attempt("./host", self.input).returncode, 42)
        self.assertIn("Apache License", (prefix / "share/doc/jitney/LICENSE").read_text())

    def pack(self, kind, pattern):
        # With Make as the generator it would first build, under the other tests.
        run(
            "cpack",
            "-G",
            kind,
            "--config",
            BUILD / "CPackConfig.cmake",
            "-B",
            Path.cwd(),
            "-D",
            "CPACK_CMAKE_GENERATOR=Ninja",
        )
        return next(Path.cwd().glob(pattern))

    def test_the_tarball(self):
        tarball = self.pack("TGZ", "jitney-*.tar.gz")
        run("tar", "xf", tarball)
        self.check_prefix(tarball.with_name(tarball.name.removesuffix(".tar.gz")))

    def test_the_debian_package(self):
        package = self.pack("DEB", "jitney-*.deb")
        self.assertEqual("libllvm" in run("dpkg-deb", "--field", package, "Depends"), HAS_LLVM)
        self.assertIn("Inst jitney", run("apt-get", "install", "--simulate", package))
        run("dpkg-deb", "--extract", package, "root")
        self.check_prefix(Path.cwd() / "root/usr")

    if not HAS_LLVM:
        # These build Jitney afresh, which is quickest without LLVM and without optimizing. They share what Cargo
        # builds of the dependencies.

        @classmethod
        def setUpClass(cls):
            super().setUpClass()
            cls.cargo_folder = cls.enterClassContext(tempfile.TemporaryDirectory())

        def repository(self):
            """The working tree, committed."""
            shutil.copytree(ROOT, "repository", ignore=shutil.ignore_patterns(".git", "build", "build-*", "target"))
            for command in ["init -b main", "add .", "-c user.name=test -c user.email= commit -m test"]:
                run("git", *command.split(), cwd="repository")
            return Path("repository").resolve().as_uri()

        def build(self, *command):
            settings = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16"}
            run(*command, env={**os.environ, **settings})

        def test_fetch_content(self):
            options = [f"-DJITNEY_REPOSITORY={self.repository()}", "-DJITNEY_LLVM=OFF"]
            run("cmake", "-S", HOST.parent, "-B", "outside", *options, f"-DJITNEY_CARGO_TARGET_DIR={self.cargo_folder}")
            self.build("cmake", "--build", "outside")
            for host in ["outside/shared_host", "outside/static_host"]:
                self.assertEqual(attempt(host, self.input).returncode, 42)

        def test_cargo_install(self):
            options = ["--locked", "--root", "prefix", "--target-dir", self.cargo_folder]
            self.build("cargo", "install", "--git", self.repository(), "jitney", *options)
            self.check_programs(Path.cwd() / "prefix/bin")


unittest.main()
