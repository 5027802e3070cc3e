//! Small packets through the loopback interface, sent and received by one process.

use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use super::ipc::{carry, through};
use crate::agent::workload::moved_by::DEEP;
use crate::agent::workload::timed::{Loop, Started, Suite};

const PAYLOAD: usize = 64;
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);
/// A firewall that drops the packets must not hang the run.
const TIMEOUT: Duration = Duration::from_secs(10);

pub const SUITES: &[Suite] = &[
    Suite::new("udp", DEEP, &[Loop::rate("packets", udp)])
        .about("64-byte UDP packets over loopback")
        .quick(),
    Suite::new("tcp", DEEP, &[Loop::rate("packets", tcp)])
        .about("64-byte TCP segments over loopback"),
];

fn udp() -> Started {
    let (from, to) = (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?);
    from.connect(to.local_addr()?)?;
    to.connect(from.local_addr()?)?;
    from.set_read_timeout(Some(TIMEOUT))?;
    through((from, to), PAYLOAD)
}

fn tcp() -> Started {
    let listener = TcpListener::bind(ANY_PORT)?;
    let to = TcpStream::connect_timeout(&listener.local_addr()?, TIMEOUT)?;
    to.set_nodelay(true)?;
    let (from, _) = listener.accept()?;
    from.set_read_timeout(Some(TIMEOUT))?;
    carry(from, to, PAYLOAD)
}
