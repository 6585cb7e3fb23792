"""Jitney needs neither a recent glibc nor Debian's folders."""

import os
import unittest
from pathlib import Path

from support.harness import BUILD, JITNEY, ROOT, ScratchTest, attempt, run

# scripts/test.sh installs these. Debian's libgcc needs a newer glibc.
SYSROOT = ROOT / "build/conda/glibc-2.28/x86_64-conda-linux-gnu/sysroot"
LIBGCC = ROOT / "build/conda/libgcc-14.2.0/lib"

PROGRAM = r"""#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <fcntl.h>
    #include <gnu/libc-version.h>
    #include <math.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <sys/stat.h>
    static __thread int own = 40;
    static void *count(void *result) { return *(int *)result = own += 2, NULL; }
    int main(int argc, char **argv) {
      struct stat a, b, c, d;
      if (stat("/", &a) || lstat("/", &b) || fstat(open("/", O_RDONLY), &c) || fstatat(AT_FDCWD, "/", &d, 0)) return 1;
      if (a.st_ino != b.st_ino || a.st_ino != c.st_ino || a.st_ino != d.st_ino) return 2;
      if (mknod(argv[1], S_IFIFO | 0600, 0) || stat(argv[1], &a) || !S_ISFIFO(a.st_mode)) return 3;
      static char stack[1 << 16];
      pthread_attr_t attributes;
      pthread_t thread;
      int result;
      pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stack, sizeof stack);
      if (pthread_create(&thread, &attributes, count, &result) || pthread_join(thread, NULL)) return 4;
      printf("%s %d %.0f %d\n", gnu_get_libc_version(), result, cbrt(argc * 4), dlsym(RTLD_DEFAULT, "main") == main);
    }"""


class OtherSystems(ScratchTest):
    def test_glibc_2_28(self):
        folders = [SYSROOT / "lib64", SYSROOT / "usr/lib64", LIBGCC]
        flags = [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", "-Wl,--disable-new-dtags"]
        flags += [f"-Wl,--dynamic-linker={SYSROOT}/lib64/ld-linux-x86-64.so.2"]
        flags += [f"-Wl,-rpath,{folder}" for folder in folders]
        linking = [*(f"-Lnative={folder}" for folder in folders), *(f"-Clink-arg={flag}" for flag in flags)]
        built = BUILD / "old-glibc"
        run("cargo", "rustc", "--locked", "--bin", "jitney", "--target-dir", built, "--", *linking, cwd=ROOT)
        # Unoptimized, so that the headers do not turn `stat` into another call.
        main = self.compile("main.c", PROGRAM, "-O0", "-nostdinc", *self.old_headers())
        self.assertIn("U fstatat\n", run("nm", main))
        self.assertEqual(run(built / "debug/jitney", "run", main, "--", "fifo"), "2.28 42 2 1\n")

    def old_headers(self):
        return ["-isystem", run("gcc", "-print-file-name=include").strip(), "-isystem", SYSROOT / "usr/include"]

    def test_a_gcc_under_a_prefix_of_its_own(self):
        for folder, name in [("lib/gcc/x86_64-redhat-linux/13", "first"), ("lib64", "second")]:
            Path("toolset", folder).mkdir(parents=True)
            member = self.compile(f"{name}.c", f"int {name} = 21;")
            run("ar", "rc", f"toolset/{folder}/lib{name}.a", member)
        Path("toolset/bin").mkdir()
        Path("toolset/bin/gcc").touch(0o755)
        main = self.compile("main.c", "extern int first, second; int main(void) { return first + second; }")
        command = [JITNEY, "run", main, "-lfirst", "-lsecond"]
        self.assertIn("cannot find", attempt(*command).stderr)
        path = f"{self.folder}/toolset/bin:{os.environ['PATH']}"
        self.assertEqual(attempt(*command, env={"PATH": path}).returncode, 42)


unittest.main()
