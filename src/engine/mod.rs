//! Conveniences on a session.

mod entry;
mod host;
pub mod live_objects;
pub mod lljit;
mod registry;
mod runner;
mod settings;

pub use self::entry::{Engine, EngineInput, EngineOptions, lookup_packed};
pub use self::host::{AllocatorKind, Diagnostic, Execution, Figures, HostContext, HostOptions, Job, Leak};
pub use self::registry::Registry;
pub use self::runner::{Emit, Preloading, Program, Reports, compile_file, run_program};
pub use self::settings::{Settings, parse_size, variable};
