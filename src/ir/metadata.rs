//! What LLVM takes for granted of metadata: that each reference is to a node of the right class, and that chains end.
//!
//! No code depends on any of this. It is checked only in IR that is on its way to LLVM, whose reader and verifier crash
//! where it does not hold. A reader puts nodes and references into a [`Graph`], by the table of [`SHAPES`].

use self::class::*;
use super::unknown;
use crate::error::Result;

/// A set of classes of node.
pub type Class = u32;

pub mod class {
    use super::Class;

    pub const STRING: Class = 1;
    pub const CONSTANT: Class = 1 << 1;
    /// An argument, or an instruction's result.
    pub const LOCAL: Class = 1 << 2;
    pub const TUPLE: Class = 1 << 3;
    /// Only debug information expects a null among a tuple's members.
    pub const TUPLE_WITH_NULL: Class = 1 << 4;
    pub const ARGUMENT_LIST: Class = 1 << 5;
    pub const LOCATION: Class = 1 << 6;
    pub const FILE: Class = 1 << 7;
    pub const UNIT: Class = 1 << 8;
    pub const NAMESPACE: Class = 1 << 9;
    pub const SUBPROGRAM: Class = 1 << 10;
    pub const BLOCK: Class = 1 << 11;
    pub const DATA_TYPE: Class = 1 << 12;
    pub const SIGNATURE: Class = 1 << 13;
    pub const LOCAL_VARIABLE: Class = 1 << 14;
    pub const GLOBAL_VARIABLE: Class = 1 << 15;
    pub const GLOBAL_EXPRESSION: Class = 1 << 16;
    pub const EXPRESSION: Class = 1 << 17;
    pub const LABEL: Class = 1 << 18;
    pub const ASSIGNMENT: Class = 1 << 19;
    /// Debug information that only tuples hold.
    pub const MEMBER: Class = 1 << 20;

    pub const LIST: Class = TUPLE | TUPLE_WITH_NULL;
    pub const TYPE: Class = DATA_TYPE | SIGNATURE;
    pub const LOCAL_SCOPE: Class = SUBPROGRAM | BLOCK;
    pub const SCOPE: Class = LOCAL_SCOPE | TYPE | FILE | UNIT | NAMESPACE;
    /// A plain number before LLVM 21.
    pub const SIZE: Class = CONSTANT | LOCAL_VARIABLE | GLOBAL_VARIABLE | EXPRESSION;
    pub const BOUND: Class = SIZE | DATA_TYPE;
    pub const ANY: Class = !(LOCAL | ARGUMENT_LIST);
}

/// One field of a node of debug information.
pub struct Field {
    /// None if it is a number.
    pub classes: Class,
    is_required: bool,
    /// LLVM follows it from node to node until it is null.
    is_chain: bool,
}

const NUMBER: Field = optional(0);
const TEXT: Field = optional(STRING);

const fn optional(classes: Class) -> Field {
    Field { classes, is_required: false, is_chain: false }
}

const fn required(classes: Class) -> Field {
    Field { is_required: true, ..optional(classes) }
}

const fn chain(field: Field) -> Field {
    Field { is_chain: true, ..field }
}

/// One kind of node of debug information.
pub struct Shape {
    /// Of its record.
    pub code: u64,
    /// Those of its record's layouts that LLVM 14 to 22 write.
    pub versions: &'static [u64],
    class: Class,
    /// In the order of its record. Older versions have fewer.
    pub fields: &'static [Field],
}

macro_rules! shapes {
    ($($code:literal $name:ident $versions:tt $class:ident: $($field:expr),*;)*) => {
        &[$(Shape { code: $code, versions: &$versions, class: $class, fields: &[$($field),*] }),*]
    };
}

/// Those that C, C++ and Rust compilers write.
#[rustfmt::skip]
pub const SHAPES: &[Shape] = shapes! {
    7 DILocation [0] LOCATION: NUMBER, NUMBER, required(LOCAL_SCOPE), chain(optional(LOCATION)), NUMBER, NUMBER, NUMBER;
    13 DISubrange [2] MEMBER: optional(BOUND), optional(BOUND), optional(BOUND), optional(BOUND);
    14 DIEnumerator [2, 3] MEMBER: NUMBER, TEXT;
    15 DIBasicType [0, 1] DATA_TYPE: NUMBER, TEXT, optional(SIZE), NUMBER, NUMBER, NUMBER, NUMBER, NUMBER;
    16 DIFile [0] FILE: TEXT, TEXT, NUMBER, TEXT, TEXT;
    17 DIDerivedType [0, 1] DATA_TYPE: NUMBER, TEXT, optional(FILE), NUMBER, optional(SCOPE), chain(optional(TYPE)),
        optional(SIZE), NUMBER, optional(SIZE), NUMBER, optional(ANY), NUMBER, optional(LIST), NUMBER;
    18 DICompositeType [1, 3] DATA_TYPE: NUMBER, TEXT, optional(FILE), NUMBER, optional(SCOPE), chain(optional(TYPE)),
        optional(SIZE), NUMBER, optional(SIZE), NUMBER, optional(LIST), NUMBER, optional(TYPE), optional(LIST), TEXT,
        optional(TYPE), optional(BOUND), optional(BOUND), optional(BOUND), optional(BOUND), optional(LIST), NUMBER,
        optional(TYPE), NUMBER, optional(BOUND);
    19 DISubroutineType [1] SIGNATURE: NUMBER, optional(LIST), NUMBER;
    20 DICompileUnit [0] UNIT: NUMBER, required(FILE), TEXT, NUMBER, TEXT, NUMBER, TEXT, NUMBER, optional(TUPLE),
        optional(TUPLE), optional(TUPLE), optional(TUPLE), optional(TUPLE), NUMBER, optional(TUPLE), NUMBER, NUMBER,
        NUMBER, NUMBER, TEXT, TEXT, NUMBER;
    21 DISubprogram [3] SUBPROGRAM: chain(optional(SCOPE)), TEXT, TEXT, optional(FILE), NUMBER, optional(SIGNATURE),
        NUMBER, optional(TYPE), NUMBER, NUMBER, NUMBER, optional(UNIT), optional(TUPLE), optional(SUBPROGRAM),
        optional(TUPLE), NUMBER, optional(TUPLE), optional(TUPLE), TEXT, NUMBER;
    22 DILexicalBlock [0] BLOCK: chain(required(LOCAL_SCOPE)), optional(FILE), NUMBER, NUMBER;
    23 DILexicalBlockFile [0] BLOCK: chain(required(LOCAL_SCOPE)), optional(FILE), NUMBER;
    24 DINamespace [0, 1] NAMESPACE: chain(optional(SCOPE)), TEXT;
    25 DITemplateTypeParameter [0] MEMBER: TEXT, optional(TYPE), NUMBER;
    26 DITemplateValueParameter [0] MEMBER: NUMBER, TEXT, optional(TYPE), NUMBER, optional(ANY);
    27 DIGlobalVariable [2] GLOBAL_VARIABLE: optional(SCOPE), TEXT, TEXT, optional(FILE), NUMBER, optional(TYPE), NUMBER,
        NUMBER, optional(TYPE), optional(TUPLE), NUMBER, optional(TUPLE);
    28 DILocalVariable [1] LOCAL_VARIABLE: required(LOCAL_SCOPE), TEXT, optional(FILE), NUMBER, optional(TYPE), NUMBER,
        NUMBER, NUMBER, optional(TUPLE);
    29 DIExpression [3] EXPRESSION: ;
    31 DIImportedEntity [0] MEMBER: NUMBER, optional(SCOPE), optional(ANY), NUMBER, TEXT, optional(FILE), optional(TUPLE);
    33 DIMacro [0] MEMBER: NUMBER, NUMBER, TEXT, TEXT;
    34 DIMacroFile [0] MEMBER: NUMBER, NUMBER, optional(FILE), optional(TUPLE);
    37 DIGlobalVariableExpression [0] GLOBAL_EXPRESSION: required(GLOBAL_VARIABLE), required(EXPRESSION);
    40 DILabel [0, 1] LABEL: required(LOCAL_SCOPE), TEXT, optional(FILE), NUMBER, NUMBER, NUMBER;
    47 DIAssignID [0] ASSIGNMENT: ;
};

/// What can be attached under some kind.
pub fn attachment_classes(kind: &[u8]) -> Class {
    match kind {
        b"dbg" => SUBPROGRAM | GLOBAL_EXPRESSION,
        b"DIAssignID" => ASSIGNMENT,
        b"heapallocsite" => TYPE | TUPLE,
        _ => TUPLE,
    }
}

/// What an intrinsic can be given.
pub fn argument_classes(callee: &[u8], position: usize) -> Class {
    match (callee.strip_prefix(b"llvm.dbg."), position) {
        (None, _) => STRING | TUPLE,
        (Some(b"label"), _) => LABEL,
        (Some(_), 0 | 4) => CONSTANT | LOCAL | ARGUMENT_LIST | TUPLE,
        (Some(_), 1) => LOCAL_VARIABLE,
        (Some(_), 3) => ASSIGNMENT,
        (Some(_), _) => EXPRESSION,
    }
}

/// Nodes by their numbers, and the references that are yet to be checked.
#[derive(Default)]
pub struct Graph {
    /// Each has its class, and the next in its chain.
    nodes: Vec<(Class, Option<u64>)>,
    references: Vec<(u64, Class)>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn truncate(&mut self, count: usize) {
        self.nodes.truncate(count);
        self.references.clear();
    }

    pub fn push(&mut self, class: Class, next: Option<u64>) {
        self.nodes.push((class, next));
    }

    /// Notes a reference, to a node that may come later.
    pub fn expect(&mut self, number: u64, classes: Class) {
        self.references.push((number, classes));
    }

    pub fn push_tuple(&mut self, members: impl Iterator<Item = Option<u64>>) {
        let mut class = TUPLE;
        for member in members {
            match member {
                Some(number) => self.expect(number, ANY & !TUPLE_WITH_NULL),
                None => class = TUPLE_WITH_NULL,
            }
        }
        self.push(class, None);
    }

    /// `references` has an item for each field, which is ignored for a number.
    pub fn push_debug_node(&mut self, shape: &Shape, mut references: impl Iterator<Item = Option<u64>>) -> Result<()> {
        let mut next = None;
        for field in shape.fields {
            match references.next().flatten().filter(|_| field.classes != 0) {
                Some(number) => {
                    self.expect(number, field.classes);
                    next = next.or(field.is_chain.then_some(number));
                }
                None if field.is_required => return unknown!("debug information that lacks a part"),
                None => {}
            }
        }
        self.push(shape.class, next);
        Ok(())
    }

    /// Checks the references so far, and the chains of the nodes from some number on.
    pub fn check(&mut self, first: usize) -> Result<()> {
        let class_of = |number: u64| self.nodes.get(number as usize).map_or(0, |node| node.0);
        if !self.references.drain(..).all(|(number, classes)| class_of(number) & classes != 0) {
            return unknown!("metadata that refers to a node of another class than is usual");
        }
        // A walk marks nodes with where it began. To meet its own mark is a cycle, and an earlier walk has ended well.
        let mut marks = vec![usize::MAX; self.nodes.len() - first];
        for start in first..self.nodes.len() {
            let mut at = Some(start);
            while let Some(node) = at.filter(|&node| node >= first && marks[node - first] >= start) {
                if std::mem::replace(&mut marks[node - first], start) == start {
                    return unknown!("debug information whose scopes or types form a cycle");
                }
                at = self.nodes[node].1.map(|next| next as usize);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chains_end(next: &[Option<u64>]) -> bool {
        let mut graph = Graph::default();
        next.iter().for_each(|&next| graph.push(BLOCK, next));
        graph.check(0).is_ok()
    }

    #[test]
    fn chains_may_join_but_not_loop() {
        assert!(chains_end(&[Some(2), Some(2), Some(3), None, Some(0)]));
        assert!(!chains_end(&[Some(0)]));
        assert!(!chains_end(&[None, Some(2), Some(3), Some(2)]));
    }

    #[test]
    fn a_reference_needs_a_node_of_its_class() {
        for (number, is_right) in [(0, false), (1, true), (2, false)] {
            let mut graph = Graph::default();
            graph.expect(number, SCOPE);
            graph.push(STRING, None);
            graph.push(FILE, None);
            assert_eq!(graph.check(0).is_ok(), is_right);
        }
    }
}
