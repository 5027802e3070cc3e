//! The server behind a proxy. It does as little as it can, so that the proxy is the limit.

use std::convert::Infallible;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use crate::error::{Context, Result};

const LISTENER: Token = Token(usize::MAX);
const END_OF_HEAD: &[u8] = b"\r\n\r\n";

struct Caller {
    stream: TcpStream,
    /// How much of `END_OF_HEAD` the bytes so far end in.
    matched: usize,
    /// Bytes of replies that are still to be written.
    owed: usize,
}

pub fn serve(listen: SocketAddr, size: usize) -> Result<Infallible> {
    let mut reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n").into_bytes();
    reply.resize(reply.len() + size, b'x');
    let listener = TcpListener::bind(listen).cannot(format_args!("listen on {listen}"))?;
    answer(listener, &reply).cannot("serve as the backend")
}

fn answer(mut listener: TcpListener, reply: &[u8]) -> io::Result<Infallible> {
    rustix::net::listen(&listener, 4096)?;
    let mut poll = Poll::new()?;
    poll.registry()
        .register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut events = Events::with_capacity(256);
    // By file descriptor.
    let mut connections: Vec<Option<Caller>> = Vec::new();
    let mut buffer = vec![0; 16 << 10];
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    let slot = stream.as_raw_fd() as usize;
                    let both = Interest::READABLE | Interest::WRITABLE;
                    poll.registry().register(&mut stream, Token(slot), both)?;
                    connections.resize_with(connections.len().max(slot + 1), || None);
                    connections[slot] = Some(Caller {
                        stream,
                        matched: 0,
                        owed: 0,
                    });
                }
            } else if let Some(slot) = connections.get_mut(event.token().0) {
                slot.take_if(|connection| {
                    event.is_read_closed() || connection.serve(&mut buffer, reply).is_err()
                });
            }
        }
    }
}

impl Caller {
    fn serve(&mut self, buffer: &mut [u8], reply: &[u8]) -> io::Result<()> {
        while let Some(count) = unless_blocked(self.stream.read(buffer))? {
            for byte in &buffer[..count] {
                let goes_on = *byte == END_OF_HEAD[self.matched];
                self.matched = if goes_on { self.matched + 1 } else { 0 };
                if self.matched == END_OF_HEAD.len() {
                    (self.matched, self.owed) = (0, self.owed + reply.len());
                }
            }
            if count < buffer.len() {
                break;
            }
        }
        while self.owed > 0 {
            let left = (self.owed - 1) % reply.len() + 1;
            match unless_blocked(self.stream.write(&reply[reply.len() - left..]))? {
                Some(count) => self.owed -= count,
                None => break,
            }
        }
        Ok(())
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
