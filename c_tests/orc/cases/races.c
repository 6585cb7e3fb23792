/* What one thread may do while another is inside one of the host's callbacks. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static pthread_t helper;
static sem_t entered, released;

static void *look_up(void *name) { return try_lookup(name); }

static void pause_helper(void) {
  sem_post(&entered);
  sem_wait(&released);
}

/* Returns once the lookup has reached pause_helper. */
static void start_helper(char *name) {
  CHECK(!sem_init(&entered, 0, 0) && !sem_init(&released, 0, 0) && !pthread_create(&helper, NULL, look_up, name));
  sem_wait(&entered);
}

static LLVMErrorRef join_helper(void) {
  void *error;
  pthread_join(helper, &error);
  return error;
}

#if LLVM > 14
static void pause_and_complete(Responsibility responsibility) {
  pause_helper();
  complete(responsibility);
}

CASE(an_asynchronous_lookup_does_not_wait_for_another_thread) {
  define(main_dylib, unit("slow", pause_and_complete));
  start_helper("slow");
  start_lookup(main_dylib, "slow");
  CHECK(answers.successes == 0);
  sem_post(&released);
  OK(join_helper());
  CHECK(answers.successes == 1);
}
#endif

static LLVMErrorRef pause_transform(UNUSED void *context, UNUSED LLVMOrcThreadSafeModuleRef *ir,
                                    UNUSED Responsibility responsibility) {
  pause_helper();
  return NULL;
}

/* ORC reports an error and says that the symbol failed, and we say that it is not found. */
JITNEY_CASE(removal_does_not_wait_for_a_compilation) {
  LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), pause_transform, NULL);
  Tracker tracker = add_tracked(returning("f", 1));
  start_helper("f");
  OK(LLVMOrcResourceTrackerRemove(tracker));
  sem_post(&released);
  FAILS(join_helper(), "f");
  NOT_FOUND("f");
  LLVMOrcReleaseResourceTracker(tracker);
}

static void take_context(void *is_taken, Responsibility responsibility) {
  *(_Atomic bool *)is_taken = true;
  complete(responsibility);
}

/* Nothing shows that the lookup is blocked, so it is given time to go wrong. A slow one only makes the case weaker. */
static void discard_beside_a_lookup(void *is_taken, UNUSED Dylib dylib, UNUSED Name name) {
  if (!discarded++) {
    CHECK(!pthread_create(&helper, NULL, look_up, "wanted"));
    usleep(20000);
  }
  CHECK(!*(_Atomic bool *)is_taken);
}

static void never_destroy(UNUSED void *context) { CHECK(!"a materialized unit is destroyed"); }

CASE(no_discard_overlaps_or_follows_materialization) {
  _Atomic bool is_taken = false;
  LLVMOrcCSymbolFlagsMapPair symbols[] = {
      {intern("a"), {EXPORTED | WEAK, 0}}, {intern("b"), {EXPORTED | WEAK, 0}}, {intern("wanted"), {EXPORTED, 0}}};
  define(main_dylib, LLVMOrcCreateCustomMaterializationUnit("unit", (void *)&is_taken, symbols, COUNT(symbols), NULL,
                                                            take_context, discard_beside_a_lookup, never_destroy));
  add(format("%s%s", returning("a", 1), returning("b", 2)));
  OK(join_helper());
  CHECK(is_taken && call("a") == 1 && call("b") == 2);
}
