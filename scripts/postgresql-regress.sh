#!/usr/bin/env bash
# postgresql-regress.sh [TEST...]: runs PostgreSQL 15's regression suite, or the named tests, with every query
# compiled: first by LLVM's ORC, then by Jitney. Fails unless each test's output is the same under both.
# The outputs and the server's logs stay in build/postgresql-regress.
#   JITNEY_ORC_LIBRARY=FILE  preloads this libjitney-orc.so, which has a back end for LLVM 14, instead of building one.
#   THOROUGH=1               under Jitney, optimizes every query too, and moves each function at its first call.
#   JITNEY_REUSE_STOCK=1     skips the run under LLVM's ORC if the last one was of the same tests and version.
library=${JITNEY_ORC_LIBRARY:+$(realpath -e "$JITNEY_ORC_LIBRARY")} || exit
source "$(dirname "$0")/common.sh"
need_packages postgresql-15 postgresql-client-15 bzip2 dpkg-dev gcc libc6-dev make perl python3
if [[ -z $library ]]; then
  configure build/llvm-14 14
  build build/llvm-14 jitney_build
  library=build/llvm-14/stage/lib/libjitney-orc.so
fi

installed=/usr/lib/postgresql/15
version=$(dpkg-query -W -f='${source:Version}' postgresql-15)
inputs=$PWD/build/inputs/postgresql-$version
outputs=build/postgresql-regress

# Asks the machine's Debian mirrors for source, with lists of its own, so that apt's configuration stays as it is.
fetch_source() {
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/apt/none"
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
  mkdir -p apt/lists/partial apt/none
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >sources.list
  [[ -s sources.list ]] || { echo "apt knows no Debian mirror. Run apt-get update." >&2; exit 1; }
  "${apt[@]}" update
  "${apt[@]}" source --download-only "postgresql-15=$version" ||
    { echo "If the mirrors no longer have version $version, upgrade postgresql-15." >&2; exit 1; }
  dpkg-source -x ./*.dsc source >/dev/null
}

# Debian ships pg_regress and two of the modules that the tests load, but not regress.so.
build_suite() {
  (cd source && ./configure --quiet --without-readline --without-zlib)
  make -s -C source/src/backend generated-headers
  make -s -C source/src/test/regress regress.so
  mkdir partial
  cp -r source/src/test/regress/{data,expected,sql,parallel_schedule,resultmap,regress.so} partial
  cp "$installed"/lib/{autoinc,refint}.so partial
  mv partial suite
}

if [[ ! -d $inputs/suite ]]; then
  echo "Fetching and building the regression suite of postgresql-15 $version"
  rm -rf "$inputs"
  mkdir -p "$inputs"
  (cd "$inputs"; fetch_source; build_suite)
fi

# The schedule runs up to 20 tests at once. Named tests run in turn, after the one that makes the shared tables.
tests=(--schedule=parallel_schedule)
(($# == 0)) || tests=(test_setup)
for test; do
  [[ -f $inputs/suite/sql/$test.sql ]] || { echo "PostgreSQL has no test named $test." >&2; exit 1; }
  [[ $test == test_setup ]] || tests+=("$test")
done

# run_suite NAME [OPTION...]: a test may differ from PostgreSQL's expected output, as long as it does so under both.
run_suite() {
  local output=$outputs/$1 start=$SECONDS passed ran
  rm -rf "$output"
  python3 -B benches/postgresql_server.py "${@:2}" "$inputs/suite" "$output" \
    sh -c '"$@"; [ $? -le 1 ]' sh "$installed/lib/pgxs/src/test/regress/pg_regress" \
    --bindir="$installed/bin" --dlpath=. "${tests[@]}" | tee "$output.log"
  passed=$(grep -c ' \.\.\. ok ' "$output.log" || true)
  ran=$(grep -c ' \.\.\. ' "$output.log")
  echo "$1: $passed of $ran tests passed in $((SECONDS - start)) s" >"$output/summary"
  echo "$version ${tests[*]}" >"$output/selection"
}

mkdir -p "$outputs"
[[ ${JITNEY_REUSE_STOCK-} == 1 && $(cat "$outputs/stock/selection" 2>/dev/null) == "$version ${tests[*]}" ]] ||
  run_suite stock
# With no thread, a query waits for its hot code, which would otherwise nearly always come too late.
moving=(--variable=JITNEY_TIER_THRESHOLD=1 --variable=JITNEY_NO_BACKGROUND=1 --setting=jit_optimize_above_cost=0)
run_suite jitney --library "$library" ${THOROUGH:+"${moving[@]}"}

cat "$outputs"/{stock,jitney}/summary
diff -rq "$outputs"/{stock,jitney}/results
grep -q 'jitney: [1-9][0-9]* modules\? compiled' "$outputs/jitney/server.log" ||
  { echo "The outputs are the same, but Jitney compiled nothing: the preload had no effect." >&2; exit 1; }
[[ -z ${THOROUGH-} ]] || grep -q 'jitney: [1-9][0-9]* pieces' "$outputs/jitney/server.log" ||
  { echo "The outputs are the same, but no function has moved." >&2; exit 1; }
echo "Every test's output is the same under both."
