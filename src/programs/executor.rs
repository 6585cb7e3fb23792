//! The `jitney-executor` program.

use std::collections::BTreeSet;
use std::ffi::{OsStr, c_int};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::thread::LocalKey;
use std::time::Duration;

use super::ThreadReserve;
use crate::error::{Code, Error, Result};
use crate::executor::wire::{Address, Secret};
use crate::executor::{Bootstrap, add_default_services, program, serve};
use crate::os::{self, stream};

const USAGE: &str = "\
Runs the code that one controller sends it: a Jitney session, llvm-jitlink, lli or clang-repl.

Usage: jitney-executor filedescs=IN,OUT     read and write inherited descriptors
       jitney-executor IN OUT               the same, as lli passes them
       jitney-executor listen=[HOST:]PORT   accept one connection from this user on loopback; HOST is 127.0.0.1 unless given
       jitney-executor listen=unix:PATH     accept one connection from this user on a Unix socket
       jitney-executor listen=ADDRESS secret-file=PATH
                                            accept one on any address, from whoever has the secret in this file

Whoever is accepted can run anything with your rights. Nothing is encrypted.";

/// Takes over two inherited descriptors, so that programs started by JIT code do not keep the connection open.
fn inherit(input: &[u8], output: &[u8]) -> Result<(OwnedFd, OwnedFd)> {
    let parse = |text| std::str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(usage);
    let take = |number| {
        stream::duplicate(number).map_err(|cause| Error::new(Code::Io, format_args!("descriptor {number}: {cause}")))
    };
    let input = parse(input)?;
    let output = parse(output)?;
    let taken = (stream::set_aside(take(input)?), stream::set_aside(take(output)?));
    for number in BTreeSet::from([input, output]).into_iter().filter(|&number| number > libc::STDERR_FILENO) {
        // SAFETY: it was inherited, so nothing else in this process owns it.
        drop(unsafe { OwnedFd::from_raw_fd(number) });
    }
    Ok(taken)
}

fn listen(address: &[u8], secret_file: Option<&[u8]>) -> Result<(OwnedFd, OwnedFd)> {
    let secret = secret_file.map(|path| Secret::read(OsStr::from_bytes(path).as_ref())).transpose()?;
    let announce = |bound: &Address| eprintln!("jitney-executor: listening on {bound}");
    let socket = Address::parse(address)?.accept_one(secret.as_ref(), announce)?;
    let copy = socket.try_clone().map_err(|cause| Error::new(Code::Io, cause))?;
    Ok((stream::set_aside(copy), stream::set_aside(socket)))
}

fn usage() -> Error {
    Error::new(Code::InvalidArgument, format_args!("unknown arguments\n\n{USAGE}"))
}

fn run(arguments: &[Vec<u8>], reserve: &'static LocalKey<ThreadReserve>) -> Result<()> {
    let (input, output) = match arguments {
        [only] if only == b"--help" || only == b"-h" => {
            println!("{USAGE}");
            return Ok(());
        }
        [only] if only.starts_with(b"listen=") => listen(&only["listen=".len()..], None)?,
        [first, second] if first.starts_with(b"listen=") => {
            listen(&first["listen=".len()..], Some(second.strip_prefix(b"secret-file=").ok_or_else(usage)?))?
        }
        [only] => {
            let pair = only.strip_prefix(b"filedescs=").ok_or_else(usage)?;
            match *Vec::from_iter(pair.split(|&byte| byte == b',')) {
                [input, output] => inherit(input, output)?,
                _ => return Err(usage()),
            }
        }
        [input, output] => inherit(input, output)?,
        _ => return Err(usage()),
    };
    ThreadReserve::donate(reserve)?;
    // Threads and `exit` handlers of the code that was run may outlive the connection.
    let bootstrap = Box::leak(Box::<Bootstrap>::default());
    add_default_services(bootstrap)?;
    serve(bootstrap, input, output, exit_before_long)
}

/// If the controller died, nobody is left to stop a call that never returns.
fn exit_before_long() {
    const GRACE: Duration = Duration::from_secs(10);
    let watch = || {
        std::thread::sleep(GRACE);
        eprintln!("jitney-executor: still running {GRACE:?} after the connection ended");
        os::exit_at_once(1)
    };
    // Without a thread there is only no limit.
    std::thread::Builder::new().spawn::<_, ()>(watch).ok();
}

/// Runs it, and gives the exit status.
pub fn main(reserve: &'static LocalKey<ThreadReserve>) -> c_int {
    program::prepare();
    let arguments: Vec<Vec<u8>> = std::env::args_os().skip(1).map(OsStringExt::into_vec).collect();
    let outcome = run(&arguments, reserve);
    program::side::leave_to_program();
    outcome.inspect_err(|error| eprintln!("jitney-executor: {error}")).is_err().into()
}
