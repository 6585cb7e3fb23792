// Prints the memory that a small live module takes in a plain LLJIT. compare_lljit.py runs it with and without Jitney.
#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <fstream>

using namespace llvm;

// The small module of workload.h.
static const char TEXT[] = R"(
  @text = private constant [6 x i8] c"hello\00"
  @calls = internal global i64 0
  declare i64 @strlen(ptr)
  define i64 @f{0}(i64 %x) uwtable {{
    %old = atomicrmw add ptr @calls, i64 1 monotonic
    %p = getelementptr i8, ptr @text, i64 %x
    %n = call i64 @strlen(ptr %p)
    %r = add i64 %n, %old
    ret i64 %r
  })";

// Proportional set size: a page mapped twice counts once.
static long pss_bytes() {
  std::ifstream file("/proc/self/smaps_rollup");
  for (std::string word; file >> word && word != "Pss:";) continue;
  long kib = 0;
  file >> kib;
  return kib * 1024;
}

int main() {
  constexpr int warm_up = 200, count = 4000;
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  ExitOnError check("lljitbench: ");
  auto jit = check(orc::LLJITBuilder().create());
  long before = 0;
  for (int index = 0; index < warm_up + count; index++) {
    if (index == warm_up) before = pss_bytes();
    auto context = std::make_unique<LLVMContext>();
    SMDiagnostic problem;
    auto module = parseAssemblyString(formatv(TEXT, index).str(), problem, *context);
    check(jit->addIRModule({std::move(module), std::move(context)}));
    if (check(jit->lookup("f" + std::to_string(index))).toPtr<long(long)>()(1) != 4) check(createStringError("wrong result"));
  }
  outs() << "bytes " << (pss_bytes() - before) / count << "\n";
}
