//! Definition generators.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use jitney::error::{Quoted, Result, error};
use jitney::executor::SymbolSource;
use jitney::link::{Archive, Symbol, SymbolList};
use jitney::os::Library;
use jitney::session::{self, GeneratorRequest, LookupId, LookupName, Session};

use crate::buffer::MemoryBuffer;
use crate::dylib::Dylib;
use crate::error::{guard, take};
use crate::host::{self, LLVMErrorRef};
use crate::layer::ObjectLayer;
use crate::pool::Entry;
use crate::symbols::LookupSetElement;
use crate::{Opaque, Out, Text};

type Generate = extern "C" fn(
    &Generator,
    Opaque,
    &mut *const LookupState,
    u32,
    &Dylib,
    u32,
    *const LookupSetElement,
    usize,
) -> LLVMErrorRef;
type Predicate = Option<extern "C" fn(Opaque, &Entry) -> c_int>;

enum Generator {
    Custom {
        generate: Generate,
        context: Opaque,
        dispose: Option<extern "C" fn(Opaque)>,
    },
    /// With no library, the process.
    Dynamic {
        library: Option<Library>,
        prefix: u8,
        accepts: Predicate,
        context: Opaque,
    },
    Static {
        archive: Archive,
        layer: Arc<ObjectLayer>,
    },
}

/// A request as the host sees it, and what it holds to suspend the lookup.
struct LookupState {
    dylib: &'static Dylib,
    lookup: LookupId,
    symbols: Vec<LookupSetElement>,
}

struct Attached {
    /// Boxed, because a custom generator is told its own address.
    generator: Box<Generator>,
    dylib: &'static Dylib,
}

impl session::Generator for Attached {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let tracker = &self.dylib.default_tracker;
        match &*self.generator {
            Generator::Custom { generate, context, .. } => self.ask_host(*generate, *context, request),
            Generator::Dynamic { library, prefix, accepts, context } => {
                let mut symbols = SymbolList::default();
                for name in request.names() {
                    if accepts.is_some_and(|it| it(*context, self.dylib.jit.pool.intern(name).entry()) == 0) {
                        continue;
                    }
                    let bare = match *prefix {
                        0 => name,
                        prefix if name.to_bytes().starts_with(&[prefix]) => &name[1..],
                        _ => continue,
                    };
                    if let Some(symbol) = find(session, library.as_ref(), bare)? {
                        symbols.push(name.to_bytes(), symbol)?;
                    }
                }
                tracker.define(symbols)
            }
            Generator::Static { .. } if request.is_like_dlsym => Ok(()),
            Generator::Static { archive, layer } => {
                for name in request.names() {
                    // A member that was added for one name may define the next.
                    if !session.defines(request.library, name)
                        && let Some(index) = archive.definer(name.to_bytes())
                        && let (member_name, bytes) = archive.member(index)
                        && let Some(buffer) = MemoryBuffer::copy_of(bytes, member_name)
                    {
                        layer.add(tracker, buffer)?;
                    }
                }
                Ok(())
            }
        }
    }
}

/// With no library, in the process.
fn find(session: &Session, library: Option<&Library>, name: &CStr) -> Result<Option<Symbol>> {
    if let Some(library) = library {
        return Ok(library.find(name).map(Symbol::absolute));
    }
    let found = session.find_symbols(SymbolSource::Process, [name].into_iter())?;
    Ok(found.iter().next().map(|(_, symbol)| *symbol))
}

impl Attached {
    /// The host may leave by `longjmp`, so the session holds what it is shown.
    fn ask_host(&self, generate: Generate, context: Opaque, request: &GeneratorRequest) -> Result<()> {
        let dylib = self.dylib;
        let shown = request.scratch.get_or_init(|| {
            let element = |it: &LookupName| LookupSetElement {
                name: dylib.jit.pool.intern(&it.name),
                is_weak: it.is_weak.into(),
            };
            Box::new(LookupState {
                dylib,
                lookup: request.lookup,
                symbols: request.wanted.iter().map(element).collect(),
            })
        });
        let Some(shown @ LookupState { symbols, .. }) = shown.downcast_ref() else { return Ok(()) };
        let mut state = std::ptr::from_ref(shown);
        let kind = request.is_like_dlsym.into();
        let flags = request.sees_hidden.into();
        let failure =
            generate(&self.generator, context, &mut state, kind, dylib, flags, symbols.as_ptr(), symbols.len());
        if state.is_null() && failure.is_null() {
            request.suspend();
        }
        // SAFETY: the API's contract.
        unsafe { take(failure) }
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        if let Generator::Custom { context, dispose: Some(dispose), .. } = *self {
            dispose(context);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcCreateCustomCAPIDefinitionGenerator(
    generate: Generate,
    context: Opaque,
    dispose: std::mem::MaybeUninit<Option<extern "C" fn(Opaque)>>,
) -> Box<Generator> {
    // SAFETY: the parameter is there from LLVM 15 on.
    let dispose = if host::major() >= 15 { unsafe { dispose.assume_init() } } else { None };
    Box::new(Generator::Custom { generate, context, dispose })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcLookupStateContinueLookup(state: *const LookupState, failure: LLVMErrorRef) {
    // SAFETY: the API's contract. The state lasts until it is answered.
    let (dylib, lookup, answer) = unsafe { ((*state).dylib, (*state).lookup, take(failure)) };
    dylib.jit.session.continue_lookup(lookup, answer);
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
    out: Out<Box<Generator>>,
    prefix: c_char,
    accepts: Predicate,
    context: Opaque,
) -> LLVMErrorRef {
    out.write(Box::new(Generator::Dynamic { library: None, prefix: prefix as u8, accepts, context }));
    std::ptr::null_mut()
}

/// As with ORC, the library joins the process for good.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
    out: Out<Option<Box<Generator>>>,
    path: Text,
    prefix: c_char,
    accepts: Predicate,
    context: Opaque,
) -> LLVMErrorRef {
    let out = out.write(None);
    guard(|| {
        let open = || Library::open_globally(path.get()).map_err(|cause| error!(Io, "{cause}"));
        std::mem::forget(open()?);
        *out = Some(Box::new(Generator::Dynamic { library: Some(open()?), prefix: prefix as u8, accepts, context }));
        Ok(())
    })
}

/// Before LLVM 21 there is one more argument, a triple for choosing among the parts of a Mach-O file.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateStaticLibrarySearchGeneratorForPath(
    out: Out<Option<Box<Generator>>>,
    layer: &ObjectLayer,
    path: Text,
) -> LLVMErrorRef {
    let out = out.write(None);
    guard(|| {
        let name = path.get().to_bytes();
        let layer = layer.share();
        let archive = layer.jit.session.open_archive(Path::new(OsStr::from_bytes(name)));
        let archive = archive.map_err(|failure| failure.within(format_args!("archive {}", Quoted(name))))?;
        *out = Some(Box::new(Generator::Static { archive, layer }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeDefinitionGenerator(_generator: Option<Box<Generator>>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITDylibAddGenerator(dylib: &'static Dylib, generator: Box<Generator>) {
    if let Err(failure) = dylib.jit.session.add_generator(dylib.id, Attached { generator, dylib }) {
        dylib.jit.report(&failure);
    }
}
