//! A module whose functions are stubs, and which body each has now.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use hashbrown::HashMap;

use super::counts::Counters;
use super::foreign::Foreign;
use super::old_code::{CodeId, Codes};
use super::optimizer::Tiered;
use super::repl::Forward;
use super::requests::Requests;
use super::stubs::StubWriter;
use super::{STUB_SUFFIX, Tiers};
use crate::compile::counters::{Counted, Site, TABLE};
use crate::compile::split::{BODY_PREFIX, Entry, STUB_PREFIX};
use crate::compile::{CompileOptions, LazyModule, Split};
use crate::error::{Error, Result, error};
use crate::link::{Object, Symbol, SymbolList, SymbolState};
use crate::os::{self, ThreadId, lock};
use crate::session::{
    BaseId, ExtensibleModule, Extension, LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Prefixes,
    Session,
};

/// The start of the stubs' records.
const RECORDS: &[u8] = b"jitney.records";

pub struct StubbedModule {
    pub tiers: Arc<Tiers>,
    /// The receiver of its upcalls.
    pub id: u64,
    name: Option<Box<[u8]>>,
    options: Arc<CompileOptions>,
    pub origin: Origin,
    pub tiered: Option<Tiered>,
    /// The bytes from one slot to the next, if its stubs are an object apart.
    record_size: u64,
    /// Known from when the session has it.
    place: OnceLock<Place>,
    /// Most modules never get hot, so one that is only tiered has none until it is needed.
    detail: OnceLock<Box<Detail>>,
}

struct Detail {
    /// By name, also that of an alias.
    functions: HashMap<Box<[u8]>, u32>,
    state: Mutex<State>,
}

/// Where a module's bodies come from.
pub enum Origin {
    /// One object, whose functions are their own stubs. They have its indices.
    Whole(Arc<Counted>),
    /// IR that LLVM has split.
    Split(Box<Split>),
    /// IR that LLVM has not seen.
    Lazy(Arc<LazyModule>),
    Foreign(Arc<Foreign>),
    /// It is a redirectable symbol.
    Host,
    /// It is one for a REPL's function.
    Forward(Box<Forward>),
}

impl Origin {
    /// The functions of IR that have stubs apart from them, and then their aliases.
    pub fn entries(&self) -> Option<&SymbolList<Entry>> {
        match self {
            Origin::Split(split) => Some(&split.entries),
            Origin::Lazy(lazy) => Some(&lazy.entries),
            Origin::Whole(_) | Origin::Foreign(_) | Origin::Host | Origin::Forward(_) => None,
        }
    }
}

/// What the session knows a module by.
#[derive(Clone, Copy)]
pub struct Place {
    pub library: LibraryId,
    pub module: ModuleId,
    base: BaseId,
}

pub struct State {
    pub version: u64,
    pub functions: Vec<Function>,
    pub codes: Codes,
    pub requests: Requests,
    pub counters: Counters,
    /// Those that came through an unresolved stub of a foreign module.
    pub counted_calls: u64,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub body: Body,
    /// What was last put in its slot, and the extension that this is in.
    pub target: u64,
    pub code: Option<CodeId>,
    /// The optimizer has failed on it or can do nothing for it, and is not to be asked again for its being hot.
    pub is_left_alone: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Body {
    Missing,
    Compiling(ThreadId),
    First,
    Optimized,
    /// The host's, so the IR no longer says what it does.
    Replaced,
}

/// A module before it is in the session.
pub struct NewModule {
    pub id: u64,
    pub options: ModuleOptions,
    pub origin: Origin,
    /// The variables, and the bodies that are not lazy.
    pub base: Option<(SymbolList, Box<dyn Materializer>)>,
    /// `None` if the base's functions are their own.
    pub stubs: Option<Stubs>,
    /// What each function that has one of those has at first.
    pub bodies: Vec<Body>,
    pub tiered: Option<Tiered>,
    /// The base's counters.
    pub counted: Option<Arc<Counted>>,
}

pub struct Stubs {
    /// Has a record for each function.
    pub writer: StubWriter,
    pub names: SymbolList<Stub>,
}

/// A name that leads to a stub. An alias has its function's.
pub struct Stub {
    pub function: u32,
    pub offset: u64,
    /// How the session is to define it, or `None` if it is only for the module's own use.
    pub export: Option<Symbol>,
}

impl Function {
    pub fn awaits_optimizer(&self) -> bool {
        self.body == Body::First && !self.is_left_alone
    }
}

impl Body {
    pub fn is_unmade(self) -> bool {
        matches!(self, Body::Missing | Body::Compiling(_))
    }
}

impl Detail {
    fn new<'a>(
        names: impl Iterator<Item = (&'a [u8], u32)>,
        bodies: Vec<Body>,
        counted: Option<Arc<Counted>>,
    ) -> Box<Detail> {
        let mut counters = Counters::default();
        counted.into_iter().for_each(|counted| counters.add(counted, None));
        let functions = bodies.into_iter().map(|body| Function { body, target: 0, code: None, is_left_alone: false });
        let state = State {
            version: 1,
            functions: functions.collect(),
            codes: Codes::default(),
            requests: Requests::default(),
            counters,
            counted_calls: 0,
        };
        Box::new(Detail { functions: names.map(|(name, index)| (name.into(), index)).collect(), state: state.into() })
    }
}

impl NewModule {
    pub fn insert(self, tiers: &Arc<Tiers>, session: &Session, library: LibraryId) -> Result<ModuleId> {
        let (stubbed, extensible, options) = self.register(tiers, session)?;
        let announce = |module, base| _ = stubbed.place.set(Place { library, module, base });
        session.add_extensible(library, &options, extensible, announce)
    }

    /// For a module that the session has already.
    pub fn deliver(self, tiers: &Arc<Tiers>, session: &Session, materialization: Materialization) -> Result<()> {
        let (stubbed, extensible, _) = self.register(tiers, session)?;
        let Materialization { library, module, .. } = materialization;
        let announce = |base| _ = stubbed.place.set(Place { library, module, base });
        materialization.deliver_extensible(session, extensible, announce)
    }

    fn register(
        self,
        tiers: &Arc<Tiers>,
        session: &Session,
    ) -> Result<(Arc<StubbedModule>, ExtensibleModule, ModuleOptions)> {
        let NewModule { id, options, origin, base, stubs, bodies, tiered, counted } = self;
        let record_size = stubs.as_ref().map_or(0, |stubs| stubs.writer.record_size());
        let names = stubs.as_ref().map(|stubs| stubs.names.iter().map(|(name, stub)| (name, stub.function)));
        let detail = names.map_or_else(OnceLock::new, |names| Detail::new(names, bodies, counted).into());
        let stub_unit = stubs.map(|it| read_stubs(session, it.writer, &it.names)).transpose();
        let stub_unit = stub_unit.map_err(|failure| options.blame(failure))?;
        let last = lock(&tiers.modules).last_options.upgrade();
        let shared = last.filter(|it| it.is_like(&options.compile)).unwrap_or_else(|| options.compile.clone().into());
        lock(&tiers.modules).last_options = Arc::downgrade(&shared);
        let stubbed = Arc::new(StubbedModule {
            tiers: tiers.clone(),
            id,
            name: options.name.clone(),
            options: shared,
            origin,
            tiered,
            record_size,
            place: OnceLock::new(),
            detail,
        });
        lock(&tiers.modules).insert(id, Arc::downgrade(&stubbed));
        let prefixes = &Prefixes { stub: STUB_PREFIX, body: BODY_PREFIX };
        let on_linked = stubbed.stored_digest().map(|_| {
            let stubbed = stubbed.clone();
            Box::new(move |session: &Session| {
                stubbed.restore_pieces(session);
                Ok(())
            }) as _
        });
        let extensible = ExtensibleModule { base, stubs: stub_unit, prefixes, on_linked, user_data: stubbed.clone() };
        Ok((stubbed, extensible, options))
    }
}

/// In the session a stub has its function's name. Debuggers and profilers see `f.stub`, and the bodies as `f`.
fn read_stubs(
    session: &Session,
    mut writer: StubWriter,
    stubs: &SymbolList<Stub>,
) -> Result<(Box<Object>, SymbolList)> {
    let mut exports = HashMap::new();
    for (name, stub) in stubs.iter() {
        writer.name_stub(&[name, STUB_SUFFIX].concat(), stub.offset);
        if let Some(export) = &stub.export {
            exports.insert(name, export);
        }
    }
    writer.name_records(RECORDS);
    let (object, placed) = session.read_object(|| Ok(writer.finish().into()))?;
    let mut symbols = SymbolList::default();
    for (name, own) in placed.iter() {
        let name = name.strip_suffix(STUB_SUFFIX).unwrap_or(name);
        let symbol = match exports.get(name) {
            Some(&&export) => Symbol { location: own.location, size: own.size, ..export },
            None => Symbol { state: SymbolState::Internal, ..*own },
        };
        symbols.push(name, symbol)?;
    }
    Ok((object, symbols))
}

impl StubbedModule {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.detail().state)
    }

    /// By name, also that of an alias.
    pub fn functions(&self) -> &HashMap<Box<[u8]>, u32> {
        &self.detail().functions
    }

    fn detail(&self) -> &Detail {
        self.detail.get_or_init(|| {
            let Origin::Whole(counted) = &self.origin else { unreachable!("any other module has it from the start") };
            let names = counted.functions.iter().zip(0..).map(|((name, _), index)| (name, index));
            Detail::new(names, vec![Body::First; counted.functions.len() as usize], Some(counted.clone()))
        })
    }

    /// Names the module in an error about it.
    pub fn blame(&self, failure: Error) -> Error {
        ModuleOptions { name: self.name.clone(), ..ModuleOptions::default() }.blame(failure)
    }

    pub fn version(&self) -> u64 {
        self.state().version
    }

    /// A function's own, and not an alias's.
    pub fn name_of(&self, function: u32) -> &[u8] {
        match (&self.origin, self.origin.entries()) {
            (_, Some(entries)) => entries.name(function),
            (Origin::Whole(counted), _) => counted.functions.name(function),
            _ => self.functions().iter().find(|(_, index)| **index == function).map_or(&[], |(name, _)| name),
        }
    }

    pub fn split(&self) -> Result<&Split> {
        match &self.origin {
            Origin::Split(split) => Ok(split),
            _ => Err(error!(InvalidArgument, "Jitney has no IR of the module")),
        }
    }

    pub fn compile_options(&self) -> &CompileOptions {
        &self.options
    }

    pub fn place(&self) -> Option<Place> {
        self.place.get().copied()
    }

    /// Whether better code is still of any use to it.
    pub fn is_live(&self, session: &Session) -> bool {
        !self.tiers.is_cancelled() && self.place().is_some_and(|place| session.has_module(place.module))
    }

    pub fn extend<'a>(&self, session: &'a Session) -> Result<Extension<'a>> {
        let place = self.place().ok_or_else(|| error!(Internal, "a module is not in its session"))?;
        session.extend(place.base)
    }

    /// The functions that an extension has bodies for, with their addresses.
    pub fn bodies_in(&self, extension: &Extension) -> Vec<(u32, u64)> {
        let mut bodies = Vec::new();
        extension.for_each_function(|name, address| {
            if let Some(&function) = self.functions().get(name) {
                bodies.push((function, address));
            }
        });
        bodies
    }

    /// Puts addresses in slots. They are in `code`, or if that is `None` in no extension of this module's.
    pub fn switch(
        &self,
        state: &mut State,
        extension: &Extension,
        targets: &[(u32, u64)],
        body: Body,
        code: Option<CodeId>,
    ) -> Result<()> {
        self.write_slots(extension, targets)?;
        self.record(state, targets, body, code);
        Ok(())
    }

    /// The first half of [`StubbedModule::switch`].
    pub fn write_slots(&self, extension: &Extension, targets: &[(u32, u64)]) -> Result<()> {
        let start = match self.origin {
            Origin::Whole(_) => extension.address_in_module(TABLE)?,
            _ => extension.address_in_module(&[STUB_PREFIX, RECORDS].concat())?,
        };
        let slot = |&(function, target): &(u32, u64)| match &self.origin {
            Origin::Whole(counted) => (start + u64::from(counted.functions[function].site + Site::SLOT), target),
            _ => (start + u64::from(function) * self.record_size, target),
        };
        // SAFETY: those are slots, and the extension keeps them mapped.
        unsafe { extension.process().write_pointers(&Vec::from_iter(targets.iter().map(slot))) }
    }

    /// The second half.
    pub fn record(&self, state: &mut State, targets: &[(u32, u64)], body: Body, code: Option<CodeId>) {
        for &(index, target) in targets {
            if let Some(code) = code {
                state.codes.hold(code);
            }
            let function = Function { body, target, code, is_left_alone: false };
            if let Some(earlier) = std::mem::replace(&mut state.functions[index as usize], function).code {
                self.let_go(&mut state.codes, earlier);
            }
        }
    }
}

impl Drop for StubbedModule {
    fn drop(&mut self) {
        let has_shrunk = lock(&self.tiers.modules).remove(self.id);
        self.tiers.callers.forget(self.id);
        if has_shrunk {
            os::trim_heap();
        }
    }
}
