// Keyword arguments to the C API's options.

#include "native.h"

// What a setter takes after the options.
typedef enum { FLAG, NUMBER, TEXT, TEXT_AND_NUMBER, TWO_NUMBERS, BYTES } Form;

typedef struct {
  const char *name;
  Form form;
  void *setter;
} Option;

#define OF_SESSION(name, form) {#name, form, jitney_session_options_set_##name}
#define OF_MODULE(name, form) {#name, form, jitney_module_options_set_##name}

static const Option of_session[] = {
    OF_SESSION(background_thread, FLAG),
    OF_SESSION(cache_folder, TEXT_AND_NUMBER),
    OF_SESSION(compiler, NUMBER),
    OF_SESSION(executor, TEXT),
    OF_SESSION(executor_secret, BYTES),
    OF_SESSION(fallback, FLAG),
    OF_SESSION(gdb, FLAG),
    OF_SESSION(jitdump_folder, TEXT),
    OF_SESSION(lazy, FLAG),
    OF_SESSION(optimization_level, NUMBER),
    OF_SESSION(perf_map, FLAG),
    OF_SESSION(process_symbols, FLAG),
    OF_SESSION(symbol_types, FLAG),
    OF_SESSION(tier_thresholds, TWO_NUMBERS),
    OF_SESSION(verification, FLAG),
    {0},
};

static const Option of_module[] = {
    OF_MODULE(compiler, NUMBER),
    OF_MODULE(cpu, TEXT),
    OF_MODULE(cpu_features, TEXT),
    OF_MODULE(lazy, FLAG),
    OF_MODULE(name, TEXT),
    OF_MODULE(optimization_level, NUMBER),
    OF_MODULE(passes, TEXT),
    OF_MODULE(private, FLAG),
    OF_MODULE(swappable, FLAG),
    {0},
};

int as_number(PyObject *value, void *number) {
  PyObject *index = PyNumber_Index(value);
  if (index) *(uint64_t *)number = PyLong_AsUnsignedLongLong(index);
  Py_XDECREF(index);
  return !PyErr_Occurred();
}

#define SET(types, ...) succeeds(((jitney_error *(*)types)option->setter)(options, __VA_ARGS__))

static bool apply(void *options, const Option *option, PyObject *value) {
  int flag;
  uint64_t first, second;
  const char *text;
  Py_ssize_t size;
  switch (option->form) {
  case FLAG:
    return PyArg_Parse(value, "p", &flag) && SET((void *, bool), flag);
  case NUMBER:
    return as_number(value, &first) && SET((void *, uint32_t), first < UINT32_MAX ? first : UINT32_MAX);
  case TEXT:
    return PyArg_Parse(value, "y", &text) && SET((void *, const char *), text);
  case TEXT_AND_NUMBER:
    return PyArg_Parse(value, "(yO&)", &text, as_number, &first) && SET((void *, const char *, uint64_t), text, first);
  case TWO_NUMBERS:
    return PyArg_Parse(value, "(O&O&)", as_number, &first, as_number, &second) &&
           SET((void *, uint64_t, uint64_t), first, second);
  default:
    return PyArg_Parse(value, "y#", &text, &size) && SET((void *, const void *, size_t), text, size);
  }
}

static bool apply_all(void *options, const Option *table, PyObject *settings) {
  PyObject *name, *value;
  for (Py_ssize_t position = 0; PyDict_Next(settings, &position, &name, &value);) {
    if (value == Py_None) continue;
    const Option *option = table;
    while (option->name && PyUnicode_CompareWithASCIIString(name, option->name)) option++;
    if (!option->name) PyErr_SetObject(PyExc_KeyError, name);
    if (option->name && apply(options, option, value)) continue;
    blame("the option %U", name);
    return false;
  }
  return true;
}

jitney_session_options *session_options(PyObject *settings) {
  jitney_session_options *options;
  if (!succeeds(jitney_session_options_new(&options))) return NULL;
  if (apply_all(options, of_session, settings)) return options;
  jitney_session_options_free(options);
  return NULL;
}

jitney_module_options *module_options(PyObject *settings) {
  jitney_module_options *options;
  if (!succeeds(jitney_module_options_new(&options))) return NULL;
  if (apply_all(options, of_module, settings)) return options;
  jitney_module_options_free(options);
  return NULL;
}
