//! A stream of datagrams, and the sink that counts them with one system call each.

use std::convert::Infallible;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rustix::net::sockopt::set_socket_recv_buffer_size;
use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg};
use serde::{Deserialize, Serialize};

use super::orders::Sliced;
use crate::error::{Context, Result};

/// The first byte of a datagram that asks for the count. The stream's are all zero.
const QUESTION: u8 = b'?';

/// Messages in one call.
const MESSAGES: usize = 16;

/// Datagrams in one message, and between two readings of the sink's clock.
const BATCH: usize = 32;

/// The largest datagram that fits any route's packets, as segments must.
const LARGEST_SEGMENT: usize = 1200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Flood {
    pub sink: SocketAddr,
    /// Bytes in each datagram.
    pub size: usize,
    /// How long the sink may stay silent.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Delivered {
    pub sent: u64,
    pub received: u64,
    /// From the first datagram that the sink counted in each slice to the last.
    pub seconds: f64,
}

/// The sink's answer. Timing it there keeps queues on the way, and lost questions, out of the rate.
#[derive(Default, Serialize, Deserialize)]
struct Count {
    datagrams: u64,
    seconds: f64,
}

pub struct Flooding<'a> {
    flood: &'a Flood,
    socket: UdpSocket,
    /// Datagrams in each message.
    segments: usize,
    so_far: Delivered,
}

impl Sliced for Flooding<'_> {
    type Result = Delivered;

    fn slice(&mut self, time: Duration, _part: usize) -> Result<()> {
        self.flood.explain(self.send(time))
    }

    fn report(&mut self) -> Result<Delivered> {
        let delivered = std::mem::take(&mut self.so_far);
        if delivered.received == 0 || delivered.seconds <= 0.0 {
            let loss = format!("next to none of {} arrived", delivered.sent);
            return self.flood.explain(Err(io::Error::other(loss)));
        }
        Ok(delivered)
    }
}

impl Flooding<'_> {
    fn send(&mut self, time: Duration) -> io::Result<()> {
        let payload = vec![0; self.flood.size * self.segments];
        let payload = [IoSlice::new(&payload)];
        let mut controls: [_; MESSAGES] = std::array::from_fn(|_| SendAncillaryBuffer::default());
        let mut batch = controls
            .each_mut()
            .map(|control| MMsgHdr::new(&payload, control));
        let (start, mut sent) = (Instant::now(), 0);
        // The sink counts in batches.
        while sent < 2 * BATCH || start.elapsed() < time {
            sent += sendmmsg(&self.socket, &mut batch, SendFlags::empty())? * self.segments;
        }
        let count = self.flood.count()?;
        self.so_far.sent += sent as u64;
        self.so_far.received += count.datagrams;
        self.so_far.seconds += count.seconds;
        Ok(())
    }
}

impl Flood {
    pub fn open(&self) -> Result<Flooding<'_>> {
        // Nothing is sent in bulk until a sink has answered.
        let socket = self.explain(self.count().and_then(|_| self.socket()))?;
        let whole = segment(&socket, self.size);
        Ok(Flooding {
            flood: self,
            socket,
            segments: if whole { BATCH } else { 1 },
            so_far: Delivered::default(),
        })
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.cannot(format_args!("send datagrams to {}", self.sink))
    }

    fn socket(&self) -> io::Result<UdpSocket> {
        let any: IpAddr = match self.sink {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(self.sink)?;
        Ok(socket)
    }

    /// The count of the latest stream. A full queue drops questions too, so they are repeated.
    fn count(&self) -> io::Result<Count> {
        let socket = self.socket()?;
        let (start, mut answer) = (Instant::now(), [0; 128]);
        while start.elapsed() < self.timeout {
            socket.set_read_timeout(Some(Duration::from_millis(1) + start.elapsed() / 2))?;
            socket.send(&[QUESTION])?;
            match socket.recv(&mut answer) {
                Ok(length) => return Ok(serde_json::from_slice(&answer[..length])?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other("the receiver does not answer"))
    }
}

/// Asks the kernel to cut each message into datagrams of `size`, and says whether it does. Sending
/// a datagram otherwise costs more than receiving it, and the sink would never be the limit.
fn segment(socket: &UdpSocket, size: usize) -> bool {
    let set = |size: usize| {
        let (fd, size) = (socket.as_raw_fd(), size as libc::c_int);
        let (value, length) = ((&raw const size).cast(), size_of_val(&size) as _);
        // SAFETY: the option takes one integer, which is alive.
        unsafe { libc::setsockopt(fd, libc::SOL_UDP, libc::UDP_SEGMENT, value, length) == 0 }
    };
    // It takes Linux 4.18, and only a send shows whether the network card allows it.
    let works = size <= LARGEST_SEGMENT && set(size) && socket.send(&vec![0; 2 * size]).is_ok();
    if !works {
        set(0);
    }
    works
}

pub fn sink(listen: SocketAddr) -> Result<Infallible> {
    let socket = UdpSocket::bind(listen).cannot(format_args!("listen on {listen}"))?;
    // Room for the generator's bursts, as far as the kernel grants it.
    set_socket_recv_buffer_size(&socket, 1 << 20).cannot("size the receive buffer")?;
    count(&socket).cannot("receive datagrams")
}

fn count(socket: &UdpSocket) -> io::Result<Infallible> {
    let mut datagram = vec![0; 64 << 10];
    let (mut count, mut uncounted, mut first) = (Count::default(), 0, None);
    loop {
        let (length, sender) = socket.recv_from(&mut datagram)?;
        if datagram[..length] == [QUESTION] {
            first = None;
            socket.send_to(&serde_json::to_vec(&count)?, sender)?;
            continue;
        }
        let first = first.get_or_insert_with(|| {
            (count, uncounted) = (Count::default(), 0);
            Instant::now()
        });
        // Reading the clock can be a system call, so the count moves in batches.
        uncounted += 1;
        if uncounted == BATCH as u64 {
            count.datagrams += std::mem::take(&mut uncounted);
            count.seconds = first.elapsed().as_secs_f64();
        }
    }
}
