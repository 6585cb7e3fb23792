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
  // A session's is a dict of what its code refers to, such as callbacks. The module that refers to one has its key.
  PyObject *kept;
  Py_ssize_t users;
  bool is_closed;
  // These two are of a session. A call in one that has lazy code may compile, or wait for another thread that does.
  bool is_remote, has_lazy_code;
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
// In between, it has one more user.
void hold(Handle *handle);
void let_go(Handle *handle);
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

// A buffer or a function, whose address is in a slot and must stay good.
typedef struct {
  // The function's, or NULL for a buffer.
  Handle *module;
  Py_buffer view;
  Slot *slot;
} Loan;

// Walks a signature and its slots together.
typedef struct {
  const Item *item;
  Slot *slot;
  // Where the next loan is recorded, or NULL for a callback's result, which would outlast it.
  Loan *loan;
  // Whose code gets the values.
  Handle *session;
} Cursor;

bool store_value(Cursor *cursor, PyObject *value);
PyObject *load_value(Cursor *cursor);
void end_loan(Loan *loan);
// Says at the start of the current exception's message what the value was for.
void blame(const char *format, ...);

// function.c

extern PyTypeObject *function_type;
extern PyType_Spec function_spec;

PyObject *new_function(PyObject *self, PyObject *arguments);
// Also gives its address.
Handle *module_of_function(PyObject *function, int64_t *address);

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
