//! The options of the libraries that stand in for LLVM's JITs. Their hosts know nothing of Jitney, so the options come
//! from the environment, where `jitney exec` puts its own.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, OnceLock};

use crate::compile::CompilerKind;
use crate::compile::cache::{Folder, Store};
use crate::error::{Quoted, Result, error};
use crate::memory::Segment;
use crate::os;
use crate::session::{Listener, Loaded, Session, SessionOptions};
use crate::statistics::{self, Figure};
use crate::tier::{Thresholds, TierOptions};

/// The names of the variables, each after its option of `jitney run`.
#[allow(missing_docs)]
pub mod variable {
    pub const COMPILER: &str = "JITNEY_COMPILER";
    pub const TIER_THRESHOLD: &str = "JITNEY_TIER_THRESHOLD";
    pub const NO_BACKGROUND: &str = "JITNEY_NO_BACKGROUND";
    pub const CACHE_DIR: &str = "JITNEY_CACHE_DIR";
    pub const CACHE_SIZE: &str = "JITNEY_CACHE_SIZE";
    pub const GDB: &str = "JITNEY_GDB";
    pub const PERF_MAP: &str = "JITNEY_PERF_MAP";
    pub const JITDUMP: &str = "JITNEY_JITDUMP";
}

/// What the variables say.
pub struct Settings {
    /// `None` leaves it to the library.
    pub compiler: Option<CompilerKind>,
    tier_threshold: Option<u64>,
    uses_thread: bool,
    cache: Option<Arc<dyn Store>>,
    uses_gdb: bool,
    writes_perf_map: bool,
    jitdump_folder: Option<CString>,
}

/// A number, perhaps followed by K, M or G.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let units = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20), (['G', 'g'], 1 << 30)];
    let scaled = units.into_iter().find_map(|(letters, unit)| Some((text.strip_suffix(letters)?, unit)));
    let (digits, unit) = scaled.unwrap_or((text, 1));
    digits.parse::<u64>().ok().and_then(|count| count.checked_mul(unit)).ok_or("write a size such as 4096, 64K or 2G")
}

fn value_of(name: &str) -> Option<OsString> {
    os::trusted_variable(name).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = value_of(name) else { return Ok(None) };
    let complaint = || error!(InvalidArgument, "{name} is {}, but must be {expected}", Quoted(value.as_bytes()));
    value.to_str().and_then(parse).map(Some).ok_or_else(complaint)
}

impl Settings {
    /// The first call that succeeds reads them. It also starts the statistics, so that a process which merely inherits
    /// the library says nothing.
    pub fn of_process() -> Result<&'static Settings> {
        static SETTINGS: OnceLock<Settings> = OnceLock::new();
        if let Some(settings) = SETTINGS.get() {
            return Ok(settings);
        }
        statistics::begin();
        let settings = Settings::read()?;
        Ok(SETTINGS.get_or_init(|| settings))
    }

    fn read() -> Result<Settings> {
        let is_on = |name| value_of(name).is_some_and(|value| value != "0");
        let compiler = |text: &str| match text {
            "tiered" => Some(CompilerKind::Tiered),
            "baseline" => Some(CompilerKind::Baseline),
            "llvm" => Some(CompilerKind::Llvm),
            _ => None,
        };
        let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
        let forbids_baseline = value_of("JITNEY_BASELINE").is_some_and(|value| value == "0");
        let capacity = parsed(variable::CACHE_SIZE, "a size such as 64M", |text| parse_size(text).ok())?;
        let open = |path: OsString| Folder::open(path.as_ref(), capacity.unwrap_or(Folder::DEFAULT_CAPACITY));
        Ok(Settings {
            compiler: parsed(variable::COMPILER, "tiered, baseline or llvm", compiler)?
                .or(forbids_baseline.then_some(CompilerKind::Llvm)),
            tier_threshold: parsed(variable::TIER_THRESHOLD, "a count from 1 on", count)?,
            uses_thread: !is_on(variable::NO_BACKGROUND),
            cache: value_of(variable::CACHE_DIR).map(open).transpose()?.map(|folder| Arc::new(folder) as _),
            uses_gdb: is_on(variable::GDB),
            writes_perf_map: is_on(variable::PERF_MAP),
            jitdump_folder: value_of(variable::JITDUMP).and_then(|folder| CString::new(folder.into_vec()).ok()),
        })
    }

    /// The defaults, with the cache and the tools that are asked for.
    pub fn session_options(&self) -> SessionOptions {
        SessionOptions {
            cache: self.cache.clone(),
            uses_gdb: self.uses_gdb,
            writes_perf_map: self.writes_perf_map,
            jitdump_folder: self.jitdump_folder.clone(),
            ..SessionOptions::default()
        }
    }

    /// The defaults, with the threshold that is asked for.
    pub fn tier_options(&self) -> TierOptions {
        let thresholds = self.tier_threshold.map(|count| Thresholds { calls: count, iterations: count });
        TierOptions { thresholds, uses_thread: self.uses_thread, ..TierOptions::default() }
    }

    /// Has the statistics count what a session links.
    pub fn watch(&self, session: &Session) {
        if statistics::begin() {
            session.add_listener(Arc::new(LinkCounter));
        }
    }
}

struct LinkCounter;

impl Listener for LinkCounter {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let code = &loaded.segments[Segment::Code];
        statistics::add(Figure::Linked, 1);
        statistics::add(Figure::CodeBytes, code.end - code.start);
        Ok(())
    }
}
