//! All that is known of one boot of one machine.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cpu::Cpu;
use super::{Activity, Arch, ProcessState, State, TaskState, Vulnerability, cmdline};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostState {
    pub cpu: Cpu,
    pub kernel: Kernel,
    pub distribution: Option<String>,
    /// Whether an x86 CPU says that it is virtual.
    pub hypervisor: Option<bool>,
    /// Whether page-table isolation runs, which it can on a CPU that is not affected.
    pub pti_active: Option<bool>,
    /// The kernel's word: `on`, `off`, `forceoff`, `notsupported`...
    pub smt: Option<String>,
    pub thp: Option<String>,
    pub governor: Option<String>,
    /// Every file of `/sys/devices/system/cpu/vulnerabilities`, by name.
    pub vulnerabilities: BTreeMap<String, Vulnerability>,
    /// RHEL 6 and 7's run-time switches in debugfs: `pti` is the value of `pti_enabled`.
    pub rhel: BTreeMap<String, String>,
    /// What the reading process inherited, and so hands on to what it starts.
    pub process: ProcessState,
    /// A digest of the boot id: it tells boots apart and is no UUID.
    pub boot: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kernel {
    pub release: Option<String>,
    pub cmdline: Option<String>,
}

impl Kernel {
    /// RHEL 6, RHEL 7 and their rebuilds had mitigations of their own, with run-time switches.
    pub fn is_old_rhel(&self) -> bool {
        self.release.as_deref().is_some_and(|release| {
            (release.starts_with("2.6.32-") || release.starts_with("3.10.0-"))
                && release.contains(".el")
        })
    }
}

impl HostState {
    /// This state without what could identify the machine, fit for a results file.
    pub fn public(&self) -> Self {
        let mut public = self.clone();
        public.kernel.cmdline = self.kernel.cmdline.as_deref().map(cmdline::public);
        public
    }

    /// A copy of a machine may not show its architecture.
    pub fn arch(&self) -> Arch {
        self.cpu.arch.unwrap_or_else(Arch::native)
    }

    /// What a vulnerability file says of a fresh process, for a copy that has no process in it.
    pub fn implied_task_state(&self, file: &str) -> Option<TaskState> {
        TaskState::implied_by(file, self.vulnerabilities.get(file)?)
    }

    /// What a vulnerability file says, if this kernel has it.
    pub fn text(&self, file: &str) -> Option<&str> {
        Some(&self.vulnerabilities.get(file)?.text)
    }

    pub fn state(&self, file: &str) -> Option<State> {
        Some(self.vulnerabilities.get(file)?.state)
    }

    pub fn not_affected(&self, file: &str) -> bool {
        self.state(file) == Some(State::NotAffected)
    }

    /// Whether the code that mitigates this file's vulnerability runs.
    pub fn activity(&self, file: &str) -> Activity {
        let stated =
            (self.vulnerabilities.get(file)).map_or(Activity::Unknown, |v| v.activity(file));
        match (file, self.pti_active, stated) {
            ("meltdown", Some(true), _) => Activity::Running,
            ("meltdown", Some(false), _) => Activity::Idle,
            // Alone, it clears buffers on VM entry and not on the way to user mode.
            ("mmio_stale_data", _, Activity::Running)
                if self.not_affected("mds")
                    && self.activity("tsx_async_abort") == Activity::Idle =>
            {
                Activity::ForGuests
            }
            _ => stated,
        }
    }
}
