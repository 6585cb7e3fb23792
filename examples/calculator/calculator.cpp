// A small expression language on LLJIT. Each line runs on LLVM alone and on Jitney, and the times are compared.
//
//   calculator < session.txt
//
// A line is an expression, or `def NAME(PARAMETERS) EXPRESSION`. There are numbers, + - * / <, calls, and
// `if(CONDITION, THEN, ELSE)`. A function may be defined again, and its callers then get the new one.
#include <jitney_orc.hpp>

#include <llvm/IR/IRBuilder.h>
#include <llvm/Support/TargetSelect.h>

#include <chrono>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>

using namespace llvm;

static ExitOnError check("calculator: ");

// Calls go through `address`, so a new definition needs no caller to be compiled again.
struct Definition {
  void *address = nullptr;
  size_t arity = 0;
  orc::ResourceTrackerSP tracker;
};
using Definitions = std::map<std::string, Definition>;

// Parses one line, and writes its IR as it goes.
class Translator {
public:
  Translator(StringRef line, Module &module, Definitions &definitions)
      : rest(line), module(module), builder(module.getContext()), definitions(definitions) {}

  // The function is named `symbol`. Gives the name that it defines, which is empty for an expression.
  std::string translate(const std::string &symbol) {
    if (accept("def ")) {
      defined = name();
      list([&] { parameters.push_back(name()); });
      auto earlier = definitions.find(defined);
      if (earlier != definitions.end() && earlier->second.arity != parameters.size())
        throw std::runtime_error("the number of parameters cannot change");
    }
    function = Function::Create(type_of(parameters.size()), Function::ExternalLinkage, symbol, module);
    builder.SetInsertPoint(new_block());
    builder.CreateRet(comparison());
    if (!rest.trim().empty()) throw std::runtime_error("unexpected '" + rest.trim().str() + "'");
    return defined;
  }

private:
  Value *comparison() {
    Value *left = sum();
    return accept("<") ? builder.CreateUIToFP(builder.CreateFCmpOLT(left, sum()), builder.getDoubleTy()) : left;
  }

  Value *sum() {
    for (Value *left = product();;) {
      if (accept("+")) left = builder.CreateFAdd(left, product());
      else if (accept("-")) left = builder.CreateFSub(left, product());
      else return left;
    }
  }

  Value *product() {
    for (Value *left = operand();;) {
      if (accept("*")) left = builder.CreateFMul(left, operand());
      else if (accept("/")) left = builder.CreateFDiv(left, operand());
      else return left;
    }
  }

  Value *operand() {
    if (accept("(")) return followed_by(")");
    if (accept("-")) return builder.CreateFNeg(operand());
    if (accept("if(")) return choice();
    StringRef digits = rest.take_while([](char it) { return isDigit(it) || it == '.'; });
    if (double number; to_float(digits, number) && !digits.empty() && accept(digits))
      return ConstantFP::get(builder.getDoubleTy(), number);
    std::string word = name();
    auto parameter = find(parameters, word);
    return parameter == parameters.end() ? call(word) : function->getArg(parameter - parameters.begin());
  }

  Value *choice() {
    Value *holds = builder.CreateFCmpONE(followed_by(","), ConstantFP::get(builder.getDoubleTy(), 0));
    BasicBlock *then = new_block(), *otherwise = new_block(), *join = new_block();
    builder.CreateCondBr(holds, then, otherwise);
    builder.SetInsertPoint(join);
    PHINode *result = builder.CreatePHI(builder.getDoubleTy(), 2);
    for (BasicBlock *arm : {then, otherwise}) {
      builder.SetInsertPoint(arm);
      Value *value = followed_by(arm == then ? "," : ")");
      result->addIncoming(value, builder.GetInsertBlock());
      builder.CreateBr(join);
    }
    builder.SetInsertPoint(join);
    return result;
  }

  Value *call(const std::string &callee) {
    auto found = definitions.find(callee);
    if (callee != defined && found == definitions.end()) throw std::runtime_error("'" + callee + "' is not defined");
    std::vector<Value *> arguments;
    list([&] { arguments.push_back(comparison()); });
    if (arguments.size() != (callee == defined ? parameters.size() : found->second.arity))
      throw std::runtime_error("'" + callee + "' takes another number of arguments");
    if (callee == defined) return builder.CreateCall(function, arguments);
    Value *slot = builder.CreateIntToPtr(builder.getInt64(uintptr_t(&found->second.address)), builder.getPtrTy());
    return builder.CreateCall(type_of(arguments.size()), builder.CreateLoad(builder.getPtrTy(), slot), arguments);
  }

  FunctionType *type_of(size_t arity) {
    return FunctionType::get(builder.getDoubleTy(), std::vector<Type *>(arity, builder.getDoubleTy()), false);
  }

  BasicBlock *new_block() { return BasicBlock::Create(module.getContext(), "", function); }

  bool accept(StringRef token) { return (rest = rest.ltrim()).consume_front(token); }

  void expect(StringRef token) {
    if (!accept(token)) throw std::runtime_error("expected '" + token.str() + "'");
  }

  Value *followed_by(StringRef token) {
    Value *value = comparison();
    expect(token);
    return value;
  }

  std::string name() {
    StringRef word = rest.ltrim().take_while(isAlnum);
    if (word.empty()) throw std::runtime_error("expected a name");
    expect(word);
    return word.str();
  }

  void list(function_ref<void()> item) {
    expect("(");
    if (accept(")")) return;
    do item();
    while (accept(","));
    expect(")");
  }

  StringRef rest;
  Module &module;
  IRBuilder<> builder;
  Definitions &definitions;
  std::string defined;
  std::vector<std::string> parameters;
  Function *function = nullptr;
};

class Calculator {
public:
  explicit Calculator(bool uses_jitney) {
    orc::LLJITBuilder builder;
    // The one line that differs from any other LLJIT host.
    if (uses_jitney) jitney::configure(builder);
    jit = check(builder.create());
  }

  // Gives the value, if the line is an expression.
  std::optional<double> run(const std::string &line) {
    std::string symbol = "line" + std::to_string(count++), defined;
    orc::ThreadSafeModule module = context.withContextDo([&](LLVMContext *its) {
      auto module = std::make_unique<Module>(symbol, *its);
      defined = Translator(line, *module, definitions).translate(symbol);
      return orc::ThreadSafeModule(std::move(module), context);
    });
    size_t arity = module.getModuleUnlocked()->getFunction(symbol)->arg_size();
    orc::ResourceTrackerSP tracker = jit->getMainJITDylib().createResourceTracker();
    check(jit->addIRModule(tracker, std::move(module)));
    orc::ExecutorAddr address = check(jit->lookup(symbol));
    if (defined.empty()) {
      double value = address.toPtr<double()>()();
      check(tracker->remove());
      return value;
    }
    Definition old = std::exchange(definitions[defined], {address.toPtr<void *>(), arity, tracker});
    if (old.tracker) check(old.tracker->remove());
    return {};
  }

private:
  orc::ThreadSafeContext context{std::make_unique<LLVMContext>()};
  std::unique_ptr<orc::LLJIT> jit;
  Definitions definitions;
  unsigned count = 0;
};

int main() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  Calculator calculators[] = {Calculator(false), Calculator(true)};
  double totals[2] = {};
  for (std::string line; std::getline(std::cin, line);) try {
    std::optional<double> values[2];
    double times[2];
    for (int side : {0, 1}) {
      auto start = std::chrono::steady_clock::now();
      values[side] = calculators[side].run(line);
      totals[side] += times[side] = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    }
    std::string result = values[1] ? std::to_string(*values[1]) : "defined";
    if (values[0] && std::to_string(*values[0]) != result) check(createStringError("the two disagree"));
    std::printf("%-20s %8.0f us on LLVM, %8.0f us on Jitney\n", result.c_str(), times[0], times[1]);
  } catch (const std::runtime_error &mistake) {
    std::printf("error: %s\n", mistake.what());
  }
  std::printf("Jitney saved %.1f ms of %.1f ms\n", (totals[0] - totals[1]) / 1e3, totals[0] / 1e3);
}
