//! Lookups.

use std::ffi::CStr;

use jitney::error::Result;
use jitney::session::{LookupName, Query, QueryResult, SearchOrder};

use crate::dylib::Dylib;
use crate::error::{give, guard, with_failed_symbols};
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::pool::mangled;
use crate::symbols::{Flags, LookupSetElement, SymbolMapPair};
use crate::{Opaque, Out, Text, take_all};

#[repr(C)]
struct SearchOrderElement {
    dylib: &'static Dylib,
    sees_hidden: u32,
}

impl Jit {
    #[inline]
    pub fn lookup(&self, order: &SearchOrder, name: &CStr) -> Result<u64> {
        self.session.lookup_from(order, name).map_err(|failure| {
            self.report_failures();
            with_failed_symbols(failure, [name.to_bytes()])
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITLookup(jit: &Jit, address: Out<u64>, name: Text) -> LLVMErrorRef {
    let address = address.write(0);
    guard(|| {
        *address = jit.lookup(&jit.main_order, mangled(name.get()))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcExecutionSessionLookup(
    jit: &'static Jit,
    is_like_dlsym: u32,
    order: *const SearchOrderElement,
    order_count: usize,
    symbols: *const LookupSetElement,
    count: usize,
    handle: extern "C" fn(LLVMErrorRef, *const SymbolMapPair, usize, Opaque),
    context: Opaque,
) {
    // SAFETY: the API's contract.
    let (order, symbols) = unsafe { (take_all(order, order_count), take_all(symbols, count)) };
    let order = SearchOrder::Libraries(order.into_iter().map(|it| (it.dylib.id, it.sees_hidden != 0)).collect());
    let names = symbols.iter().map(|it| LookupName { name: it.name.text().into(), is_weak: it.is_weak != 0 });
    let mut query = Query::new(order, names);
    query.is_like_dlsym = is_like_dlsym != 0;
    let continuation = move |outcome: Result<QueryResult>| match outcome {
        Ok(answers) => {
            let found = symbols.into_iter().zip(answers).filter_map(|(LookupSetElement { name, .. }, answer)| {
                let symbol = answer.filter(|symbol| !symbol.has_no_address)?;
                Some(SymbolMapPair { name, address: symbol.location.offset, flags: Flags::of(&symbol) })
            });
            let found: Vec<_> = found.collect();
            handle(std::ptr::null_mut(), found.as_ptr(), found.len(), context);
        }
        Err(failure) => {
            jit.report_failures();
            handle(
                give(&with_failed_symbols(failure, symbols.iter().map(|it| it.name.bytes()))),
                std::ptr::null(),
                0,
                context,
            );
        }
    };
    jit.session.lookup_then(query, Box::new(continuation));
}
