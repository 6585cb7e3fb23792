//! Times small functions from their source to their first result, on one JIT. `benches/compare_rust.py` runs it.
//!
//! Each function has a name and a constant of its own, and stays alive. Writing its text is not timed, and nor is freeing anything.
//! Cranelift has no text to read: it gets the same instructions through its builder.

use std::time::Instant;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{Module as _, default_libcall_names};
use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Code = unsafe extern "C" fn(*const i64, i64) -> i64;

const DATA: [i64; 4] = [3, 5, 7, 11];
const COUNT: i64 = DATA.len() as i64;

#[derive(Clone, Copy)]
enum Workload {
    Expression,
    Loop,
}

struct Function {
    workload: Workload,
    name: String,
    constant: i64,
    /// With a zero after it, which LLVM's reader needs.
    text: String,
}

impl Function {
    fn new(workload: Workload, constant: i64) -> Function {
        let body = match workload {
            Workload::Expression => format!(
                "  %x = load i64, ptr %data
  %scaled = mul i64 %x, {constant}
  %sum = add i64 %scaled, %count
  %result = xor i64 %sum, %x
  ret i64 %result"
            ),
            Workload::Loop => format!(
                "entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %hash = phi i64 [ 0, %entry ], [ %result, %loop ]
  %address = getelementptr i64, ptr %data, i64 %i
  %x = load i64, ptr %address
  %scaled = mul i64 %hash, {constant}
  %result = xor i64 %scaled, %x
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret i64 %result"
            ),
        };
        let name = format!("f{constant}");
        let text = format!("define i64 @{name}(ptr %data, i64 %count) nounwind {{\n{body}\n}}\n\0");
        Function { workload, name, constant, text }
    }

    fn text(&self) -> &str {
        &self.text[..self.text.len() - 1]
    }

    fn expected(&self) -> i64 {
        match self.workload {
            Workload::Expression => (DATA[0] * self.constant + COUNT) ^ DATA[0],
            Workload::Loop => DATA.iter().fold(0, |hash, x| (hash * self.constant) ^ x),
        }
    }

    fn build(&self, builder: &mut FunctionBuilder) {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let (data, count) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
        let constant = builder.ins().iconst(I64, self.constant);
        let result = match self.workload {
            Workload::Expression => {
                let x = builder.ins().load(I64, MemFlagsData::trusted(), data, 0);
                let scaled = builder.ins().imul(x, constant);
                let sum = builder.ins().iadd(scaled, count);
                builder.ins().bxor(sum, x)
            }
            Workload::Loop => {
                let (body, done) = (builder.create_block(), builder.create_block());
                let (i, hash) = (builder.append_block_param(body, I64), builder.append_block_param(body, I64));
                let zero = builder.ins().iconst(I64, 0);
                builder.ins().jump(body, &[zero.into(), zero.into()]);
                builder.switch_to_block(body);
                let (one, three) = (builder.ins().iconst(I64, 1), builder.ins().iconst(I64, 3));
                let offset = builder.ins().ishl(i, three);
                let address = builder.ins().iadd(data, offset);
                let x = builder.ins().load(I64, MemFlagsData::trusted(), address, 0);
                let scaled = builder.ins().imul(hash, constant);
                let result = builder.ins().bxor(scaled, x);
                let next = builder.ins().iadd(i, one);
                let more = builder.ins().icmp(IntCC::SignedLessThan, next, count);
                builder.ins().brif(more, body, &[next.into(), result.into()], done, &[]);
                builder.switch_to_block(done);
                result
            }
        };
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
    }
}

/// Gives the median time in microseconds. `run` compiles a function and gives its result.
fn measure(functions: &[Function], mut run: impl FnMut(&Function) -> Result<i64>) -> Result<f64> {
    let mut times = Vec::with_capacity(functions.len());
    for function in functions {
        let start = Instant::now();
        let result = run(function)?;
        times.push(start.elapsed());
        assert_eq!(result, function.expected());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1e6)
}

fn jitney(functions: &[Function]) -> Result<f64> {
    let session = jitney::Session::new()?;
    let mut modules = Vec::with_capacity(functions.len());
    measure(functions, |function| {
        let module = session.add(function.text())?;
        // SAFETY: the code reads only that many elements.
        let result = unsafe { module.function::<Code>(&function.name)?.call(DATA.as_ptr(), COUNT) };
        modules.push(module);
        Ok(result)
    })
}

/// With no optimization, in one context, and with one engine or an engine for each function.
fn inkwell(functions: &[Function], shares_engine: bool) -> Result<f64> {
    let context = Context::create();
    let shared = context.create_module("first").create_jit_execution_engine(OptimizationLevel::None)?;
    let mut kept = Vec::with_capacity(functions.len());
    measure(functions, |function| {
        let text = MemoryBuffer::create_from_memory_range(function.text().as_bytes(), "text");
        let module = context.create_module_from_ir(text)?;
        let engine = if shares_engine {
            shared.add_module(&module).map_err(|()| "the module has an engine")?;
            shared.clone()
        } else {
            module.create_jit_execution_engine(OptimizationLevel::None)?
        };
        // SAFETY: as for Jitney.
        let result = unsafe { engine.get_function::<Code>(&function.name)?.call(DATA.as_ptr(), COUNT) };
        kept.push((module, engine));
        Ok(result)
    })
}

/// With no optimization, verifier or unwind tables, in one module, and with its contexts reused.
fn cranelift(functions: &[Function], register_allocator: &str, has_arena: bool) -> Result<f64> {
    let flags = [
        ("opt_level", "none"),
        ("enable_verifier", "false"),
        ("unwind_info", "false"),
        ("regalloc_algorithm", register_allocator),
    ];
    let mut builder = JITBuilder::with_flags(&flags, default_libcall_names())?;
    if has_arena {
        builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(1 << 30)?));
    }
    let mut module = JITModule::new(builder);
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    measure(functions, |function| {
        module.clear_context(&mut context);
        context.func.signature.params.extend([AbiParam::new(I64); 2]);
        context.func.signature.returns.push(AbiParam::new(I64));
        let id = module.declare_anonymous_function(&context.func.signature)?;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        function.build(&mut builder);
        builder.finalize(module.target_config());
        module.define_function(id, &mut context)?;
        module.finalize_definitions()?;
        // SAFETY: it has that signature, and otherwise as for Jitney.
        Ok(unsafe { std::mem::transmute::<*const u8, Code>(module.get_finalized_function(id))(DATA.as_ptr(), COUNT) })
    })
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [workload, count, setup @ ..] = &*Vec::from_iter(arguments.iter().map(String::as_str)) else {
        return Err("usage: compare-rust expression|loop COUNT JIT [SETUP...]".into());
    };
    let workload = if *workload == "loop" { Workload::Loop } else { Workload::Expression };
    let functions = Vec::from_iter((0..count.parse()?).map(|n: i64| Function::new(workload, 1001 + 2 * n)));
    let microseconds = match setup {
        ["jitney"] => jitney(&functions),
        ["inkwell", engines] => inkwell(&functions, *engines == "one-engine"),
        ["cranelift", allocator, memory] => cranelift(&functions, allocator, *memory == "arena"),
        _ => Err("there is no such set-up".into()),
    }?;
    println!("us {microseconds}");
    Ok(())
}
