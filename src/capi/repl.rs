//! A library in which names can be defined again.

use super::arguments::required;
use super::error::{guard, jitney_error};
use super::library::jitney_library;

/// Makes a library a REPL's. From now on, each module of IR that is added to it, and is not private, is an *input*: it is
/// linked and constructed at once, or else the call fails and nothing has changed.
///
/// An input may define a name that an earlier input has. A function of the same signature, or the value of a plain
/// variable of the same type, then takes the old one's place for old code too. Otherwise old code keeps the old one.
/// An input may also call a function that nothing defines yet; if the call comes first, it goes to the
/// `jitney_lazy_failure_handler`. Removing an input brings back the definitions before it.
///
/// Each name keeps `undo_depth` earlier definitions. An input that has none left is removed once every `jitney_caller` has
/// quiesced, and stays if there is none. A handle of an input lasts until it is passed to `jitney_module_remove`, even if
/// its module has gone, so ask for one only where that will happen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_allow_redefinition(
    library: *mut jitney_library,
    undo_depth: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(library, "library") }.and_then(|it| it.session().allow_redefinition(it.id, undo_depth)))
}

/// Removes the last input that such a library still has, whose code no thread may be running. Its names mean again what
/// they did, and a variable that it gave a new value gets back the one that it had. Fails, changing nothing, if there is no
/// input or an earlier definition has not been kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_undo(library: *mut jitney_library) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(library, "library") }.and_then(|it| it.session().undo(it.id)).map(drop))
}
