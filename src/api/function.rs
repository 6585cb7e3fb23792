use std::marker::PhantomData;

use super::{Argument, Module, Output};

/// A function of a [`Module`], whose type is the [`Signature`](crate::Signature) `F`. Its `call` takes that type's arguments, and
/// costs what a call through a pointer does.
///
/// It borrows the module, so it cannot be called once that has been removed:
///
/// ```compile_fail,E0505
/// let module = jitney::Session::new()?.add("define void @f() { ret void }")?;
/// let f = module.function::<extern "C" fn()>("f")?;
/// drop(module);
/// unsafe { f.call() };
/// # Ok::<(), jitney::Error>(())
/// ```
///
/// Nor can it outlive the module, not even as a copy or on another thread:
///
/// ```compile_fail,E0597
/// let module = jitney::Session::new()?.add("define void @f() { ret void }")?;
/// let f = module.function::<extern "C" fn()>("f")?;
/// std::thread::spawn(move || unsafe { f.call() });
/// # Ok::<(), jitney::Error>(())
/// ```
///
/// A scoped thread ends in time:
///
/// ```
/// let module = jitney::Session::new()?.add("define void @f() { ret void }")?;
/// let f = module.function::<extern "C" fn()>("f")?;
/// std::thread::scope(|scope| {
///     scope.spawn(move || unsafe { f.call() });
/// });
/// # Ok::<(), jitney::Error>(())
/// ```
///
/// # Safety
/// Jitney cannot know what code does, so `call` is unsafe, as a call into C is:
///
/// ```compile_fail,E0133
/// let module = jitney::Session::new()?.add("define void @f() { unreachable }")?;
/// module.function::<extern "C" fn()>("f")?.call();
/// # Ok::<(), jitney::Error>(())
/// ```
///
/// The caller promises that:
///
/// - the code has no undefined behavior with these arguments, on this thread and at this time, and does not unwind;
/// - each function that it calls has the type that it declares, and if the module is an object, `F` is the function's type;
/// - whatever it leaves behind, such as a thread or a pointer into a module, is done with that module before it is dropped;
/// - any handler that it registers with `atexit` is safe to run when its module is removed.
#[derive(Clone, Copy, Debug)]
pub struct Function<'module, F> {
    address: usize,
    borrows: PhantomData<(&'module Module, F)>,
}

impl<F> Function<'_, F> {
    pub(super) fn new(address: *const ()) -> Self {
        Function { address: address.expose_provenance(), borrows: PhantomData }
    }

    /// Its address, which holds until the module is dropped.
    pub fn address(&self) -> *const () {
        std::ptr::with_exposed_provenance(self.address)
    }
}

macro_rules! implement_call {
    ([$($safety:tt)?] $($name:ident: $type:ident),*) => {
        impl<R: Output, $($type: Argument),*> Function<'_, $($safety)? extern "C" fn($($type),*) -> R> {
            /// Calls the function.
            ///
            /// # Safety
            /// See [the type](Function#safety).
            #[inline]
            #[allow(clippy::too_many_arguments)]
            pub unsafe fn call(&self, $($name: $type),*) -> R {
                // SAFETY: the borrow keeps the code alive, and the caller answers for the rest.
                unsafe {
                    let code = std::mem::transmute::<*const (), unsafe extern "C" fn($($type),*) -> R::Raw>(self.address());
                    R::from_raw(code($($name),*))
                }
            }
        }
    };
}
super::signature::for_each_signature!(implement_call);
super::signature::for_each_signature!(implement_call, unsafe);
