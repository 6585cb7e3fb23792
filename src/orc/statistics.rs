//! The summary that `JITNEY_STATS=1` asks for: totals over all JITs of the process.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Instant;

use jitney::compile::baseline::Refusal;
use jitney::error::Result;
use jitney::memory::Segment;
use jitney::os::lock;
use jitney::session::{Listener, Loaded, Session};

static COMPILED: AtomicU64 = AtomicU64::new(0);
static COMPILE_NANOSECONDS: AtomicU64 = AtomicU64::new(0);
static LINKED: AtomicU64 = AtomicU64::new(0);
static BASELINE: AtomicU64 = AtomicU64::new(0);
/// How many modules the baseline compiler left to LLVM, by the construct.
static FALLBACKS: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
static CODE_BYTES: AtomicU64 = AtomicU64::new(0);

/// Settled when the first JIT is made, so that processes that merely inherit the library say nothing.
static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
    let is_wanted = std::env::var_os("JITNEY_STATS").is_some_and(|value| !value.is_empty() && value != "0");
    // SAFETY: it is a plain function of a library that is never unloaded.
    is_wanted && unsafe { libc::atexit(print) } == 0
});

extern "C" fn print() {
    let [compiled, linked, bytes, baseline] = [&COMPILED, &LINKED, &CODE_BYTES, &BASELINE].map(|it| it.load(Relaxed));
    let milliseconds = COMPILE_NANOSECONDS.load(Relaxed) as f64 / 1e6;
    let mut line = format!(
        "jitney: {compiled} modules compiled, {linked} linked, {baseline} by the baseline compiler, \
         {bytes} bytes of code, {milliseconds:.1} ms compiling\n"
    );
    line.extend(lock(&FALLBACKS).iter().map(|(reason, count)| format!("jitney: {count} left to LLVM for {reason}\n")));
    // One write, so that processes that share a log do not mix their lines.
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).ok();
}

pub fn watch(session: &Session) {
    struct Counter;
    impl Listener for Counter {
        fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
            let code = &loaded.segments[Segment::Code];
            LINKED.fetch_add(1, Relaxed);
            CODE_BYTES.fetch_add(code.end - code.start, Relaxed);
            Ok(())
        }
    }
    if *IS_WANTED {
        session.add_listener(Arc::new(Counter));
    }
}

pub fn compiling<T>(compile: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let compiled = compile();
    COMPILED.fetch_add(1, Relaxed);
    COMPILE_NANOSECONDS.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    compiled
}

pub fn count_baseline(outcome: Result<Vec<u8>, Box<Refusal>>) -> Option<Vec<u8>> {
    match outcome {
        Ok(_) => _ = BASELINE.fetch_add(1, Relaxed),
        Err(ref refusal) if *IS_WANTED => *lock(&FALLBACKS).entry(refusal.construct.clone()).or_default() += 1,
        Err(_) => {}
    }
    outcome.ok()
}
