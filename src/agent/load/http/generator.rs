//! One thread's connections. On a kept connection a request costs one write and one read: sockets
//! are registered once, edge-triggered, and a short read is taken as the end of the data.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::Http;
use crate::agent::load::FixedRate;
use crate::agent::load::reply::HttpReply;
use crate::agent::load::tally::RequestTally;
use crate::error::{Context, Error, Result};

const ALARM: Token = Token(usize::MAX);

#[derive(Clone, Copy, Default, PartialEq)]
enum StreamState {
    #[default]
    Idle,
    /// Since the time from which latency counts.
    Asking(Instant),
    /// Waiting for the server to close first, so that TIME_WAIT uses up none of our ports.
    Closing,
}

#[derive(Default)]
struct OpenSocket {
    stream: Option<TcpStream>,
    state: StreamState,
    /// Bytes of the request.
    written: usize,
    /// It was opened before this request, so the server was free to close it meanwhile.
    reused: bool,
    reply: HttpReply,
}

pub struct Generator<'a> {
    load: &'a Http,
    address: SocketAddr,
    request: Vec<u8>,
    poll: Poll,
    /// epoll's own timeout is in milliseconds, which would be most of a latency.
    alarm: OwnedFd,
    connections: Vec<OpenSocket>,
    idle: VecDeque<usize>,
    /// The threads take turns in one plan: this one's first and next place in it, and its stride.
    first: u64,
    next: u64,
    stride: u64,
    /// Of the slice under way.
    time: Duration,
    buffer: Vec<u8>,
    pub fixed: Option<FixedRate>,
    pub tally: RequestTally,
}

impl<'a> Generator<'a> {
    pub fn new(load: &'a Http, address: SocketAddr, index: usize, threads: usize) -> Result<Self> {
        let count = (index..load.connections).step_by(threads).count();
        let close = if load.keep_alive {
            ""
        } else {
            "Connection: close\r\n"
        };
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {}\r\n{close}\r\n",
            load.path, load.server
        );
        let poll = Poll::new().cannot("create an epoll")?;
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK)
            .cannot("create a timer")?;
        poll.registry()
            .register(&mut SourceFd(&alarm.as_raw_fd()), ALARM, Interest::READABLE)
            .cannot("watch a timer")?;
        // Kept connections are opened before the clock starts.
        let open = |slot| -> io::Result<TcpStream> {
            let stream = std::net::TcpStream::connect_timeout(&address, load.timeout)?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let both = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(slot), both)?;
            Ok(stream)
        };
        let connection = |slot| {
            let stream = load.keep_alive.then(|| open(slot)).transpose();
            Ok(OpenSocket {
                stream: stream.cannot(format_args!("connect to {}", load.server))?,
                ..OpenSocket::default()
            })
        };
        Ok(Self {
            load,
            address,
            request: request.into_bytes(),
            connections: (0..count).map(connection).collect::<Result<_>>()?,
            poll,
            alarm,
            idle: (0..count).collect(),
            first: index as u64,
            next: 0,
            time: Duration::ZERO,
            stride: threads as u64,
            buffer: vec![0; 64 << 10],
            fixed: load.fixed,
            tally: RequestTally::new()?,
        })
    }

    pub fn run(&mut self, start: Instant, time: Duration) -> Result<()> {
        (self.next, self.time) = (self.first, time);
        let mut events = Events::with_capacity(self.connections.len() + 1);
        let mut armed = None;
        while !self.tally.is_hopeless() {
            let now = Instant::now();
            self.dispatch(start, now);
            let planned = self.planned(start, now);
            let all_idle = self.idle.len() == self.connections.len();
            match planned {
                None if all_idle => break,
                Some(_) if self.idle.is_empty() => {}
                // A request failed at once, and its connection is free again.
                Some(planned) if planned <= now => continue,
                Some(planned) if armed != Some(planned) => {
                    armed = Some(planned);
                    self.set_alarm(planned).cannot("set a timer")?;
                }
                _ => {}
            }
            let timeout = (!all_idle).then_some(self.load.timeout);
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled.cannot("wait for replies")?,
            }
            if events.is_empty() {
                let silence = humantime::format_duration(self.load.timeout);
                return Err(Error::failed(format!(
                    "the server sent nothing for {silence}"
                )));
            }
            for event in events.iter().filter(|event| event.token() != ALARM) {
                let slot = event.token().0;
                self.write(slot);
                if event.is_readable() || event.is_error() {
                    self.read(slot, event.is_read_closed());
                }
                self.dispatch(start, Instant::now());
            }
        }
        let now = Instant::now();
        while let Some(planned) = self.next_in_plan(start).filter(|planned| *planned < now) {
            self.tally.unsent(now - planned);
            self.next += self.stride;
        }
        Ok(())
    }

    fn next_in_plan(&self, start: Instant) -> Option<Instant> {
        let offset = Duration::try_from_secs_f64(self.next as f64 / self.fixed?.rate).ok()?;
        (offset < self.time).then(|| start + offset)
    }

    /// When the next request is to be sent, if there is one.
    fn planned(&self, start: Instant, now: Instant) -> Option<Instant> {
        let end = start + self.time;
        match self.fixed {
            None => (now < end).then_some(now),
            Some(fixed) => self
                .next_in_plan(start)
                .filter(|_| now < end + fixed.overtime),
        }
    }

    fn set_alarm(&self, at: Instant) -> io::Result<()> {
        // Zero would disarm it.
        let left = at
            .saturating_duration_since(Instant::now())
            .max(Duration::from_nanos(1));
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: left.try_into().map_err(io::Error::other)?,
        };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once)?;
        Ok(())
    }

    /// Sends what is due on the connections that are free.
    fn dispatch(&mut self, start: Instant, now: Instant) {
        for _ in 0..self.idle.len() {
            if let Some(planned) = self.planned(start, now).filter(|planned| *planned <= now)
                && let Some(slot) = self.idle.pop_front()
            {
                self.next += self.stride;
                self.ask(slot, planned);
            } else {
                return;
            }
        }
    }

    fn ask(&mut self, slot: usize, since: Instant) {
        let connection = &mut self.connections[slot];
        connection.state = StreamState::Asking(since);
        connection.written = 0;
        connection.reused = connection.stream.is_some();
        connection.reply.reset();
        if connection.reused {
            self.write(slot);
        } else if let Err(error) = self.connect(slot) {
            self.fail(slot, format_args!("connecting failed: {error}"));
        }
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        let mut stream = TcpStream::connect(self.address)?;
        // On loopback it is connected already, and there is no need to be woken to write.
        let written = match stream.write(&self.request) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            written => written?,
        };
        let interest = if written == self.request.len() {
            Interest::READABLE
        } else {
            Interest::READABLE | Interest::WRITABLE
        };
        self.poll
            .registry()
            .register(&mut stream, Token(slot), interest)?;
        let connection = &mut self.connections[slot];
        (connection.stream, connection.written) = (Some(stream), written);
        Ok(())
    }

    fn write(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if let (StreamState::Asking(_), Some(stream)) = (connection.state, &mut connection.stream)
            && connection.written < self.request.len()
        {
            match stream.write(&self.request[connection.written..]) {
                Ok(written) => connection.written += written,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => self.lost(slot, error),
            }
        }
    }

    fn read(&mut self, slot: usize, closed: bool) {
        while let OpenSocket {
            stream: Some(stream),
            state,
            reply,
            ..
        } = &mut self.connections[slot]
        {
            let count = match stream.read(&mut self.buffer) {
                Ok(0) => return self.lost(slot, "the server closed it"),
                Ok(count) => count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => return self.lost(slot, error),
            };
            let StreamState::Asking(since) = *state else {
                return self.fail(slot, "the server sent more than its reply");
            };
            match reply.feed(&self.buffer[..count]) {
                Ok(true) => return self.complete(slot, since, closed),
                Ok(false) if count < self.buffer.len() && !closed => return,
                Ok(false) => {}
                Err(fault) => return self.fail(slot, fault),
            }
        }
    }

    fn complete(&mut self, slot: usize, since: Instant, closed: bool) {
        let HttpReply {
            status,
            length,
            closes,
            ..
        } = self.connections[slot].reply;
        match self.load.length {
            _ if !(200..300).contains(&status) => {
                self.tally
                    .fail(format_args!("the reply had status {status}"));
            }
            Some(right) if length != right => {
                self.tally
                    .fail(format_args!("the reply had {length} bytes, not {right}"));
            }
            _ => self.tally.good(1, since.elapsed()),
        }
        if closes && !closed {
            self.connections[slot].state = StreamState::Closing;
        } else {
            self.free(slot, self.load.keep_alive && !closed);
        }
    }

    fn lost(&mut self, slot: usize, cause: impl Display) {
        let connection = &mut self.connections[slot];
        match connection.state {
            StreamState::Idle | StreamState::Closing => self.free(slot, false),
            StreamState::Asking(since) if connection.reply.ends_at_close() => {
                self.complete(slot, since, true);
            }
            StreamState::Asking(since) if connection.reused && !connection.reply.has_begun() => {
                connection.stream = None;
                self.ask(slot, since);
            }
            StreamState::Asking(_) => {
                self.fail(slot, format_args!("the connection ended early: {cause}"))
            }
        }
    }

    fn fail(&mut self, slot: usize, fault: impl Display) {
        self.tally.fail(fault);
        self.free(slot, false);
    }

    fn free(&mut self, slot: usize, keep: bool) {
        let connection = &mut self.connections[slot];
        if !keep {
            connection.stream = None;
        }
        if std::mem::take(&mut connection.state) != StreamState::Idle {
            self.idle.push_back(slot);
        }
    }
}
