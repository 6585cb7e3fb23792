//! A library whose functions other modules inline; see `split/import.cpp`.

use std::ffi::{CString, c_char};

use inkwell::llvm_sys::prelude::LLVMModuleRef;

use super::{IrModule, Split};
use crate::compile::split::{Selection, SplitOptions, Teller};
use crate::error::Result;

unsafe extern "C" {
    fn jitney_llvm_export_locals(module: LLVMModuleRef, suffix: *const c_char);
    fn jitney_llvm_import(module: LLVMModuleRef, piece: LLVMModuleRef);
}

/// The bodies of such a library.
pub struct Inlinable {
    split: Split,
    /// Those that are worth importing.
    functions: hashbrown::HashMap<Box<[u8]>, u32>,
}

impl Inlinable {
    /// Keeps a copy of a valid module, after exporting all that it has under names that end with the `tag`.
    pub fn new(library: &IrModule, tag: u128) -> Result<Inlinable> {
        let suffix = CString::new(format!(".{tag:032x}")).unwrap_or_default();
        // SAFETY: the module is live and locked.
        library.with_raw(|module| unsafe { jitney_llvm_export_locals(module, suffix.as_ptr()) });
        let options = SplitOptions {
            is_compiled_whole: false,
            is_swappable: false,
            keeps_debug_info: false,
            has_counters: false,
            call_threshold: 0,
            iteration_threshold: 0,
            teller: Teller::default(),
        };
        let split = Split::new(library.private_copy()?, &options)?;
        let own = split.entries.iter().zip(0..).filter(|((_, it), index)| it.function == *index);
        let functions =
            own.filter(|((_, it), _)| it.is_copyable && !it.is_optnone).map(|((name, _), index)| (name.into(), index));
        Ok(Inlinable { functions: functions.collect(), split })
    }

    /// Gives a module the bodies that it declares, and the small ones that those call.
    pub fn import_into(&self, module: &IrModule) -> Result<()> {
        let wanted: Vec<u32> = module.with(|module| {
            let declared = module.get_functions().filter(|function| function.count_basic_blocks() == 0);
            declared.filter_map(|function| self.functions.get(function.get_name().to_bytes()).copied()).collect()
        });
        if wanted.is_empty() {
            return Ok(());
        }
        let piece = self.split.copy(Selection::Functions(&wanted, &|_| true)).bitcode();
        module.run(&|_| {}, |its| {
            // SAFETY: the module is live and locked, and the piece is new in its context.
            unsafe { jitney_llvm_import(its.as_mut_ptr(), super::module::read(its.get_context().raw(), &piece)?) };
            Ok(())
        })
    }
}
