char grown[5000];
_Alignas(8192) char realigned[8];
int defined_common = 9;

int overridden(void) { return 3; }
__attribute__((weak)) int first_weak = 2;

__attribute__((visibility("hidden"))) int hidden_variable = 4;
__attribute__((visibility("protected"))) int protected_variable = 5;
__attribute__((visibility("protected"))) int protected_function(void) { return protected_variable; }
extern int variable_alias __attribute__((alias("protected_variable")));
int function_alias(void) __attribute__((alias("protected_function")));
int (*address_of_protected(void))(void) { return protected_function; }
