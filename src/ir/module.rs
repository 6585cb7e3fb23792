//! Everything of a module but its functions' bodies.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::attributes::{AttributeTable, Attributes};
use super::constants::Constants;
use super::instructions::{Body, Instruction, Opcode, Value};
use super::intrinsics::{self, Intrinsic};
use super::types::{Signature, Type, Types};
use super::{ReadOptions, invalid};
use crate::error::{Quoted, Result};

/// An index into a module's globals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct GlobalId(pub(super) u32);

impl GlobalId {
    /// For tables that have an entry for each global.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a global is.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum GlobalKind {
    Variable,
    Function,
    Alias,
    /// An `ifunc`.
    IndirectFunction,
}

/// Who else may use or replace a global.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Linkage {
    External,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Appending,
    Internal,
    Private,
    ExternalWeak,
    Common,
}

impl Linkage {
    /// Each with its keyword, in the order of the variants, which is that of LLVM's own.
    pub(super) const ALL: [(Linkage, &str); 11] = [
        (Linkage::External, "external"),
        (Linkage::AvailableExternally, "available_externally"),
        (Linkage::LinkOnce, "linkonce"),
        (Linkage::LinkOnceOdr, "linkonce_odr"),
        (Linkage::Weak, "weak"),
        (Linkage::WeakOdr, "weak_odr"),
        (Linkage::Appending, "appending"),
        (Linkage::Internal, "internal"),
        (Linkage::Private, "private"),
        (Linkage::ExternalWeak, "extern_weak"),
        (Linkage::Common, "common"),
    ];

    /// Whether only its own module can name the global.
    pub fn is_local(self) -> bool {
        matches!(self, Linkage::Internal | Linkage::Private)
    }
}

/// How far beyond its library a global can be named.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Visibility {
    Default,
    Hidden,
    Protected,
}

impl Visibility {
    /// Each with its keyword, in the order of the variants, which is that of LLVM's own.
    pub(super) const ALL: [(Visibility, &str); 3] =
        [(Visibility::Default, "default"), (Visibility::Hidden, "hidden"), (Visibility::Protected, "protected")];
}

/// A group of definitions that a linker keeps or drops together.
pub struct Comdat {
    /// What equal groups are known by.
    pub name: Box<[u8]>,
    /// The keyword for which of them is kept.
    pub selection: &'static str,
}

impl Comdat {
    /// In the order of LLVM's numbers.
    pub(super) const SELECTIONS: [&str; 5] = ["any", "exactmatch", "largest", "nodeduplicate", "samesize"];
}

/// A variable, a function or another name for one.
pub struct Global {
    /// It may be empty.
    pub name: Box<[u8]>,
    #[allow(missing_docs)]
    pub kind: GlobalKind,
    #[allow(missing_docs)]
    pub linkage: Linkage,
    #[allow(missing_docs)]
    pub visibility: Visibility,
    /// Of its address.
    pub pointer_type: Type,
    /// Of what is at that address.
    pub value_type: Type,
    /// It has a body, an initial value or a target here.
    pub is_defined: bool,
    /// Of a variable.
    pub is_constant: bool,
    /// Of a variable or an alias. All models of access mean the same.
    pub is_thread_local: bool,
    /// The logarithm of the alignment that it asks for.
    pub align_bits: Option<u8>,
    /// Of a function, by LLVM's number.
    pub convention: u16,
    /// Of a function or a variable.
    pub attributes: Attributes,
    /// A variable's initial value, an alias's target, or an `ifunc`'s resolver.
    pub initializer: Option<Value>,
    /// Of a function.
    pub personality: Option<Value>,
    /// The one that it asks for.
    pub section: Option<Box<[u8]>>,
    /// An index into [`Module::comdats`].
    pub comdat: Option<u32>,
    /// Which one it is, if it is an intrinsic that is known here and has the right signature.
    pub intrinsic: Option<&'static Intrinsic>,
    /// Which it has of `gc`, `partition`, `prefix` and `prologue`. What they say is not kept.
    pub properties: Vec<&'static str>,
    /// The kinds of metadata on it. Bitcode has those of a defined function in its body.
    pub attachments: Vec<Box<[u8]>>,
}

impl Global {
    pub(super) fn new(name: &[u8], kind: GlobalKind, pointer_type: Type, value_type: Type) -> Global {
        Global {
            name: name.into(),
            kind,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            pointer_type,
            value_type,
            is_defined: false,
            is_constant: false,
            is_thread_local: false,
            align_bits: None,
            convention: 0,
            attributes: Attributes::NONE,
            initializer: None,
            personality: None,
            section: None,
            comdat: None,
            intrinsic: None,
            properties: Vec::new(),
            attachments: Vec::new(),
        }
    }

    /// Whether this module is the one to define it, and does not just hold a copy.
    pub fn is_own(&self) -> bool {
        self.is_defined && self.linkage != Linkage::AvailableExternally
    }

    /// Its name in an object. A leading byte of one tells LLVM not to mangle the rest.
    pub fn symbol_name(&self) -> &[u8] {
        self.name.strip_prefix(b"\x01").unwrap_or(&self.name)
    }

    /// Whether LLVM gives it a meaning.
    pub fn has_reserved_name(&self) -> bool {
        self.name.starts_with(b"llvm.")
    }

    pub(super) fn attach(&mut self, kind: &[u8]) {
        const MOST_KINDS: usize = 64;
        // More than that are not all kinds that anything knows, and one unknown kind has the effect of many.
        if self.attachments.len() < MOST_KINDS && !self.attachments.iter().any(|known| **known == *kind) {
            self.attachments.push(kind.into());
        }
    }
}

/// See the top of this file.
pub struct Module {
    #[allow(missing_docs)]
    pub types: Types,
    pub(super) constants: Constants,
    /// The indices of some of those, which spares most numbers the hash table.
    pub(super) recent_numbers: [u32; 128],
    #[allow(missing_docs)]
    pub attributes: AttributeTable,
    globals: Vec<Global>,
    names: HashTable<GlobalId>,
    hasher: RandomState,
    /// The globals in the order of their declarations. Text may mention one before that.
    order: Vec<GlobalId>,
    #[allow(missing_docs)]
    pub comdats: Vec<Comdat>,
    /// It may be empty.
    pub triple: String,
    /// It may be empty.
    pub data_layout: String,
    /// Whether there is assembly outside the functions.
    pub has_assembly: bool,
    /// Whether it describes a compile unit for debuggers.
    pub has_debug_info: bool,
    /// The names of its module flags.
    pub flags: BTreeSet<Box<[u8]>>,
    options: ReadOptions,
}

impl Index<GlobalId> for Module {
    type Output = Global;

    #[inline]
    fn index(&self, global: GlobalId) -> &Global {
        &self.globals[global.index()]
    }
}

impl IndexMut<GlobalId> for Module {
    #[inline]
    fn index_mut(&mut self, global: GlobalId) -> &mut Global {
        &mut self.globals[global.index()]
    }
}

impl Module {
    pub(super) fn new(options: ReadOptions) -> Module {
        Module {
            types: Types::new(options.limits),
            constants: Constants::with_capacity_and_hasher(12, RandomState::default()),
            recent_numbers: [0; 128],
            attributes: AttributeTable::default(),
            globals: Vec::new(),
            names: HashTable::new(),
            hasher: RandomState::default(),
            order: Vec::new(),
            comdats: Vec::new(),
            triple: String::new(),
            data_layout: String::new(),
            has_assembly: false,
            has_debug_info: false,
            flags: BTreeSet::new(),
            options,
        }
    }

    /// All of them, in the order of their declarations.
    pub fn globals(&self) -> &[GlobalId] {
        &self.order
    }

    /// Those of one kind.
    pub fn globals_of(&self, kind: GlobalKind) -> impl Iterator<Item = GlobalId> {
        self.order.iter().copied().filter(move |&global| self[global].kind == kind)
    }

    /// The global of some name.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<GlobalId> {
        self.names.find(self.hasher.hash_one(name), |&global| *self[global].name == *name).copied()
    }

    /// That of a function, or one with no parameters and no result for any other global.
    pub fn signature(&self, function: GlobalId) -> &Signature {
        static NONE: std::sync::LazyLock<Signature> =
            std::sync::LazyLock::new(|| Signature { result: Type::VOID, parameters: [].into(), is_variadic: false });
        self.types.signature(self[function].value_type).unwrap_or_else(|| &NONE)
    }

    /// The type of any operand in a body.
    #[inline]
    pub fn type_of(&self, body: &Body, value: Value) -> Type {
        if value.is_local() { body.instructions[value.index() as usize].ty } else { self.constant_type(value) }
    }

    /// Whether a global is in a COMDAT group of which only one copy is kept.
    pub fn is_deduplicated(&self, global: GlobalId) -> bool {
        self[global].comdat.is_some_and(|comdat| self.comdats[comdat as usize].selection != "nodeduplicate")
    }
}

/// What the readers share.
impl Module {
    pub(super) fn reserve_globals(&mut self, count: usize) {
        let Module { globals, names, hasher, .. } = self;
        names.reserve(count, |it| hasher.hash_one(&*globals[it.index()].name));
        globals.reserve(count);
    }

    /// Adds a global that is only mentioned so far. No other may have its name.
    pub(super) fn mention(&mut self, global: Global) -> GlobalId {
        let Module { globals, names, hasher, .. } = self;
        let (id, hash) = (GlobalId(globals.len() as u32), hasher.hash_one(&*global.name));
        let is_named = !global.name.is_empty();
        globals.push(global);
        if is_named {
            names.insert_unique(hash, id, |it| hasher.hash_one(&*globals[it.index()].name));
        }
        id
    }

    /// Gives a global that was mentioned its place in the order.
    pub(super) fn declare(&mut self, id: GlobalId) {
        self.order.push(id);
        if self[id].kind == GlobalKind::Function {
            self[id].intrinsic =
                intrinsics::named(&self[id].name).filter(|it| it.accepts(&self.types, self.signature(id)));
        }
    }

    /// Both at once.
    pub(super) fn add(&mut self, global: Global) -> Result<GlobalId> {
        if self.find(&global.name).is_some() {
            return invalid!("two globals have the name {}", Quoted(&global.name));
        }
        let id = self.mention(global);
        self.declare(id);
        Ok(id)
    }

    pub(super) fn add_flag(&mut self, name: &[u8]) {
        if !name.is_empty() {
            self.flags.insert(name.into());
        }
    }

    /// Comes when all named structs have their bodies, and the data layout has been read.
    pub(super) fn lay_out(&mut self) -> Result<()> {
        let declares_it = self.data_layout.split('-').any(|part| part.starts_with("i128:128"));
        let its_own = if self.data_layout.is_empty() { 16 } else { 8 };
        self.types.lay_out(if declares_it { 16 } else { self.options.wide_integer_align.unwrap_or(its_own) })
    }

    /// The type of a comparison of two such values.
    #[inline]
    pub(super) fn comparison_type(&mut self, operand: Type) -> Result<Type> {
        self.types.lanes(operand).map_or(Ok(Type::I1), |length| self.types.vector(length.into(), Type::I1))
    }

    /// A `getelementptr` gives a vector of pointers if any operand is a vector.
    #[inline]
    pub(super) fn element_pointer(
        &mut self,
        stepped_over: Type,
        base: Type,
        lanes: Option<u32>,
    ) -> Result<Instruction> {
        let ty = match lanes {
            Some(length) if self.types.lanes(base).is_none() => self.types.vector(length.into(), base)?,
            _ => base,
        };
        Ok(Instruction { named_type: stepped_over, ..Instruction::new(Opcode::GetElementPtr, ty) })
    }

    /// The type that the indices of an `extractvalue` or an `insertvalue` lead to.
    pub(super) fn indexed_type(&self, whole: Type, indices: &[Value]) -> Result<Type> {
        let step = |ty: Type, &index: &Value| {
            self.types.member(ty, self.number(index)? as u64).filter(|_| self.types.is_aggregate(ty))
        };
        match indices.iter().try_fold(whole, step) {
            Some(ty) if !indices.is_empty() => Ok(ty),
            _ => invalid!("the indices do not lead to a member of {}", self.show_type(whole)),
        }
    }

    /// The type of a `shufflevector`.
    pub(super) fn shuffled_type(&mut self, vector: Type, mask: Type) -> Result<Type> {
        self.types.vector(self.types.lanes(mask).unwrap_or(0).into(), self.types.scalar(vector))
    }
}
