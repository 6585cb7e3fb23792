//! The summary for a host of LLVM's APIs, which has no session to ask: totals over all its JITs.
//!
//! With `JITNEY_STATS=1` a process adds them up, and prints them as it exits. `jitney exec --stats` wants one summary
//! for many processes, which may be killed or have their output taken. It names a *log* in `JITNEY_STATS_LOG`, to which
//! each appends a record for each event: a kind, a space, an amount, a space, any text, and a zero byte.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};
use std::time::Instant;

use indexmap::{IndexMap, IndexSet};

use crate::error::Escaped;
use crate::os::{self, lock};

/// The variable that names the log.
pub const LOG: &str = "JITNEY_STATS_LOG";

/// A reason can quote the input, so without a limit the list could grow for ever.
const MOST_REASONS: usize = 256;

/// Something that is added up. Its number is its kind in the log.
#[derive(Clone, Copy)]
pub enum Figure {
    /// Processes that have come to Jitney.
    Processes,
    /// The hosts' modules, wherever their code came from.
    Modules,
    /// The time that hosts have waited for those.
    CompileNanoseconds,
    /// Modules that the baseline compiler took.
    Baseline,
    /// Modules whose object a cache had.
    Cached,
    /// Objects that were linked.
    Linked,
    /// Their code.
    CodeBytes,
    /// Pieces of hot code that were optimized.
    Pieces,
    /// The time that this took, in the background.
    OptimizerNanoseconds,
}

/// The totals. They are shown as lines for people.
#[derive(Default)]
pub struct Summary {
    figures: [AtomicU64; Figure::OptimizerNanoseconds as usize + 1],
    fallbacks: Mutex<IndexMap<String, u64>>,
}

struct Recorder {
    log: Option<PathBuf>,
    /// What has not gone to a log, as when the process has outlived that or become another user.
    own: Summary,
}

/// Empty until [`begin`], so that Jitney's own API records nothing.
static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();

/// Starts recording if the environment asks for that, and says whether it does.
pub fn begin() -> bool {
    let mut is_first = false;
    let recorder = RECORDER.get_or_init(|| {
        is_first = true;
        let log = os::trusted_variable(LOG).filter(|path| !path.is_empty()).map(PathBuf::from);
        let is_wanted = log.is_some() || std::env::var_os("JITNEY_STATS").is_some_and(|it| !it.is_empty() && it != "0");
        is_wanted.then(|| Recorder { log, own: Summary::default() })
    });
    if is_first {
        add(Figure::Processes, 1);
    }
    recorder.is_some()
}

/// Adds to a figure.
pub fn add(figure: Figure, amount: u64) {
    if let Some(Some(recorder)) = RECORDER.get() {
        recorder.record(&format!("{} {amount} ", figure as usize));
    }
}

/// Counts a module of the host's, and the time that it takes to get its code.
pub fn compiling<T>(compile: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let compiled = compile();
    add(Figure::Modules, 1);
    add(Figure::CompileNanoseconds, start.elapsed().as_nanos() as u64);
    compiled
}

/// Counts a module that the baseline compiler has refused, at least in part.
pub fn refused(construct: &str) {
    if let Some(Some(recorder)) = RECORDER.get() {
        recorder.record(&format!("fallback 1 {}", Escaped(construct.as_bytes())));
    }
}

/// Counts a JIT that stays LLVM's. The reason follows the word "for".
pub fn left_to_llvm(reason: &str) {
    begin();
    refused(reason);
}

impl Recorder {
    fn record(&self, record: &str) {
        static PRINTING: Once = Once::new();
        if self.log.as_ref().is_none_or(|log| append(log, record).is_err()) {
            self.own.take_in(record.as_bytes());
            // SAFETY: it is a plain function of a library that is never unloaded.
            PRINTING.call_once(|| _ = unsafe { libc::atexit(print_own) });
        }
    }
}

/// The log is opened each time, since a host may close descriptors that it does not know.
fn append(log: &Path, record: &str) -> std::io::Result<()> {
    let file = File::options().append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(log)?;
    os::append(&file, &[record.as_bytes(), b"\0"].concat())
}

extern "C" fn print_own() {
    if let Some(Some(recorder)) = RECORDER.get() {
        // One write, so that processes that share standard error do not mix their lines.
        std::io::stderr().write_all(recorder.own.to_string().as_bytes()).ok();
    }
}

/// Its kind, its amount and its text.
fn parse(record: &[u8]) -> Option<(&str, u64, &[u8])> {
    let mut fields = record.splitn(3, |&byte| byte == b' ');
    let kind = std::str::from_utf8(fields.next()?).ok()?;
    let amount = std::str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    Some((kind, amount, fields.next()?))
}

/// The programs and libraries that the processes of a log had loaded.
pub fn loaded_files(log: &[u8]) -> IndexSet<&Path> {
    let files = log.split(|&byte| byte == 0).filter_map(parse).filter(|&(kind, ..)| kind == "file");
    files.map(|(.., path)| Path::new(OsStr::from_bytes(path))).collect()
}

impl Summary {
    /// Adds up a log. What is no record is passed over.
    pub fn of_log(log: &[u8]) -> Summary {
        let summary = Summary::default();
        log.split(|&byte| byte == 0).for_each(|record| summary.take_in(record));
        summary
    }

    /// One of the totals.
    pub fn get(&self, figure: Figure) -> u64 {
        self.figures[figure as usize].load(Relaxed)
    }

    fn take_in(&self, record: &[u8]) {
        let Some((kind, amount, text)) = parse(record) else { return };
        if kind == "fallback" {
            let (mut fallbacks, reason) = (lock(&self.fallbacks), String::from_utf8_lossy(text));
            let has_room = fallbacks.len() < MOST_REASONS || fallbacks.contains_key(&*reason);
            let count = fallbacks.entry(if has_room { reason.into() } else { "other reasons".into() }).or_default();
            *count = count.saturating_add(amount);
        } else if let Some(total) = kind.parse().ok().and_then(|index: usize| self.figures.get(index)) {
            total.fetch_add(amount, Relaxed);
        }
    }
}

impl Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Figure::*;
        let [modules, baseline, cached, linked, bytes, pieces] =
            [Modules, Baseline, Cached, Linked, CodeBytes, Pieces].map(|figure| self.get(figure));
        let [compiling, optimizing] = [CompileNanoseconds, OptimizerNanoseconds].map(|it| self.get(it) as f64 / 1e6);
        let by_llvm = modules.saturating_sub(baseline).saturating_sub(cached);
        writeln!(
            formatter,
            "jitney: {modules} modules compiled, {linked} linked, {baseline} by the baseline compiler, \
             {by_llvm} by LLVM, {cached} from a cache, {bytes} bytes of code, {compiling:.1} ms compiling"
        )?;
        if pieces > 0 {
            writeln!(formatter, "jitney: {pieces} pieces of hot code optimized, {optimizing:.1} ms in the background")?;
        }
        let fallbacks = lock(&self.fallbacks);
        fallbacks
            .iter()
            .try_for_each(|(reason, count)| writeln!(formatter, "jitney: {count} left to LLVM for {reason}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_added_up_and_damage_is_passed_over() {
        let log = b"1 2 |1 3 |3 4 |2 1500000 |fallback 1 a b|file 1 /a b\n|fallback 1 a b|99 1 |junk|1 x |1";
        let log = &log.map(|byte| if byte == b'|' { 0 } else { byte });
        assert_eq!(
            Summary::of_log(log).to_string(),
            "jitney: 5 modules compiled, 0 linked, 4 by the baseline compiler, 1 by LLVM, 0 from a cache, \
             0 bytes of code, 1.5 ms compiling\njitney: 2 left to LLVM for a b\n"
        );
        assert_eq!(Vec::from_iter(loaded_files(log)), [Path::new("/a b\n")]);
    }

    #[test]
    fn reasons_past_the_limit_are_counted_together() {
        let log: String = (0..MOST_REASONS + 2).map(|number| format!("fallback 1 reason {number}\0")).collect();
        assert!(Summary::of_log(log.as_bytes()).to_string().ends_with("jitney: 2 left to LLVM for other reasons\n"));
    }
}
