//! The block that is a function's body.
//!
//! A record names a value by how far back it is in the numbering. One that comes later, as a phi's often does, has its
//! type written too if that cannot be told otherwise, and is filled in at the end.

use super::globals::alignment;
use super::stream::{Block, Entry, Fields, Place, damaged, entry, signed};
use super::vetting::{self, Vetter};
use super::{Numbering, block, constants, metadata};
use crate::error::Result;
use crate::ir::instructions::FIRST_INTEGER_PREDICATE;
use crate::ir::{Body, Constant, GlobalId, Instruction, Module, Opcode, Ordering, Type, Types, Value, tail, unknown};

mod code {
    pub const BLOCK_COUNT: u64 = 1;
    pub const ARITHMETIC: u64 = 2;
    pub const CAST: u64 = 3;
    pub const EXTRACT_ELEMENT: u64 = 6;
    pub const INSERT_ELEMENT: u64 = 7;
    pub const SHUFFLE_VECTOR: u64 = 8;
    pub const RET: u64 = 10;
    pub const BR: u64 = 11;
    pub const SWITCH: u64 = 12;
    pub const INVOKE: u64 = 13;
    pub const UNREACHABLE: u64 = 15;
    pub const PHI: u64 = 16;
    pub const ALLOCA: u64 = 19;
    pub const LOAD: u64 = 20;
    pub const VA_ARG: u64 = 23;
    pub const EXTRACT_VALUE: u64 = 26;
    pub const INSERT_VALUE: u64 = 27;
    pub const COMPARISON: u64 = 28;
    pub const SELECT: u64 = 29;
    pub const INDIRECT_BR: u64 = 31;
    pub const LOCATION_AGAIN: u64 = 33;
    pub const CALL: u64 = 34;
    pub const LOCATION: u64 = 35;
    pub const FENCE: u64 = 36;
    pub const RESUME: u64 = 39;
    pub const ATOMIC_LOAD: u64 = 41;
    pub const ELEMENT_POINTER: u64 = 43;
    pub const STORE: u64 = 44;
    pub const ATOMIC_STORE: u64 = 45;
    pub const CMPXCHG: u64 = 46;
    pub const LANDING_PAD: u64 = 47;
    pub const BUNDLE: u64 = 55;
    pub const NEGATION: u64 = 56;
    pub const CALL_BR: u64 = 57;
    pub const FREEZE: u64 = 58;
    pub const ATOMIC_RMW: u64 = 59;
    pub const BLOCK_ADDRESS_USERS: u64 = 60;
    pub const FIRST_DEBUG_RECORD: u64 = 61;
    pub const LAST_DEBUG_RECORD: u64 = 66;
}

/// Buffers that are kept from one body to the next.
#[derive(Default)]
pub struct Scratch {
    /// An operand's position, and the number and the type of the later value that it stands for.
    forward: Vec<(usize, u32, Type)>,
    /// Those within the last body, if its module has debug information.
    pub blocks: Vec<Place>,
}

pub struct Reader<'a> {
    numbering: &'a mut Numbering,
    vetter: Option<&'a mut Vetter>,
    forward: &'a mut Vec<(usize, u32, Type)>,
    blocks: &'a mut Vec<Place>,
    module: &'a mut Module,
    body: &'a mut Body,
    block_count: u64,
}

impl<'a> Reader<'a> {
    pub fn new(
        numbering: &'a mut Numbering,
        mut vetter: Option<&'a mut Vetter>,
        scratch: &'a mut Scratch,
        module: &'a mut Module,
        body: &'a mut Body,
    ) -> Reader<'a> {
        numbering.values.extend((0..body.instructions.len() as u32).map(Value::local));
        vetter.iter_mut().for_each(|vetter| vetter.begin_body());
        let Scratch { forward, blocks } = scratch;
        forward.clear();
        blocks.clear();
        Reader { numbering, vetter, forward, blocks, module, body, block_count: 0 }
    }

    pub fn read(mut self, bytes: &[u8], place: Place, function: GlobalId) -> Result<()> {
        let mut records = Block::enter(bytes, place, &self.numbering.info);
        loop {
            match records.next_inline()? {
                Entry::Record(code) => self.read_record(code, Fields(&records.fields))?,
                Entry::Block(place) => self.read_block(bytes, place, function)?,
                Entry::End => return self.finish(),
            }
        }
    }

    fn read_block(&mut self, bytes: &[u8], place: Place, function: GlobalId) -> Result<()> {
        self.blocks.extend(self.module.has_debug_info.then_some(place));
        let enter = |numbering: &Numbering| Block::enter(bytes, place, &numbering.info);
        match (place.kind, &mut self.vetter) {
            (block::CONSTANTS, _) => constants::read(enter(self.numbering), self.numbering, self.module),
            (block::METADATA, Some(vetter)) => vetter.read_block(enter(self.numbering), self.numbering, self.module),
            (block::ATTACHMENTS, vetter) => {
                if let Some(vetter) = vetter {
                    let count = self.body.instructions.len() - self.module.signature(function).parameters.len();
                    vetter.read_attachments(enter(self.numbering), self.numbering, count)?;
                }
                metadata::read_attachments(enter(self.numbering), self.numbering, self.module, function)
            }
            (kind, Some(_)) => {
                vetting::read_other(enter(self.numbering), kind, self.numbering.values.len(), self.block_count)
            }
            _ => Ok(()),
        }
    }

    fn finish(self) -> Result<()> {
        self.body.finish()?;
        let is_call = |index: u32| {
            self.body
                .instructions
                .get(index as usize)
                .is_some_and(|it| self.module.types.signature(it.named_type).is_some())
        };
        if u64::from(self.body.block_count()) != self.block_count {
            return Err(damaged("a function does not have as many blocks as it says"));
        } else if !self.body.bundles.iter().all(|bundle| is_call(bundle.instruction)) {
            return Err(damaged("an operand bundle has no call"));
        }
        for &(position, number, ty) in &*self.forward {
            let value = self.numbering.value(number.into())?;
            if self.module.type_of(self.body, value) != ty {
                return Err(damaged("a value is used with another type than it has"));
            }
            self.body.operands[position] = value;
        }
        self.vetter.map_or(Ok(()), |vetter| vetter.finish_body(self.numbering, self.module, self.body))
    }

    #[inline(always)]
    fn read_record(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        let fields = &mut fields;
        let instruction = match code {
            code::LOAD | code::ATOMIC_LOAD => {
                self.operand(fields)?;
                let load = Instruction::new(Opcode::Load, self.numbering.ty(fields.next()?)?);
                access(load, fields, code == code::ATOMIC_LOAD)?
            }
            code::STORE | code::ATOMIC_STORE => {
                let (pointer, value) = (self.reference(fields)?, self.reference(fields)?);
                self.push(value);
                self.push(pointer);
                access(Instruction::new(Opcode::Store, Type::VOID), fields, code == code::ATOMIC_STORE)?
            }
            code::ELEMENT_POINTER => {
                let (_flags, stepped_over) = (fields.next()?, self.numbering.ty(fields.next()?)?);
                let (base, mut lanes) = (self.operand(fields)?, None);
                while !fields.is_empty() {
                    let index = self.operand(fields)?;
                    lanes = lanes.or(self.module.types.lanes(index));
                }
                self.module.element_pointer(stepped_over, base, lanes)?
            }
            code::BR => {
                let first = fields.next()?;
                if let [second, condition] = *fields.0 {
                    self.operand_of(Type::I1, &mut Fields(&[condition]))?;
                    self.blocks(&[first, second])?;
                } else {
                    self.blocks(&[first])?;
                }
                Instruction::new(Opcode::Br, Type::VOID)
            }
            code::CALL => self.read_call(fields)?,
            code::ARITHMETIC => {
                let ty = self.operand(fields)?;
                self.operand_of(ty, fields)?;
                Instruction::new(arithmetic_opcode(fields.next()?, ty, &self.module.types)?, ty)
            }
            code::CAST => {
                self.operand(fields)?;
                let ty = self.numbering.ty(fields.next()?)?;
                Instruction::new(cast_opcode(fields.next()?)?, ty)
            }
            code::COMPARISON => {
                let ty = self.operand(fields)?;
                self.operand_of(ty, fields)?;
                comparison(ty, fields.next()?, self.module)?
            }
            code::ALLOCA => self.read_alloca(fields)?,
            code::LOCATION | code::LOCATION_AGAIN => {
                if let (code::LOCATION, Some(vetter)) = (code, &mut self.vetter) {
                    vetter.location(fields.0)?;
                }
                let (line, column, scope) = match (code, self.body.locations.last()) {
                    (code::LOCATION_AGAIN, Some(last)) => (last.line, last.column, last.scope),
                    _ => (fields.next()? as u32, fields.next()? as u32, fields.next_or_zero() as u32),
                };
                self.body.locate(line, column, scope);
                return Ok(());
            }
            code::BLOCK_COUNT if self.block_count == 0 => {
                self.block_count = fields.next()?.min(Value::MOST as u64);
                return Ok(());
            }
            code::BUNDLE => return self.read_bundle(fields),
            code::BLOCK_ADDRESS_USERS => return Ok(()),
            code::FIRST_DEBUG_RECORD..=code::LAST_DEBUG_RECORD => {
                let values = self.numbering.values.len();
                return self.vetter.as_mut().map_or(Ok(()), |vetter| vetter.debug_record(code, fields.0, values));
            }
            _ => self.read_rare(code, fields)?,
        };
        let result = self.body.push(instruction);
        if instruction.ty != Type::VOID {
            self.numbering.values.push(result);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_rare(&mut self, code: u64, fields: &mut Fields) -> Result<Instruction> {
        let (opcode, ty) = match code {
            code::RET if fields.is_empty() => (Opcode::Ret, Type::VOID),
            code::RET => (Opcode::Ret, self.operand(fields).map(|_| Type::VOID)?),
            code::RESUME => (Opcode::Resume, self.operand(fields).map(|_| Type::VOID)?),
            code::UNREACHABLE => (Opcode::Unreachable, Type::VOID),
            code::SWITCH => {
                self.operand_of(self.numbering.ty(fields.next()?)?, fields)?;
                self.numbering.values(fields.0.iter().skip(1).step_by(2), &mut self.body.operands)?;
                if fields.0.len().is_multiple_of(2) {
                    return Err(damaged("a case has no target"));
                }
                fields.0.iter().step_by(2).try_for_each(|&target| self.blocks(&[target]))?;
                (Opcode::Switch, Type::VOID)
            }
            code::INDIRECT_BR => {
                self.operand_of(self.numbering.ty(fields.next()?)?, fields)?;
                self.blocks(fields.0)?;
                (Opcode::IndirectBr, Type::VOID)
            }
            code::INVOKE | code::CALL_BR => return self.read_branching_call(code, fields),
            code::PHI => {
                // An odd field at the end is the flags.
                let (ty, entries) = (self.numbering.ty(fields.next()?)?, fields.0.chunks_exact(2));
                entries.clone().try_for_each(|entry| self.operand_of(ty, &mut Fields(&[signed(entry[0]) as u64])))?;
                entries.into_iter().try_for_each(|entry| self.blocks(&entry[1..]))?;
                (Opcode::Phi, ty)
            }
            code::SELECT => {
                let (x @ (_, ty), y) = (self.reference(fields)?, fields.next()?);
                self.operand(fields)?;
                self.push(x);
                self.operand_of(ty, &mut Fields(&[y]))?;
                (Opcode::Select, ty)
            }
            code::NEGATION => (Opcode::FNeg, self.operand(fields)?),
            code::FREEZE => (Opcode::Freeze, self.operand(fields)?),
            code::VA_ARG => {
                self.operand_of(self.numbering.ty(fields.next()?)?, fields)?;
                (Opcode::VaArg, self.numbering.ty(fields.next()?)?)
            }
            code::EXTRACT_VALUE => {
                let whole = self.operand(fields)?;
                self.member_indices(fields)?;
                (Opcode::ExtractValue, self.module.indexed_type(whole, &self.body.pending_operands()[1..])?)
            }
            code::INSERT_VALUE => {
                let (whole, _part) = (self.operand(fields)?, self.operand(fields)?);
                self.member_indices(fields)?;
                (Opcode::InsertValue, whole)
            }
            code::EXTRACT_ELEMENT => {
                let (vector, _index) = (self.operand(fields)?, self.operand(fields)?);
                (Opcode::ExtractElement, self.module.types.scalar(vector))
            }
            code::INSERT_ELEMENT => {
                let vector = self.operand(fields)?;
                self.operand_of(self.module.types.scalar(vector), fields)?;
                self.operand(fields)?;
                (Opcode::InsertElement, vector)
            }
            code::SHUFFLE_VECTOR => {
                let vector = self.operand(fields)?;
                self.operand_of(vector, fields)?;
                let mask = self.operand(fields)?;
                (Opcode::ShuffleVector, self.module.shuffled_type(vector, mask)?)
            }
            code::LANDING_PAD => {
                let (ty, cleans_up) = (self.numbering.ty(fields.next()?)?, fields.next()? != 0);
                for _ in 0..fields.next()? {
                    let (is_filter, clause) = (fields.next()? != 0, self.operand(fields)?);
                    if is_filter != self.module.types.is_aggregate(clause) {
                        return Err(damaged("a landingpad's clause has the wrong type"));
                    }
                }
                return Ok(Instruction { variant: cleans_up.into(), ..Instruction::new(Opcode::LandingPad, ty) });
            }
            code::FENCE | code::CMPXCHG | code::ATOMIC_RMW => return self.read_atomic(code, fields),
            48..=52 => return unknown!("Windows' exception handling"),
            _ => return unknown!("the instruction record {code}"),
        };
        Ok(Instruction::new(opcode, ty))
    }

    fn read_atomic(&mut self, code: u64, fields: &mut Fields) -> Result<Instruction> {
        if code == code::FENCE {
            return Ok(Instruction {
                ordering: Ordering::numbered(fields.next()?)?,
                ..Instruction::new(Opcode::Fence, Type::VOID)
            });
        }
        let (_pointer, ty) = (self.operand(fields)?, self.operand(fields)?);
        let mut it = if code == code::CMPXCHG {
            self.operand_of(ty, fields)?;
            Instruction::new(Opcode::CmpXchg, self.module.types.structure(&[ty, Type::I1], false)?)
        } else {
            Instruction { variant: fields.next()?.min(255) as u8, ..Instruction::new(Opcode::AtomicRmw, ty) }
        };
        it.is_volatile = fields.next()? != 0;
        it.ordering = Ordering::numbered(fields.next()?)?;
        let _scope = fields.next()?;
        if code == code::CMPXCHG {
            it.variant = Ordering::numbered(fields.next()?)? as u8;
            let _is_weak = fields.next()?;
        }
        it.align_bits = required_alignment(fields.next_or_zero())?;
        Ok(it)
    }

    /// Its flags hold the alignment in two pieces.
    fn read_alloca(&mut self, fields: &mut Fields) -> Result<Instruction> {
        const IS_ARGUMENT_OR_ERROR: u64 = 1 << 5 | 1 << 7;
        const HAS_TYPE: u64 = 1 << 6;
        let (named_type, _count_type) = (self.numbering.ty(fields.next()?)?, fields.next()?);
        self.body.operands.push(self.numbering.value(fields.next()?)?);
        let flags = fields.next()?;
        if flags & (HAS_TYPE | IS_ARGUMENT_OR_ERROR) != HAS_TYPE {
            return unknown!("an alloca that is inalloca or swifterror, or has no type");
        }
        let align_bits = required_alignment(flags & 31 | (flags >> 8 & 7) << 5)?;
        let ty = self.module.types.pointer(fields.next_or_zero())?;
        Ok(Instruction { named_type, align_bits, ..Instruction::new(Opcode::Alloca, ty) })
    }

    #[inline]
    fn read_call(&mut self, fields: &mut Fields) -> Result<Instruction> {
        const MARKERS: [(u64, u8); 3] = [(1 << 14, tail::MUST_TAIL), (1, tail::TAIL), (1 << 16, tail::NO_TAIL)];
        const HAS_SIGNATURE: u64 = 1 << 15;
        const HAS_FAST_MATH_FLAGS: u64 = 1 << 17;
        let (attributes, flags) = (self.numbering.attributes(fields.next()?)?, fields.next()?);
        if flags & HAS_SIGNATURE == 0 {
            return unknown!("a call that has no signature");
        } else if flags & HAS_FAST_MATH_FLAGS != 0 {
            fields.next()?;
        }
        let variant = MARKERS.iter().find(|it| flags & it.0 != 0).map_or(0, |it| it.1);
        Ok(Instruction {
            variant,
            attributes,
            convention: convention(flags >> 1),
            ..self.callee_and_arguments(fields)?
        })
    }

    fn read_branching_call(&mut self, code: u64, fields: &mut Fields) -> Result<Instruction> {
        let (attributes, flags, first) = (self.numbering.attributes(fields.next()?)?, fields.next()?, fields.next()?);
        let (opcode, convention, count) = match code {
            code::INVOKE => (Opcode::Invoke, convention(flags), 1),
            _ => (Opcode::CallBr, convention(flags >> 1), fields.next()?),
        };
        let others = fields.take(count)?;
        let call = self.callee_and_arguments(fields)?;
        self.blocks(&[first])?;
        self.blocks(others)?;
        Ok(Instruction { opcode, attributes, convention, ..call })
    }

    #[inline]
    fn callee_and_arguments(&mut self, fields: &mut Fields) -> Result<Instruction> {
        let named_type = self.numbering.ty(fields.next()?)?;
        let signature = self.module.types.signature(named_type).ok_or_else(|| damaged("a call has no signature"))?;
        let result = signature.result;
        self.operand(fields)?;
        for index in 0.. {
            match self.module.types.signature(named_type).and_then(|it| it.parameters.get(index).copied()) {
                Some(Type::METADATA) => {
                    let (number, callee) =
                        (self.number_at(fields.next()?), self.body.pending_operands()[0].as_global());
                    if let Some(vetter) = &mut self.vetter {
                        vetter.argument(number, callee.map_or(&[], |it| &self.module[it].name), index);
                    }
                    self.body.operands.push(self.module.intern(Type::METADATA, Constant::Metadata));
                }
                Some(ty) => self.operand_of(ty, fields)?,
                None if fields.is_empty() => break,
                None => drop(self.operand(fields)?),
            }
        }
        Ok(Instruction { named_type, ..Instruction::new(Opcode::Call, result) })
    }

    /// It comes before its call.
    fn read_bundle(&mut self, fields: &mut Fields) -> Result<()> {
        const METADATA_FOLLOWS: u64 = 0x8000_0000;
        let tag = fields.next()?;
        while let Some(&first) = fields.0.first() {
            if first == METADATA_FOLLOWS {
                return unknown!("metadata in an operand bundle");
            }
            self.operand(fields)?;
        }
        let tag = entry(&self.numbering.bundle_tags, tag, "bundle tag")?;
        self.body.push_bundle(self.body.instructions.len() as u32, tag);
        Ok(())
    }

    fn member_indices(&mut self, fields: &Fields) -> Result<()> {
        fields.0.iter().try_for_each(|&index| self.module.member_index(index).map(|it| self.body.operands.push(it)))
    }

    #[inline]
    fn blocks(&mut self, numbers: &[u64]) -> Result<()> {
        for &number in numbers {
            if number >= self.block_count {
                return Err(damaged(format_args!("there is no block {number}")));
            }
            self.body.operands.push(Value::block(number as u32));
        }
        Ok(())
    }

    /// Pushes an operand, and gives its type.
    #[inline(always)]
    fn operand(&mut self, fields: &mut Fields) -> Result<Type> {
        let reference = self.reference(fields)?;
        self.push(reference);
        Ok(reference.1)
    }

    /// Pushes one whose type follows from the instruction. If it has another, the checker says so.
    #[inline(always)]
    fn operand_of(&mut self, ty: Type, fields: &mut Fields) -> Result<()> {
        fields.next().map(|distance| self.push((self.number_at(distance), ty)))
    }

    /// A value's number and its type.
    #[inline(always)]
    fn reference(&mut self, fields: &mut Fields) -> Result<(u32, Type)> {
        let number = self.number_at(fields.next()?);
        match self.numbering.values.get(number as usize) {
            Some(&value) => Ok((number, self.module.type_of(self.body, value))),
            None => Ok((number, self.numbering.ty(fields.next()?)?)),
        }
    }

    #[inline(always)]
    fn number_at(&self, distance: u64) -> u32 {
        (self.numbering.values.len() as u32).wrapping_sub(distance as u32)
    }

    #[inline(always)]
    fn push(&mut self, (number, ty): (u32, Type)) {
        let known = self.numbering.values.get(number as usize).copied();
        if known.is_none() {
            self.forward.push((self.body.operands.len(), number, ty));
        }
        self.body.operands.push(known.unwrap_or(Value::local(0)));
    }
}

impl Numbering {
    fn values<'f>(&self, mut numbers: impl Iterator<Item = &'f u64>, values: &mut Vec<Value>) -> Result<()> {
        numbers.try_for_each(|&number| self.value(number).map(|value| values.push(value)))
    }
}

/// The end of a load's or a store's record.
#[inline(always)]
fn access(mut it: Instruction, fields: &mut Fields, is_atomic: bool) -> Result<Instruction> {
    it.align_bits = required_alignment(fields.next()?)?;
    it.is_volatile = fields.next()? != 0;
    if is_atomic {
        it.ordering = Ordering::numbered(fields.next()?)?;
    }
    Ok(it)
}

#[inline(always)]
fn required_alignment(field: u64) -> Result<u8> {
    alignment(field)?.map_or_else(|| unknown!("an access with no alignment, as LLVM wrote before version 13"), Ok)
}

fn convention(flags: u64) -> u16 {
    flags as u16 & 1023
}

/// Floats have the numbers of the signed operations.
#[inline]
pub fn arithmetic_opcode(number: u64, ty: Type, types: &Types) -> Result<Opcode> {
    use Opcode::*;
    let opcode = *entry(&[Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor], number, "operator")?;
    Ok(match opcode {
        _ if !types.is_float(types.scalar(ty)) => opcode,
        Add => FAdd,
        Sub => FSub,
        Mul => FMul,
        SDiv => FDiv,
        SRem => FRem,
        _ => opcode,
    })
}

#[inline]
pub fn cast_opcode(number: u64) -> Result<Opcode> {
    use Opcode::*;
    const CASTS: [Opcode; 14] = [
        Trunc,
        ZExt,
        SExt,
        FpToUi,
        FpToSi,
        UiToFp,
        SiToFp,
        FpTrunc,
        FpExt,
        PtrToInt,
        IntToPtr,
        BitCast,
        AddrSpaceCast,
        PtrToAddr,
    ];
    CASTS.get(number as usize).map_or_else(|| unknown!("the cast {number}"), |&opcode| Ok(opcode))
}

#[inline]
pub fn comparison(operand: Type, predicate: u64, module: &mut Module) -> Result<Instruction> {
    let variant = predicate.min(255) as u8;
    let opcode = if variant < FIRST_INTEGER_PREDICATE { Opcode::FCmp } else { Opcode::ICmp };
    Ok(Instruction { variant, ..Instruction::new(opcode, module.comparison_type(operand)?) })
}
