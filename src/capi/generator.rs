use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};

use super::arguments::{null, required, string};
use super::error::{from_host, guard, jitney_error};
use super::library::jitney_library;
use crate::error::{Result, error};
use crate::executor::SymbolSource;
use crate::os::lock;
use crate::session::{Generator, GeneratorRequest, Session, SourceGenerator};

/// Frees a callback's `user_data` when Jitney has no more use for it.
pub type jitney_destructor = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Is asked for a name that `library` lacks. It may define the name, or add a module that does, or do nothing, in
/// which case the search goes on. It returns NULL, or an error that Jitney then owns and that fails the lookup.
/// It can be running on several threads at once, even for one name; if the second to define the name returns its
/// duplicate-symbol error, that is ignored. It may leave by `longjmp` or `siglongjmp`, even from a first call.
pub type jitney_generator = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        library: *mut jitney_library,
        name: *const c_char,
    ) -> *mut jitney_error,
>;

/// A host's pointer, with what frees it.
pub(super) struct UserData {
    pointer: *mut c_void,
    destructor: OnceLock<jitney_destructor>,
}

impl UserData {
    /// It stays the host's until [`UserData::own`].
    pub fn new(pointer: *mut c_void) -> UserData {
        UserData { pointer, destructor: OnceLock::new() }
    }

    pub fn owned(pointer: *mut c_void, destructor: jitney_destructor) -> UserData {
        UserData { pointer, destructor: destructor.into() }
    }

    pub fn get(&self) -> *mut c_void {
        self.pointer
    }

    pub fn own(&self, destructor: jitney_destructor) {
        self.destructor.get_or_init(|| destructor);
    }
}

// SAFETY: the API's contract lets callbacks and their destructors run on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor.take().flatten() {
            // SAFETY: the host gave this function for this pointer.
            unsafe { destructor(self.pointer) };
        }
    }
}

struct HostGenerator {
    callback: jitney_generator,
    user_data: UserData,
    /// A lookup may still be asking the generator when its library is removed.
    library: Arc<jitney_library>,
}

impl Generator for HostGenerator {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let (Some(callback), handle) = (self.callback, Arc::as_ptr(&self.library).cast_mut()) else {
            return Ok(());
        };
        // A module that was added for one name may define the next.
        for name in request.names().filter(|name| !session.defines(request.library, name)) {
            // SAFETY: the API's contract.
            unsafe { from_host(callback(self.user_data.get(), handle, name.as_ptr())) }?;
        }
        Ok(())
    }
}

/// Adds a generator, which is asked after the library's definitions, its archives and its earlier generators.
/// On success the library owns `user_data`, and passes it to `destructor`, unless that is NULL, when it goes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_generator(
    library: *mut jitney_library,
    generator: jitney_generator,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let library = unsafe { required(library, "library") }?;
        generator.ok_or_else(|| null("generator"))?;
        let kept = lock(&library.owner().libraries).get(&library.id).cloned();
        let kept = kept.ok_or_else(|| error!(InvalidArgument, "the library was removed"))?;
        let user_data = UserData::owned(user_data, destructor);
        library.session().add_generator(library.id, HostGenerator { callback: generator, user_data, library: kept })
    })
}

/// Adds a generator of the symbols of the process, libm, libstdc++ and the compiler's helper functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_process_generator(library: *mut jitney_library) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let library = unsafe { required(library, "library") }?;
        library.session().add_generator(library.id, SourceGenerator(SymbolSource::Process))
    })
}

/// Loads a shared library as `dlopen` does, and adds a generator of its symbols and those of the libraries that it
/// needs. It stays loaded until the session is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_shared_library_generator(
    library: *mut jitney_library,
    path: *const c_char,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, path) = unsafe { (required(library, "library")?, string(path, "path")?) };
        let source = SymbolSource::Library(library.session().executor().open_library(path)?);
        library.session().add_generator(library.id, SourceGenerator(source))
    })
}
