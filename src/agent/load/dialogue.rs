//! A database's clients. Each connection begins a transaction as soon as its last has ended, and
//! sends each step once the one before is answered. A step costs one write and, mostly, one read.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::orders::{Progress, Sliced};
use super::tally::{RequestTally, Served};
use crate::error::{Context, Error, Result};

pub type Dice = Xoshiro256PlusPlus;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Callers {
    pub server: SocketAddr,
    pub connections: usize,
    /// How long the server may stay silent.
    pub timeout: Duration,
    /// The same before the login. A database listens long before it is ready.
    pub patience: Duration,
    /// Variants of one round ask for the same rows.
    pub seed: u64,
}

/// What is said to one kind of server.
pub trait Dialect {
    /// What a connection keeps from its login.
    type Session;

    /// None if the server is not ready yet.
    fn log_in(
        &self,
        stream: &mut std::net::TcpStream,
        password: &str,
    ) -> io::Result<Option<Self::Session>>;

    /// Writes the next transaction of the kind `part`.
    fn transaction(
        &self,
        session: &Self::Session,
        part: usize,
        dice: &mut Dice,
        script: &mut Script,
    );

    /// The reply at the start of `input`, once it is whole.
    fn reply(input: &[u8]) -> Option<Heard>;

    /// How many requests a step holds. Each has its own reply, and counts as a transaction.
    fn pipeline(&self) -> usize {
        1
    }
}

pub struct Heard {
    pub length: usize,
    pub fault: Option<String>,
}

/// The steps of a transaction.
#[derive(Default)]
pub struct Script {
    pub bytes: Vec<u8>,
    /// Of the steps that are not yet answered.
    ends: VecDeque<usize>,
    written: usize,
}

impl Script {
    pub fn end_step(&mut self) {
        self.ends.push_back(self.bytes.len());
    }
}

struct Talker<S> {
    stream: TcpStream,
    session: S,
    script: Script,
    /// The start of a reply.
    input: Vec<u8>,
    /// Of the step under way: the replies that have come, and the faults among them.
    replies: usize,
    faults: usize,
    began: Instant,
}

pub struct Dialogues<'a, D: Dialect> {
    dialect: &'a D,
    timeout: Duration,
    poll: Poll,
    talkers: Vec<Talker<D::Session>>,
    dice: Dice,
    buffer: Vec<u8>,
    tally: RequestTally,
    took: Duration,
}

impl<'a, D: Dialect> Dialogues<'a, D> {
    pub fn open(callers: &Callers, password: &str, dialect: &'a D) -> Result<Self> {
        let poll = Poll::new().cannot("create an epoll")?;
        let start = Instant::now();
        let connect = |slot| loop {
            let mut stream =
                std::net::TcpStream::connect_timeout(&callers.server, callers.timeout)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(callers.patience))?;
            let Some(session) = dialect.log_in(&mut stream, password)? else {
                if start.elapsed() > callers.patience {
                    return Err(io::Error::other("it is still starting"));
                }
                std::thread::sleep(Duration::from_millis(5).max(start.elapsed() / 8));
                continue;
            };
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let both = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(slot), both)?;
            return Ok(Talker {
                stream,
                session,
                script: Script::default(),
                input: Vec::new(),
                replies: 0,
                faults: 0,
                began: start,
            });
        };
        let talkers: io::Result<_> = (0..callers.connections).map(connect).collect();
        Ok(Self {
            talkers: talkers.cannot("log in to the server")?,
            dialect,
            timeout: callers.timeout,
            poll,
            dice: Dice::seed_from_u64(callers.seed),
            buffer: vec![0; 64 << 10],
            tally: RequestTally::new()?,
            took: Duration::ZERO,
        })
    }

    fn talk(&mut self, end: Instant, part: usize) -> io::Result<()> {
        let mut busy = self.talkers.len();
        (0..busy).try_for_each(|slot| self.begin(slot, part, Instant::now()))?;
        let mut events = Events::with_capacity(busy);
        while busy > 0 {
            match self.poll.poll(&mut events, Some(self.timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            if events.is_empty() {
                let silence = humantime::format_duration(self.timeout);
                return Err(io::Error::other(format!("it sent nothing for {silence}")));
            }
            for event in &events {
                let slot = event.token().0;
                if event.is_readable()
                    && let Some(now) = self.hear(slot, event.is_read_closed())?
                {
                    if now < end && !self.tally.is_hopeless() {
                        self.begin(slot, part, now)?;
                    } else {
                        busy -= 1;
                    }
                }
                self.talkers[slot].send()?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, slot: usize, part: usize, now: Instant) -> io::Result<()> {
        let talker = &mut self.talkers[slot];
        talker.script.bytes.clear();
        (talker.script.written, talker.began) = (0, now);
        (self.dialect).transaction(&talker.session, part, &mut self.dice, &mut talker.script);
        talker.send()
    }

    /// Reads what has come. Returns the time if that ended the transaction.
    fn hear(&mut self, slot: usize, closed: bool) -> io::Result<Option<Instant>> {
        let talker = &mut self.talkers[slot];
        loop {
            let count = match talker.stream.read(&mut self.buffer) {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                count => count?,
            };
            talker.input.extend_from_slice(&self.buffer[..count]);
            // A short read is the end of the data.
            if count < self.buffer.len() && !closed {
                break;
            }
        }
        let mut used = 0;
        while let Some(Heard { length, fault }) = D::reply(&talker.input[used..]) {
            (used, talker.replies) = (used + length, talker.replies + 1);
            if let Some(fault) = fault {
                talker.faults += 1;
                self.tally
                    .fail(format_args!("the server answered `{fault}`"));
            }
        }
        talker.input.drain(..used);
        let pipeline = self.dialect.pipeline();
        if talker.replies < pipeline {
            return Ok(None);
        }
        if std::mem::take(&mut talker.replies) > pipeline
            || talker.script.ends.pop_front().is_none()
        {
            return Err(io::Error::other("it sent more than its replies"));
        }
        let faults = std::mem::take(&mut talker.faults);
        if faults == 0 && !talker.script.ends.is_empty() {
            return Ok(None);
        }
        talker.script.ends.clear();
        let now = Instant::now();
        self.tally
            .good((pipeline - faults) as u64, now - talker.began);
        Ok(Some(now))
    }
}

impl<S> Talker<S> {
    /// Writes what is left of the step under way.
    fn send(&mut self) -> io::Result<()> {
        let script = &mut self.script;
        while let Some(&end) = script.ends.front().filter(|end| script.written < **end) {
            match self.stream.write(&script.bytes[script.written..end]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                count => script.written += count?,
            }
        }
        Ok(())
    }
}

impl<D: Dialect> Sliced for Dialogues<'_, D> {
    type Result = Served;

    fn slice(&mut self, time: Duration, part: usize) -> Result<()> {
        let start = Instant::now();
        let talked = self.talk(start + time, part);
        self.took += start.elapsed();
        talked.map_err(|cause| Error::failed(format!("the server failed: {cause}")))
    }

    fn progress(&self) -> Option<Progress> {
        Some(Progress {
            good: self.tally.good_so_far(),
            seconds: self.took.as_secs_f64(),
        })
    }

    fn report(&mut self) -> Result<Served> {
        std::mem::replace(&mut self.tally, RequestTally::new()?)
            .finish(std::mem::take(&mut self.took))
    }
}

/// For a login: sends `request`, and reads until `length` finds a whole reply.
pub fn exchange(
    stream: &mut std::net::TcpStream,
    request: &[u8],
    length: impl Fn(&[u8]) -> Option<usize>,
) -> io::Result<Vec<u8>> {
    stream.write_all(request)?;
    let (mut input, mut buffer) = (Vec::new(), [0; 4096]);
    while length(&input).is_none() {
        match stream.read(&mut buffer) {
            Ok(0) => return Err(io::Error::other("it closed the connection")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(io::Error::other("it does not answer"));
            }
            count => input.extend_from_slice(&buffer[..count?]),
        }
    }
    Ok(input)
}

#[cfg(test)]
pub fn assert_whole_only_at_its_end<D: Dialect>(reply: &[u8], fault: Option<&str>) {
    for cut in 0..reply.len() {
        assert!(D::reply(&reply[..cut]).is_none(), "{cut} of {reply:?}");
    }
    let heard = D::reply(&[reply, reply].concat()).unwrap();
    assert_eq!((heard.length, heard.fault.as_deref()), (reply.len(), fault));
}
