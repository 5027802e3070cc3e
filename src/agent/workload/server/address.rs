//! Where a server listens, and how its client reaches it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use serde::{Deserialize, Serialize};

use super::options::ip_address;
use crate::error::{Context, Result};

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Debug, Clone, Copy)]
pub struct Endpoint {
    pub listen: SocketAddr,
    pub reach: SocketAddr,
}

/// What an agent's environment says of addresses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    own: Option<IpAddr>,
    controller: Option<IpAddr>,
}

impl Whereabouts {
    pub fn here() -> Result<Self> {
        let told = std::env::var("SPECTAX_ADDRESS").ok();
        let told = told.map(|text| ip_address(&text).map_err(|error| error.at("SPECTAX_ADDRESS")));
        let ssh = std::env::var("SSH_CONNECTION").unwrap_or_default();
        Ok(Self::new(told.transpose()?, &ssh))
    }

    /// ssh gives the client's address and port, then the server's.
    fn new(told: Option<IpAddr>, ssh_connection: &str) -> Self {
        let word = |index| ssh_connection.split_whitespace().nth(index)?.parse().ok();
        Self {
            own: told.or(word(2)),
            controller: word(0),
        }
    }

    /// A machine that knows no address of its own is the controller's. If the peer knows of no
    /// controller either, the two are one machine.
    pub fn as_seen_by(&self, peer: &Self) -> IpAddr {
        self.own.or(peer.controller).unwrap_or(LOOPBACK)
    }
}

impl Endpoint {
    /// On `port`, or on one that is free.
    pub fn on(address: IpAddr, port: Option<u16>, protocol: Protocol) -> Result<Self> {
        let any = (Ipv4Addr::UNSPECIFIED, 0);
        let port = match (port, protocol) {
            (Some(port), _) => Ok(port),
            (None, Protocol::Tcp) => {
                TcpListener::bind(any).and_then(|socket| Ok(socket.local_addr()?.port()))
            }
            (None, Protocol::Udp) => {
                UdpSocket::bind(any).and_then(|socket| Ok(socket.local_addr()?.port()))
            }
        };
        let listen = SocketAddr::new(address, port.cannot("find a free port")?);
        Ok(Self {
            listen,
            reach: listen,
        })
    }

    /// In a guest, the one port that its host forwards from `address`.
    pub fn forwarded(address: IpAddr) -> Result<Option<Self>> {
        let Ok(port) = std::env::var("SPECTAX_PORT") else {
            return Ok(None);
        };
        let port = port.parse().cannot("read SPECTAX_PORT")?;
        Ok(Some(Self {
            listen: (Ipv4Addr::UNSPECIFIED, port).into(),
            reach: (address, port).into(),
        }))
    }
}

/// How to reach `peer`, which is on another machine. A guest reaches its host's loopback through
/// its gateway.
pub fn beyond_guest(mut peer: SocketAddr) -> SocketAddr {
    let gateway = std::env::var("SPECTAX_GATEWAY").ok();
    let gateway = gateway.and_then(|gateway| gateway.parse().ok());
    if let Some(gateway) = gateway.filter(|_| peer.ip().is_loopback()) {
        peer.set_ip(gateway);
    }
    peer
}

/// Whether anything listens on `port` in the network of process `pid`. Looking, unlike connecting,
/// works from outside a namespace and for UDP, and sends nothing to a stranger's server.
pub fn is_listening(pid: u32, protocol: Protocol, port: u16) -> bool {
    let (tables, listening) = match protocol {
        Protocol::Tcp => (["tcp", "tcp6"], "0A"),
        Protocol::Udp => (["udp", "udp6"], "07"),
    };
    let port = format!(":{port:04X}");
    let has = |line: &str, column, end: &str| {
        let cell = line.split_whitespace().nth(column);
        cell.is_some_and(|cell| cell.ends_with(end))
    };
    let open = |table| File::open(format!("/proc/{pid}/net/{table}")).ok();
    tables.into_iter().filter_map(open).any(|table| {
        let sockets = BufReader::new(table).lines().map_while(Result::ok).skip(1);
        sockets
            // TCP's listeners come first, before what may be a million connections.
            .take_while(|line| protocol == Protocol::Udp || has(line, 3, listening))
            .any(|line| has(&line, 1, &port) && has(&line, 3, listening))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_told_or_comes_from_either_side_of_ssh() {
        let behind_ssh = |told| Whereabouts::new(told, "10.0.0.1 50000 10.0.0.2 22");
        let local = Whereabouts::new(None, "");
        for (machine, peer, address) in [
            (&behind_ssh("fd00::9".parse().ok()), &local, "fd00::9"),
            (&behind_ssh(None), &local, "10.0.0.2"),
            (&local, &behind_ssh(None), "10.0.0.1"),
            (&local, &local, "127.0.0.1"),
        ] {
            assert_eq!(machine.as_seen_by(peer).to_string(), address);
        }
    }
}
