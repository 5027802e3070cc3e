use crate::agent::counters::Usage;
use crate::error::{Error, Result};
use crate::host::HostState;

/// Under this share of one CPU, a process's few calls are its housekeeping.
const IDLE: f64 = 0.005;
/// Under this many CPU seconds, a command's figures are those of starting it.
const BRIEF: f64 = 0.005;

/// What was watched, and where.
pub struct Situation<'a> {
    pub usage: &'a Usage,
    pub host: &'a HostState,
    /// Empty unless a command was watched.
    pub command: &'a [String],
    /// On the scale of `CpuShares`'s figures.
    pub limit: Option<f64>,
}

impl Situation<'_> {
    /// The CPUs that the subject's use is a share of.
    pub(super) fn scale(&self) -> f64 {
        (self.usage.program.as_ref()).map_or(self.usage.cpus as f64, |_| 1.0)
    }

    pub(super) fn refuse_idle(&self) -> Result<()> {
        let Self { usage, command, .. } = self;
        let (name, cpu) = (
            usage.program.as_deref().unwrap_or("the system"),
            usage.per_second.cpu,
        );
        if cpu < IDLE {
            let message = format!(
                "{name} was idle: it used {:.2}% of a CPU, which says nothing of its work",
                cpu * 100.0
            );
            Err(Error::usage(message)
                .hint("watch it under its real load, or for longer with --time"))
        } else if !command.is_empty() && cpu * usage.seconds < BRIEF {
            let message = format!(
                "{name} used under {} ms of CPU time, too little to count",
                BRIEF * 1e3
            );
            Err(Error::usage(message).hint("give it more work, or measure it with `spectax run`"))
        } else {
            Ok(())
        }
    }
}
