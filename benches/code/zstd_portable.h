/* zstd has inline assembly wherever it sees x86-64 or AArch64, and portable C elsewhere.
   The system's headers must still see it. */
#include <assert.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#undef __x86_64__
#else
#undef __aarch64__
#undef __ARM_NEON
#endif
