// The functions of jitney._native. Each makes one call of the C API, without the GIL if that may take long.

#include "native.h"

static PyObject *none_if(bool is_done) { return is_done ? new_reference(Py_None) : NULL; }

static PyObject *number_if(bool is_done, const uint64_t *number) {
  return is_done ? PyLong_FromUnsignedLong(*number) : NULL;
}

static PyObject *handle_if(bool is_done, Handle *handle) {
  if (!is_done) Py_XDECREF((PyObject *)handle);
  return is_done ? (PyObject *)handle : NULL;
}

static PyObject *take_bytes(jitney_buffer *buffer) {
  PyObject *bytes = PyBytes_FromStringAndSize(jitney_buffer_bytes(buffer), jitney_buffer_size(buffer));
  jitney_buffer_free(buffer);
  return bytes;
}

static jitney_library *library_of(Handle *session) { return jitney_session_main_library(session->raw); }

// Sessions

static PyObject *new_session(PyObject *Py_UNUSED(self), PyObject *arguments) {
  PyObject *settings;
  int is_remote;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!p", &PyDict_Type, &settings, &is_remote)) return NULL;
  jitney_session_options *options = session_options(settings);
  Handle *session = options ? new_handle(NULL) : NULL;
  if (session) session->is_remote = is_remote;
  bool is_done = session && enter(&visit, session, true) &&
                 leave(&visit, jitney_session_new(options, (jitney_session **)&session->raw));
  jitney_session_options_free(options);
  return handle_if(is_done, session);
}

static PyObject *add(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  const char *bytes;
  Py_ssize_t size;
  PyObject *settings;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!y#O!", handle_type, &session, &bytes, &size, &PyDict_Type, &settings)) return NULL;
  jitney_module_options *options = module_options(settings);
  Handle *module = options ? new_handle(session) : NULL;
  bool is_done = module && enter(&visit, session, true) &&
                 leave(&visit, jitney_library_add(library_of(session), bytes, size, options, (void *)&module->raw));
  jitney_module_options_free(options);
  return handle_if(is_done, module);
}

static PyObject *add_file(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  const char *path;
  PyObject *settings;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!yO!", handle_type, &session, &path, &PyDict_Type, &settings)) return NULL;
  jitney_module_options *options = module_options(settings);
  Handle *module = options ? new_handle(session) : NULL;
  bool is_done = module && enter(&visit, session, true) &&
                 leave(&visit, jitney_library_add_file(library_of(session), path, options, (void *)&module->raw));
  jitney_module_options_free(options);
  return handle_if(is_done, module);
}

static PyObject *compile(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  const char *bytes;
  Py_ssize_t size;
  PyObject *settings;
  jitney_buffer *object;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!y#O!", handle_type, &session, &bytes, &size, &PyDict_Type, &settings)) return NULL;
  jitney_module_options *options = module_options(settings);
  bool is_done = options && enter(&visit, session, true) &&
                 leave(&visit, jitney_session_compile(session->raw, bytes, size, options, &object));
  jitney_module_options_free(options);
  return is_done ? take_bytes(object) : NULL;
}

static PyObject *define(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  const char *name;
  uint64_t address;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!yO&", handle_type, &session, &name, as_number, &address)) return NULL;
  Handle *module = new_handle(session);
  return handle_if(module && enter(&visit, session, true) &&
                       leave(&visit, jitney_library_define(library_of(session), name, address, (void *)&module->raw)),
                   module);
}

static PyObject *expect_lazy_code(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  if (!PyArg_ParseTuple(arguments, "O!", handle_type, &session) || !require_open(session)) return NULL;
  if (session->has_lazy_code || session->is_remote) return new_reference(Py_None);
  session->has_lazy_code = has_callbacks = true;
  return none_if(succeeds(jitney_session_set_lazy_failure_handler(session->raw, fail_lazy_call, session, NULL)));
}

static PyObject *set_executor_timeout(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  uint64_t milliseconds;
  return none_if(PyArg_ParseTuple(arguments, "O!O&", handle_type, &session, as_number, &milliseconds) &&
                 require_open(session) && succeeds(jitney_session_set_executor_timeout(session->raw, milliseconds)));
}

static PyObject *call_wrapper(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  uint64_t wrapper;
  const char *bytes;
  Py_ssize_t size;
  jitney_wrapper_result result;
  Visit visit;
  if (!PyArg_ParseTuple(arguments, "O!O&y#", handle_type, &session, as_number, &wrapper, &bytes, &size) ||
      !enter(&visit, session, true) ||
      !leave(&visit, jitney_session_call_wrapper(session->raw, wrapper, bytes, size, &result))) {
    return NULL;
  }
  PyObject *answer = PyBytes_FromStringAndSize(jitney_wrapper_result_bytes(&result), result.size);
  jitney_wrapper_result_free(&result);
  return answer;
}

static PyObject *wait_for_tasks(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  Visit visit;
  return none_if(PyArg_ParseTuple(arguments, "O!", handle_type, &session) && enter(&visit, session, true) &&
                 leave(&visit, jitney_session_wait_for_tasks(session->raw)));
}

static PyObject *statistic(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  jitney_statistic which;
  uint64_t value;
  Visit visit;
  return number_if(PyArg_ParseTuple(arguments, "O!I", handle_type, &session, &which) && enter(&visit, session, true) &&
                       leave(&visit, jitney_session_statistic(session->raw, which, &value)),
                   &value);
}

static PyObject *llvm_version(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
  PyThreadState *thread = PyEval_SaveThread();
  const char *version = jitney_llvm_version();
  PyEval_RestoreThread(thread);
  return Py_BuildValue("z", version);
}

// Modules

static PyObject *lookup(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  const char *name;
  uint64_t address;
  Visit visit;
  return number_if(PyArg_ParseTuple(arguments, "O!y", handle_type, &module, &name) && enter(&visit, module, true) &&
                       leave(&visit, jitney_module_lookup_for_good(module->raw, name, &address)),
                   &address);
}

static PyObject *symbol_type(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  const char *name;
  jitney_buffer *text;
  if (!PyArg_ParseTuple(arguments, "O!y", handle_type, &module, &name) || !require_open(module)) return NULL;
  jitney_error *error = jitney_module_symbol_type(module->raw, name, &text);
  if (error) {
    jitney_error_free(error);
    return new_reference(Py_None);
  }
  // Many functions share a few types.
  PyObject *type = PyUnicode_InternFromString(jitney_buffer_bytes(text));
  jitney_buffer_free(text);
  return type;
}

static PyObject *take_names(jitney_symbol_list *list) {
  PyObject *names = PyList_New(jitney_symbol_list_count(list));
  for (size_t i = 0; names && i < jitney_symbol_list_count(list); i++) {
    PyObject *name = PyBytes_FromString(jitney_symbol_list_name(list, i));
    if (!name || PyList_SetItem(names, i, name) < 0) Py_CLEAR(names);
  }
  jitney_symbol_list_free(list);
  return names;
}

static PyObject *symbols(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  jitney_symbol_list *list;
  if (!PyArg_ParseTuple(arguments, "O!", handle_type, &module) || !require_open(module)) return NULL;
  return succeeds(jitney_module_symbols(module->raw, &list)) ? take_names(list) : NULL;
}

static PyObject *imports(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  jitney_symbol_list *list = NULL;
  if (!PyArg_ParseTuple(arguments, "O!", handle_type, &module) || !require_open(module)) return NULL;
  // A module with no types lists none.
  jitney_error_free(jitney_module_imports(module->raw, &list));
  return take_names(list);
}

static PyObject *replace(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  const char *bytes;
  Py_ssize_t size;
  Visit visit;
  return none_if(PyArg_ParseTuple(arguments, "O!y#", handle_type, &module, &bytes, &size) &&
                 enter(&visit, module, true) && leave(&visit, jitney_module_replace(module->raw, bytes, size)));
}

static PyObject *release_code(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  if (!PyArg_ParseTuple(arguments, "O!", handle_type, &module) || !require_open(module)) return NULL;
  // The GIL is kept, so that no call begins meanwhile.
  if (module->session->users) return new_reference(Py_False);
  return succeeds(jitney_module_release_code(module->raw, UINT64_MAX)) ? new_reference(Py_True) : NULL;
}

// Callbacks

static PyObject *expect_callback(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  PyObject *callback;
  if (!PyArg_ParseTuple(arguments, "O!O!", handle_type, &session, &PyTuple_Type, &callback)) return NULL;
  has_callbacks = true;
  return Py_BuildValue("nnn", dispatch, session, callback);
}

static PyObject *keep(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *module;
  PyObject *kept;
  return none_if(PyArg_ParseTuple(arguments, "O!O!", handle_type, &module, &PyTuple_Type, &kept) &&
                 (module->kept = PyLong_FromVoidPtr(kept)) &&
                 PyDict_SetItem(module->session->kept, module->kept, kept) == 0);
}

static jitney_error *refuse_to_compile(void *message, uint64_t Py_UNUSED(version), jitney_buffer **Py_UNUSED(object)) {
  return jitney_error_new(message);
}

static PyObject *reserve(PyObject *Py_UNUSED(self), PyObject *arguments) {
  Handle *session;
  const char *name, *message;
  if (!PyArg_ParseTuple(arguments, "O!ys", handle_type, &session, &name, &message) || !require_open(session)) return NULL;
  char *copy = strdup(message);
  Handle *module = copy ? new_handle(session) : (Handle *)PyErr_NoMemory();
  bool is_done = module && succeeds(jitney_library_add_source(library_of(session), &name, NULL, 1, refuse_to_compile,
                                                              copy, free, NULL, (void *)&module->raw));
  if (!is_done) free(copy);
  return handle_if(is_done, module);
}

#define FUNCTION(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef functions[] = {
    FUNCTION(add),
    FUNCTION(add_file),
    FUNCTION(call_wrapper),
    FUNCTION(compile),
    FUNCTION(define),
    FUNCTION(expect_callback),
    FUNCTION(expect_lazy_code),
    FUNCTION(imports),
    FUNCTION(keep),
    FUNCTION(llvm_version),
    FUNCTION(lookup),
    FUNCTION(new_function),
    FUNCTION(new_session),
    FUNCTION(release_code),
    FUNCTION(replace),
    FUNCTION(reserve),
    FUNCTION(set_executor_timeout),
    FUNCTION(statistic),
    FUNCTION(symbol_type),
    FUNCTION(symbols),
    FUNCTION(wait_for_tasks),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "jitney._native", .m_size = -1, .m_methods = functions};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  return (*type = (PyTypeObject *)PyType_FromSpec(spec)) &&
         PyObject_SetAttrString(module, strrchr(spec->name, '.') + 1, (PyObject *)*type) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && !(add_type(module, &handle_spec, &handle_type) && add_type(module, &function_spec, &function_type) &&
                  PyModule_AddStringConstant(module, "version", jitney_version()) == 0)) {
    Py_CLEAR(module);
  }
  return module;
}
