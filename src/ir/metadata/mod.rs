//! What LLVM takes for granted of metadata: that each reference is to a node of the right class, and that chains end.
//!
//! No code depends on any of this. It is checked only in IR that is on its way to LLVM, whose reader and verifier crash
//! where it does not hold. A reader puts nodes and references into a [`Graph`], by the table of [`SHAPES`].

mod graph;

use self::class::*;
pub use self::graph::{Graph, Node};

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

const TEXT: Field = optional(STRING);
const IN_FILE: Field = optional(FILE);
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
    /// In text.
    pub name: &'static str,
    /// Of its record in bitcode.
    pub code: u64,
    /// Those of its record's layouts that LLVM 14 to 22 write.
    pub versions: &'static [u64],
    class: Class,
    /// By their names in text, and in the order of its record. Older versions have fewer.
    pub fields: &'static [(&'static str, Field)],
}

/// A field that is a plain number is written `_`.
macro_rules! shapes {
    (@field _) => { ("", optional(0)) };
    (@field $name:ident $field:expr) => { (stringify!($name), $field) };
    ($($code:literal $name:ident $versions:tt $class:ident { $($label:tt $(: $field:expr)?),* })*) => {
        &[$(Shape {
            name: stringify!($name),
            code: $code,
            versions: &$versions,
            class: $class,
            fields: &[$(shapes!(@field $label $($field)?)),*],
        }),*]
    };
}

/// Those that C, C++ and Rust compilers write.
#[rustfmt::skip]
pub const SHAPES: &[Shape] = shapes! {
    7 DILocation [0] LOCATION { _, _, scope: required(LOCAL_SCOPE), inlinedAt: chain(optional(LOCATION)), _, _, _ }
    13 DISubrange [2] MEMBER {
        count: optional(BOUND), lowerBound: optional(BOUND), upperBound: optional(BOUND), stride: optional(BOUND)
    }
    14 DIEnumerator [2, 3] MEMBER { _, name: TEXT }
    15 DIBasicType [0, 1] DATA_TYPE { _, name: TEXT, size: optional(SIZE), _, _, _, _, _ }
    16 DIFile [0] FILE { filename: TEXT, directory: TEXT, _, checksum: TEXT, source: TEXT }
    17 DIDerivedType [0, 1] DATA_TYPE {
        _, name: TEXT, file: IN_FILE, _, scope: optional(SCOPE), baseType: chain(optional(TYPE)), size: optional(SIZE), _,
        offset: optional(SIZE), _, extraData: optional(ANY), _, annotations: ANNOTATIONS, _
    }
    18 DICompositeType [1, 3] DATA_TYPE {
        _, name: TEXT, file: IN_FILE, _, scope: chain(optional(SCOPE)), baseType: optional(TYPE), size: optional(SIZE), _,
        offset: optional(SIZE), _, elements: optional(LIST), _, vtableHolder: optional(TYPE), templateParams: TEMPLATE,
        identifier: TEXT, discriminator: optional(TYPE), dataLocation: optional(BOUND), associated: optional(BOUND),
        allocated: optional(BOUND), rank: optional(BOUND), annotations: ANNOTATIONS, _, specification: optional(TYPE), _,
        bitStride: optional(BOUND)
    }
    19 DISubroutineType [1] SIGNATURE { _, types: optional(LIST), _ }
    20 DICompileUnit [0] UNIT {
        _, file: required(FILE), producer: TEXT, _, flags: TEXT, _, splitDebugFilename: TEXT, _, enums: optional(TUPLE),
        retainedTypes: optional(TUPLE), subprograms: optional(TUPLE), globals: optional(TUPLE), imports: optional(TUPLE),
        _, macros: optional(TUPLE), _, _, _, _, sysroot: TEXT, sdk: TEXT, _
    }
    21 DISubprogram [3] SUBPROGRAM {
        scope: chain(optional(SCOPE)), name: TEXT, linkageName: TEXT, file: IN_FILE, _, type: optional(SIGNATURE), _,
        containingType: optional(TYPE), _, _, _, unit: optional(UNIT), templateParams: TEMPLATE,
        declaration: optional(DECLARATION), retainedNodes: optional(TUPLE), _, thrownTypes: optional(TUPLE),
        annotations: ANNOTATIONS, targetFuncName: TEXT, _
    }
    22 DILexicalBlock [0] BLOCK { scope: chain(required(LOCAL_SCOPE)), file: IN_FILE, _, _ }
    23 DILexicalBlockFile [0] BLOCK { scope: chain(required(LOCAL_SCOPE)), file: IN_FILE, _ }
    24 DINamespace [0, 1] NAMESPACE { scope: chain(optional(SCOPE)), name: TEXT }
    25 DITemplateTypeParameter [0] TEMPLATE_PARAMETER { name: TEXT, type: optional(TYPE), _ }
    26 DITemplateValueParameter [0] TEMPLATE_PARAMETER { _, name: TEXT, type: optional(TYPE), _, value: optional(ANY) }
    27 DIGlobalVariable [2] GLOBAL_VARIABLE {
        scope: optional(SCOPE), name: TEXT, linkageName: TEXT, file: IN_FILE, _, type: optional(TYPE), _, _,
        declaration: optional(TYPE), templateParams: TEMPLATE, _, annotations: ANNOTATIONS
    }
    28 DILocalVariable [1] LOCAL_VARIABLE {
        scope: required(LOCAL_SCOPE), name: TEXT, file: IN_FILE, _, type: optional(TYPE), _, _, _, annotations: ANNOTATIONS
    }
    29 DIExpression [3] EXPRESSION {}
    31 DIImportedEntity [0] MEMBER {
        _, scope: optional(SCOPE), entity: optional(ANY), _, name: TEXT, file: IN_FILE, elements: optional(TUPLE)
    }
    33 DIMacro [0] MEMBER { _, _, name: TEXT, value: TEXT }
    34 DIMacroFile [0] MEMBER { _, _, file: IN_FILE, nodes: optional(TUPLE) }
    37 DIGlobalVariableExpression [0] GLOBAL_EXPRESSION { var: required(GLOBAL_VARIABLE), expr: required(EXPRESSION) }
    40 DILabel [0, 1] LABEL { scope: required(LOCAL_SCOPE), name: TEXT, file: IN_FILE, _, _, _ }
    47 DIAssignID [0] ASSIGNMENT {}
};

/// What can be attached under some kind. `described` is the class of debug information that the owner can have.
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

/// What a debug record or intrinsic of some kind, such as "value", is given. A record also has a location.
pub fn debug_record_classes(kind: &[u8]) -> &'static [Class] {
    const PLACE: Class = CONSTANT | LOCAL | ARGUMENT_LIST | TUPLE;
    match kind {
        b"label" => &[LABEL],
        b"assign" => &[PLACE, LOCAL_VARIABLE, EXPRESSION, ASSIGNMENT, PLACE, EXPRESSION],
        _ => &[PLACE, LOCAL_VARIABLE, EXPRESSION],
    }
}

/// What an intrinsic can be given.
pub fn argument_classes(callee: &[u8], position: usize) -> Class {
    match callee.strip_prefix(b"llvm.dbg.") {
        Some(kind) => debug_record_classes(kind).get(position).copied().unwrap_or(ANY),
        None => STRING | TUPLE,
    }
}
