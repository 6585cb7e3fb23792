//! The rules that tie a function's instructions together: where each may stand, and that values come before their uses.
//!
//! Unoptimized code has few phis, and nearly all its values are used in their own block or come from the entry. So the
//! graph and its dominators are worked out only when an instruction needs them.

use hashbrown::HashMap;

use super::dominators::{Dominators, Edges};
use super::{Verdict, operands, require};
use crate::ir::{Body, Constant, GlobalId, Module, Opcode, Operation, Slot, Type, Value, ValueKind, tail};

/// Buffers that are kept from one function to the next.
#[derive(Default)]
pub struct Flow {
    edges: Vec<(u32, u32)>,
    successors: Edges,
    predecessors: Edges,
    dominators: Dominators,
    has_graph: bool,
    has_dominators: bool,
    /// By an invoke's block: whether its normal edge is the only way into its target, apart from loops.
    only_ways_in: HashMap<u32, bool>,
    /// The entries of one phi.
    entries: Vec<(u32, Value)>,
    /// That of the landing pads and resumes so far.
    exception_type: Option<Type>,
}

impl Flow {
    /// An error is the index of an instruction, and the rule that it breaks.
    pub fn check(&mut self, module: &Module, function: GlobalId, body: &Body) -> Result<(), (u32, &'static str)> {
        (self.has_graph, self.has_dominators, self.exception_type) = (false, false, None);
        for block in 0..body.block_count() {
            let instructions = body.block(block);
            // The entry's terminator may be an invoke.
            let entry_end = body.block(0).end - 1;
            for index in instructions.clone() {
                let it = body.operation(index);
                self.check_instruction(module, function, body, block, index, it).map_err(|rule| (index, rule))?;
                for (position, &operand) in it.operands.iter().enumerate() {
                    let source = operand.index();
                    let is_at_hand =
                        operand.is_local() && source < index && (source >= instructions.start || source < entry_end);
                    if !is_at_hand && it.opcode != Opcode::Phi {
                        self.check_operand(module, body, block, index, position).map_err(|rule| (index, rule))?;
                    }
                }
            }
        }
        for bundle in &body.bundles {
            let (call, block) = (bundle.instruction, body.block_of(bundle.instruction));
            let is_available = |it: &Value| !it.is_local() || self.dominates(body, it.index(), block, call);
            require(body.bundle_operands(bundle).iter().all(is_available), NOT_DOMINATED)
                .map_err(|rule| (call, rule))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn check_instruction(
        &mut self,
        module: &Module,
        function: GlobalId,
        body: &Body,
        block: u32,
        index: u32,
        it: Operation,
    ) -> Verdict {
        operands::check(module, body, it)?;
        match it.opcode {
            Opcode::Phi => return self.check_phi(body, block, index),
            Opcode::Ret => {
                let returned = it.operands.first().map_or(Type::VOID, |&value| module.type_of(body, value));
                require(returned == module.signature(function).result, "this is not the function's result type")?;
            }
            Opcode::LandingPad | Opcode::Resume | Opcode::Invoke => {
                self.check_unwinding(module, function, body, block, index)?
            }
            Opcode::Call if it.variant == tail::MUST_TAIL => check_must_tail(module, function, body, index)?,
            _ => {}
        }
        Ok(())
    }

    /// That it is something which can be used here.
    #[inline(always)]
    fn check_operand(&mut self, module: &Module, body: &Body, block: u32, index: u32, position: usize) -> Verdict {
        let it = body.operation(index);
        let (operand, is_call) =
            (it.operands[position], matches!(it.opcode, Opcode::Call | Opcode::Invoke | Opcode::CallBr));
        match operand.kind() {
            ValueKind::Local(definition) => require(self.dominates(body, definition, block, index), NOT_DOMINATED),
            ValueKind::Block(target) => require(target != 0, "nothing can branch to the entry block"),
            _ if is_call && position == 0 => Ok(()),
            ValueKind::Global(global) => require(module[global].intrinsic.is_none(), "an intrinsic has no address"),
            ValueKind::Constant(_) => require(
                !matches!(module.constant(operand), Some(Constant::Assembly(_))),
                "inline assembly has no address",
            ),
        }
    }

    /// Whether a local value has been computed whenever an instruction in some block is reached.
    #[inline]
    fn dominates(&mut self, body: &Body, definition: u32, block: u32, user: u32) -> bool {
        let is_earlier_in_block = definition >= body.block(block).start;
        // The entry's terminator may be an invoke.
        let is_in_entry = definition + 1 < body.block(0).end;
        (definition < user && (is_earlier_in_block || is_in_entry)) || self.dominates_from_afar(body, definition, block)
    }

    #[inline(never)]
    fn dominates_from_afar(&mut self, body: &Body, definition: u32, block: u32) -> bool {
        self.need_dominators(body);
        let (home, defining) = (body.block_of(definition), body.operation(definition));
        if !self.dominators.is_reachable(block) {
            true
        } else if defining.opcode == Opcode::Invoke {
            self.edge_dominates(home, defining.blocks()[0].index(), block)
        } else {
            home != block && self.dominators.dominates(home, block)
        }
    }

    /// An invoke has a result only along its normal edge.
    fn edge_dominates(&mut self, from: u32, to: u32, block: u32) -> bool {
        let Flow { dominators, predecessors, only_ways_in, .. } = self;
        let is_only_way_in = || predecessors.of(to).iter().all(|&it| it == from || dominators.dominates(to, it));
        dominators.dominates(to, block) && *only_ways_in.entry(from).or_insert_with(is_only_way_in)
    }

    fn check_phi(&mut self, body: &Body, block: u32, index: u32) -> Verdict {
        let phi = body.operation(index);
        require(follows_only_phis(body, block, index), "PHI nodes must come first in their block")?;
        self.need_graph(body);
        self.entries.clear();
        self.entries.extend(phi.blocks().iter().map(|source| source.index()).zip(phi.values().iter().copied()));
        self.entries.sort_unstable_by_key(|entry| entry.0);
        let sources = self.entries.iter().map(|entry| &entry.0);
        require(sources.eq(self.predecessors.of(block)), "a phi needs one entry for each edge into its block")?;
        let agree = |pair: &[(u32, Value)]| pair[0].0 != pair[1].0 || pair[0].1 == pair[1].1;
        require(self.entries.windows(2).all(agree), "a phi has two values for one block")?;

        // Its value is used at the end of the edge's source.
        for (&value, source) in phi.values().iter().zip(phi.blocks()).filter(|(value, _)| value.is_local()) {
            let (end, terminator) = (body.block(source.index()).end - 1, body.terminator(source.index()));
            let is_available = if value.index() == end {
                terminator.blocks()[0].index() == block || !self.is_reachable(body, source.index())
            } else {
                self.dominates(body, value.index(), source.index(), end)
            };
            require(is_available, NOT_DOMINATED)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn check_unwinding(&mut self, module: &Module, function: GlobalId, body: &Body, block: u32, index: u32) -> Verdict {
        let it = body.operation(index);
        require(module[function].personality.is_some(), "a function that handles exceptions needs a personality")?;
        let exception = match it.opcode {
            Opcode::Invoke => {
                let mut opcodes = body.block(it.blocks()[1].index()).map(|index| body.operation(index).opcode);
                let first = opcodes.find(|&opcode| opcode != Opcode::Phi);
                return require(first == Some(Opcode::LandingPad), "an invoke must unwind to a landingpad");
            }
            Opcode::Resume => module.type_of(body, it.operands[0]),
            _ => {
                require(follows_only_phis(body, block, index), "only phis can come before a landingpad")?;
                self.need_graph(body);
                let unwinds_here = |&source: &u32| {
                    let terminator = body.terminator(source);
                    terminator.opcode == Opcode::Invoke && terminator.blocks()[0].index() != block
                };
                let is_pad = block != 0 && self.predecessors.of(block).iter().all(unwinds_here);
                require(is_pad, "only unwinding from an invoke can lead to a landingpad")?;
                it.ty
            }
        };
        require(
            *self.exception_type.get_or_insert(exception) == exception,
            "a function's exceptions must have one type",
        )
    }

    fn is_reachable(&mut self, body: &Body, block: u32) -> bool {
        self.need_dominators(body);
        self.dominators.is_reachable(block)
    }

    fn need_graph(&mut self, body: &Body) {
        if !std::mem::replace(&mut self.has_graph, true) {
            self.edges.clear();
            for block in 0..body.block_count() {
                self.edges.extend(body.terminator(block).blocks().iter().map(|target| (block, target.index())));
            }
            self.predecessors.fill(body.block_count(), self.edges.iter().map(|&(from, to)| (to, from)));
        }
    }

    fn need_dominators(&mut self, body: &Body) {
        if !std::mem::replace(&mut self.has_dominators, true) {
            self.need_graph(body);
            self.only_ways_in = HashMap::new();
            self.successors.fill(body.block_count(), self.edges.iter().copied());
            self.dominators.compute(&self.successors, &self.predecessors);
        }
    }
}

const NOT_DOMINATED: &str = "an operand's definition does not dominate this use";

/// The instruction before it has been checked in the same way.
fn follows_only_phis(body: &Body, block: u32, index: u32) -> bool {
    index == body.block(block).start || body.operation(index - 1).opcode == Opcode::Phi
}

/// The callee takes over its caller's frame, so the two must want the same of it.
#[inline(never)]
fn check_must_tail(module: &Module, function: GlobalId, body: &Body, index: u32) -> Verdict {
    const TAIL_CONVENTIONS: [u16; 2] = [18, 20];
    let (call, caller) = (body.operation(index), &module[function]);
    let is_cast = |it: Operation| it.opcode == Opcode::BitCast && it.operands == [Value::local(index)];
    let last = index + u32::from(is_cast(body.operation(index + 1)));
    let exit = body.operation(last + 1);
    let returns_it = exit.operands.iter().all(|&value| value == Value::local(last) || module.is_undefined(value));
    require(exit.opcode == Opcode::Ret && returns_it, "a musttail call must be followed by a ret of its result")?;
    require(call.convention == caller.convention, "a musttail call must have its caller's convention")?;
    if TAIL_CONVENTIONS.contains(&call.convention) {
        return Ok(());
    }
    require(call.named_type == caller.value_type, "a musttail call must have its caller's signature")?;
    let passing = |list, index| {
        let attributes = module.attributes.of(list, Slot::Parameter(index));
        let is_copied = module.attributes.has(list, Slot::Parameter(index), "byval");
        attributes.iter().filter(move |it| {
            matches!(it.name(), b"byval" | b"sret" | b"inreg") || (is_copied && it.name() == b"align")
        })
    };
    let mut parameters = 0..module.signature(function).parameters.len() as u32;
    let agree = parameters.all(|index| passing(call.attributes, index).eq(passing(caller.attributes, index)));
    require(agree, "a musttail call must pass its arguments as its caller takes them")
}
