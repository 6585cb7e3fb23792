// Reads text IR or bitcode without risking the process.
//
// LLVM's own readers, the C API's included, end by upgrading debug info. That step verifies any module that has
// debug info, and aborts if it is invalid. So text is parsed without the step, and bitcode is verified ahead of it.

#include "lto.h"

#include <llvm-c/Core.h>
#include <llvm/AsmParser/LLParser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>

using namespace llvm;
using jitney::failure;

namespace {

// Debug info that is outdated or damaged is dropped, as LLVM would; any other damage is an error.
Error check_debug_info(Module &module) {
  bool is_unusable = getDebugMetadataVersionFromModule(module) != DEBUG_METADATA_VERSION;
  // Printing damaged debug info can crash, so there is no message until that is gone.
  bool is_broken = !is_unusable && verifyModule(module, nullptr, &is_unusable);
  if (is_unusable) StripDebugInfo(module);
  std::string message;
  raw_string_ostream stream(message);
  if (is_broken && verifyModule(module, &stream)) return failure(stream.str());
  return Error::success();
}

// The verifier does not look into a loop's hints, and the optimizer takes each to begin with a name.
void drop_damaged_loop_hints(Module &module) {
  auto is_damaged = [](const MDOperand &operand) {
    auto *hint = dyn_cast_or_null<MDNode>(operand.get());
    return !operand || (hint && (hint->getNumOperands() == 0 || !hint->getOperand(0)));
  };
  for (Function &function : module)
    for (BasicBlock &block : function) {
      MDNode *loop = block.empty() ? nullptr : block.back().getMetadata(LLVMContext::MD_loop);
      if (loop && any_of(loop->operands(), is_damaged)) block.back().setMetadata(LLVMContext::MD_loop, nullptr);
    }
}

Expected<std::unique_ptr<Module>> read_text(LLVMContext &context, StringRef text, StringRef data_layout) {
  // The lexer needs a zero after the text.
  SourceMgr sources;
  unsigned copy = sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy(text), SMLoc());
  sources.setDiagHandler([](const SMDiagnostic &, void *) {});

  // Alignments that the text leaves out are filled in while parsing, so the default layout is needed now.
  auto module = std::make_unique<Module>("", context);
  module->setDataLayout(data_layout);
  SMDiagnostic error;
  LLParser parser(sources.getMemoryBuffer(copy)->getBuffer(), sources, error, module.get(), nullptr, context);
  if (parser.Run(/*UpgradeDebugInfo=*/false))
    return failure(error.getMessage() + " at line " + Twine(error.getLineNo()) + ", column " +
                   Twine(error.getColumnNo() + 1));
  if (Error damage = check_debug_info(*module)) return damage;
  return module;
}

Expected<std::unique_ptr<Module>> read_module(LLVMContext &context, BitcodeModule &part) {
  auto module = part.getLazyModule(context, /*ShouldLazyLoadMetadata=*/false, /*IsImporting=*/false);
  if (!module) return module;
  if (Error damage = (*module)->materializeMetadata()) return damage;
  for (Function &function : **module)
    if (Error damage = function.materialize()) return damage;
  if (Error damage = check_debug_info(**module)) return damage;
  if (Error damage = (*module)->materializeAll()) return damage;
  return module;
}

Expected<std::unique_ptr<Module>> read_bitcode(LLVMContext &context, StringRef bytes) {
  auto parts = getBitcodeModuleList(MemoryBufferRef(bytes, ""));
  if (!parts) return parts.takeError();
  if (parts->empty()) return failure("the bitcode holds no module");
  std::unique_ptr<Module> whole;
  for (BitcodeModule &part : *parts) {
    auto module = read_module(context, part);
    if (!module) return module;
    // The linker takes only valid modules.
    std::string message;
    raw_string_ostream stream(message);
    if (parts->size() > 1 && verifyModule(**module, &stream)) return failure(stream.str());
    if (!whole) whole = std::move(*module);
    else if (Error conflict = jitney::join_modules(*whole, std::move(*module))) return conflict;
  }
  return whole;
}

} // namespace

// Returns a module that no longer refers to `bytes`, or null and a message for LLVMDisposeMessage.
extern "C" LLVMModuleRef jitney_llvm_read(LLVMContextRef context, const unsigned char *bytes, size_t size,
                                          const char *data_layout, char **message) {
  StringRef input(reinterpret_cast<const char *>(bytes), size);
  auto module = size >= 4 && isBitcode(bytes, bytes + size) ? read_bitcode(*unwrap(context), input)
                                                            : read_text(*unwrap(context), input, data_layout);
  if (module) drop_damaged_loop_hints(**module);
  Error error = module ? jitney::lower_type_tests(**module) : module.takeError();
  if (!error) return wrap(module->release());
  *message = LLVMCreateMessage(toString(std::move(error)).c_str());
  return nullptr;
}
