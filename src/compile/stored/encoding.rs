//! The bytes of a stored object's description. Each type is taken apart whole, so that no new field can be forgotten.

use crate::compile::counters::{Counted, CountedFunction, Loops, MulAdd, Probe, Traits};
use crate::executor::wire::{Bytes, Decode, Encode};
use crate::link::{Strength, Symbol, SymbolList};

/// It tells builds of one release apart. Raise it when these bytes change, or what version 1 and its pieces agree on.
pub const REVISION: u32 = 4;

impl Encode for Counted {
    fn encode(&self, output: &mut Vec<u8>) {
        let Counted { functions, size } = self;
        (functions, size).encode(output);
    }
}

impl Decode<'_> for Counted {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (functions, size) = Decode::decode(input)?;
        Some(Counted { functions, size })
    }
}

impl Encode for CountedFunction {
    fn encode(&self, output: &mut Vec<u8>) {
        let CountedFunction { site, traits, loops, size, work, probes } = self;
        ((site, size, work), traits, loops.as_deref(), probes.as_deref()).encode(output);
    }
}

impl Decode<'_> for CountedFunction {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let ((site, size, work), traits, loops, probes): (_, _, Option<Loops>, Option<Vec<_>>) = Decode::decode(input)?;
        Some(CountedFunction { site, traits, loops: loops.map(Box::new), size, work, probes: probes.map(Vec::into) })
    }
}

impl Encode for Probe {
    fn encode(&self, output: &mut Vec<u8>) {
        let Probe { offset, block, call, what } = self;
        (offset, block, call, what).encode(output);
    }
}

impl Decode<'_> for Probe {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (offset, block, call, what) = Decode::decode(input)?;
        Some(Probe { offset, block, call, what })
    }
}

impl Encode for Traits {
    fn encode(&self, output: &mut Vec<u8>) {
        let Traits { is_optnone, may_recur, muladd } = *self;
        (is_optnone, may_recur, muladd as u8).encode(output);
    }
}

impl Decode<'_> for Traits {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (is_optnone, may_recur, muladd): (_, _, u8) = Decode::decode(input)?;
        let muladd = *[MulAdd::Either, MulAdd::Apart, MulAdd::Fused].get(usize::from(muladd))?;
        Some(Traits { is_optnone, may_recur, muladd })
    }
}

impl Encode for Loops {
    fn encode(&self, output: &mut Vec<u8>) {
        let Loops { sites, work, block_count, value_count, fragments, obstacle } = self;
        (sites, (work, block_count, value_count), fragments, obstacle.as_ref().map(|it| Bytes(it.as_bytes())))
            .encode(output);
    }
}

impl Decode<'_> for Loops {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (sites, (work, block_count, value_count), fragments, obstacle): (_, _, _, Option<Bytes>) =
            Decode::decode(input)?;
        let obstacle = obstacle.map(|Bytes(text)| String::from_utf8_lossy(text).into());
        Some(Loops { sites, work, block_count, value_count, fragments, obstacle })
    }
}

impl<T: Encode> Encode for SymbolList<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.len().encode(output);
        self.iter().for_each(|(name, item)| (Bytes(name), item).encode(output));
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for SymbolList<T> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let mut list = SymbolList::default();
        for _ in 0..u32::decode(input)? {
            let (Bytes(name), item) = Decode::decode(input)?;
            list.push(name, item).ok()?;
        }
        list.shrink_to_fit();
        Some(list)
    }
}

/// As it is declared, before it has a place.
impl Encode for Symbol {
    fn encode(&self, output: &mut Vec<u8>) {
        #[rustfmt::skip]
        let Symbol {
            size, strength, alignment_bits, is_interchangeable, is_hidden, is_thread_local, is_function,
            location: _, has_no_address: _, state: _,
        } = *self;
        (size, strength as u8, alignment_bits, (is_interchangeable, is_hidden, is_thread_local, is_function))
            .encode(output);
    }
}

impl Decode<'_> for Symbol {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (size, strength, alignment_bits, flags): (_, u8, _, _) = Decode::decode(input)?;
        let (is_interchangeable, is_hidden, is_thread_local, is_function) = flags;
        let strength = *[Strength::Strong, Strength::Common, Strength::Weak].get(usize::from(strength))?;
        let rest = Symbol::absolute(0);
        Some(Symbol {
            size,
            strength,
            alignment_bits,
            is_interchangeable,
            is_hidden,
            is_thread_local,
            is_function,
            ..rest
        })
    }
}
