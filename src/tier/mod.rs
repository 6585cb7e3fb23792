//! Code that changes while it runs.

mod stubs;

pub use stubs::{LazyStubs, Resolver};
