/* The host's view of where code is: listeners, and addresses turned into symbols. */
#include "support/test.h"

#include <elf.h>

static uint64_t loaded_id, loaded_code;
static jitney_module *loaded_module;

static bool has_code_section_at(const Elf64_Ehdr *object, uint64_t address) {
  const Elf64_Shdr *sections = (const void *)((const char *)object + object->e_shoff);
  for (int i = 0; i < object->e_shnum; i++)
    if (sections[i].sh_flags & SHF_EXECINSTR && sections[i].sh_addr == address) return true;
  return false;
}

static void listen(void *prefix, const jitney_event *event) {
  size_t size = 0;
  const void *object = jitney_event_object(event, &size);
  bool is_load = jitney_event_kind(event) == JITNEY_EVENT_LOAD;
  note(format("%s%s:%s", (char *)prefix, is_load ? "load" : "unload", jitney_event_module_name(event)));
  CHECK(jitney_event_code_size(event) > 0);
  if (is_load) {
    loaded_id = jitney_event_id(event), loaded_code = jitney_event_code_address(event);
    loaded_module = jitney_event_module(event);
    CHECK(size > 0 && has_code_section_at(object, loaded_code));
  } else {
    CHECK(jitney_event_kind(event) == JITNEY_EVENT_UNLOAD && !object && !jitney_event_module(event));
    CHECK(jitney_event_id(event) != loaded_id || jitney_event_code_address(event) == loaded_code);
  }
}

static void forget(void *unused) { (void)unused, note("forget"); }

TEST(loads_come_before_constructors_and_unloads_after_destructors) {
  add("earlier", C(int earlier(void) { return 0; }));
  call("earlier");
  OK(jitney_session_add_listener(session(), listen, "", forget));
  Blob object = C(void note(const char *); int f(void) { return 1; }
                  __attribute__((constructor)) static void start(void) { note("start"); }
                  __attribute__((destructor)) static void end(void) { note("end"); });
  jitney_module *module = add("m", object);
  SAME_TEXT(take_notes(), "");
  CHECK((uint64_t)lookup("f") == loaded_code && loaded_module == module);
  OK(jitney_module_remove(module));
  SAME_TEXT(take_notes(), "load:m start end unload:m");
  add("again", object);
  call("f");
  end_session();
  SAME_TEXT(take_notes(), "load:again start end unload:again forget");
}

TEST(members_are_named_and_failed_links_are_not_reported) {
  OK(jitney_session_add_listener(session(), listen, "", NULL));
  shell(format("cp %s one.o && ar rc lib.a one.o", C(int one(void) { return 1; }).path));
  OK(jitney_library_add_file(main_library(), "lib.a", NULL, NULL));
  add("broken", C(int one(void), missing(void); int f(void) { return one() + missing(); }));
  FAILS(try_lookup("f"), UNDEFINED_SYMBOL, "'missing'");
  EQUAL(call("one"), 1);
  OK(jitney_module_remove(loaded_module));
  SAME_TEXT(take_notes(), "load:lib.a(one.o) unload:lib.a(one.o)");
  FAILS(jitney_session_add_listener(session(), NULL, NULL, NULL), INVALID_ARGUMENT, "'listener'");
}

static void look_back(void *unused, const jitney_event *event) {
  (void)unused;
  if (jitney_event_kind(event) == JITNEY_EVENT_LOAD) EQUAL(lookup("f"), jitney_event_code_address(event));
  note("told");
}

TEST(a_listener_may_use_the_session) {
  OK(jitney_session_add_listener(session(), look_back, NULL, NULL));
  add("m", C(int f(void) { return 1; }));
  EQUAL(call("f"), 1);
  SAME_TEXT(take_notes(), "told");
}

static char *describe(uint64_t address, jitney_module *module) {
  jitney_address_info *info;
  OK(jitney_session_describe_address(session(), address, &info));
  CHECK(jitney_address_info_module(info) == module);
  const char *symbol = jitney_address_info_symbol(info);
  char *text = format("%s %s+%d", jitney_address_info_module_name(info), symbol ? symbol : "?",
                      symbol ? (int)jitney_address_info_offset(info) : 0);
  jitney_address_info_free(info);
  return text;
}

TEST(an_address_gives_its_symbol_offset_and_module) {
  jitney_address_info *info;
  FAILS(jitney_session_describe_address(session(), 1, &info), INVALID_ARGUMENT, "address index");
  end_session();
  jitney_session_options *options;
  jitney_session *indexing;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_address_index(options, true));
  OK(jitney_session_new(options, &indexing));
  use_session(indexing);
  jitney_module *other = add("other", C(int other(void) { return 0; }));
  jitney_module *module = add("m", C(static int local(void) { return 1; } int array[4]; const void *pointers[] = {local, "text"};));
  uint64_t *pointers = lookup("pointers"), local = pointers[0];
  SAME_TEXT(describe(local + 3, module), "m local+3");
  SAME_TEXT(describe(pointers[1], module), "m ?+0");
  SAME_TEXT(describe((uint64_t)lookup("array") + 15, module), "m array+15");
  SAME_TEXT(describe((uint64_t)lookup("other"), other), "other other+0");
  FAILS(jitney_session_describe_address(session(), (uint64_t)describe, &info), SYMBOL_NOT_FOUND, "0x");
  OK(jitney_module_remove(module));
  FAILS(jitney_session_describe_address(session(), local, &info), SYMBOL_NOT_FOUND, "0x");
}
