//! Where a process's sockets and FIFOs lead.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::net::{SocketAddrUnix, getpeername, getsockname};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::family::ids;

/// Of each process. A client's connections are all alike.
const MOST_FILES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Channel {
    /// With the process that listens, where the kernel tells.
    Unix(u32),
    /// One of which it tells only its inode.
    UnixEnd(u64),
    /// To a port of this machine, with the socket that listens there and its user.
    Port {
        listener: PathBuf,
        user: u32,
    },
    Remote,
    Fifo(PathBuf),
    /// Known only from the call that a process sleeps in.
    Other(&'static str),
}

impl Channel {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unix(_) | Self::UnixEnd(_) => "a Unix socket",
            Self::Port { .. } => "a port of this machine",
            Self::Remote => "the network",
            Self::Fifo(_) => "a FIFO",
            Self::Other(name) => name,
        }
    }
}

/// The channels of a set of processes, over several looks.
#[derive(Default)]
pub struct Channels {
    /// Each socket and FIFO that they had open, with the `r` and `w` bits of all those openings.
    held: HashMap<PathBuf, u32>,
    sockets: HashMap<PathBuf, Option<Channel>>,
    peers: HashMap<SocketAddr, Option<Channel>>,
}

impl Channels {
    /// Those that `pid` has open now.
    pub fn of(&mut self, pid: u32) -> HashSet<Channel> {
        let mut table = None;
        let mut found = HashSet::new();
        for (number, link, target) in files(pid).take(MOST_FILES) {
            let Ok(file) = link.metadata() else {
                continue;
            };
            let kind = file.file_type();
            if kind.is_fifo() && target.is_absolute() {
                let mode = link.symlink_metadata().map_or(0, |link| link.mode());
                *self.held.entry(target.clone()).or_default() |= mode;
                found.insert(Channel::Fifo(target));
            } else if kind.is_socket() {
                self.held.entry(target.clone()).or_default();
                if !self.sockets.contains_key(&target)
                    && let Some(channel) = self.follow(pid, number, file.ino(), &mut table)
                {
                    self.sockets.insert(target.clone(), channel);
                }
                found.extend(self.sockets.get(&target).cloned().flatten());
            }
        }
        found
    }

    /// Whether the processes that were looked at hold its far end too.
    pub fn hold_both_ends(&self, channel: &Channel) -> bool {
        match channel {
            // The halves of a pair are numbered in a row.
            Channel::UnixEnd(inode) => [inode - 1, inode + 1]
                .iter()
                .any(|other| self.held.contains_key(&socket(*other))),
            Channel::Port { listener, .. } => self.held.contains_key(listener),
            Channel::Fifo(path) => self
                .held
                .get(path)
                .is_some_and(|mode| mode & 0o600 == 0o600),
            _ => false,
        }
    }

    /// None while the socket is not connected, and `Some(None)` if it leads to no server.
    fn follow(
        &mut self,
        pid: u32,
        number: u32,
        inode: u64,
        table: &mut Option<Vec<Entry>>,
    ) -> Option<Option<Channel>> {
        let (own, peer) = match copy(pid, number) {
            Some(socket) => {
                let peer = getpeername(&socket).ok()??;
                if let Ok(peer) = SocketAddrUnix::try_from(peer.clone()) {
                    // The other half of a pair, or a client, has no name.
                    return Some((!peer.is_unnamed()).then(|| Channel::Unix(listener(&socket))));
                }
                let own = getsockname(&socket).ok()?;
                (own.try_into().ok()?, peer.try_into().ok()?)
            }
            None if is_unix_client(pid, inode) => return Some(Some(Channel::UnixEnd(inode))),
            None => {
                let mut table = table.get_or_insert_with(|| entries(pid)).iter();
                let entry = table.find(|entry| entry.inode == inode && entry.peer.port() > 0)?;
                (entry.own, entry.peer)
            }
        };
        let lead = || leads_to(table.get_or_insert_with(|| entries(pid)), own, peer);
        Some(self.peers.entry(peer).or_insert_with(lead).clone())
    }
}

fn leads_to(table: &[Entry], own: SocketAddr, peer: SocketAddr) -> Option<Channel> {
    let listening = |at: SocketAddr| {
        table.iter().find(|entry| {
            let address = entry.own.ip().to_canonical();
            (entry.peer.port(), entry.own.port()) == (0, at.port())
                && (address.is_unspecified() || address == at.ip().to_canonical())
        })
    };
    if peer.ip() == own.ip() || peer.ip().to_canonical().is_loopback() {
        listening(peer).map(|entry| Channel::Port {
            listener: socket(entry.inode),
            user: entry.user,
        })
    } else {
        // A connection that was accepted here comes from a client.
        listening(own).is_none().then_some(Channel::Remote)
    }
}

/// As a link in `/proc` names it.
fn socket(inode: u64) -> PathBuf {
    format!("socket:[{inode}]").into()
}

/// A stream that is connected and has no name of its own.
fn is_unix_client(pid: u32, inode: u64) -> bool {
    let (table, inode) = (net_table(pid, "unix"), inode.to_string());
    let mut lines = table.lines().map(|line| line.split_whitespace().skip(4));
    lines.any(|words| words.eq(["0001", "03", &inode]))
}

/// Each open file's number, its link in `/proc`, and what that points to.
fn files(pid: u32) -> impl Iterator<Item = (u32, PathBuf, PathBuf)> {
    ids(&format!("/proc/{pid}/fd")).filter_map(move |number| {
        let link = PathBuf::from(format!("/proc/{pid}/fd/{number}"));
        let target = link.read_link().ok()?;
        Some((number, link, target))
    })
}

/// The processes that have this socket or FIFO open, of those whose files we may see.
pub fn holders(file: &Path) -> Vec<u32> {
    let holds = |pid: &u32| files(*pid).any(|(.., target)| target == file);
    ids("/proc").filter(holds).collect()
}

/// Needs Linux 5.6, and Docker's default filter forbids it.
fn copy(pid: u32, number: u32) -> Option<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()?;
    pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty()).ok()
}

/// The process that called `listen`, or 0 for one outside our PID namespace.
fn listener(socket: &OwnedFd) -> u32 {
    let (pid, uid, gid) = (0, 0, 0);
    let (mut peer, mut size) = (libc::ucred { pid, uid, gid }, size_of::<libc::ucred>() as _);
    let (socket, into) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the call fills at most `size` bytes of `peer`, which is alive.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            into,
            &raw mut size,
        )
    };
    peer.pid as u32
}

/// A line of `/proc/net/tcp` or its kin.
struct Entry {
    own: SocketAddr,
    peer: SocketAddr,
    user: u32,
    inode: u64,
}

/// Of the network that `pid` is in, or of ours if it has gone meanwhile.
fn net_table(pid: u32, name: &str) -> String {
    let table = std::fs::read(format!("/proc/{pid}/net/{name}"));
    let table = table.or_else(|_| std::fs::read(format!("/proc/net/{name}")));
    String::from_utf8_lossy(&table.unwrap_or_default()).into_owned()
}

fn entries(pid: u32) -> Vec<Entry> {
    let tables = ["tcp", "tcp6", "udp", "udp6"].map(|name| net_table(pid, name));
    let lines = tables.iter().flat_map(|table| table.lines());
    lines.filter_map(entry).collect()
}

fn entry(line: &str) -> Option<Entry> {
    let words = Vec::from_iter(line.split_whitespace().take(10));
    Some(Entry {
        inode: words.get(9)?.parse().ok().filter(|inode| *inode > 0)?,
        user: words[7].parse().ok()?,
        own: address(words[1])?,
        peer: address(words[2])?,
    })
}

/// The kernel prints each 32 bits of the address as a number in its own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..host.len()).step_by(8) {
        let word = u32::from_str_radix(host.get(start..start + 8)?, 16);
        bytes.extend(word.ok()?.to_ne_bytes());
    }
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn the_kernels_tables_lead_from_a_connection_to_its_listener() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let (own, table) = (client.local_addr().unwrap(), entries(std::process::id()));
        let entry = table.iter().find(|entry| entry.own == own).unwrap();
        assert_eq!(entry.peer, server.local_addr().unwrap());
        let Some(Channel::Port { listener, .. }) = leads_to(&table, own, entry.peer) else {
            panic!("no listener");
        };
        assert!(holders(&listener).contains(&std::process::id()));
        assert_eq!(leads_to(&table, entry.peer, own), None);
        let far = "192.0.2.1:5432".parse().unwrap();
        assert_eq!(leads_to(&table, own, far), Some(Channel::Remote));
        assert_eq!(leads_to(&table, entry.peer, far), None);
    }
}
