use std::ffi::c_char;

use super::arguments::{give, output, required, string};
use super::buffer::jitney_buffer;
use super::error::{guard, jitney_error};
use super::library::jitney_library;
use super::symbol_list::jitney_symbol_list;
use crate::error::error;
use crate::link::{Symbol, SymbolList};
use crate::session::ModuleId;
use crate::tier::Runtime;

/// Something that was added to a library. Its session owns it; the handle lasts until it is removed.
pub struct jitney_module {
    library: *const jitney_library,
    pub(super) id: ModuleId,
}

// SAFETY: the pointer is to a library, which is thread-safe.
unsafe impl Send for jitney_module {}
// SAFETY: as above.
unsafe impl Sync for jitney_module {}

impl jitney_module {
    pub(super) fn new(library: &jitney_library, id: ModuleId) -> Self {
        jitney_module { library, id }
    }

    pub(super) fn library<'a>(&self) -> &'a jitney_library {
        // SAFETY: a library outlives the handles that it owns, and the call that is using one.
        unsafe { &*self.library }
    }

    pub(super) fn session(&self) -> &Runtime {
        self.library().session()
    }
}

/// Like `jitney_library_lookup` for a name that this module defines, whether or not the module is private.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_lookup(
    module: *mut jitney_module,
    name: *const c_char,
    address: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, name, address) =
            unsafe { (required(module, "module")?, string(name, "name")?, output(address, "address")?) };
        address.write(module.session().lookup_in_module(module.id, name)?);
        Ok(())
    })
}

/// The same, for an address that must hold for as long as this module. Where its weak definition has lost to another
/// module's, `jitney_module_lookup` gives an address in that one. This also binds the module to it, so that it cannot go first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_lookup_for_good(
    module: *mut jitney_module,
    name: *const c_char,
    address: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, name, address) =
            unsafe { (required(module, "module")?, string(name, "name")?, output(address, "address")?) };
        address.write(module.session().lookup_for_good(module.id, name)?);
        Ok(())
    })
}

/// Compiles and links the module and what it needs now, and runs their constructors, unless that was done before.
/// Of an archive, every member is linked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_link(module: *mut jitney_module) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(module, "module") }.and_then(|module| module.session().link_module(module.id)))
}

/// The bytes of code and data that the module occupies: 0 until it is linked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_size(module: *mut jitney_module, size: *mut u64) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, size) = unsafe { (required(module, "module")?, output(size, "size")?) };
        size.write(module.session().module_size(module.id)?);
        Ok(())
    })
}

/// Lists the symbols that the module defines for others, without compiling it. The caller frees the list.
/// For an archive these are the names in its index, with no flags. A shared library or a linker script lists none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_symbols(
    module: *mut jitney_module,
    out: *mut *mut jitney_symbol_list,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, out) = unsafe { (required(module, "module")?, output(out, "out")?) };
        out.write(give(jitney_symbol_list(module.session().module_symbols(module.id)?)));
        Ok(())
    })
}

/// Gives the type of a function or a variable that the module exports or imports, as IR writes it, in a buffer that the
/// caller frees: "double (i32, ptr)" or "[4 x i64]". Named structs are spelled out. A function has what a call must
/// repeat, as in "cc8 zeroext i8 (i16 signext, ...)". The session needs `jitney_session_options_set_symbol_types`.
///
/// Fails with `JITNEY_ERROR_SYMBOL_NOT_FOUND` for any other name. Fails with `JITNEY_ERROR_UNSUPPORTED` for a type of over
/// 4096 bytes, and for a module that has no types: an object, an archive, or IR that only LLVM or a helper has read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_symbol_type(
    module: *mut jitney_module,
    name: *const c_char,
    out: *mut *mut jitney_buffer,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, name, out) = unsafe { (required(module, "module")?, string(name, "name")?, output(out, "out")?) };
        let text = module.session().symbol_type(module.id, name.to_bytes())?;
        out.write(give(jitney_buffer::new(text.into_bytes())));
        Ok(())
    })
}

/// Lists the names that the module's IR declares and does not define, with no flags. The caller frees the list. This needs
/// the module's types, as `jitney_module_symbol_type` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_imports(
    module: *mut jitney_module,
    out: *mut *mut jitney_symbol_list,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, out) = unsafe { (required(module, "module")?, output(out, "out")?) };
        let mut list = SymbolList::default();
        for name in module.session().symbol_types(module.id)?.imports() {
            list.push(name, Symbol::absolute(0))?;
        }
        out.write(give(jitney_symbol_list(list)));
        Ok(())
    })
}

/// Makes a module go, with all its versions and its handle, when `owner` does. It stays in its library, and can still
/// be transferred again or removed alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_transfer(
    module: *mut jitney_module,
    owner: *mut jitney_module,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, owner) = unsafe { (required(module, "module")?, required(owner, "owner")?) };
        if !std::ptr::eq(module.session(), owner.session()) {
            return Err(error!(InvalidArgument, "the owner belongs to another session"));
        }
        module.session().transfer(module.id, owner.id)
    })
}

/// Runs the module's destructors and frees its code, which no thread may still be running. The handle is consumed only
/// on success. Fails with `JITNEY_ERROR_IN_USE` if another linked module is bound to one of its strong symbols.
/// If others share its weak definitions, those stay, with its memory, until the last of them goes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_remove(module: *mut jitney_module) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, id) = unsafe { required(module, "module") }.map(|module| (module.library(), module.id))?;
        // A REPL's input may have gone by itself.
        library.owner().forget_modules(library.session().remove_remaining(&[id])?);
        library.forget_module(id);
        Ok(())
    })
}
