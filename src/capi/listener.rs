use std::cell::OnceCell;
use std::ffi::{CString, c_char, c_void};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;

use super::arguments::{null, required};
use super::error::{guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::module::jitney_module;
use super::session::jitney_session;
use crate::error::Result;
use crate::memory::Segment;
use crate::os::lock;
use crate::session::{Listener, Loaded, Session};

/// What happened: one of the `JITNEY_EVENT_` values. Later releases may add more, which a listener must ignore.
pub type jitney_event_type = u32;

/// An object was linked, and none of its code has run. An archive has one for each member that is used.
pub const JITNEY_EVENT_LOAD: jitney_event_type = 1;
/// A loaded object's destructors have run, and its memory is about to be freed.
pub const JITNEY_EVENT_UNLOAD: jitney_event_type = 2;

/// What a listener is told. It and what is read from it last until the listener returns.
pub struct jitney_event<'a> {
    id: u64,
    summary: &'a Summary,
    load: Option<(&'a jitney_session, &'a Loaded<'a>)>,
    object: OnceCell<Vec<u8>>,
}

/// Is told of an event, on the thread that caused it, so perhaps on several at once.
pub type jitney_listener = Option<unsafe extern "C" fn(user_data: *mut c_void, event: *const jitney_event)>;

/// What an unload repeats of its load.
struct Summary {
    name: Option<CString>,
    code: Range<u64>,
}

struct HostListener {
    callback: jitney_listener,
    user_data: UserData,
    /// The address of the session's handle.
    owner: usize,
    loaded: Mutex<HashMap<u64, Summary>>,
}

impl HostListener {
    fn notify(&self, id: u64, summary: &Summary, load: Option<(&jitney_session, &Loaded)>) {
        let event = jitney_event { id, summary, load, object: OnceCell::new() };
        if let Some(callback) = self.callback {
            // SAFETY: the API's contract.
            unsafe { callback(self.user_data.get(), &event) };
        }
    }
}

impl Listener for HostListener {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let name = loaded.name.clone().and_then(|name| CString::new(name).ok());
        let summary = Summary { name, code: loaded.segments[Segment::Code].clone() };
        // SAFETY: a session drops its listeners before its handle goes.
        let owner = unsafe { &*(self.owner as *const jitney_session) };
        self.notify(loaded.block_start(), &summary, Some((owner, loaded)));
        lock(&self.loaded).insert(loaded.block_start(), summary);
        Ok(())
    }

    fn unloaded(&self, block_start: u64) {
        let summary = lock(&self.loaded).remove(&block_start);
        if let Some(summary) = summary {
            self.notify(block_start, &summary, None);
        }
    }
}

/// Adds a listener for the objects that are linked from now on. Each load is followed by its unload, at the latest
/// when the session is freed. On success the session owns `user_data`, and passes it to `destructor`, unless that is
/// NULL, after the last event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_add_listener(
    session: *mut jitney_session,
    listener: jitney_listener,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let handle = unsafe { required(session, "session") }?;
        listener.ok_or_else(|| null("listener"))?;
        let user_data = UserData::new(user_data);
        user_data.own(destructor);
        let listener =
            HostListener { callback: listener, user_data, owner: session as usize, loaded: Mutex::default() };
        handle.session.add_listener(Arc::new(listener));
        // Tiering would call it from a thread of its own, which the host must have asked for.
        handle.session.driver().set_tiered_by_default(false);
        Ok(())
    })
}

/// What happened. 0 for NULL, as with the other properties.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_kind(event: *const jitney_event) -> jitney_event_type {
    // SAFETY: the API's contract.
    unsafe { event.as_ref() }.map_or(0, |event| event.load.map_or(JITNEY_EVENT_UNLOAD, |_| JITNEY_EVENT_LOAD))
}

/// A number that a load shares with its unload, and with no other object of the session that is loaded meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_id(event: *const jitney_event) -> u64 {
    // SAFETY: the API's contract.
    unsafe { event.as_ref() }.map_or(0, |event| event.id)
}

/// The module that was loaded. NULL for an unload, since the handle may be gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_module(event: *const jitney_event) -> *mut jitney_module {
    // SAFETY: the API's contract.
    let load = unsafe { event.as_ref() }.and_then(|event| event.load);
    load.map_or(std::ptr::null_mut(), |(owner, loaded)| owner.module_handle(loaded.library, loaded.module))
}

/// The module's name, as in "libz.a(crc32.o)" for a member of an archive. NULL if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_module_name(event: *const jitney_event) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { event.as_ref() }.and_then(|event| event.summary.name.as_ref()).map_or(std::ptr::null(), |it| it.as_ptr())
}

/// Where the object's code begins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_code_address(event: *const jitney_event) -> u64 {
    // SAFETY: the API's contract.
    unsafe { event.as_ref() }.map_or(0, |event| event.summary.code.start)
}

/// The bytes of its code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_code_size(event: *const jitney_event) -> u64 {
    // SAFETY: the API's contract.
    unsafe { event.as_ref() }.map_or(0, |event| event.summary.code.end - event.summary.code.start)
}

/// For a load, the ELF object with each section's address filled in, and its length in `size`. NULL for an unload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_event_object(event: *const jitney_event, size: *mut usize) -> *const c_void {
    // SAFETY: the API's contract.
    let (Some(jitney_event { load: Some((_, loaded)), object, .. }), Some(size)) =
        (unsafe { (event.as_ref(), size.as_mut()) })
    else {
        return std::ptr::null();
    };
    let object = object.get_or_init(|| loaded.object.with_addresses(loaded.addresses).unwrap_or_default());
    *size = object.len();
    object.as_ptr().cast()
}
