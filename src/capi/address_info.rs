use std::ffi::{CString, c_char};

use super::arguments::{give, output, required, take_back};
use super::error::{guard, jitney_error};
use super::module::jitney_module;
use super::session::jitney_session;
use crate::session::AddressInfo;

/// What was at an address. Its strings are copies, valid until it is freed.
pub struct jitney_address_info {
    symbol: Option<CString>,
    offset: u64,
    module: *mut jitney_module,
    module_name: Option<CString>,
}

/// Finds the module, and the function or variable, local or not, that an address lies in. The session needs
/// `jitney_session_options_set_address_index`. Fails with `JITNEY_ERROR_SYMBOL_NOT_FOUND` if no module holds the
/// address. The caller frees the result. This locks and allocates, so it is not for signal handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_describe_address(
    session: *mut jitney_session,
    address: u64,
    out: *mut *mut jitney_address_info,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (handle, out) = unsafe { (required(session, "session")?, output(out, "out")?) };
        let AddressInfo { symbol, offset, library, module, module_name } = handle.session.describe_address(address)?;
        let module_name = module_name.and_then(|name| CString::new(name).ok());
        out.write(give(jitney_address_info {
            symbol,
            offset,
            module: handle.module_handle(library, module),
            module_name,
        }));
        Ok(())
    })
}

/// The symbol's name. NULL if the address is in none, as in a stub or a string literal, and for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_address_info_symbol(info: *const jitney_address_info) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { info.as_ref() }.and_then(|info| info.symbol.as_ref()).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The address's distance from the symbol, or with none from the start of the object's code, constants or data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_address_info_offset(info: *const jitney_address_info) -> u64 {
    // SAFETY: the API's contract.
    unsafe { info.as_ref() }.map_or(0, |info| info.offset)
}

/// The module, which the session owns. NULL if it had been removed, and only its shared definitions were left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_address_info_module(info: *const jitney_address_info) -> *mut jitney_module {
    // SAFETY: the API's contract.
    unsafe { info.as_ref() }.map_or(std::ptr::null_mut(), |info| info.module)
}

/// The module's name, as `jitney_event_module_name` gives it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_address_info_module_name(info: *const jitney_address_info) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { info.as_ref() }.and_then(|info| info.module_name.as_ref()).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Frees the result. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_address_info_free(info: *mut jitney_address_info) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(info) });
}
