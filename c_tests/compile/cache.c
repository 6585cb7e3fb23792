/* The object cache, through a host's callbacks. saved_code.py has the folder. */
#include "support/test.h"

#include <sys/stat.h>

static struct { char key[65], *bytes; size_t size; } entries[64];
static size_t entry_count;

static jitney_buffer *get(void *user_data, const char *key) {
  (void)user_data;
  jitney_buffer *found = NULL;
  for (size_t i = entry_count; !found && i-- > 0;)
    if (!strcmp(entries[i].key, key)) OK(jitney_buffer_new(entries[i].bytes, entries[i].size, &found));
  return found;
}

static void put(void *user_data, const char *key, const void *bytes, size_t size) {
  (void)user_data;
  CHECK(strlen(key) == 64 && entry_count < COUNT(entries));
  strcpy(entries[entry_count].key, key);
  entries[entry_count].bytes = memcpy(malloc(size), bytes, size);
  entries[entry_count++].size = size;
}

static jitney_session_options *for_session;
static jitney_module_options *for_module;

static void note_freed(void *user_data) { note(user_data); }

static void begin(void) {
  OK(jitney_session_options_new(&for_session));
  OK(jitney_module_options_new(&for_module));
  OK(jitney_session_options_set_cache(for_session, get, put, "freed", note_freed));
}

static const char IR[] = "@x = global i32 42\n define i32 @f() { %x = load i32, i32* @x\n ret i32 %x }";

/* Runs the IR in a new session, and says whether its object came from the cache. */
static bool is_hit(const char *ir) {
  jitney_session *made;
  OK(jitney_session_new(for_session, &made));
  use_session(made);
  OK(jitney_library_add(main_library(), ir, strlen(ir), for_module, NULL));
  EQUAL(call("f"), 42);
  bool hit = statistic(JITNEY_STATISTIC_CACHE_HITS);
  if (hit) EQUAL(statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS), 0);
  return hit;
}

#define CHANGES_THE_KEY(change) (OK(change), CHECK(!is_hit(IR)), CHECK(is_hit(IR)))

TEST(the_key_covers_the_ir_and_each_option) {
  begin();
  CHECK(!is_hit(IR) && statistic(JITNEY_STATISTIC_CACHE_MISSES) == 1 && is_hit(IR));
  CHECK(!is_hit(format("%s ", IR)));
  OK(jitney_module_options_set_name(for_module, "another name"));
  CHECK(is_hit(IR));
  CHANGES_THE_KEY(jitney_session_options_set_optimization_level(for_session, 1));
  CHANGES_THE_KEY(jitney_module_options_set_optimization_level(for_module, 3));
  CHANGES_THE_KEY(jitney_module_options_set_passes(for_module, ""));
  CHANGES_THE_KEY(jitney_module_options_set_passes(for_module, "function(dce)"));
  CHANGES_THE_KEY(jitney_module_options_set_cpu(for_module, BY_CPU("x86-64", "generic")));
  CHANGES_THE_KEY(jitney_module_options_set_cpu_features(for_module, BY_CPU("+sse3", "+crc")));
  CHANGES_THE_KEY(jitney_module_options_add_entry(for_module, "f"));
  CHANGES_THE_KEY(jitney_module_options_set_all_entries(for_module, true));
  CHANGES_THE_KEY(jitney_session_options_set_compiler(for_session, JITNEY_COMPILER_BASELINE));
  CHANGES_THE_KEY(jitney_session_options_set_fallback(for_session, false));
  CHANGES_THE_KEY(jitney_session_options_set_verification(for_session, false));
  CHANGES_THE_KEY(jitney_session_options_set_gdb(for_session, true));
  jitney_session_options_free(for_session);
  SAME_TEXT(take_notes(), "");
  end_session();
  SAME_TEXT(take_notes(), "freed");
}

/* Answers any key with the first entry, as if that had been put under it. */
static jitney_buffer *get_the_first(void *user_data, const char *key) {
  for (int i = 0; i < 32; i++) sscanf(key + 2 * i, "%2hhx", (unsigned char *)entries[0].bytes + 16 + i);
  return get(user_data, entries[0].key);
}

TEST(a_hit_is_not_parsed) {
  begin();
  CHECK(!is_hit(IR));
  OK(jitney_session_options_set_cache(for_session, get_the_first, NULL, NULL, NULL));
  CHECK(is_hit("this would not parse"));
}

TEST(any_damage_is_a_miss) {
  begin();
  OK(jitney_session_options_set_compiler(for_session, JITNEY_COMPILER_BASELINE));
  CHECK(!is_hit(IR) && !is_hit(format("%s ", IR)));
  CHECK(!memcmp(entries[0].bytes, "jitney object\0\1\0", 16) && !memcmp(entries[0].bytes + 80, "\177ELF", 4));
  size_t size = entries[0].size;
  for (size_t at = 0; at < size; at += at < 90 ? 1 : 37) {
    entries[0].bytes[at] ^= 1, CHECK(!is_hit(IR)), entry_count = 2;
    entries[0].bytes[at] ^= 1;
    entries[0].size = at, CHECK(!is_hit(IR)), entry_count = 2;
    entries[0].size = size;
  }
  CHECK(is_hit(IR));
  /* A whole entry, but another key's. */
  strcpy(entries[1].key, entries[0].key);
  CHECK(!is_hit(IR) && is_hit(IR));
}

static jitney_error *leave_alone(void *calls, struct LLVMOpaqueModule *module) {
  ++*(int *)calls;
  return module ? NULL : jitney_error_new("no module");
}

TEST(a_transform_always_runs) {
  begin();
  int calls = 0;
  OK(jitney_module_options_set_transform(for_module, leave_alone, &calls, NULL));
  CHECK(!is_hit(IR) && is_hit(IR) && calls == 2);
  /* The key is of what it gives. */
  CHECK(is_hit(format("%s ; a comment", IR)));
}

static jitney_error *do_nothing(void *user_data, jitney_revision *revision) { return (void)user_data, (void)revision, NULL; }

static uint64_t version_when_linked(jitney_revision_hook hook, jitney_module **module) {
  jitney_session *made;
  uint64_t version;
  OK(jitney_session_new(for_session, &made));
  use_session(made);
  OK(jitney_session_set_reoptimize_hook(made, hook, NULL, NULL));
  *module = add("m", text(IR));
  EQUAL(call("f"), 42);
  OK(jitney_module_version(*module, &version));
  return version;
}

TEST(later_versions_are_kept_unless_there_is_a_hook) {
  begin();
  OK(jitney_session_options_set_compiler(for_session, JITNEY_COMPILER_TIERED));
  jitney_module *module;
  for (int run = 0; run < 2; run++) {
    EQUAL(version_when_linked(run ? NULL : do_nothing, &module), 1);
    EQUAL(entry_count, 1);
    OK(jitney_module_reoptimize(module, 1));
    OK(jitney_session_wait_for_tasks(session()));
  }
  EQUAL(version_when_linked(NULL, &module), 2);
  EQUAL(statistic(JITNEY_STATISTIC_CODEGEN_NANOSECONDS), 0);
  EQUAL(version_when_linked(do_nothing, &module), 1);
}

TEST(lazy_code_and_failures_are_not_kept) {
  begin();
  OK(jitney_session_options_set_compiler(for_session, JITNEY_COMPILER_TIERED));
  OK(jitney_module_options_set_lazy(for_module, true));
  CHECK(!is_hit(IR) && !is_hit(IR));
  OK(jitney_session_options_set_compiler(for_session, JITNEY_COMPILER_LLVM));
  CHECK(!is_hit(IR) && !is_hit(IR));
  add("bad", text("define void @g() { call void asm \"nonsense\", \"\"()\n ret void }"));
  FAILS(try_lookup("g"), COMPILE_FAILED, "nonsense");
  EQUAL(entry_count, 0);
}

TEST(archive_members_and_saved_objects) {
  begin();
  Blob member = compile(CLANG " -c -emit-llvm -x c", "int g(void) { return 7; }"), library = archive("rcS", &member, 1);
  for (int hits = 0; hits < 2; hits++) {
    is_hit(IR);
    add("lib.a", library);
    EQUAL(call("g"), 7);
    jitney_buffer *object;
    OK(jitney_session_compile(session(), IR, strlen(IR), NULL, &object));
    CHECK(memmem(jitney_buffer_bytes(object), jitney_buffer_size(object), ".note.jitney", 13));
    jitney_buffer_free(object);
    EQUAL(statistic(JITNEY_STATISTIC_CACHE_HITS), 3 * hits);
  }
}

TEST(a_folder) {
  begin();
  OK(jitney_session_options_set_cache_folder(for_session, "made/on/demand", 0));
  CHECK(!is_hit(IR) && is_hit(IR) && entry_count == 0);
  CHECK(!chmod("made/on/demand", 0770));
  FAILS(jitney_session_options_set_cache_folder(for_session, "made/on/demand", 0), IO, "made/on/demand", "other users");
  OK(jitney_session_options_set_cache_folder(for_session, NULL, 0));
  CHECK(!is_hit(IR));
}

/* Each gives `f` the byte in the file "byte", or the instruction in the file "code". */
#define IN_FUNCTION(assembly) "define i32 @f() { %x = call i32 asm sideeffect \"" assembly "\", \"" BY_CPU("={ax},i", "={x0},iS") "\"(" OPERAND ")\n ret i32 %x }"
#define LOADING(directive) \
  IN_FUNCTION(BY_CPU("xor %eax, %eax; .byte 0xb0; ", "ldr w0, .+8; b .+8; ") directive " \\22byte\\22" BY_CPU("", "; .zero 3"))
#define OPERAND "i8* @.incbin"
#define GLOBAL "@.incbin = internal global i8 0\n"
static const char *const BY_SYMBOL = GLOBAL LOADING("${1:c}");
#undef OPERAND
#define OPERAND "i32 0"
static const char *const INCLUDERS[] = {
    LOADING(".incbin"),
    LOADING(".IncBin"),
    LOADING(".inc$(bin$|bin$)"),
    LOADING("$(.$|.$)incbin"),
    IN_FUNCTION(".include \\22code\\22"),
    IN_FUNCTION(".irp tail, lude\\0A .inc\\5Ctail \\22code\\22\\0A .endr"),
    "module asm \".macro take a, b\\0A .\\5Ca\\5Cb \\22code\\22\\0A .endm\\0A .text; g: take inc, lude\\0A ret\"\n"
    "declare hidden i32 @g()\n define i32 @f() { %x = call i32 @g()\n ret i32 %x }",
    "module asm \".text; .globl f; f: .INCLUDE \\22code\\22\\0A ret\"",
};

TEST(assembly_that_takes_in_a_file_is_never_stale) {
  begin();
  for (size_t i = 0; i <= COUNT(INCLUDERS); i++)
    for (int value = 1; value <= 2; value++) {
      shell(format("printf '\\%1$d' > byte && echo '" BY_CPU("mov $%1$d, %%eax", "mov w0, %1$d") "' > code", value));
      jitney_session *made;
      OK(jitney_session_new(for_session, &made));
      use_session(made);
      add("m", text(i < COUNT(INCLUDERS) ? INCLUDERS[i] : BY_SYMBOL));
      if (call("f") != value) fail(__FILE__, __LINE__, "spelling %zu is stale", i);
    }
  const char *harmless = IN_FUNCTION(".Lagain${:uid}: " BY_CPU("mov $$41, $0; inc $0", "mov $0, 42") "; .pushsection .note.x, \\22a\\22; .popsection");
  CHECK(!is_hit(harmless) && is_hit(harmless));
}
