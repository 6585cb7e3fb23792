#include <stdio.h>

int counter = 16, table[] = {4, 1, 3, 2};
const char *const names[] = {"zero", "three"};

int bump(int by) { return counter += by; }
int (*address_of_bump(void))(int) { return bump; }
int (*address_of_puts(void))(const char *) { return puts; }
