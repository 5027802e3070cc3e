//! The CPU time that a request costs, and who was the limit.

use serde::{Deserialize, Serialize};

use crate::agent::process::SystemStat;
use crate::record::Row;

/// CPU seconds of a server and its workers. Only differences mean anything.
#[derive(Debug, Clone, Copy, Default)]
pub struct CpuUse {
    /// Exact, where the others are sampled at each timer tick.
    pub total: f64,
    pub user: f64,
    pub system: f64,
    /// On the server's CPUs, whichever process it interrupted.
    pub softirq: f64,
}

/// Seconds since the boot.
pub fn softirq(cpus: &[usize]) -> f64 {
    let stat = SystemStat::read().unwrap_or_default();
    let own = stat.cpus().filter(|(cpu, _)| cpus.contains(cpu));
    own.map(|(_, times)| times.softirq).sum()
}

impl CpuUse {
    pub fn since(self, before: Self) -> Self {
        // A worker that has just ended is in nobody's account.
        let grown = |now: f64, before: f64| (now - before).max(0.0);
        Self {
            total: grown(self.total, before.total),
            user: grown(self.user, before.user),
            system: grown(self.system, before.system),
            softirq: grown(self.softirq, before.softirq),
        }
    }

    pub fn per_request(self, workload: &str, requests: f64) -> [(Row, f64); 4] {
        let row = |metric| Row::new(workload, metric, "s");
        // Ticks only divide the total. Bare counts tie from round to round, which looks like precision.
        let ticked = (self.user + self.system).max(f64::MIN_POSITIVE);
        let part = |seconds: f64| seconds / ticked * self.total / requests;
        [
            (row("cpu").primary(), self.total / requests),
            (row("user"), part(self.user)),
            (row("system"), part(self.system)),
            (row("softirq"), self.softirq / requests),
        ]
    }
}

/// One run of a client. Times are in seconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ClientRun {
    pub output: String,
    pub real: f64,
    pub cpu: f64,
    /// The share of its CPUs that it used, together with a backend that has the same ones.
    pub busy: f64,
}

impl ClientRun {
    /// Both as one.
    pub fn and(self, next: Self) -> Self {
        let real = self.real + next.real;
        Self {
            busy: (self.busy * self.real + next.busy * next.real) / real,
            output: next.output,
            cpu: self.cpu + next.cpu,
            real,
        }
    }
}
