//! A built-in generator that runs, and the line on which it takes its orders.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::agent::load::LoadOrder;
use crate::agent::process::{Capture, Child};
use crate::error::{Context, Error, Result};

/// Dropping it ends the generator.
pub struct RemoteControl {
    process: Child,
    line: BufReader<UnixStream>,
    errors: Capture,
}

impl RemoteControl {
    pub fn start(mut command: Command) -> Result<Self> {
        let open = || {
            let (ours, theirs) = UnixStream::pair()?;
            std::io::Result::Ok((ours, theirs.try_clone()?, theirs))
        };
        let (line, input, output) = open().cannot("open a line to the client")?;
        let errors = Capture::new()?;
        command
            .stdin(OwnedFd::from(input))
            .stdout(OwnedFd::from(output));
        Ok(Self {
            process: Child::start(command.stderr(errors.stdio()?))?,
            line: BufReader::new(line),
            errors,
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The generator watches the server itself. `limit` is for one that trickles without end.
    pub fn order<T: DeserializeOwned>(&mut self, order: &LoadOrder, limit: Duration) -> Result<T> {
        let mut answer = String::new();
        let socket = self.line.get_mut();
        let heard = (socket.set_read_timeout(Some(limit)))
            .and_then(|()| socket.write_all(format!("{}\n", json!(order)).as_bytes()))
            .and_then(|()| self.line.read_line(&mut answer));
        match heard {
            Ok(1..) => serde_json::from_str(&answer).cannot("read the client's answer")?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let limit = humantime::format_duration(limit);
                Err(Error::failed(format!("the client timed out after {limit}")))
            }
            _ => Err(self.errors.explain(Error::failed("the client ended early"))),
        }
    }
}
