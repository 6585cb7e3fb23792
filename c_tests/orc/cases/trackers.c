/* Resource trackers. */
#include "support.h"

/* Before 17, LLVM declares this function and does not export it. */
#if LLVM < 17
#pragma weak LLVMOrcObjectLayerAddObjectFileWithRT
#endif

CASE(removing_a_module) {
  add(returning("stays", 0));
  for (int i = 0; i < 3; i++) {
    Tracker tracker = add_tracked(returning("f", i));
    CHECK(call("f") == i);
    remove_and_release(tracker);
    NOT_FOUND("f");
  }
  CHECK(call("stays") == 0);
}

CASE(removing_an_object) {
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  OK(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object(returning("linked", 1))));
  OK(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object(returning("unlinked", 2))));
  CHECK(call("linked") == 1);
  remove_and_release(tracker);
  NOT_FOUND("linked");
  NOT_FOUND("unlinked");
}

CASE_WITH_ORACLE_IF(LLVM >= 17, removing_an_object_of_the_linking_layer) {
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  OK(LLVMOrcObjectLayerAddObjectFileWithRT(LLVMOrcLLJITGetObjLinkingLayer(jit), tracker, object(returning("f", 1))));
  CHECK(call("f") == 1);
  remove_and_release(tracker);
  NOT_FOUND("f");
}

static LLVMErrorRef mark_module(UNUSED void *context, LLVMModuleRef ir) {
  LLVMSetSourceFileName(ir, marked_text(), strlen(marked_text()));
  return NULL;
}

CASE(removing_frees_ir_that_was_never_compiled) {
  trace_compilations();
  LLVMOrcThreadSafeModuleRef ir = module(returning("f", 1));
  OK(LLVMOrcThreadSafeModuleWithModuleDo(ir, mark_module, NULL));
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  OK(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, ir));
  CHECK(marked_copies() > 0);
  OK(LLVMOrcResourceTrackerRemove(tracker));
  CHECK(marked_copies() == 0 && compilations == 0);
  LLVMOrcReleaseResourceTracker(tracker);
}

CASE(removing_a_module_that_others_use) {
  Tracker used = add_tracked(returning("used", 1));
  add(format("%s%s", calling("user", "used"), returning("beside", 5)));
  CHECK(call("user") == 2);
  uint64_t user = lookup("user");
  remove_and_release(used);
  NOT_FOUND("used");
  CHECK(lookup("user") == user && call("beside") == 5);
}

CASE(removing_twice) {
  Tracker tracker = add_tracked(returning("f", 1));
  OK(LLVMOrcResourceTrackerRemove(tracker));
  add(returning("f", 2));
  remove_and_release(tracker);
  CHECK(call("f") == 2);
}

/* LLVM accepts the module, and then crashes or hangs in the lookup. */
JITNEY_CASE(a_removed_tracker_takes_nothing) {
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  OK(LLVMOrcResourceTrackerRemove(tracker));
  FAILS(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, module(returning("f", 1))), "");
  FAILS(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object(returning("f", 1))), "");
  NOT_FOUND("f");
  LLVMOrcReleaseResourceTracker(tracker);
}

CASE(transferring_resources) {
  Tracker from = add_tracked(returning("compiled", 1)), to = add_tracked(returning("own", 2));
  OK(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, from, module(returning("pending", 3))));
  CHECK(call("compiled") == 1);
  LLVMOrcResourceTrackerTransferTo(to, to);
  LLVMOrcResourceTrackerTransferTo(from, to);
  remove_and_release(from);
  CHECK(call("compiled") == 1 && call("pending") == 3);
  remove_and_release(to);
  NOT_FOUND("compiled");
  NOT_FOUND("pending");
  NOT_FOUND("own");
}

/* LLVM's getter takes no reference, whatever its header says, so hosts that work do not release the result. */
CASE(the_default_tracker) {
  add(returning("untracked", 1));
  Tracker other = add_tracked(returning("tracked", 2));
  LLVMOrcReleaseResourceTracker(add_tracked(returning("released", 3)));
  CHECK(call("untracked") == 1 && call("released") == 3);
  Tracker standard = LLVMOrcJITDylibGetDefaultResourceTracker(main_dylib);
  CHECK(standard == LLVMOrcJITDylibGetDefaultResourceTracker(main_dylib));
  OK(LLVMOrcResourceTrackerRemove(standard));
  NOT_FOUND("untracked");
  NOT_FOUND("released");
  CHECK(call("tracked") == 2);
  add(returning("untracked", 4));
  CHECK(call("untracked") == 4);
  LLVMOrcReleaseResourceTracker(other);
}

/* The header asks for this release, which crashes LLVM. */
JITNEY_CASE(the_default_tracker_may_be_released) {
  add(returning("f", 1));
  for (int i = 0; i < 3; i++) LLVMOrcReleaseResourceTracker(LLVMOrcJITDylibGetDefaultResourceTracker(main_dylib));
  CHECK(call("f") == 1);
  remove_and_release(LLVMOrcJITDylibGetDefaultResourceTracker(main_dylib));
  NOT_FOUND("f");
}

CASE(transferring_to_the_default_tracker) {
  Tracker tracker = add_tracked(returning("f", 1));
  LLVMOrcResourceTrackerTransferTo(tracker, LLVMOrcJITDylibGetDefaultResourceTracker(main_dylib));
  remove_and_release(tracker);
  CHECK(call("f") == 1);
}
