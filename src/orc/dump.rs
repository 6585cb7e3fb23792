//! Writing objects to files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jitney::error::{Quoted, Result, error};

use crate::Text;
use crate::buffer::MemoryBuffer;
use crate::error::guard;
use crate::host::LLVMErrorRef;

struct Dumper {
    folder: PathBuf,
    /// If empty, each buffer's name.
    stem: Vec<u8>,
}

impl Dumper {
    /// Takes the first free name of `stem.o`, `stem.2.o` and so on.
    fn dump(&self, buffer: &MemoryBuffer) -> Result<()> {
        // A module is often named after a path, but its file belongs in the folder.
        let own = buffer.name().strip_suffix(b".o").unwrap_or(buffer.name());
        let own = || own.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect();
        let stem: Vec<u8> = if self.stem.is_empty() { own() } else { self.stem.clone() };
        for number in 1u64.. {
            let suffix = if number == 1 { ".o".to_owned() } else { format!(".{number}.o") };
            let path = self.folder.join(OsStr::from_bytes(&[&stem, suffix.as_bytes()].concat()));
            match File::create_new(&path).and_then(|mut file| file.write_all(buffer.as_ref())) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(error!(Io, "cannot write {}: {cause}", Quoted(path.as_os_str().as_bytes()))),
                Ok(()) => break,
            }
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateDumpObjects(folder: Text, stem: Text) -> Box<Dumper> {
    Box::new(Dumper { folder: OsStr::from_bytes(folder.get().to_bytes()).into(), stem: stem.get().to_bytes().into() })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeDumpObjects(_dumper: Option<Box<Dumper>>) {}

/// As a transform must, it disposes of the buffer if it fails.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDumpObjects_CallOperator(dumper: &Dumper, buffer: &mut Option<MemoryBuffer>) -> LLVMErrorRef {
    guard(|| buffer.as_ref().map_or(Ok(()), |buffer| dumper.dump(buffer)).inspect_err(|_| *buffer = None))
}
