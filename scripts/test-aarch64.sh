#!/usr/bin/env bash
# Builds Jitney for AArch64 on x86-64, and runs its tests under QEMU. By default that is a short set, with no LLVM.
# THOROUGH=1 runs more, with a back end for Debian's arm64 LLVM 22. Arguments go to ctest.
source "$(dirname "$0")/common.sh"
need_packages ca-certificates clang-22 cmake g++ g++-aarch64-linux-gnu make python3
# Debian's QEMU runs stale code from a page that is mapped twice.
need_conda qemu qemu-execve-aarch64==10.2.2
need_conda rust-aarch64 rust==1.94.0 rust-std-aarch64-unknown-linux-gnu==1.94.0

qemu=$PWD/build/conda/qemu/bin/qemu-execve-aarch64
rust=$PWD/build/conda/rust-aarch64/bin
tools=$PWD/build/aarch64-tools
sysroot=$tools/sysroot
mkdir -p "$tools"

# Cargo builds again whatever an altered wrapper has built, so one is written only if it differs.
write_program() {
  local text="#!/bin/sh"$'\n'$2
  [[ $(cat "$1" 2>/dev/null) == "$text" ]] || echo "$text" >"$1"
  chmod +x "$1"
}

# Unpacks Debian's arm64 packages. An apt with a state of its own leaves the machine's packages alone.
need_sysroot() {
  local libraries=(libatomic1 libllvm22 liblsan0 libstdc++6) alone=(liblua5.4-dev libpng-dev libssl-dev llvm-22 llvm-22-dev zlib1g-dev)
  [[ $(cat "$sysroot/installed" 2>/dev/null) == "${libraries[*]} ${alone[*]}" ]] && return
  local state=$tools/apt package
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
  rm -rf "$state" "$sysroot"
  mkdir -p "$state"/{lists,archives}/partial
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${libraries[@]}"
  (cd "$state/archives" && "${apt[@]}" download "${alone[@]}")
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
  # A link to an absolute path would lead out of it.
  find "$sysroot" -type l -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$sysroot" {} ';'
  mv "$sysroot"/usr/lib/llvm-22/bin/llvm-config{,-arm64}
  rm -r "$state"
  echo "${libraries[*]} ${alone[*]}" >"$sysroot/installed"
}

# Emulated code is slow in any case, so the build is a quick one.
write_program "$tools/cargo" "RUSTC='$rust/rustc' exec '$rust/cargo' \"\$@\" \\
  --config profile.release.opt-level=1 --config profile.release.codegen-units=16"

if [[ ${THOROUGH:-} ]]; then
  need_packages clang-14 csmith libcsmith-dev llvm-22
  need_sysroot
  llvm_config=$sysroot/usr/lib/llvm-22/bin/llvm-config
  write_program "$llvm_config" "exec '$qemu' -L '$sysroot' '$llvm_config-arm64' \"\$@\""
  write_program "$tools/rustc" "exec '$rust/rustc' --target aarch64-unknown-linux-gnu \"\$@\""
  folder=build/aarch64-llvm label=emulated
  options=(-DJITNEY_LLVM=22 -DJITNEY_LLVM_CONFIG="$llvm_config" -DEMULATED_ROOT="$sysroot" -DEMULATED_RUSTC="$tools/rustc"
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined)
else
  folder=build/aarch64 label=emulated_short
  options=(-DJITNEY_LLVM=OFF)
fi
# One test has a Jitney of this machine's drive an emulated executor.
configure build/llvm-OFF OFF
build build/llvm-OFF jitney_core
options+=(-DNATIVE_JITNEY="$PWD/build/llvm-OFF/stage/bin/jitney")

cmake -S . -B "$folder" --toolchain cmake/aarch64-linux-gnu.cmake -DCMAKE_CROSSCOMPILING_EMULATOR="$qemu" "${options[@]}" \
  -DJITNEY_CARGO="$tools/cargo" -DJITNEY_CARGO_TARGET_DIR="$tools/target" --log-level=WARNING --no-warn-unused-cli
build "$folder"
ctest --test-dir "$folder" --output-on-failure --parallel "$(nproc)" --label-regex "$label" "$@"
