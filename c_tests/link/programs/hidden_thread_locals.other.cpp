#include "hidden_thread_locals.h"

void count_up() { first++, second++, defined++; }
