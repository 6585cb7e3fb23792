#!/usr/bin/env bash
# Builds Jitney, then has it compile SQLite from bitcode and run a query: the one given, or a sample.
source "$(dirname "$0")/common.sh"
need_packages clang-22
configure build 22
build build jitney_core jitney_backends
scripts/fetch-inputs.sh build/inputs

cd build/inputs
[[ -f sqlite3.bc ]] || clang-22 -O2 -Xclang -disable-llvm-passes -c -emit-llvm sqlite/sqlite3.c
clang-22 -c -I sqlite ../../examples/sql.c
query=${1:-"SELECT 'SQLite ' || sqlite_version() || ' is running in Jitney', 6 * 7"}
set -x
../stage/bin/jitney run sql.o sqlite3.bc -- "$query"
