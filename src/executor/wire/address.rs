//! Where an executor listens.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::io;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use crate::error::{Quoted, Result, error};
use crate::os::stream;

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

    /// Connects to a listening executor.
    pub fn connect(&self, timeout: Duration) -> Result<OwnedFd> {
        let connect = || match self {
            Address::Unix(path) => UnixStream::connect(path).map(OwnedFd::from),
            Address::Tcp(host, port) => {
                let mut outcome = Err(io::ErrorKind::NotFound.into());
                for address in (host.as_str(), *port).to_socket_addrs()? {
                    outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
                }
                without_delay(outcome?)
            }
        };
        connect().map_err(|cause| error!(Io, "cannot connect to {self}: {cause}"))
    }

    /// Binds this address only, tells `on_listening` what was bound, and accepts one connection.
    pub fn accept_one(&self, on_listening: impl FnOnce(&Address)) -> Result<OwnedFd> {
        let accept = || match self {
            Address::Tcp(host, port) => {
                let listener = TcpListener::bind((host.as_str(), *port))?;
                let bound = listener.local_addr()?;
                on_listening(&Address::Tcp(bound.ip().to_string(), bound.port()));
                without_delay(listener.accept()?.0)
            }
            Address::Unix(path) => {
                let listener = UnixListener::bind(path)?;
                on_listening(self);
                // Whoever connects can run anything as this user, so others are turned away whatever the file's mode.
                let mut connections = listener.incoming().map(|connection| connection.map(OwnedFd::from));
                let accepted = connections.find(|it| it.as_ref().map_or(true, stream::is_peer_trusted));
                std::fs::remove_file(path).ok();
                accepted.unwrap_or_else(|| Err(io::ErrorKind::ConnectionAborted.into()))
            }
        };
        accept().map_err(|cause| error!(Io, "cannot listen on {self}: {cause}"))
    }
}

fn without_delay(stream: TcpStream) -> io::Result<OwnedFd> {
    stream.set_nodelay(true).map(|()| stream.into())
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
