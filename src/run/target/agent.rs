//! The controller's end of the line to an agent, whatever carries it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agent::process::{self, Capture};
use crate::agent::workload::Role;
use crate::agent::{Hello, Reply, Request};
use crate::error::{Context, Error, Result};

/// How long an agent gets to clean up after its input ends.
const GRACE: Duration = Duration::from_secs(60);

pub struct Agent {
    carrier: Child,
    requests: Arc<Mutex<Option<ChildStdin>>>,
    replies: BufReader<ChildStdout>,
    stderr: Capture,
    /// The remote machine, for messages.
    pub(super) place: Option<String>,
    /// Past it, a call fails as interrupted.
    pub deadline: Option<Instant>,
}

impl Agent {
    /// `carrier` is the agent itself, or a program whose stdio leads to it.
    pub fn start(carrier: Command) -> Result<Self> {
        let mut agent = Self::spawn(carrier)?;
        agent.greet()?;
        Ok(agent)
    }

    pub(super) fn spawn(mut carrier: Command) -> Result<Self> {
        let stderr = Capture::new()?;
        carrier
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.stdio()?);
        let mut carrier = carrier
            .spawn()
            .cannot(format_args!("start `{}`", carrier.get_program().display()))?;
        let replies = carrier
            .stdout
            .take()
            .ok_or_else(|| Error::failed("the agent has no output"))?;
        Ok(Self {
            requests: Arc::new(Mutex::new(carrier.stdin.take())),
            carrier,
            replies: BufReader::new(replies),
            stderr,
            place: None,
            deadline: None,
        })
    }

    pub(super) fn greet(&mut self) -> Result<()> {
        let (its, mine): (Hello, _) = (self.call(&Request::Hello)?, Hello::mine());
        if its.version != mine.version {
            return Err(Error::failed(format!(
                "the agent is spectax {}, and this is {}",
                its.version, mine.version
            ))
            .hint("use one version on both ends"));
        }
        Ok(())
    }

    /// A link can die without a word. From now on the agent hears from us often, and takes a
    /// silence of `timeout` for the end.
    pub(super) fn keep_alive(&self, timeout: Duration) -> Result<()> {
        let requests = Arc::clone(&self.requests);
        let beat = format!("{}\n", timeout.as_millis());
        let beat = move || {
            while write(&requests, beat.as_bytes()) {
                std::thread::sleep(timeout / 4);
            }
        };
        let thread = std::thread::Builder::new().spawn(beat);
        thread.map(drop).cannot("start a thread")
    }

    /// Ends a carrier that never reached an agent, without waiting for it.
    pub(super) fn abandon(mut self) {
        let _ = self.carrier.kill();
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.call_with(request, |_, _| {
            Err(Error::failed("no other machine takes part in this run"))
        })
    }

    /// `peer` does the jobs that the agent has for other roles meanwhile.
    pub fn call_with<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        mut peer: impl FnMut(Option<Role>, Value) -> Result<Value>,
    ) -> Result<T> {
        self.send(request)?;
        loop {
            match self.receive()? {
                Reply::Done(answer) => {
                    return serde_json::from_value(answer).cannot("read the agent's reply");
                }
                Reply::Failed(error) => return Err(error),
                Reply::Ask { role, job } => self.send(&Request::Answer(peer(role, job)))?,
            }
        }
    }

    fn send(&mut self, request: &Request) -> Result<()> {
        let mut line = serde_json::to_vec(request).cannot("encode a request")?;
        line.push(b'\n');
        self.write(&line);
        Ok(())
    }

    /// If the agent has gone, its last words or its silence say more than a broken pipe.
    pub(super) fn write(&self, bytes: &[u8]) {
        write(&self.requests, bytes);
    }

    pub(super) fn read_line(&mut self) -> Result<Vec<u8>> {
        self.await_input()?;
        let mut line = Vec::new();
        if self.replies.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return Err(self.lost());
        }
        Ok(line)
    }

    fn receive(&mut self) -> Result<Reply> {
        loop {
            let line = self.read_line()?;
            // A login script may print before the agent does.
            if line.starts_with(b"{") {
                return serde_json::from_slice(&line).map_err(|_| self.lost());
            }
        }
    }

    fn await_input(&self) -> Result<()> {
        loop {
            let left = self
                .deadline
                .map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if process::stopping() || left == Some(Duration::ZERO) {
                return Err(Error::interrupted());
            }
            // A signal ends the wait; the limit only covers one that came just before it.
            let limit =
                Timespec::try_from(left.unwrap_or(Duration::MAX).min(Duration::from_secs(1))).ok();
            let mut replies = [PollFd::new(self.replies.get_ref(), PollFlags::IN)];
            if !self.replies.buffer().is_empty()
                || poll(&mut replies, limit.as_ref()).is_ok_and(|ready| ready > 0)
            {
                return Ok(());
            }
        }
    }

    fn lost(&self) -> Error {
        if process::stopping() {
            return Error::interrupted();
        }
        let error = Error::failed("the connection to the agent ended");
        self.stderr
            .explain(self.place.iter().fold(error, Error::at))
    }
}

/// Whether the line is still open.
fn write(requests: &Mutex<Option<ChildStdin>>, bytes: &[u8]) -> bool {
    requests.lock().is_ok_and(|requests| {
        let open = requests.as_ref();
        open.is_some_and(|mut requests| requests.write_all(bytes).is_ok())
    })
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.close();
    }
}

impl Agent {
    /// Lets the agent clean up and go. Later calls fail.
    pub fn close(&mut self) {
        drop(self.requests.lock().map(|mut requests| requests.take()));
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        while matches!(self.carrier.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
        let _ = self.carrier.kill();
        let _ = self.carrier.wait();
    }
}
