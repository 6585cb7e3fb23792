//! Definition generators.

use std::collections::VecDeque;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jitney::error::{Quoted, Result, error};
use jitney::executor::SymbolSource;
use jitney::link::{Archive, Symbol, SymbolList};
use jitney::os::{Library, lock};
use jitney::session::{self, GeneratorRequest, LookupId, LookupName, Session};

use crate::buffer::MemoryBuffer;
use crate::dylib::Dylib;
use crate::error::{guard, take};
use crate::host::{self, LLVMErrorRef};
use crate::layer::ObjectLayer;
use crate::pool::Entry;
use crate::symbols::Sought;
use crate::{Opaque, Out, Text};

type Generate =
    extern "C" fn(&Generator, Opaque, &mut *const Asked, u32, &Dylib, u32, *const Sought, usize) -> LLVMErrorRef;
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

/// A question as the host sees it, and what it holds to suspend the lookup.
struct Asked {
    dylib: &'static Dylib,
    ticket: LookupId,
    symbols: Vec<Sought>,
    queue: Queue,
    /// Set under the queue's lock by whichever comes first: the generator's return, or the answer.
    is_settled: AtomicBool,
}

/// While a generator has lookups suspended, others wait for it.
#[derive(Default)]
struct Turns {
    suspended: usize,
    waiting: VecDeque<LookupId>,
}

type Queue = Arc<Mutex<Turns>>;

struct Attached {
    /// Boxed, because a custom generator is told its own address.
    generator: Box<Generator>,
    dylib: &'static Dylib,
    queue: Queue,
}

impl session::Generator for Attached {
    fn generate(&self, session: &Session, question: &GeneratorRequest) -> Result<()> {
        let tracker = &self.dylib.default_tracker;
        match &*self.generator {
            Generator::Custom { generate, context, .. } => self.ask_host(*generate, *context, question),
            Generator::Dynamic { library, prefix, accepts, context } => {
                let is_accepted =
                    |name: &&CStr| accepts.is_none_or(|it| it(*context, self.dylib.jit.pool.intern(name).entry()) != 0);
                let mut symbols = SymbolList::default();
                for name in question
                    .names()
                    .filter(is_accepted)
                    .filter(|name| *prefix == 0 || name.to_bytes().starts_with(&[*prefix]))
                {
                    let bare = &name[usize::from(*prefix != 0)..];
                    let found = match library {
                        Some(library) => library.find(bare).map(Symbol::absolute),
                        None => session
                            .find_symbols(SymbolSource::Process, [bare].into_iter())?
                            .iter()
                            .next()
                            .map(|it| *it.1),
                    };
                    found.map(|symbol| symbols.push(name.to_bytes(), symbol)).transpose()?;
                }
                tracker.define(symbols)
            }
            Generator::Static { .. } if question.is_like_dlsym => Ok(()),
            Generator::Static { archive, layer } => {
                // A member that was added for one name may define the next.
                let missing = question.names().filter(|name| !session.defines(question.library, name));
                let members =
                    missing.filter_map(|name| archive.definer(name.to_bytes())).map(|index| archive.member(index));
                members
                    .filter_map(|(name, bytes)| MemoryBuffer::copy_of(bytes, name))
                    .try_for_each(|it| layer.add(tracker, it))
            }
        }
    }
}

impl Attached {
    /// The host may leave by `longjmp`, so the session holds what it is shown.
    fn ask_host(&self, generate: Generate, context: Opaque, question: &GeneratorRequest) -> Result<()> {
        let (dylib, ticket) = (self.dylib, question.ticket);
        if let Turns { suspended: 1.., waiting } = &mut *lock(&self.queue) {
            waiting.push_back(ticket);
            question.postpone();
            return Ok(());
        }
        let asked = question.scratch.get_or_init(|| {
            let sought = |it: &LookupName| Sought { name: dylib.jit.pool.intern(&it.name), is_weak: it.is_weak.into() };
            let symbols = question.wanted.iter().map(sought).collect();
            Box::new(Asked { dylib, ticket, symbols, queue: self.queue.clone(), is_settled: false.into() })
        });
        let Some(asked @ Asked { symbols, .. }) = asked.downcast_ref() else { return Ok(()) };
        let (mut state, kind, flags) =
            (std::ptr::from_ref(asked), question.is_like_dlsym.into(), question.sees_hidden.into());
        let failure =
            generate(&self.generator, context, &mut state, kind, dylib, flags, symbols.as_ptr(), symbols.len());
        if state.is_null() && failure.is_null() {
            question.suspend();
            let mut queue = lock(&self.queue);
            queue.suspended += usize::from(!asked.is_settled.swap(true, Ordering::Relaxed));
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
unsafe extern "C" fn LLVMOrcLookupStateContinueLookup(asked: *const Asked, failure: LLVMErrorRef) {
    // SAFETY: the API's contract. The question lasts until it is answered.
    let (Asked { dylib, ticket, queue, is_settled, .. }, answer) = unsafe { (&*asked, take(failure)) };
    let (session, ticket, queue) = (&dylib.jit.session, *ticket, queue.clone());
    let mut turns = lock(&queue);
    turns.suspended -= usize::from(is_settled.swap(true, Ordering::Relaxed));
    while let Some(next) = (turns.suspended == 0).then(|| turns.waiting.pop_front()).flatten() {
        drop(turns);
        session.continue_lookup(next, Ok(()));
        turns = lock(&queue);
    }
    drop(turns);
    session.continue_lookup(ticket, answer);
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
        let (name, layer) = (path.get().to_bytes(), layer.share());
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
    dylib
        .jit
        .session
        .add_generator(dylib.id, Attached { generator, dylib, queue: Queue::default() })
        .unwrap_or_else(|it| dylib.jit.report(&it));
}
