//! Whether what a walk found can be linked, and the message if not.

use super::Query;
use super::hints::hint;
use super::lists::Reached;
use crate::compile::places::source_line;
use crate::compile::split::STUB_PREFIX;
use crate::error::{Error, Named, Quoted, Result, error};
use crate::link::{Bounds, Object, User};
use crate::session::SearchOrder;
use crate::session::state::State;
use crate::session::symbols::{Definition, Module};

/// How many are searched for a hint. Some hosts look up name after name only to see which exist.
const FEW_SYMBOLS: usize = 1 << 10;
const MANY_SYMBOLS: usize = 1 << 17;

/// Each name that the host asked for must have an address, unless it is weak.
pub fn check_answers(state: &State, query: &Query, answers: &[Option<Definition>]) -> Result<()> {
    let mut problems = Problems::default();
    for (wanted, answer) in query.names.iter().zip(answers) {
        let name = Named(wanted.name.to_bytes());
        let symbol = answer.map(|definition| definition.symbol(&state.units));
        if symbol.is_some_and(|it| it.is_thread_local) {
            problems.add(name.0, &|| error!(Unsupported, "symbol {name} is thread-local, so it has no one address"));
        } else if !wanted.is_weak && symbol.is_none_or(|it| it.has_no_address) {
            let place = || describe_order(state, &query.order);
            problems.add(name.0, &|| error!(SymbolNotFound, "symbol {name} was not found in {}", place()));
            problems.explain(state, name.0, if query.modules.is_empty() { FEW_SYMBOLS } else { MANY_SYMBOLS });
        }
    }
    problems.into_result()
}

/// Each import that a unit uses must have a definition of its own kind, unless it is weak and has none.
pub fn check_imports(state: &State, reached: &[Reached], bounds: Option<&Bounds>) -> Result<()> {
    let mut problems = Problems::default();
    for Reached { unit, imports: definitions } in reached {
        let Some(object) = state.units[*unit].state().object() else { continue };
        for (((name, import), &definition), index) in object.imports().iter().zip(definitions).zip(0..) {
            let is_satisfied = match definition {
                Some(definition) => definition.symbol(&state.units).is_thread_local == import.is_thread_local,
                None => import.is_weak,
            };
            if import.is_used && !is_satisfied && bounds.is_none_or(|bounds| bounds.find(name).is_none()) {
                let name = name.strip_prefix(STUB_PREFIX).unwrap_or(name);
                let module = state.symbols.modules.get(state.units[*unit].module);
                if module.is_some_and(|it| it.unlisted.as_ref().is_some_and(|unlisted| unlisted.is_on_trial)) {
                    problems.add(name, &|| error!(UndefinedSymbol, "undefined symbol"));
                    continue;
                }
                let user = || describe_user(module, object, index, name);
                problems.add(name, &|| unsatisfied(state, name, &user(), definition).within(state.describe(*unit)));
                if definition.is_none() {
                    problems.explain(state, name, MANY_SYMBOLS);
                }
            }
        }
    }
    problems.into_result()
}

fn unsatisfied(state: &State, name: &[u8], user: &str, definition: Option<Definition>) -> Error {
    let name = Named(name);
    let Some(definition) = definition else {
        return error!(UndefinedSymbol, "undefined symbol {name}, needed by {user}");
    };
    let definer = state.describe(definition.unit);
    let is = if definition.symbol(&state.units).is_thread_local { "is" } else { "is not" };
    error!(UndefinedSymbol, "symbol {name} of {definer} {is} thread-local, unlike its use by {user}")
}

/// What refers to an import, and where: in the source if that is known, and otherwise in the object.
fn describe_user(module: Option<&Module>, object: &Object, import: u32, name: &[u8]) -> String {
    let Some(User { name: user, place, line }) = object.user_of(import) else { return String::new() };
    match (user, line.or_else(|| source_line(module?.ir.as_ref()?, user?, Some(name)))) {
        (Some(user), Some(line)) => format!("{} at {line}", Named(user)),
        (Some(user), None) => format!("{} ({place})", Named(user)),
        (None, line) => line.unwrap_or(place),
    }
}

fn describe_order(state: &State, order: &SearchOrder) -> String {
    let (kind, name) = match *order {
        SearchOrder::Libraries(_) => return "the libraries to search".to_owned(),
        SearchOrder::Module(id) => ("module", state.symbols.modules.get(id).and_then(|it| it.name.as_deref())),
        SearchOrder::Library(library) | SearchOrder::Reference { library, .. } => {
            ("library", state.symbols.libraries.get(library).map(|it| &*it.name))
        }
    };
    match name {
        Some(name) => format!("{kind} {}", Quoted(name)),
        None => "the module".to_owned(),
    }
}

/// Makes one error, with a line for each of the first few problems and with the symbols of all.
#[derive(Default)]
struct Problems {
    failure: Option<Error>,
    count: usize,
    last_hint: String,
}

impl Problems {
    const MOST_LISTED: usize = 10;

    #[cold]
    fn add(&mut self, symbol: &[u8], describe: &dyn Fn() -> Error) {
        let failure = match self.failure.take() {
            None => describe(),
            Some(earlier) if self.count < Self::MOST_LISTED => earlier.followed_by(describe()),
            Some(earlier) => earlier,
        };
        self.failure = Some(failure.about(symbol));
        self.count += 1;
    }

    /// Adds a hint to the last problem, which is a missing symbol.
    #[cold]
    fn explain(&mut self, state: &State, symbol: &[u8], budget: usize) {
        // Hosts of ORC's API get ORC's words.
        if self.count <= Self::MOST_LISTED
            && !state.policies.reports_causes_separately
            && let Some(hint) = hint(state, symbol, budget).filter(|hint| *hint != self.last_hint)
        {
            self.failure = self.failure.take().map(|failure| failure.showing(&hint));
            self.last_hint = hint;
        }
    }

    fn into_result(self) -> Result<()> {
        let Some(failure) = self.failure else { return Ok(()) };
        match self.count.saturating_sub(Self::MOST_LISTED) {
            0 => Err(failure),
            more => Err(failure.followed_by(format_args!("and {more} more"))),
        }
    }
}
