/* Writes a PNG and reads it back, then reads a damaged one, which libpng leaves by `longjmp`. */
#include <png.h>
#include <stdio.h>
#include <string.h>

static unsigned char pixels[64 * 64 * 3], restored[sizeof pixels], file[2 * sizeof pixels];

static void read_back(size_t size) {
  png_image image = {.version = PNG_IMAGE_VERSION};
  if (png_image_begin_read_from_memory(&image, file, size) && png_image_finish_read(&image, NULL, restored, 0, NULL))
    printf("%zu bytes %s\n", size, memcmp(pixels, restored, sizeof pixels) ? "differ" : "restored");
  else
    puts(image.message);
}

int main(void) {
  png_image image = {.version = PNG_IMAGE_VERSION, .width = 64, .height = 64, .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = sizeof file;
  for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = i * i / 97;
  if (!png_image_write_to_memory(&image, file, &size, 0, pixels, 0, NULL)) return 1;
  read_back(size);
  file[20] ^= 1;
  read_back(size);
}
