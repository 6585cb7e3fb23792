#!/usr/bin/env bash
# scripts/wheel.sh FOLDER [MAJOR...]: writes the Python wheel there, with back ends for those majors of LLVM, by default 22, 15
# and 14. It runs where glibc is as new as here.
[[ ${1:-} ]] || { echo "Usage: $0 FOLDER [MAJOR...]" >&2 && exit 2; }
folder=$(realpath -m -- "$1")
source "$(dirname "$0")/common.sh"
majors=("${@:2}")
((${#majors[@]})) || majors=(22 15 14)

need_packages binutils python3-dev
need_python_packages
prepare_cmake "${majors[@]}"
settings=(-Cbuild-dir=build/wheel/cmake)
for option in "${cmake_options[@]}"; do settings+=("-Ccmake.define.${option#-D}"); done

export PATH=$PWD/build/venv/bin:$PATH
rm -rf build/wheel/untagged
pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/wheel/untagged "${settings[@]}" .
# This finds the oldest systems that the wheel suits, and says so in its name.
auditwheel repair --only-plat --wheel-dir "$folder" build/wheel/untagged/*.whl
