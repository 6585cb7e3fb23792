//! What to tell a user about a missing symbol, beyond that it is missing.

use crate::error::{Demangled, Named, Quoted, demangle};
use crate::link::SymbolState;
use crate::session::state::State;
use crate::session::symbols::Scope;
use crate::session::unit::{Unit, UnitState};

/// The most likely explanation, among those that about `budget` of the session's symbols give.
#[cold]
pub fn hint(state: &State, name: &[u8], budget: usize) -> Option<String> {
    if is_of_rusts_library(name) {
        return Some("Rust's standard library has it: add $(rustc --print target-libdir)/libstd-*.so".to_owned());
    }
    let mut left = budget;
    let units = state.units.values().take_while(|unit| {
        let has_room = left > 0;
        left = left.saturating_sub(1 + unit.symbols.len() as usize);
        has_room
    });
    let mut nearest: Option<(usize, &[u8])> = None;
    for unit in units {
        let Some(module) = state.symbols.modules.get(unit.module) else { continue };
        let mut is_internal = has_local(unit, name, budget);
        for (other, symbol) in unit.symbols.iter().filter(|(_, it)| it.state != SymbolState::Withdrawn).take(budget) {
            if !module.exports(other, symbol) {
                is_internal |= other == name;
            } else if other == name {
                // A REPL's stub is there before its function is.
                if module.unlisted.is_none() && !symbol.has_no_address {
                    return Some(out_of_sight(state, unit, symbol.is_hidden));
                }
            } else if let Some(distance) = name_distance(name, other)
                && nearest.is_none_or(|best| (distance, other) < best)
                && state.symbols.table.find(unit.scope, other).is_some()
            {
                nearest = Some((distance, other));
            }
        }
        if is_internal {
            return Some(format!("{} defines it, but as internal (static)", state.symbols.modules.describe(unit)));
        }
    }
    let (_, other) = nearest?;
    Some(match (demangle(name), demangle(other)) {
        (Some(_), None) if stem(name) == other => format!("did you mean to declare {} as extern \"C\"?", Named(other)),
        (None, Some(_)) if stem(other) == name => format!("did you mean to define {} as extern \"C\"?", Named(other)),
        // Two copies of a crate differ only in their hashes.
        (Some(one), Some(another)) if one == another => format!("did you mean {}?", Quoted(other)),
        _ => format!("did you mean '{}'?", Demangled(other)),
    })
}

/// An object that is linked no longer knows its local symbols.
fn has_local(unit: &Unit, name: &[u8], budget: usize) -> bool {
    match unit.state() {
        UnitState::Declared(materializer) => materializer.has_local(name, budget),
        UnitState::Compiled(object) => crate::link::has_local(object.bytes(), name, budget),
        _ => false,
    }
}

/// For a unit that exports the very name.
fn out_of_sight(state: &State, unit: &Unit, is_hidden: bool) -> String {
    let definer = state.symbols.modules.describe(unit);
    let library = Quoted(state.symbols.libraries.get(unit.library).map_or(&[], |it| &it.name));
    match unit.scope {
        Scope::Private(_) => format!("{definer} defines it, but is private"),
        _ if library.0.is_empty() => "the process has it, but is not searched here".to_owned(),
        _ if is_hidden => format!("{definer} defines it, but as hidden in library {library}"),
        _ => format!("{definer} defines it, but was not searched; it is in library {library}"),
    }
}

fn is_of_rusts_library(name: &[u8]) -> bool {
    let is_rusts = name.starts_with(b"_R") || memchr::memmem::find(name, b"17h").is_some();
    let has_its_path = |path: String| {
        let path = path.trim_start_matches(['<', '&']);
        let is_of_primitive = path.split_once([' ', '>']).is_some_and(|(ty, _)| !ty.contains("::"));
        is_of_primitive || ["std::", "core::", "alloc::", "__rustc::"].iter().any(|it| path.starts_with(it))
    };
    name == b"rust_eh_personality"
        || name.starts_with(b"__rust_")
        || (is_rusts && demangle(name).is_some_and(has_its_path))
}

/// How far apart two names are, if one may have been meant for the other. Zero is for two forms of one name.
pub fn name_distance(one: &[u8], other: &[u8]) -> Option<usize> {
    const LONGEST_DIFFERENCE: usize = 12;
    if stem(one) == stem(other) || one.eq_ignore_ascii_case(other) {
        return Some(0);
    }
    let most = match stem(one).len() {
        ..3 => return None,
        3..8 => 1,
        8.. => 2,
    };
    if one.len().abs_diff(other.len()) > most {
        return None;
    }
    // Comparing all of two long names would take the product of their lengths.
    let start = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (one, other) = (&one[start..], &other[start..]);
    let end = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    let [one, other] = [one, other].map(|it| &it[..it.len() - end]);
    // An edit brings in one letter at most, and takes out one. That rules out most names, and far sooner.
    let letters = |it: &[u8]| it.iter().fold(0u64, |set, &letter| set | 1 << (letter % 64));
    if (letters(one) ^ letters(other)).count_ones() as usize > 2 * most {
        return None;
    }
    let [one, other] = [one, other].map(|it| str::from_utf8(it).ok());
    let (one, other) = one.zip(other).filter(|(one, _)| one.len() <= LONGEST_DIFFERENCE)?;
    Some(strsim::osa_distance(one, other)).filter(|&distance| distance <= most)
}

/// A mangled name without its parameters or its hash: `f` of `_Z1fi`, and `1a1f` of `_ZN1a1fEi`. Any other stays whole.
fn stem(name: &[u8]) -> &[u8] {
    /// Splits off an identifier that follows its length.
    fn identifier(text: &[u8]) -> Option<(&[u8], &[u8])> {
        let (digits, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
        rest.split_at_checked(str::from_utf8(digits).ok()?.parse().ok()?)
    }
    let Some(path) = name.strip_prefix(b"_ZNK").or(name.strip_prefix(b"_ZN")) else {
        return name.strip_prefix(b"_Z").and_then(identifier).map_or(name, |(identifier, _)| identifier);
    };
    let mut rest = path;
    while let Some((_, after)) = identifier(rest).filter(|_| !rest.starts_with(b"17h")) {
        rest = after;
    }
    if rest.starts_with(b"E") || rest.starts_with(b"17h") { &path[..path.len() - rest.len()] } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_names_are_typos_or_other_forms_of_one() {
        let distance = |one: &str, other: &str| name_distance(one.as_bytes(), other.as_bytes());
        assert_eq!(distance("secnod", "second"), Some(1));
        assert_eq!(distance("parse_heder_", "parse_header"), Some(2));
        for (one, other) in [("f", "_Z1fi"), ("_Z1fdd", "_Z1fi"), ("_ZNK1a1fEv", "_ZN1a1fEi"), ("Main", "main")] {
            assert_eq!(distance(one, other), Some(0), "{one}");
        }
        for (one, other) in
            [("f", "g"), ("_Z1fi", "_Z1gi"), ("read", "ride"), ("_ZN1aC1Ev", "_ZN1a3barEv"), ("_Z99", "")]
        {
            assert_eq!(distance(one, other), None, "{one}");
        }
    }

    #[test]
    fn rusts_library_is_told_from_other_crates_and_from_cpps() {
        assert!(is_of_rusts_library(b"_ZN3std2io5stdio6_print17h0123456789abcdefE"));
        assert!(is_of_rusts_library(b"_RNvNtCs1234_4core9panicking5panic"));
        assert!(!is_of_rusts_library(b"_ZN5serde2de5parse17h0123456789abcdefE"));
        assert!(!is_of_rusts_library(b"_ZSt9terminatev"));
    }
}
