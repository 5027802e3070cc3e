//! What really runs on a host, where one file's text does not settle it.

use super::{Activity, Arch, HostState, Weakness, cmdline};

/// The fields of `spectre_v2` whose code runs whatever its head says.
const FIELDS: [(&str, Activity); 7] = [
    ("IBPB: always-on", Activity::Running),
    ("STIBP: always-on", Activity::Running),
    ("STIBP: forced", Activity::Running),
    ("BHI: SW loop", Activity::Running),
    ("BHI: BHI_DIS_S", Activity::Running),
    ("IBPB: conditional", Activity::OnRequest),
    ("KVM: SW loop", Activity::ForGuests),
];

const RETURNS: &str = "every function return in the kernel";

/// Who pays where the method decides: a file, words of its text, and the work. The first match counts.
#[rustfmt::skip]
const METHODS: &[(&str, &str, &str)] = &[
    ("spectre_v2", "Mitigation: IBRS", "every kernel entry and exit, and the kernel's indirect branches"),
    ("spectre_v2", "BHI: SW loop", "kernel entries by system call, VM exits, and the kernel's indirect calls (network, files)"),
    ("spectre_v2", ", BHB", "every kernel entry from user mode"),
    ("spectre_v2", "Unprivileged eBPF enabled", "every kernel entry from user mode"),
    ("retbleed", "Mitigation: IBRS", "every kernel entry and exit, and the kernel's indirect branches"),
    ("retbleed", "Mitigation: IBPB", "every kernel entry"),
    ("retbleed", "Stuffing", "every function call and return in the kernel"),
    ("spec_rstack_overflow", "on VMEXIT only", "guests' exits"),
    ("spec_rstack_overflow", "Reduced Speculation", "all code, while a guest exists"),
    ("spec_rstack_overflow", "Mitigation: IBPB", "every kernel entry"),
    ("indirect_target_selection", "Stuffing", RETURNS),
    ("tsa", "buffers: VM", "VM entries"),
    ("tsa", "user/kernel boundary", "every return from a system call or interrupt"),
    ("vmscape", "on VMEXIT", "guests' exits"),
];

impl HostState {
    /// Whether any code that mitigates this file's vulnerability runs.
    pub fn activity(&self, file: &str) -> Activity {
        match self.main_activity(file) {
            Activity::Idle if file == "spectre_v2" => (FIELDS.iter())
                .find(|(words, _)| self.says(file, words))
                .map_or(Activity::Idle, |(_, activity)| *activity),
            main => main,
        }
    }

    /// The same for the file's main method, without the fields that follow it.
    pub(super) fn main_activity(&self, file: &str) -> Activity {
        let stated =
            (self.vulnerabilities.get(file)).map_or(Activity::Unknown, |v| v.activity(file));
        match (file, self.pti_active, stated) {
            ("meltdown", Some(true), _) => Activity::Running,
            ("meltdown", Some(false), _) => Activity::Idle,
            ("meltdown", ..) if self.may_hide_kpti() => Activity::Unknown,
            // Alone, it clears buffers on VM entry and not on the way to user mode.
            ("mmio_stale_data", _, Activity::Running)
                if self.not_affected("mds")
                    && self.activity("tsx_async_abort") == Activity::Idle =>
            {
                Activity::ForGuests
            }
            ("retbleed", ..) if self.misreports_retbleed() => Activity::Idle,
            // Only a guest tries, as its host may have the microcode.
            ("tsa", ..) if self.says(file, "no microcode") && self.hypervisor != Some(true) => {
                Activity::Idle
            }
            ("spec_store_bypass", ..) if self.forces_arm64_ssbd() => Activity::Running,
            ("itlb_multihit", _, Activity::ForGuests)
                if self.settings.nx_huge_pages == Some(false) =>
            {
                Activity::Idle
            }
            _ => stated,
        }
    }

    /// The kind of work that pays while this file's mitigation runs.
    pub fn pays(&self, file: &str) -> Option<&'static str> {
        let by_method = (METHODS.iter())
            .find(|(name, words, _)| *name == file && self.says(file, words))
            .map(|(.., pays)| *pays);
        let arm64 = self.arch() == Arch::Arm64;
        Some(match (file, self.main_activity(file)) {
            ("spectre_v2", Activity::Running) if arm64 && !self.is_before_armv8_5() => {
                "every kernel entry from user mode, unless the core has ECBHB: then nothing runs, \
                 and the kernel does not say which"
            }
            ("spectre_v2", Activity::Idle) if self.activity(file).is_switchable() => {
                by_method.unwrap_or("switches between processes, and their indirect branches")
            }
            ("spec_store_bypass", Activity::OnRequest) if arm64 => {
                "the kernel's own code, and all code of a process that has SSBD on"
            }
            ("spec_store_bypass", Activity::Running) if self.arch() != Arch::Ppc64 => {
                "all code of every process"
            }
            ("mmio_stale_data", Activity::ForGuests) => "VM entries",
            _ => by_method.or(Weakness::find(file).map(|known| known.pays))?,
        })
    }

    /// 6.17.0 to 6.17.6 leave IBRS in `retbleed` when `spectre_v2`, which runs it, has none.
    pub fn misreports_retbleed(&self) -> bool {
        let head = self.text("spectre_v2").map(|text| text.split([';', ',']));
        let head = head.and_then(|mut fields| fields.next());
        self.says("retbleed", "IBRS") && head.is_some_and(|head| !head.contains("IBRS"))
    }

    /// x86's warning about unprivileged eBPF takes the place of the whole of `spectre_v2`.
    pub fn hides_fields(&self) -> bool {
        self.says("spectre_v2", "with unprivileged eBPF")
    }

    /// The file and the prctl both deny it.
    pub fn forces_arm64_ssbd(&self) -> bool {
        self.arch() == Arch::Arm64
            && self.says("spec_store_bypass", "via prctl")
            && self.last_word("ssbd").map(cmdline::value) == Some("force-on")
    }

    /// On an arm64 core that Meltdown spares, KASLR may still force PTI on, and only the log tells.
    pub fn may_hide_kpti(&self) -> bool {
        let lacks = |option| self.settings.is_built_with(option) == Some(false);
        let wanted = match self.last_word("kpti").map(cmdline::value) {
            Some(value) => cmdline::boolean(value) != Some(false),
            None => self.last_word("nokaslr").is_none() && !lacks("RANDOMIZE_BASE"),
        };
        self.arch() == Arch::Arm64
            && self.pti_active.is_none()
            && self.text("meltdown").is_some()
            && wanted
            && !lacks("UNMAP_KERNEL_AT_EL0")
    }

    /// KASLR does without it on a core with E0PD, which came with Armv8.5.
    pub fn likely_runs_kpti(&self) -> bool {
        self.may_hide_kpti() && self.is_before_armv8_5()
    }

    /// cpuinfo shows neither E0PD nor ECBHB, but every core of Armv8.5 or later has `sb`.
    fn is_before_armv8_5(&self) -> bool {
        self.cpu.flags_digest.is_some() && !self.cpu.flags.iter().any(|flag| flag == "sb")
    }

    /// A file's text, without what changes while nothing is switched: `itlb_multihit` follows
    /// whether a guest runs at that moment.
    pub fn steady_text(&self, file: &str) -> Option<&str> {
        match self.text(file)? {
            "KVM: Mitigation: Split huge pages" | "KVM: Vulnerable" => {
                Some("KVM: Mitigation: VMX disabled")
            }
            text => Some(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{booted, neoverse, skylake, with, zen2};

    #[test]
    fn retbleed_has_no_ibrs_that_spectre_v2_lacks() {
        assert_eq!(skylake().activity("retbleed"), Activity::Running);
        let off = with(skylake(), &[("spectre_v2", "Vulnerable; IBPB: disabled")]);
        assert_eq!(off.activity("retbleed"), Activity::Idle);
        assert_eq!(off.activity("spectre_v2"), Activity::Idle);
    }

    #[test]
    fn fields_run_under_a_vulnerable_head() {
        let text = "Vulnerable; IBPB: conditional; STIBP: always-on";
        let host = with(zen2(), &[("spectre_v2", text)]);
        assert_eq!(host.activity("spectre_v2"), Activity::Running);
        assert!(host.pays("spectre_v2").unwrap().contains("processes"));
    }

    #[test]
    fn tsa_without_microcode_runs_only_in_a_guest() {
        let text = "Vulnerable: Clear CPU buffers attempted, no microcode";
        let mut host = with(zen2(), &[("tsa", text)]);
        assert_eq!(host.activity("tsa"), Activity::Idle);
        host.hypervisor = Some(true);
        assert_eq!(host.activity("tsa"), Activity::Running);
    }

    #[test]
    fn who_pays_follows_the_method() {
        let pays = |file, text| with(zen2(), &[(file, text)]).pays(file).unwrap();
        let srso = "spec_rstack_overflow";
        assert_eq!(pays(srso, "Mitigation: IBPB"), "every kernel entry");
        assert_eq!(pays(srso, "Mitigation: Safe RET"), RETURNS);
        assert_eq!(
            pays(srso, "Mitigation: IBPB on VMEXIT only"),
            "guests' exits"
        );
        assert!(pays("spectre_v2", "Mitigation: IBRS").contains("kernel entry"));
        assert!(!pays("spectre_v2", "Mitigation: Retpolines").contains("entry"));
        let mut arm = neoverse();
        assert!(!arm.pays("spectre_v2").unwrap().contains("ECBHB"));
        arm.cpu.flags.push("sb".to_owned());
        assert!(arm.pays("spectre_v2").unwrap().contains("ECBHB"));
    }

    #[test]
    fn arm64_runs_what_its_files_do_not_show() {
        assert!(neoverse().likely_runs_kpti());
        for line in ["kpti=off", "nokaslr"] {
            assert!(!booted(neoverse(), line).may_hide_kpti(), "{line}");
        }
        let forced = booted(neoverse(), "ssbd=force-on");
        assert_eq!(forced.activity("spec_store_bypass"), Activity::Running);
    }

    #[test]
    fn a_guest_that_starts_changes_nothing() {
        let reads = |text| with(skylake(), &[("itlb_multihit", text)]);
        let idle = reads("KVM: Mitigation: VMX disabled");
        let busy = reads("KVM: Mitigation: Split huge pages");
        assert_eq!(idle.differences(&busy), []);
        let [mut on, mut off] = [idle.clone(), idle];
        on.settings.nx_huge_pages = Some(true);
        off.settings.nx_huge_pages = Some(false);
        assert_eq!(off.activity("itlb_multihit"), Activity::Idle);
        assert_eq!(on.differences(&off).len(), 1);
    }
}
