#!/usr/bin/env bash
# scripts/memcheck.sh [TEST...]: runs C tests of a finished build under Valgrind. Any error fails, as does a block that
# Jitney has lost.
source "$(dirname "$0")/common.sh"
need_packages libc6-dbg valgrind
tests=("$@")
((${#tests[@]})) || tests=(symbols lifetime sources parallel redirect registry limits stress)
cd "${JITNEY_BUILD:-build}/c_tests"

# Code is written through another mapping than it runs from, which Valgrind has to be told.
printf './test_%s\n' "${tests[@]}" | STRESS_ROUNDS=400 SECONDS_PER_TEST=900 xargs --max-procs="$(nproc)" --max-args=1 \
  valgrind --quiet --smc-check=all --error-exitcode=1 --fair-sched=yes --leak-check=full --show-leak-kinds=definite \
  --errors-for-leak-kinds=definite --suppressions="$OLDPWD/c_tests/support/valgrind.supp"
