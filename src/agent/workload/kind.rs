//! What a workload declares, and what it does.

use super::{Outcome, Setting, Site, Visit, WorkloadOptions};
use crate::error::{Error, Result};
use crate::record::Method;

pub struct WorkloadKind {
    pub name: &'static str,
    pub groups: &'static [&'static str],
    /// What it exercises.
    pub about: &'static str,
    /// The mitigations that should move it.
    pub moved_by: &'static str,
    pub settings: &'static [Setting],
    /// Checks the options' values. It does no I/O.
    pub build: BuildWorkload,
}

pub type BuildWorkload = fn(&WorkloadOptions) -> Result<Box<dyn Workload>>;

pub trait Workload {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// About how long one treatment takes in a visit of this effort, unless only running it can tell.
    fn seconds(&self, effort: f64) -> Option<f64>;

    /// The `time` that suits it better than its default, where rounds take `boots` or none.
    fn suited_time(&self, _boots: bool) -> Option<&'static str> {
        None
    }

    /// For a server, how it means to measure its variants.
    fn method(&self) -> Option<Method> {
        None
    }

    /// Whether this machine has what it takes. Quick, and changes nothing.
    /// An `Unsupported` error, here or later, leaves the other workloads running.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether `measure` calls `Site::turn` before all that it times. Guests then set up at once.
    /// Otherwise the whole visit is one turn.
    fn takes_turns(&self) -> bool {
        false
    }

    /// Measures each of the visit's treatments in fresh processes, interleaved as finely as the
    /// work allows, and returns their outcomes in the visit's order. The workload lives as long
    /// as its agent, so what it sets up in the first visit serves the later ones.
    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>>;

    /// Undoes what it has set up. It is called before the agent ends, and may be called again.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// What a guest's host is to do before the visit. Its answer becomes `Visit::from_host`.
    fn job_for_host(&self, _visit: &Visit) -> Option<serde_json::Value> {
        None
    }

    /// Does that job, or one that `measure` gave through `Peers::ask` to another role's machine.
    fn assist(&mut self, _job: serde_json::Value, _site: &mut Site) -> Result<serde_json::Value> {
        Err(Error::failed("this workload runs on one machine only"))
    }
}

/// What a guest must offer a workload.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Needs {
    /// Bytes beyond what the guest itself takes.
    pub memory: u64,
    /// Bytes of scratch space.
    pub disk: u64,
}

impl Needs {
    /// Workloads take turns with memory, but keep their files.
    pub fn and(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            disk: self.disk.saturating_add(other.disk),
        }
    }
}
