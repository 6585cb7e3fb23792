//! Whether what a walk found can be linked, and the message if not.

use super::claim::Reached;
use super::search::SearchOrder;
use super::state::State;
use super::symbol_table::Definition;
use super::walk::Query;
use crate::error::{Error, Quoted, Result, error};
use crate::link::Bounds;

/// The most problems that one message lists.
const MOST_LISTED: usize = 10;

impl State {
    /// Each name that the host asked for must have an address, unless it is weak.
    pub fn check_answers(&self, goal: &Query, answers: &[Option<Definition>]) -> Result<()> {
        let symbol = |Definition { unit, index }| &self.units[unit].symbols[index];
        let unanswered =
            goal.names.iter().zip(answers.iter().map(|answer| answer.map(symbol))).filter(|(wanted, answer)| {
                answer.is_some_and(|it| it.is_thread_local)
                    || (!wanted.is_weak && answer.is_none_or(|it| it.has_no_address))
            });
        report(
            unanswered,
            |&(wanted, _)| wanted.name.as_bytes(),
            |(wanted, answer)| {
                let (name, place) = (Quoted(wanted.name.as_bytes()), self.describe_origin(&goal.origin));
                match answer.filter(|it| it.is_thread_local) {
                    Some(_) => error!(Unsupported, "symbol {name} is thread-local, so it has no one address"),
                    None => error!(SymbolNotFound, "symbol {name} was not found in {place}"),
                }
            },
        )
    }

    /// Each import that a unit uses must have a definition of its own kind, unless it is weak and has none.
    pub fn check_imports(&self, reached: &[Reached], bounds: Option<&Bounds>) -> Result<()> {
        let objects = reached
            .iter()
            .filter_map(|(unit, definitions)| Some((*unit, self.units[*unit].stage.object()?, definitions)));
        let imports =
            objects.flat_map(|(unit, object, definitions)| (0..).zip(definitions).map(move |it| (unit, object, it)));
        let unsatisfied = imports.filter(|(_, object, (index, definition))| {
            let import = object.imports()[*index];
            import.is_used
                && bounds.is_none_or(|bounds| bounds.find(object.imports().name(*index)).is_none())
                && definition.map_or(!import.is_weak, |it| self.is_thread_local(it) != import.is_thread_local)
        });
        report(
            unsatisfied,
            |&(_, object, (index, _))| object.imports().name(index),
            |(unit, object, (index, definition))| {
                let (name, user) =
                    (Quoted(object.imports().name(index)), object.describe_user_of(index).unwrap_or_default());
                let failure = match definition
                    .map(|it| (self.describe(it.unit), if self.is_thread_local(it) { "" } else { " not" }))
                {
                    None => error!(UndefinedSymbol, "undefined symbol {name}, needed by {user}"),
                    Some((definer, not)) => {
                        error!(
                            UndefinedSymbol,
                            "symbol {name} of {definer} is{not} thread-local, unlike its use by {user}"
                        )
                    }
                };
                failure.within(self.describe(unit))
            },
        )
    }

    fn is_thread_local(&self, Definition { unit, index }: Definition) -> bool {
        self.units[unit].symbols[index].is_thread_local
    }

    fn describe_origin(&self, origin: &SearchOrder) -> String {
        let place = match *origin {
            SearchOrder::Libraries(_) => return "the libraries to search".to_owned(),
            SearchOrder::Module(module) => {
                self.modules.get(module).and_then(|it| it.name.as_deref()).map(|it| ("module", it))
            }
            SearchOrder::Library(library) | SearchOrder::Reference { library, .. } => {
                self.libraries.get(library).map(|library| ("library", &*library.name))
            }
        };
        place.map_or_else(|| "the module".to_owned(), |(kind, name)| format!("{kind} {}", Quoted(name)))
    }
}

/// Fails with a line for each of the first few problems, if there are any, and with the symbols of all.
fn report<'a, T>(
    mut problems: impl Iterator<Item = T>,
    name_of: impl Fn(&T) -> &'a [u8],
    describe: impl Fn(T) -> Error,
) -> Result<()> {
    let lines = problems.by_ref().take(MOST_LISTED).map(|problem| {
        let name = name_of(&problem);
        Err(describe(problem).about(name))
    });
    Error::join(lines).map_err(|listed| {
        match problems.fold((listed, 0), |(it, count), more| (it.about(name_of(&more)), count + 1)) {
            (all, 0) => all,
            (all, more) => all.followed_by(format_args!("and {more} more")),
        }
    })
}
