//! The allocation functions: the `malloc` family, and every form of `operator new` and `operator delete`.
//!
//! A program may replace them, but only for the whole process: libraries hand it blocks to free, and free blocks that
//! it made. So unlike other names, these must mean the same to a module as to the shared libraries.

use std::ffi::CStr;

/// How to read an allocation function's arguments, of which none has more than three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The size is the product of the arguments from the first index to the second.
    Allocate(usize, usize),
    /// The same, in place of the block in the first argument.
    Reallocate(usize, usize),
    /// The block is stored through the first argument, and the third is its size.
    PosixMemalign,
    /// The first argument is a block, which ends.
    Free,
    /// The first argument is a block, which stays.
    Measure,
}

/// Calls a macro with the name and the [`Form`] of each allocation function, those of C first.
#[doc(hidden)]
#[cfg_attr(feature = "programs", macro_export)]
macro_rules! with_allocation_functions {
    ($callback:ident) => {
        $callback! {
            malloc: Allocate(0, 0),
            calloc: Allocate(0, 1),
            realloc: Reallocate(1, 1),
            free: Free,
            posix_memalign: PosixMemalign,
            aligned_alloc: Allocate(1, 1),
            memalign: Allocate(1, 1),
            valloc: Allocate(0, 0),
            pvalloc: Allocate(0, 0),
            reallocarray: Reallocate(1, 2),
            malloc_usable_size: Measure,
            _Znwm: Allocate(0, 0),
            _ZnwmRKSt9nothrow_t: Allocate(0, 0),
            _ZnwmSt11align_val_t: Allocate(0, 0),
            _ZnwmSt11align_val_tRKSt9nothrow_t: Allocate(0, 0),
            _Znam: Allocate(0, 0),
            _ZnamRKSt9nothrow_t: Allocate(0, 0),
            _ZnamSt11align_val_t: Allocate(0, 0),
            _ZnamSt11align_val_tRKSt9nothrow_t: Allocate(0, 0),
            _ZdlPv: Free,
            _ZdlPvm: Free,
            _ZdlPvRKSt9nothrow_t: Free,
            _ZdlPvSt11align_val_t: Free,
            _ZdlPvmSt11align_val_t: Free,
            _ZdlPvSt11align_val_tRKSt9nothrow_t: Free,
            _ZdaPv: Free,
            _ZdaPvm: Free,
            _ZdaPvRKSt9nothrow_t: Free,
            _ZdaPvSt11align_val_t: Free,
            _ZdaPvmSt11align_val_t: Free,
            _ZdaPvSt11align_val_tRKSt9nothrow_t: Free,
        }
    };
}

macro_rules! define {
    ($($name:ident: $form:expr,)*) => {
        /// Each one's name and form.
        pub const ALLOCATION_FUNCTIONS: &[(&CStr, Form)] = {
            use Form::*;
            &[$((c_name(concat!(stringify!($name), "\0")), $form)),*]
        };

        /// Whether it is the name of one.
        #[inline]
        pub fn is_allocation_function(name: &[u8]) -> bool {
            $(name == stringify!($name).as_bytes())||*
        }
    };
}
with_allocation_functions!(define);

const fn c_name(name: &str) -> &CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name must end with a zero") };
    name
}
