//! The subject while it is watched: snapshots of it, and whether it is still there.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::counts::{MachineCounts, Usage, text};
use super::family::{self, Family};
use super::tally::Stretch;
use crate::agent::process::{self, Capture, Child, Identity, Stat, field};
use crate::error::{Context, Error, Result};
use crate::quantity::about;

pub enum Counted {
    /// With its threads and descendants.
    Process(u32),
    System,
    /// From `process::command`. It is ended if it outlasts the watch.
    Command(Box<Command>),
}

pub struct CountsAt {
    pub at: Instant,
    pub machine: MachineCounts,
    pub family: Family,
    of_system: bool,
}

impl CountsAt {
    fn new(family: Family, of_system: bool) -> Result<Self> {
        Ok(Self {
            at: Instant::now(),
            machine: MachineCounts::read()?,
            family,
            of_system,
        })
    }

    pub fn since(&self, before: &Self) -> Stretch {
        let machine = self.machine.counts.beyond(before.machine.counts);
        let mut counts = self.family.since(&before.family);
        let resident = if self.of_system {
            let transfers = counts.transfers;
            counts = machine;
            counts.transfers = transfers;
            self.machine.resident
        } else {
            // Interrupts belong to no process. They are shared out like the machine's busy time.
            counts.interrupts = machine.interrupts * (counts.cpu / machine.cpu.max(1e-3)).min(1.0);
            self.family.resident()
        };
        Stretch {
            seconds: (self.at - before.at).as_secs_f64(),
            counts,
            resident,
        }
    }
}

pub struct Watched {
    kind: WatchedKind,
    /// What is known of it without counting.
    known: Usage,
    started: Instant,
}

enum WatchedKind {
    Process(Identity),
    System { traced: bool },
    Command { child: Child, errors: Capture },
}

impl Watched {
    /// `traced` says that a tracepoint counts the calls.
    pub fn start(subject: Counted, traced: bool) -> Result<(Self, CountsAt)> {
        let mut known = Usage::default();
        let mut first = None;
        let kind = match subject {
            Counted::System => WatchedKind::System { traced },
            Counted::Process(pid) => {
                let (stat, filtered) = find(pid)?;
                (known.program, known.filtered) = (Some(stat.name), filtered);
                WatchedKind::Process(stat.identity)
            }
            Counted::Command(mut command) => {
                let program = std::path::Path::new(command.get_program()).file_name();
                known.program = Some(program.unwrap_or_default().display().to_string());
                let errors = Capture::new()?;
                first = Some(CountsAt::new(Family::below_me(), false)?);
                let child = Child::start(command.stdout(Stdio::null()).stderr(errors.stdio()?))?;
                WatchedKind::Command { child, errors }
            }
        };
        let mut watched = Self {
            kind,
            known,
            started: Instant::now(),
        };
        let first = first.map_or_else(|| watched.snapshot(), Ok)?;
        watched.known.cpus = first.machine.cpus.len().max(1);
        Ok((watched, first))
    }

    pub fn is_system(&self) -> bool {
        matches!(self.kind, WatchedKind::System { .. })
    }

    pub fn snapshot(&mut self) -> Result<CountsAt> {
        // A command that has ended is in nobody's account until it is waited for.
        self.has_ended()?;
        let family = match self.kind {
            WatchedKind::Process((pid, _)) => Family::of(pid),
            WatchedKind::System { traced: true } => Family::default(),
            WatchedKind::System { traced: false } => Family::everyone(),
            WatchedKind::Command { .. } => Family::below_me(),
        };
        let now = CountsAt::new(family, self.is_system())?;
        self.known.touched = self.known.touched.max(match self.is_system() {
            true => now.machine.resident,
            false => now.family.touched(),
        });
        Ok(now)
    }

    pub fn is_over(&mut self, end: Instant) -> Result<bool> {
        Ok(self.has_ended()? || Instant::now() >= end)
    }

    /// Sleeps for `length`, but not past the watch's end, and says whether that has come.
    pub fn pause(&mut self, length: Duration, end: Instant) -> Result<bool> {
        let step = Duration::from_millis(match self.kind {
            WatchedKind::Command { .. } => 2,
            _ => 100,
        });
        let wake = end.min(Instant::now() + length);
        while !self.is_over(wake)? {
            std::thread::sleep(step.min(wake.saturating_duration_since(Instant::now())));
        }
        self.is_over(end)
    }

    /// Only a command may end, and only well.
    fn has_ended(&mut self) -> Result<bool> {
        if process::stopping() {
            return Err(Error::interrupted());
        }
        let name = self.known.program.as_deref().unwrap_or_default();
        match &mut self.kind {
            WatchedKind::System { .. } => Ok(false),
            WatchedKind::Process(identity) => match Stat::read(identity.0) {
                Ok(stat) if stat.identity == *identity && !stat.ended => Ok(false),
                _ => Err(Error::failed(format!(
                    "process {} ({name}) exited after {} of watching",
                    identity.0,
                    about(self.started.elapsed())
                ))
                .hint("watch its parent, shorten --time, or give the whole job as `-- COMMAND`")),
            },
            WatchedKind::Command { child, errors } => {
                let status = child.process.try_wait();
                match status.cannot(format_args!("wait for `{name}`"))? {
                    Some(status) if !status.success() => Err(errors
                        .explain(Error::failed(format!("`{name}` failed ({status})")))
                        .hint("a failed run is not its real work: make the command exit with 0")),
                    status => Ok(status.is_some()),
                }
            }
        }
    }

    pub fn finish(mut self, counted: Usage) -> Usage {
        Usage {
            ended: self.has_ended().is_ok_and(|ended| ended),
            program: self.known.program,
            cpus: self.known.cpus,
            touched: self.known.touched,
            filtered: self.known.filtered,
            ..counted
        }
    }
}

/// The process that `pid` is, or is a thread of, and whether it has a seccomp filter.
fn find(pid: u32) -> Result<(Stat, bool)> {
    let refusal = |cause: std::io::Error| match cause.kind() {
        ErrorKind::PermissionDenied => Error::usage(format!(
            "this user is not permitted to watch process {pid}: {cause}"
        ))
        .hint("run as root, or as the user that owns it"),
        _ => Error::usage(format!("there is no process {pid}"))
            .hint("`pgrep -o NAME` finds a service's main process"),
    };
    let status = text(format!("/proc/{pid}/status")).map_err(refusal)?;
    let stat = Stat::read(field(&status, "Tgid:") as u32).map_err(refusal)?;
    if stat.ended {
        return Err(refusal(ErrorKind::NotFound.into()));
    }
    // This takes the same right as a perf event does. Some kernels lack the file.
    match family::transfers(pid) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(refusal(cause)),
        _ => Ok((stat, field(&status, "Seccomp:") == 2.0)),
    }
}
