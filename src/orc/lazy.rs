//! Lazy re-exports: stubs that look their targets up at the first call.

use std::ffi::CString;
use std::sync::Arc;

use hashbrown::HashMap;
use jitney::session::{Materialization, SearchOrder};
use jitney::tier::Resolver;

use crate::dylib::Dylib;
use crate::error::guard;
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::pool::Name;
use crate::symbols::{self, Flags};
use crate::target::check_triple;
use crate::unit::{Unit, UnitMaterializer};
use crate::{Out, Text, take_all};

/// Stubs are modules of the session, so this has nothing to hold but an address of its own.
struct StubsManager(#[allow(dead_code)] u8);

struct CallThroughManager {
    /// Where a call goes if its target cannot be had.
    error_handler: u64,
}

#[repr(C)]
struct Alias {
    name: Name,
    target: Name,
    flags: Flags,
}

struct Aliases {
    error_handler: u64,
    source: SearchOrder,
    targets: HashMap<Vec<u8>, CString>,
}

impl UnitMaterializer for Aliases {
    fn materialize(&self, jit: &'static Jit, materialization: Materialization) {
        let resolver_for = |name: &[u8]| -> Arc<Resolver> {
            let target = self.targets.get(name).cloned().unwrap_or_default();
            let source = self.source.clone();
            let error_handler = self.error_handler;
            Arc::new(move || {
                jit.lookup(&source, &target).map_err(|failure| {
                    jit.report(&failure);
                    error_handler
                })
            })
        };
        let object = jit.session.reexports(&materialization.symbols(&jit.session), resolver_for);
        jit.deliver(materialization, object.map(Into::into));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcLazyReexports(
    manager: &CallThroughManager,
    _stubs: *const StubsManager,
    source: &Dylib,
    aliases: *const Alias,
    count: usize,
) -> Box<Unit> {
    // SAFETY: the API's contract.
    let aliases = unsafe { take_all(aliases, count) };
    let reexports = Aliases {
        error_handler: manager.error_handler,
        source: SearchOrder::Libraries([(source.id, true)].into()),
        targets: aliases.iter().map(|alias| (alias.name.bytes().into(), alias.target.text().into())).collect(),
    };
    Unit::new(b"<Lazy Reexports>", symbols::list(aliases.iter().map(|it| (&it.name, it.flags.symbol_at(0)))), reexports)
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateLocalIndirectStubsManager(_triple: Text) -> Box<StubsManager> {
    Box::new(StubsManager(0))
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeIndirectStubsManager(_manager: Option<Box<StubsManager>>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateLocalLazyCallThroughManager(
    triple: Text,
    _jit: &Jit,
    error_handler: u64,
    out: Out<Box<CallThroughManager>>,
) -> LLVMErrorRef {
    guard(|| {
        check_triple(triple.get())?;
        out.write(Box::new(CallThroughManager { error_handler }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeLazyCallThroughManager(_manager: Option<Box<CallThroughManager>>) {}
