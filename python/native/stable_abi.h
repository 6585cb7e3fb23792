// Python's stable ABI as of 3.9, so that one wheel serves every later version.
//
// A few things joined that ABI between 3.10 and 3.12. They have had the same form since 3.9, whose limited headers only
// hide them, so they are declared here.
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x03090000
#include <Python.h>
#include <structmember.h>

#define Py_TPFLAGS_HAVE_VECTORCALL (1UL << 11)
#define PY_VECTORCALL_ARGUMENTS_OFFSET ((size_t)1 << 63)
#define PyBUF_FORMAT 0x0004
#define PyBUF_ND 0x0008

typedef struct {
  void *buf;
  PyObject *obj;
  Py_ssize_t len, itemsize;
  int readonly, ndim;
  char *format;
  Py_ssize_t *shape, *strides, *suboffsets;
  void *internal;
} Py_buffer;

PyAPI_FUNC(int) PyObject_CheckBuffer(PyObject *object);
PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
PyAPI_FUNC(void) PyBuffer_Release(Py_buffer *view);
PyAPI_FUNC(PyObject *) PyVectorcall_Call(PyObject *callable, PyObject *arguments, PyObject *keywords);

// From 3.12 on, the headers take `None` to be immortal, which it is not in the versions before.
static inline PyObject *new_reference(PyObject *object) {
  Py_IncRef(object);
  return object;
}
