//! The protections that a process can switch for itself.

use rustix::process::{SpeculationFeature, speculative_feature_state};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{State, Vulnerability};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProcessState {
    /// Protection against speculative store bypass (SSBD).
    pub store_bypass: Option<TaskState>,
    /// Protection of indirect branches (IBPB and STIBP).
    pub indirect_branch: Option<TaskState>,
    pub seccomp: Option<Seccomp>,
}

/// A protection's state in one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    NotAffected,
    /// Off, and the process may turn it on.
    Off,
    /// On, and the process may turn it off.
    On,
    /// On for good in this process, as a container or a seccomp filter may leave it.
    Forced,
    OffForAll,
    OnForAll,
    #[serde(other)]
    Unsupported,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Seccomp {
    Off,
    /// A filter is in place already.
    Filtered,
    #[serde(other)]
    Unsupported,
}

/// What `prctl` returns, and how `/proc/PID/status` words it for each of the two protections.
#[rustfmt::skip]
const TASK_STATES: [(u32, [&str; 2], TaskState); 6] = [
    (0, ["not vulnerable", "not affected"], TaskState::NotAffected),
    (2, ["vulnerable", "always enabled"], TaskState::OffForAll),
    (3, ["thread vulnerable", "conditional enabled"], TaskState::Off),
    (4, ["globally mitigated", "always disabled"], TaskState::OnForAll),
    (5, ["thread mitigated", "conditional disabled"], TaskState::On),
    (9, ["thread force mitigated", "conditional force disabled"], TaskState::Forced),
];

#[rustfmt::skip]
const IMPLIED: [(&str, &str, TaskState); 7] = [
    ("spec_store_bypass", "via prctl", TaskState::Off),
    ("spec_store_bypass", "Mitigation", TaskState::OnForAll),
    ("spec_store_bypass", "Vulnerable", TaskState::OffForAll),
    ("spectre_v2", "IBPB: conditional", TaskState::Off),
    ("spectre_v2", "STIBP: conditional", TaskState::Off),
    ("spectre_v2", "IBPB: always-on", TaskState::OnForAll),
    ("spectre_v2", "IBPB: disabled", TaskState::OffForAll),
];

impl ProcessState {
    pub fn parse(status: &str) -> Self {
        let field = |key: &str| {
            status
                .lines()
                .find_map(|line| Some(line.strip_prefix(key)?.trim()))
        };
        let state = |words| TaskState::find(|(_, known, _)| known.contains(&words));
        Self {
            store_bypass: field("Speculation_Store_Bypass:").map(state),
            indirect_branch: field("SpeculationIndirectBranch:").map(state),
            seccomp: match field("Seccomp:") {
                Some("0") => Some(Seccomp::Off),
                Some(_) => Some(Seccomp::Filtered),
                None => field("Pid:").map(|_| Seccomp::Unsupported),
            },
        }
    }

    /// Kernels had the `prctl` for years before they had its line in the status file.
    pub(super) fn ask_kernel(&mut self) {
        self.store_bypass = Some(TaskState::ask(SpeculationFeature::SpeculativeStoreBypass));
        self.indirect_branch = Some(TaskState::ask(
            SpeculationFeature::IndirectBranchSpeculation,
        ));
    }
}

impl TaskState {
    /// The state of the calling thread.
    pub fn ask(feature: SpeculationFeature) -> Self {
        let state = speculative_feature_state(feature).ok().flatten();
        Self::find(|(bits, ..)| Some(*bits) == state.map(|state| state.bits()))
    }

    fn find(is_it: impl Fn(&(u32, [&str; 2], Self)) -> bool) -> Self {
        let found = TASK_STATES.into_iter().find(is_it);
        found.map_or(Self::Unsupported, |(.., state)| state)
    }

    /// What a vulnerability file implies for a fresh process.
    pub(super) fn implied_by(file: &str, found: &Vulnerability) -> Option<Self> {
        if found.state == State::NotAffected {
            return Some(Self::NotAffected);
        }
        IMPLIED
            .iter()
            .find(|(name, words, _)| *name == file && found.text.contains(words))
            .map(|(.., state)| *state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prctl_and_the_status_file_agree_on_this_machine() {
        let status = ProcessState::parse(&std::fs::read_to_string("/proc/self/status").unwrap());
        let mut asked = status.clone();
        asked.ask_kernel();
        let said = status.store_bypass.unwrap_or(TaskState::Unsupported);
        assert_eq!(asked.store_bypass, Some(said));
    }
}
