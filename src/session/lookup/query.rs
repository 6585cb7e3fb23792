//! What a lookup is asked for, and what it gives.

use std::ffi::{CStr, CString};

use smallvec::SmallVec;

use crate::error::Result;
use crate::link::Symbol;
use crate::session::loading::ConstructorOrder;
use crate::session::unit::UnitId;
use crate::session::{LibraryId, ModuleId, SearchOrder};

/// What a lookup is to make ready.
pub struct Query {
    /// Where the names are looked for.
    pub order: SearchOrder,
    /// What is looked for.
    pub names: PerName<LookupName>,
    /// Only for generators to see: the host looks for the names as `dlsym` would, not as a linker.
    pub is_like_dlsym: bool,
    /// Every unit of these, and every member of those that are archives.
    pub(in crate::session) modules: SmallVec<[ModuleId; 1]>,
    pub(in crate::session) extension: Option<UnitId>,
    pub(in crate::session) constructor_order: ConstructorOrder,
}

/// A name to look for.
#[allow(missing_docs)]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LookupName {
    pub name: SymbolName,
    /// It is no error if nothing defines it.
    pub is_weak: bool,
}

/// An owned C string that is on the heap only if it is long.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SymbolName(SmallVec<[u8; 64]>);

/// For each of a query's names, its symbol with an absolute location.
pub type QueryResult = PerName<Option<Symbol>>;

/// One item for each of a query's names. Most queries have a single one.
pub type PerName<T> = SmallVec<[T; 1]>;

/// Takes the outcome of a lookup that no thread waits for.
pub type Continuation = Box<dyn FnOnce(Result<QueryResult>) + Send + Sync>;

impl Query {
    /// A query of names alone.
    #[inline]
    pub fn new(order: SearchOrder, names: impl IntoIterator<Item = LookupName>) -> Query {
        Query {
            order,
            names: names.into_iter().collect(),
            is_like_dlsym: false,
            modules: SmallVec::new(),
            extension: None,
            constructor_order: ConstructorOrder::DependenciesFirst,
        }
    }

    pub(super) fn of_required(library: LibraryId, names: &[CString]) -> Query {
        Query::new(SearchOrder::Library(library), names.iter().map(|name| LookupName::required(name)))
    }
}

impl LookupName {
    #[inline]
    pub(super) fn required(name: &CStr) -> LookupName {
        LookupName { name: name.into(), is_weak: false }
    }
}

impl From<&CStr> for SymbolName {
    #[inline]
    fn from(name: &CStr) -> SymbolName {
        SymbolName(SmallVec::from_slice(name.to_bytes_with_nul()))
    }
}

impl std::ops::Deref for SymbolName {
    type Target = CStr;

    #[inline]
    fn deref(&self) -> &CStr {
        // SAFETY: these are the bytes of a C string.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.0) }
    }
}
