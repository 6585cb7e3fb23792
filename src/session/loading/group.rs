//! What a lookup hands over to be loaded.

use smallvec::SmallVec;

use super::ConstructorOrder;
use super::usage::Reservation;
use crate::link::{Addresses, Bounds, Location, Object, Symbol};
use crate::memory::{PerSegment, Segment, Shape};
use crate::session::ModuleId;
use crate::session::listeners::Listeners;
use crate::session::lookup::PerName;
use crate::session::state::State;
use crate::session::unit::UnitId;

/// The units that one lookup links together. They may refer to each other in cycles.
pub struct Group {
    pub(super) members: PerMember<Member>,
    /// Units that have addresses already, and were waiting for the members.
    pub(super) resolved: Vec<UnitId>,
    /// What the lookup asked for.
    pub(super) answers: PerName<Option<(Symbol, Target)>>,
    pub(super) bounds: Option<Box<Bounds>>,
    pub(super) constructor_order: ConstructorOrder,
    pub(super) listeners: Listeners,
    pub(super) reservation: Reservation,
}

pub struct Member {
    pub unit: UnitId,
    pub module: ModuleId,
    pub serial: u64,
    pub object: Box<Object>,
    /// One for each of the object's imports.
    pub targets: PerImport<Target>,
    /// The handle that its destructors are registered with, if not its own.
    pub owner: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Target {
    Address(u64),
    /// A place in the member at this position, which has no address yet. After the last comes the common block.
    Member(usize, Location),
}

/// One item for each member. Most groups have a single one.
pub type PerMember<T> = SmallVec<[T; 1]>;

/// One item for each of an object's imports, of which a small one has few.
pub type PerImport<T> = SmallVec<[T; 4]>;

impl Target {
    pub(super) fn address(self, placed: &[Addresses]) -> u64 {
        match self {
            Target::Address(address) => address,
            Target::Member(position, location) => placed[position].of(location),
        }
    }
}

impl Group {
    /// It must be passed to [`super::load`], which gives back what this reserves.
    #[inline]
    pub fn new(
        state: &mut State,
        members: PerMember<Member>,
        resolved: Vec<UnitId>,
        answers: PerName<Option<(Symbol, Target)>>,
        bounds: Option<Box<Bounds>>,
        constructor_order: ConstructorOrder,
    ) -> Group {
        let reservation = state.memory.reserve(size_of(&members, bounds.as_deref()));
        let listeners = state.listeners.clone();
        Group { members, resolved, answers, bounds, constructor_order, listeners, reservation }
    }
}

/// Those of the members, and then of the block for the sections that they have in common, if any.
pub(super) fn shapes_of<'a>(
    members: &'a [Member],
    bounds: Option<&'a Bounds>,
) -> impl Iterator<Item = &'a PerSegment<Shape>> {
    members.iter().map(|member| member.object.shapes()).chain(bounds.and_then(Bounds::shapes))
}

/// Saturates, far beyond any memory.
fn size_of(members: &[Member], bounds: Option<&Bounds>) -> u64 {
    let mut size = 0u64;
    for shapes in shapes_of(members, bounds) {
        for segment in Segment::ALL {
            size = size.saturating_add(shapes[segment].size);
        }
    }
    size.min(1 << 56)
}
