//! A running server: waiting until it is ready, telling whether it still lives, and its log.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::address::{Protocol, is_listening};
use super::care::{Care, Ward};
use crate::agent::process::{self, Capture, Child, KillOnDrop, Network, Stat};
use crate::error::{Error, Result};

/// An emulated guest takes up to a minute over a database.
pub const START_LIMIT: Duration = Duration::from_secs(180);

/// A shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

#[derive(Debug, Clone, PartialEq)]
pub enum Ready {
    Port(Protocol, u16),
    /// It has printed this.
    Log(String),
    /// This shell line succeeds. Only for a server with a `Care`.
    Command(String),
}

impl Ready {
    /// Some servers share a port without complaint, and a leftover one would take half the load.
    pub fn refuse_if_taken(&self) -> Result<()> {
        match *self {
            Self::Port(protocol, port) if is_listening(std::process::id(), protocol, port) => Err(
                Error::failed(format!("port {port} is taken by another program"))
                    .hint("stop that program or use another port: `ss -lnptu` shows which it is"),
            ),
            _ => Ok(()),
        }
    }
}

/// Dropping it ends the server and its workers.
pub struct Daemon {
    name: String,
    /// Before the rest, which kill.
    ward: Option<Ward>,
    groups: Vec<KillOnDrop>,
    child: Child,
    log: Capture,
}

impl Daemon {
    pub fn start(command: Command, ready: &Ready, limit: Duration) -> Result<Self> {
        Self::start_with(command, ready, limit, None, None)
    }

    /// With a `care`, it is ended in good order. `network` is the one that `command` joins.
    pub fn start_with(
        mut command: Command,
        ready: &Ready,
        limit: Duration,
        care: Option<&Care>,
        network: Option<&Network>,
    ) -> Result<Self> {
        care.inspect(|care| care.change_user(&mut command));
        let earlier = care.map(|_| process::descendants(std::process::id()));
        let log = Capture::in_memory(&mut command)?;
        let child = Child::start(&mut command)?;
        let name = Path::new(command.get_program())
            .file_name()
            .unwrap_or_default();
        let mut daemon = Self {
            name: name.to_string_lossy().into_owned(),
            ward: care.map(|care| care.take_on(child.id(), network)),
            groups: vec![KillOnDrop::new(child.id())?],
            child,
            log,
        };
        let waited = daemon.await_ready(ready, limit);
        if let (Some(_), Some(ward), Some(earlier)) = (daemon.exit(), &mut daemon.ward, earlier) {
            let ours = process::descendants(std::process::id()).into_iter();
            let adopted = |pid| Stat::read(pid).is_ok_and(|it| it.parent == std::process::id());
            ward.include(ours.filter(|pid| !earlier.contains(pid) && adopted(*pid)));
        }
        // Workers may have left its process group.
        let members = process::descendants(daemon.id()).into_iter();
        let group = |pid| Some(Stat::read(pid).ok()?.group).filter(|group| *group > 0);
        let mut groups: HashSet<u32> = members.filter_map(group).collect();
        groups.remove(&daemon.id());
        for group in groups {
            daemon.groups.push(KillOnDrop::new(group)?);
        }
        waited.map_err(|error| daemon.log.explain(error))?;
        Ok(daemon)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn await_ready(&self, ready: &Ready, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            if process::stopping() {
                return Err(Error::interrupted());
            }
            if let Some(error) = self.death("ended before it was ready") {
                return Err(error);
            }
            let mut answer = None;
            let awaited = match ready {
                Ready::Port(protocol, port) if is_listening(self.id(), *protocol, *port) => break,
                Ready::Log(text) if self.log.text().contains(text) => break,
                Ready::Port(_, port) => format!("listen on port {port}"),
                Ready::Log(text) => format!("print `{text}`"),
                Ready::Command(line) => {
                    let Some(ward) = &self.ward else { break };
                    let left = limit
                        .saturating_sub(start.elapsed())
                        .max(Duration::from_secs(1));
                    let mut shell = ward.shell(line);
                    let output = Capture::of(&mut shell)?;
                    let failure = match Child::start(&mut shell)?.wait(Some(left)) {
                        Ok(status) if status.success() => break,
                        Ok(status) if status.code() == Some(NOT_FOUND) => {
                            let message = format!("`{line}` cannot tell when the server is ready");
                            return Err(output.explain(Error::failed(message)).hint(
                                "check the spelling of its program, and the PATH on the target",
                            ));
                        }
                        Ok(status) => Error::failed(status.to_string()),
                        Err(error) => error,
                    };
                    answer = Some(format!("\n  its last try: {}", output.explain(failure)));
                    format!("pass `{line}`")
                }
            };
            if start.elapsed() > limit {
                let limit = humantime::format_duration(limit);
                let message = format!("`{}` did not {awaited} within {limit}", self.name);
                return Err(Error::failed(message + &answer.unwrap_or_default()));
            }
            // Looking takes CPU time that a slow machine needs for starting.
            std::thread::sleep(
                (start.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(500)),
            );
        }
        Ok(())
    }

    /// It is left unreaped, so that its id still names its group.
    fn exit(&self) -> Option<ExitStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child.process)), options).ok()??;
        let code = status.exit_status().map(|code| code << 8);
        code.or(status.terminating_signal())
            .map(ExitStatus::from_raw)
    }

    pub fn has_died(&self) -> bool {
        self.exit().is_some()
    }

    fn death(&self, what: &str) -> Option<Error> {
        let status = self.exit()?;
        let error = Error::failed(format!("`{}` {what} ({status})", self.name));
        Some(if status.success() {
            error.hint("the server must stay in the foreground: turn its daemon mode off")
        } else {
            error
        })
    }

    /// nginx and Apache replace a worker that crashes, and clients reconnect, so only the log tells.
    fn lost_worker(&self) -> Option<Error> {
        let log = self.log.text();
        let said = |[who, what]: [&str; 2]| {
            (log.lines()).any(|line| line.contains(who) && line.contains(what))
        };
        let lost =
            said(["worker process", "exited on signal"]) || said(["child pid", "exit signal"]);
        lost.then(|| Error::failed(format!("a worker of `{}` died during the run", self.name)))
    }

    /// Runs `client`, and ends the processes that it starts if the server dies meanwhile: some
    /// clients wait for a dead server for ever.
    pub fn watch_during<T>(&self, client: impl FnOnce() -> T) -> T {
        let ours = || process::descendants(std::process::id());
        let (earlier, (running, ended)) = (ours(), mpsc::channel::<()>());
        let watch = move || {
            while ended.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
                self.log.trim();
                if self.exit().is_some() {
                    let later = ours().into_iter().filter(|pid| !earlier.contains(pid));
                    for pid in later.filter_map(|pid| Pid::from_raw(pid as i32)) {
                        let _ = kill_process(pid, Signal::KILL);
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            // Without the thread, the client's own time limit still holds.
            let _ = std::thread::Builder::new().spawn_scoped(scope, watch);
            let result = client();
            drop(running);
            result
        })
    }

    /// What was measured counts only if the server lived through it. Any failure shows its log.
    pub fn unless_dead<T>(&self, measured: Result<T>) -> Result<T> {
        if process::stopping() {
            return Err(Error::interrupted());
        }
        if measured.is_err() {
            // A dying server's sockets close a moment before its exit shows.
            std::thread::sleep(Duration::from_millis(100));
        }
        let death = self.death("died during the run");
        let mut error = match (death.or_else(|| self.lost_worker()), measured) {
            (Some(error), _) | (None, Err(error)) => error,
            (None, Ok(measured)) => return Ok(measured),
        };
        if !self.log.text().trim().is_empty() {
            error.message += &format!("\n  the log of `{}` ends:", self.name);
        }
        Err(self.log.explain(error))
    }

    /// Ends a server that has a `Care` now, and returns what did not go as it should.
    pub fn end(&mut self) -> Option<String> {
        self.ward.as_mut()?.end()
    }
}
