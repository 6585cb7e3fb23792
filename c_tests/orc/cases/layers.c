/* Object linking layers, memory callbacks, event listeners and debuggers. */
#include "support.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>
#if LLVM >= 18
#include <llvm-c/LLJITUtils.h>
#endif

typedef LLVMOrcObjectLayerRef (*MakeLayer)(LLVMOrcExecutionSessionRef);

static LLVMOrcObjectLayerRef layer;
static LLVMOrcExecutionSessionRef layer_session;

static LLVMOrcObjectLayerRef create_layer(void *make, LLVMOrcExecutionSessionRef owner, const char *triple) {
  trace("create a layer for %s", triple);
  layer_session = owner;
  return layer = ((MakeLayer)make)(owner);
}

static void restart_with(MakeLayer make) {
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, (void *)make);
  restart(builder);
  CHECK(layer_session == session && LLVMOrcLLJITGetObjLinkingLayer(jit) == layer);
}

static void link_and_remove(void) {
  Tracker tracker = add_tracked(calling("f", "g"));
  OK(LLVMOrcObjectLayerAddObjectFile(layer, main_dylib, object(returning("g", 1))));
  CHECK(call("f") == 2);
  remove_and_release(tracker);
  NOT_FOUND("f");
  add(calling("broken", "missing"));
  FAILS(try_lookup("broken"), "broken");
}

CASE(the_section_memory_layer) {
  restart_with(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager);
  link_and_remove();
}

/* LLVM's session goes on using a layer that was disposed of. */
JITNEY_CASE(a_layer_goes_before_its_session) {
  LLVMOrcDisposeObjectLayer(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session));
  add(returning("f", 1));
  CHECK(call("f") == 1);
}

CASE(a_second_layer) {
  LLVMOrcObjectLayerRef second = LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
  OK(LLVMOrcObjectLayerAddObjectFile(second, main_dylib, object(calling("f", "g"))));
  add(returning("g", 1));
  CHECK(call("f") == 2);
  end_jit();
  LLVMOrcDisposeObjectLayer(second);
}

#if LLVM >= 22
static LLVMOrcObjectLayerRef reserving_layer(LLVMOrcExecutionSessionRef owner) {
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManagerReserveAlloc(owner, true);
}

CASE(the_reserving_layer) {
  restart_with(reserving_layer);
  link_and_remove();
}

static LLVMOrcObjectLayerRef in_process_layer(LLVMOrcExecutionSessionRef owner) {
  LLVMOrcObjectLayerRef result;
  OK(LLVMOrcCreateObjectLinkingLayerWithInProcessMemoryManager(&result, owner));
  return result;
}

CASE(the_in_process_layer) {
  restart_with(in_process_layer);
  link_and_remove();
}
#endif

/* The list that GDB reads. Its layout is part of GDB's JIT interface. */
struct DebugEntry {
  struct DebugEntry *next, *previous;
  const char *object;
  uint64_t size;
};
extern struct {
  uint32_t version, action;
  struct DebugEntry *relevant, *first;
} __jit_debug_descriptor;

static int debugged_objects(void) {
  int count = 0;
  for (struct DebugEntry *entry = __jit_debug_descriptor.first; entry; entry = entry->next, count++)
    CHECK(!memcmp(entry->object, "\177ELF", 4));
  return count;
}

CASE(the_gdb_listener) {
  restart_with(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager);
  LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, LLVMCreateGDBRegistrationListener());
  Tracker tracker = add_tracked(returning("f", 1));
  add(returning("g", 2));
  CHECK(debugged_objects() == 0);
  CHECK(call("f") == 1 && call("g") == 2 && debugged_objects() == 2);
  remove_and_release(tracker);
  CHECK(debugged_objects() == 1);
  end_jit();
  CHECK(debugged_objects() == 0);
}

CASE(the_perf_listener) {
  char folder[PATH_MAX];
  setenv("JITDUMPDIR", getcwd(folder, sizeof folder), true);
  LLVMJITEventListenerRef listener = LLVMCreatePerfJITEventListener();
  if (!listener) return;
  restart_with(LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager);
  LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, listener);
  add(returning("profiled_function", 1));
  CHECK(call("profiled_function") == 1);
  end_jit();
  unsetenv("LD_PRELOAD");
  CHECK(system("grep -rq profiled_function .") == 0);
}

#if LLVM >= 18
CASE(debug_support) {
  OK(LLVMOrcLLJITEnableDebugSupport(jit));
  add("define i32 @f() !dbg !3 { ret i32 1, !dbg !5 } !llvm.dbg.cu = !{!0} !llvm.module.flags = !{!2}"
      "!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)"
      "!1 = !DIFile(filename: \"f.c\", directory: \"/\") !2 = !{i32 2, !\"Debug Info Version\", i32 3}"
      "!3 = distinct !DISubprogram(name: \"f\", file: !1, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !0)"
      "!4 = !DISubroutineType(types: !{}) !5 = !DILocation(line: 1, scope: !3)");
  CHECK(call("f") == 1 && debugged_objects() == 1);
}
#endif

#if LLVM >= 16
/* One object's memory. It becomes executable only when it is finalized. */
typedef struct {
  int number;
  uint8_t *start;
  size_t used;
} Arena;

enum { ARENA_SIZE = 1 << 20 };
static int arenas_created, arenas_destroyed, terminations;
static bool finalizing_fails;
static Arena *latest_arena;

static void *create_arena(void *context) {
  CHECK(context == &arenas_created);
  Arena *arena = latest_arena = malloc(sizeof *arena);
  *arena = (Arena){++arenas_created, mmap(0, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0), 0};
  trace("create arena %d", arena->number);
  return arena;
}

static uint8_t *allocate_code(void *context, uintptr_t size, unsigned alignment, UNUSED unsigned id, const char *name) {
  Arena *arena = context;
  size_t step = alignment ?: 16, offset = (arena->used + step - 1) / step * step;
  arena->used = offset + size;
  CHECK(name && arena->used <= ARENA_SIZE);
  return arena->start + offset;
}

static uint8_t *allocate_data(void *context, uintptr_t size, unsigned alignment, unsigned id, const char *name,
                              UNUSED LLVMBool read_only) {
  return allocate_code(context, size, alignment, id, name);
}

static LLVMBool finalize_arena(void *context, char **message) {
  Arena *arena = context;
  trace("finalize arena %d", arena->number);
  if (finalizing_fails) *message = strdup("the host refuses");
  return finalizing_fails || mprotect(arena->start, ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
}

static void destroy_arena(void *context) {
  Arena *arena = context;
  trace("destroy arena %d", arena->number);
  arenas_destroyed++;
  munmap(arena->start, ARENA_SIZE);
  free(arena);
}

static void terminate(void *context) {
  CHECK(context == &arenas_created);
  terminations++;
  trace("terminate");
}

static LLVMOrcObjectLayerRef arena_layer(LLVMOrcExecutionSessionRef owner) {
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
      owner, &arenas_created, create_arena, terminate, allocate_code, allocate_data, finalize_arena, destroy_arena);
}

CASE(memory_callbacks) {
  restart_with(arena_layer);
  Tracker tracker = add_tracked("@data = global i32 1 define i32 @f() { %a = load i32, i32* @data ret i32 %a }");
  CHECK(arenas_created == 0 && call("f") == 1);
  CHECK(lookup("f") - (uintptr_t)latest_arena->start < ARENA_SIZE);
  CHECK(lookup("data") - (uintptr_t)latest_arena->start < ARENA_SIZE);
  add(returning("g", 2));
  CHECK(call("g") == 2);
  remove_and_release(tracker);
  CHECK(arenas_destroyed == 1);
  end_jit();
  CHECK(arenas_created == 2 && arenas_destroyed == 2 && terminations == 1);
}

/* ORC reports before it destroys the memory, and we after. */
CASE_WITH_ORACLE_IF(0, finalizing_memory_fails) {
  restart_with(arena_layer);
  finalizing_fails = true;
  add(returning("wanted", 1));
  FAILS(try_lookup("wanted"), "wanted");
  end_jit();
  CHECK(arenas_created == arenas_destroyed);
}
#endif
