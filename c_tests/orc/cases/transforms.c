/* The IR and object transform layers, and DumpObjects. */
#include "support.h"

#include <sys/stat.h>

static void transform_ir(LLVMOrcIRTransformLayerTransformFunction function, void *context) {
  LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), function, context);
}

static void transform_objects(LLVMOrcObjectTransformLayerTransformFunction function, void *context) {
  LLVMOrcObjectTransformLayerSetTransform(LLVMOrcLLJITGetObjTransformLayer(jit), function, context);
}

static LLVMErrorRef count_object(void *count, LLVMMemoryBufferRef *buffer) {
  CHECK(!memcmp(LLVMGetBufferStart(*buffer), "\177ELF", 4));
  trace("object %d", ++*(int *)count);
  return NULL;
}

CASE(transforms_run_at_the_first_lookup) {
  int objects = 0;
  add(calling("a", "b"));
  OK(LLVMOrcLLJITAddObjectFile(jit, main_dylib, object(calling("b", "c"))));
  add(calling("c", "d"));
  /* This one enters below the transform. */
  OK(LLVMOrcObjectLayerAddObjectFile(LLVMOrcLLJITGetObjLinkingLayer(jit), main_dylib, object(returning("d", 1))));
  trace_compilations();
  transform_objects(count_object, &objects);
  CHECK(call("a") == 4 && compilations == 2 && objects == 3);
}

static LLVMErrorRef return_two(UNUSED void *context, LLVMModuleRef ir) {
  CHECK(!strcmp(LLVMGetDataLayoutStr(ir), LLVMOrcLLJITGetDataLayoutStr(jit)));
  LLVMValueRef instruction = LLVMGetFirstInstruction(LLVMGetFirstBasicBlock(LLVMGetNamedFunction(ir, "f")));
  LLVMSetOperand(instruction, 0, LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(ir)), 2, false));
  return NULL;
}

static LLVMErrorRef edit_module(void *context, LLVMOrcThreadSafeModuleRef *ir, Responsibility responsibility) {
  CHECK(context == &jit && LLVMOrcMaterializationResponsibilityGetTargetDylib(responsibility) == main_dylib);
  trace("owes %s, requested %s", symbols_of(responsibility), requested_of(responsibility));
  return LLVMOrcThreadSafeModuleWithModuleDo(*ir, return_two, NULL);
}

CASE(a_transform_edits_the_module) {
  transform_ir(edit_module, &jit);
  add("define i32 @f() { ret i32 1 } @data = global i32 0 define hidden void @hidden() { ret void }"
      "define linkonce_odr void @once() { ret void } define internal void @local() { ret void }"
      "define available_externally void @elsewhere() { ret void }");
  CHECK(call("f") == 2);
}

static LLVMErrorRef replace_module(void *text, LLVMOrcThreadSafeModuleRef *ir, UNUSED Responsibility responsibility) {
  LLVMOrcDisposeThreadSafeModule(*ir);
  *ir = module(format("target datalayout = \"%s\" %s", LLVMOrcLLJITGetDataLayoutStr(jit), (char *)text));
  return NULL;
}

CASE(a_transform_replaces_the_module) {
  transform_ir(replace_module, (void *)returning("f", 2));
  add(returning("f", 1));
  CHECK(call("f") == 2);
}

static LLVMErrorRef refuse_module(UNUSED void *context, LLVMOrcThreadSafeModuleRef *ir, UNUSED Responsibility r) {
  LLVMOrcDisposeThreadSafeModule(*ir);
  *ir = NULL;
  return host_error();
}

CASE(an_ir_transform_fails) {
  transform_ir(refuse_module, NULL);
  add(returning("wanted", 1));
  FAILS(try_lookup("wanted"), "wanted");
  FAILS(try_lookup("wanted"), "wanted");
  CHECK(reports == 1);
}

static LLVMErrorRef replace_object(void *text, LLVMMemoryBufferRef *buffer) {
  LLVMDisposeMemoryBuffer(*buffer);
  *buffer = text ? object(text) : NULL;
  return text ? NULL : host_error();
}

CASE(a_transform_replaces_the_object) {
  transform_objects(replace_object, (void *)returning("f", 2));
  add(returning("f", 1));
  CHECK(call("f") == 2);
}

CASE(an_object_transform_fails) {
  transform_objects(replace_object, NULL);
  add(returning("wanted", 1));
  FAILS(try_lookup("wanted"), "wanted");
  CHECK(reports == 1);
}

static LLVMErrorRef dump(void *dumper, LLVMMemoryBufferRef *buffer) {
  return LLVMOrcDumpObjects_CallOperator(dumper, buffer);
}

static long size_of(const char *path) {
  struct stat status;
  return stat(path, &status) ? -1 : status.st_size;
}

CASE(dumped_objects_are_numbered) {
  CHECK(!mkdir("dumps", 0700));
  LLVMOrcDumpObjectsRef dumper = LLVMOrcCreateDumpObjects("dumps/", "stem");
  transform_objects(dump, dumper);
  add(calling("f", "g"));
  add(returning("g", 1));
  CHECK(call("f") == 2 && size_of("dumps/stem.o") > 0 && size_of("dumps/stem.2.o") > 0);
  LLVMOrcDisposeDumpObjects(dumper);
}

CASE(dumps_are_named_after_their_buffers) {
  LLVMOrcDumpObjectsRef dumper = LLVMOrcCreateDumpObjects("", "");
  const char *names[] = {"plain", "suffixed.o", "suffixed"};
  for (size_t i = 0; i < COUNT(names); i++) {
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy("abc", 3, names[i]);
    OK(dump(dumper, &buffer));
    CHECK(LLVMGetBufferSize(buffer) == 3);
    LLVMDisposeMemoryBuffer(buffer);
  }
  CHECK(size_of("plain.o") == 3 && size_of("suffixed.o") == 3 && size_of("suffixed.2.o") == 3);
  transform_objects(dump, dumper);
  add(returning("f", 1));
  CHECK(call("f") == 1 && size_of("f-jitted-objectbuffer.o") > 0);
  LLVMOrcDisposeDumpObjects(dumper);
}

CASE(a_failed_dump_consumes_the_buffer) {
  LLVMOrcDumpObjectsRef dumper = LLVMOrcCreateDumpObjects("absent", "stem");
  LLVMMemoryBufferRef buffer = object(returning("f", 1));
  FAILS(dump(dumper, &buffer), "");
  CHECK(!buffer);
  LLVMOrcDisposeDumpObjects(dumper);
}
