/* Builders, target machines and thread-safe contexts. */
#include "support.h"

#include <unistd.h>

CASE(the_default_triple_and_layout) {
  LLVMOrcJITTargetMachineBuilderRef machine;
  OK(LLVMOrcJITTargetMachineBuilderDetectHost(&machine));
  char *triple = LLVMOrcJITTargetMachineBuilderGetTargetTriple(machine);
  CHECK(!strcmp(triple, LLVMOrcLLJITGetTripleString(jit)) && LLVMOrcLLJITGetGlobalPrefix(jit) == 0);
  trace("%s %s", triple, LLVMOrcLLJITGetDataLayoutStr(jit));
  LLVMDisposeMessage(triple);
  LLVMOrcDisposeJITTargetMachineBuilder(machine);
}

static LLVMOrcLLJITBuilderRef builder_with_triple(const char *triple) {
  LLVMOrcJITTargetMachineBuilderRef machine;
  OK(LLVMOrcJITTargetMachineBuilderDetectHost(&machine));
  LLVMOrcJITTargetMachineBuilderSetTargetTriple(machine, triple);
  char *stored = LLVMOrcJITTargetMachineBuilderGetTargetTriple(machine);
  CHECK(!strcmp(stored, triple));
  LLVMDisposeMessage(stored);
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, machine);
  return builder;
}

CASE(setting_the_triple) {
  restart(builder_with_triple(TRIPLE));
  CHECK(!strcmp(LLVMOrcLLJITGetTripleString(jit), TRIPLE));
  add(returning("f", 1));
  CHECK(call("f") == 1);
  LLVMOrcLLJITRef refused;
  FAILS(LLVMOrcCreateLLJIT(&refused, builder_with_triple("nonsense")), "");
}

CASE(an_unused_builder_owns_its_machine) {
  LLVMOrcDisposeLLJITBuilder(LLVMOrcCreateLLJITBuilder());
  LLVMOrcDisposeLLJITBuilder(builder_for(host_machine(LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall)));
}

CASE(two_jits_are_independent) {
  LLVMOrcLLJITRef other;
  OK(LLVMOrcCreateLLJIT(&other, LLVMOrcCreateLLJITBuilder()));
  OK(LLVMOrcLLJITAddLLVMIRModule(other, LLVMOrcLLJITGetMainJITDylib(other), module(returning("f", 1))));
  NOT_FOUND("f");
  add(returning("f", 2));
  OK(LLVMOrcDisposeLLJIT(other));
  CHECK(call("f") == 2);
}

CASE(the_machine_sets_the_optimisation_level) {
  enum { COMPARED = 16 };
  unsigned char code[2][COMPARED];
  for (int optimised = 0; optimised < 2; optimised++) {
    LLVMCodeGenOptLevel level = optimised ? LLVMCodeGenLevelAggressive : LLVMCodeGenLevelNone;
    restart(builder_for(host_machine(level, LLVMRelocDefault, LLVMCodeModelJITDefault)));
    add("define i32 @f(i32 %x) { %p = alloca i32 store i32 %x, i32* %p br label %next "
        "next: %a = load i32, i32* %p %b = mul i32 %a, 9 %c = udiv i32 %b, 7 ret i32 %c }");
    int (*f)(int) = (int (*)(int))lookup("f");
    CHECK(f(7) == 9);
    memcpy(code[optimised], (void *)f, COMPARED);
  }
  CHECK(memcmp(code[0], code[1], COMPARED));
}

/* The script reads the summary of this case. */
CASE(unoptimised_code_with_and_without_assembly) {
  restart(builder_for(host_machine(LLVMCodeGenLevelNone, LLVMRelocDefault, LLVMCodeModelJITDefault)));
  add(calling("plain", "assembly"));
  add("define i32 @assembly() { %a = call i32 " ASSEMBLY_FOR(6) " ret i32 %a }");
  CHECK(call("plain") == 7);
}

static int host_number = 30;

CASE(code_models_reach_the_host) {
  struct {
    LLVMRelocMode relocations;
    LLVMCodeModel model;
  } settings[] = {{LLVMRelocDefault, LLVMCodeModelJITDefault},
                  {LLVMRelocStatic, LLVMCodeModelLarge},
                  {LLVMRelocPIC, LLVMCodeModelLarge},
                  {LLVMRelocPIC, LLVMCodeModelSmall}};
  for (size_t i = 0; i < COUNT(settings); i++) {
    restart(builder_for(host_machine(LLVMCodeGenLevelDefault, settings[i].relocations, settings[i].model)));
    define(main_dylib, absolute("number", (uintptr_t)&host_number, EXPORTED));
    define(main_dylib, absolute("pid", (uintptr_t)getpid, EXPORTED | CALLABLE));
    add("@number = external global i32 @own = global i32 12 declare i32 @pid()"
        "define i32 @f() { %a = load i32, i32* @number %b = load i32, i32* @own %c = call i32 @pid()"
        "  %d = add i32 %a, %b %e = add i32 %d, %c ret i32 %e }");
    CHECK(call("f") == 42 + getpid());

    /* Both compilers work on this one. */
    restart(builder_for(host_machine(LLVMCodeGenLevelNone, settings[i].relocations, settings[i].model)));
    define(main_dylib, absolute("number", (uintptr_t)&host_number, EXPORTED));
    add("@number = external global i32 @own = internal global i32 6"
        "define internal i32 @half() { %a = load i32, i32* @own ret i32 %a }"
        "define internal i32 @left() \"xray-skip-entry\" { %a = load i32, i32* @number %b = load i32, i32* @own"
        "  %c = call i32 @half() %d = add i32 %a, %b %e = add i32 %d, %c ret i32 %e }"
        "define i32 @f() { %a = call i32 @left() ret i32 %a }");
    CHECK(call("f") == 42);
  }
}

CASE(modules_keep_their_context_alive) {
  LLVMContextRef inner;
  LLVMOrcThreadSafeContextRef context = new_context(&inner);
  LLVMOrcThreadSafeModuleRef f = LLVMOrcCreateNewThreadSafeModule(parse(inner, calling("f", "g")), context);
  LLVMOrcThreadSafeModuleRef g = LLVMOrcCreateNewThreadSafeModule(parse(inner, returning("g", 1)), context);
  LLVMOrcThreadSafeModuleRef unused = LLVMOrcCreateNewThreadSafeModule(parse(inner, returning("h", 1)), context);
  LLVMOrcDisposeThreadSafeContext(context);
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, main_dylib, f));
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, main_dylib, g));
  CHECK(call("f") == 2);
  end_jit();
  LLVMOrcDisposeThreadSafeModule(unused);
}

/* PostgreSQL does this. */
CASE(a_module_lives_in_another_context) {
  LLVMContextRef own = LLVMContextCreate();
  LLVMOrcThreadSafeContextRef unrelated = LLVMOrcCreateNewThreadSafeContext();
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  for (int i = 0; i < 2; i++) {
    LLVMModuleRef ir = parse(own, returning(i ? "compiled" : "pending", i));
    OK(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, LLVMOrcCreateNewThreadSafeModule(ir, unrelated)));
  }
  CHECK(call("compiled") == 1);
  remove_and_release(tracker);
  LLVMContextDispose(own);
  add(returning("later", 2));
  CHECK(call("later") == 2);
  LLVMOrcDisposeThreadSafeContext(unrelated);
}

static LLVMErrorRef refuse(void *context, LLVMModuleRef ir) {
  CHECK(context == &jit && LLVMGetNamedFunction(ir, "f"));
  return host_error();
}

CASE(a_module_operation_returns_its_error) {
  LLVMOrcThreadSafeModuleRef ir = module(returning("f", 1));
  FAILS(LLVMOrcThreadSafeModuleWithModuleDo(ir, refuse, &jit), "the host refuses");
  LLVMOrcDisposeThreadSafeModule(ir);
}

/* LLVM has instructions for these, so the host has no reason to add a generator. */
CASE(code_that_needs_no_library_under_llvm) {
  Dylib bare = LLVMOrcExecutionSessionCreateBareJITDylib(session, "bare");
  const char *ir =
      "@n = global i128 700  @bytes = global [200 x i8] zeroinitializer "
      "declare void @llvm.memmove.p0i8.p0i8.i64(i8*, i8*, i64, i1) "
      "define i32 @f() { %to = getelementptr [200 x i8], [200 x i8]* @bytes, i64 0, i64 0 "
      "%from = getelementptr i8, i8* %to, i64 40  store i8 5, i8* %from "
      "call void @llvm.memmove.p0i8.p0i8.i64(i8* %to, i8* %from, i64 96, i1 false) "
      "%byte = load volatile i8, i8* %to  %b = zext i8 %byte to i32 "
      "%n = load i128, i128* @n  %q = udiv i128 %n, 8  %a = trunc i128 %q to i32  %r = add i32 %a, %b  ret i32 %r }";
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, bare, module(ir)));
#if LLVM > 14
  start_lookup(bare, "f");
  CHECK(answers.successes == 1 && ((int (*)(void))answers.first_address)() == 92);
#else
  add(ir);
  CHECK(call("f") == 92);
#endif
}
