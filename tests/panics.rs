//! A panic at any stage of a unit's life is an error, and leaves no other thread waiting.
//!
//! The panics come from callbacks, so the library needs no switch for them.

use std::ffi::CStr;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use jitney::compile::{CompileOptions, CompilerKind};
use jitney::error::{Code, Result, catch};
use jitney::link::{Symbol, SymbolList};
use jitney::session::{
    Generator, GeneratorRequest, Listener, Loaded, Materialization, Materializer, ModuleId, ModuleOptions, Session,
    SessionOptions,
};
use jitney::tier::{Runtime, TierOptions};

/// Goes off the first time that it is reached, after another thread has had time to begin waiting.
#[derive(Clone, Default)]
struct Mine(Arc<AtomicBool>);

impl Mine {
    fn step_on(&self) {
        if !self.0.swap(true, Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(100));
            panic!("injected");
        }
    }

    /// Runs `first` until it is on the mine, and then `second` beside it.
    fn race<A: Send, B>(&self, first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
        thread::scope(|scope| {
            let first = scope.spawn(first);
            while !self.0.load(Ordering::SeqCst) {
                thread::yield_now();
            }
            let second = second();
            (first.join().expect("the panic is caught"), second)
        })
    }
}

impl Materializer for Mine {
    fn materialize(self: Box<Self>, _: &Session, _: Materialization) {
        self.step_on();
    }
}

impl Generator for Mine {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        self.step_on();
        request.answer(session, function(c"f"))
    }
}

impl Listener for Mine {
    fn loaded(&self, _: &Session, _: &Loaded) -> Result<()> {
        self.step_on();
        Ok(())
    }
}

/// Runs a test on a new runtime, which must then end. A hang fails it.
fn check(test: impl FnOnce(&Runtime, Mine) + Send + 'static) {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let runtime = Runtime::new(&SessionOptions::default(), TierOptions::default()).expect("a session");
        test(&runtime, Mine::default());
        drop(runtime);
        sender.send(())
    });
    receiver.recv_timeout(Duration::from_secs(60)).expect("the test neither hangs nor fails");
}

fn function(name: &CStr) -> SymbolList {
    let mut symbols = SymbolList::default();
    symbols.push(name.to_bytes(), Symbol { is_function: true, ..Symbol::absolute(1) }).expect("room for a name");
    symbols
}

/// An object in which `int f(void)` returns a value.
fn object(value: u64) -> Vec<u8> {
    let path = format!("{}/panics-{}-{:?}.o", env!("CARGO_TARGET_TMPDIR"), std::process::id(), thread::current().id());
    let mut gcc = Command::new("gcc").args(["-c", "-xc", "-", "-o", &path]).stdin(Stdio::piped()).spawn().expect("gcc");
    write!(gcc.stdin.take().expect("a pipe"), "int f(void) {{ return {value}; }}").expect("gcc reads");
    assert!(gcc.wait().expect("gcc ends").success());
    let bytes = std::fs::read(&path).expect("an object");
    std::fs::remove_file(path).expect("it can be removed");
    bytes
}

fn add_object(session: &Session) -> ModuleId {
    session.add(session.main_library(), &object(42), &ModuleOptions::default()).expect("a valid object")
}

fn add_source(session: &Session, source: impl Materializer + 'static) -> ModuleId {
    let added = session.add_materializer(session.main_library(), function(c"f"), Box::new(source), &Default::default());
    added.expect("a new name")
}

/// Each version's `f` returns the version.
fn add_foreign(
    runtime: &Runtime,
    compile_options: CompileOptions,
    compiling: impl Fn(u64) + Send + Sync + 'static,
) -> ModuleId {
    let compile = move |version| {
        compiling(version);
        Ok(object(version))
    };
    let options = ModuleOptions { compile: compile_options, ..ModuleOptions::default() };
    runtime.add_foreign(runtime.main_library(), function(c"f"), Box::new(compile), &options).expect("a new name")
}

fn look_up(session: &Session) -> Result<u64, Code> {
    session.lookup(session.main_library(), c"f").map_err(|failure| failure.code())
}

/// A lookup with no thread of its own.
fn begin_lookup(session: &Session) -> mpsc::Receiver<Result<Vec<u64>, Code>> {
    let (sender, receiver) = mpsc::sync_channel(1);
    let answer = move |outcome: Result<_>| _ = sender.send(outcome.map_err(|failure| failure.code()));
    session.lookup_many_then(session.main_library(), vec![c"f".into()], answer);
    receiver
}

fn call(session: &Session) -> i32 {
    // SAFETY: `f` is such a function.
    unsafe { session.executor().process().call_function(look_up(session).expect("f"), 0) }.expect("a result")
}

/// Both lookups fail, and a sound module can then take the place of the failed one.
fn check_both_fail(session: &Session, mine: &Mine, module: ModuleId) {
    assert_eq!(mine.race(|| look_up(session), || look_up(session)), (Err(Code::Internal), Err(Code::Internal)));
    session.remove_modules(&[module]).expect("nothing holds it");
    add_object(session);
    assert_eq!(call(session), 42);
}

#[test]
fn while_compiling() {
    check(|runtime, mine| check_both_fail(runtime, &mine, add_source(runtime, mine.clone())));
}

#[test]
fn while_compiling_for_a_source_that_has_returned() {
    struct Later(Arc<Mutex<Option<Materialization>>>);
    impl Materializer for Later {
        fn materialize(self: Box<Self>, _: &Session, materialization: Materialization) {
            *self.0.lock().expect("no poison") = Some(materialization);
        }
    }
    check(|runtime, mine| {
        let kept = Arc::default();
        add_source(runtime, Later(Arc::clone(&kept)));
        let receiver = begin_lookup(runtime);
        let materialization = kept.lock().expect("no poison").expect("the source was called");
        let hand_over = || {
            catch(|| {
                materialization.replace(runtime, Box::new(mine.clone()));
                Ok(())
            })
        };
        assert_eq!(mine.race(hand_over, || look_up(runtime)).1, Err(Code::Internal));
        assert_eq!(receiver.recv(), Ok(Err(Code::Internal)));
    });
}

#[test]
fn in_a_dispatched_task() {
    check(|runtime, mine| {
        runtime.dispatch_with(Some(Arc::new(|work| thread::spawn(work).join().expect("the panic is caught"))));
        check_both_fail(runtime, &mine, add_source(runtime, mine.clone()));
    });
}

#[test]
fn in_the_dispatcher() {
    check(|runtime, mine| {
        let laid = mine.clone();
        runtime.dispatch_with(Some(Arc::new(move |_| laid.step_on())));
        add_source(runtime, mine.clone());
        // A lookup with a thread would take the task back, and not wait.
        let outcomes = mine.race(|| look_up(runtime), || begin_lookup(runtime).recv());
        assert_eq!(outcomes, (Err(Code::Internal), Ok(Err(Code::Internal))));
    });
}

#[test]
fn while_linking() {
    check(|runtime, mine| {
        let laid = mine.clone();
        runtime.set_allocator(Box::new(move |_, _| {
            laid.step_on();
            None
        }));
        check_both_fail(runtime, &mine, add_object(runtime));
    });
}

#[test]
fn while_starting() {
    check(|runtime, mine| {
        runtime.add_listener(Arc::new(mine.clone()));
        check_both_fail(runtime, &mine, add_object(runtime));
    });
}

#[test]
fn in_a_generator() {
    check(|runtime, mine| {
        runtime.add_generator(runtime.main_library(), mine.clone()).expect("a library");
        let outcomes = mine.race(|| begin_lookup(runtime).recv(), || look_up(runtime));
        assert_eq!(outcomes, (Ok(Err(Code::Internal)), Ok(1)));
    });
}

#[test]
fn while_removing() {
    struct Unloading(Mine);
    impl Listener for Unloading {
        fn loaded(&self, _: &Session, _: &Loaded) -> Result<()> {
            Ok(())
        }

        fn unloaded(&self, _: u64) {
            self.0.step_on();
        }
    }
    check(|runtime, mine| {
        runtime.add_listener(Arc::new(Unloading(mine.clone())));
        let module = add_object(runtime);
        assert_eq!(call(runtime), 42);
        let (removal, lookup) = mine.race(|| catch(|| runtime.remove_modules(&[module])), || look_up(runtime));
        assert_eq!((removal.err().map(|it| it.code()), lookup), (Some(Code::Internal), Err(Code::SymbolNotFound)));
        add_object(runtime);
        assert_eq!(call(runtime), 42);
    });
}

#[test]
fn in_a_first_call() {
    extern "C" fn substitute() -> i32 {
        -1
    }
    check(|runtime, mine| {
        let laid = mine.clone();
        runtime.change_hooks(|hooks| {
            hooks.lazy_failure.replace(Arc::new(|_, failure| {
                assert!(failure.to_string().contains("injected"));
                substitute as *const () as u64
            }))
        });
        add_foreign(runtime, CompileOptions { is_lazy: Some(true), ..CompileOptions::default() }, move |_| {
            laid.step_on()
        });
        assert_eq!(mine.race(|| call(runtime), || call(runtime)), (-1, 1));
    });
}

#[test]
fn while_reoptimizing() {
    check(|runtime, mine| {
        let (laid, (sender, receiver)) = (mine.clone(), mpsc::sync_channel(1));
        runtime.change_hooks(|hooks| hooks.reporter.replace(Arc::new(move |failure| _ = sender.send(failure.code()))));
        let tiered = CompileOptions { compiler: Some(CompilerKind::Tiered), ..CompileOptions::default() };
        let module = add_foreign(runtime, tiered, move |version| _ = (version > 1).then(|| laid.step_on()));
        assert_eq!(call(runtime), 1);
        mine.race(|| runtime.reoptimize(module, 1).expect("a request"), || runtime.wait_for_tasks());
        assert_eq!(receiver.recv(), Ok(Code::Internal));
        runtime.reoptimize(module, 1).expect("another request");
        runtime.wait_for_tasks();
        assert_eq!(call(runtime), 2);
    });
}
