//! Lets allocas share room in the frame if they are never live together.
//!
//! After inlining, a function has the locals of all its callees, and a recursive one would overflow a stack in which
//! LLVM's code fits. An alloca that `llvm.lifetime.start` names is live only from there to an `llvm.lifetime.end`. If two
//! are ever live together, one of them started while the other was live. So a walk from the starts of each alloca to its
//! ends meets the start of every alloca that it *conflicts* with. Then each takes the first *slot* that none of its
//! conflicts has, the largest alloca first.
//!
//! Many long lives would make the walks quadratic. They have a budget, and if that runs out nothing is shared.

use std::cmp::Reverse;

use super::control::Flow;
use super::locals::Role;
use super::{Lanes, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::Operand;
use crate::ir::{Body, Module, Opcode, Operation, Value};

/// How many markers and edges the walks may pass, for each instruction of the function.
const STEPS_PER_INSTRUCTION: usize = 16;
/// A marker's operand is followed through this many casts. In unreachable code they can form a cycle.
const MOST_CASTS: usize = 4;

/// The plan for one function.
#[derive(Default)]
pub struct Lifetimes {
    /// By position.
    allocas: Vec<Alloca>,
    slots: Vec<Slot>,
    /// By position.
    markers: Vec<Marker>,
    /// For each block, and then for the end: the index of the first marker that is not before it.
    first_markers: Vec<usize>,
    /// Each alloca is listed with those that it conflicts with, by index.
    conflicts: Vec<(usize, usize)>,
}

struct Alloca {
    position: u32,
    size: u64,
    align: u64,
    /// Without one it is live throughout.
    has_start: bool,
    slot: Option<usize>,
}

struct Slot {
    size: u64,
    align: u64,
    /// Once it has been allocated.
    room: Option<Operand>,
}

#[derive(Clone, Copy)]
struct Marker {
    alloca: usize,
    block: u32,
    is_start: bool,
}

impl Translator<'_, '_> {
    /// Gives slots to the allocas of the entry block that have lifetimes and are not promoted.
    pub(super) fn share_room(&mut self) -> Result<()> {
        let Flow { lifetimes, locals, .. } = &mut *self.flow;
        lifetimes.plan(self.module, self.body, |position| locals.roles[position as usize] != Role::Promoted);
        // A second return takes a path that the walks do not see.
        if lifetimes.shares_anything() && self.calls_what_returns_twice()? {
            self.flow.lifetimes.allocas.clear();
        }
        Ok(())
    }

    /// The address of an alloca that has a slot.
    pub(super) fn room_in(&mut self, slot: usize, alloca: Operation) -> Result<Lanes> {
        self.shape_of_type(alloca.ty)?;
        let slot = &mut self.flow.lifetimes.slots[slot];
        let room = match slot.room {
            Some(room) => room,
            None => *slot.room.insert(self.builder.allocate(slot.size, slot.align)?),
        };
        Ok(self.keep(room))
    }

    fn calls_what_returns_twice(&mut self) -> Result<bool> {
        let (module, body) = (self.module, self.body);
        let operations = (0..body.instructions.len() as u32).map(|position| body.operation(position));
        for call in operations.filter(|it| matches!(it.opcode, Opcode::Call | Opcode::Invoke)) {
            let declared = call.operands[0].as_global().map(|callee| module[callee].attributes);
            for attributes in declared.into_iter().chain([call.attributes]) {
                if self.attributes.of_declaration(module, attributes)?.returns_twice {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Lifetimes {
    fn plan(&mut self, module: &Module, body: &Body, needs_room: impl Fn(u32) -> bool) {
        self.slots.clear();
        self.allocas.clear();
        self.allocas.extend(body.block(0).filter_map(|position| {
            let it = Some(body.operation(position)).filter(|it| it.opcode == Opcode::Alloca && needs_room(position))?;
            let count = u64::try_from(module.number(it.operands[0])?).ok()?;
            let size = module.types.size(it.named_type).checked_mul(count)?;
            Some(Alloca { position, size, align: it.align(), has_start: false, slot: None })
        }));
        if self.allocas.len() > 1 && self.find_markers(module, body).and_then(|()| self.find_conflicts(body)).is_some()
        {
            self.assign_slots();
        }
    }

    fn index_of(&self, position: u32) -> Option<usize> {
        self.allocas.binary_search_by_key(&position, |alloca| alloca.position).ok()
    }

    pub fn slot_of(&self, position: u32) -> Option<usize> {
        self.allocas[self.index_of(position)?].slot
    }

    fn shares_anything(&self) -> bool {
        self.slots.len() < self.allocas.iter().filter(|alloca| alloca.slot.is_some()).count()
    }

    /// Fails if there are none, or if one could be for any alloca.
    fn find_markers(&mut self, module: &Module, body: &Body) -> Option<()> {
        self.markers.clear();
        self.first_markers.clear();
        for block in 0..body.block_count() {
            self.first_markers.push(self.markers.len());
            for (is_start, pointer) in body.block(block).filter_map(|it| as_marker(module, body.operation(it))) {
                if let Some(alloca) = self.index_of(marked_alloca(module, body, pointer)?) {
                    self.allocas[alloca].has_start |= is_start;
                    self.markers.push(Marker { alloca, block, is_start });
                }
            }
        }
        self.first_markers.push(self.markers.len());
        (!self.markers.is_empty()).then_some(())
    }

    /// Fails if the budget runs out.
    fn find_conflicts(&mut self, body: &Body) -> Option<()> {
        let Lifetimes { markers, first_markers, conflicts, .. } = self;
        let mut budget = STEPS_PER_INSTRUCTION * body.instructions.len();
        let mut starts: Vec<_> = (0..markers.len()).filter(|&index| markers[index].is_start).collect();
        starts.sort_unstable_by_key(|&index| markers[index].alloca);
        let mut last_entered_by = vec![usize::MAX; body.block_count() as usize];
        // Where the alloca is live: a block, and the marker to go on from.
        let mut pending = Vec::new();
        conflicts.clear();
        for start in starts {
            let Marker { alloca, block, .. } = markers[start];
            pending.push((block, start + 1));
            'walk: while let Some((block, first)) = pending.pop() {
                for marker in &markers[first..first_markers[block as usize + 1]] {
                    budget = budget.checked_sub(1)?;
                    if marker.alloca == alloca {
                        // It ends here, or this start has a walk of its own.
                        continue 'walk;
                    } else if marker.is_start {
                        conflicts.extend([(alloca, marker.alloca), (marker.alloca, alloca)]);
                    }
                }
                for next in body.terminator(block).blocks().iter().map(|next| next.index()) {
                    budget = budget.checked_sub(1)?;
                    if std::mem::replace(&mut last_entered_by[next as usize], alloca) != alloca {
                        pending.push((next, first_markers[next as usize]));
                    }
                }
            }
        }
        conflicts.sort_unstable();
        Some(())
    }

    fn assign_slots(&mut self) {
        let Lifetimes { allocas, slots, conflicts, .. } = self;
        let mut order: Vec<_> = (0..allocas.len()).filter(|&index| allocas[index].has_start).collect();
        order.sort_by_key(|&index| Reverse(allocas[index].size));
        let mut last_denied_to = vec![usize::MAX; order.len()];
        for index in order {
            let first = conflicts.partition_point(|conflict| conflict.0 < index);
            for &(_, other) in conflicts[first..].iter().take_while(|conflict| conflict.0 == index) {
                if let Some(slot) = allocas[other].slot {
                    last_denied_to[slot] = index;
                }
            }
            let Alloca { size, align, .. } = allocas[index];
            let slot = last_denied_to.iter().take_while(|&&denied| denied == index).count();
            match slots.get_mut(slot) {
                Some(slot) => slot.align = slot.align.max(align),
                None => slots.push(Slot { size, align, room: None }),
            }
            allocas[index].slot = Some(slot);
        }
    }
}

/// Whether it starts a life, and its pointer. A marker on a constant does nothing.
fn as_marker(module: &Module, it: Operation) -> Option<(bool, Value)> {
    let callee = (it.opcode == Opcode::Call).then(|| it.operands[0].as_global())??;
    let is_start = match module[callee].intrinsic?.name {
        "lifetime.start" => true,
        "lifetime.end" => false,
        _ => return None,
    };
    it.operands.last().filter(|pointer| pointer.is_local()).map(|&pointer| (is_start, pointer))
}

/// The position of the alloca whose first byte a pointer names. Typed pointers need a cast for that.
fn marked_alloca(module: &Module, body: &Body, mut pointer: Value) -> Option<u32> {
    for _ in 0..=MOST_CASTS {
        let it = pointer.is_local().then(|| body.operation(pointer.index()))?;
        pointer = match it.opcode {
            Opcode::Alloca => return Some(pointer.index()),
            Opcode::BitCast => it.operands[0],
            Opcode::GetElementPtr if it.operands[1..].iter().all(|&index| module.number(index) == Some(0)) => {
                it.operands[0]
            }
            _ => return None,
        };
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{ReadOptions, Reader};

    /// The slots of `%a`, `%b` and `%c`, which have 32, 16 and 8 bytes. In the code, `+a` starts a life and `-a` ends one.
    fn slots(code: &str) -> [Option<usize>; 3] {
        let expand = |word: &str| match word.split_at(1) {
            ("+", name) => format!("call void @llvm.lifetime.start.p0(i64 -1, ptr %{name})"),
            ("-", name) => format!("call void @llvm.lifetime.end.p0(i64 -1, ptr %{name})"),
            _ => word.to_owned(),
        };
        let code: Vec<_> = code.split_whitespace().map(expand).collect();
        let text = format!(
            "declare void @llvm.lifetime.start.p0(i64, ptr) declare void @llvm.lifetime.end.p0(i64, ptr)
             define void @f(i1 %x) {{ %a = alloca i64, i32 4 %b = alloca [2 x i64] %c = alloca i64 {} ret void }}",
            code.join(" ")
        );
        let mut reader = Reader::from_bytes(text.as_bytes().into(), ReadOptions::default()).unwrap();
        let (mut body, mut lifetimes) = (Body::default(), Lifetimes::default());
        reader.read_body(reader.defined_functions()[0], &mut body).unwrap();
        lifetimes.plan(&reader.module, &body, |_| true);
        [1, 2, 3].map(|position| lifetimes.slot_of(position))
    }

    #[test]
    fn lives_that_do_not_overlap_share() {
        assert_eq!(slots("+c -c +b -b +a -a"), [Some(0); 3]);
        assert_eq!(slots("+a +b -a +c -b -c"), [Some(0), Some(1), Some(0)]);
        assert_eq!(slots("+a +b +c"), [Some(0), Some(1), Some(2)]);
    }

    #[test]
    fn an_alloca_with_no_start_is_always_live() {
        assert_eq!(slots("-a +b -b"), [None, Some(0), None]);
    }

    #[test]
    fn lives_follow_edges() {
        let apart = "br i1 %x, label %l, label %r l: +a br label %j r: +b br label %j j: +c -a -b -c";
        assert_eq!(slots(apart), [Some(0), Some(0), Some(1)]);
        let ended_on_one_path = "+a br i1 %x, label %l, label %j l: -a br label %j j: +b -b -a +c";
        assert_eq!(slots(ended_on_one_path), [Some(0), Some(1), Some(0)]);
        let around_a_loop = "br label %l l: +b -b -a +c -c +a br i1 %x, label %l, label %end end:";
        assert_eq!(slots(around_a_loop), [Some(0), Some(1), Some(0)]);
    }

    #[test]
    fn markers_are_seen_through_casts_and_nothing_else() {
        assert_eq!(slots("%p = getelementptr i8, ptr %a, i64 0 +p +b -p +c"), [Some(0), Some(1), Some(0)]);
        assert_eq!(slots("%p = select i1 %x, ptr %a, ptr %b +a -a +b -b +p +c"), [None; 3]);
    }

    #[test]
    fn nothing_is_shared_past_the_budget() {
        let many = |count| (0..count).map(|n| format!("i32 {n}, label %j ")).collect::<String>();
        let code = |count| format!("+a switch i32 0, label %j [ {} ] j: -a +b", many(count));
        assert_eq!(slots(&code(10)), [Some(0), Some(0), None]);
        assert_eq!(slots(&code(1000)), [None; 3]);
    }
}
