use crate::agent::counters::Usage;
use crate::host::HostState;

/// What was watched, and where.
pub struct Situation<'a> {
    pub usage: &'a Usage,
    pub host: &'a HostState,
    /// Empty unless a command was watched.
    pub command: &'a [String],
    /// On the scale of `CpuShares`'s figures.
    pub limit: Option<f64>,
}
