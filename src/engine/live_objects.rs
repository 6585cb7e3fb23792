//! Counts the objects that the C API has given away and not got back, once someone has asked for that.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use crate::os::lock;

static COUNTS: OnceLock<Mutex<BTreeMap<&str, i64>>> = OnceLock::new();

/// Starts counting, for the whole process.
pub fn start_counting() {
    COUNTS.get_or_init(Mutex::default);
}

/// Records that one more, or one fewer, of a type is alive.
pub fn count<T>(change: i64) {
    if let Some(counts) = COUNTS.get() {
        *lock(counts).entry(std::any::type_name::<T>()).or_default() += change;
    }
}

/// The name of each type that has live objects, and their number.
pub fn alive() -> Vec<(&'static str, i64)> {
    let counts = COUNTS.get().map(|counts| lock(counts).clone()).unwrap_or_default();
    let alive = counts.into_iter().filter(|(_, count)| *count > 0);
    alive.map(|(path, count)| (path.rsplit(':').next().unwrap_or(path), count)).collect()
}
