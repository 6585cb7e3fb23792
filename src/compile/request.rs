//! A plain description of a piece that LLVM is to make from a tiered module's original bytes.
//!
//! It has no address and no callback in it, so another process can serve it. Functions go by the names that the module's
//! objects know them by.

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, Sym};

use super::counters::{Count, Fragment, FragmentSource, Loops, Meaning, MulAdd, Probed};
use super::split::{BODY_PREFIX, Role};
use crate::executor::wire::{Bytes, Decode, Encode};

/// See the top of this file.
#[derive(Default)]
pub struct PieceRequest {
    /// Those that version 1 has, or may yet get, a body for.
    pub functions: Vec<RequestedFunction>,
    /// Whether any other function may be inlined. It may not in a lazy module, where it may not even link.
    pub inlines_others: bool,
    /// If there is one, it is all that the piece defines. It is named after its function, with `.loop`.
    pub continuation: Option<Continuation>,
}

/// What a piece is to do about one function.
pub struct RequestedFunction {
    #[allow(missing_docs)]
    pub name: Box<[u8]>,
    /// Whatever this says, it gets no body if it can have only one.
    pub role: Role,
    /// Its profile. A callee is a position in [`PieceRequest::functions`].
    pub counts: Vec<Count>,
    /// Its present body may be called without its stub.
    pub is_in_reach: bool,
    /// How version 1 rounds.
    pub muladd: MulAdd,
}

/// A loop that is to go on in optimized code. See [`super::llvm::interface::LoopEntry`].
#[allow(missing_docs)]
pub struct Continuation {
    /// A position in [`PieceRequest::functions`].
    pub function: u32,
    pub block: u32,
    pub block_count: u32,
    pub value_count: u32,
    pub fragments: Vec<Fragment>,
}

impl Continuation {
    /// For one of a function's loops, by its index.
    pub fn new(function: u32, loops: &Loops, index: u32) -> Continuation {
        let (site, block) = loops.sites[index as usize];
        let from_site = |&fragment: &Fragment| match fragment.source {
            FragmentSource::NearSite => Fragment { number: fragment.number - i64::from(site), ..fragment },
            _ => fragment,
        };
        let fragments = loops.fragments.iter().map(from_site).collect();
        Continuation { function, block, block_count: loops.block_count, value_count: loops.value_count, fragments }
    }
}

/// The functions whose bodies a piece's object calls directly in others.
pub fn bodies_called_by(object: &[u8]) -> Vec<&[u8]> {
    let sections = FileHeader64::<LE>::parse(object).and_then(|file| file.sections(LE, object));
    let Ok(symbols) = sections.and_then(|all| all.symbols(LE, object, object::elf::SHT_SYMTAB)) else {
        return Vec::new();
    };
    let imports = symbols.iter().filter(|symbol| symbol.is_undefined(LE));
    imports.filter_map(|symbol| symbols.symbol_name(LE, symbol).ok()?.strip_prefix(BODY_PREFIX)).collect()
}

impl Encode for PieceRequest {
    fn encode(&self, output: &mut Vec<u8>) {
        (&self.functions, self.inlines_others, self.continuation.as_slice()).encode(output);
    }
}

impl Decode<'_> for PieceRequest {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (functions, inlines_others, mut continuations): (_, _, Vec<_>) = Decode::decode(input)?;
        Some(PieceRequest { functions, inlines_others, continuation: continuations.pop() })
    }
}

impl Encode for RequestedFunction {
    fn encode(&self, output: &mut Vec<u8>) {
        (Bytes(&self.name), (self.role as u8, self.is_in_reach, self.muladd as u8), &self.counts).encode(output);
    }
}

impl Decode<'_> for RequestedFunction {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (Bytes(name), (role, is_in_reach, muladd), counts): (_, (u8, _, u8), _) = Decode::decode(input)?;
        let role = *[Role::Opaque, Role::Inlinable, Role::Absorbed, Role::Hot, Role::Root].get(usize::from(role))?;
        let muladd = *[MulAdd::Either, MulAdd::Apart, MulAdd::Fused].get(usize::from(muladd))?;
        Some(RequestedFunction { name: name.into(), role, counts, is_in_reach, muladd })
    }
}

impl Encode for Count {
    fn encode(&self, output: &mut Vec<u8>) {
        ((self.count, self.block, self.callee, self.call), self.what).encode(output);
    }
}

impl Decode<'_> for Count {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let ((count, block, callee, call), what) = Decode::decode(input)?;
        Some(Count { count, block, callee, call, what })
    }
}

impl Encode for Probed {
    fn encode(&self, output: &mut Vec<u8>) {
        (*self as u8).encode(output);
    }
}

impl Decode<'_> for Probed {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        [Probed::Block, Probed::IfTrue, Probed::IfFalse, Probed::Callee].get(usize::from(u8::decode(input)?)).copied()
    }
}

impl Encode for Continuation {
    fn encode(&self, output: &mut Vec<u8>) {
        ((self.function, self.block, self.block_count, self.value_count), &self.fragments).encode(output);
    }
}

impl Decode<'_> for Continuation {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let ((function, block, block_count, value_count), fragments) = Decode::decode(input)?;
        Some(Continuation { function, block, block_count, value_count, fragments })
    }
}

impl Encode for Fragment {
    fn encode(&self, output: &mut Vec<u8>) {
        ((self.value, self.first_bit, self.bits), self.meaning as u8, self.source as u8, self.number).encode(output);
    }
}

impl Decode<'_> for Fragment {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        use FragmentSource::*;
        let ((value, first_bit, bits), meaning, source, number): (_, u8, u8, _) = Decode::decode(input)?;
        let meaning = *[Meaning::Itself, Meaning::Content, Meaning::Label].get(usize::from(meaning))?;
        let source = *[Constant, FrameAddress, InFrame, InRegisters, NearSite].get(usize::from(source))?;
        Some(Fragment { value, first_bit, bits, meaning, source, number })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::executor::wire::{decode, encode};

    #[test]
    fn a_request_crosses_whole_and_finds_words_from_its_own_site() {
        let source = FragmentSource::NearSite;
        let word = Fragment { value: 3, first_bit: 64, bits: 16, meaning: Meaning::Label, source, number: 200 };
        let in_frame = Fragment { source: FragmentSource::InFrame, number: -8, ..word };
        let loops = Loops { sites: vec![(96, 1), (120, 4)], fragments: vec![word, in_frame], ..Loops::default() };
        let function = RequestedFunction {
            name: b"f"[..].into(),
            role: Role::Absorbed,
            counts: vec![Count { count: 9, block: 8, callee: 7, call: 6, what: Probed::Callee }],
            is_in_reach: false,
            muladd: MulAdd::Fused,
        };
        let continuation = Some(Continuation::new(0, &loops, 1));
        let bytes = encode(&PieceRequest { functions: vec![function], inlines_others: true, continuation });

        let received: PieceRequest = decode(&bytes).unwrap();
        assert_eq!(encode(&received), bytes);
        let continuation = received.continuation.unwrap();
        assert_eq!((continuation.block, continuation.fragments), (4, vec![Fragment { number: 80, ..word }, in_frame]));
        assert!(decode::<PieceRequest>(&bytes[..bytes.len() - 1]).is_none());
    }
}
