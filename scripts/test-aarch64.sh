#!/usr/bin/env bash
# Builds Jitney for AArch64 on x86-64, and runs its tests under QEMU. By default that is a short set, with no LLVM.
# THOROUGH=1 runs more, with back ends for Debian's arm64 LLVM 22 and 14, and partly on an emulated machine.
# Arguments go to ctest.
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

# need_root FOLDER ARCHITECTURE "PACKAGES" ["PACKAGES WITHOUT THEIR DEPENDENCIES" [FINISH]]: unpacks Debian's packages.
# An apt with a state of its own leaves the machine's packages alone.
need_root() {
  [[ $(cat "$1/installed" 2>/dev/null) == "${*:2}" ]] && return
  local state=$tools/apt package
  local apt=(apt-get -qq -o APT::Architecture="$2" -o APT::Architectures="$2" -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state")
  rm -rf "$state" "$1"
  mkdir -p "$state"/{lists,archives}/partial
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends $3
  [[ -z ${4:-} ]] || (cd "$state/archives" && "${apt[@]}" download $4)
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$1"; done
  rm -r "$state"
  "${5:-:}" "$1"
  echo "${*:2}" >"$1/installed"
}

finish_sysroot() {
  # A link to an absolute path would lead out of it.
  find "$1" -type l -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$1" {} ';'
  local config
  for config in "$1"/usr/lib/llvm-*/bin/llvm-config; do
    mv "$config" "$config-arm64"
    write_program "$config" "[ \"\$ON_EMULATED_MACHINE\" ] && exec '$config-arm64' \"\$@\"
exec '$qemu' -L '$1' '$config-arm64' \"\$@\""
  done
}

# What the packages' own scripts would have done.
finish_machine() {
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >"$1/etc/passwd"
  echo 127.0.0.1 localhost >"$1/etc/hosts"
  /usr/bin/python3 -m compileall -q "$1/usr/lib/python3.11"
}

# Emulated code is slow in any case, so the build is a quick one.
write_program "$tools/cargo" "RUSTC='$rust/rustc' exec '$rust/cargo' \"\$@\" \\
  --config profile.release.opt-level=1 --config profile.release.codegen-units=16"

if [[ ${THOROUGH:-} ]]; then
  need_packages clang-14 cpio csmith gcc-12-source libcsmith-dev lld-22 llvm-14 llvm-22 xz-utils
  need_root "$sysroot" arm64 "libatomic1 libllvm14 libllvm22 liblsan0 libstdc++6" \
    "liblua5.4-dev libpng-dev libssl-dev llvm-14 llvm-14-dev llvm-22 llvm-22-dev zlib1g-dev" finish_sysroot
  # Installing it could remove a newer qemu-utils.
  need_root "$tools/qemu-system" amd64 qemu-system-arm
  need_root "$tools/machine" arm64 "bash busybox-static clang-14 clang-22 cmake coreutils dash diffutils findutils g++ gdb grep
    libc++-22-dev libc++abi-22-dev libc-bin libgc-dev libncurses-dev linux-image-6.12-arm64-16k linux-perf lld-22
    postgresql-15 procps python3 sed util-linux zlib1g-dev" "llvm-14 llvm-22" finish_machine
  write_program "$tools/rustc" "exec '$rust/rustc' --target aarch64-unknown-linux-gnu \"\$@\""
  folder=build/aarch64-llvm label=emulated
  options=(-DJITNEY_LLVM="22;14" -DJITNEY_LLVM_CONFIG="$(printf '%s;' "$sysroot"/usr/lib/llvm-{22,14}/bin/llvm-config)"
    -DEMULATED_ROOT="$sysroot" -DEMULATED_RUSTC="$tools/rustc" -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined)
else
  folder=build/aarch64 label=emulated_short
  options=(-DJITNEY_LLVM=OFF)
fi
# One test has a Jitney of this machine's drive an emulated executor.
if [[ -z ${NATIVE_JITNEY:-} ]]; then
  configure build/llvm-OFF OFF
  build build/llvm-OFF jitney_core
fi
options+=(-DNATIVE_JITNEY="${NATIVE_JITNEY:-$PWD/build/llvm-OFF/stage/bin/jitney}")

cmake -S . -B "$folder" --toolchain cmake/aarch64-linux-gnu.cmake -DCMAKE_CROSSCOMPILING_EMULATOR="$qemu" "${options[@]}" \
  -DJITNEY_CARGO="$tools/cargo" -DJITNEY_CARGO_TARGET_DIR="$tools/target" --log-level=WARNING --no-warn-unused-cli
build "$folder"
# The suites' own slow cases would take many hours.
ctest=(env -u THOROUGH ctest --test-dir "$folder" --output-on-failure "$@")
"${ctest[@]}" --parallel "$(nproc)" --label-regex "$label"
[[ -z ${THOROUGH:-} ]] || c_tests/support/machine.sh "$tools" env SECONDS_PER_TEST=900 "${ctest[@]}" --label-regex machine
