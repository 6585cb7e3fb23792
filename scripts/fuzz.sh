#!/usr/bin/env bash
# scripts/fuzz.sh [SECONDS [TARGET...]]: runs each fuzz target under AddressSanitizer, for ten minutes by default.
# The corpora, and any input that fails, are kept in build/fuzz.
source "$(dirname "$0")/common.sh"
need_packages binutils clang-14 clang-22 g++ llvm-22 python3
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
seconds=${1:-600} targets=("${@:2}") work=$PWD/build/fuzz
((${#targets[@]})) || targets=(object archive unwind_table wire_frames cache_entry api_calls bitcode text_ir)

seed() {
  mkdir -p "$work"/{object,archive,unwind_table,wire_frames,cache_entry,api_calls,bitcode,text_ir}
  for source in c_tests/link/programs/*.c*; do
    for flags in -fPIC -fno-pic -ffunction-sections; do
      gcc -c -O2 "$flags" "$source" -o "$work/object/${source##*/}$flags.o"
    done
  done
  for source in c_tests/link/programs/*.c; do
    clang-22 -w -O1 -c -emit-llvm "$source" -o "$work/bitcode/${source##*/}"
    clang-22 -w -O0 -S -emit-llvm "$source" -o "$work/text_ir/${source##*/}"
  done
  clang-14 -O1 -g -c -emit-llvm examples/expressions/runtime.c -o "$work/bitcode/debugged"
  clang-22 -O1 -g -S -emit-llvm examples/expressions/runtime.c -o "$work/text_ir/debugged"
  cp c_tests/ir/samples/everything.ll "$work/text_ir"
  llvm-as-22 c_tests/ir/samples/everything.ll -o "$work/bitcode/everything"
  cd "$work"
  for flags in rcs rcS; do ar "$flags" "archive/$flags.a" object/references*-fPIC.o; done
  echo 'OUTPUT_FORMAT(elf64) GROUP ( "a b.so", AS_NEEDED ( -lm ) ) /* c */' >archive/script
  python3 - <<'END'
from struct import pack
for name, augmentation, data in [("plain", b"zR", b"\x1b"), ("catching", b"zPLR", b"\x9bCODE\x1b\x1b")]:
    cie = (b"\0\0\0\0\1" + augmentation + b"\0\1\x78\x10" + bytes([len(data)]) + data + b"\x0c\7\x08\x90\1").ljust(28, b"\0")
    fde = pack("<I4sIB4s", 36, b"CODE", 64, 4, b"CODE").ljust(24, b"\0")
    open(f"unwind_table/{name}", "wb").write(pack("<I", len(cie)) + cie + pack("<I", len(fde)) + fde)
setup = pack("<Q6sQQQ1sQQQ1sQ", 6, b"x86_64", 4096, 1, 1, b"v", 0, 1, 1, b"s", 4096)
open("wire_frames/all", "wb").write(b"".join(pack("<4Q", 32 + len(setup), kind, 0, 0) + setup for kind in range(4)))
END
}
[[ -e $work/bitcode/everything && -e $work/wire_frames/all ]] || (seed)

# The sanitizer's flags are not stable yet.
export RUSTC_BOOTSTRAP=1
for target in "${targets[@]}"; do
  cargo fuzz run --target-dir "$work/cargo" --codegen-units 16 "$target" "$work/$target" -- \
    -max_total_time="$seconds" -max_len=32768 -timeout=10 -artifact_prefix="$work/$target-" -print_final_stats=1
done
