//! A thread that allocates nothing to get going.
//!
//! One of Rust's does, and ends the process if that fails. By then the program may have lowered its limit of memory.

use std::ffi::c_void;
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// It is detached on drop.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Starts it. A panic only ends the thread.
    pub fn spawn<F: FnOnce() + Send + 'static>(stack_size: usize, work: F) -> io::Result<Thread> {
        extern "C" fn run<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
            // SAFETY: the name is a C string, and `work` is the box from below.
            let work = unsafe {
                libc::prctl(libc::PR_SET_NAME, c"jitney".as_ptr());
                Box::from_raw(work.cast::<F>())
            };
            catch_unwind(AssertUnwindSafe(work)).ok();
            std::ptr::null_mut()
        }
        let work = Box::into_raw(Box::new(work));
        let (mut thread, mut attributes) = (0, MaybeUninit::uninit());
        // SAFETY: the attributes are made before they are used, and either the thread or this takes the box back.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_size);
            let failure = libc::pthread_create(&mut thread, attributes.as_ptr(), run::<F>, work.cast());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            if failure != 0 {
                drop(Box::from_raw(work));
                return Err(io::Error::from_raw_os_error(failure));
            }
        }
        Ok(Thread(thread))
    }

    /// Returns when it has ended.
    pub fn join(self) {
        let thread = ManuallyDrop::new(self).0;
        // SAFETY: it has been neither joined nor detached.
        super::without_cancellation(|| unsafe { libc::pthread_join(thread, std::ptr::null_mut()) });
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::pthread_detach(self.0) };
    }
}
