//! What the compiler and `tier/` agree on about a module whose functions are called through stubs.

/// Code refers to the stub of a function `f` by this and `f`.
pub const STUB_PREFIX: &[u8] = b"jitney.stub.";
/// Code refers to a body in another object by this and the function's name.
pub const BODY_PREFIX: &[u8] = b"jitney.body.";
/// A continuation is named with its function's name and this.
pub const LOOP_SUFFIX: &[u8] = b".loop";
/// A variable that every split module has.
pub const ANCHOR: &[u8] = b"jitney.anchor";
/// A table with [`COUNTER_WORDS`] for each function, and then for each loop.
pub const COUNTERS: &[u8] = b"jitney.counters";
/// How often it has run, when it next tells the host, and the address of its continuation. The second must be set
/// to zero after the third is set.
pub const COUNTER_WORDS: u64 = 3;

/// How JIT code calls the runtime: `function(context, unit, message)`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Upcall {
    pub function: u64,
    pub context: u64,
    pub unit: u64,
}

/// How to split a module.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SplitOptions {
    /// Whether code is to be generated from the module itself, and not only from copies.
    pub is_compiled_whole: bool,
    /// No call may assume what any function does.
    pub is_swappable: bool,
    /// If not, it is dropped.
    pub keeps_debug_info: bool,
    /// Whether calls and iterations are counted.
    pub has_counters: bool,
    /// The count at which a function first tells the number of its counter.
    pub call_threshold: u64,
    /// The same for a loop.
    pub iteration_threshold: u64,
    /// What they call.
    pub upcall: Upcall,
}

/// A name that leads to a stub.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Entry {
    /// The index of its function, which is the entry's own unless it is an alias.
    pub function: u32,
    /// The alignment that the function asks for.
    pub align: u32,
    /// Whether the function can have more than one version.
    pub is_copyable: bool,
    /// Whether it forbids optimization.
    pub is_optnone: bool,
    /// It is `available_externally`, so its stub is used only if nothing else defines the name.
    pub is_available: bool,
    /// It has loops, and a `tail` call that is a jump.
    pub jumps_after_loops: bool,
}

/// A loop that has a counter.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Loop {
    /// The index of its function.
    pub function: u32,
    /// The index of the loop around it, or one that no loop has.
    pub parent: u32,
    /// Whether it can move to a continuation while it runs.
    pub can_be_continued: bool,
}

/// What to copy out of a split module.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// One function with its counters, for the baseline compiler.
    FirstVersion(u32),
    /// These functions without their counters, and for the inliner those of their small callees that are accepted.
    Functions(&'a [u32], &'a dyn Fn(u32) -> bool),
    /// The continuation of a loop, likewise. It is named after its function, with `.loop`.
    Continuation(u32, &'a dyn Fn(u32) -> bool),
}
