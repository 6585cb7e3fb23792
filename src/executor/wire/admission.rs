//! Who may be at the other end of a socket.
//!
//! A controller can run anything as the executor's user. An executor sees all the code, and can call the host's
//! handlers. So each side checks the other, in one of two ways.
//!
//! With no secret, the peer must be this user or root. The kernel says which it is, so nothing more crosses the wire and
//! the peer can be LLVM's.
//!
//! With a secret, each side proves that it has it before the protocol begins. A proof covers a fresh nonce from each
//! side, so it is of no use on another connection. The executor's comes last, so a stranger gets nothing to study.
//!
//! 1. The executor sends a hangup frame, which tells a controller with no secret what it lacks. Its nonce follows that.
//! 2. The controller sends its nonce and its proof, bare, so that a stranger cannot make the executor buffer more.
//! 3. The executor sends its proof in a result frame, or hangs up.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use super::secret::{Nonce, Role, Secret};
use super::{Deadline, Frame, FrameReader, FrameWriter, Opcode, Status, decode, encode};
use crate::error::{Error, Result, error};
use crate::os::stream::{self, Writing};
use crate::os::{self, random_bytes};

/// The most peers that may be thinking about a challenge. The oldest makes room for another.
const MOST_CHALLENGED: usize = 128;

/// A peer that is yet to answer.
struct Challenged {
    socket: OwnedFd,
    nonce: Nonce,
    answer: Vec<u8>,
}

/// The executor's side. Takes connections until one may stay; no other can end this or hold it up.
/// `accept` does not block.
pub(super) fn admit(
    listener: BorrowedFd,
    accept: impl Fn() -> io::Result<OwnedFd>,
    secret: Option<&Secret>,
) -> io::Result<OwnedFd> {
    let mut challenged = VecDeque::<Challenged>::new();
    loop {
        stream::wait_for_input(challenged.iter().map(|peer| peer.socket.as_fd()).chain([listener]))?;
        for mut peer in std::mem::take(&mut challenged) {
            match secret.and_then(|secret| peer.hear(secret)) {
                None => challenged.push_back(peer),
                Some(Ok(())) => return Ok(peer.socket),
                Some(Err(reason)) => refuse(&peer.socket, reason),
            }
        }
        match accept() {
            Ok(socket) if secret.is_some() => {
                challenged.extend(Challenged::new(socket, random_bytes()?));
                challenged.drain(..challenged.len().saturating_sub(MOST_CHALLENGED));
            }
            Ok(socket) => match check_user(socket.as_fd(), "controller") {
                Ok(()) => return Ok(socket),
                Err(reason) => refuse(&socket, reason),
            },
            Err(cause) if is_about_one_connection(&cause) => {}
            // The process may be out of descriptors.
            Err(cause) => drop(challenged.pop_front().ok_or(cause)?),
        }
    }
}

/// The controller's side. Returns the first frame of the protocol itself.
pub fn enter(
    socket: &OwnedFd,
    reader: &mut FrameReader,
    secret: Option<&Secret>,
    deadline: Deadline,
) -> Result<Option<Frame>> {
    let Some(first) = reader.next_frame(deadline)? else { return Ok(None) };
    let Some(secret) = secret else {
        // Only now is it certain that the executor has accepted the connection, which gives its end an owner.
        return refusal_in(&first).and_then(|()| check_user(socket.as_fd(), "executor")).map(|()| Some(first));
    };
    let theirs = first.payload.strip_prefix(&*demand()).and_then(|nonce| Nonce::try_from(nonce).ok());
    let Some(theirs) = theirs else {
        return refusal_in(&first).and(Err(error!(Io, "the controller has a secret, but the executor has none")));
    };
    let ours = random_bytes().map_err(|cause| error!(Io, "cannot get random bytes: {cause}"))?;
    let answer = [ours, secret.proof(Role::Controller, &theirs, &ours).into()];
    // A new socket has room for this. If it fails, the reader finds out why.
    Writing::default().write_now(socket.as_fd(), answer.as_flattened()).ok();
    let Some(verdict) = reader.next_frame(deadline)? else { return Ok(None) };
    refusal_in(&verdict)?;
    if secret.proof(Role::Executor, &theirs, &ours) != *verdict.payload {
        return Err(error!(Io, "the executor does not have the secret"));
    }
    reader.next_frame(deadline)
}

impl Challenged {
    /// `None` if the peer has gone.
    fn new(socket: OwnedFd, nonce: Nonce) -> Option<Challenged> {
        send(&socket, Opcode::Hangup, &[&*demand(), &nonce].concat()).ok()?;
        Some(Challenged { socket, nonce, answer: Vec::with_capacity(2 * size_of::<Nonce>()) })
    }

    /// Reads what has come. `None` if the answer is not whole yet.
    fn hear(&mut self, secret: &Secret) -> Option<Result<()>> {
        let count = stream::read_now(self.socket.as_fd(), &mut self.answer);
        match (count, self.answer.as_chunks()) {
            (Err(cause), _) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => None,
            (Ok(1..), ([] | [_], _)) => None,
            (_, ([theirs, proof], [])) if secret.proof(Role::Controller, &self.nonce, theirs) == *proof => {
                Some(send(&self.socket, Opcode::Result, secret.proof(Role::Executor, &self.nonce, theirs).as_bytes()))
            }
            _ => Some(Err(error!(Io, "the secret is wrong"))),
        }
    }
}

/// How a challenge begins.
fn demand() -> Vec<u8> {
    encode(&Status(Err(error!(Io, "a secret is needed"))))
}

fn check_user(socket: BorrowedFd, peer: &str) -> Result<()> {
    match os::peer_user(socket) {
        Ok(user) if user == 0 || user == os::user_id() => Ok(()),
        Ok(user) => Err(error!(Io, "the {peer} belongs to another user, {user}, so both sides need a secret")),
        Err(cause) => Err(error!(Io, "the {peer}'s user is unknown ({cause}), so both sides need a secret")),
    }
}

fn is_about_one_connection(cause: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, HostUnreachable, Interrupted, NetworkDown, NetworkUnreachable, WouldBlock};
    matches!(
        cause.kind(),
        WouldBlock | Interrupted | ConnectionAborted | NetworkDown | NetworkUnreachable | HostUnreachable
    ) || cause.raw_os_error() == Some(libc::EPROTO)
}

/// Never waits.
fn send(socket: &OwnedFd, opcode: Opcode, payload: &[u8]) -> Result<()> {
    let socket = socket.try_clone().map_err(|cause| error!(Io, "cannot copy the socket: {cause}"))?;
    FrameWriter::new(socket)
        .send((opcode, 0, 0), payload, || Deadline { time: Some(Instant::now()), peer_exited: None })
}

/// Tells the peer, if that is still there.
fn refuse(socket: &OwnedFd, reason: Error) {
    send(socket, Opcode::Hangup, &encode(&Status(Err(reason)))).ok();
}

fn refusal_in(frame: &Frame) -> Result<()> {
    match (frame.opcode, decode(&frame.payload)) {
        (Opcode::Hangup, Some(Status(Err(reason)))) => Err(error!(Io, "the executor refused the connection: {reason}")),
        _ => Ok(()),
    }
}
