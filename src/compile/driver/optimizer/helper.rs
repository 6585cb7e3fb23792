//! Both ends of a worker's talk with its helper, which is `jitney optimize` of the same install.
//!
//! ```text
//! helper:  its version, once it has loaded LLVM
//! worker:  the settings
//! worker:  an order
//! helper:  an empty frame, if it lacks the module;  worker: the original
//! helper:  the piece;  and so on from the next order
//! ```

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::order::{Order, Piece, Settings};
use super::workbench::Workbench;
use super::{Assignment, Inbox};
use crate::compile::llvm;
use crate::error::{Code, Error, Result, error};
use crate::executor::wire::{Deadline, Decode, FrameReader, FrameWriter, Opcode, decode, encode};
use crate::os::{self, Headroom, HiddenChild, OwnDescriptors};

const GREETING: &[u8] = concat!("jitney ", env!("CARGO_PKG_VERSION")).as_bytes();

/// For one order. Some IR keeps LLVM busy for ever, and other hot code is waiting.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// How often a worker looks whether anybody still waits.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// The helpers that one order may use up. One that crashed would crash again, but one that was killed may not be.
const ATTEMPTS: u32 = 5;

/// How to start one.
pub struct Launch {
    program: CString,
    /// No more than it needs. What a host preloads, for one, is not meant for it.
    environment: Vec<CString>,
}

impl Launch {
    pub fn get() -> Option<&'static Launch> {
        static LAUNCH: OnceLock<Option<Launch>> = OnceLock::new();
        let variable =
            |name: &str| CString::new([name.as_bytes(), b"=", &os::trusted_variable(name)?.into_vec()].concat()).ok();
        let find = || {
            let program = CString::new(llvm::installed_program()?.into_os_string().into_vec()).ok()?;
            llvm::expected_major()?;
            Some(Launch {
                program,
                environment: ["LD_LIBRARY_PATH", llvm::CHOICE].into_iter().filter_map(variable).collect(),
            })
        };
        LAUNCH.get_or_init(find).as_ref()
    }
}

/// Has helpers serve the assignments. Returns false, with those that are left in the inbox, if none can be started.
pub(super) fn pass_on(settings: Settings, inbox: &mut Inbox) -> bool {
    let Some((launch, major)) = Launch::get().zip(llvm::expected_major()) else { return false };
    let arguments = [launch.program.clone(), c"optimize".into(), CString::new(major.to_string()).unwrap_or_default()];
    let serve_all = |thread: &OwnDescriptors| {
        let mut relay =
            Relay { thread, arguments: &arguments, environment: &launch.environment, settings, helper: None };
        while let Some(assignment) = inbox.next() {
            let Some(outcome) = relay.serve(&assignment) else {
                inbox.first = Some(assignment);
                return false;
            };
            assignment.errand.deliver(|| outcome);
        }
        true
    };
    os::with_own_descriptors(serve_all).unwrap_or(false)
}

/// The worker's end.
struct Relay<'a> {
    thread: &'a OwnDescriptors,
    arguments: &'a [CString],
    environment: &'a [CString],
    settings: Settings,
    helper: Option<Helper<'a>>,
}

struct Helper<'a> {
    channel: Channel,
    child: HiddenChild<'a>,
    has_greeted: bool,
    /// The one that the host was when it started this.
    user: u32,
}

impl Relay<'_> {
    /// `None` if no helper can be started.
    fn serve(&mut self, assignment: &Assignment) -> Option<Result<Piece>> {
        // A host that has given up its rights must not keep a servant who has them.
        self.helper.take_if(|helper| helper.user != os::user_id());
        let mut attempts = 0;
        loop {
            let mut helper = self.helper.take().or_else(|| {
                let user = os::user_id();
                let (child, socket) = HiddenChild::spawn(self.thread, self.arguments, self.environment).ok()?;
                Some(Helper { channel: Channel::new(socket).ok()?, child, has_greeted: false, user })
            })?;
            let failure = match helper.ask(self.settings, assignment) {
                Ok(piece) => {
                    self.helper = Some(helper);
                    return Some(Ok(piece));
                }
                Err(failure) => failure,
            };
            let Helper { channel, mut child, has_greeted, .. } = helper;
            drop(channel);
            let status = child.end();
            let was_killed = matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT));
            attempts += 1;
            match failure.code() {
                Code::WrongTarget => return None,
                Code::Disconnected if was_killed && attempts < ATTEMPTS => {}
                Code::Disconnected if was_killed || has_greeted => return Some(Err(ended(status))),
                Code::Disconnected => return None,
                _ => return Some(Err(failure)),
            }
        }
    }
}

fn ended(status: ExitStatus) -> Error {
    error!(CompileFailed, "the optimizer's process ended with {status}")
}

impl Helper<'_> {
    fn ask(&mut self, settings: Settings, Assignment { order, errand }: &Assignment) -> Result<Piece> {
        let end = Instant::now() + TIME_LIMIT;
        let receive = |channel: &mut Channel| loop {
            match channel.receive(Some(Instant::now() + POLL_INTERVAL)) {
                Err(failure) if failure.code() == Code::TimedOut => {}
                received => return received,
            }
            if errand.is_abandoned() || Instant::now() >= end {
                return Err(error!(TimedOut, "the optimizer took longer than {TIME_LIMIT:?}"));
            }
        };
        if !self.has_greeted {
            if receive(&mut self.channel)? != GREETING {
                return Err(error!(WrongTarget, "the installed program is of another version"));
            }
            self.has_greeted = true;
            self.channel.send(&encode(&settings), Some(end))?;
        }
        self.channel.send(&encode(&**order), Some(end))?;
        let mut answer = receive(&mut self.channel)?;
        if answer.is_empty() {
            self.channel.send(&order.original, Some(end))?;
            answer = receive(&mut self.channel)?;
        }
        understand(&answer)
    }
}

/// The helper's end, which has the channel as its standard input. It returns only with an error, such as the channel's end.
pub fn serve_as_optimizer(llvm_major: u32) -> Result<()> {
    // Reading would set much aside under the limit that comes next, and nothing is lost if this process runs out.
    let headroom = Headroom::of_process();
    os::become_expendable();
    // The module may be bitcode from the host's LLVM.
    if llvm::load_major(llvm_major)?.llvm_major != llvm_major && llvm_major != u32::MAX {
        return Err(error!(NoLlvm, "LLVM {llvm_major} cannot be loaded"));
    }
    let mut channel = Channel::new(std::io::stdin().as_fd().try_clone_to_owned().map_err(no_channel)?)?;
    channel.send(GREETING, None)?;
    let mut workbench = Workbench::new(understand(&channel.receive(None)?)?, headroom);
    loop {
        let mut order: Order = understand(&channel.receive(None)?)?;
        if !workbench.has(order.module) {
            channel.send(&[], None)?;
            order.original = channel.receive(None)?.into();
        }
        channel.send(&encode(&workbench.serve(&order, &|| false)), None)?;
    }
}

/// Messages both ways, in the executor's frames.
struct Channel(FrameReader, FrameWriter);

impl Channel {
    fn new(socket: OwnedFd) -> Result<Channel> {
        Ok(Channel(FrameReader::new(socket.try_clone().map_err(no_channel)?), FrameWriter::new(socket)))
    }

    fn send(&mut self, message: &[u8], time: Option<Instant>) -> Result<()> {
        self.1.send((Opcode::Call, 0, 0), message, || Deadline { time, peer_exited: None })
    }

    /// It can be called again when its time has run out.
    fn receive(&mut self, time: Option<Instant>) -> Result<Vec<u8>> {
        let frame = self.0.next_frame(Deadline { time, peer_exited: None })?;
        frame.map(|frame| frame.payload).ok_or_else(|| error!(Disconnected, "the optimizer's channel has ended"))
    }
}

fn no_channel(cause: std::io::Error) -> Error {
    error!(Io, "cannot use the optimizer's channel: {cause}")
}

fn understand<T: for<'a> Decode<'a>>(message: &[u8]) -> Result<T> {
    decode(message).ok_or_else(|| error!(Internal, "a message of the optimizer's makes no sense"))
}
