//! A guest's network card, for a run with a role on another machine. QEMU's user networking needs
//! no privilege and changes nothing on the host.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::process::Child;

use rustix::net::sockopt::socket_acceptconn;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::agent::workload::Whereabouts;
use crate::error::{Context, Error, Result};

pub const DRIVER: &str = "virtio_net";

/// QEMU's defaults.
const GUEST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
const MASK: Ipv4Addr = Ipv4Addr::new(255, 255, 255, 0);
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NetworkCard {
    /// The client's, if that is on a third machine. If not, the port stays on the host's loopback.
    pub client: Option<Whereabouts>,
}

impl NetworkCard {
    /// An address of the host that the client can reach, with a port that is free for TCP and UDP.
    pub(super) fn forward(&self) -> Result<Forward> {
        let address = match &self.client {
            Some(client) => Whereabouts::here()?.as_seen_by(client),
            None => Ipv4Addr::LOCALHOST.into(),
        };
        let IpAddr::V4(address) = address else {
            let message = "QEMU forwards only IPv4 into a guest, and the host is known by IPv6";
            return Err(Error::failed(message).hint("set SPECTAX_ADDRESS on the host"));
        };
        let free = || -> io::Result<u16> {
            let tcp = TcpListener::bind((address, 0))?;
            Ok(UdpSocket::bind(tcp.local_addr()?)?.local_addr()?.port())
        };
        let port = (0..10).fold(free(), |port, _| port.or_else(|_| free()));
        let port = port.cannot("find a port of the host to forward to the guest")?;
        Ok(Forward(SocketAddrV4::new(address, port)))
    }
}

/// Where the host listens for its guest. The guest's server listens on the same port.
#[derive(Debug, Clone, Copy)]
pub struct Forward(SocketAddrV4);

impl Forward {
    /// Not `restrict=on`, under which QEMU drops a guest's UDP replies.
    pub fn netdev(self) -> String {
        let rule = |protocol| format!("hostfwd={protocol}:{}-{GUEST}:{}", self.0, self.0.port());
        format!("user,id=card,ipv6=off,{},{}", rule("tcp"), rule("udp"))
    }

    /// QEMU listens with a queue of one, on which a burst of connections stalls for minutes, and
    /// has no option for it. So this listens again on a copy of its socket, where Linux lets it.
    pub fn lengthen_queue(self, qemu: &Child) -> Option<()> {
        let process = pidfd_open(Pid::from_child(qemu), PidfdFlags::empty()).ok()?;
        let open = std::fs::read_dir(format!("/proc/{}/fd", qemu.id())).ok()?;
        let numbers = open.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok());
        let listener = numbers
            .filter_map(|number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok())
            .filter(|file| socket_acceptconn(file).unwrap_or(false))
            .map(TcpListener::from)
            .find(|listener| listener.local_addr().is_ok_and(|own| own == self.0.into()))?;
        rustix::net::listen(listener, i32::MAX).ok()
    }

    /// What the server workloads in the guest read.
    pub fn variables(self) -> [(OsString, OsString); 3] {
        [
            ("SPECTAX_ADDRESS", self.0.ip().to_string()),
            ("SPECTAX_PORT", self.0.port().to_string()),
            ("SPECTAX_GATEWAY", GATEWAY.to_string()),
        ]
        .map(|(name, value)| (name.into(), value.into()))
    }
}

/// In the guest: gives the card its address, and a route to everywhere.
pub fn raise_card() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let order = |code: libc::c_ulong, argument: *const libc::c_void| {
        // SAFETY: each request below reads one value of the type that it is given, which lives
        // through the call.
        match unsafe { libc::ioctl(socket.as_raw_fd(), code as _, argument) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: both are plain data, for which zero is valid.
    let (mut card, mut route): (libc::ifreq, libc::rtentry) = unsafe { std::mem::zeroed() };
    card.ifr_name[..4].copy_from_slice(&b"eth0".map(|letter| letter as libc::c_char));
    for (code, address) in [(libc::SIOCSIFADDR, GUEST), (libc::SIOCSIFNETMASK, MASK)] {
        card.ifr_ifru.ifru_addr = socket_address(address);
        order(code, (&raw const card).cast())?;
    }
    card.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    order(libc::SIOCSIFFLAGS, (&raw const card).cast())?;
    route.rt_dst = socket_address(Ipv4Addr::UNSPECIFIED);
    route.rt_genmask = socket_address(Ipv4Addr::UNSPECIFIED);
    route.rt_gateway = socket_address(GATEWAY);
    route.rt_flags = libc::RTF_UP | libc::RTF_GATEWAY;
    order(libc::SIOCADDRT, (&raw const route).cast())
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr {
    // Two bytes of port come first.
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as libc::c_char));
    libc::sockaddr {
        sa_family: libc::AF_INET as libc::sa_family_t,
        sa_data,
    }
}
