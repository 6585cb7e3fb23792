//! A library whose functions other modules inline; see `src/llvm/split/import.cpp`.

use std::ffi::CString;
use std::sync::OnceLock;

use super::interface::{Bytes, Callback};
use super::{IrModule, Split, backend};
use crate::compile::split::{Role, Selection, SplitOptions};
use crate::error::{Result, error};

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
        if !library.with_raw(|module| unsafe { (backend().export_locals)(module, suffix.as_ptr()) }) {
            return Err(error!(
                Unsupported,
                "what others inline cannot have labels in assembly, or statics marked `used`"
            ));
        }
        let has_constructors = library.with_facts(|facts| facts.has_constructors);
        let options = SplitOptions { chooses_stubs: true, ..SplitOptions::default() };
        let split = Split::new(library.private_copy()?, &options)?;
        let own = split.entries.iter().zip(0..).filter(|((_, it), index)| it.function == *index);
        let worthwhile = own.filter(|((_, it), _)| it.is_copyable && !it.is_optnone);
        let functions = worthwhile.map(|((name, _), index)| (name.into(), (index, OnceLock::new()))).collect();
        Ok(Inlinable { functions, split, has_constructors })
    }

    /// Gives a module the bodies that it declares, and the small ones that those call.
    pub fn import_into(&self, module: &IrModule) -> Result<()> {
        let mut wanted = Vec::new();
        let mut want = |name: Bytes| wanted.extend(self.functions.get(name.get()));
        // SAFETY: the module is live and locked.
        module.with_raw(|its| unsafe { (backend().for_each_declaration)(its, Callback::new(&mut want)) });
        for (index, piece) in wanted {
            let piece = match piece.get() {
                Some(bitcode) => bitcode,
                None => self
                    .split
                    .copy(Selection::Functions(&[*index], &|_| (Role::Inlinable, &[])))
                    .map(|it| piece.get_or_init(|| it.bitcode()))?,
            };
            // SAFETY: the module is live and locked.
            let outcome =
                module.with_raw(|its| unsafe { (backend().import)(its, Bytes::new(piece), self.has_constructors) });
            module.context().check(outcome).map_err(|message| error!(CompileFailed, "{message}"))?;
        }
        Ok(())
    }
}
