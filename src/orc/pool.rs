//! The pool of symbol names. The session keeps its own copies, so only hosts and their callbacks need these.

use std::ffi::{CStr, CString, c_char};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::{DefaultHashBuilder, HashTable};
use jitney::os::lock;

use crate::Text;
use crate::jit::Jit;

pub struct Entry {
    references: AtomicUsize,
    text: CString,
}

#[derive(Default)]
pub struct Pool {
    entries: Mutex<HashTable<Box<Entry>>>,
    hasher: DefaultHashBuilder,
}

/// One counted reference to an entry.
#[repr(transparent)]
pub struct Name(NonNull<Entry>);

// SAFETY: an entry is shared only through its atomic count.
unsafe impl Send for Name {}
// SAFETY: as above.
unsafe impl Sync for Name {}

impl Pool {
    pub fn intern(&self, text: &CStr) -> Name {
        let hash = |text: &CStr| std::hash::BuildHasher::hash_one(&self.hasher, text);
        let mut entries = lock(&self.entries);
        let entry = entries.entry(hash(text), |entry| *entry.text == *text, |entry| hash(&entry.text));
        let entry = entry.or_insert_with(|| Box::new(Entry { references: 0.into(), text: text.into() })).into_mut();
        LLVMOrcRetainSymbolStringPoolEntry(entry);
        Name(NonNull::from(&**entry))
    }
}

impl Name {
    pub fn entry(&self) -> &Entry {
        // SAFETY: an entry stays while it is counted.
        unsafe { self.0.as_ref() }
    }

    pub fn text(&self) -> &CStr {
        &self.entry().text
    }

    pub fn bytes(&self) -> &[u8] {
        self.text().to_bytes()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.entry().references.fetch_sub(1, Ordering::Release);
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionGetSymbolStringPool(jit: &Jit) -> &Jit {
    jit
}

/// ORC's dylibs hold a reference to each name that they define, and hosts rely on that.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcSymbolStringPoolClearDeadEntries(jit: &Jit) {
    let dylibs = jit.dylibs();
    let is_defined = |text: &CStr| dylibs.iter().any(|dylib| jit.session.defines(dylib.id, text));
    lock(&jit.pool.entries).retain(|entry| entry.references.load(Ordering::Acquire) > 0 || is_defined(&entry.text));
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionIntern(jit: &Jit, text: Text) -> Name {
    jit.pool.intern(text.get())
}

/// ELF adds nothing to a name. A leading byte of one tells LLVM so.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITMangleAndIntern(jit: &Jit, text: Text) -> Name {
    jit.pool.intern(mangled(text.get()))
}

pub fn mangled(text: &CStr) -> &CStr {
    if text.to_bytes().starts_with(b"\x01") { &text[1..] } else { text }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcRetainSymbolStringPoolEntry(entry: &Entry) {
    entry.references.fetch_add(1, Ordering::Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcReleaseSymbolStringPoolEntry(_name: Option<Name>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcSymbolStringPoolEntryStr(entry: &Entry) -> *const c_char {
    entry.text.as_ptr()
}
