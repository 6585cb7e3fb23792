// jitney._native: the part of the Python package that is in C. It translates between Python's objects and the C API, and
// python/jitney/_native.pyi describes it.
//
// Everything here is guarded by the GIL.
#pragma once

#include "stable_abi.h"

#include <jitney.h>
#include <setjmp.h>

// handle.c

// A session or a module. Once it is closed it can no longer be entered, and it is freed when its last user has left.
typedef struct Handle {
  PyObject_HEAD
  // NULL once it has been freed.
  void *raw;
  // Of a session, itself.
  struct Handle *session;
  // A session's is a dict of its callbacks. The module that calls one has its key.
  PyObject *kept;
  Py_ssize_t users;
  bool is_closed;
} Handle;

// One thread's stay in Jitney or in generated code.
typedef struct {
  Handle *handle;
  struct Call *call;
  PyThreadState *thread;
} Visit;

extern PyTypeObject *handle_type;
extern PyType_Spec handle_spec;

// With no session it is one.
Handle *new_handle(Handle *session);
bool require_open(Handle *handle);
bool enter(Visit *visit, Handle *handle, bool releases_gil);
// Raises the error, or else what a callback has raised meanwhile.
bool leave(Visit *visit, jitney_error *error);
void raise_error(const jitney_error *error);
// Raises and frees any error.
bool succeeds(jitney_error *error);
PyObject *refuse_to_construct(PyTypeObject *type, PyObject *arguments, PyObject *keywords);

// options.c

// A converter to uint64_t for `PyArg_Parse`, whose own do not check the range.
int as_number(PyObject *value, void *number);
// Each takes a dict, in which None leaves the default.
jitney_session_options *session_options(PyObject *settings);
jitney_module_options *module_options(PyObject *settings);

// values.c

// The most scalars that a call's arguments or its result may have.
enum { MOST_SLOTS = 255 };

typedef union {
  int64_t integer;
  double real;
} Slot;

// One type of a signature. A tuple's members follow it. See _signature.py.
typedef struct {
  unsigned char kind;
  // The bits of an integer, or the members of a tuple.
  unsigned char size;
} Item;

// A buffer whose address is in a slot.
typedef struct {
  Py_buffer view;
  Slot *slot;
} Loan;

// Walks a signature and its slots together.
typedef struct {
  const Item *item;
  Slot *slot;
  // Where the next buffer is recorded, or NULL if none may be lent.
  Loan *loan;
} Cursor;

bool store_value(Cursor *cursor, PyObject *value);
PyObject *load_value(Cursor *cursor);
// Says in the current exception, which `store_value` has raised, which argument it is about, or with 0 the result.
void blame(PyObject *function, int argument);

// function.c

extern PyTypeObject *function_type;
extern PyType_Spec function_spec;

PyObject *new_function(PyObject *self, PyObject *arguments);
// Fails if the function has been removed.
bool address_of_function(PyObject *function, int64_t *address);

// callback.c

// Where a visit's callbacks leave their exception.
typedef struct Call {
  struct Call *next;
  Handle *session;
  unsigned long thread;
  PyObject *exception[3];
  bool has_exit;
  sigjmp_buf exit;
} Call;

// Until it is set, a visit needs no `Call`.
extern bool has_callbacks;

Call *begin_call(Handle *session);
bool end_call(Call *call);
// What a thunk calls, with a tuple of a callable, its name and its signature's items. Says whether the slots have a result.
bool dispatch(Handle *session, PyObject *callback, Slot *slots);
uint64_t fail_lazy_call(void *session, const char *function, const jitney_error *error);
