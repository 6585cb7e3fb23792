//! The definitions of a module that are left to LLVM: which they are, and how LLVM's object of them joins ours.

use super::translate::{Translation, is_optional};
use super::{Compiler, Failure, Options, Refusal};
use crate::ir::{GlobalId, GlobalKind, Linkage, Module, Reader};
use crate::link::builder::ObjectBuilder;

/// What LLVM's object calls a global that has no name in objects. Its index follows. `split/part.cpp` has this too.
const NUMBERED_PREFIX: &[u8] = b"jitney.numbered.";

/// LLVM's part of a module.
pub struct Left {
    /// By global, whether it is in that part.
    pub marks: Vec<bool>,
    pub object: Vec<u8>,
}

impl Left {
    pub(super) fn has(&self, id: GlobalId) -> bool {
        self.marks.get(id.index()) == Some(&true)
    }

    /// The global that a symbol of the object stands for.
    fn global_named(&self, module: &Module, name: &[u8], is_defined: bool) -> Option<GlobalId> {
        let numbered = || {
            let index: usize = str::from_utf8(name.strip_prefix(NUMBERED_PREFIX)?).ok()?.parse().ok()?;
            module.globals().get(index).copied()
        };
        let named = [name, &[b"\x01", name].concat()].map(|name| module.find(name));
        let named = named.into_iter().flatten().filter(|&id| module[id].linkage != Linkage::Private);
        let id = named.max_by_key(|&id| module[id].is_defined).or_else(numbered)?;
        // Its calls have been inlined. What is left is its address, which is that of the definition elsewhere.
        if !module[id].is_own() && is_optional(module, id) {
            return None;
        }
        // Assembly may define what the module only declares. Any other definition is a copy that LLVM keeps to itself.
        (!is_defined || !module[id].is_defined || (self.has(id) && module[id].is_own())).then_some(id)
    }
}

/// After the refusal of a whole module, marks each function and variable that is refused. There are no marks if the cause
/// is in none of them.
///
/// A refusal leaves the object in no state to go on with, so this keeps no code.
pub fn survey(reader: &mut Reader, options: Options, first: &Refusal) -> Option<Vec<bool>> {
    let passed = first.passed?;
    let translation = Translation::new(&reader.module, options).ok()?;
    let mut compiler = Compiler::new(reader, translation);
    compiler.begin_table(options).ok()?;
    let (module, globals) = (&compiler.reader.module, &compiler.translation.globals);
    if globals.has_too_much_data(module) {
        return None;
    }
    let objects = || module.globals_of(GlobalKind::Function).chain(module.globals_of(GlobalKind::Variable));
    let own = objects().filter(|&id| globals.defines(module, id)).skip(passed);
    let candidates = Vec::from_iter(own.chain(objects().filter(|&id| globals.may_copy(module, id))));
    let mut marks = vec![false; module.globals().len()];
    for id in candidates {
        match compiler.definition(id) {
            Ok(()) => continue,
            Err(Failure::Refused(_)) => marks[id.index()] = true,
            Err(Failure::Unread(_)) => return None,
        }
        let mut table = compiler.translation.globals.table.take();
        compiler.translation = Translation::new(&compiler.reader.module, options).ok()?;
        (*compiler.workspace, compiler.writer) = Default::default();
        compiler.workspace.buffers.builder.object.arch = options.target.architecture().0;
        table.iter_mut().try_for_each(|table| table.restart(&mut compiler.workspace.buffers.builder.object)).ok()?;
        compiler.translation.globals.table = table;
    }
    marks.contains(&true).then_some(marks)
}

impl Compiler<'_, '_, '_> {
    pub(super) fn absorb(&mut self, left: &Left) -> Result<(), Failure> {
        let (module, globals) = (&self.reader.module, &mut self.translation.globals);
        let find = |object: &mut ObjectBuilder, name: &[u8], is_defined| {
            let id = left.global_named(module, name, is_defined)?;
            Some(globals.definition(object, module, id).ok()?.0)
        };
        let absorbed = self.workspace.buffers.builder.object.absorb(&left.object, find);
        absorbed.map_err(|failure| Failure::Refused(Refusal::new(failure.cause())))
    }
}
