//! The kernel's running totals, and reading them from `/proc`.

use std::path::Path;

use crate::agent::process::{SystemStat, field};
use crate::error::{Context, Result};

/// Times are CPU seconds. What a source does not give stays zero.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    /// All but idle and stolen time.
    pub cpu: f64,
    pub user: f64,
    pub system: f64,
    pub softirq: f64,
    pub steal: f64,
    /// The part of `user` in which guests ran.
    pub guest: f64,
    /// System calls that read or write: the only ones that `/proc` counts.
    pub transfers: f64,
    pub switches: f64,
    /// The context switches in which a thread went to sleep.
    pub waits: f64,
    pub faults: f64,
    pub interrupts: f64,
}

impl Counts {
    pub(super) fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            cpu: join(self.cpu, other.cpu),
            user: join(self.user, other.user),
            system: join(self.system, other.system),
            softirq: join(self.softirq, other.softirq),
            steal: join(self.steal, other.steal),
            guest: join(self.guest, other.guest),
            transfers: join(self.transfers, other.transfers),
            switches: join(self.switches, other.switches),
            waits: join(self.waits, other.waits),
            faults: join(self.faults, other.faults),
            interrupts: join(self.interrupts, other.interrupts),
        }
    }

    pub(super) fn plus(self, more: Self) -> Self {
        self.zip(more, |one, other| one + other)
    }

    /// A total falls when a thread takes its part with it.
    pub(super) fn beyond(self, before: Self) -> Self {
        self.zip(before, |now, before| (now - before).max(0.0))
    }

    pub(super) fn over(self, seconds: f64) -> Self {
        self.zip(self, |count, _| count / seconds.max(1e-6))
    }
}

/// What the subject does when nobody counts.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// The program's name; none for the system.
    pub program: Option<String>,
    /// How long it was watched.
    pub seconds: f64,
    /// The machine's.
    pub cpus: usize,
    pub per_second: Counts,
    /// In a second.
    pub syscalls: f64,
    /// The share by which `syscalls` may be off.
    pub doubt: f64,
    /// Why `syscalls` holds only reads and writes, and what would allow more.
    pub partial: Option<String>,
    /// Its calls come in bursts, which the windows that counted them may have missed.
    pub bursts: bool,
    /// It is a command that came to its end.
    pub ended: bool,
    /// Bytes.
    pub resident: f64,
    /// The bytes of those that it may be using: a page that never faulted was only mapped.
    pub touched: f64,
    /// It runs under a seccomp filter.
    pub filtered: bool,
}

/// The whole machine's totals.
pub struct MachineCounts {
    pub counts: Counts,
    /// Those that are online.
    pub cpus: Vec<usize>,
    /// Bytes that processes have mapped.
    pub resident: f64,
}

impl MachineCounts {
    pub fn read() -> Result<Self> {
        let stat = SystemStat::read().cannot("read /proc/stat")?;
        let memory = text("/proc/vmstat").cannot("read /proc/vmstat")?;
        let all = stat.total();
        Ok(Self {
            counts: Counts {
                cpu: all.busy(),
                user: all.user,
                system: all.system + all.irq,
                softirq: all.softirq,
                steal: all.steal,
                guest: all.guest,
                switches: stat.count("ctxt"),
                faults: field(&memory, "pgfault "),
                interrupts: stat.count("intr"),
                ..Counts::default()
            },
            cpus: stat.cpus().map(|(cpu, _)| cpu).collect(),
            resident: bytes(field(&memory, "nr_anon_pages ") + field(&memory, "nr_mapped ")),
        })
    }
}

/// A process's name may hold any bytes.
pub fn text(path: impl AsRef<Path>) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path)?).into_owned())
}

pub fn bytes(pages: f64) -> f64 {
    pages * rustix::param::page_size() as f64
}
