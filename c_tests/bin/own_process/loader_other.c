int other_variable;
int other_function(void) { return other_variable; }
__thread char other_large[100000] = {1, 2};
