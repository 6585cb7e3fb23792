/* A megabyte of made-up words, for the compressors. */
#include <string.h>

#include "timer.h"

enum { SIZE = 1 << 20, WORDS = 4096, LONGEST = 11 };

static char text[SIZE];

/* Small numbers are the likeliest, as a few words and letters are in prose. */
static unsigned skewed(unsigned limit) { return next_random() % (1 + next_random() % (1 + next_random() % limit)); }

static void write_text(void) {
  static char words[WORDS][LONGEST + 1];
  for (int n = 0; n < WORDS; n++)
    for (int left = 2 + next_random() % (LONGEST - 1); left--;) words[n][left] = 'a' + skewed(26);
  for (char *end = text; end + LONGEST + 1 < text + SIZE; *end++ = ' ') end = stpcpy(end, words[skewed(WORDS)]);
}
