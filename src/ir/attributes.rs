//! The attributes of functions, calls and their parameters, each list stored once.
//!
//! Most attributes are promises to an optimizer, such as `noundef`. No code depends on one, so the readers drop them, and
//! most calls are then left with no attributes at all.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::types::Type;

/// One attribute.
#[allow(missing_docs)]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Attribute {
    Flag(&'static str),
    Number(&'static str, u64),
    Type(&'static str, Type),
    /// A key and a value, both in quotes.
    Text(Box<[u8]>, Box<[u8]>),
}

impl Attribute {
    /// Its keyword or key.
    pub fn name(&self) -> &[u8] {
        match self {
            Attribute::Flag(name) | Attribute::Number(name, _) | Attribute::Type(name, _) => name.as_bytes(),
            Attribute::Text(key, _) => key,
        }
    }

    /// About what a copy takes.
    pub(super) fn size(&self) -> usize {
        size_of::<Attribute>() + if let Attribute::Text(key, value) = self { key.len() + value.len() } else { 0 }
    }
}

/// What an attribute is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Slot {
    /// The function, the call or the variable as a whole.
    Whole,
    /// Its result.
    Result,
    /// From 0.
    Parameter(u32),
}

impl Slot {
    /// By the number that LLVM uses in bitcode and in memory.
    pub(super) fn numbered(number: u32) -> Slot {
        match number {
            u32::MAX => Slot::Whole,
            0 => Slot::Result,
            _ => Slot::Parameter(number - 1),
        }
    }
}

/// The attributes of one slot, by an index into [`AttributeTable`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(super) struct AttributeSet(u32);

/// Those of all slots of a function or a call. Equal lists have equal indices.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Attributes(u32);

impl Attributes {
    /// The empty list.
    pub const NONE: Attributes = Attributes(0);

    /// For tables that have an entry for each list.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// All attributes of a module.
#[derive(Default)]
pub struct AttributeTable {
    sets: IndexSet<Box<[Attribute]>, RandomState>,
    /// The empty one is not stored.
    lists: IndexSet<Box<[(Slot, AttributeSet)]>, RandomState>,
}

impl AttributeTable {
    /// Each slot that has any, in order, with its attributes.
    pub fn slots(&self, list: Attributes) -> impl Iterator<Item = (Slot, &[Attribute])> {
        self.list(list).iter().map(|&(slot, set)| (slot, self.members(set)))
    }

    /// Those of one slot.
    pub fn of(&self, list: Attributes, slot: Slot) -> &[Attribute] {
        let list = self.list(list);
        list.binary_search_by_key(&slot, |it| it.0).map_or(&[], |position| self.members(list[position].1))
    }

    /// Whether a slot has the attribute of some keyword.
    pub fn has(&self, list: Attributes, slot: Slot, keyword: &str) -> bool {
        self.of(list, slot).iter().any(|it| !matches!(it, Attribute::Text(..)) && it.name() == keyword.as_bytes())
    }

    /// The value of a string attribute of the whole.
    pub fn text(&self, list: Attributes, key: &str) -> Option<&[u8]> {
        self.of(list, Slot::Whole).iter().find_map(|attribute| match attribute {
            Attribute::Text(own_key, value) if **own_key == *key.as_bytes() => Some(&**value),
            _ => None,
        })
    }

    fn list(&self, list: Attributes) -> &[(Slot, AttributeSet)] {
        list.index().checked_sub(1).map_or(&[], |index| &self.lists[index])
    }

    pub(super) fn members(&self, set: AttributeSet) -> &[Attribute] {
        &self.sets[set.0 as usize]
    }

    /// Empties `members`. There is no empty set.
    pub(super) fn intern_set(&mut self, members: &mut Vec<Attribute>) -> Option<AttributeSet> {
        if members.is_empty() {
            return None;
        }
        members.sort_unstable();
        members.dedup();
        let known = self.sets.get_index_of(members.as_slice());
        let index = known.unwrap_or_else(|| self.sets.insert_full(std::mem::take(members).into()).0);
        members.clear();
        Some(AttributeSet(index as u32))
    }

    /// A slot that comes twice keeps one of its sets.
    #[inline]
    pub(super) fn intern_list(&mut self, slots: &mut Vec<(Slot, AttributeSet)>) -> Attributes {
        if slots.is_empty() {
            return Attributes::NONE;
        }
        slots.sort_unstable();
        slots.dedup_by_key(|it| it.0);
        let known = self.lists.get_index_of(slots.as_slice());
        let index = known.unwrap_or_else(|| self.lists.insert_full(slots.as_slice().into()).0);
        slots.clear();
        Attributes(index as u32 + 1)
    }
}

/// What a reader keeps of an attribute that has a keyword.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Nothing: it promises something, advises a transformation, or exempts from instrumentation.
    Dropped,
    /// Its name.
    Flag,
    /// Its name and its number.
    Number,
    /// Its name and its type.
    Type,
}

macro_rules! keywords {
    ($($number:literal $keyword:literal $form:ident,)*) => {
        /// By its number in bitcode.
        pub(super) fn numbered(number: u64) -> Option<(&'static str, Form)> {
            match number { $($number => Some(($keyword, Form::$form)),)* _ => None }
        }

        /// By its keyword.
        #[inline]
        pub(super) fn named(word: &[u8]) -> Option<(&'static str, Form)> {
            // Nearly every argument that clang writes has this one.
            if word == b"noundef" {
                return Some(("noundef", Form::Dropped));
            }
            $(if word == $keyword.as_bytes() { return Some(($keyword, Form::$form)); })*
            None
        }
    };
}

keywords! {
    1 "align" Number, 2 "alwaysinline" Flag, 3 "byval" Type, 4 "inlinehint" Dropped, 5 "inreg" Flag,
    6 "minsize" Dropped, 7 "naked" Flag, 8 "nest" Flag, 9 "noalias" Dropped, 10 "nobuiltin" Dropped,
    11 "nocapture" Dropped, 12 "noduplicate" Dropped, 13 "noimplicitfloat" Flag, 14 "noinline" Dropped,
    15 "nonlazybind" Dropped, 16 "noredzone" Flag, 17 "noreturn" Dropped, 18 "nounwind" Dropped, 19 "optsize" Dropped,
    20 "readnone" Dropped, 21 "readonly" Dropped, 22 "returned" Flag, 23 "returns_twice" Flag, 24 "signext" Flag,
    25 "alignstack" Number, 26 "ssp" Flag, 27 "sspreq" Flag, 28 "sspstrong" Flag, 29 "sret" Type,
    30 "sanitize_address" Flag, 31 "sanitize_thread" Flag, 32 "sanitize_memory" Flag, 33 "uwtable" Flag,
    34 "zeroext" Flag, 35 "builtin" Dropped, 36 "cold" Dropped, 37 "optnone" Flag, 38 "inalloca" Type,
    39 "nonnull" Dropped, 40 "jumptable" Flag, 41 "dereferenceable" Dropped, 42 "dereferenceable_or_null" Dropped,
    43 "convergent" Dropped, 44 "safestack" Flag, 45 "argmemonly" Dropped, 46 "swiftself" Flag, 47 "swifterror" Flag,
    48 "norecurse" Dropped, 49 "inaccessiblememonly" Dropped, 50 "inaccessiblemem_or_argmemonly" Dropped,
    51 "allocsize" Dropped, 52 "writeonly" Dropped, 53 "speculatable" Dropped, 54 "strictfp" Flag,
    55 "sanitize_hwaddress" Flag, 56 "nocf_check" Flag, 57 "optforfuzzing" Dropped, 58 "shadowcallstack" Flag,
    59 "speculative_load_hardening" Flag, 60 "immarg" Dropped, 61 "willreturn" Dropped, 62 "nofree" Dropped,
    63 "nosync" Dropped, 64 "sanitize_memtag" Flag, 65 "preallocated" Type, 66 "nomerge" Dropped,
    67 "null_pointer_is_valid" Dropped, 68 "noundef" Dropped, 69 "byref" Dropped, 70 "mustprogress" Dropped,
    71 "nocallback" Dropped, 72 "hot" Dropped, 73 "noprofile" Dropped, 74 "vscale_range" Dropped, 75 "swiftasync" Flag,
    76 "nosanitize_coverage" Dropped, 77 "elementtype" Type, 78 "disable_sanitizer_instrumentation" Dropped,
    79 "nosanitize_bounds" Dropped, 80 "allocalign" Dropped, 81 "allocptr" Dropped, 82 "allockind" Dropped,
    83 "presplitcoroutine" Flag, 84 "fn_ret_thunk_extern" Flag, 85 "skipprofile" Dropped, 86 "memory" Dropped,
    87 "nofpclass" Dropped, 88 "optdebug" Dropped, 89 "writable" Dropped, 90 "coro_only_destroy_when_complete" Flag,
    91 "dead_on_unwind" Dropped, 92 "range" Dropped, 93 "sanitize_numerical_stability" Flag, 94 "initializes" Dropped,
    95 "hybrid_patchable" Flag, 96 "sanitize_realtime" Flag, 97 "sanitize_realtime_blocking" Flag,
    98 "coro_elide_safe" Flag, 99 "noext" Dropped, 100 "nodivergencesource" Dropped, 101 "sanitize_type" Flag,
    102 "captures" Dropped, 103 "dead_on_return" Dropped, 104 "sanitize_alloc_token" Flag,
    105 "nocreateundeforpoison" Dropped,
}
