#!/usr/bin/env bash
# Runs every test: all of them with LLVM 22, and those that depend on LLVM again with 19, with 14 and with none.
source "$(dirname "$0")/common.sh"
need_packages binutils clang-14 clang-tools-22 csmith gdb libclang-rt-22-dev libcsmith-dev liblua5.4-dev libmpich-dev \
  libpng-dev libssl-dev linux-perf llvm-14-dev mpich pkgconf postgresql-15 postgresql-client-15 python3 python3-numpy \
  util-linux zlib1g-dev

build build 22
cargo test --locked --release --target-dir build/cargo
ctest --test-dir build --output-on-failure --parallel "$(nproc)"

for llvm in 19 14 OFF; do
  build "build/llvm-$llvm" "$llvm"
  ctest --test-dir "build/llvm-$llvm" --output-on-failure --parallel "$(nproc)" --label-regex every_llvm
done
