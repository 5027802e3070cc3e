//! The protections that the watched processes have turned on for themselves.

use super::counts::text;
use super::watched::Counted;
use crate::agent::process::{ids, with_descendants};
use crate::host::ProcessState;
use crate::host::mitigation::Bearers;

impl Counted {
    /// A command starts with this process's protections.
    pub fn bearers(&self) -> Bearers {
        let pids = match self {
            Self::Process(pid) => with_descendants(vec![*pid]),
            Self::System => ids("/proc").collect(),
            Self::Command(_) => vec![std::process::id()],
        };
        let state = |pid: &u32| {
            Some(ProcessState::parse(
                &text(format!("/proc/{pid}/status")).ok()?,
            ))
        };
        Bearers {
            processes: pids.iter().filter_map(state).collect(),
            run_guests: false,
        }
    }
}
