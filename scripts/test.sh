#!/usr/bin/env bash
# Runs the tests: all of them with LLVM 22, and those that depend on LLVM again with 14 and with none. THOROUGH=1 adds
# LLVM 19 and the slow cases.
source "$(dirname "$0")/common.sh"
need_packages binutils clang-14 clang-tools-22 csmith dpkg-dev file gdb git libc++-22-dev libc++abi-22-dev \
  libclang-rt-22-dev libcsmith-dev libgc-dev libllvm19 liblua5.4-dev libmpich-dev libncurses-dev libpng-dev libssl-dev \
  libunwind-22-dev linux-perf lld-22 llvm-14-dev mpich pkgconf postgresql-15 postgresql-client-15 python3 util-linux \
  zlib1g-dev
need_python_packages
need_libgcc 14.2.0

others=(14 OFF)
if [[ ${THOROUGH:-} ]]; then
  need_packages clang-19 llvm-19-dev
  need_libgcc 13.2.0 13.3.0 15.2.0
  others+=(19)
fi
build_others() { for llvm in "${others[@]}"; do build "build/llvm-$llvm" "$llvm"; done; }

build build 22
beside build_others
cargo test --locked --no-default-features -p jitney -p jitney-ctest
ctest --test-dir build --output-on-failure --parallel "$(nproc)"
finish_beside
scripts/memcheck.sh parallel sources stress

for llvm in "${others[@]}"; do
  ctest --test-dir "build/llvm-$llvm" --output-on-failure --parallel "$(nproc)" --label-regex every_llvm
done
