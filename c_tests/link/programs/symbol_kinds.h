#include <cstdio>

inline int constructions;
inline int inline_variable = ++constructions;
template <class T> struct Holder { static inline T value = 7; };
struct Shape { virtual int sides() { return 3; } };

inline int &local_static() {
  static int value = ++constructions;
  return value;
}

struct Addresses {
  const void *of[6];
};

// Each file has a copy of this, which takes the addresses from there.
static Addresses addresses() {
  static Shape shape;
  return {{&inline_variable, &Holder<long>::value, &local_static(), (void *)local_static,
           *(void **)&shape, (void *)std::puts}};
}

Addresses other_addresses();
