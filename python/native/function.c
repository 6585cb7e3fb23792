// jitney.Function: a call from Python to generated code.

#include "native.h"

typedef void Adapter(uint64_t function, Slot *slots);

typedef struct {
  PyObject_HEAD
  void *vectorcall;
  Handle *handle;
  PyObject *module, *name, *type;
  uint64_t address;
  // What the module has answered at the first call. It owns the next three.
  PyObject *plan;
  // A tuple of the parameters, and then the result.
  const Item *items;
  Adapter *adapter;
  // For an executor, what makes the call in the adapter's place.
  PyObject *transport;
  int pointer_count;
  bool releases_gil;
} Function;

PyTypeObject *function_type;

static bool make_plan(Function *function) {
  PyObject *plan = PyObject_CallMethod(function->module, "_plan", "O", function), *transport;
  const char *items;
  Py_ssize_t size;
  unsigned long long adapter;
  int pointer_count;
  bool is_made = plan && PyArg_ParseTuple(plan, "y#iKO", &items, &size, &pointer_count, &adapter, &transport);
  // Another thread may have been quicker.
  if (is_made && !function->plan) {
    function->plan = new_reference(plan);
    function->items = (const Item *)items;
    function->adapter = (Adapter *)adapter;
    function->transport = transport == Py_None ? NULL : transport;
    function->pointer_count = pointer_count;
  }
  Py_XDECREF(plan);
  return is_made;
}

// A callback that fails may leave by this frame.
static __attribute__((noinline)) void call_with_exit(Function *function, Slot *slots, Call *call) {
  call->has_exit = true;
  if (!sigsetjmp(call->exit, false)) function->adapter(function->address, slots);
  call->has_exit = false;
}

static bool call_here(Function *function, Slot *slots) {
  Visit visit;
  bool releases_gil = function->releases_gil || function->handle->session->has_lazy_code;
  if (!enter(&visit, function->handle, releases_gil)) return false;
  if (visit.call) call_with_exit(function, slots, visit.call);
  else function->adapter(function->address, slots);
  return leave(&visit, NULL);
}

static bool call_in_executor(Function *function, Slot *slots, const Loan *loans, const Loan *end) {
  PyObject *buffers = PyList_New(0), *result = NULL;
  for (const Loan *loan = loans; buffers && loan < end; loan++) {
    if (loan->module) continue;
    PyObject *buffer = Py_BuildValue("nnnN", loan->slot - slots, loan->view.buf, loan->view.len,
                                     PyBool_FromLong(!loan->view.readonly));
    if (!buffer || PyList_Append(buffers, buffer) < 0) Py_CLEAR(buffers);
    Py_XDECREF(buffer);
  }
  Visit visit;
  if (buffers && enter(&visit, function->handle, false)) {
    result = PyObject_CallFunction(function->transport, "KnO", function->address, slots, buffers);
    if (!leave(&visit, NULL)) Py_CLEAR(result);
  }
  Py_XDECREF(buffers);
  Py_XDECREF(result);
  return result != NULL;
}

static PyObject *call(Function *function, PyObject *const *arguments, size_t flagged_count, PyObject *keywords) {
  if (!function->plan && !make_plan(function)) return NULL;
  size_t count = flagged_count & ~PY_VECTORCALL_ARGUMENTS_OFFSET, wanted = function->items->size;
  if (keywords && PyTuple_Size(keywords)) {
    return PyErr_Format(PyExc_TypeError, "%U() takes no keyword arguments", function->name);
  }
  if (count != wanted) {
    return PyErr_Format(PyExc_TypeError, "%U() takes %zu argument%s, not %zu; its type is %S", function->name, wanted,
                        wanted == 1 ? "" : "s", count, function->type);
  }
  Slot slots[MOST_SLOTS];
  Loan loans[function->pointer_count + 1];
  Cursor cursor = {function->items + 1, slots, loans, function->handle->session};
  size_t stored = 0;
  while (stored < count && store_value(&cursor, arguments[stored])) stored++;
  PyObject *result = NULL;
  if (stored < count) {
    blame("argument %zu of %U()", stored + 1, function->name);
  } else if (function->transport ? call_in_executor(function, slots, loans, cursor.loan) : call_here(function, slots)) {
    cursor.slot = slots;
    result = load_value(&cursor);
  }
  while (cursor.loan > loans) end_loan(--cursor.loan);
  return result;
}

PyObject *new_function(PyObject *Py_UNUSED(self), PyObject *arguments) {
  PyObject *module, *handle, *name, *type;
  unsigned long long address;
  int releases_gil;
  if (!PyArg_ParseTuple(arguments, "OO!UOKp", &module, handle_type, &handle, &name, &type, &address, &releases_gil)) {
    return NULL;
  }
  Function *function = (Function *)PyType_GenericAlloc(function_type, 0);
  if (!function) return NULL;
  function->vectorcall = call;
  function->handle = (Handle *)new_reference(handle);
  function->module = new_reference(module);
  function->name = new_reference(name);
  function->type = new_reference(type);
  function->address = address;
  function->releases_gil = releases_gil;
  return (PyObject *)function;
}

Handle *module_of_function(PyObject *object, int64_t *address) {
  Function *function = (Function *)object;
  *address = (int64_t)function->address;
  return function->handle;
}

static PyObject *get_address(Function *function, void *Py_UNUSED(closure)) {
  return require_open(function->handle) ? PyLong_FromUnsignedLong(function->address) : NULL;
}

static PyObject *get_ctypes(Function *function, void *Py_UNUSED(closure)) {
  return PyObject_CallMethod(function->module, "_as_ctypes", "O", function);
}

static PyObject *represent(Function *function) {
  return PyUnicode_FromFormat("<jitney.Function %U: %S>", function->name, function->type);
}

// A cycle through a function has its module too, which can be cleared.
static int traverse(Function *function, visitproc visit, void *arg) {
  Py_VISIT(function_type);
  Py_VISIT(function->handle);
  Py_VISIT(function->module);
  Py_VISIT(function->plan);
  return 0;
}

static void deallocate(Function *function) {
  PyObject_GC_UnTrack(function);
  Py_XDECREF(function->plan);
  Py_DECREF(function->type);
  Py_DECREF(function->name);
  Py_DECREF(function->module);
  Py_DECREF((PyObject *)function->handle);
  PyObject_GC_Del(function);
  Py_DECREF((PyObject *)function_type);
}

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, vectorcall), READONLY, NULL},
    {"module", T_OBJECT, offsetof(Function, module), READONLY, "The module that defines it."},
    {"name", T_OBJECT, offsetof(Function, name), READONLY, "The name of its symbol."},
    {"__name__", T_OBJECT, offsetof(Function, name), READONLY, "The same."},
    {"type", T_OBJECT, offsetof(Function, type), READONLY, "Its type, such as 'double (i32, ptr)', or None if unknown."},
    {0},
};

static PyGetSetDef properties[] = {
    {"address", (getter)get_address, NULL, "Where its code is. That holds until its module is removed.", NULL},
    {"ctypes", (getter)get_ctypes, NULL, "A ctypes function, as for SciPy's LowLevelCallable. It keeps the code.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A function of a module, which is called like any other. It keeps its module and session alive."},
    {Py_tp_new, refuse_to_construct},
    {Py_tp_dealloc, deallocate},
    {Py_tp_traverse, traverse},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_repr, represent},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec function_spec = {"jitney.Function", sizeof(Function), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL, slots};
