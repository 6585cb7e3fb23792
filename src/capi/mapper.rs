//! Memory that the host maps for a session.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use super::arguments::{null, required_mut};
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::memory_manager::jitney_protection;
use super::options::jitney_session_options;
use crate::error::Result;
use crate::executor::protection_bits;
use crate::os::Protection;
use crate::session::Mapper;

/// Gives the address of `size` bytes of writable pages, or returns an error from `jitney_error_new`.
pub type jitney_map_function =
    Option<unsafe extern "C" fn(user_data: *mut c_void, size: u64, address: *mut u64) -> *mut jitney_error>;

/// Changes the protection of some of those pages, or returns an error from `jitney_error_new`.
pub type jitney_protect_function = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        address: u64,
        size: u64,
        protection: jitney_protection,
    ) -> *mut jitney_error,
>;

/// Takes back what one call mapped.
pub type jitney_unmap_function = Option<unsafe extern "C" fn(user_data: *mut c_void, address: u64, size: u64)>;

struct HostMapper {
    map: unsafe extern "C" fn(*mut c_void, u64, *mut u64) -> *mut jitney_error,
    protect: unsafe extern "C" fn(*mut c_void, u64, u64, jitney_protection) -> *mut jitney_error,
    unmap: unsafe extern "C" fn(*mut c_void, u64, u64),
    data: UserData,
}

// SAFETY: the API's contract.
unsafe impl Mapper for HostMapper {
    fn map(&self, size: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the API's contract.
        unsafe { from_host((self.map)(self.data.get(), size, &mut address)) }.map(|()| address)
    }

    fn protect(&self, Range { start, end }: Range<u64>, protection: Protection) -> Result<()> {
        // SAFETY: the API's contract.
        unsafe { from_host((self.protect)(self.data.get(), start, end - start, protection_bits(protection).into())) }
    }

    fn unmap(&self, Range { start, end }: Range<u64>) {
        // SAFETY: the API's contract.
        unsafe { (self.unmap)(self.data.get(), start, end.wrapping_sub(start)) };
    }
}

/// Has the host map the memory of a session in this process, once for each module. Jitney then cannot choose where code
/// goes, so objects should be built with `-fPIC`. The functions may run on several threads at once. On success
/// `user_data` is passed to `destructor`, unless that is NULL, when the options and their sessions no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_memory_mapper(
    options: *mut jitney_session_options,
    map: jitney_map_function,
    protect: jitney_protect_function,
    unmap: jitney_unmap_function,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let options = unsafe { required_mut(options, "options") }?;
        let map = map.ok_or_else(|| null("map"))?;
        let protect = protect.ok_or_else(|| null("protect"))?;
        let unmap = unmap.ok_or_else(|| null("unmap"))?;
        options.keep_to_hosts_threads();
        options.0.mapper =
            Some(Arc::new(HostMapper { map, protect, unmap, data: UserData::owned(user_data, destructor) }));
        Ok(())
    })
}
