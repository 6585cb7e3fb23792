//! Lookups.

use std::ffi::CStr;

use jitney::error::Result;
use jitney::session::{LookupName, Query, QueryResult, SearchOrder};

use crate::dylib::Dylib;
use crate::error::{give, guard, wanting};
use crate::host::LLVMErrorRef;
use crate::jit::Jit;
use crate::pool::mangled;
use crate::symbols::{Flags, Located, Sought};
use crate::{Opaque, Out, Text, take_all};

#[repr(C)]
struct Searched {
    dylib: &'static Dylib,
    sees_hidden: u32,
}

impl Jit {
    #[inline]
    pub fn lookup(&self, order: &SearchOrder, name: &CStr) -> Result<u64> {
        self.session.lookup_from(order, name).map_err(|failure| {
            self.report_failures();
            wanting(failure, [name.to_bytes()])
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
    order: *const Searched,
    order_count: usize,
    symbols: *const Sought,
    count: usize,
    handle: extern "C" fn(LLVMErrorRef, *const Located, usize, Opaque),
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
            let found = symbols.into_iter().zip(answers).filter_map(|(Sought { name, .. }, answer)| {
                let symbol = answer.filter(|symbol| !symbol.has_no_address)?;
                Some(Located { name, address: symbol.location.offset, flags: Flags::of(&symbol) })
            });
            let found: Vec<_> = found.collect();
            handle(std::ptr::null_mut(), found.as_ptr(), found.len(), context);
        }
        Err(failure) => {
            jit.report_failures();
            handle(give(&wanting(failure, symbols.iter().map(|it| it.name.bytes()))), std::ptr::null(), 0, context);
        }
    };
    jit.session.lookup_then(query, Box::new(continuation));
}
