// The system linker puts commons last, so that all else stays within reach of 32-bit displacements.
__attribute__((common, aligned(4096))) char huge[3L << 30];

const char *other_text(int which) { return which ? &"a shared suffix"[2] : "suffix"; }
double other_scale(double x) { return x * 2.75 + 0.125; }
