//! Builds a function with inkwell, and runs it with Jitney in place of inkwell's engine.

use inkwell::context::Context;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::create();
    let (ir, builder, i64_type) = (context.create_module("example"), context.create_builder(), context.i64_type());
    let function = ir.add_function("twice", i64_type.fn_type(&[i64_type.into()], false), None);
    builder.position_at_end(context.append_basic_block(function, "entry"));
    let x = function.get_params()[0].into_int_value();
    builder.build_return(Some(&builder.build_int_add(x, x, "sum")?))?;

    let module = jitney::Session::new()?.add(&ir)?;
    let twice = module.function::<unsafe extern "C" fn(u64) -> u64>("twice")?;
    // SAFETY: the code only adds.
    println!("{}", unsafe { twice.call(21) });
    Ok(())
}
