// Only the bounds lead to this file.
#include "section_bounds.h"

static int negate(int x) { return -x; }
IN("commands") static const struct Command command = {"third", negate};
IN("numbers") static const int number = 5;
