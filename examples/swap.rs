//! Replaces a function while its address stays the same. It needs a back end.

use jitney::{ModuleOptions, Session};

fn main() -> jitney::Result<()> {
    let session = Session::new()?;
    let module = session.add_with("define i32 @answer() { ret i32 1 }", &ModuleOptions::new().swappable(true))?;
    let answer = module.function::<extern "C" fn() -> i32>("answer")?;
    module.replace("define i32 @answer() { ret i32 42 }")?;
    // SAFETY: both versions only return a constant.
    println!("{}", unsafe { answer.call() });
    Ok(())
}
