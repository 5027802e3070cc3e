//! All that is known of one boot of one machine.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cpu::Cpu;
use super::kernel::{Kernel, KernelSettings};
use super::{Arch, ProcessState, State, TaskState, Vulnerability, Weakness, cmdline};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostState {
    pub cpu: Cpu,
    pub kernel: Kernel,
    pub settings: KernelSettings,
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

/// Words that only one architecture's vulnerability files have.
#[rustfmt::skip]
const ARCH_WORDS: [(Arch, &[&str]); 4] = [
    (Arch::Arm64, &["CSV2", "Branch predictor hardening", "Unprivileged eBPF enabled"]),
    (Arch::Ppc64, &["RFI Flush", "ori31", "count cache", "entry/exit barrier", "Indirect branch"]),
    (Arch::S390x, &["etokens", "execute trampolines", "limited branch prediction"]),
    (Arch::X86, &["swapgs", "etpoline", "IBRS", "IBPB", "PTE Inversion", "SMT", "Load fences"]),
];
/// The files that more than x86 has something to say in.
const COMMON_FILES: &str = "meltdown spectre_v1 spectre_v2 spec_store_bypass l1tf ghostwrite";

impl HostState {
    /// This state without what could identify the machine, fit for a results file.
    pub fn public(&self) -> Self {
        let mut public = self.clone();
        public.kernel.cmdline = self.kernel.cmdline.as_deref().map(cmdline::public);
        public
    }

    /// `Other` for a copy of a machine that does not show its architecture.
    pub fn arch(&self) -> Arch {
        let shown = self.cpu.arch.or_else(|| self.arch_in_files());
        shown.unwrap_or(match self.vulnerabilities.is_empty() {
            true => Arch::native(),
            false => Arch::Other,
        })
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

    pub fn says(&self, file: &str, words: &str) -> bool {
        self.text(file).is_some_and(|text| text.contains(words))
    }

    /// A paste may lack the CPU's flags, and then the files' wording tells.
    pub fn is_guest(&self) -> bool {
        let of_host =
            |file: &String| self.says(file, "Host state") || self.says(file, "hypervisor s");
        (self.hypervisor).unwrap_or_else(|| self.vulnerabilities.keys().any(of_host))
    }

    /// The kernel's own words of its command line.
    pub fn words(&self) -> Vec<&str> {
        cmdline::split(self.kernel.cmdline.as_deref().unwrap_or_default()).0
    }

    pub fn words_with(&self, key: &str) -> impl Iterator<Item = &str> {
        let words = self.words().into_iter();
        words.filter(move |word| cmdline::key(word) == key)
    }

    /// The word that counts for most parameters.
    pub fn last_word(&self, key: &str) -> Option<&str> {
        self.words_with(key).last()
    }

    pub(super) fn arch_in_files(&self) -> Option<Arch> {
        let has = |words: &&str| self.vulnerabilities.keys().any(|f| self.says(f, words));
        let by_words = ARCH_WORDS.iter().find(|(_, words)| words.iter().any(has));
        let only_x86 = |file: &String| {
            !COMMON_FILES.split(' ').any(|common| common == file)
                && Weakness::find(file).is_some()
                && !self.not_affected(file)
        };
        let x86 = self.cpu.is_intel() || self.cpu.is_amd();
        // x86 has named SWAPGS here since before it had `tsx_async_abort`.
        let arm64 = self.text("spectre_v1") == Some("Mitigation: __user pointer sanitization")
            && self.text("tsx_async_abort").is_some()
            && self.says("spec_store_bypass", "via prctl");
        (by_words.map(|(arch, _)| *arch))
            .or((x86 || self.vulnerabilities.keys().any(only_x86)).then_some(Arch::X86))
            .or(arm64.then_some(Arch::Arm64))
    }
}
