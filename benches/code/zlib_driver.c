/* Deflates or inflates the text at the default level. */
#include "text.h"
#include "zlib.h"

static Bytef packed[SIZE], restored[SIZE];
static uLongf packed_size;
static int is_deflating;

static void pack(void) {
  packed_size = SIZE / 2;
  require(compress(packed, &packed_size, (Bytef *)text, SIZE) == Z_OK, "the text shrinks");
}

static void unpack(void) {
  uLongf size = SIZE;
  require(uncompress(restored, &size, packed, packed_size) == Z_OK && size == SIZE, "the size is restored");
}

void prepare(const char *name) {
  is_deflating = !strcmp(name, "deflate");
  require(is_deflating || !strcmp(name, "inflate"), "the workload's name");
  write_text();
  pack();
}

void step(void) { is_deflating ? pack() : unpack(); }

void check(void) {
  if (is_deflating) unpack();
  require(!memcmp(text, restored, SIZE), "the text is restored");
}
