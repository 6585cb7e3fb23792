//! An executor in another process: Jitney's, or any that speaks LLVM's protocol.

mod connection;
mod native;
mod stock;

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use self::connection::{Connection, Setup};
use super::wire::{Address, Bytes, Decode, Encode, Secret, WrapperResult, decode, encode, names};
use super::{Bootstrap, Executor, Handler, Process, Writer};
use crate::error::{Result, error};
use crate::memory::{Block, PerSegment, Segment, Shape};
use crate::os::Arch;

/// How to reach an executor.
#[derive(Clone, Debug)]
pub enum Launch {
    /// Start this program.
    Spawn(CString),
    /// Connect to one that is listening.
    Connect(Address),
}

impl Launch {
    /// Reads `tcp:[HOST:]PORT`, `unix:PATH`, or else the name of a program.
    pub fn parse(text: &CStr) -> Result<Launch> {
        match text.to_bytes() {
            address if address.starts_with(b"tcp:") || address.starts_with(b"unix:") => {
                Address::parse(address).map(Launch::Connect)
            }
            _ => Ok(Launch::Spawn(text.into())),
        }
    }

    /// Starts or connects, and uses Jitney's own service if the executor has it. Only a connection uses the secret.
    pub fn open(&self, secret: Option<&Secret>) -> Result<Box<dyn Executor>> {
        let (connection, Setup { arch, page_size, bootstrap }) = Connection::open(self, secret)?;
        let peer = Peer { connection, arch, page_size, bootstrap };
        Ok(match peer.bootstrap.address(names::MODULES) {
            Ok(instance) => Box::new(native::NativeExecutor::new(peer, instance)?),
            Err(_) => Box::new(stock::StockExecutor::new(peer)?),
        })
    }
}

/// A connection with what the executor announced on it. Dropping it hangs up.
struct Peer {
    connection: Arc<Connection>,
    arch: Arch,
    page_size: u64,
    bootstrap: Bootstrap,
}

impl Peer {
    /// Calls a bootstrap function.
    fn call<R: for<'a> Decode<'a>>(&self, function: &str, arguments: impl Encode) -> Result<R> {
        decode(&self.call_raw(function, arguments)?).ok_or_else(|| undecodable(function))
    }

    fn call_raw(&self, function: &str, arguments: impl Encode) -> Result<Vec<u8>> {
        self.connection.call(self.bootstrap.address(function)?, &encode(&arguments))
    }

    /// Checks an address that the executor chose, since sums with it must not overflow.
    fn mapped(&self, reply: Result<u64>, align: u64) -> Result<u64> {
        match reply.map_err(|failure| error!(OutOfMemory, "{failure}"))? {
            start if start <= 2 * Shape::MAX_SIZE && start.is_multiple_of(align) => Ok(start),
            start => Err(error!(CallFailed, "the executor mapped memory at the impossible address {start:#x}")),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.connection.close();
    }
}

fn undecodable(function: &str) -> crate::error::Error {
    error!(CallFailed, "the executor gave no valid result for {function}")
}

/// Links a module into buffers of this process, to be sent.
fn stage(shapes: &PerSegment<Shape>, write: Writer) -> Result<PerSegment<Vec<u8>>> {
    let size: u64 = shapes.0.iter().map(|shape| shape.filled).sum();
    if size >= super::wire::LARGEST_FRAME {
        return Err(error!(Unsupported, "a module with {size} bytes of content is too large to send to an executor"));
    }
    let mut buffers = PerSegment::from_fn(|segment| vec![0; shapes[segment].filled as usize]);
    write(PerSegment(buffers.0.each_mut().map(Vec::as_mut_slice)))?;
    Ok(buffers)
}

fn segments_of<'a>(block: &Block, buffers: &'a PerSegment<Vec<u8>>) -> [(Range<u64>, Bytes<'a>); 3] {
    Segment::ALL.map(|segment| (block.segments()[segment].clone(), Bytes(&buffers[segment])))
}

impl Process for Peer {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn bootstrap(&self) -> &Bootstrap {
        &self.bootstrap
    }

    fn id(&self) -> Option<i32> {
        self.connection.process_id()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.connection.exit_status()
    }

    fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        self.connection.set_timeout(timeout);
        Ok(())
    }

    fn set_handler(&self, tag: u64, handler: Option<Handler>) -> Result<()> {
        self.connection.set_handler(tag, handler)
    }

    fn remove_handlers(&self) -> bool {
        self.connection.handlers.clear()
    }

    unsafe fn run_main(&self, function: u64, arguments: &[CString]) -> Result<i32> {
        self.call::<i64>(names::RUN_AS_MAIN, (function, arguments)).map(|status| status as i32)
    }

    unsafe fn call_function(&self, function: u64, argument: i32) -> Result<i32> {
        self.call(names::RUN_AS_INT, (function, argument))
    }

    unsafe fn call_wrapper(&self, function: u64, arguments: &[u8]) -> Result<WrapperResult> {
        self.connection.call(function, arguments).map(|result| WrapperResult::new(&result))
    }

    unsafe fn read_memory(&self, range: Range<u64>, receive: &mut dyn FnMut(&[u8])) -> Result<()> {
        let result = self.call_raw(names::READ_BUFFERS, std::slice::from_ref(&range))?;
        match decode::<Vec<Bytes>>(&result).as_deref() {
            Some([Bytes(bytes)]) if bytes.len() as u64 == range.end - range.start => receive(bytes),
            _ => return Err(undecodable(names::READ_BUFFERS)),
        }
        Ok(())
    }

    unsafe fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.call(names::WRITE_BUFFERS, [(address, Bytes(bytes))].as_slice())
    }

    unsafe fn write_pointers(&self, writes: &[(u64, u64)]) -> Result<()> {
        self.call(names::WRITE_WORDS, writes)
    }
}
