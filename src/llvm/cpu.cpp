// What LLVM's C API does not say about CPUs and target machines.

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Target/TargetMachine.h>
#ifdef __aarch64__
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#elif LLVM_VERSION_MAJOR < 16
#include <llvm/Support/X86TargetParser.h>
#else
#include <llvm/TargetParser/X86TargetParser.h>
#endif

using namespace llvm;

// It is AArch64's default at -O0, where it miscompiles a `switch` on over 64 bits and crashes on odd vectors.
extern "C" void jitney_llvm_avoid_global_isel(TargetMachine *machine) { machine->setGlobalISel(false); }

extern "C" uint8_t jitney_llvm_machine_level(const TargetMachine *machine) {
  return static_cast<uint8_t>(machine->getOptLevel());
}

#ifdef __aarch64__

static std::unique_ptr<MCSubtargetInfo> subtarget_of(const char *cpu, const char *changes) {
#if LLVM_VERSION_MAJOR < 22
  std::string triple = "aarch64-unknown-linux-gnu";
#else
  Triple triple("aarch64-unknown-linux-gnu");
#endif
  std::string failure;
  const Target *target = TargetRegistry::lookupTarget(triple, failure);
  return std::unique_ptr<MCSubtargetInfo>(target->createMCSubtargetInfo(triple, cpu, changes));
}

extern "C" bool jitney_llvm_knows_cpu(const char *cpu) { return subtarget_of("", "")->isCPUStringValid(cpu); }

// Says for each of the names whether a CPU has that feature, after changes such as "+lse,-sve".
extern "C" void jitney_llvm_test_features(const char *cpu, const char *changes, const char *const *names, size_t count,
                                          bool *results) {
  auto subtarget = subtarget_of(jitney_llvm_knows_cpu(cpu) ? cpu : "", changes);
  for (size_t index = 0; index < count; index++) results[index] = subtarget->checkFeatures(std::string("+") + names[index]);
}

#else

extern "C" bool jitney_llvm_knows_cpu(const char *cpu) {
  return X86::parseArchX86(cpu, /*Only64Bit=*/true) != X86::CK_None;
}

// Says for each of the names whether a CPU has that feature, after changes such as "+avx2,-fma".
extern "C" void jitney_llvm_test_features(const char *cpu, const char *changes, const char *const *names, size_t count,
                                          bool *results) {
  StringMap<bool> features;
  auto set = [&](StringRef name, bool is_on) {
    features[name] = is_on;
    X86::updateImpliedFeatures(name, is_on, features);
  };
  SmallVector<StringRef> own, changed;
  if (jitney_llvm_knows_cpu(cpu)) X86::getFeaturesForCPU(cpu, own);
  for (StringRef name : own) set(name, true);
  StringRef(changes).split(changed, ',', -1, /*KeepEmpty=*/false);
  for (StringRef change : changed) set(change.drop_front(), change.front() == '+');
  for (size_t index = 0; index < count; index++) results[index] = features.lookup(names[index]);
}

#endif
