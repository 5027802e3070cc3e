//! What a machine says about itself: CPU, kernel and mitigations.

pub mod cmdline;
mod cpuinfo;
mod describe;
#[cfg(test)]
pub mod made_up;
mod process;
mod read;
mod vulnerability;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use describe::Difference;
pub use process::{ProcessState, Seccomp, TaskState};
pub use vulnerability::{Activity, State, Vulnerability, Weakness};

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
pub struct Cpu {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub microcode: Option<String>,
    pub pcid: Option<bool>,
    pub invpcid: Option<bool>,
    pub count: Option<usize>,
    pub arch: Option<Arch>,
    /// Only the flags that bear on mitigations, sorted.
    pub flags: Vec<String>,
    /// A digest of all the flags: it tells virtual CPUs of one name apart.
    pub flags_digest: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Kernel {
    pub release: Option<String>,
    pub cmdline: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    X86,
    Arm64,
    Ppc64,
    S390x,
    Riscv,
    #[serde(other)]
    Other,
}

impl Arch {
    /// That of this program, and so of every agent that it starts.
    pub fn native() -> Self {
        Self::named_in(std::env::consts::ARCH).unwrap_or(Self::Other)
    }

    /// From text that ends in an architecture's name, as many kernel releases do.
    fn named_in(text: &str) -> Option<Self> {
        const NAMES: [(Arch, &[&str]); 5] = [
            (Arch::X86, &["x86_64", "amd64", "x86", "i686"]),
            (Arch::Arm64, &["aarch64", "arm64"]),
            (Arch::Ppc64, &["powerpc64", "ppc64", "ppc64le"]),
            (Arch::S390x, &["s390x"]),
            (Arch::Riscv, &["riscv64"]),
        ];
        NAMES
            .iter()
            .find(|(_, names)| names.iter().any(|name| text.ends_with(name)))
            .map(|(arch, _)| *arch)
    }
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
}

/// FNV-1a. Digests are kept in files, and the standard library's hasher may change.
pub fn digest(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
