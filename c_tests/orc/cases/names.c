/* The string pool, and which functions take over a reference to a name. */
#include "support.h"

static bool marked_name_lives(void) {
  LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcExecutionSessionGetSymbolStringPool(session));
  return marked_copies() > 0;
}

/* The pool holds the marked name only for the reference that `kept` stands for. */
#define IS_LAST_REFERENCE(kept) \
  (CHECK(marked_name_lives()), LLVMOrcReleaseSymbolStringPoolEntry(kept), CHECK(!marked_name_lives()))

CASE(names_are_unique) {
  Name names[] = {intern("a"), intern("a"), LLVMOrcLLJITMangleAndIntern(jit, "a"), intern("b"), intern("")};
  CHECK(names[0] == names[1] && names[0] == names[2] && names[0] != names[3]);
  CHECK(!strcmp(text_of(names[0]), "a") && !strcmp(text_of(names[4]), ""));
  CHECK(text_of(names[0]) == text_of(names[1]));
  for (size_t i = 0; i < COUNT(names); i++) LLVMOrcReleaseSymbolStringPoolEntry(names[i]);
}

CASE(names_are_counted) {
  Name name = intern(marked_text());
  LLVMOrcRetainSymbolStringPoolEntry(name);
  LLVMOrcReleaseSymbolStringPoolEntry(name);
  IS_LAST_REFERENCE(name);
}

CASE(names_go_with_the_session) {
  intern(marked_text());
  end_jit();
  CHECK(marked_copies() == 0);
}

CASE(absolute_symbols_consume_names) {
  Name kept = intern(marked_text());
  LLVMOrcDisposeMaterializationUnit(absolute(marked_text(), 1, EXPORTED));
  define(main_dylib, absolute(marked_text(), 1, EXPORTED));
  CHECK(lookup(marked_text()) == 1);
  OK(LLVMOrcJITDylibClear(main_dylib));
  IS_LAST_REFERENCE(kept);
}

static void pass_the_name_around(UNUSED void *context, Responsibility responsibility) {
  Responsibility part;
  LLVMOrcCSymbolFlagsMapPair added = {intern(marked_text()), {EXPORTED, 0}};
  OK(LLVMOrcMaterializationResponsibilityDefineMaterializing(responsibility, &added, 1));
  OK(LLVMOrcMaterializationResponsibilityDelegate(responsibility, &(Name){intern(marked_text())}, 1, &part));
  complete(part);
  complete(responsibility);
}

static void do_nothing(UNUSED void *context) {}

CASE(responsibilities_consume_names) {
  Name kept = intern(marked_text());
  LLVMOrcCSymbolFlagsMapPair f = {intern("f"), {EXPORTED, 0}};
  define(main_dylib,
         LLVMOrcCreateCustomMaterializationUnit("unit", NULL, &f, 1, NULL, pass_the_name_around, NULL, do_nothing));
  CHECK(lookup("f") == 0x1000 && lookup(marked_text()) == 0x1000);
  OK(LLVMOrcJITDylibClear(main_dylib));
  IS_LAST_REFERENCE(kept);
}

CASE(custom_units_consume_names) {
  Name kept = intern(marked_text());
  LLVMOrcCSymbolFlagsMapPair pair = {intern(marked_text()), {EFFECTS_ONLY, 0}};
  LLVMOrcDisposeMaterializationUnit(
      LLVMOrcCreateCustomMaterializationUnit("unit", NULL, &pair, 1, intern(marked_text()), NULL, NULL, do_nothing));
  IS_LAST_REFERENCE(kept);
}

#if LLVM > 14
static void expect_success(LLVMErrorRef error, UNUSED Definition *pairs, UNUSED size_t count, UNUSED void *context) {
  OK(error);
}

CASE(lookups_consume_names) {
  Name kept = intern(marked_text());
  define(main_dylib, absolute(marked_text(), 1, EXPORTED));
  LLVMOrcCJITDylibSearchOrderElement order = {main_dylib, LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
  LLVMOrcCLookupSetElement wanted = {intern(marked_text()), LLVMOrcSymbolLookupFlagsRequiredSymbol};
  LLVMOrcExecutionSessionLookup(session, LLVMOrcLookupKindStatic, &order, 1, &wanted, 1, expect_success, NULL);
  OK(LLVMOrcJITDylibClear(main_dylib));
  IS_LAST_REFERENCE(kept);
}
#endif
