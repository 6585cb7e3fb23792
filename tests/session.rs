//! The session's state machines, driven from Rust on one thread: materializations, generators and the cost of a lookup.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex};

use jitney::error::{Code, Result};
use jitney::link::builder::{ObjectBuilder, Place};
use jitney::link::{Strength, Symbol, SymbolList, cpu_of};
use jitney::os::lock;
use jitney::session::{
    Generator, GeneratorRequest, LookupId, Materialization, Materializer, ModuleId, ModuleOptions, Policies, Session,
    SessionOptions,
};
use object::elf;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes everything on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn session_with(policies: Policies) -> Session {
    Session::new(&SessionOptions { policies, ..SessionOptions::default() }).expect("a session")
}

fn symbols(names: &[&CStr], symbol: Symbol) -> SymbolList {
    let mut list = SymbolList::default();
    for name in names {
        list.push(name.to_bytes(), symbol).expect("room for a name");
    }
    list
}

/// An object that defines `name` as a pointer to `target`.
fn pointer(name: &CStr, target: &CStr) -> Vec<u8> {
    let mut object = ObjectBuilder::default();
    let data = object.section(b".data", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE).expect("a section");
    let offset = object[data].append(&[0; 8], 8);
    let (name, target) = (object.symbol(name.to_bytes()), object.symbol(target.to_bytes()));
    object[name].place = Place::In(data, offset);
    object[data].relocate(offset, cpu_of(jitney::os::Arch::HOST).pointer_relocation(), target, 0);
    object.finish()
}

fn add_pointer(session: &Session, name: &CStr, target: &CStr) -> ModuleId {
    session.add(session.main_library(), &pointer(name, target), &ModuleOptions::default()).expect("a valid object")
}

fn look_up(session: &Session, name: &CStr) -> Result<u64, Code> {
    session.lookup(session.main_library(), name).map_err(|failure| failure.code())
}

/// A lookup with no thread of its own.
struct Pending(Arc<Mutex<Option<Result<u64, Code>>>>);

impl Pending {
    fn start(session: &Session, name: &CStr) -> Pending {
        let outcome = Arc::default();
        let kept = Arc::clone(&outcome);
        session.lookup_many_then(session.main_library(), vec![name.into()], move |addresses| {
            *lock(&kept) = Some(addresses.map(|all| all[0]).map_err(|failure| failure.code()));
        });
        Pending(outcome)
    }

    fn outcome(&self) -> Option<Result<u64, Code>> {
        *lock(&self.0)
    }
}

/// A materializer that leaves its materialization to the test.
#[derive(Clone, Default)]
struct Deferred(Arc<Mutex<Option<Materialization>>>);

impl Materializer for Deferred {
    fn materialize(self: Box<Self>, _: &Session, materialization: Materialization) {
        *lock(&self.0) = Some(materialization);
    }
}

impl Deferred {
    fn add(session: &Session, names: &[&CStr], strength: Strength) -> (Deferred, ModuleId) {
        let deferred = Deferred::default();
        let symbols = symbols(names, Symbol { strength, ..Symbol::absolute(0) });
        let options = ModuleOptions::default();
        let module = session.add_materializer(session.main_library(), symbols, Box::new(deferred.clone()), &options);
        (deferred, module.expect("new names"))
    }

    fn take(&self) -> Materialization {
        lock(&self.0).take().expect("it was called")
    }
}

fn complete(session: &Session, materialization: Materialization, name: &CStr, address: u64, needs: &[&CStr]) {
    materialization.resolve(session, [(name.to_bytes(), address)].into_iter()).expect("its own symbol");
    let needs = needs.iter().map(|name| (session.main_library(), name.to_bytes()));
    materialization.complete(session, needs).expect("it has not ended");
}

#[test]
fn a_part_that_was_split_off_is_ready_by_itself() {
    let session = session_with(Policies::default());
    let (deferred, _) = Deferred::add(&session, &[c"a", c"b"], Strength::Strong);
    let (a, b) = (Pending::start(&session, c"a"), Pending::start(&session, c"b"));
    let whole = deferred.take();
    let part = whole.split(&session, [&b"b"[..]].into_iter()).expect("its own symbol");
    complete(&session, part, c"b", 2, &[]);
    assert_eq!((a.outcome(), b.outcome()), (None, Some(Ok(2))));
    whole.fail(&session);
    assert_eq!((a.outcome(), look_up(&session, c"b")), (Some(Err(Code::CompileFailed)), Ok(2)));
}

#[test]
fn addresses_are_held_back_until_what_they_need_is_ready() {
    let session = session_with(Policies::default());
    let [first, second] = [c"a", c"b"].map(|name| Deferred::add(&session, &[name], Strength::Strong).0);
    let a = Pending::start(&session, c"a");
    complete(&session, first.take(), c"a", 1, &[c"b"]);
    assert_eq!(a.outcome(), None);
    complete(&session, second.take(), c"b", 2, &[c"a"]);
    assert_eq!(a.outcome(), Some(Ok(1)));
}

#[test]
fn a_removal_ends_a_materialization_and_its_lookups() {
    let session = session_with(Policies::default());
    let (deferred, module) = Deferred::add(&session, &[c"a"], Strength::Strong);
    let a = Pending::start(&session, c"a");
    session.remove_modules(&[module]).expect("nothing holds it");
    assert_eq!(a.outcome(), Some(Err(Code::SymbolNotFound)));
    assert!(deferred.take().complete(&session, std::iter::empty()).is_err());
}

#[test]
fn a_library_knows_its_modules_after_removals_in_any_order() {
    let session = session_with(Policies::default());
    let mut random = fastrand::Rng::with_seed(1);
    let mut live = Vec::new();
    for number in 1..300 {
        let name = CString::new(format!("name_{number}")).expect("no zero byte");
        let module = session.define(session.main_library(), symbols(&[&name], Symbol::absolute(number)));
        live.push((module.expect("a new name"), name, number));
        while !live.is_empty() && random.u32(0..3) == 0 {
            let (module, ..) = live.swap_remove(random.usize(..live.len()));
            session.remove_modules(&[module]).expect("nothing holds it");
        }
    }
    assert!(live.len() > 50);
    for (_, name, address) in &live {
        assert_eq!(look_up(&session, name), Ok(*address));
    }
    session.clear_library(session.main_library()).expect("nothing holds them");
    for (_, name, _) in &live {
        assert_eq!(look_up(&session, name), Err(Code::SymbolNotFound));
    }
}

#[test]
fn retrying_and_reporting_are_separate_policies() {
    for (retries_failed_links, reports_causes_separately) in
        [(true, false), (true, true), (false, false), (false, true)]
    {
        let session = session_with(Policies { retries_failed_links, reports_causes_separately, ..Policies::default() });
        add_pointer(&session, c"a", c"missing");
        let told = if reports_causes_separately { Code::CompileFailed } else { Code::UndefinedSymbol };
        assert_eq!(look_up(&session, c"a"), Err(told));
        assert_eq!(session.take_failures().len(), usize::from(reports_causes_separately));
        session.define(session.main_library(), symbols(&[c"missing"], Symbol::absolute(1))).expect("a new name");
        assert_eq!(look_up(&session, c"a").is_ok(), retries_failed_links);
    }
}

#[test]
fn a_weak_symbol_that_is_being_made_binds_by_policy() {
    for binds_weak_symbols_early in [false, true] {
        let session = session_with(Policies { binds_weak_symbols_early, ..Policies::default() });
        Deferred::add(&session, &[c"a"], Strength::Weak);
        Pending::start(&session, c"a");
        let overridden = session.define(session.main_library(), symbols(&[c"a"], Symbol::absolute(1)));
        assert_eq!(overridden.is_err(), binds_weak_symbols_early);
    }
}

#[test]
fn an_object_that_lacks_a_declared_symbol_fails_by_policy() {
    for requires_declared_symbols in [false, true] {
        let session = session_with(Policies { requires_declared_symbols, ..Policies::default() });
        let (deferred, _) = Deferred::add(&session, &[c"a", c"omitted"], Strength::Strong);
        let a = Pending::start(&session, c"a");
        deferred.take().deliver(&session, session.read_object(|| Ok(pointer(c"a", c"a").into())));
        assert_eq!(a.outcome().expect("it has ended").is_err(), requires_declared_symbols);
    }
}

/// A generator that suspends every lookup, and lists the first name of each.
#[derive(Clone, Default)]
struct Suspending(Arc<Mutex<Vec<(CString, LookupId)>>>);

impl Generator for Suspending {
    fn generate(&self, _: &Session, request: &GeneratorRequest) -> Result<()> {
        lock(&self.0).extend(request.names().next().map(|name| (name.into(), request.lookup)));
        request.suspend();
        Ok(())
    }
}

impl Suspending {
    fn asked(&self) -> Vec<CString> {
        lock(&self.0).iter().map(|(name, _)| name.clone()).collect()
    }

    fn answer(&self, session: &Session, index: usize, address: u64) {
        let (name, lookup) = lock(&self.0)[index].clone();
        session.define(session.main_library(), symbols(&[&name], Symbol::absolute(address))).expect("a new name");
        session.continue_lookup(lookup, Ok(()));
    }
}

#[test]
fn lookups_take_turns_with_a_generator_that_suspends() {
    let session = session_with(Policies::default());
    let generator = Suspending::default();
    session.add_generator(session.main_library(), generator.clone()).expect("a library");
    let lookups = [c"a", c"a", c"b", c"c"].map(|name| Pending::start(&session, name));
    let outcomes = || Vec::from_iter(lookups.iter().map(Pending::outcome));
    assert_eq!(generator.asked(), [c"a"]);
    generator.answer(&session, 0, 1);
    assert_eq!(generator.asked(), [c"a", c"b"]);
    assert_eq!(outcomes(), [Some(Ok(1)), Some(Ok(1)), None, None]);
    generator.answer(&session, 1, 2);
    drop(session);
    assert_eq!(outcomes()[2..], [Some(Ok(2)), Some(Err(Code::InvalidArgument))]);
}

#[test]
fn a_generator_may_answer_before_it_returns() {
    struct Quick;
    impl Generator for Quick {
        fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
            request.suspend();
            request.answer(session, symbols(&Vec::from_iter(request.names()), Symbol::absolute(7)))?;
            session.continue_lookup(request.lookup, Ok(()));
            Ok(())
        }
    }
    let session = session_with(Policies::default());
    session.add_generator(session.main_library(), Quick).expect("a library");
    assert_eq!([c"a", c"b"].map(|name| look_up(&session, name)), [Ok(7), Ok(7)]);
}

#[test]
fn the_lookup_that_links_a_small_object_allocates_nothing() {
    let session = session_with(Policies::default());
    let mut allocations = Vec::with_capacity(20);
    for index in 0..20 {
        let name = CString::new(format!("pointer_{index}")).expect("no zero byte");
        add_pointer(&session, &name, c"strlen");
        let before = ALLOCATIONS.get();
        let address = look_up(&session, &name).expect("it links");
        assert_eq!(look_up(&session, &name), Ok(address));
        allocations.push(ALLOCATIONS.get() - before);
        // SAFETY: that is the pointer.
        assert_ne!(unsafe { *(address as *const u64) }, 0);
    }
    // The first lookup asks the process for `strlen`, and the second maps a slab.
    assert!(allocations[0] > 0);
    assert_eq!(allocations[2..], [0; 18]);
}
