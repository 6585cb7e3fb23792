//! A library whose functions other modules inline; see `split/import.cpp`.

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use inkwell::llvm_sys::prelude::LLVMModuleRef;

use super::{IrModule, Split};
use crate::compile::split::{Selection, SplitOptions, Upcall};
use crate::error::{Result, error};

unsafe extern "C" {
    fn jitney_llvm_export_locals(module: LLVMModuleRef, suffix: *const c_char) -> bool;
    fn jitney_llvm_import(module: LLVMModuleRef, piece: LLVMModuleRef, must_be_linked: bool);
}

/// A function's index, and its bitcode. That is made only once, since doing so leaves metadata in the split's context.
type Piece = (u32, OnceLock<Vec<u8>>);

/// The bodies of such a library.
pub struct Inlinable {
    split: Split,
    /// Those that are worth importing.
    functions: hashbrown::HashMap<Box<[u8]>, Piece>,
    has_constructors: bool,
}

impl Inlinable {
    /// Keeps a copy of a valid module, after exporting all that it has under names that end with the `tag`.
    pub fn new(library: &IrModule, tag: u128) -> Result<Inlinable> {
        let suffix = CString::new(format!(".{tag:032x}")).unwrap_or_default();
        // SAFETY: the module is live and locked.
        if !library.with_raw(|module| unsafe { jitney_llvm_export_locals(module, suffix.as_ptr()) }) {
            return Err(error!(
                Unsupported,
                "what others inline cannot have labels in assembly, or statics marked `used`"
            ));
        }
        let lists = ["llvm.global_ctors", "llvm.global_dtors"];
        let has_constructors = library.with(|module| lists.iter().any(|list| module.get_global(list).is_some()));
        let options = SplitOptions {
            is_compiled_whole: false,
            is_swappable: false,
            keeps_debug_info: false,
            has_counters: false,
            call_threshold: 0,
            iteration_threshold: 0,
            upcall: Upcall::default(),
        };
        let split = Split::new(library.private_copy()?, &options)?;
        let own = split.entries.iter().zip(0..).filter(|((_, it), index)| it.function == *index);
        let worthwhile = own.filter(|((_, it), _)| it.is_copyable && !it.is_optnone);
        let functions = worthwhile.map(|((name, _), index)| (name.into(), (index, OnceLock::new()))).collect();
        Ok(Inlinable { functions, split, has_constructors })
    }

    /// Gives a module the bodies that it declares, and the small ones that those call.
    pub fn import_into(&self, module: &IrModule) -> Result<()> {
        let wanted: Vec<_> = module.with(|module| {
            let declared = module.get_functions().filter(|function| function.count_basic_blocks() == 0);
            declared.filter_map(|function| self.functions.get(function.get_name().to_bytes())).collect()
        });
        wanted.into_iter().try_for_each(|(index, piece)| {
            let piece = piece.get_or_init(|| self.split.copy(Selection::Functions(&[*index], &|_| true)).bitcode());
            // SAFETY: the module is live and locked, and the piece is new in its context.
            module.run(&|_| {}, |its| unsafe {
                jitney_llvm_import(
                    its.as_mut_ptr(),
                    super::module::read(module.context(), piece)?,
                    self.has_constructors,
                );
                Ok(())
            })
        })
    }
}
