struct Command {
  const char *name;
  int (*run)(int);
};

extern const struct Command __start_commands[], __stop_commands[];
extern const int __start_numbers[], __stop_numbers[];
extern long __start_counters[], __stop_counters[];

#define IN(name) __attribute__((used, section(name)))
