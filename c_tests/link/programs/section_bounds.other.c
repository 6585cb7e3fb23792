#include "section_bounds.h"

IN("counters") long other_counter = 20;
int other_hook(int x) { return x + other_counter; }
IN("commands") static const struct Command command = {"second", other_hook};
IN("numbers") static const int number = 4;

const struct Command *other_commands(void) { return __start_commands; }
