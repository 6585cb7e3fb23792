//! Where an executor listens.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use super::Secret;
use super::admission::admit;
use crate::error::{Quoted, Result, error};

/// A socket's address.
#[derive(Clone, Debug)]
pub enum Address {
    /// A host and a port.
    Tcp(String, u16),
    /// A path in the file system.
    Unix(PathBuf),
}

impl Address {
    /// Reads `unix:PATH` or `[tcp:][HOST:]PORT`. With no host it is the loopback address.
    pub fn parse(text: &[u8]) -> Result<Address> {
        if let Some(path) = text.strip_prefix(b"unix:") {
            return Ok(Address::Unix(OsStr::from_bytes(path).into()));
        }
        let tcp = std::str::from_utf8(text.strip_prefix(b"tcp:").unwrap_or(text)).ok().and_then(|text| {
            let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
            let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
            Some(Address::Tcp(host.to_owned(), port.parse().ok()?))
        });
        tcp.ok_or_else(|| error!(InvalidArgument, "{} is neither [HOST:]PORT nor unix:PATH", Quoted(text)))
    }

    /// Connects to a listening executor. The caller must still [enter](super::enter).
    pub fn connect(&self, secret: Option<&Secret>, timeout: Duration) -> Result<OwnedFd> {
        let failed = |cause| error!(Io, "cannot connect to {self}: {cause}");
        match self {
            Address::Unix(path) => UnixStream::connect(path).map(OwnedFd::from).map_err(failed),
            Address::Tcp(host, port) => {
                let mut outcome = Err(io::ErrorKind::NotFound.into());
                for address in self.permitted((host.as_str(), *port).to_socket_addrs().map_err(failed)?, secret)? {
                    outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
                }
                outcome.map(without_delay).map_err(failed)
            }
        }
    }

    /// Binds this address only, tells `on_listening` what was bound, and returns the first connection that is admitted.
    pub fn accept_one(&self, secret: Option<&Secret>, on_listening: impl FnOnce(&Address)) -> Result<OwnedFd> {
        let failed = |cause| error!(Io, "cannot listen on {self}: {cause}");
        match self {
            Address::Tcp(host, port) => {
                let addresses = self.permitted((host.as_str(), *port).to_socket_addrs().map_err(failed)?, secret)?;
                let listener = TcpListener::bind(&*addresses).map_err(failed)?;
                let bound = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(failed)?;
                on_listening(&Address::Tcp(bound.ip().to_string(), bound.port()));
                admit(listener.as_fd(), || listener.accept().map(|it| without_delay(it.0)), secret).map_err(failed)
            }
            Address::Unix(path) => {
                let listener = UnixListener::bind(path).map_err(failed)?;
                on_listening(self);
                let accept = || listener.accept().map(|it| it.0.into());
                let admitted = listener.set_nonblocking(true).and_then(|()| admit(listener.as_fd(), accept, secret));
                std::fs::remove_file(path).ok();
                admitted.map_err(failed)
            }
        }
    }

    /// Only on loopback can the kernel say who the peer is.
    fn permitted(
        &self,
        resolved: impl Iterator<Item = SocketAddr>,
        secret: Option<&Secret>,
    ) -> Result<Vec<SocketAddr>> {
        let permitted = Vec::from_iter(resolved.filter(|it| secret.is_some() || it.ip().to_canonical().is_loopback()));
        if permitted.is_empty() {
            return Err(error!(InvalidArgument, "{self} is not a loopback address, so both sides need a secret"));
        }
        Ok(permitted)
    }
}

fn without_delay(stream: TcpStream) -> OwnedFd {
    // It fails only for a connection that is over, which its first use will find.
    stream.set_nodelay(true).ok();
    stream.into()
}

impl Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(host, port) if host.contains(':') => write!(formatter, "tcp:[{host}]:{port}"),
            Address::Tcp(host, port) => write!(formatter, "tcp:{host}:{port}"),
            Address::Unix(path) => write!(formatter, "unix:{}", Quoted(path.as_os_str().as_bytes())),
        }
    }
}
