// A call from generated code to Python, and the way back for its exception.
//
// The code that called cannot know that the callback has failed. Were it to go on with a made-up result, it might loop for
// ever or follow a null pointer. So it is abandoned, by a jump to where Python called it. But frames with clean-ups, or
// those of a library, must not be skipped. Where there are any, the callback returns zero, later ones do so without
// running, and the exception waits for the call's end.

#include "native.h"

#include <dlfcn.h>
#include <unwind.h>

bool has_callbacks;

// Those of all threads, the latest first. They are not on the stack, which a greenlet may lend to another.
static Call *calls;

static void push(Call *call) {
  call->next = calls;
  calls = call;
}

static void withdraw(Call *call) {
  Call **link = &calls;
  while (*link != call) link = &(*link)->next;
  *link = call->next;
}

Call *begin_call(Handle *session) {
  Call *call = PyMem_Malloc(sizeof *call);
  if (!call) return (Call *)PyErr_NoMemory();
  call->session = session;
  call->thread = PyThread_get_thread_ident();
  call->exception[0] = NULL;
  call->has_exit = false;
  push(call);
  return call;
}

bool end_call(Call *call) {
  bool has_failed = call->exception[0];
  withdraw(call);
  if (has_failed) PyErr_Restore(call->exception[0], call->exception[1], call->exception[2]);
  PyMem_Free(call);
  return !has_failed;
}

// A thread that has come out of generated code, and holds the GIL.
typedef struct {
  PyGILState_STATE gil;
  Handle *session;
  // Generated code has started it.
  bool is_stranger;
} Guest;

static Guest admit(Handle *session) {
  bool is_stranger = !PyGILState_GetThisThreadState();
  return (Guest){PyGILState_Ensure(), session, is_stranger};
}

// A stranger is taken to work for its session's latest call, unless several threads have one.
static Call *call_of(const Guest *guest) {
  unsigned long thread = PyThread_get_thread_ident();
  Call *latest = NULL;
  for (Call *call = calls; call; call = call->next) {
    if (!guest->is_stranger && call->thread == thread) return call;
    if (!guest->is_stranger || call->session != guest->session) continue;
    if (latest && latest->thread != call->thread) return NULL;
    if (!latest) latest = call;
  }
  return latest;
}

static void keep_exception(const Guest *guest, PyObject *culprit) {
  Call *call = call_of(guest);
  if (!call) PyErr_WriteUnraisable(culprit);
  else if (call->exception[0]) PyErr_Clear();
  else PyErr_Fetch(&call->exception[0], &call->exception[1], &call->exception[2]);
}

// The stack must have frames of this library, then generated code with no clean-ups, and then this library again.
typedef enum { IN_CALLBACK, IN_GENERATED_CODE, AT_EXIT } Progress;

static _Unwind_Reason_Code inspect_frame(struct _Unwind_Context *frame, void *argument) {
  Progress *progress = argument;
  Dl_info own, its;
  if (!dladdr((char *)_Unwind_GetIP(frame) - 1, &its)) {
    *progress = IN_GENERATED_CODE;
    return _Unwind_GetLanguageSpecificData(frame) ? _URC_END_OF_STACK : _URC_NO_REASON;
  }
  if (!dladdr(&calls, &own) || own.dli_fbase != its.dli_fbase) return _URC_END_OF_STACK;
  if (*progress == IN_CALLBACK) return _URC_NO_REASON;
  *progress = AT_EXIT;
  return _URC_END_OF_STACK;
}

// Releases the GIL. It does not return if the guest's call has failed and can be abandoned.
static void dismiss(const Guest *guest) {
  Call *call = guest->is_stranger ? NULL : call_of(guest);
  bool must_exit = call && call->exception[0] && call->has_exit;
  PyGILState_Release(guest->gil);
  Progress progress = IN_CALLBACK;
  if (must_exit) _Unwind_Backtrace(inspect_frame, &progress);
  if (progress == AT_EXIT) siglongjmp(call->exit, 1);
}

static bool run(Handle *session, PyObject *callback, Slot *slots) {
  Cursor cursor = {(const Item *)PyBytes_AsString(PyTuple_GetItem(callback, 2)), slots, NULL, session};
  PyObject *arguments = load_value(&cursor);
  PyObject *result = arguments ? PyObject_CallObject(PyTuple_GetItem(callback, 0), arguments) : NULL;
  cursor.slot = slots;
  bool is_done = result && store_value(&cursor, result);
  if (result && !is_done) blame("the result of %U()", PyTuple_GetItem(callback, 1));
  Py_XDECREF(result);
  Py_XDECREF(arguments);
  return is_done;
}

bool dispatch(Handle *session, PyObject *callback, Slot *slots) {
  // A destructor may run after Python has ended.
  if (!Py_IsInitialized()) return false;
  Guest guest = admit(session);
  Call *call = call_of(&guest);
  bool is_done = false;
  if (!call || !call->exception[0]) {
    is_done = run(session, callback, slots);
    // Another greenlet of this thread may have begun a call meanwhile.
    if (call && !guest.is_stranger) withdraw(call), push(call);
    if (!is_done) keep_exception(&guest, PyTuple_GetItem(callback, 0));
  }
  dismiss(&guest);
  return is_done;
}

// Stands in for a function that could not be compiled.
static uint64_t abandon(void) {
  Guest guest = admit(NULL);
  dismiss(&guest);
  return 0;
}

uint64_t fail_lazy_call(void *session, const char *Py_UNUSED(function), const jitney_error *error) {
  Guest guest = admit(session);
  raise_error(error);
  keep_exception(&guest, NULL);
  PyGILState_Release(guest.gil);
  return (uintptr_t)abandon;
}
