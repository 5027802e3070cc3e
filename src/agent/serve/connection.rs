//! The agent's end of the line. A thread listens even while the agent measures, so that the
//! controller's going ends the work at once, however it went.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use signal_hook::iterator::Signals;

use crate::agent::process;
use crate::agent::protocol::{Reply, Request, line};
use crate::error::{Context, Result};

pub struct Connection {
    /// `None` is the end.
    lines: Receiver<Option<String>>,
}

impl Connection {
    pub fn open() -> Result<Self> {
        let (sender, lines) = mpsc::channel();
        let mut signals = Signals::new(process::ending_signals()).cannot("handle signals")?;
        let on_signal = sender.clone();
        let await_signal = move || {
            signals.forever().next();
            hang_up(&on_signal);
        };
        let (beat, beats) = mpsc::channel();
        let on_silence = sender.clone();
        let listen = move || {
            for line in std::io::stdin().lines().map_while(Result::ok) {
                // A bare number is a sign of life, and the milliseconds within which the next is due.
                if let Ok(due) = line.parse() {
                    let _ = beat.send(Duration::from_millis(due));
                } else {
                    let _ = sender.send(Some(line));
                }
            }
            hang_up(&sender);
        };
        let thread = std::thread::Builder::new;
        thread()
            .spawn(await_signal)
            .and_then(|_| thread().spawn(listen))
            .and_then(|_| thread().spawn(move || await_silence(&beats, &on_silence)))
            .cannot("start a thread")?;
        Ok(Self { lines })
    }

    /// None once the controller has gone.
    pub fn receive(&mut self) -> Option<Result<Request>> {
        if process::stopping() {
            return None;
        }
        Some(
            serde_json::from_str(&self.lines.recv().ok()??).cannot("read the controller's request"),
        )
    }

    pub fn send(&mut self, reply: &Reply) -> Result<()> {
        std::io::stdout()
            .write_all(&line(reply)?)
            .cannot("reach the controller")
    }
}

/// sshd may take hours to notice a dead link, and our input ends no sooner.
fn await_silence(beats: &Receiver<Duration>, lines: &Sender<Option<String>>) {
    let mut next = beats.recv().map_err(RecvTimeoutError::from);
    while let Ok(due) = next {
        next = beats.recv_timeout(due);
    }
    if next == Err(RecvTimeoutError::Timeout) {
        hang_up(lines);
    }
}

/// With its children gone, whatever the main thread waits for returns, and it unwinds.
fn hang_up(lines: &Sender<Option<String>>) {
    process::stop();
    process::end_descendants();
    let _ = lines.send(None);
}
