// The life of a session or a module.
//
// Python may close one at any time: from another thread, or from a callback whose caller is in that very code. So each
// counts its users, and the last of them frees it.

#include "native.h"

PyTypeObject *handle_type;

static bool is_session(const Handle *handle) { return handle->session == handle; }

static void raise_code(jitney_code code, const char *message) {
  // The module of errors needs `enum`, which takes longer to import than all the rest.
  PyObject *errors = PyImport_ImportModule("jitney._errors");
  if (!errors) return;
  PyObject *exception = PyObject_CallMethod(errors, "from_native", "Iy", code, message);
  if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
  Py_XDECREF(exception);
  Py_DECREF(errors);
}

void raise_error(const jitney_error *error) { raise_code(jitney_error_code(error), jitney_error_message(error)); }

bool succeeds(jitney_error *error) {
  if (!error) return true;
  raise_error(error);
  jitney_error_free(error);
  return false;
}

Handle *new_handle(Handle *session) {
  Handle *handle = (Handle *)PyType_GenericAlloc(handle_type, 0);
  if (!handle) return NULL;
  handle->session = session ? (Handle *)new_reference((PyObject *)session) : handle;
  if (!session && !(handle->kept = PyDict_New())) Py_CLEAR(handle);
  return handle;
}

bool require_open(Handle *handle) {
  if (!handle->is_closed && !handle->session->is_closed) return true;
  const char *message = handle->session->is_closed ? "the session has been closed" : "the module has been removed";
  raise_code(JITNEY_ERROR_INVALID_ARGUMENT, message);
  return false;
}

void hold(Handle *handle) {
  handle->users++;
  handle->session->users++;
}

static bool begin_visit(Visit *visit, Handle *handle, bool releases_gil) {
  *visit = (Visit){.handle = handle};
  if (has_callbacks && !(visit->call = begin_call(handle->session))) return false;
  hold(handle);
  if (releases_gil) visit->thread = PyEval_SaveThread();
  return true;
}

// Destructors run, and may call back. A module stays if others are bound to it.
static bool destroy(Handle *handle) {
  Visit visit;
  void *raw = handle->raw;
  // The session's end takes its modules along.
  if (!raw || !handle->session->raw) return true;
  handle->raw = NULL;
  if (!begin_visit(&visit, handle, true)) {
    handle->raw = raw;
    return false;
  }
  jitney_error *error = is_session(handle) ? (jitney_session_free(raw), NULL) : jitney_module_remove(raw);
  bool is_freed = !error, is_done = leave(&visit, error);
  if (!is_freed) {
    handle->raw = raw;
  } else if (is_session(handle)) {
    PyDict_Clear(handle->kept);
  } else if (handle->kept && PyDict_GetItem(handle->session->kept, handle->kept)) {
    PyDict_DelItem(handle->session->kept, handle->kept);
  }
  return is_done;
}

// For one that was closed earlier, or dropped, so that nobody is there to be told of a failure.
static void destroy_late(Handle *handle) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (!destroy(handle)) PyErr_WriteUnraisable(NULL);
  PyErr_Restore(type, value, traceback);
}

void let_go(Handle *handle) {
  Handle *session = handle->session;
  if (--handle->users == 0 && handle->is_closed && handle->raw) destroy_late(handle);
  if (--session->users == 0 && session->is_closed && session->raw) destroy_late(session);
}

bool enter(Visit *visit, Handle *handle, bool releases_gil) {
  return require_open(handle) && begin_visit(visit, handle, releases_gil);
}

bool leave(Visit *visit, jitney_error *error) {
  if (visit->thread) PyEval_RestoreThread(visit->thread);
  bool is_done = !visit->call || end_call(visit->call);
  if (error && is_done) raise_error(error);
  if (error) jitney_error_free(error);
  let_go(visit->handle);
  return is_done && !error;
}

static PyObject *close_method(Handle *handle, PyObject *Py_UNUSED(nothing)) {
  if (handle->session->is_closed) return new_reference(Py_None);
  bool was_closed = handle->is_closed;
  handle->is_closed = true;
  if (handle->users || destroy(handle)) return new_reference(Py_None);
  handle->is_closed = was_closed || !handle->raw;
  return NULL;
}

static PyObject *hold_method(Handle *handle, PyObject *Py_UNUSED(nothing)) {
  if (!require_open(handle)) return NULL;
  hold(handle);
  return new_reference(Py_None);
}

static PyObject *let_go_method(Handle *handle, PyObject *Py_UNUSED(nothing)) {
  let_go(handle);
  return new_reference(Py_None);
}

// In a cycle this comes before anything is cleared, so the destructors' callbacks are still whole.
static void finalize(Handle *handle) {
  if (!is_session(handle)) return;
  handle->is_closed = true;
  if (!handle->users) destroy_late(handle);
}

static int traverse(Handle *handle, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE((PyObject *)handle));
  Py_VISIT(handle->kept);
  if (!is_session(handle)) Py_VISIT(handle->session);
  return 0;
}

// A module outlives its handle, since other modules may need it.
static void deallocate(Handle *handle) {
  PyObject_GC_UnTrack(handle);
  finalize(handle);
  Py_XDECREF(handle->kept);
  if (!is_session(handle)) Py_DECREF((PyObject *)handle->session);
  PyObject_GC_Del(handle);
  Py_DECREF((PyObject *)handle_type);
}

PyObject *refuse_to_construct(PyTypeObject *type, PyObject *Py_UNUSED(arguments), PyObject *Py_UNUSED(keywords)) {
  return PyErr_Format(PyExc_TypeError, "only a session can make a %R", type);
}

static PyMethodDef methods[] = {
    {"close", (PyCFunction)close_method, METH_NOARGS, NULL},
    {"hold", (PyCFunction)hold_method, METH_NOARGS, NULL},
    {"let_go", (PyCFunction)let_go_method, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"is_closed", T_BOOL, offsetof(Handle, is_closed), READONLY, NULL},
    {"is_remote", T_BOOL, offsetof(Handle, is_remote), READONLY, NULL},
    {"users", T_PYSSIZET, offsetof(Handle, users), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_to_construct}, {Py_tp_dealloc, deallocate}, {Py_tp_finalize, finalize}, {Py_tp_traverse, traverse},
    {Py_tp_methods, methods},         {Py_tp_members, members},    {0},
};

PyType_Spec handle_spec = {"jitney._native.Handle", sizeof(Handle), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
