# Sourced by the other scripts, which then run in the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing missing Debian packages: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Installs the Python packages that the wheel's build, the tests, the benchmarks and the linters use, in build/venv.
need_python_packages() {
  local wanted=(auditwheel==6.8.2 drjit==1.5.0 llvmlite==0.50.0 mypy==1.18.2 numpy==2.3.4 patchelf==0.19.3.0 ruff==0.14.0
    scikit-build-core==1.2.1 scipy==1.17.1)
  [[ $(cat build/venv/installed 2>/dev/null) == "${wanted[*]}" ]] && return
  need_packages python3-venv
  python3 -m venv build/venv
  build/venv/bin/pip install --quiet "${wanted[@]}"
  echo "${wanted[*]}" >build/venv/installed
}

# need_conda NAME SPEC...: installs packages of conda-forge's in build/conda/NAME. Debian 12 has no conda client, so that
# comes from pip.
need_conda() {
  [[ $(cat "build/conda/$1/installed" 2>/dev/null) == "${*:2}" ]] && return
  need_packages python3-venv
  python3 -m venv build/conda/client
  build/conda/client/bin/pip install --quiet py-rattler==0.30.0
  build/conda/client/bin/python - "$PWD/build/conda/$1" "${@:2}" <<'END'
import asyncio, rattler, sys
records = asyncio.run(rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(records, sys.argv[1], show_progress=False))
END
  echo "${*:2}" >"build/conda/$1/installed"
}

need_libgcc() {
  local version
  for version; do need_conda "libgcc-$version" "libgcc-ng==$version"; done
}

# beside COMMAND...: runs it in the background until `finish_beside`, which fails if it did. Cargo leaves cores idle for
# much of a release build.
beside() {
  set -m
  "$@" </dev/null &
  set +m
  job=$!
  trap 'kill -- "-$job" 2>/dev/null' EXIT
}
finish_beside() {
  wait "$job"
  trap - EXIT
}

# prepare_cmake MAJOR...: installs what a build with those back ends needs, or one with OFF, and sets cmake_options. The
# majors that Debian lacks come from conda-forge. All builds share what Cargo makes, and so the core.
prepare_cmake() {
  local major configs=()
  need_packages ca-certificates cmake g++ make
  for major; do
    case $major in
      OFF) ;;
      17 | 18 | 20 | 21)
        need_conda "llvm-$major" "llvmdev=$major"
        configs+=("$PWD/build/conda/llvm-$major/bin/llvm-config")
        ;;
      *) need_packages "llvm-$major-dev" ;;
    esac
  done
  local IFS=';'
  cmake_options=(-DJITNEY_LLVM="$*" -DJITNEY_LLVM_CONFIG="${configs[*]}" -DJITNEY_CARGO_TARGET_DIR="$PWD/build/cargo")
}

# configure FOLDER MAJOR...: sets up such a build.
configure() {
  prepare_cmake "${@:2}"
  cmake -S . -B "$1" "${cmake_options[@]}" --log-level=WARNING
}

# build FOLDER [TARGET...]: builds those targets, or else Jitney and its tests.
build() {
  local targets=("${@:2}")
  cmake --build "$1" --parallel "$(nproc)" --target "${targets[@]:-all}" -- --silent
}
