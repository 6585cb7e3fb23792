#!/usr/bin/env bash
# Runs the tests: all of them with back ends for LLVM 22, 15 and 14, and those that depend on LLVM again with 14 alone and
# with none. THOROUGH=1 adds the slow cases, and a short set with each major in between.
source "$(dirname "$0")/common.sh"
need_packages binutils clang-14 clang-22 clang-tools-22 csmith dpkg-dev file gcc-12-source gdb git libc++-22-dev \
  libc++abi-22-dev libclang-rt-22-dev libcsmith-dev libgc-dev libllvm19 liblua5.4-dev libmpich-dev libncurses-dev \
  libfaust2 libosmesa6-dev libpng-dev libssl-dev libunwind-22-dev linux-perf lld-22 llvm-14-dev llvm-15-dev mpich \
  pkgconf postgresql-15 postgresql-client-15 python3 python3-dev python3-halide python3-numba util-linux \
  xz-utils zlib1g-dev
need_python_packages
need_libgcc 14.2.0
need_packages g++-aarch64-linux-gnu
need_conda qemu qemu-execve-aarch64==10.2.2

need_conda python-oldest python=3.9
need_conda python-newest python=3.14
need_conda glibc-2.28 sysroot_linux-64=2.28

between=()
if [[ ${THOROUGH:-} ]]; then
  need_packages libegl-mesa0 libgl1-mesa-dri libopenvdb-ax-tools mlir-22-tools piglit python3-openvdb
  need_conda gandiva libarrow-gandiva==23.0.1
  need_libgcc 13.2.0 13.3.0 15.2.0
  between=(15 16 17 18 19 20 21)
fi
others=(14 OFF "${between[@]}")

configure build 22 15 14
for llvm in "${others[@]}"; do configure "build/llvm-$llvm" "$llvm"; done
build_others() { for llvm in "${others[@]}"; do build "build/llvm-$llvm"; done; }
run_tests() { ctest --test-dir "$@" --output-on-failure --parallel "$(nproc)"; }

build build
beside build_others
cargo test --locked -p jitney -p jitney-ctest
run_tests build --exclude-regex python_package
finish_beside
# It builds back ends, which two builds must not do at once.
beside run_tests build --tests-regex python_package
scripts/memcheck.sh parallel sources stress
scripts/test-aarch64.sh
finish_beside

for llvm in 14 OFF; do run_tests "build/llvm-$llvm" --label-regex every_llvm; done
for llvm in "${between[@]}"; do run_tests "build/llvm-$llvm" --label-regex short; done
