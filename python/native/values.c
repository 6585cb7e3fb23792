// Python's values to slots, and back.
//
// A slot is eight bytes that hold any scalar: an integer or an address as 64 bits, and a float as a double. Generated code
// narrows and widens them, and knows the calling convention (_adapters.py), so nothing here depends on the CPU.

#include "native.h"

// The kinds of items. IR's integers have no sign, so unless an attribute gives one they take either kind of number.
enum { VOID = 'v', INTEGER = 'i', SIGNED = 's', UNSIGNED = 'u', REAL = 'f', POINTER = 'p', TUPLE = 't' };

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

static bool store_pointer(Cursor *cursor, Slot *slot, PyObject *value) {
  const Item address = {UNSIGNED, 64};
  slot->integer = 0;
  if (value == Py_None) return true;
  if (Py_TYPE(value) == function_type) return address_of_function(value, &slot->integer);
  if (PyLong_Check(value)) return store_integer(slot, address, value);
  if (!PyObject_CheckBuffer(value)) {
    PyErr_Format(PyExc_TypeError, "a buffer, an address, a function or None is needed, not %R", Py_TYPE(value));
    return false;
  }
  Loan spare, *loan = cursor->loan ? cursor->loan : &spare;
  // With no strides asked for, only a buffer that is in C's order is given.
  if (PyObject_GetBuffer(value, &loan->view, PyBUF_ND) < 0) return false;
  bool is_pointer = is_ctypes_pointer(&loan->view), is_numpy_scalar = !loan->view.ndim && loan->view.readonly;
  if (!is_pointer && !is_numpy_scalar && cursor->loan) {
    slot->integer = (intptr_t)loan->view.buf;
    cursor->loan++->slot = slot;
    return true;
  }
  if (is_pointer) memcpy(slot, loan->view.buf, sizeof *slot);
  PyBuffer_Release(&loan->view);
  if (is_numpy_scalar) return store_integer(slot, address, value);
  if (!is_pointer) PyErr_SetString(PyExc_TypeError, "an address is needed, since nothing would keep a buffer alive");
  return is_pointer;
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

void blame(PyObject *function, int argument) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  // Any other class may be the user's, and need more than a message.
  if (type != PyExc_TypeError && type != PyExc_OverflowError && type != PyExc_ValueError) {
    PyErr_Restore(type, value, traceback);
    return;
  }
  if (argument) PyErr_Format(type, "argument %d of %U(): %S", argument, function, value);
  else PyErr_Format(type, "the result of %U(): %S", function, value);
  Py_DECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
}
