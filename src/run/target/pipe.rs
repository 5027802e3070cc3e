//! A line to an agent through a child's standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::agent::process::Capture;
use crate::agent::protocol::{self, Greet, Hello, Reply, Request};
use crate::error::{Context, Error, Result};
use crate::run::agent::Line;
use crate::run::ended::{Cancel, Ended, Flow};

/// How long an agent gets to clean up after its input ends.
const GRACE: Duration = Duration::from_secs(60);

pub struct Pipe {
    carrier: Child,
    requests: Arc<Mutex<Option<ChildStdin>>>,
    replies: BufReader<ChildStdout>,
    stderr: Capture,
    cancel: Cancel,
    /// Beyond `GRACE`, for the servers that it has to end.
    ending_time: Duration,
    /// The remote machine, for messages.
    pub place: Option<String>,
}

impl Pipe {
    /// `carrier` is the agent itself, or a program whose stdio leads to it.
    pub fn spawn(mut carrier: Command, cancel: &Cancel) -> Flow<Self> {
        let stderr = Capture::new()?;
        carrier
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.stdio()?);
        let mut carrier = carrier
            .spawn()
            .cannot(format_args!("start `{}`", carrier.get_program().display()))?;
        let replies = carrier.stdout.take();
        let replies = replies.ok_or_else(|| Error::failed("the agent has no output"))?;
        Ok(Self {
            requests: Arc::new(Mutex::new(carrier.stdin.take())),
            carrier,
            replies: BufReader::new(replies),
            stderr,
            cancel: cancel.clone(),
            ending_time: Duration::ZERO,
            place: None,
        })
    }

    pub fn greet(&mut self, deadline: Option<Instant>) -> Flow<()> {
        self.send(Greet {}.into())?;
        let Reply::Done(its) = self.receive(deadline)? else {
            return Err(self.lost());
        };
        let its = its["version"].as_str().unwrap_or("?");
        let mine = Hello::mine().version;
        if its != mine {
            let error = Error::failed(format!("the agent is spectax {its}, and this is {mine}"));
            return Err(error.hint("use one version on both ends").into());
        }
        Ok(())
    }

    /// A link can die without a word. From now on the agent hears from us often, and takes a
    /// silence of `timeout` for the end.
    pub fn keep_alive(&self, timeout: Duration) -> Result<()> {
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
    pub fn abandon(mut self) {
        let _ = self.carrier.kill();
    }

    /// If the agent has gone, its last words or its silence say more than a broken pipe.
    pub fn write(&self, bytes: &[u8]) {
        for piece in bytes.chunks(1 << 16) {
            if self.cancel.check().is_err() || !write(&self.requests, piece) {
                return;
            }
        }
    }

    pub fn read_line(&mut self, deadline: Option<Instant>) -> Flow<Vec<u8>> {
        self.await_input(deadline)?;
        let mut line = Vec::new();
        if self.replies.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
            return Err(self.lost());
        }
        Ok(line)
    }

    fn await_input(&self, deadline: Option<Instant>) -> Flow<()> {
        loop {
            self.cancel.check()?;
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            // A signal ends the wait; the limit only covers one that came just before it.
            let limit =
                Timespec::try_from(left.unwrap_or(Duration::MAX).min(Duration::from_secs(1))).ok();
            let mut replies = [PollFd::new(self.replies.get_ref(), PollFlags::IN)];
            if !self.replies.buffer().is_empty()
                || poll(&mut replies, limit.as_ref()).is_ok_and(|ready| ready > 0)
            {
                return Ok(());
            }
            // Only now: a reply may have come in time while we were suspended.
            if left == Some(Duration::ZERO) {
                return Err(Ended::BudgetSpent);
            }
        }
    }

    fn lost(&self) -> Ended {
        let error = Error::failed("the connection to the agent ended");
        let error = self.place.iter().fold(error, Error::at);
        (self.cancel.check().err()).unwrap_or_else(|| self.stderr.explain(error).into())
    }
}

impl Line for Pipe {
    fn send(&mut self, request: Request) -> Flow<()> {
        if let Request::Measure(call) = &request {
            let each = call.workload.ending_time();
            self.ending_time = each.saturating_mul(call.visit.treatments.len() as u32);
        }
        // In one piece, or a sign of life could land in the middle of it.
        write(&self.requests, &protocol::line(&request)?);
        Ok(())
    }

    fn hang_up(&mut self) {
        drop(self.requests.lock().map(|mut requests| requests.take()));
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Flow<Reply> {
        loop {
            let line = self.read_line(deadline)?;
            // A login script may print before the agent does.
            if line.starts_with(b"{") {
                // A signal to the whole group may have reached the agent first.
                self.cancel.check()?;
                return serde_json::from_slice(&line).map_err(|_| self.lost());
            }
        }
    }
}

/// Whether the line is still open.
fn write(requests: &Mutex<Option<ChildStdin>>, bytes: &[u8]) -> bool {
    requests.lock().is_ok_and(|requests| {
        let open = requests.as_ref();
        open.is_some_and(|mut requests| requests.write_all(bytes).is_ok())
    })
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.hang_up();
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        let limit = GRACE + self.ending_time;
        while matches!(self.carrier.try_wait(), Ok(None)) && start.elapsed() < limit {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(50));
        }
        let _ = self.carrier.kill();
        let _ = self.carrier.wait();
    }
}
