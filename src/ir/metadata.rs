//! What LLVM takes for granted of metadata: that each reference is to a node of the right class, and that chains end.
//!
//! No code depends on any of this. It is checked only in IR that is on its way to LLVM, whose reader and verifier crash
//! where it does not hold. A reader puts nodes and references into a [`Graph`], by the table of [`SHAPES`].

use std::ops::Range;

use self::class::*;
use super::{invalid, unknown};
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
    /// Of a function that has no code here.
    pub const DECLARATION: Class = 1 << 10;
    pub const BLOCK: Class = 1 << 11;
    pub const DATA_TYPE: Class = 1 << 12;
    pub const SIGNATURE: Class = 1 << 13;
    pub const LOCAL_VARIABLE: Class = 1 << 14;
    pub const GLOBAL_VARIABLE: Class = 1 << 15;
    pub const GLOBAL_EXPRESSION: Class = 1 << 16;
    pub const EXPRESSION: Class = 1 << 17;
    pub const LABEL: Class = 1 << 18;
    pub const ASSIGNMENT: Class = 1 << 19;
    /// Of a function.
    pub const DEFINITION: Class = 1 << 20;
    pub const TEMPLATE_PARAMETER: Class = 1 << 21;
    /// Other debug information that only tuples hold.
    pub const MEMBER: Class = 1 << 22;
    /// A tuple also has those of these classes that fit its members. LLVM's verifier does not look into such lists.
    pub const TEMPLATE_PARAMETERS: Class = 1 << 23;
    pub const ANNOTATION: Class = 1 << 24;
    pub const ANNOTATION_LIST: Class = 1 << 25;

    pub const SUBPROGRAM: Class = DECLARATION | DEFINITION;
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
const TEMPLATE: Field = optional(TEMPLATE_PARAMETERS);
const ANNOTATIONS: Field = optional(ANNOTATION_LIST);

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
        optional(SIZE), NUMBER, optional(SIZE), NUMBER, optional(ANY), NUMBER, ANNOTATIONS, NUMBER;
    18 DICompositeType [1, 3] DATA_TYPE: NUMBER, TEXT, optional(FILE), NUMBER, optional(SCOPE), chain(optional(TYPE)),
        optional(SIZE), NUMBER, optional(SIZE), NUMBER, optional(LIST), NUMBER, optional(TYPE), TEMPLATE, TEXT,
        optional(TYPE), optional(BOUND), optional(BOUND), optional(BOUND), optional(BOUND), ANNOTATIONS, NUMBER,
        optional(TYPE), NUMBER, optional(BOUND);
    19 DISubroutineType [1] SIGNATURE: NUMBER, optional(LIST), NUMBER;
    20 DICompileUnit [0] UNIT: NUMBER, required(FILE), TEXT, NUMBER, TEXT, NUMBER, TEXT, NUMBER, optional(TUPLE),
        optional(TUPLE), optional(TUPLE), optional(TUPLE), optional(TUPLE), NUMBER, optional(TUPLE), NUMBER, NUMBER,
        NUMBER, NUMBER, TEXT, TEXT, NUMBER;
    21 DISubprogram [3] SUBPROGRAM: chain(optional(SCOPE)), TEXT, TEXT, optional(FILE), NUMBER, optional(SIGNATURE),
        NUMBER, optional(TYPE), NUMBER, NUMBER, NUMBER, optional(UNIT), TEMPLATE, optional(DECLARATION),
        optional(TUPLE), NUMBER, optional(TUPLE), ANNOTATIONS, TEXT, NUMBER;
    22 DILexicalBlock [0] BLOCK: chain(required(LOCAL_SCOPE)), optional(FILE), NUMBER, NUMBER;
    23 DILexicalBlockFile [0] BLOCK: chain(required(LOCAL_SCOPE)), optional(FILE), NUMBER;
    24 DINamespace [0, 1] NAMESPACE: chain(optional(SCOPE)), TEXT;
    25 DITemplateTypeParameter [0] TEMPLATE_PARAMETER: TEXT, optional(TYPE), NUMBER;
    26 DITemplateValueParameter [0] TEMPLATE_PARAMETER: NUMBER, TEXT, optional(TYPE), NUMBER, optional(ANY);
    27 DIGlobalVariable [2] GLOBAL_VARIABLE: optional(SCOPE), TEXT, TEXT, optional(FILE), NUMBER, optional(TYPE), NUMBER,
        NUMBER, optional(TYPE), TEMPLATE, NUMBER, ANNOTATIONS;
    28 DILocalVariable [1] LOCAL_VARIABLE: required(LOCAL_SCOPE), TEXT, optional(FILE), NUMBER, optional(TYPE), NUMBER,
        NUMBER, NUMBER, ANNOTATIONS;
    29 DIExpression [3] EXPRESSION: ;
    31 DIImportedEntity [0] MEMBER: NUMBER, optional(SCOPE), optional(ANY), NUMBER, TEXT, optional(FILE), optional(TUPLE);
    33 DIMacro [0] MEMBER: NUMBER, NUMBER, TEXT, TEXT;
    34 DIMacroFile [0] MEMBER: NUMBER, NUMBER, optional(FILE), optional(TUPLE);
    37 DIGlobalVariableExpression [0] GLOBAL_EXPRESSION: required(GLOBAL_VARIABLE), required(EXPRESSION);
    40 DILabel [0, 1] LABEL: required(LOCAL_SCOPE), TEXT, optional(FILE), NUMBER, NUMBER, NUMBER;
    47 DIAssignID [0] ASSIGNMENT: ;
};

/// What can be attached under some kind.
pub fn attachment_classes(kind: &[u8], described: Class) -> Class {
    match kind {
        b"dbg" => described,
        b"DIAssignID" => ASSIGNMENT,
        // A function that was deleted leaves a null.
        b"callees" => LIST,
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
    /// Each with which of those references are its members.
    tuples: Vec<(usize, Range<usize>)>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn truncate(&mut self, count: usize) {
        self.nodes.truncate(count);
        self.references.clear();
        self.tuples.clear();
    }

    pub fn push(&mut self, class: Class, next: Option<u64>) {
        self.nodes.push((class, next));
    }

    /// Notes a reference, to a node that may come later.
    pub fn expect(&mut self, number: u64, classes: Class) {
        self.references.push((number, classes));
    }

    pub fn push_tuple(&mut self, members: impl Iterator<Item = Option<u64>>) {
        let (start, mut class) = (self.references.len(), TUPLE);
        for member in members {
            match member {
                Some(number) => self.expect(number, ANY & !TUPLE_WITH_NULL),
                None => class = TUPLE_WITH_NULL,
            }
        }
        if class == TUPLE {
            self.tuples.push((self.nodes.len(), start..self.references.len()));
        }
        self.push(class, None);
    }

    /// `references` has an item for each field, which is ignored for a number.
    pub fn push_debug_node(
        &mut self,
        shape: &Shape,
        is_distinct: bool,
        mut references: impl Iterator<Item = Option<u64>>,
    ) -> Result<()> {
        let mut next = None;
        for field in shape.fields {
            match references.next().flatten().filter(|_| field.classes != 0) {
                Some(number) => {
                    self.expect(number, field.classes);
                    next = next.or(field.is_chain.then_some(number));
                }
                None if field.is_required => return invalid!("a node of debug information lacks a part"),
                None => {}
            }
        }
        let other_form = if is_distinct { DECLARATION } else { DEFINITION };
        self.push(shape.class & !other_form, next);
        Ok(())
    }

    /// Checks the references so far, and the chains of the nodes from some number on.
    pub fn check(&mut self, first: usize) -> Result<()> {
        for (tuple, members) in self.tuples.drain(..) {
            let members = &self.references[members];
            let are_all = |classes| members.iter().all(|member| is_of(&self.nodes, member.0, classes));
            let is_annotation =
                members.len() == 2 && is_of(&self.nodes, members[0].0, STRING) && are_all(STRING | CONSTANT);
            let fitting = [
                (are_all(TEMPLATE_PARAMETER), TEMPLATE_PARAMETERS),
                (are_all(ANNOTATION), ANNOTATION_LIST),
                (is_annotation, ANNOTATION),
            ];
            self.nodes[tuple].0 |= fitting.iter().filter(|it| it.0).map(|it| it.1).sum::<Class>();
        }
        if let Some((number, _)) = self.references.drain(..).find(|it| !is_of(&self.nodes, it.0, it.1)) {
            if is_of(&self.nodes, number, TUPLE_WITH_NULL) {
                return unknown!("metadata that has a null where that is unusual");
            }
            return invalid!("the metadata node {number} is missing, or is not of the class that its user needs");
        }
        // A walk marks nodes with where it began. To meet its own mark is a cycle, and an earlier walk has ended well.
        let mut marks = vec![usize::MAX; self.nodes.len() - first];
        for start in first..self.nodes.len() {
            let mut at = Some(start);
            while let Some(node) = at.filter(|&node| node >= first && marks[node - first] >= start) {
                if std::mem::replace(&mut marks[node - first], start) == start {
                    return invalid!("scopes or types in debug information form a cycle");
                }
                at = self.nodes[node].1.map(|next| next as usize);
            }
        }
        Ok(())
    }
}

fn is_of(nodes: &[(Class, Option<u64>)], number: u64, classes: Class) -> bool {
    nodes.get(number as usize).is_some_and(|node| node.0 & classes != 0)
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
