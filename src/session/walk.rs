//! Works out what a lookup needs. A resumable state machine that runs only under the session's lock.
//!
//! The walk follows imports from unit to unit with a work list. Where it cannot go on (a unit is not compiled, a
//! generator has not been asked) it notes a task and goes on elsewhere. It then hands out the tasks one [`Step`] at a
//! time, to be done without the lock, and resumes where it was stalled.
//!
//! Anything can change while the lock is released, so a walk that was ever interrupted is done over from the start.
//! By then everything is compiled and defined, and the second pass normally runs straight through. Only such a clean
//! pass *claims* its units, all in one go. No thread therefore holds some units while it waits for others, and a
//! lookup that fails or is abandoned before that point has nothing to undo but the archive members that it pulled.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Generator;
use super::claim::Reached;
use super::group::{ConstructorOrder, Group};
use super::search::{Found, Origin};
use super::state::{Contents, LibraryId, ModuleId, State, UnitId};
use super::symbol_table::Definition;
use super::unit::{Source, Stage};
use super::waiting::Sleep;
use crate::error::{Result, error};
use crate::os::ThreadId;

/// What a walk is to make ready.
pub struct Goal {
    pub origin: Origin,
    pub names: Vec<CString>,
    /// Every unit of these, and every member of those that are archives.
    pub modules: Vec<ModuleId>,
    pub order: ConstructorOrder,
}

impl Goal {
    pub fn names(origin: Origin, names: Vec<CString>) -> Goal {
        Goal { origin, names, modules: Vec::new(), order: ConstructorOrder::DependenciesFirst }
    }
}

/// What to do, without the lock, before advancing again.
pub enum Step {
    Compile(UnitId, Box<dyn Source>),
    Pull {
        archive: ModuleId,
        index: u32,
    },
    /// Put [`Walk::question`] to its generator.
    Ask,
    Wait(Sleep),
    /// The last step.
    Link(Group),
}

/// The names to ask of one generator.
pub struct Question {
    pub library: LibraryId,
    pub generator: Arc<dyn Generator>,
    pub names: Vec<CString>,
    serial: u64,
}

enum Task {
    /// Compile the unit, or wait for it.
    Unit(UnitId),
    /// Pull the member that defines a name, if that is still the way to get it.
    PullFor(Origin, CString),
    Pull {
        archive: ModuleId,
        index: u32,
    },
}

#[derive(Clone, Copy)]
enum Node {
    Goal,
    Unit(UnitId),
}

pub struct Walk {
    goal: Goal,
    pass: Pass,
    tasks: VecDeque<Task>,
    questions: Vec<Question>,
    /// By the generator's serial number. Each is asked for a name once in a lookup.
    asked: HashMap<u64, HashSet<Box<[u8]>>>,
    /// The archive members that this lookup made into units.
    pub pulled: Vec<UnitId>,
}

/// One pass over the graph.
#[derive(Default)]
struct Pass {
    to_visit: VecDeque<Node>,
    stalled: Vec<Node>,
    was_interrupted: bool,
    /// The units that are not yet usable, with their positions in `reached`.
    positions: HashMap<UnitId, usize>,
    /// The same, each with the definitions of its imports.
    reached: Reached,
    /// The definitions of the goal's names.
    answers: Vec<Option<Definition>>,
}

impl Walk {
    pub fn new(goal: Goal) -> Walk {
        let (tasks, questions, asked, pulled) = Default::default();
        Walk { goal, pass: Pass::new(), tasks, questions, asked, pulled }
    }

    pub fn advance(&mut self, state: &mut State) -> Result<Step> {
        loop {
            while let Some(node) = self.pass.to_visit.pop_front() {
                self.visit(state, node)?;
            }
            if let Some(step) = self.next_task(state) {
                self.pass.was_interrupted = true;
                return Ok(step);
            } else if !self.pass.stalled.is_empty() {
                self.pass.to_visit.extend(self.pass.stalled.drain(..));
            } else if self.pass.was_interrupted {
                self.pass = Pass::new();
            } else {
                let Pass { reached, positions, answers, .. } = std::mem::take(&mut self.pass);
                state.check_answers(self.goal.origin, &self.goal.names, &answers)?;
                return state.claim(reached, positions, &answers, self.goal.order).map(Step::Link);
            }
        }
    }

    /// What [`Step::Ask`] refers to.
    pub fn question(&self) -> Option<&Question> {
        self.questions.last()
    }

    /// Ends a [`Step::Ask`]. The generator is not asked for those names again, unless `ask_again` is set.
    pub fn close_question(&mut self, ask_again: bool) -> Option<Question> {
        let question = self.questions.pop()?;
        if !ask_again {
            let names = question.names.iter().map(|name| name.as_bytes().into());
            self.asked.entry(question.serial).or_default().extend(names);
        }
        Some(question)
    }

    fn visit(&mut self, state: &mut State, node: Node) -> Result<()> {
        if let Node::Unit(unit) = node {
            self.prefer_own_copies(state, unit);
        }
        let Walk { goal, pass, tasks, questions, asked, .. } = self;
        let mut visit = Visit { state, pass, tasks, questions, asked, is_stalled: false };
        match node {
            Node::Goal => visit.goal(goal)?,
            Node::Unit(unit) => visit.unit(unit)?,
        }
        if visit.is_stalled {
            self.pass.stalled.push(node);
        }
        Ok(())
    }

    /// A unit that has its own copy of an inline function must not drag in another unit merely for being older.
    fn prefer_own_copies(&self, state: &mut State, unit: UnitId) {
        let Some(symbols) = state.units.get(unit).filter(|it| it.stage.object().is_some()).map(|it| &it.symbols) else {
            return;
        };
        for index in (0..symbols.len()).filter(|&index| symbols[index].is_interchangeable) {
            state
                .symbols
                .prefer(&state.units, Definition { unit, index }, |holder| !self.pass.positions.contains_key(&holder));
        }
    }

    /// The next task that another thread, or an earlier task, has not made needless.
    fn next_task(&mut self, state: &mut State) -> Option<Step> {
        while let Some(task) = self.tasks.pop_front() {
            let step = match task {
                Task::Unit(unit) => work_on(state, unit),
                Task::Pull { archive, index } => Some(Step::Pull { archive, index }),
                Task::PullFor(origin, name) => match search(state, &self.asked, origin, &name) {
                    Some(Found::Member { archive, index }) => Some(Step::Pull { archive, index }),
                    _ => None,
                },
            };
            if step.is_some() {
                return step;
            }
        }
        let question = self.questions.last_mut()?;
        question.names.sort_unstable();
        question.names.dedup();
        Some(Step::Ask)
    }
}

impl Pass {
    fn new() -> Pass {
        Pass { to_visit: VecDeque::from([Node::Goal]), ..Pass::default() }
    }
}

/// One visit to a node. A stalled node is visited again after the tasks.
struct Visit<'a> {
    state: &'a State,
    pass: &'a mut Pass,
    tasks: &'a mut VecDeque<Task>,
    questions: &'a mut Vec<Question>,
    asked: &'a HashMap<u64, HashSet<Box<[u8]>>>,
    is_stalled: bool,
}

impl Visit<'_> {
    fn goal(&mut self, goal: &Goal) -> Result<()> {
        self.pass.answers = goal.names.iter().map(|name| self.resolve(goal.origin, name)).collect();
        for (position, id) in self.state.with_parts(&goal.modules)?.into_iter().enumerate() {
            let module = &self.state.modules[id];
            // The archives that a script lists are only searched.
            if position < goal.modules.len() || matches!(module.contents, Contents::Code) {
                module.units.iter().for_each(|&unit| self.reach(unit));
                let members = module.members().into_iter().flat_map(|members| members.is_pulled.iter().zip(0..));
                for (_, index) in members.filter(|(is_pulled, _)| !**is_pulled) {
                    self.stall(Task::Pull { archive: id, index });
                }
            }
        }
        Ok(())
    }

    fn unit(&mut self, id: UnitId) -> Result<()> {
        let Some(unit) = self.state.units.get(id) else { return Ok(()) };
        match &unit.stage {
            Stage::Compiled(object) => {
                let imports = object.imports();
                let resolve =
                    |index| self.resolve(Origin::reference(unit, imports[index].is_weak), imports.c_name(index));
                let definitions = (0..imports.len()).map(resolve).collect();
                self.pass.reached[self.pass.positions[&id]].1 = definitions;
            }
            Stage::Failed(failure) => return Err(failure.clone()),
            Stage::Ready | Stage::Stopping | Stage::Retired => {}
            // As with `dlopen`, a constructor may use what is linked but not yet constructed.
            Stage::Starting(_) if self.state.would_deadlock(id) => {}
            Stage::Compiling(_) | Stage::Linking(_) if self.state.would_deadlock(id) => {
                return Err(error!(InUse, "{} is needed in order to produce it", self.state.describe(id)));
            }
            Stage::Source(_) | Stage::Compiling(_) | Stage::Linking(_) | Stage::Starting(_) => {
                self.stall(Task::Unit(id))
            }
        }
        Ok(())
    }

    fn resolve(&mut self, origin: Origin, name: &CStr) -> Option<Definition> {
        match search(self.state, self.asked, origin, name)? {
            Found::Defined(entry) => {
                self.reach(entry.winner().unit);
                return Some(entry.winner());
            }
            Found::Member { .. } => self.stall(Task::PullFor(origin, name.to_owned())),
            Found::Generator { library, serial, generator } => {
                self.is_stalled = true;
                match self.questions.iter_mut().find(|question| question.serial == serial) {
                    Some(question) => question.names.push(name.to_owned()),
                    None => {
                        let (generator, names) = (generator.clone(), vec![name.to_owned()]);
                        self.questions.push(Question { library, generator, names, serial });
                    }
                }
            }
        }
        None
    }

    fn reach(&mut self, unit: UnitId) {
        let Pass { positions, reached, to_visit, .. } = self.pass;
        if !self.state.units[unit].stage.is_usable() && positions.try_insert(unit, reached.len()).is_ok() {
            reached.push((unit, Vec::new()));
            to_visit.push_back(Node::Unit(unit));
        }
    }

    fn stall(&mut self, task: Task) {
        self.tasks.push_back(task);
        self.is_stalled = true;
    }
}

fn search<'a>(
    state: &'a State,
    asked: &HashMap<u64, HashSet<Box<[u8]>>>,
    origin: Origin,
    name: &CStr,
) -> Option<Found<'a>> {
    let name = name.to_bytes();
    state.search(origin, name, |generator| asked.get(&generator).is_some_and(|names| names.contains(name)))
}

/// Takes a unit to compile it, or signs up to wait for the thread that has it.
fn work_on(state: &mut State, unit: UnitId) -> Option<Step> {
    let stage = &mut state.units.get_mut(unit)?.stage;
    match std::mem::replace(stage, Stage::Compiling(ThreadId::current())) {
        Stage::Source(source) => return Some(Step::Compile(unit, source)),
        other => *stage = other,
    }
    (stage.worker().is_some() && !state.would_deadlock(unit)).then(|| Step::Wait(state.sleep_on(unit)))
}
