/* Compresses or decompresses a megabyte of made-up words, at the default level. */
#include <string.h>

#include "timer.h"
#include "zstd.h"

enum { SIZE = 1 << 20, WORDS = 4096, LONGEST = 11 };

static char text[SIZE], packed[ZSTD_COMPRESSBOUND(SIZE)], restored[SIZE];
static size_t packed_size;
static ZSTD_CCtx *compressor;
static ZSTD_DCtx *decompressor;
static int is_compressing;

/* Small numbers are the likeliest, as a few words and letters are in prose. */
static unsigned skewed(unsigned limit) { return next_random() % (1 + next_random() % (1 + next_random() % limit)); }

static void write_text(void) {
  static char words[WORDS][LONGEST + 1];
  for (int n = 0; n < WORDS; n++)
    for (int left = 2 + next_random() % (LONGEST - 1); left--;) words[n][left] = 'a' + skewed(26);
  for (char *end = text; end + LONGEST + 1 < text + SIZE; *end++ = ' ') end = stpcpy(end, words[skewed(WORDS)]);
}

static void compress(void) {
  packed_size = ZSTD_compressCCtx(compressor, packed, sizeof packed, text, SIZE, ZSTD_CLEVEL_DEFAULT);
  require(packed_size < SIZE / 2, "the text shrinks");
}

static void decompress(void) {
  require(ZSTD_decompressDCtx(decompressor, restored, SIZE, packed, packed_size) == SIZE, "the size is restored");
}

void prepare(const char *name) {
  is_compressing = !strcmp(name, "compress");
  require(is_compressing || !strcmp(name, "decompress"), "the workload's name");
  compressor = ZSTD_createCCtx();
  decompressor = ZSTD_createDCtx();
  write_text();
  compress();
}

void step(void) { is_compressing ? compress() : decompress(); }

void check(void) {
  if (is_compressing) decompress();
  require(!memcmp(text, restored, SIZE), "the text is restored");
}
