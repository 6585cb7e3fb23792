//! The types of a module's functions and variables, as text that a host can read, or paste into IR of its own.
//!
//! Such text must make sense outside its module, so a named struct is spelled out.

use std::fmt::{self, Write};

use super::symbols::is_exported;
use crate::error::{Named, Result, error};
use crate::ir::{Attribute, Float, GlobalId, GlobalKind, Module, Slot, Type, TypeKind};

/// The most bytes of one type. A few lines of IR can describe more members than there is time to visit.
const LONGEST: usize = 4096;

/// Those of the symbols that a module exports or imports, sorted by name.
pub struct SymbolTypes(Box<[Entry]>);

struct Entry {
    name: Box<[u8]>,
    is_imported: bool,
    /// There is none if it is too long.
    text: Option<Box<str>>,
}

impl SymbolTypes {
    /// This needs no function's body.
    pub fn of(module: &Module) -> SymbolTypes {
        let is_listed =
            |&&id: &&GlobalId| (is_exported(module, id) || !module[id].is_own()) && !module[id].has_reserved_name();
        let entry = |&id: &GlobalId| {
            let mut spelling = Spelling { module, text: String::with_capacity(32) };
            let text = spelling.global(id).ok().map(|()| spelling.text.into());
            Entry { name: module[id].symbol_name().into(), is_imported: !module[id].is_own(), text }
        };
        let mut entries = Vec::from_iter(module.globals().iter().filter(is_listed).map(entry));
        entries.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        SymbolTypes(entries.into())
    }

    /// The names that the module only declares.
    pub fn imports(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(|entry| entry.is_imported).map(|entry| &*entry.name)
    }

    /// Such as `double (i32, ptr)` or `[4 x i64]`.
    pub fn get(&self, name: &[u8]) -> Result<&str> {
        let Ok(index) = self.0.binary_search_by(|entry| (*entry.name).cmp(name)) else {
            return Err(error!(SymbolNotFound, "the module neither exports nor imports {}", Named(name)));
        };
        let too_long = || error!(Unsupported, "the type of {} takes over {LONGEST} bytes to write", Named(name));
        self.0[index].text.as_deref().ok_or_else(too_long)
    }
}

/// It fails when the text gets too long.
struct Spelling<'a> {
    module: &'a Module,
    text: String,
}

impl Write for Spelling<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.push_str(text);
        if self.text.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Spelling<'_> {
    fn global(&mut self, id: GlobalId) -> fmt::Result {
        let module = self.module;
        let Some(signature) = module.types.signature(module[id].value_type) else {
            return self.ty(module[id].value_type);
        };
        let is_alias = module[id].kind == GlobalKind::Alias;
        let function = &module[is_alias.then(|| module.global_at(module.aliased(id))).flatten().unwrap_or(id)];
        let attributes = |slot| passing(module.attributes.of(function.attributes, slot));
        if function.convention != 0 {
            write!(self, "cc{} ", function.convention)?;
        }
        for attribute in attributes(Slot::Result) {
            self.attribute(attribute)?;
            self.write_str(" ")?;
        }
        self.ty(signature.result)?;
        self.write_str(" (")?;
        for (&parameter, index) in signature.parameters.iter().zip(0..) {
            self.write_str(if index == 0 { "" } else { ", " })?;
            self.ty(parameter)?;
            for attribute in attributes(Slot::Parameter(index)) {
                self.write_str(" ")?;
                self.attribute(attribute)?;
            }
        }
        if signature.is_variadic {
            self.write_str(if signature.parameters.is_empty() { "..." } else { ", ..." })?;
        }
        self.write_str(")")
    }

    fn attribute(&mut self, attribute: &Attribute) -> fmt::Result {
        match *attribute {
            Attribute::Flag(keyword) => self.write_str(keyword),
            Attribute::Number(keyword, number) => write!(self, "{keyword}({number})"),
            Attribute::Type(keyword, ty) => self.enclosed(format_args!("{keyword}("), &[ty], ")"),
            Attribute::Text(..) => Ok(()),
        }
    }

    fn ty(&mut self, ty: Type) -> fmt::Result {
        match *self.module.types.kind(ty) {
            TypeKind::Void => self.write_str("void"),
            TypeKind::Integer(bits) => write!(self, "i{bits}"),
            TypeKind::Float(format) => self.write_str(Float::ALL[format as usize].1),
            TypeKind::Pointer(0) => self.write_str("ptr"),
            TypeKind::Vector(length, element) => self.enclosed(format_args!("<{length} x "), &[element], ">"),
            TypeKind::Array(length, element) => self.enclosed(format_args!("[{length} x "), &[element], "]"),
            TypeKind::Struct { ref fields, is_packed: true } => self.enclosed(format_args!("<{{ "), fields, " }>"),
            TypeKind::Struct { ref fields, .. } => self.enclosed(format_args!("{{ "), fields, " }"),
            TypeKind::Opaque => self.write_str("opaque"),
            _ => self.write_str(&self.module.show_type(ty)),
        }
    }

    fn enclosed(&mut self, opening: fmt::Arguments, members: &[Type], closing: &str) -> fmt::Result {
        self.write_fmt(opening)?;
        for (index, &member) in members.iter().enumerate() {
            self.write_str(if index == 0 { "" } else { ", " })?;
            self.ty(member)?;
        }
        self.write_str(closing)
    }
}

/// Those attributes of a parameter or a result that a caller must repeat, since they say how it is passed.
fn passing(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    let is_copied = attributes.iter().any(|it| matches!(it, Attribute::Type("byval", _)));
    attributes.iter().filter(move |attribute| match attribute {
        Attribute::Text(..) | Attribute::Flag("returned") => false,
        Attribute::Number("align", _) => is_copied,
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;
    use crate::ir::{ReadOptions, Reader};

    fn type_of_f(text: &str) -> Result<String> {
        let reader = Reader::from_bytes(text.as_bytes().into(), ReadOptions::default()).unwrap();
        SymbolTypes::of(&reader.module).get(b"f").map(str::to_owned)
    }

    #[test]
    fn a_type_has_what_a_caller_needs_and_no_more() {
        for (text, expected) in [
            ("declare i8* @f(i32 noundef, i8* nonnull align 4 returned)", "ptr (i32, ptr)"),
            ("declare fastcc zeroext i8 @f(i16 signext)", "cc8 zeroext i8 (i16 signext)"),
            ("declare void @f(i16 signext, ...)", "void (i16 signext, ...)"),
            ("%s = type { i8, [2 x float] }\ndeclare %s @f(<4 x half>)", "{ i8, [2 x float] } (<4 x half>)"),
            ("%s = type <{ i8 }>\ndeclare void @f(ptr byval(%s) align 8)", "void (ptr align(8) byval(<{ i8 }>))"),
            ("@f = global [4 x i64] zeroinitializer", "[4 x i64]"),
            ("@f = alias void (i8), ptr @g\ndefine internal void @g(i8 signext %x) { ret void }", "void (i8 signext)"),
        ] {
            assert_eq!(type_of_f(text).unwrap(), expected);
        }
    }

    #[test]
    fn a_local_symbol_has_none() {
        assert_eq!(type_of_f("@f = internal global i8 0").unwrap_err().code(), Code::SymbolNotFound);
    }

    #[test]
    fn a_type_that_doubles_at_each_level_is_given_up() {
        let levels = String::from_iter((1..50).map(|n| format!("%s{n} = type {{ %s{0}, %s{0} }}\n", n - 1)));
        let text = format!("%s0 = type {{ i8 }}\n{levels}@f = external global %s49");
        assert_eq!(type_of_f(&text).unwrap_err().code(), Code::Unsupported);
    }
}
