//! The Rust API, as a user has it with no back end. `c_tests/install/cargo_users.py` has what needs a project or an install.

#![allow(clippy::undocumented_unsafe_blocks, clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, Ordering};

use jitney::{
    Compiler, Error, ErrorKind, Function, Library, Module, ModuleOptions, Session, SessionOptions, Signature,
};

type Nullary = extern "C" fn() -> i32;

fn session() -> Session {
    Session::new().unwrap()
}

fn call(module: &Module, name: &str) -> i32 {
    unsafe { module.function::<Nullary>(name).unwrap().call() }
}

fn kind_of<T>(result: jitney::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// `name` gives one more than `callee`.
fn successor(name: &str, callee: &str) -> String {
    format!(
        "declare i32 @{callee}()  define i32 @{name}() {{ %x = call i32 @{callee}()  %y = add i32 %x, 1  ret i32 %y }}"
    )
}

fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("api").join(name);
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

fn shell(folder: &Path, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success(), "{script}");
}

#[test]
fn the_handles_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Session, Library, Module, Error, SessionOptions, ModuleOptions)>();
    is_shareable::<Function<extern "C" fn(*mut u8)>>();
}

#[test]
fn each_kind_of_input_goes_in() {
    let folder = scratch("inputs");
    shell(
        &folder,
        "echo 'int f(void) { return 42; }' > f.c; gcc -c f.c; ar rc f.a f.o
         clang-22 -S -emit-llvm f.c; clang-22 -c -emit-llvm f.c; clang-14 -c -emit-llvm f.c -o old.bc",
    );
    for path in ["f.ll", "f.bc", "old.bc", "f.o", "f.a"].map(|name| folder.join(name)) {
        assert_eq!(call(&session().add(&path).unwrap(), "f"), 42);
        assert_eq!(call(&session().add(std::fs::read(&path).unwrap()).unwrap(), "f"), 42);
    }
    assert_eq!(kind_of(session().add(folder.join("absent").as_path())), Some(ErrorKind::Io));
}

#[test]
fn arguments_of_each_type_arrive_in_registers_and_on_the_stack() {
    let types = ["i1", "i8", "i8", "i16", "i16", "i32", "i64", "float", "double", "ptr", "ptr"];
    let marks = ["zeroext", "signext", "zeroext", "signext", "zeroext", "", "", "", "", "", ""];
    let parameters = String::from_iter((0..11).map(|n| format!(", {} {} %{n}", types[n], marks[n])));
    let stores = String::from_iter(
        (0..11).map(|n| format!("%p{n} = getelementptr i64, ptr %out, i64 {n}  store {} %{n}, ptr %p{n}\n", types[n])),
    );
    let module = session().add(format!("define void @f(ptr %out{parameters}) {{ entry: {stores} ret void }}")).unwrap();
    type All = extern "C" fn(*mut u64, bool, i8, u8, i16, u16, i32, usize, f32, f64, Option<NonNull<u8>>, Nullary);
    extern "C" fn callback() -> i32 {
        0
    }
    let (mut out, callback) = ([0; 11], callback as Nullary);
    let f = module.function::<All>("f").unwrap();
    unsafe { f.call(out.as_mut_ptr(), true, -2, 253, -4, 65_000, -6, 1 << 40, 0.5, -0.25, None, callback) };
    let floats = (0.5f32.to_bits().into(), (-0.25f64).to_bits());
    assert_eq!(
        out,
        [1, 0xfe, 253, 0xfffc, 65_000, 0xffff_fffa, 1 << 40, floats.0, floats.1, 0, callback as usize as u64]
    );
}

#[test]
fn a_narrow_result_has_only_its_own_bits() {
    let ir = "define i1 @bit(i32 %x) { %y = trunc i32 %x to i1  ret i1 %y }
              define i8 @byte(i32 %x) { %y = trunc i32 %x to i8  ret i8 %y }";
    let module = session().add(ir).unwrap();
    let bit = module.function::<extern "C" fn(u32) -> bool>("bit").unwrap();
    assert_eq!([0xfe, 0xff].map(|x| u8::from(unsafe { bit.call(x) })), [0, 1]);
    assert_eq!(i32::from(unsafe { module.function::<extern "C" fn(u32) -> i8>("byte").unwrap().call(0x1ff) }), -1);
}

#[test]
fn a_function_is_given_only_for_a_type_that_can_call_it() {
    fn suits<F: Signature>(head: &str) -> bool {
        let module = session().add(format!("define {head} {{ unreachable }}")).unwrap();
        let failure = kind_of(module.function::<F>("f"));
        assert!(matches!(failure, None | Some(ErrorKind::InvalidArgument)));
        failure.is_none()
    }
    assert!(suits::<unsafe extern "C" fn()>("void @f()"));
    assert!(suits::<extern "C" fn(u32, *const f64) -> f64>("noundef double @f(i32 signext, ptr noalias align 8)"));
    assert!(suits::<extern "C" fn(i8, u8, i8) -> u16>("signext i16 @f(i8 signext, i8 zeroext, i8)"));
    for head in [
        "i32 @f()",
        "i32 @f(i8, i8)",
        "i32 @f(i8, ...)",
        "void @f(i8)",
        "float @f(i8)",
        "i32 @f(i80)",
        "i32 @f(i8 zeroext)",
        "i32 @f({ i8 })",
        "<2 x i32> @f(i8)",
        "fastcc i32 @f(i8)",
    ] {
        assert!(!suits::<extern "C" fn(i8) -> i32>(head), "{head}");
    }
    assert!(!suits::<extern "C" fn(*mut u8)>("void @f(ptr byval([4 x i64]))"));

    let module = session().add("@v = global i32 0  define double @f(double %x) { ret double %x }").unwrap();
    assert_eq!(kind_of(module.function::<Nullary>("v")), Some(ErrorKind::InvalidArgument));
    let message = module.function::<extern "C" fn(u8) -> i32>("f").unwrap_err().to_string();
    assert_eq!(message, "'f' has the type 'double (double)', and cannot be called as 'i32 (i8 zeroext)'");
}

#[test]
fn errors_say_what_is_wrong_and_the_session_goes_on() {
    let session = session();
    let named = session.add_with("define i32 @f() { ret i64 1 }", &ModuleOptions::new().name("mine")).unwrap_err();
    assert!(named.kind() == ErrorKind::InvalidIr && named.to_string().contains("'mine'"), "{named}");
    let module = session.add(successor("f", "absent")).unwrap();
    let undefined = module.address("f").unwrap_err();
    assert_eq!(
        (undefined.kind(), Vec::from_iter(undefined.symbols())),
        (ErrorKind::UndefinedSymbol, vec![&b"absent"[..]])
    );
    assert_eq!(kind_of(module.address("g")), Some(ErrorKind::SymbolNotFound));
    assert_eq!(kind_of(module.address("f\0")), Some(ErrorKind::InvalidArgument));
    assert_eq!(kind_of(session.add("@f = global i8 0")), Some(ErrorKind::DuplicateSymbol));
    assert_eq!(kind_of(module.replace("define i32 @f() { ret i32 0 }")), Some(ErrorKind::InvalidArgument));
    let stranger = self::session();
    assert_eq!(
        kind_of(session.main_library().set_link_order(&[stranger.main_library()])),
        Some(ErrorKind::InvalidArgument)
    );
    assert_eq!(
        kind_of(Session::with_options(&SessionOptions::new().tier_thresholds(0, 1))),
        Some(ErrorKind::InvalidArgument)
    );

    let _absent = session.add("define i32 @absent() { ret i32 1 }").unwrap();
    assert_eq!(call(&module, "f"), 2);
}

#[test]
fn what_needs_llvm_says_how_to_get_it() {
    let llvm = ModuleOptions::new().compiler(Compiler::Llvm);
    let error = session().add_with("define void @f() { ret void }", &llvm).unwrap_err();
    assert!(error.kind() == ErrorKind::NoLlvm && error.to_string().contains("JITNEY_LLVM_BACKEND"), "{error}");
    assert_eq!(kind_of(jitney::llvm_version()), Some(ErrorKind::NoLlvm));
}

#[test]
fn the_process_is_searched_unless_that_is_turned_off() {
    let ir = successor("f", "getpid");
    assert_eq!(call(&session().add(&ir).unwrap(), "f"), std::process::id() as i32 + 1);
    let closed = Session::with_options(&SessionOptions::new().process_symbols(false)).unwrap();
    assert_eq!(kind_of(closed.add(&ir).unwrap().address("f")), Some(ErrorKind::UndefinedSymbol));
}

#[test]
fn modules_go_in_any_order_and_stay_while_they_are_needed() {
    let mut random = fastrand::Rng::with_seed(1);
    let session = session();
    for _ in 0..50 {
        // A tree, in which each calls an earlier one.
        let mut live = vec![(session.add("define i32 @f0() { ret i32 0 }").unwrap(), "f0".to_owned(), 0)];
        for n in 1..8 {
            let (_, callee, depth) = &live[random.usize(..n)];
            let name = format!("f{n}");
            live.push((session.add(successor(&name, callee)).unwrap(), name, depth + 1));
        }
        random.shuffle(&mut live);
        while !live.is_empty() {
            live.iter().for_each(|(module, name, depth)| assert_eq!(call(module, name), *depth));
            live.pop();
        }
        assert_eq!((session.statistics().modules, session.statistics().code_bytes), (0, 0));
    }
}

#[test]
fn modules_that_need_each_other_go_together() {
    let session = session();
    let first = session.add(successor("a", "d") + "define i32 @b() { ret i32 1 }").unwrap();
    let second = session.add(successor("c", "b") + "define i32 @d() { ret i32 2 }").unwrap();
    assert_eq!(call(&first, "a"), 3);
    drop(first);
    assert_eq!((call(&second, "c"), session.statistics().modules), (2, 2));
    drop(second);
    assert_eq!((session.statistics().modules, session.statistics().code_bytes), (0, 0));
}

#[test]
fn a_function_outlasts_the_module_whose_definition_has_won() {
    for linkage in ["weak", "linkonce_odr"] {
        for is_linked_first in [false, true] {
            let (session, ir) = (session(), format!("define {linkage} i32 @f() {{ ret i32 42 }}"));
            let winner = session.add(&ir).unwrap();
            is_linked_first.then(|| call(&winner, "f"));
            let loser = session.add(&ir).unwrap();
            let f = loser.function::<Nullary>("f").unwrap();
            assert_eq!((f.address(), f.address()), (winner.address("f").unwrap(), loser.address("f").unwrap()));
            let bytes = session.statistics().code_bytes;
            drop(winner);
            assert_eq!((session.statistics().code_bytes, unsafe { f.call() }), (bytes, 42));
            drop(loser);
            assert_eq!((session.statistics().modules, session.statistics().code_bytes), (0, 0));
        }
    }
}

#[test]
fn no_code_runs_unasked_until_that_is_allowed() {
    static RUNS: AtomicI32 = AtomicI32::new(0);
    let folder = scratch("constructors");
    std::fs::write(folder.join("head.h"), "extern int runs; static int g(void) { return 42; }").unwrap();
    let sources = [
        "__attribute__((constructor)) static void run(void) { runs++; } int f(void) { return g(); }",
        "__attribute__((destructor)) static void run(void) { runs++; } int f(void) { return g(); }",
        "static void *pick(void) { runs++; return g; } int f(void) __attribute__((ifunc(\"pick\")));",
    ];
    let add_and_call = |options: &SessionOptions, file: &str| {
        let session = Session::with_options(options)?;
        session.main_library().define_address("runs", RUNS.as_ptr().cast())?;
        session.add(&folder.join(file))?.function::<Nullary>("f").map(|f| unsafe { f.call() })
    };
    let allowed = unsafe { SessionOptions::new().allow_constructors() };
    for source in sources {
        std::fs::write(folder.join("f.c"), source).unwrap();
        shell(&folder, "gcc -include head.h -fPIC -c f.c; clang-22 -include head.h -fPIC -c -emit-llvm f.c");
        for file in if source.contains("ifunc") { &["f.o"][..] } else { &["f.o", "f.bc"] } {
            assert_eq!(kind_of(add_and_call(&SessionOptions::new(), file)), Some(ErrorKind::Unsupported));
            assert_eq!(RUNS.load(Ordering::Relaxed), 0);
            assert_eq!(add_and_call(&allowed, file).unwrap(), 42);
            assert_eq!(RUNS.swap(0, Ordering::Relaxed), 1);
        }
    }
    shell(
        &folder,
        "echo 'int f(void) { return 42; }' | gcc -shared -fPIC -xc - -o f.so; echo 'INPUT(f.so)' > script.so",
    );
    for file in ["f.so", "script.so"] {
        assert_eq!(kind_of(add_and_call(&SessionOptions::new(), file)), Some(ErrorKind::Unsupported));
        assert_eq!(add_and_call(&allowed, file).unwrap(), 42);
    }
}

#[test]
fn threads_add_call_and_drop_at_once() {
    let session = session();
    let base = session.add("define i32 @base() { ret i32 1 }").unwrap();
    let (ir, private) = (successor("f", "base"), ModuleOptions::new().private(true));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(call(&session.add_with(&ir, &private).unwrap(), "f"), 2)));
        }
    });
    drop(base);
    assert_eq!(session.statistics().modules, 0);
}

#[test]
fn a_second_session_finds_code_and_types_in_the_cache() {
    let options = SessionOptions::new().cache(scratch("cache").join("entries"));
    for hits in [0, 1] {
        let session = Session::with_options(&options).unwrap();
        let module = session.add("define i32 @f() { ret i32 42 }").unwrap();
        assert_eq!(kind_of(module.function::<extern "C" fn()>("f")), Some(ErrorKind::InvalidArgument));
        assert_eq!(call(&module, "f"), 42);
        assert_eq!((session.statistics().cache_hits, session.statistics().cache_misses), (hits, 1 - hits));
    }
}
