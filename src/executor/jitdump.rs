//! perf's jitdump format: a file of functions with their code and lines, from which `perf inject` makes libraries.
//!
//! perf learns of the file by seeing the process map it as code, so it is written where the code runs.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::raw;
use super::wire::{Bytes, Encode, encode};
use crate::error::{Quoted, Result, error};
use crate::os::{self, Mapping, lock};

/// A name, its code, and the address, number and file of each of its lines.
pub type DumpedFunction<'a> = (Bytes<'a>, Range<u64>, Vec<(u64, u32, Bytes<'a>)>);

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u32 = 40;
const CODE_RECORD: u32 = 0;
const LINES_RECORD: u32 = 2;

/// Sessions that name one folder share its file, which has one header.
static DUMPS: Mutex<Dumps> = Mutex::new(Dumps { files: Vec::new(), function_count: 0 });

struct Dumps {
    files: Vec<(PathBuf, File, Mapping)>,
    function_count: u64,
}

/// Adds functions to `jit-PID.dump` in a folder. Only failing to make the file is an error: a full disk must not stop
/// the program.
///
/// # Safety
/// Their code is readable.
pub unsafe fn append(folder: &CStr, functions: &[DumpedFunction]) -> Result<()> {
    let folder = Path::new(OsStr::from_bytes(folder.to_bytes()));
    let process = std::process::id();
    let failed = |cause| error!(Io, "cannot make a jitdump in {}: {cause}", Quoted(folder.as_os_str().as_bytes()));
    let path = folder.canonicalize().map_err(failed)?.join(format!("jit-{process}.dump"));
    let Dumps { files, function_count } = &mut *lock(&DUMPS);
    let position = files.iter().position(|(open, ..)| *open == path).unwrap_or(files.len());
    if position == files.len() {
        files.push(create(path).map_err(failed)?);
    }
    let (_, file, _) = &mut files[position];
    let mut records = Vec::new();
    for (Bytes(name), code, lines) in functions {
        let size = code.end - code.start;
        if !lines.is_empty() {
            let mut body = encode(&(code.start, lines.len() as u64));
            for (address, number, Bytes(file)) in lines {
                (address, number, 0u32).encode(&mut body);
                body.extend(file.iter().chain(&[0]));
            }
            add_record(&mut records, LINES_RECORD, &[&body]);
        }
        *function_count += 1;
        let fields = encode(&((process, os::thread_number()), (code.start, code.start), size, *function_count));
        // SAFETY: the caller's promise.
        add_record(&mut records, CODE_RECORD, &[&fields, name, &[0], unsafe { raw::bytes_at(code.start, size as _) }]);
    }
    os::append(file, &records).ok();
    Ok(())
}

fn create(path: PathBuf) -> io::Result<(PathBuf, File, Mapping)> {
    let file = os::open_own_file(&path)?;
    file.set_len(0)?;
    let version = 1u32;
    let machine = u32::from(os::Arch::HOST.elf_machine().0);
    os::append(&file, &encode(&((MAGIC, version, HEADER_SIZE, machine), (0u32, std::process::id()), os::now(), 0u64)))?;
    let marker = Mapping::as_code(&file, os::page_size())?;
    Ok((path, file, marker))
}

fn add_record(records: &mut Vec<u8>, kind: u32, parts: &[&[u8]]) {
    const PREFIX_SIZE: usize = 16;
    let size = parts.iter().fold(PREFIX_SIZE, |size, part| size + part.len());
    (kind, size as u32, os::now()).encode(records);
    for part in parts.iter() {
        records.extend_from_slice(part);
    }
}
