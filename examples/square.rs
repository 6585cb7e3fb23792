//! The smallest host in Rust.

fn main() -> jitney::Result<()> {
    let session = jitney::Session::new()?;
    let module = session.add("define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }")?;
    let square = module.function::<extern "C" fn(i32) -> i32>("square")?;
    // SAFETY: the code only multiplies.
    println!("{}", unsafe { square.call(7) });
    Ok(())
}
