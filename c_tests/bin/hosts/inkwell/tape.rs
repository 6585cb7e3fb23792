//! Compiles a program of the eight-instruction tape language with inkwell's `ExecutionEngine`, and runs it.

use inkwell::context::Context;
use inkwell::{AddressSpace, IntPredicate, OptimizationLevel};

/// Three nested loops of 255 rounds each, which print their sums.
const PROGRAM: &str = "-[>-[>-[>+>+++>-----<<<-]>>+<<<-]>>.>.>.<<<<<-]";

extern "C" fn put(byte: u8) {
    print!(" {byte}");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::create();
    let (module, builder) = (context.create_module("tape"), context.create_builder());
    let engine = module.create_jit_execution_engine(OptimizationLevel::Default)?;
    let (byte, pointer) = (context.i8_type(), context.ptr_type(AddressSpace::default()));
    let output = module.add_function("put", context.void_type().fn_type(&[context.i32_type().into()], false), None);
    engine.add_global_mapping(&output, put as *const () as usize);

    let function = module.add_function("run", context.void_type().fn_type(&[pointer.into()], false), None);
    builder.position_at_end(context.append_basic_block(function, "entry"));
    let head = builder.build_alloca(pointer, "head")?;
    builder.build_store(head, function.get_first_param().ok_or("no tape")?)?;
    let mut loops = Vec::new();
    for instruction in PROGRAM.chars() {
        if instruction == '[' {
            let test = context.append_basic_block(function, "test");
            builder.build_unconditional_branch(test)?;
            builder.position_at_end(test);
        }
        let cell = builder.build_load(pointer, head, "cell")?.into_pointer_value();
        let value = builder.build_load(byte, cell, "value")?.into_int_value();
        let step = if "-<".contains(instruction) { byte.const_all_ones() } else { byte.const_int(1, false) };
        match instruction {
            '+' | '-' => _ = builder.build_store(cell, builder.build_int_add(value, step, "")?)?,
            // SAFETY: the program stays on its tape.
            '>' | '<' => _ = builder.build_store(head, unsafe { builder.build_gep(byte, cell, &[step], "") }?)?,
            '.' => {
                let widened = builder.build_int_z_extend(value, context.i32_type(), "")?;
                builder.build_call(output, &[widened.into()], "")?;
            }
            '[' => {
                let [body, after] = ["body", "after"].map(|name| context.append_basic_block(function, name));
                loops.push((builder.get_insert_block().ok_or("no block")?, after));
                let goes_on = builder.build_int_compare(IntPredicate::NE, value, byte.const_zero(), "")?;
                builder.build_conditional_branch(goes_on, body, after)?;
                builder.position_at_end(body);
            }
            _ => {
                let (test, after) = loops.pop().ok_or("a loop ends that has not begun")?;
                builder.build_unconditional_branch(test)?;
                builder.position_at_end(after);
            }
        }
    }
    builder.build_return(None)?;

    print!("tape");
    // SAFETY: that is the function's type.
    unsafe { engine.get_function::<unsafe extern "C" fn(*mut u8)>("run")?.call([0; 16].as_mut_ptr()) };
    println!();
    Ok(())
}
