static int twice(int x) { return 2 * x; }
__attribute__((used)) static int (*resolve(void))(int) { return twice; }
int chosen(int) __attribute__((ifunc("resolve")));

int (*address_of_chosen(void))(int) { return chosen; }
