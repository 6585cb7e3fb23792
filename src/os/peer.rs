//! Which user has the other end of a socket.
//!
//! A Unix socket says. TCP does not, but the other end of a connection within one machine is in the kernel's table of
//! sockets too, with the two addresses the other way round, and with its owner.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, BorrowedFd};

/// The user at the other end of a socket. One of TCP must be on this machine, and have been accepted and not closed.
pub fn peer_user(socket: BorrowedFd) -> io::Result<u32> {
    let tcp = TcpStream::from(socket.try_clone_to_owned()?);
    let user = match tcp.local_addr() {
        Ok(near) => tcp_owner(tcp.peer_addr()?, near)?,
        Err(_) => unix_peer(socket)?,
    };
    if may_be_anyone(user) { Err(io::Error::other("this user namespace has no number for it")) } else { Ok(user) }
}

/// In a user namespace, all the users that it does not map have one number, which may be this process's too.
fn may_be_anyone(user: u32) -> bool {
    let read = |path| std::fs::read_to_string(path).ok();
    let overflow = read("/proc/sys/kernel/overflowuid").and_then(|text| text.trim().parse().ok()).unwrap_or(65534);
    let maps_all = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    user == overflow && !read("/proc/thread-self/uid_map").is_some_and(maps_all)
}

fn unix_peer(socket: BorrowedFd) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` has `size` bytes.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    if status == 0 { Ok(peer.uid) } else { Err(io::Error::last_os_error()) }
}

fn tcp_owner(local: SocketAddr, remote: SocketAddr) -> io::Result<u32> {
    // An IPv6 socket can have an IPv4 connection, and a kernel may lack either table.
    let tables = ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"].into_iter();
    let owner = tables.flat_map(std::fs::read_to_string).find_map(|table| owner_in(&table, local, remote));
    owner.ok_or_else(|| io::Error::other("/proc/net/tcp does not list it"))
}

fn owner_in(table: &str, local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is_at = |text, it: SocketAddr| parse_address(text) == Some((it.ip().to_canonical(), it.port()));
    table.lines().find_map(|line| match *Vec::from_iter(line.split_whitespace()) {
        // A socket that was closed has no inode, and is listed as root's whoever had it.
        [_, from, to, _, _, _, _, user, _, inode, ..] if inode != "0" && is_at(from, local) && is_at(to, remote) => {
            user.parse().ok()
        }
        _ => None,
    })
}

/// The table has each four bytes of an address as a number in this machine's byte order.
fn parse_address(text: &str) -> Option<(IpAddr, u16)> {
    let (host, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((host.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn an_open_peer_has_a_user_and_a_closed_one_has_none() {
        let user = crate::os::user_id();
        assert_eq!(peer_user(UnixStream::pair().unwrap().0.as_fd()).unwrap(), user);
        let pairs = [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")];
        // Containers often have no IPv6.
        let has_ipv6 = TcpListener::bind(("::1", 0)).is_ok();
        for (bound, dialled) in pairs.into_iter().filter(|(_, dialled)| has_ipv6 || !dialled.contains(':')) {
            let listener = TcpListener::bind((bound, 0)).unwrap();
            let client = TcpStream::connect((dialled, listener.local_addr().unwrap().port())).unwrap();
            let server = listener.accept().unwrap().0;
            assert_eq!([&client, &server].map(|it| peer_user(it.as_fd()).unwrap()), [user; 2]);
            drop(client);
            assert!(peer_user(server.as_fd()).is_err());
        }
    }
}
