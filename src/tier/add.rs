//! Makes a unit of a module, and answers what its code asks.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use super::stubs::StubWriter;
use super::unit::{Body, Ir, RECORDS, State, Unit};
use super::{Revision, Runtime, STUB_SUFFIX, Tiers};
use crate::compile::split::{ANCHOR, BODY_PREFIX, SplitOptions, Upcall};
use crate::compile::{CompileOptions, CompilerKind, IrModule, Job, Split};
use crate::error::{Result, error};
use crate::executor::wire::WrapperResult;
use crate::executor::{UPCALL_TAG, Upcalls};
use crate::link::{Object, Offer, Strength, Symbol, SymbolList};
use crate::os::{background, holding, lock};
use crate::session::{Compilation, LibraryId, Materializer, ModuleId, ModuleOptions, NewFamily, Session};

/// A question with this bit is for the body of a function, by its index.
pub const FIRST_CALL: u64 = 1 << 62;
/// One with this bit requests that a version be reoptimized. One with neither is the number of a hot counter.
pub const REQUEST: u64 = 1 << 63;

type Offered<'a> = HashMap<&'a [u8], &'a Symbol>;

impl Tiers {
    /// Declines a module that is better compiled whole.
    pub(super) fn add(
        self: &Arc<Self>,
        library: LibraryId,
        job: &Job,
        when: Compilation,
        options: &ModuleOptions,
    ) -> Result<Option<ModuleId>> {
        let (session, module, mut settings) = (self.session()?, job.module(), job.options().clone());
        let line = session.executor().upcalls();
        if module.has_assembly() {
            let unsupported = error!(Unsupported, "a module with module-level assembly cannot be swappable");
            return if settings.is_swappable { Err(options.blame(unsupported)) } else { Ok(None) };
        }
        settings.is_lazy = Some(settings.is_lazy() && line.is_some());
        if settings.compiler() == CompilerKind::Tiered && (line.is_none() || module.lets_labels_out()) {
            settings.compiler = Some(CompilerKind::Llvm);
        }
        if !settings.wants_stubs() {
            return Ok(None);
        }
        let id = self.new_unit_id();
        let prepare = || {
            let offered = module.symbols()?;
            let offered: Offered = offered.iter().collect();
            if offered.contains_key(ANCHOR) {
                return Err(error!(InvalidArgument, "an earlier attempt to add this LLVM module has changed it"));
            }
            let module = if when == Compilation::Now { module.private_copy()? } else { module.clone() };
            let ir = self.split(&session, module, id, &settings, line)?;
            let stubs = stubs_of(&session, &ir.first, &offered, line.filter(|_| settings.is_lazy()), id)?;
            Ok((root_of(&ir.first, &offered, &settings)?, stubs, ir))
        };
        let (root, stubs, ir) = prepare().map_err(|failure| options.blame(failure))?;
        if settings.is_lazy() || settings.compiler() == CompilerKind::Tiered {
            self.listen(&session)?;
        }
        let entries = &ir.first.entries;
        let functions = entries.iter().map(|(name, entry)| (name.into(), entry.function)).collect();
        let own_entries = entries.iter().zip(0..).filter(|((_, entry), index)| entry.function == *index);
        let state = State::new(
            own_entries
                .map(|((_, it), _)| if settings.is_lazy() && it.is_copyable { Body::Missing } else { Body::First }),
        );
        let (tiers, mut options, record_size) =
            (self.clone(), options.clone(), if settings.is_lazy() { 8 * 5 } else { 8 });
        options.compile = settings;
        let unit = Unit {
            tiers,
            id,
            options,
            ir: Some(ir),
            foreign: None,
            functions,
            record_size,
            place: OnceLock::new(),
            state,
        };
        unit.insert(&session, library, Some(root), stubs).map(Some)
    }

    fn split(
        &self,
        session: &Session,
        module: IrModule,
        unit: u64,
        settings: &CompileOptions,
        line: Option<Upcalls>,
    ) -> Result<Ir> {
        let upcall =
            line.map_or_else(Upcall::default, |line| Upcall { function: line.notify, context: line.context, unit });
        let options = SplitOptions {
            is_compiled_whole: !settings.is_lazy(),
            is_swappable: settings.is_swappable,
            keeps_debug_info: session.driver().keeps_debug_info(),
            has_counters: settings.compiler() == CompilerKind::Tiered,
            call_threshold: self.options.call_threshold,
            iteration_threshold: self.options.iteration_threshold,
            upcall,
        };
        let Some(profiler) = self.hooks().profiler.filter(|_| options.has_counters) else {
            return Ok(Ir { first: Split::new(module, &options)?, original: None, upcall });
        };
        module.name_definitions();
        let profiled = module.private_copy()?;
        profiler(&Revision { session, ir: &profiled, upcall, version: 0, unit: None })?;
        session.driver().verify(&profiled, settings)?;
        let first =
            Split::new(profiled, &SplitOptions { call_threshold: u64::MAX, iteration_threshold: u64::MAX, ..options })?;
        Ok(Ir {
            first,
            original: Some(Split::new(
                module,
                &SplitOptions { is_compiled_whole: false, has_counters: false, ..options },
            )?),
            upcall,
        })
    }

    pub(super) fn listen(self: &Arc<Self>, session: &Session) -> Result<()> {
        background::prepare();
        let tiers = self.clone();
        let answer = move |message: &[u8]| {
            let (&[unit, question], []) = message.as_chunks() else { return None };
            let (unit, question) = (tiers.unit(u64::from_le_bytes(unit))?, u64::from_le_bytes(question));
            holding(unit, |unit| {
                match question {
                    REQUEST.. => unit.request_whole(question - REQUEST),
                    FIRST_CALL.. => return Some(unit.first_call((question - FIRST_CALL) as u32)),
                    _ => unit.notice_hot(question as usize),
                }
                None
            })
        };
        let handler = move |message: &[u8]| WrapperResult::new(&answer(message).unwrap_or_default().to_le_bytes());
        session.executor().process().set_handler(UPCALL_TAG, Some(Arc::new(handler)))
    }
}

impl Unit {
    pub fn insert(
        self,
        session: &Session,
        library: LibraryId,
        root: Option<(SymbolList, Box<dyn Materializer>)>,
        stubs: (Object, SymbolList),
    ) -> Result<ModuleId> {
        let unit = Arc::new(self);
        lock(&unit.tiers.units).insert(unit.id, Arc::downgrade(&unit));
        let announce = |module, family| _ = unit.place.set((library, module, family));
        session.add_family(library, &unit.options, NewFamily { root, stubs, keepsake: unit.clone() }, announce)
    }
}

impl Runtime {
    /// Defines a name as a stub that jumps to an address, as a module of its own.
    pub fn define_redirectable(&self, library: LibraryId, name: &[u8], target: u64) -> Result<ModuleId> {
        let mut writer = StubWriter::new()?;
        let stub = writer.add([target], None, 1);
        let symbol = Symbol { is_function: true, ..Symbol::absolute(0) };
        let stubs = finish(self, writer, [(name, stub)].into_iter(), &[(name, &symbol)].into_iter().collect())?;
        let unit = Unit {
            tiers: self.tiers.clone(),
            id: self.tiers.new_unit_id(),
            options: ModuleOptions {
                compile: CompileOptions { is_swappable: true, ..Default::default() },
                ..Default::default()
            },
            ir: None,
            foreign: None,
            functions: [(name.into(), 0)].into_iter().collect(),
            record_size: 8,
            place: OnceLock::new(),
            state: State::new([Body::Replaced].into_iter()),
        };
        unit.insert(self, library, None, stubs)
    }
}

/// The variables, and unless the module is lazy the first version of each body.
fn root_of(split: &Split, offered: &Offered, settings: &CompileOptions) -> Result<(SymbolList, Box<dyn Materializer>)> {
    let job = Job::first_version(split, settings);
    let stubbed: hashbrown::HashSet<&[u8]> = split.entries.iter().map(|(name, _)| name).collect();
    let mut symbols = SymbolList::default();
    for (name, symbol) in job.symbols()?.iter() {
        let is_offered = offered.contains_key(name) && !stubbed.contains(name);
        symbols.push(name, Symbol { offer: if is_offered { Offer::Open } else { Offer::Internal }, ..*symbol })?;
    }
    Ok((symbols, Box::new(job)))
}

/// With a line, the stubs ask for those bodies that the root does not have.
fn stubs_of(
    session: &Session,
    split: &Split,
    offered: &Offered,
    line: Option<Upcalls>,
    unit: u64,
) -> Result<(Object, SymbolList)> {
    let (mut writer, mut offsets) = (StubWriter::new()?, Vec::new());
    // No stub may be called before the root is constructed.
    writer.object.symbol(&[BODY_PREFIX, ANCHOR].concat());
    for ((name, entry), index) in split.entries.iter().zip(0..) {
        let body = [BODY_PREFIX, name].concat();
        offsets.push(match line {
            _ if entry.function != index => offsets[entry.function as usize],
            None => writer.add([0], Some(&body), entry.align),
            Some(_) if !entry.is_copyable => writer.add([0; 5], Some(&body), entry.align),
            Some(it) => {
                writer.add([it.reenter, it.resolve, it.context, unit, FIRST_CALL + u64::from(index)], None, entry.align)
            }
        });
    }
    let available =
        Symbol { strength: Strength::Weak, offer: Offer::Internal, is_function: true, ..Symbol::absolute(0) };
    let mut offered = offered.clone();
    offered.extend(split.entries.iter().filter(|(_, entry)| entry.is_available).map(|(name, _)| (name, &available)));
    finish(session, writer, split.entries.iter().map(|(name, _)| name).zip(offsets.iter().copied()), &offered)
}

/// In the session a stub has its function's name. Debuggers and profilers see `f.stub`, and the bodies as `f`.
pub fn finish<'a>(
    session: &Session,
    mut writer: StubWriter,
    stubs: impl Iterator<Item = (&'a [u8], u64)>,
    offered: &Offered,
) -> Result<(Object, SymbolList)> {
    stubs.for_each(|(name, offset)| _ = writer.name_stub(&[name, STUB_SUFFIX].concat(), offset));
    writer.name_records(RECORDS);
    let ((object, placed), mut symbols) =
        (session.read_object(|| Ok(writer.object.finish().into()))?, SymbolList::default());
    for (name, own @ &Symbol { location, size, .. }) in placed.iter() {
        let name = name.strip_suffix(STUB_SUFFIX).unwrap_or(name);
        symbols.push(
            name,
            offered.get(name).map_or(Symbol { offer: Offer::Internal, ..*own }, |&&it| Symbol { location, size, ..it }),
        )?;
    }
    Ok((object, symbols))
}
