/* Loads the libraries that it is given in order: Jitney's and one with another LLVM. Hands Jitney a module of that. */
#include <dlfcn.h>
#include <jitney.h>
#include <stdio.h>
#include <string.h>

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

void *LLVMContextCreate(void), *LLVMModuleCreateWithNameInContext(const char *, void *), LLVMContextDispose(void *);

int main(int argc, char **argv) {
  void *jitney = NULL, *llvm = NULL;
  for (int i = 1; i < argc; i++)
    if (!(*(strstr(argv[i], "libjitney") ? &jitney : &llvm) = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL)))
      return puts(dlerror());
  void *context = CALL(llvm, LLVMContextCreate)(),
       *module = CALL(llvm, LLVMModuleCreateWithNameInContext)("m", context);
  jitney_session *session;
  jitney_session_options *options;
  CALL(jitney, jitney_session_options_new)(&options);
  CALL(jitney, jitney_session_options_set_compiler)(options, JITNEY_COMPILER_LLVM);
  CALL(jitney, jitney_session_new)(options, &session);
  jitney_library *library = CALL(jitney, jitney_session_main_library)(session);
  jitney_buffer *object;
  jitney_engine *engine;
  jitney_error *errors[] = {
      CALL(jitney, jitney_library_add_llvm_module)(library, module, JITNEY_CONTEXT_HANDED_OVER, NULL, NULL),
      CALL(jitney, jitney_session_compile_llvm_module)(session, module, NULL, &object),
      CALL(jitney, jitney_engine_new_from_llvm_module)(module, NULL, NULL, &engine)};
  for (int i = 0; i < 3; i++) puts(CALL(jitney, jitney_error_message)(errors[i]));
  CALL(llvm, LLVMContextDispose)(context);

  const char *ir = "define i32 @f() { ret i32 42 }";
  uint64_t f;
  if (CALL(jitney, jitney_library_add)(library, ir, strlen(ir), NULL, NULL) ||
      CALL(jitney, jitney_library_lookup)(library, "f", &f))
    return 1;
  return ((int (*)(void))f)();
}
