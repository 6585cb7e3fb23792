//! Reads LLVM's IR, and has `lower/` write each function's low-level IR.
//!
//! A value is a run of *lanes*, one for each scalar in it. Many instructions only rearrange lanes, and so cost nothing.

mod attributes;
mod calls;
mod control;
mod data;
mod globals;
mod instructions;
mod intrinsics;
pub mod llvm;
mod treatment;
mod types;

use hashbrown::HashMap;
use object::elf;

use self::attributes::AttributeCache;
use self::control::Flow;
use self::data::{Content, refuse_constant};
use self::globals::Access;
pub use self::globals::Globals;
use self::llvm::{Module, kind, type_kind};
use self::treatment::Subject;
use self::types::{Shape, Types, scalar_of};
use super::lir::{Destination, Inst, Operand};
use super::lower::{Builder, Value};
use super::target::Passed;
use super::{Options, Result, refuse};
use crate::error::Quoted;
use crate::link::AVAILABLE_CODE;
use crate::link::builder::Place;

/// The position of a value's first lane in [`Reader::lanes`].
type Lanes = u32;

pub struct Reader {
    pub builder: Builder,
    types: Types,
    attributes: AttributeCache,
    /// Of all variables so far.
    data_size: u64,
    /// Kept for its allocation.
    content: Content,
    /// The rest is of the current function.
    values: HashMap<llvm::Value, Lanes>,
    lanes: Vec<Value>,
    flow: Flow,
    /// Kept for its allocation.
    passed: Vec<Passed>,
}

impl Reader {
    pub fn new(module: Module, Options { is_debugged, uses_available }: Options) -> Result<Reader> {
        module.flag_names().into_iter().try_for_each(|name| treatment::check(Subject::ModuleFlag, name, b"", true))?;
        if module.has_assembly() {
            return refuse("module-level assembly");
        } else if is_debugged && module.has_metadata(c"llvm.dbg.cu") {
            return refuse("debug information for a debugger or profiler");
        }
        let (attributes, content, flow, passed) = Default::default();
        let (builder, types) = (Builder::new(Globals::new(module, uses_available)), Types::new(module.layout()));
        Ok(Reader {
            builder,
            types,
            attributes,
            data_size: 0,
            content,
            values: HashMap::with_capacity(56),
            lanes: Vec::with_capacity(64),
            flow,
            passed,
        })
    }

    /// Leaves the function in the builder.
    pub fn read_function(&mut self, function: llvm::Value) -> Result<Destination> {
        function.prefetch();
        self.builder.begin_function();
        clear(&mut self.values);
        self.lanes.clear();
        let (symbol, _) = self.builder.globals.symbol(function)?;
        self.read_parameters(function)?;
        self.read_blocks(function)?;
        if function.always_needs_personality() {
            self.use_personality(function)?;
        }
        let name = if function.has_body() { function.section() } else { Some(AVAILABLE_CODE) };
        name.map_or(Ok(()), |name| treatment::check(Subject::FunctionSection, name, b"", true))?;
        let section = self.builder.globals.section(name.unwrap_or(b".text"), elf::SHT_PROGBITS, elf::SHF_EXECINSTR)?;
        Ok(Destination { symbol, section, align: function.align().into() })
    }

    /// Gives the object.
    pub fn finish(self) -> Result<Vec<u8>> {
        let Globals { mut object, blocks, replaced_function, .. } = self.builder.globals;
        if let Some(function) = replaced_function {
            return refuse(format_args!("a definition of {}, which its own code calls", Quoted(function.name())));
        }
        // Nothing can jump to a block that no `indirectbr` lists, so any address will do for it.
        let text = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        for (&symbol, text) in blocks.values().zip(text.into_iter().cycle()) {
            if let Place::Undefined = object[symbol].place {
                object[symbol].place = Place::In(text, 0);
            }
        }
        Ok(object.finish())
    }

    #[inline]
    fn shape(&mut self, value: llvm::Value) -> Result<Shape> {
        self.types.shape(value.its_type())
    }

    /// A constant is worked out anew at each use, so that it takes no register in between.
    #[inline]
    fn value(&mut self, value: llvm::Value) -> Result<Lanes> {
        self.values.get(&value).copied().map_or_else(|| self.constant(value), Ok)
    }

    #[inline]
    fn operand(&mut self, user: llvm::Value, index: u32) -> Result<Lanes> {
        self.value(user.operand(index))
    }

    /// An operand that is one scalar.
    #[inline]
    fn scalar(&mut self, user: llvm::Value, index: u32) -> Result<Value> {
        self.operand(user, index).map(|lanes| self.lane(lanes, 0))
    }

    #[inline]
    fn lane(&self, lanes: Lanes, index: u32) -> Value {
        self.lanes[(lanes + index) as usize]
    }

    #[inline]
    fn keep(&mut self, value: impl Into<Value>) -> Lanes {
        self.lanes.push(value.into());
        self.lanes.len() as Lanes - 1
    }

    /// Makes a value lane by lane. `make` must make no other meanwhile.
    #[inline]
    fn each_lane(&mut self, length: u32, mut make: impl FnMut(&mut Reader, u32) -> Value) -> Lanes {
        let first = self.lanes.len() as Lanes;
        for index in 0..length {
            let lane = make(self, index);
            self.lanes.push(lane);
        }
        first
    }

    fn constant(&mut self, constant: llvm::Value) -> Result<Lanes> {
        let what = constant.kind();
        let address = match what {
            kind::INTEGER | kind::FLOAT if constant.its_type().kind() != type_kind::VECTOR => {
                self.shape(constant)?;
                return Ok(self.keep(Value::constant(constant.bits(), 128)));
            }
            kind::NULL | kind::ZEROS | kind::UNDEF | kind::POISON => {
                let length = self.shape(constant)?.length;
                return Ok(self.each_lane(length, |_, _| Value::ZERO));
            }
            kind::FUNCTION | kind::VARIABLE | kind::ALIAS | kind::INDIRECT_FUNCTION => {
                scalar_of(constant.its_type())?;
                match self.builder.globals.symbol(constant)? {
                    (symbol, Access::Near) => Operand::Symbol(symbol, 0),
                    (symbol, Access::Far) => self.builder.define(|to| Inst::FarAddress { to, symbol }),
                    (symbol, Access::ThreadLocal) => self.builder.define(|to| Inst::ThreadAddress { to, symbol }),
                }
            }
            kind::BLOCK_ADDRESS => Operand::Symbol(self.builder.globals.block(constant.addressed_block()), 0),
            kind::EXPRESSION => return self.operation(constant, constant.constant_opcode()),
            kind::ARRAY
            | kind::STRUCT
            | kind::VECTOR
            | kind::DATA_ARRAY
            | kind::DATA_VECTOR
            | kind::INTEGER
            | kind::FLOAT => {
                let (length, mut all) = (self.shape(constant)?.length as usize, Vec::new());
                for element in (0..).map_while(|index| constant.constant_element(index)) {
                    let (first, count) = (self.value(element)? as usize, self.shape(element)?.length as usize);
                    all.extend_from_slice(&self.lanes[first..][..count]);
                }
                return if all.len() == length {
                    Ok(self.each_lane(length as u32, |_, it| all[it as usize]))
                } else {
                    refuse_constant(constant)
                };
            }
            _ => return refuse("a constant of an unknown kind"),
        };
        Ok(self.keep(address))
    }
}

/// Clearing costs as much as a table has room for, so one that a large function left is not kept for small ones.
fn clear<K: Eq + std::hash::Hash, V>(table: &mut HashMap<K, V>) {
    if table.capacity() > 4096.max(16 * table.len()) { *table = HashMap::new() } else { table.clear() }
}
