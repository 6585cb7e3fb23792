#!/usr/bin/env bash
# Builds the benchmarks for ORC and for Jitney, runs both and prints the tables. Run nothing else meanwhile.
source "$(dirname "$0")/common.sh"
need_packages clang-22 clang-tools-22 libosmesa6-dev llvm-22 mlir-22-tools postgresql-15 postgresql-client-15 python3 \
  python3-halide python3-numba time
need_packages g++-aarch64-linux-gnu
need_conda qemu qemu-execve-aarch64==10.2.2
need_python_packages
configure build 22 15 14
build build jitney_build benches
scripts/fetch-inputs.sh build/inputs
LLVM_SYS_221_PREFIX=$(llvm-config-22 --prefix) \
  cargo build --release --locked --manifest-path benches/rust/Cargo.toml --target-dir build/rust-bench

selftest() {
  local output=build/inputs/$1
  [[ $output -nt benches/sqlite_selftest.c ]] ||
    clang-22 -O0 -fPIC -I build/inputs/sqlite -Qunused-arguments -c benches/sqlite_selftest.c -o "$output" "${@:2}"
}
selftest selftest.o
selftest selftest-sections.o -ffunction-sections -fdata-sections
selftest selftest.bc -Xclang -disable-O0-optnone -emit-llvm
selftest selftest.ll -Xclang -disable-O0-optnone -emit-llvm -S
clang-22 -O0 -fPIC -I build/inputs/sqlite -c -emit-llvm examples/sql.c -o - |
  llvm-link-22 - build/inputs/selftest.bc -o build/inputs/sql.bc

lua_selftest() {
  local output=$PWD/build/inputs/$1 sources=("$PWD"/benches/lua_selftest.c "$PWD"/build/inputs/lua/*.c)
  [[ $output -nt benches/lua_selftest.c ]] && return
  mkdir -p "$output.parts"
  (cd "$output.parts" && clang-22 -O0 -fPIC -I ../lua -c -emit-llvm "${sources[@]}" "${@:2}" && llvm-link-22 ./*.bc -o "$output")
}

unoptimized=(-O2 -Xclang -disable-llvm-passes)
selftest sqlite-tiered.bc "${unoptimized[@]}" -emit-llvm
lua_selftest lua-tiered.bc "${unoptimized[@]}"
gcc -O2 -I build/inputs/sqlite -c examples/sql.c -o build/inputs/sql.o
clang-22 -O2 -c -emit-llvm examples/expressions/runtime.c -o build/inputs/runtime.bc

counter() { gcc -O2 -x c - -o "build/inputs/$1" "${@:2}" <<<'__thread long count; long count_up(void) { return ++count; }'; }
counter counter.so -fPIC -shared
counter counter-pic.o -fPIC -c
counter counter.o -c

python3 -B benches/compare.py build "$@"
python3 -B benches/compare_ir.py build "$@"
python3 -B benches/compare_default.py build "$@"
python3 -B benches/compare_code.py build "$@"
python3 -B benches/compare_aarch64.py build "$@"
python3 -B benches/compare_tiers.py build
python3 -B benches/compare_warm.py build
python3 -B benches/compare_cached.py build
python3 -B benches/compare_repl.py build
python3 -B benches/compare_lli.py build --plot docs/tiering.svg
build/venv/bin/python -B benches/compare_hosts.py build
rm -rf build/wheel/bench
scripts/wheel.sh build/wheel/bench
python3 -m venv build/wheel/bench
build/wheel/bench/bin/pip install --quiet build/wheel/bench/*.whl llvmlite==0.50.0
build/wheel/bench/bin/python -B benches/compare_python.py
python3 -B benches/compare_rust.py build
python3 -B benches/compare_exec.py build
python3 -B benches/compare_mcjit.py build
python3 -B benches/compare_lljit.py build
python3 -B benches/compare_postgresql.py build/stage/lib/libjitney-orc.so
