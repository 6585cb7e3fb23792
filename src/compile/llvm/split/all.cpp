// LLVM's headers take most of the time to compile, so these files are compiled as one.

#include "continuation.cpp"
#include "counters.cpp"
#include "labels.cpp"
#include "piece.cpp"
#include "prepare.cpp"
// This one uses what `prepare.cpp` keeps to itself.
#include "import.cpp"
