// Tells a module of our LLVM from one of another copy, which no call into LLVM may touch.
//
// In every version a module begins with a pointer to its context, and that with a pointer to its state. Somewhere in
// the state is a diagnostic handler, whose virtual functions show which library made it. In another version something
// else is at that place, so it is read in a way that cannot fault.

#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/LLVMContext.h>

#include <cerrno>
#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

namespace {

using Word = void *;

// Null if there is no such word.
Word read_word(Word array, size_t index) {
  Word word = nullptr, *place = reinterpret_cast<Word *>(reinterpret_cast<uintptr_t>(array) + index * sizeof(Word));
  iovec to{&word, sizeof word}, from{place, sizeof word};
  // A sandbox may refuse the call.
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno != EFAULT && array ? *place : word;
}

Dl_info library_of(Word address) {
  Dl_info found{};
  return dladdr(address, &found) ? found : Dl_info{};
}

struct Ours {
  size_t handler_index = 0;
  Word table;

  Ours() {
    llvm::LLVMContext context;
    auto *state = reinterpret_cast<Word *>(context.pImpl);
    while (state[handler_index] != context.getDiagHandlerPtr()) handler_index++;
    table = *static_cast<Word *>(state[handler_index]);
  }
};

// A host may have a handler of its own class. That inherits from our LLVM, or is in a library that links it.
bool is_built_on(Word table, Word our_table) {
  constexpr size_t virtual_functions = 7;
  Word our_base = library_of(our_table).dli_fbase;
  for (size_t index = 0; index < virtual_functions; index++)
    if (library_of(read_word(table, index)).dli_fbase == our_base) return true;
  const char *path = library_of(table).dli_fname;
  void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  bool links_ours = library && library_of(dlsym(library, "LLVMContextCreate")).dli_fbase == our_base;
  if (library) dlclose(library);
  return links_ours;
}

} // namespace

extern "C" bool jitney_llvm_is_ours(Word module) {
  static const Ours ours;
  Word state = **static_cast<Word **>(module);
  Word table = read_word(read_word(state, ours.handler_index), 0);
  return table == ours.table || (table && is_built_on(table, ours.table));
}
