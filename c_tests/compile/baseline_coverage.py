"""The baseline compiler takes at least 95% of C that others wrote, as clang compiles it at -O0.

    baseline_coverage.py [-IFOLDER | -DMACRO | FOLDER | FILE]...

The arguments add to the examples that Debian's packages install. Files that clang rejects do not count.
"""

import sys
import tempfile
from pathlib import Path

from support.harness import BUILD, CLANG, attempt, run

EXAMPLES = ["/usr/share/doc/zlib1g-dev/examples", "/usr/share/doc/libpng-dev/examples"]
FEWEST_FILES = 10

HOST = r"""
#include <jitney.h>
#include <stdio.h>

/* Prints why the file is refused, or nothing. An undefined symbol only shows once the module is compiled. */
int main(int count, char **arguments) {
  if (count != 2) return 1;
  jitney_session_options *options;
  jitney_session *session;
  jitney_module *module;
  uint64_t taken;
  jitney_error *error = jitney_session_options_new(&options)
      ?: jitney_session_options_set_compiler(options, JITNEY_COMPILER_BASELINE)
      ?: jitney_session_options_set_fallback(options, false)
      ?: jitney_session_new(options, &session)
      ?: jitney_library_add_file(jitney_session_main_library(session), arguments[1], NULL, &module);
  if (error) return puts(jitney_error_message(error)), 1;
  error = jitney_module_link(module);
  if (jitney_session_statistic(session, JITNEY_STATISTIC_BASELINE_MODULES, &taken)) return 1;
  if (!taken) puts(error ? jitney_error_message(error) : "it was not compiled");
}
"""


def main():
    flags = [argument for argument in sys.argv[1:] if argument.startswith("-")]
    places = [Path(place) for place in EXAMPLES + sys.argv[1:] if place not in flags]
    sources = sorted({file for place in places for file in (place.rglob("*.c") if place.is_dir() else [place])})
    taken, rejected, refused = 0, 0, 0
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        host, bitcode, libraries = f"{folder}/host", f"{folder}/module.bc", BUILD / "stage/lib"
        link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ljitney"]
        run("gcc", "-Wall", "-Wextra", "-Werror", f"-I{BUILD}/stage/include", "-xc", "-", *link, "-o", host, input=HOST)
        for source in sources:
            if attempt(CLANG, "-O0", "-w", "-emit-llvm", "-c", *flags, source, "-o", bitcode).returncode:
                rejected += 1
            elif refusal := run(host, bitcode).strip().replace(f"{folder}/", ""):
                print(f"{source}: {refusal}", flush=True)
                refused += 1
            else:
                taken += 1

    total = taken + refused
    print(f"the baseline compiler takes {taken} of {total} files; clang rejects another {rejected}")
    assert total >= FEWEST_FILES, "too few files: are the packages' examples installed?"
    assert taken >= 0.95 * total


main()
