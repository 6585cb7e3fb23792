//! Dylibs.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use jitney::error::Result;
use jitney::os::lock;
use jitney::session::LibraryId;

use crate::error::guard;
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::tracker::Tracker;
use crate::{Out, Text};

pub struct Dylib {
    pub jit: &'static Jit,
    pub id: LibraryId,
    name: CString,
    pub default_tracker: Tracker,
}

impl Jit {
    pub fn adopt_library(&'static self, id: LibraryId, name: &CStr) -> &'static Dylib {
        let dylib = Arc::new(Dylib { jit: self, id, name: name.into(), default_tracker: Tracker::new(self, id, true) });
        lock(&self.dylibs).push(dylib.clone());
        self.lend(&dylib)
    }

    /// Oldest first.
    pub fn dylibs(&self) -> Vec<&'static Dylib> {
        lock(&self.dylibs).iter().map(|dylib| self.lend(dylib)).collect()
    }

    /// The dylib of one of the session's libraries.
    pub fn dylib(&self, id: LibraryId) -> Option<&'static Dylib> {
        let dylibs = lock(&self.dylibs);
        dylibs.iter().rfind(|dylib| dylib.id == id).map(|dylib| self.lend(dylib))
    }

    fn lend(&self, dylib: &Arc<Dylib>) -> &'static Dylib {
        // SAFETY: no dylib goes before its JIT.
        unsafe { &*Arc::as_ptr(dylib) }
    }
}

impl Dylib {
    pub fn clear(&self) -> Result<()> {
        self.jit.session.clear_library(self.id)?;
        self.default_tracker.remove()
    }
}

/// ORC leaves it to the host to keep names apart, and some do not.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionCreateBareJITDylib(jit: &'static Jit, name: Text) -> Option<&'static Dylib> {
    let name = name.get();
    let count = lock(&jit.dylibs).len();
    let numbered = (count..).map(|number| [name.to_bytes(), format!(" #{number}").as_bytes()].concat());
    let id =
        std::iter::once(name.to_bytes().into()).chain(numbered).find_map(|it| jit.session.create_library(&it).ok());
    Some(jit.adopt_library(id?, name))
}

/// The linker gives every module what ORC's platform would define here.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionCreateJITDylib(
    jit: &'static Jit,
    out: Out<Option<&Dylib>>,
    name: Text,
) -> LLVMErrorRef {
    out.write(LLVMOrcExecutionSessionCreateBareJITDylib(jit, name));
    std::ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionGetJITDylibByName(jit: &Jit, name: Text) -> Option<&'static Dylib> {
    jit.dylib(jit.session.find_library(name.get().to_bytes())?).filter(|dylib| *dylib.name == *name.get())
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITDylibClear(dylib: &Dylib) -> LLVMErrorRef {
    guard(|| dylib.clear())
}
