//! What is said about a run, most of it at the end, and what that makes of the exit status.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};

use super::expectations::Expectations;
use crate::compile::{is_bitcode, is_ir};
use crate::engine::{AllocatorKind, Diagnostic, Figures, HostContext, Leak, live_objects};
use crate::error::{Named, Result};
use crate::memory::Segment;
use crate::os::{self, lock};
use crate::session::{Session, Statistic};
use crate::tier::{Runtime, StuckFunctions};
use crate::timing::Phase;

/// Which optional ones are made.
#[derive(Clone, Copy)]
pub struct Reports {
    /// Where each object and symbol goes.
    pub link_map: bool,
    /// Time and memory.
    pub statistics: bool,
    /// A kernel's error is followed by its code.
    pub error_codes: bool,
    /// Errors are compared with those that text IR expects.
    pub verifies_diagnostics: bool,
}

pub struct Epilogue {
    session: Weak<Session>,
    stuck: StuckFunctions,
    reports: Reports,
    allocator: AllocatorKind,
    expectations: Mutex<Expectations>,
    has_failed: AtomicBool,
    /// Jitney itself has failed, so the program did not get to its end.
    is_cut_short: AtomicBool,
}

impl Epilogue {
    pub fn new(runtime: &Runtime, reports: Reports, allocator: AllocatorKind) -> Epilogue {
        let (expectations, has_failed, is_cut_short) = Default::default();
        Epilogue {
            session: runtime.downgrade(),
            stuck: runtime.stuck_functions(),
            reports,
            allocator,
            expectations,
            has_failed,
            is_cut_short,
        }
    }

    pub fn expect_from(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let is_text = || is_ir(bytes) && !is_bitcode(bytes);
        if self.reports.verifies_diagnostics && is_text() {
            lock(&self.expectations).read(path, &String::from_utf8_lossy(bytes))
        } else {
            Ok(())
        }
    }

    /// Prints a kernel's error, unless it was expected.
    pub fn report(&self, error: &Diagnostic) {
        let file = Path::new(OsStr::from_bytes(error.file.to_bytes()));
        if !lock(&self.expectations).meet(file, error.line, &error.message.to_string_lossy()) {
            let code = if self.reports.error_codes { format!(" (code {})", error.code) } else { String::new() };
            self.fail(format!("{error}{code}"));
        }
    }

    /// Turns a failure that was expected into success.
    pub fn accept_expected_failure(&self, outcome: Result<i32>) -> Result<i32> {
        self.is_cut_short.store(outcome.is_err(), Ordering::Relaxed);
        match outcome {
            Err(failure) if lock(&self.expectations).meet_failure(&failure) => Ok(0),
            outcome => outcome,
        }
    }

    fn fail(&self, message: String) {
        self.has_failed.store(true, Ordering::Relaxed);
        say(message);
    }

    /// `host` is there if the program ran in this process.
    pub fn finish(&self, status: i32, host: Option<&HostContext>) -> i32 {
        for message in lock(&self.expectations).unmet() {
            self.fail(message);
        }
        if let Some(host) = host {
            if !self.is_cut_short.load(Ordering::Relaxed) {
                self.report_memory(host);
            }
            if let Some(text) = self.statistics() {
                say(text.trim_end().to_owned());
            }
        }
        if status == 0 && self.has_failed.load(Ordering::Relaxed) { 1 } else { status }
    }

    fn report_memory(&self, host: &HostContext) {
        let Figures { allocations, allocated_bytes, live_blocks, live_bytes, peak_bytes } = host.figures();
        if self.allocator == AllocatorKind::Profiled {
            say(format!(
                "jitney: allocations: {allocations} ({allocated_bytes} bytes), freed: {}, live: {live_blocks} \
                 ({live_bytes} bytes), peak: {peak_bytes} bytes",
                allocations - live_blocks
            ));
        }
        for Leak { size, function } in
            if self.allocator == AllocatorKind::LeakCheck { host.leaks() } else { Vec::new() }
        {
            let maker = function.map_or_else(|| "a library".to_owned(), |name| Named(&name).to_string());
            self.fail(format!("jitney: leak of {size} bytes, allocated by {maker}"));
        }
        for (name, count) in live_objects::alive() {
            say(format!("jitney: still alive at exit: {count} {name}"));
        }
    }

    /// The table of time and memory, if it is wanted.
    pub fn statistics(&self) -> Option<String> {
        let session = self.session.upgrade().filter(|_| self.reports.statistics)?;
        let time = |phase: Phase| {
            let milliseconds = session.statistic(Statistic::Nanoseconds(phase)) as f64 / 1e6;
            format!("  {:<22}{milliseconds:12.3} ms\n", phase.activity())
        };
        let figures = [
            ("code", session.statistic(Statistic::Bytes(Segment::Code)), " bytes"),
            ("constants", session.statistic(Statistic::Bytes(Segment::ReadOnly)), " bytes"),
            ("variables", session.statistic(Statistic::Bytes(Segment::Data)), " bytes"),
            ("peak resident", os::peak_resident_size(), " bytes"),
            ("modules", session.statistic(Statistic::Modules), ""),
            ("baseline compilations", session.statistic(Statistic::BaselineModules), ""),
            ("cache hits", session.statistic(Statistic::CacheHits), ""),
            ("cache misses", session.statistic(Statistic::CacheMisses), ""),
        ];
        let figures = figures.map(|(name, value, unit)| format!("  {name:<22}{value:12}{unit}\n"));
        let fallbacks = (0..).map_while(|index| session.driver().baseline_counts().fallback_reason(index));
        let fallbacks =
            fallbacks.map(|(why, count)| format!("  {:<22}{count:12} for {}\n", "left to LLVM", why.to_string_lossy()));
        let stuck = (0..self.stuck.count()).filter_map(|index| self.stuck.get(index)).map(|(name, reason)| {
            format!("  {:<22}{}: {}\n", "hot but stuck", Named(name.to_bytes()), reason.to_string_lossy())
        });
        Some(
            ["jitney: statistics\n".to_owned()]
                .into_iter()
                .chain(Phase::ALL.map(time))
                .chain(figures)
                .chain(fallbacks)
                .chain(stuck)
                .collect(),
        )
    }
}

/// One write, so that threads do not mix their lines, and no panic if the program has closed standard error.
fn say(mut line: String) {
    line.push('\n');
    std::io::stderr().write_all(line.as_bytes()).ok();
}
