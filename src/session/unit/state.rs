//! A unit's states, and which may follow which. `docs/architecture.md` has the diagram.

use crate::error::{Error, error};
use crate::link::Object;
use crate::os::ThreadId;
use crate::session::{LibraryId, Materializer};

/// A state that names a thread ends only when that thread ends it. So the thread holds a guard, which fails the unit
/// if the work is [cut short](cut_short).
pub enum UnitState {
    /// Its symbols are known, and this can make them.
    Declared(Box<dyn Materializer>),
    /// A thread is in its materializer.
    Materializing(ThreadId),
    /// Its materializer has returned, and will deliver later.
    Pending,
    /// It has addresses in place of an object, and is ready when these symbols are.
    Resolved(Box<[(LibraryId, Box<[u8]>)]>),
    /// It has an object, and no addresses.
    Compiled(Box<Object>),
    Linking(ThreadId),
    /// It is linked, but listeners and its group's constructors are still running.
    Initializing(ThreadId),
    Ready,
    /// It can only be removed.
    Failed(Error),
    /// The host has removed it, but its memory is still needed.
    Removed,
    /// It is removed, and destructors are running.
    Finalizing,
}

impl UnitState {
    /// Every transition that there is.
    #[inline]
    pub fn may_become(&self, next: &UnitState) -> bool {
        use UnitState::*;
        match (self, next) {
            // A lookup needs it.
            (Declared(_), Materializing(_)) => true,
            // The materializer had the object all along.
            (Declared(_), Compiled(_)) => true,
            // Each of its symbols has lost to another definition, so nothing is left to make.
            (Declared(_), Ready) => true,
            // The materializer has returned.
            (Materializing(_), Pending) => true,
            // A thread has begun the task that the dispatcher was given.
            (Materializing(_) | Pending, Materializing(_)) => true,
            // The materializer delivers an object, addresses, another materializer or an error.
            (Materializing(_) | Pending, Compiled(_) | Resolved(_) | Ready | Declared(_) | Failed(_)) => true,
            // What it was waiting for is linked.
            (Resolved(_), Ready) => true,
            // A lookup claims it.
            (Compiled(_), Linking(_)) => true,
            // It cannot be linked, and the session does not retry.
            (Compiled(_), Failed(_)) => true,
            // The link has failed, and a later lookup may try again.
            (Linking(_), Compiled(_)) => true,
            (Linking(_), Initializing(_) | Ready | Failed(_)) => true,
            (Initializing(_), Ready | Failed(_)) => true,
            // A removal waits for the link and the constructors, but a materializer can lose its unit.
            (Declared(_) | Materializing(_) | Pending | Resolved(_) | Compiled(_) | Ready | Failed(_), Removed) => true,
            (Removed, Finalizing) | (Finalizing, Removed) => true,
            _ => false,
        }
    }

    /// The object, while it waits to be linked.
    pub fn object(&self) -> Option<&Object> {
        match self {
            UnitState::Compiled(object) => Some(object),
            _ => None,
        }
    }

    /// The thread that is working on the unit.
    pub fn worker(&self) -> Option<ThreadId> {
        match *self {
            UnitState::Materializing(thread) | UnitState::Linking(thread) | UnitState::Initializing(thread) => {
                Some(thread)
            }
            _ => None,
        }
    }

    /// Whether nothing has asked for its code yet.
    pub fn is_declared(&self) -> bool {
        matches!(self, UnitState::Declared(_))
    }

    /// Whether a materializer has been called, and has not delivered.
    pub fn awaits_delivery(&self) -> bool {
        matches!(self, UnitState::Materializing(_) | UnitState::Pending)
    }

    /// Whether its symbols have addresses or are getting them, so that none of them can be overridden any more.
    pub fn is_bound(&self) -> bool {
        matches!(self, UnitState::Resolved(_) | UnitState::Linking(_) | UnitState::Initializing(_)) || self.is_usable()
    }

    /// Whether its symbols can be handed out.
    pub fn is_usable(&self) -> bool {
        matches!(self, UnitState::Ready) || self.is_removed()
    }

    pub fn is_removed(&self) -> bool {
        matches!(self, UnitState::Removed | UnitState::Finalizing)
    }

    #[cold]
    pub fn name(&self) -> &'static str {
        match self {
            UnitState::Declared(_) => "declared",
            UnitState::Materializing(_) => "materializing",
            UnitState::Pending => "pending",
            UnitState::Resolved(_) => "resolved",
            UnitState::Compiled(_) => "compiled",
            UnitState::Linking(_) => "linking",
            UnitState::Initializing(_) => "initializing",
            UnitState::Ready => "ready",
            UnitState::Failed(_) => "failed",
            UnitState::Removed => "removed",
            UnitState::Finalizing => "finalizing",
        }
    }
}

/// Why a unit has failed whose worker never came back to it.
#[cold]
pub fn cut_short(work: &str) -> Error {
    if std::thread::panicking() {
        error!(Internal, "a bug in Jitney has cut the {work} short")
    } else {
        error!(Host, "the {work} was left by longjmp")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::Limits;
    use crate::link::SymbolList;
    use crate::link::builder::ObjectBuilder;
    use crate::session::symbols::Scope;
    use crate::session::unit::Unit;
    use crate::session::{Materialization, ModuleId, Session};

    struct Idle;

    impl Materializer for Idle {
        fn materialize(self: Box<Self>, _: &Session, _: Materialization) {}
    }

    fn object() -> Box<Object> {
        let bytes = ObjectBuilder::default().finish();
        Object::read(bytes.into(), crate::os::Arch::HOST, &Limits::default(), true, &|_, _| None).unwrap().0
    }

    fn all_states() -> [UnitState; 11] {
        let thread = ThreadId::current();
        [
            UnitState::Declared(Box::new(Idle)),
            UnitState::Materializing(thread),
            UnitState::Pending,
            UnitState::Resolved(Box::default()),
            UnitState::Compiled(object()),
            UnitState::Linking(thread),
            UnitState::Initializing(thread),
            UnitState::Ready,
            UnitState::Failed(error!(Host, "no")),
            UnitState::Removed,
            UnitState::Finalizing,
        ]
    }

    fn unit_in(state: UnitState) -> Box<Unit> {
        let library = LibraryId::default();
        Unit::new(ModuleId::default(), library, Scope::Library(library), 1, SymbolList::default(), state)
    }

    /// The names of the states that one or more transitions lead to.
    fn reachable_from(start: &UnitState) -> Vec<&'static str> {
        let states = all_states();
        let mut found: Vec<&UnitState> = states.iter().filter(|next| start.may_become(next)).collect();
        let mut position = 0;
        while let Some(&from) = found.get(position) {
            for next in &states {
                if from.may_become(next) && !found.iter().any(|it| it.name() == next.name()) {
                    found.push(next);
                }
            }
            position += 1;
        }
        let mut names: Vec<_> = found.into_iter().map(UnitState::name).collect();
        names.sort_unstable();
        names
    }

    #[test]
    fn a_new_unit_can_reach_every_state_and_every_state_can_end() {
        assert_eq!(reachable_from(&UnitState::Declared(Box::new(Idle))).len(), all_states().len());
        for state in all_states() {
            assert!(reachable_from(&state).contains(&"removed"), "{} is a dead end", state.name());
        }
    }

    #[test]
    fn ready_failed_and_removed_units_never_go_back() {
        for state in [UnitState::Ready, UnitState::Failed(error!(Host, "no")), UnitState::Removed] {
            assert_eq!(reachable_from(&state), ["finalizing", "removed"], "from {}", state.name());
        }
    }

    #[test]
    fn only_a_materializer_can_lose_its_unit_to_a_removal() {
        let states = all_states();
        let removable = states.iter().filter(|it| it.worker().is_some() && it.may_become(&UnitState::Removed));
        assert_eq!(Vec::from_iter(removable.map(UnitState::name)), ["materializing"]);
    }

    #[test]
    fn a_materializer_and_an_object_are_each_handed_out_once() {
        let mut unit = unit_in(UnitState::Declared(Box::new(Idle)));
        assert!(unit.begin_linking().is_none());
        assert!(unit.begin_materializing().is_some());
        assert!(unit.begin_materializing().is_none());
        unit.enter(UnitState::Compiled(object()));
        let object = unit.begin_linking().unwrap();
        assert!(unit.begin_linking().is_none() && unit.state().is_bound());
        unit.enter(UnitState::Compiled(object));
        assert!(!unit.state().is_bound() && unit.begin_linking().is_some());
    }

    #[test]
    #[should_panic = "a unit that is ready cannot become linking"]
    fn a_transition_that_is_not_listed_is_a_bug() {
        unit_in(UnitState::Ready).enter(UnitState::Linking(ThreadId::current()));
    }
}
