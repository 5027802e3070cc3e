//! Timing one run of a program, from just before its exec to its exit.

use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::agent::factor::process::{Subject, Treatment};
use crate::agent::process::{Child, Spent, rusage};
use crate::error::{Context, Error, Result};
use crate::record::{Proof, Row};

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

/// Runs `command`, which comes from `process::command`, under `treatment`. Anything but a clean
/// exit in time is an error: a failed run is never a fast one.
pub fn time(command: Command, treatment: &Treatment, timeout: Option<Duration>) -> Result<Timing> {
    time_with(Child::start, command, treatment, timeout)
}

pub fn time_with(
    start: impl FnOnce(&mut Command) -> Result<Child>,
    mut command: Command,
    treatment: &Treatment,
    timeout: Option<Duration>,
) -> Result<Timing> {
    treatment.apply(&mut command)?;
    let program = PathBuf::from(command.get_program());
    let (mut stamps, stamp) = io::pipe().cannot("create a pipe")?;
    // The last hook starts the clock, so that the fork and the treatment (a filter takes a
    // millisecond to install) stay out of the timed stretch.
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
    let child = start(&mut command)?;
    let end = child.exited_at(timeout, || seconds(ClockId::Monotonic))?;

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
    let (status, usage) = reap(&child)?;
    if !status.success() {
        let name = program.file_name().unwrap_or_default().display();
        return Err(Error::failed(format!("`{name}` failed ({status})"))
            .hint("a failed run has no time worth comparing: make the command exit with 0"));
    }
    let Spent { user, system, .. } = Spent::from(&usage);
    // The set-up was nearly all kernel time, but the kernel splits time by sampling.
    let from_sys = set_up.min(system);
    Ok(Timing {
        real: end - start,
        user: (user - (set_up - from_sys)).max(0.0),
        sys: system - from_sys,
        max_rss: (usage.ru_maxrss as f64 * 1024.0).max(rss_floor(own_rss)),
        state: state?,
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

fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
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
