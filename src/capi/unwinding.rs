//! Who tells the unwinder about a session's code.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use super::arguments::{null, required_mut};
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::options::jitney_session_options;
use crate::error::Result;
use crate::executor::Registrar;

/// Is given the `.eh_frame` of some code, which is checked and followed by a zero word, and stays until it is withdrawn.
/// It may return an error from `jitney_error_new`, which fails the lookup.
pub type jitney_unwind_register_function = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        table: u64,
        table_size: u64,
        code: u64,
        code_size: u64,
    ) -> *mut jitney_error,
>;

/// Withdraws such a table.
pub type jitney_unwind_deregister_function = Option<unsafe extern "C" fn(user_data: *mut c_void, table: u64)>;

struct HostRegistrar(jitney_unwind_register_function, jitney_unwind_deregister_function, UserData);

impl Registrar for HostRegistrar {
    fn register(&self, table: Range<u64>, code: Range<u64>) -> Result<()> {
        let [table_size, code_size] = [&table, &code].map(|range| range.end - range.start);
        // SAFETY: the API's contract.
        self.0
            .map_or(Ok(()), |it| unsafe { from_host(it(self.2.get(), table.start, table_size, code.start, code_size)) })
    }

    fn deregister(&self, table: u64) {
        if let Some(deregister) = self.1 {
            // SAFETY: the API's contract.
            unsafe { deregister(self.2.get(), table) };
        }
    }
}

/// Sets whether Jitney tells the process's unwinder, libgcc's or LLVM's, about the code of a session in this process. It
/// does by default. If nobody does, an exception that reaches JIT code calls `std::terminate`, and a backtrace ends there.
/// A session with an executor can neither turn this off nor replace it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_unwind_registration(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        let nobody = || Arc::new(HostRegistrar(None, None, UserData::new(std::ptr::null_mut()))) as _;
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.unwind_registrar = (!enabled).then(nobody);
        Ok(())
    })
}

/// Has the host do that in Jitney's place. The functions may run on several threads at once. On success `user_data` is
/// passed to `destructor`, unless that is NULL, when the options and their sessions no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_unwind_registrar(
    options: *mut jitney_session_options,
    register_table: jitney_unwind_register_function,
    deregister_table: jitney_unwind_deregister_function,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let options = unsafe { required_mut(options, "options") }?;
        register_table.ok_or_else(|| null("register_table"))?;
        deregister_table.ok_or_else(|| null("deregister_table"))?;
        let registrar = HostRegistrar(register_table, deregister_table, UserData::owned(user_data, destructor));
        options.keep_to_hosts_threads();
        options.0.unwind_registrar = Some(Arc::new(registrar));
        Ok(())
    })
}
