// A stock LLJIT whose memory comes from Jitney.
//
//   lljit OBJECT COUNT      links COUNT copies of an object that defines `int f_000000(void)`, keeps all of them
//                           alive, and prints the sum of their results
#include <jitney_orc_memory.hpp>

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/TargetSelect.h>

using namespace llvm;

int main(int argc, char **argv) {
  ExitOnError check("lljit: ");
  if (argc != 3) check(createStringError("usage: lljit OBJECT COUNT"));
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();

  // The one line that differs from any other LLJIT host.
  auto jit = check(orc::LLJITBuilder().setObjectLinkingLayerCreator(jitney::create_object_linking_layer).create());

  std::string object = check(errorOrToExpected(MemoryBuffer::getFile(argv[1])))->getBuffer().str();
  size_t name_at = object.find("f_000000");
  if (name_at == std::string::npos) check(createStringError("the object does not define f_000000"));
  std::vector<int (*)()> functions;
  for (int i = 0; i < std::atoi(argv[2]); i++) {
    std::string name = formatv("f_{0:D6}", i);
    check(jit->addObjectFile(MemoryBuffer::getMemBufferCopy(object.replace(name_at, name.size(), name))));
    functions.push_back(check(jit->lookup(name)).toPtr<int()>());
  }
  long sum = 0;
  for (auto function : functions) sum += function();
  outs() << sum << "\n";
}
