/* Compresses or decompresses the text at the default level. */
#include "text.h"
#include "zstd.h"

static char packed[ZSTD_COMPRESSBOUND(SIZE)], restored[SIZE];
static size_t packed_size;
static ZSTD_CCtx *compressor;
static ZSTD_DCtx *decompressor;
static int is_compressing;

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
