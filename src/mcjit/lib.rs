//! LLVM's MCJIT on Jitney's session. It translates, and selects MCJIT's policies.
//!
//! A host reaches MCJIT, from C++ or from C, through the class `ExecutionEngine`. Jitney's subclass has to be compiled
//! for each major version of LLVM, so it is in the back ends (`src/llvm/mcjit/`), and holds only what takes LLVM's
//! types. It calls this library, which serves every version, through the table in `interface.rs`.
//!
//! | MCJIT | Here |
//! |---|---|
//! | All engines of the process | one session, so that they share a watcher, an optimizer and their pages |
//! | An engine | a library, in an [`engine::Engine`] |
//! | Generating code for a module | adding it, which compiles version 1 |
//! | Finalizing | linking what was added |
//! | Global mappings and the resolver | a generator, in `imports.rs` |
//! | The memory manager | the session's allocator, in `memory.rs`, and `leases.rs` for when it outlives its engine |

mod engine;
mod imports;
mod interface;
mod leases;
mod memory;

use std::io::Write;
use std::sync::{Arc, Once, OnceLock};

use jitney::compile::llvm;
use jitney::engine::Settings;
use jitney::error::{Error, Result, catch};
use jitney::session::{Policies, SessionOptions};
use jitney::statistics;
use jitney::tier::{Runtime, TierOptions};

/// Has the LLVM that holds this address make its engines here. Otherwise it says why not in the statistics.
#[unsafe(no_mangle)]
extern "C" fn jitney_attach(function: u64) -> bool {
    catch(|| attach(function)).inspect_err(|failure| statistics::left_to_llvm(failure.cause())).is_ok()
}

fn attach(function: u64) -> Result<()> {
    static WARNING: Once = Once::new();
    // The user has asked for something, and MCJIT would go on without a word.
    let warn = |failure: &Error| WARNING.call_once(|| _ = writeln!(std::io::stderr(), "jitney: warning: {failure}"));
    Settings::of_process().inspect_err(warn)?;
    let backend = llvm::load_for(function)?;
    // SAFETY: the table is the one that `src/llvm/mcjit/interface.h` declares.
    unsafe { (backend.attach_mcjit)((&raw const interface::CALLS).cast()) };
    Ok(())
}

/// The process's one session. It is never dropped, since hosts destroy engines as late as in `exit`.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    RUNTIME.get_or_init(start).as_ref().map_err(Clone::clone)
}

fn start() -> Result<Runtime> {
    let settings = Settings::of_process()?;
    let policies = Policies {
        // The host asks for them, and `ExecutionEngine` finds them in the IR.
        runs_constructors: false,
        protects_modules_in_use: false,
        later_definitions_win: true,
        confines_extensions: true,
        ..Policies::default()
    };
    let tiers = TierOptions { needs_helper: true, ..settings.tier_options() };
    let runtime = Runtime::new(&SessionOptions { policies, ..settings.session_options() }, tiers)?;
    runtime.set_allocator(Box::new(memory::allocate));
    runtime.add_listener(Arc::new(engine::Announcer));
    settings.watch(&runtime);
    // Workers, such as those of Python's `multiprocessing`, run what their parent has compiled.
    runtime.follow_forks();
    Ok(runtime)
}
