/* The operators of the query engine. As bitcode they are inlined into each compiled filter. */
#include <stdint.h>

int64_t op_add(int64_t a, int64_t b) { return (uint64_t)a + b; }
int64_t op_multiply(int64_t a, int64_t b) { return (uint64_t)a * b; }
int64_t op_modulo(int64_t a, int64_t b) { return b > 0 ? a % b : 0; }
int64_t op_least(int64_t a, int64_t b) { return a < b ? a : b; }
int64_t op_less(int64_t a, int64_t b) { return a < b; }
int64_t op_and(int64_t a, int64_t b) { return a && b; }
int64_t op_or(int64_t a, int64_t b) { return a || b; }
