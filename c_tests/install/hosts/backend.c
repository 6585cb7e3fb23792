/* Has LLVM compile some IR, and prints the major of the back end or the error. Given a shared LLVM, it first loads that,
 * and hands Jitney a module of it in place of text. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char IR[] = "define i32 @f(i32 %x) { %y = mul i32 %x, 6  ret i32 %y }";

static void check(jitney_error *error) {
  if (!error) return;
  printf("%s%s\n", jitney_error_code(error) == JITNEY_ERROR_NO_LLVM ? "no LLVM: " : "", jitney_error_message(error));
  exit(1);
}

static void *parse(void *llvm) {
  void *(*create_context)(void) = dlsym(llvm, "LLVMContextCreate");
  void *(*create_buffer)(const char *, size_t, const char *) = dlsym(llvm, "LLVMCreateMemoryBufferWithMemoryRangeCopy");
  int (*parse_ir)(void *, void *, void **, char **) = dlsym(llvm, "LLVMParseIRInContext");
  void *module;
  char *message;
  if (parse_ir(create_context(), create_buffer(IR, strlen(IR), "m"), &module, &message)) exit(2);
  return module;
}

int main(int argc, char **argv) {
  void *llvm = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  /* Jitney may have been loaded by a relative path. */
  if ((argc > 1 && !llvm) || chdir("/")) return 2;
  jitney_session_options *options;
  jitney_session *session;
  check(jitney_session_options_new(&options));
  check(jitney_session_options_set_compiler(options, JITNEY_COMPILER_LLVM));
  check(jitney_session_new(options, &session));
  jitney_session_options_free(options);
  jitney_library *library = jitney_session_main_library(session);
  check(llvm ? jitney_library_add_llvm_module(library, parse(llvm), JITNEY_CONTEXT_HANDED_OVER, NULL, NULL)
             : jitney_library_add(library, IR, strlen(IR), NULL, NULL));
  uint64_t f;
  check(jitney_library_lookup(library, "f", &f));
  if (((int (*)(int))f)(7) != 42) return 3;
  jitney_session_free(session);
  if (dlerror()) return 4;
  printf("%d\n", atoi(jitney_llvm_version()));
}
