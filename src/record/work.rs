//! Signs of what a user's program did in a round, beside how long it took. They hold counts and
//! programs' bare names, never output, arguments or addresses.

use serde::{Deserialize, Serialize};

/// What one workload did under one variant in one round. Amounts are for one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// The exit code, or 128 and the signal.
    #[serde(skip_serializing_if = "is_default")]
    pub exit: i32,
    /// Not every kernel counts them.
    #[serde(skip_serializing_if = "is_default")]
    pub io: Option<Transfers>,
    #[serde(skip_serializing_if = "is_default")]
    pub stderr: Printed,
    /// Known where it was read for metrics, and in an audit.
    #[serde(skip_serializing_if = "is_default")]
    pub stdout: Option<Printed>,
    /// A child that went on working after the command had returned.
    #[serde(skip_serializing_if = "is_default")]
    pub left_running: Option<String>,
    /// Known in an audit.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_children: Option<Vec<FailedChild>>,
    /// The CPU time of the processes in which a factor did not hold.
    #[serde(skip_serializing_if = "is_default")]
    pub missed: Vec<Missed>,
    /// A server outside the run, with its share of all CPU time.
    #[serde(skip_serializing_if = "is_default")]
    pub served_by: Option<Outside>,
    /// The same, with the share of an audit that was spent waiting for it.
    #[serde(skip_serializing_if = "is_default")]
    pub waited_for: Option<Outside>,
}

impl Work {
    /// With the signs that only an audit gives.
    pub fn with_audit(self, audit: Self) -> Self {
        Self {
            stdout: self.stdout.or(audit.stdout),
            failed_children: audit.failed_children,
            missed: audit.missed,
            waited_for: audit.waited_for,
            ..self
        }
    }
}

/// Bytes and calls of `read`, `write` and their kin, on any kind of file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfers {
    pub read: u64,
    pub written: u64,
    pub reads: u64,
    pub writes: u64,
}

/// What came out of one stream.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Printed {
    pub bytes: u64,
    /// Lines that read as an error.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: u32,
    /// What made the last of them read so: one of spectax's own fixed list.
    #[serde(skip_serializing_if = "is_default")]
    pub phrase: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedChild {
    pub program: String,
    /// The exit code, or 128 and the signal.
    pub exit: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Missed {
    pub factor: String,
    /// The busiest of those processes.
    pub program: String,
    pub share: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outside {
    /// Unknown on another machine, or where it is hidden from this user.
    pub program: Option<String>,
    /// How it was reached, such as `a Unix socket`.
    pub channel: String,
    pub share: f32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
