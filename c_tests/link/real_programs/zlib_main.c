/* Compresses some text with zlib and restores it. */
#include <stdio.h>
#include <string.h>
#include <zlib.h>

int main(void) {
  static unsigned char text[100000], packed[sizeof text], restored[sizeof text];
  uLongf packed_size = sizeof packed, size = sizeof restored;
  for (size_t i = 0; i < sizeof text; i++) text[i] = 'a' + i * i % 1009 % 26;
  if (compress2(packed, &packed_size, text, sizeof text, 9) || uncompress(restored, &size, packed, packed_size)) return 1;
  printf("%lu %lx %s\n", packed_size, crc32(0, packed, packed_size), zError(Z_DATA_ERROR));
  puts(memcmp(text, restored, sizeof text) ? "damaged" : "restored");
}
