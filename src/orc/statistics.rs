//! The summary that `JITNEY_STATS=1` asks for: totals over all JITs of the process.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use jitney::compile::BaselineCounts;
use jitney::error::Result;
use jitney::memory::Segment;
use jitney::session::{Listener, Loaded, Session};

static COMPILED: AtomicU64 = AtomicU64::new(0);
static COMPILE_NANOSECONDS: AtomicU64 = AtomicU64::new(0);
static LINKED: AtomicU64 = AtomicU64::new(0);
pub static BASELINE: LazyLock<BaselineCounts> = LazyLock::new(BaselineCounts::default);
static CODE_BYTES: AtomicU64 = AtomicU64::new(0);

/// Settled when the first JIT is made, so that processes that merely inherit the library say nothing.
static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
    let is_wanted = std::env::var_os("JITNEY_STATS").is_some_and(|value| !value.is_empty() && value != "0");
    // SAFETY: it is a plain function of a library that is never unloaded.
    is_wanted && unsafe { libc::atexit(print) } == 0
});

extern "C" fn print() {
    let [compiled, linked, bytes] = [&COMPILED, &LINKED, &CODE_BYTES].map(|it| it.load(Relaxed));
    let baseline = BASELINE.compiled();
    let milliseconds = COMPILE_NANOSECONDS.load(Relaxed) as f64 / 1e6;
    let mut line = format!(
        "jitney: {compiled} modules compiled, {linked} linked, {baseline} by the baseline compiler, \
         {bytes} bytes of code, {milliseconds:.1} ms compiling\n"
    );
    for (reason, count) in (0..).map_while(|index| BASELINE.fallback_reason(index)) {
        line += &format!("jitney: {count} left to LLVM for {}\n", reason.to_string_lossy());
    }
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
