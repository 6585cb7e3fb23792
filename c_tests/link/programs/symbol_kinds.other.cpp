#include "symbol_kinds.h"

Addresses other_addresses() { return addresses(); }
