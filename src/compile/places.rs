//! For messages: where in its source some IR defines or uses a name. Version 1 seldom has a line table, so the IR is asked.

use crate::error::Escaped;
use crate::ir::{Body, GlobalKind, Origin, ReadOptions, Reader};

/// Whether text or bitcode has debug information, told without reading it. Both hold the name of that module flag as it is.
pub fn has_debug_info(ir: &[u8]) -> bool {
    memchr::memmem::find(ir, b"Debug Info Version").is_some()
}

/// `FILE:LINE` of a function's first use of the symbol `used`, or with none of the function itself. A variable has one line.
#[cold]
pub fn source_line(ir: &[u8], holder: &[u8], used: Option<&[u8]>) -> Option<String> {
    if !has_debug_info(ir) {
        return None;
    }
    let mut reader = Reader::from_bytes(ir.into(), ReadOptions::default()).ok()?;
    let is_function = |&id: &_| reader.module[id].kind == GlobalKind::Function && reader.module[id].is_defined;
    let Some(function) = reader.module.find(holder).filter(is_function) else {
        return reader.origin_of_variable(holder).map(|(file, line)| format!("{}:{line}", Escaped(&file.name)));
    };
    let mut body = Body::default();
    reader.read_body(function, &mut body).ok()?;
    let origin @ Origin { line, .. } = reader.origin(function, &body)?;
    let first_use = used.and_then(|name| reader.module.find(name)).and_then(|used| {
        let users =
            body.operations().zip(0..).filter(|(it, _)| it.operands.iter().any(|it| it.as_global() == Some(used)));
        users.filter_map(|(_, index)| origin.line_of(index)).next()
    });
    let (file, line) = first_use.map_or((0, line), |it| (it.file, it.line));
    Some(format!("{}:{line}", Escaped(&origin.files.get(file as usize)?.name)))
}
