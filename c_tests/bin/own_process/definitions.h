inline int count() {
  static int calls = getpid() > 0;
  return calls++;
}

template <class T> struct Shared {
  static inline T value;
};

extern "C" int library_sum(), library_count();
