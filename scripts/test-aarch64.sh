#!/usr/bin/env bash
# Builds Jitney for AArch64 in build/aarch64, on x86-64, and runs tests under QEMU. Arguments go to ctest.
source "$(dirname "$0")/common.sh"
need_packages ca-certificates clang-22 cmake csmith g++ g++-aarch64-linux-gnu libcsmith-dev make python3
# Debian's QEMU runs stale code from a page that is mapped twice. This one also follows a program into its children.
need_conda qemu qemu-execve-aarch64==10.2.2
need_conda rust-aarch64 rust==1.94.0 rust-std-aarch64-unknown-linux-gnu==1.94.0

folder=$PWD/build/aarch64
rust=$PWD/build/conda/rust-aarch64/bin
mkdir -p "$folder"

# Cargo builds again whatever an altered wrapper has built, so one is written only if it differs.
write_program() {
  local text="#!/bin/sh"$'\n'$2
  [[ $(cat "$folder/$1" 2>/dev/null) == "$text" ]] || echo "$text" >"$folder/$1"
  chmod +x "$folder/$1"
}
# That Rust is one release older than Jitney needs, and has the two features that became stable since. Emulated code is slow
# in any case, so the build is a quick one.
write_program rustc-with-features \
  "RUSTC_BOOTSTRAP=1 exec \"\$@\" -Aunused-features '-Zcrate-attr=feature(if_let_guard, push_mut)'"
write_program older-cargo "RUSTC='$rust/rustc' RUSTC_WORKSPACE_WRAPPER='$folder/rustc-with-features' exec '$rust/cargo' \"\$@\" \\
  --ignore-rust-version --config profile.release.opt-level=1 --config profile.release.codegen-units=16"

cmake -S . -B "$folder" --toolchain cmake/aarch64-linux-gnu.cmake -DJITNEY_LLVM=OFF -DJITNEY_CARGO="$folder/older-cargo" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="$PWD/build/conda/qemu/bin/qemu-execve-aarch64" --log-level=WARNING
build "$folder"
ctest --test-dir "$folder" --output-on-failure --parallel "$(nproc)" "$@"
