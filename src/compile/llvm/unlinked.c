// Says that no back end is linked in. In libjitney.a a back end's table takes the place of this file.
__attribute__((visibility("hidden"))) const unsigned jitney_llvm_backend = 0;
