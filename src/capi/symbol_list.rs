use std::ffi::c_char;

use super::arguments::take_back;
use crate::link::{Strength, SymbolList};

/// A copy of a module's symbols. It does not refer to its session.
pub struct jitney_symbol_list(pub(super) SymbolList);

/// A set of `JITNEY_SYMBOL_` bits. Later releases may add more.
pub type jitney_symbol_flags = u32;

/// The symbol is code.
pub const JITNEY_SYMBOL_FUNCTION: jitney_symbol_flags = 1;
/// The definition is weak or common, so another may be used instead.
pub const JITNEY_SYMBOL_WEAK: jitney_symbol_flags = 2;
/// Other libraries do not see the symbol.
pub const JITNEY_SYMBOL_HIDDEN: jitney_symbol_flags = 4;

/// # Safety
/// The API's contract.
unsafe fn entry<'a>(list: *const jitney_symbol_list, index: usize) -> Option<(&'a SymbolList, u32)> {
    // SAFETY: the caller's promise.
    let symbols = &unsafe { list.as_ref() }?.0;
    Some((symbols, u32::try_from(index).ok().filter(|&index| index < symbols.len())?))
}

/// The number of symbols, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_symbol_list_count(list: *const jitney_symbol_list) -> usize {
    // SAFETY: the API's contract.
    unsafe { list.as_ref() }.map_or(0, |list| list.0.len() as usize)
}

/// A symbol's name, valid as long as the list. NULL past the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_symbol_list_name(list: *const jitney_symbol_list, index: usize) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { entry(list, index) }.map_or(std::ptr::null(), |(symbols, index)| symbols.c_name(index).as_ptr())
}

/// A symbol's flags. 0 past the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_symbol_list_flags(
    list: *const jitney_symbol_list,
    index: usize,
) -> jitney_symbol_flags {
    // SAFETY: the API's contract.
    unsafe { entry(list, index) }.map_or(0, |(symbols, index)| {
        let symbol = symbols[index];
        let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
        flag(symbol.is_function, JITNEY_SYMBOL_FUNCTION)
            | flag(symbol.strength != Strength::Strong, JITNEY_SYMBOL_WEAK)
            | flag(symbol.is_hidden, JITNEY_SYMBOL_HIDDEN)
    })
}

/// Frees a list. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_symbol_list_free(list: *mut jitney_symbol_list) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(list) });
}
