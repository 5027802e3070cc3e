//! How a workload of timed loops is declared.

use super::Started;
use crate::agent::workload::kind::{BuildWorkload, Needs, WorkloadKind};
use crate::record::Row;

/// A workload. One worker runs its loops, one after the other.
pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    pub moved_by: &'static str,
    pub loops: &'static [Loop],
    pub groups: &'static [&'static str],
    /// Of one worker.
    pub needs: Needs,
    /// Seconds that a worker spends outside the slices, where that is more than a millisecond.
    pub set_up: f64,
}

impl Suite {
    /// A member of `micro` that needs next to nothing.
    pub const fn new(name: &'static str, moved_by: &'static str, loops: &'static [Loop]) -> Self {
        Self {
            name,
            about: "",
            moved_by,
            loops,
            groups: &["micro"],
            needs: Needs {
                memory: 4 << 20,
                disk: 0,
            },
            set_up: 0.0,
        }
    }

    pub const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub const fn quick(mut self) -> Self {
        self.groups = &["quick", "micro"];
        self
    }

    pub const fn memory(mut self, bytes: usize) -> Self {
        self.needs.memory += bytes as u64;
        self
    }

    /// Files stay in the page cache, so they take memory too.
    pub const fn disk(mut self, bytes: usize) -> Self {
        self.needs.disk += bytes as u64;
        self.memory(bytes)
    }

    pub const fn set_up(self, set_up: f64) -> Self {
        Self { set_up, ..self }
    }

    pub const fn kind(&self, build: BuildWorkload) -> WorkloadKind {
        WorkloadKind {
            name: self.name,
            groups: self.groups,
            about: self.about,
            moved_by: self.moved_by,
            settings: &[],
            build,
        }
    }
}

/// One metric.
pub struct Loop {
    pub metric: &'static str,
    /// Sets up, in the worker, whose current folder is its own.
    pub start: fn() -> Started,
    unit: &'static str,
    /// For a rate, how much of the unit one operation is.
    amount: Option<f64>,
    control: bool,
}

impl Loop {
    /// The time of one operation, as the metric `time`.
    pub const fn time(start: fn() -> Started) -> Self {
        Self::named("time", start)
    }

    /// The time of one operation.
    pub const fn named(metric: &'static str, start: fn() -> Started) -> Self {
        Self {
            metric,
            start,
            unit: "s",
            amount: None,
            control: false,
        }
    }

    pub const fn rate(metric: &'static str, start: fn() -> Started) -> Self {
        Self {
            unit: "1/s",
            ..Self::throughput(metric, 1, start)
        }
    }

    pub const fn throughput(metric: &'static str, bytes: usize, start: fn() -> Started) -> Self {
        Self {
            unit: "B/s",
            amount: Some(bytes as f64),
            ..Self::named(metric, start)
        }
    }

    /// Only for a loop that keeps to registers.
    pub const fn control(start: fn() -> Started) -> Self {
        Self {
            control: true,
            ..Self::time(start)
        }
    }

    /// Its row and value, when one operation took `seconds`.
    pub fn value(&self, workload: &str, seconds: f64) -> (Row, f64) {
        let row = Row {
            control: self.control,
            ..Row::new(workload, self.metric, self.unit).primary()
        };
        (row, self.amount.map_or(seconds, |amount| amount / seconds))
    }
}
