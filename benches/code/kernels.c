/* Ordinary loops that clang vectorizes. KERNELS names their table, so that a second copy can be the reference. */
#include "kernels.h"

#include <math.h>
#include <stdlib.h>

#define KERNEL(name) static void name(int count, const struct arrays *a, const struct arrays *b, struct arrays *out)

KERNEL(saxpy) {
  for (int i = 0; i < count; i++) out->floats[i] = 2.5f * a->floats[i] + b->floats[i];
}

KERNEL(dot) {
#pragma clang fp reassociate(on)
  double sum = 0;
  for (int i = 0; i < count; i++) sum += a->doubles[i] * b->doubles[i];
  out->doubles[0] = sum;
}

KERNEL(matrix_multiply) {
  int side = count / SIDE;
  for (int row = 0; row < side; row++) {
    float *result = out->floats + row * side;
    for (int column = 0; column < side; column++) result[column] = 0;
    for (int k = 0; k < side; k++) {
      float factor = a->floats[row * side + k];
      for (int column = 0; column < side; column++) result[column] += factor * b->floats[k * side + column];
    }
  }
}

KERNEL(stencil) {
  int side = count / SIDE;
  for (int y = 1; y < side - 1; y++)
    for (int x = 1; x < side - 1; x++) {
      const double *p = a->doubles + y * side + x;
      out->doubles[y * side + x] = 0.25 * (p[-1] + p[1] + p[-side] + p[side]) - b->doubles[y * side + x];
    }
}

KERNEL(polynomial) {
  for (int i = 0; i < count; i++) {
    float x = a->floats[i] - b->floats[i];
    out->floats[i] = (((0.5f * x - 2) * x + 3) * x - 4) * x + 5;
  }
}

KERNEL(normalize) {
  for (int i = 0; i < count; i++) {
    float x = a->floats[i], y = b->floats[i];
    out->floats[i] = x / sqrtf(x * x + y * y + 1);
  }
}

KERNEL(reductions) {
  int32_t least = INT32_MAX, most = INT32_MIN;
  int64_t sum = 0;
  for (int i = 0; i < count; i++) {
    int32_t value = a->ints[i] ^ b->ints[i];
    least = value < least ? value : least;
    most = value > most ? value : most;
    sum += value;
  }
  out->ints[0] = least;
  out->ints[1] = most;
  out->doubles[0] = sum;
}

KERNEL(hash) {
  for (int i = 0; i < count; i++) {
    uint32_t x = (uint32_t)a->ints[i] * 0x9e3779b1u;
    x = (x << 13 | x >> 19) + b->ints[i];
    out->ints[i] = x ^ x >> 16;
  }
}

KERNEL(brighten) {
  for (int i = 0; i < count; i++) {
    int sum = a->bytes[i] + b->bytes[i];
    out->bytes[i] = sum > 255 ? 255 : sum;
  }
}

KERNEL(blend) {
  for (int i = 0; i < count; i++) {
    uint8_t alpha = b->bytes[count + i];
    out->bytes[i] = (a->bytes[i] * alpha + b->bytes[i] * (255 - alpha) + 128) >> 8;
  }
}

KERNEL(differences) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += abs(a->bytes[i] - b->bytes[i]);
  out->ints[0] = sum;
}

KERNEL(gray) {
  (void)b;
  for (int i = 0; i < count; i++) {
    const uint8_t *pixel = a->bytes + 3 * i;
    out->bytes[i] = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) >> 8;
  }
}

KERNEL(mix_shorts) {
  for (int i = 0; i < count; i++) {
    int sample = (a->shorts[i] * 200 + b->shorts[i] * 120) >> 8;
    out->shorts[i] = sample > INT16_MAX ? INT16_MAX : sample < INT16_MIN ? INT16_MIN : sample;
  }
}

KERNEL(convert) {
  for (int i = 0; i < count; i++) out->ints[i] = (int32_t)(a->shorts[i] * 0.5f + (float)b->doubles[i]);
}

KERNEL(conditional) {
  for (int i = 0; i < count; i++)
    if (a->ints[i] > 0) out->floats[i] = a->floats[i] * b->floats[i];
}

KERNEL(complex_multiply) {
  for (int i = 0; i < count; i++) {
    float p = a->floats[2 * i], q = a->floats[2 * i + 1], r = b->floats[2 * i], s = b->floats[2 * i + 1];
    out->floats[2 * i] = p * r - q * s;
    out->floats[2 * i + 1] = p * s + q * r;
  }
}

#define ROW(name) {#name, name}
const struct kernel KERNELS[] = {
    ROW(saxpy),      ROW(dot),     ROW(matrix_multiply), ROW(stencil),          ROW(polynomial),  ROW(normalize),
    ROW(reductions), ROW(hash),    ROW(brighten),        ROW(blend),            ROW(differences), ROW(gray),
    ROW(mix_shorts), ROW(convert), ROW(conditional),     ROW(complex_multiply), {NULL, NULL},
};
