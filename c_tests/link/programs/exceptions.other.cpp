#include "exceptions.h"

void throw_through(void (*callback)()) {
  Scope scope{"other"};
  try {
    callback();
  } catch (const Failure &failure) {
    throw Failure(twice(failure.code));
  }
}
