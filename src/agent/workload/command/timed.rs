//! Timing one run of a program, from just before its exec to its exit.

use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::ClockId;

use crate::agent::factor::process::{Subject, Treatment};
use crate::agent::process::{self, Child, Pinned, Spent, Trace, Tracer, rusage, seconds};
use crate::error::{Context, Error, Result};
use crate::record::{Proof, Row, Transfers};

/// Times in seconds, of the program and the children that it waited for.
pub struct Timing {
    pub real: f64,
    pub user: f64,
    pub sys: f64,
    /// Bytes.
    pub max_rss: f64,
    pub state: Proof,
}

impl Timing {
    pub fn values(&self, workload: &str) -> Vec<(Row, f64)> {
        vec![
            (Row::new(workload, "real", "s").primary(), self.real),
            (Row::new(workload, "user", "s"), self.user),
            (Row::new(workload, "sys", "s"), self.sys),
            (Row::new(workload, "max-rss", "B"), self.max_rss),
        ]
    }

    pub fn used_one_cpu(&self) -> bool {
        (0.7..1.05).contains(&((self.user + self.sys) / self.real))
    }
}

/// How to run a command, beyond its treatment.
#[derive(Clone, Copy, Default)]
pub struct Launch {
    pub timeout: Option<Duration>,
    /// Where it starts. It may leave.
    pub cpu: Option<usize>,
    /// Follow each of its processes, which slows them.
    pub traced: bool,
    /// A failed run will count, so its state must be proven too.
    pub may_fail: bool,
}

/// A command that has exited, well or badly.
pub struct Exited {
    pub timing: Timing,
    pub status: ExitStatus,
    pub io: Option<Transfers>,
    pub trace: Option<Trace>,
    program: PathBuf,
    /// Dropping it ends what is left of its process group.
    _group: Child,
}

impl Exited {
    /// Anything but a clean exit is an error: a failed run is never a fast one.
    pub fn succeeded(&self) -> Result<()> {
        if self.status.success() {
            return Ok(());
        }
        let name = self.program.file_name().unwrap_or_default().display();
        Err(Error::failed(format!("`{name}` failed ({})", self.status))
            .hint("a failed run has no time worth comparing: make the command exit with 0, or add --ignore-failure if its exit code means nothing"))
    }
}

/// Runs `command`, which comes from `process::command`, under `treatment`. It must succeed in time.
pub fn time(command: Command, treatment: &Treatment, timeout: Option<Duration>) -> Result<Timing> {
    let launch = Launch {
        timeout,
        ..Launch::default()
    };
    let exited = run(command, treatment, launch)?;
    exited.succeeded().map(|()| exited.timing)
}

pub fn run(mut command: Command, treatment: &Treatment, launch: Launch) -> Result<Exited> {
    treatment.arrange(&mut command)?;
    let attach =
        |treatment: Treatment| Tracer::attach(&mut command, move |pid| treatment.dropped_by(pid));
    let tracer = launch
        .traced
        .then(|| treatment.clone())
        .map(attach)
        .transpose()?;
    let program = PathBuf::from(command.get_program());
    let (mut stamps, stamp) = io::pipe().cannot("create a pipe")?;
    // The last hook starts the clock, so that the fork and the treatment stay out of the timed stretch.
    // SAFETY: the hook makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            // The first pass writes nothing. It maps this code in, which would otherwise
            // count as the command's memory.
            for length in [0, 3] {
                let start = [
                    rusage(libc::RUSAGE_SELF).ru_maxrss as f64 * 1024.0,
                    seconds(ClockId::ProcessCPUTime),
                    seconds(ClockId::Monotonic),
                ];
                rustix::io::write(&stamp, start.map(f64::to_ne_bytes)[..length].as_flattened())?;
            }
            Ok(())
        });
    }
    let (command, child) = {
        // If the CPU has gone offline, any other will do.
        let _there = launch.cpu.map(Pinned::to);
        treatment.start(command)?
    };
    let mut trace = None;
    let follow = || trace = tracer.and_then(Tracer::finish);
    let end = child.exited_after(follow, launch.timeout, || seconds(ClockId::Monotonic))?;

    drop(command);
    let mut start = [[0; 8]; 3];
    stamps
        .read_exact(start.as_flattened_mut())
        .cannot("read when the command started")?;
    let [own_rss, set_up, start] = start.map(f64::from_ne_bytes);
    let state = treatment.prove(&Subject {
        pid: child.id(),
        program: &program,
    });
    let (reaped, io) = process::transfers_reaped(|| reap(&child));
    let (status, usage) = reaped?;
    let io = io.map(|io| Transfers {
        // The stamps were ours.
        written: io.written.saturating_sub(size_of::<[f64; 3]>() as u64),
        writes: io.writes.saturating_sub(2),
        ..io
    });
    let Spent { user, system, .. } = Spent::from(&usage);
    // The set-up was nearly all kernel time, but the kernel splits time by sampling.
    let from_sys = set_up.min(system);
    let timing = Timing {
        real: end - start,
        user: (user - (set_up - from_sys)).max(0.0),
        sys: system - from_sys,
        max_rss: (usage.ru_maxrss as f64 * 1024.0).max(rss_floor(own_rss)),
        // A program that failed may have got nowhere, and its own error tells more.
        state: state.or_else(|error| {
            if status.success() || launch.may_fail {
                Err(error)
            } else {
                Ok(Proof::default())
            }
        })?,
    };
    Ok(Exited {
        timing,
        status,
        io,
        trace,
        program,
        _group: child,
    })
}

/// The kernel's peak includes our own image before the exec, which some levels make larger. A
/// program that is smaller than that must read the same under all of them.
fn rss_floor(own_rss: f64) -> f64 {
    const TOUCHED_BY_EXEC: u64 = 512 << 10;
    static HIGHEST: AtomicU64 = AtomicU64::new(0);
    let floor = own_rss as u64 + TOUCHED_BY_EXEC;
    HIGHEST.fetch_max(floor, Ordering::Relaxed).max(floor) as f64
}

fn reap(child: &Child) -> Result<(ExitStatus, libc::rusage)> {
    let (mut status, mut usage) = (0, libc::rusage::default());
    let pid = child.id() as libc::pid_t;
    // SAFETY: both pointers are to live values of the types that the call fills.
    if unsafe { libc::wait4(pid, &raw mut status, 0, &raw mut usage) } < 0 {
        return Err(io::Error::last_os_error()).cannot("wait for the command");
    }
    Ok((ExitStatus::from_raw(status), usage))
}

/// As a shell gives it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}
