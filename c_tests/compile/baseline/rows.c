// Applies each function of a generated module to its rows of operands, and prints each result in hexadecimal.
//
// The file "plan" holds, for each function, a line "ROWS OPERAND_BYTES RESULT_BYTES" and then the rows.

#include <stdio.h>
#include <string.h>

typedef void Function(const unsigned char *operands, unsigned char *result);
extern Function *const functions[];

int main(void) {
  static _Alignas(64) unsigned char operands[8192], result[8192];
  size_t rows, operand_size, result_size;
  FILE *plan = fopen("plan", "rb");
  if (!plan) return 1;
  for (int index = 0; fscanf(plan, "%zu %zu %zu", &rows, &operand_size, &result_size) == 3; index++) {
    if (fgetc(plan) != '\n' || operand_size > sizeof operands || result_size > sizeof result) return 1;
    while (rows--) {
      if (fread(operands, 1, operand_size, plan) != operand_size) return 1;
      memset(result, 0, result_size);
      functions[index](operands, result);
      for (size_t n = result_size; n--;) {
        putchar_unlocked("0123456789abcdef"[result[n] >> 4]);
        putchar_unlocked("0123456789abcdef"[result[n] & 15]);
      }
      putchar_unlocked(' ');
    }
    puts("");
  }
  return fclose(plan);
}
