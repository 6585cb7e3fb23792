// Python's values to slots, and back.
//
// A slot is eight bytes that hold any scalar: an integer or an address as 64 bits, and a float as a double. Generated code
// narrows and widens them, and knows the calling convention (_adapters.py), so nothing here depends on the CPU.

#include "native.h"

// The kinds of items. IR's integers have no sign, so unless an attribute gives one they take either kind of number.
enum { VOID = 'v', INTEGER = 'i', SIGNED = 's', UNSIGNED = 'u', REAL = 'f', POINTER = 'p', TUPLE = 't' };

static const Item ADDRESS = {UNSIGNED, 64};

// Unlike Python's own, it does not count as an integer.
static bool is_numpy_bool(PyObject *value) {
  Py_buffer view;
  if (PyObject_GetBuffer(value, &view, PyBUF_ND | PyBUF_FORMAT) < 0) return PyErr_Clear(), false;
  bool is_bool = !view.ndim && !strcmp(view.format, "?");
  PyBuffer_Release(&view);
  return is_bool;
}

static bool store_int(Slot *slot, Item item, PyObject *value) {
  uint64_t most = UINT64_MAX >> (64 - item.size) >> (item.kind == SIGNED);
  int64_t least = item.kind == UNSIGNED ? 0 : INT64_MIN >> (64 - item.size);
  int overflow;
  slot->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (!overflow && (slot->integer < 0 ? slot->integer >= least : (uint64_t)slot->integer <= most)) return true;
  if (overflow > 0 && most == UINT64_MAX) {
    slot->integer = (int64_t)PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
  }
  PyErr_Format(PyExc_OverflowError, "an integer from %lld to %llu is needed", (long long)least, (unsigned long long)most);
  return false;
}

static bool store_integer(Slot *slot, Item item, PyObject *value) {
  if (PyLong_CheckExact(value)) return store_int(slot, item, value);
  bool is_bool = item.size == 1 && !PyLong_Check(value) && is_numpy_bool(value);
  PyObject *number = is_bool ? PyLong_FromLong(PyObject_IsTrue(value)) : PyNumber_Index(value);
  bool is_stored = number && store_int(slot, item, number);
  Py_XDECREF(number);
  return is_stored;
}

// The buffer of such a ctypes object is the pointer, and not what that points to.
static bool is_ctypes_pointer(const Py_buffer *view) {
  if (view->ndim || !view->format || view->len != sizeof(void *)) return false;
  const char *code = view->format + (view->format[0] == '<');
  return *code && strchr("&PXZz", *code);
}

static bool refuse(const char *reason) {
  PyErr_SetString(PyExc_TypeError, reason);
  return false;
}

static bool store_function(Cursor *cursor, Slot *slot, PyObject *function) {
  Handle *module = module_of_function(function, &slot->integer), *session = module->session;
  if (!require_open(module)) return false;
  if (session != cursor->session && (session->is_remote || cursor->session->is_remote)) {
    return refuse("the function is in another process");
  }
  if (!cursor->loan) return true;
  hold(module);
  *cursor->loan++ = (Loan){.module = (Handle *)new_reference((PyObject *)module)};
  return true;
}

static bool store_buffer(Cursor *cursor, Slot *slot, PyObject *value) {
  if (!cursor->loan) return refuse("an address is needed, since nothing would keep the object alive");
  Loan *loan = cursor->loan;
  // With no strides asked for, only a buffer that is in C's order is given.
  if (PyObject_GetBuffer(value, &loan->view, PyBUF_ND) < 0) return false;
  bool is_pointer = is_ctypes_pointer(&loan->view);
  bool is_numpy_scalar = !loan->view.ndim && loan->view.readonly && !PySequence_Check(value);
  slot->integer = is_pointer ? *(int64_t *)loan->view.buf : (intptr_t)loan->view.buf;
  loan->module = NULL;
  loan->slot = slot;
  cursor->loan++;
  if (is_numpy_scalar) return end_loan(--cursor->loan), store_integer(slot, ADDRESS, value);
  return !(is_pointer && cursor->session->is_remote) || refuse("a ctypes pointer means nothing in an executor");
}

static bool store_pointer(Cursor *cursor, Slot *slot, PyObject *value) {
  slot->integer = 0;
  if (value == Py_None) return true;
  if (Py_TYPE(value) == function_type) return store_function(cursor, slot, value);
  if (PyLong_Check(value) && !PyBool_Check(value)) return store_int(slot, ADDRESS, value);
  if (PyObject_CheckBuffer(value)) return store_buffer(cursor, slot, value);
  // That leaves what only ctypes understands, such as the result of its `byref`.
  PyObject *foreign = PyImport_ImportModule("jitney._foreign");
  PyObject *pointer = foreign ? PyObject_CallMethod(foreign, "as_pointer", "(O)", value) : NULL;
  bool is_stored = pointer && store_buffer(cursor, slot, pointer);
  Py_XDECREF(pointer);
  Py_XDECREF(foreign);
  return is_stored;
}

void end_loan(Loan *loan) {
  if (!loan->module) {
    PyBuffer_Release(&loan->view);
    return;
  }
  let_go(loan->module);
  Py_DECREF((PyObject *)loan->module);
}

static bool store_tuple(Cursor *cursor, Item item, PyObject *value) {
  PyObject *members = PySequence_Tuple(value);
  if (!members) return false;
  bool is_stored = PyTuple_Size(members) == item.size;
  if (!is_stored) PyErr_Format(PyExc_TypeError, "%d values are needed, not %zd", item.size, PyTuple_Size(members));
  for (int i = 0; is_stored && i < item.size; i++) is_stored = store_value(cursor, PyTuple_GetItem(members, i));
  Py_DECREF(members);
  return is_stored;
}

bool store_value(Cursor *cursor, PyObject *value) {
  Item item = *cursor->item++;
  switch (item.kind) {
  case VOID:
    return true;
  case TUPLE:
    return store_tuple(cursor, item, value);
  case POINTER:
    return store_pointer(cursor, cursor->slot++, value);
  case REAL:
    return (cursor->slot++->real = PyFloat_AsDouble(value)) != -1 || !PyErr_Occurred();
  default:
    return store_integer(cursor->slot++, item, value);
  }
}

static PyObject *load_tuple(Cursor *cursor, Item item) {
  PyObject *members = PyTuple_New(item.size);
  for (int i = 0; members && i < item.size; i++) {
    PyObject *member = load_value(cursor);
    if (!member || PyTuple_SetItem(members, i, member) < 0) Py_CLEAR(members);
  }
  return members;
}

PyObject *load_value(Cursor *cursor) {
  Item item = *cursor->item++;
  switch (item.kind) {
  case VOID:
    return new_reference(Py_None);
  case TUPLE:
    return load_tuple(cursor, item);
  case REAL:
    return PyFloat_FromDouble(cursor->slot++->real);
  }
  int64_t number = cursor->slot++->integer;
  if (item.size == 1) return PyBool_FromLong(number);
  return item.kind == INTEGER || item.kind == SIGNED ? PyLong_FromLong(number) : PyLong_FromUnsignedLong(number);
}

void blame(const char *format, ...) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  // Any other class may be the user's, and need more than a message.
  if (type != PyExc_TypeError && type != PyExc_OverflowError && type != PyExc_ValueError) {
    PyErr_Restore(type, value, traceback);
    return;
  }
  va_list arguments;
  va_start(arguments, format);
  PyObject *place = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  if (place) PyErr_Format(type, "%U: %S", place, value);
  Py_XDECREF(place);
  Py_DECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
}
