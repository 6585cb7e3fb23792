//! Modules that the host compiles itself.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::arguments::{array, null, required, required_mut, string, take_back};
use super::buffer::jitney_buffer;
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::library::{add_module, jitney_library};
use super::module::jitney_module;
use super::options::jitney_module_options;
use super::symbol_list::{JITNEY_SYMBOL_FUNCTION, JITNEY_SYMBOL_HIDDEN, JITNEY_SYMBOL_WEAK, jitney_symbol_flags};
use crate::error::{Result, error};
use crate::link::{Strength, Symbol, SymbolList};

/// Sets `object` to a buffer, which Jitney then owns, with an ELF object; or returns an error from `jitney_error_new`.
/// `version` is 1, and the object defines every declared symbol, unless a tiered module is being reoptimized. A later
/// version defines any of the functions, and refers to the declared variables as external ones.
pub type jitney_compile_function = Option<
    unsafe extern "C" fn(user_data: *mut c_void, version: u64, object: *mut *mut jitney_buffer) -> *mut jitney_error,
>;

fn declared(flags: jitney_symbol_flags) -> Result<Symbol> {
    if flags & !(JITNEY_SYMBOL_FUNCTION | JITNEY_SYMBOL_WEAK | JITNEY_SYMBOL_HIDDEN) != 0 {
        return Err(error!(InvalidArgument, "{flags} is not a set of JITNEY_SYMBOL_ bits"));
    }
    Ok(Symbol {
        is_function: flags & JITNEY_SYMBOL_FUNCTION != 0,
        is_hidden: flags & JITNEY_SYMBOL_HIDDEN != 0,
        strength: if flags & JITNEY_SYMBOL_WEAK != 0 { Strength::Weak } else { Strength::Strong },
        ..Symbol::absolute(0)
    })
}

/// Adds a module that defines `count` names, and whose object `compile` is asked for when one of them is needed. This
/// works without LLVM. `flags` may be NULL if all are ordinary functions; `options` and `out` may be NULL.
///
/// If its own options say so, the module is lazy, and compiled at the first call of any function; or swappable, for
/// `jitney_module_redirect`; or tiered, and version 2 is asked for when its calls from outside reach the threshold.
/// On success `user_data` is passed to `destructor`, unless that is NULL, when no more objects can be asked for.
#[unsafe(no_mangle)]
#[allow(clippy::too_many_arguments, reason = "a callback takes three")]
pub unsafe extern "C" fn jitney_library_add_source(
    library: *mut jitney_library,
    names: *const *const c_char,
    flags: *const jitney_symbol_flags,
    count: usize,
    compile: jitney_compile_function,
    user_data: *mut c_void,
    destructor: jitney_destructor,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        add_module(library, options, out, |_, id, options| {
            let compile = compile.ok_or_else(|| null("compile"))?;
            let mut symbols = SymbolList::default();
            for (index, &name) in array(names, count, "names")?.iter().enumerate() {
                let flags = if flags.is_null() { JITNEY_SYMBOL_FUNCTION } else { *flags.add(index) };
                symbols.push(string(name, "names[i]")?.to_bytes(), declared(flags)?)?;
            }
            let user_data = Arc::new(UserData::new(user_data));
            let captured = user_data.clone();
            let compiler = move |version| {
                let mut object = std::ptr::null_mut();
                let outcome = from_host(compile(captured.get(), version, &mut object));
                let object = take_back(object);
                outcome.and_then(|()| {
                    object.map(|it| it.into_bytes()).ok_or_else(|| error!(Host, "the callback gave no object"))
                })
            };
            let added = required(library, "library")?.session().add_foreign(id, symbols, Box::new(compiler), options);
            added.inspect(|_| user_data.own(destructor))
        })
    }
}

/// Lets the session's cache keep the objects of a module from `jitney_library_add_source`. The key is copied. It must
/// cover all that they depend on, such as the source and the compiler, apart from the version and this machine's CPU
/// features. With a size of 0, the default, they are not kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_cache_key(
    options: *mut jitney_module_options,
    key: *const c_void,
    size: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, key) = unsafe { (required_mut(options, "options")?, array(key.cast::<u8>(), size, "key")?) };
        options.0.cache_key = (size > 0).then(|| key.into());
        Ok(())
    })
}
