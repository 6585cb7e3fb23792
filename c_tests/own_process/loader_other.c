int other_variable;
int other_function(void) { return other_variable; }
