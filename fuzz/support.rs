//! What the fuzz targets share.

use std::ffi::CStr;

use jitney::error::{Code, Result};
use jitney::ir::{ReadOptions, Reader};
use jitney::limits::Limit;
use jitney::memory::Segment;
use jitney::session::{ModuleOptions, Session, SessionOptions, Statistic};

thread_local! {
    static SESSION: Session = {
        let mut options = SessionOptions::default();
        (options.policies.runs_constructors, options.policies.runs_resolvers) = (false, false);
        options.limits.set(Limit::SessionBytes, 64 << 20);
        Session::new(&options).expect("a session")
    };
}

/// Any error will do, unless it is a bug's.
pub fn tolerate<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|failure| assert_ne!(failure.code(), Code::Internal, "{failure}")).ok()
}

/// Takes some IR through a reader, its vetting, the checker and the printer, and then through the compiler and the linker.
pub fn read_and_compile(ir: &[u8]) {
    let options = ReadOptions { is_vetted: true, ..ReadOptions::default() };
    tolerate(Reader::from_bytes(ir.into(), options).and_then(|mut reader| reader.print()));
    link(ir, c"main", drop);
}

/// Adds and links a module, shows the address of `name` if it has one, and checks that removing it leaves nothing.
pub fn link(bytes: &[u8], name: &CStr, visit: impl FnOnce(u64)) {
    SESSION.with(|session| {
        if let Some(module) = tolerate(session.add(session.main_library(), bytes, &ModuleOptions::default())) {
            tolerate(session.lookup(session.main_library(), name)).map(visit);
            tolerate(session.link_module(module));
            tolerate(session.module_symbols(module));
            session.remove_modules(&[module]).expect("a removal");
        }
        let figures = [Statistic::Modules, Statistic::Symbols].into_iter().chain(Segment::ALL.map(Statistic::Bytes));
        assert_eq!(figures.map(|figure| session.statistic(figure)).sum::<u64>(), 0);
    });
}
