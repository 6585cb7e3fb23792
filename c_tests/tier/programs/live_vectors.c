/* Vectors of every kind are live while a loop moves: in one register or many, as masks, and as constants. */
#include <stdio.h>

typedef unsigned char Bytes __attribute__((vector_size(16)));
typedef short Short __attribute__((vector_size(4)));
typedef int Ints __attribute__((vector_size(32)));
typedef float Three __attribute__((ext_vector_type(3)));
typedef double Long __attribute__((vector_size(128)));

static volatile int seed = 7, rounds = 50;

int main(void) {
  int n = seed;
  Bytes bytes = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, n}, constant = {9, 8, 7, 0, 0, 0, 0, 0, 0, 200};
  Short pair = {n, -n};
  Ints ints = {n, -2, 3, -n, 5, 6, -7, n * n}, before = ints * 3, is_negative = ints < 0, flipping = ints > 4;
  Three three = {n, 0.5f, -1};
  Long sums = {n, 1, 2, 0, 0, 0, 0, 0, 0, -n, 0.25};
  for (int i = 0; i < rounds; i++) {
    bytes = bytes * 3 + constant;
    pair += pair >> 1;
    ints = ((ints + before) & is_negative) | ((ints - i) & ~is_negative);
    ints ^= flipping & 64;
    flipping = (ints & 1) != 0;
    three = three.yzx + 1;
    sums += (double)ints[i % 8];
  }
  for (int i = 0; i < 16; i++) printf("%d %d %d %d %a %a\n", bytes[i], pair[i % 2], ints[i % 8], flipping[i % 8], three[i % 3], sums[i]);
  return 42;
}
