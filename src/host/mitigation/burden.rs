//! Where the cost of a host's running mitigations falls: in the kernel, after it, or in user code.

use super::table::for_file;
use crate::host::{Activity, Arch, HostState, ProcessState, TaskState};

/// A mitigation's instructions that need no privilege, so that a program can time them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sequence {
    /// VERW, on each return to user mode.
    ClearBuffers,
    /// On each system call.
    ClearHistory,
    Retpoline,
    SafeReturn,
}

/// A mitigation whose cost shows in no count and in no kernel time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unbounded {
    pub name: &'static str,
    /// Its usual name, and what it slows.
    pub about: &'static str,
    /// It can slow any program by more than a few percent.
    pub is_broad: bool,
}

/// Who runs under the mitigations.
#[derive(Debug, Default)]
pub struct Bearers {
    pub processes: Vec<ProcessState>,
    pub run_guests: bool,
}

#[derive(Debug)]
pub struct Burden {
    /// Those that a boot could turn off, by their factors' names.
    pub running: Vec<String>,
    /// The kernel does not say what runs, so anything may.
    pub is_unknown: bool,
    pub sequences: Vec<Sequence>,
    /// Page tables are switched at each entry, which may empty the TLB.
    pub isolates: bool,
    /// The branch predictor is emptied at each entry.
    pub forgets_at_entry: bool,
    /// It is emptied at each switch to another process.
    pub forgets_at_switch: bool,
    pub unbounded: Vec<Unbounded>,
}

const CLEARING: [&str; 5] = [
    "mds",
    "tsx_async_abort",
    "mmio_stale_data",
    "reg_file_data_sampling",
    "tsa",
];

impl Burden {
    pub fn of(host: &HostState, bearers: &Bearers) -> Self {
        let asked = |state: fn(&ProcessState) -> Option<TaskState>| {
            let is_on = |state| matches!(state, TaskState::On | TaskState::Forced);
            bearers.processes.iter().filter_map(state).any(is_on)
        };
        let guards_branches = asked(|process| process.indirect_branch);
        let runs = |file: &str| match host.activity(file) {
            Activity::Running => true,
            Activity::OnRequest if file == "spectre_v2" => guards_branches,
            Activity::OnRequest => {
                asked(|process| process.store_bypass) || host.arch() == Arch::Arm64
            }
            Activity::ForGuests => bearers.run_guests,
            _ => file == "meltdown" && host.may_hide_kpti(),
        };
        let runs_with = |file, words| runs(file) && host.says(file, words);
        let v2 = |words| host.says("spectre_v2", words);
        let method = host
            .text("spectre_v2")
            .and_then(|text| text.split([';', ',']).next());
        let method = method.unwrap_or_default();
        let srso = "spec_rstack_overflow";
        let for_all = |file: &str| host.activity(file) == Activity::Running;
        let is_unknown = host.vulnerabilities.is_empty();

        #[rustfmt::skip]
        let sequences = [
            (Sequence::ClearBuffers, CLEARING.into_iter().any(for_all)),
            (Sequence::ClearHistory, v2("BHI: SW loop")),
            // "AMD retpoline" was an LFENCE.
            (Sequence::Retpoline, method.contains("etpoline") && !method.contains("AMD")),
            (Sequence::SafeReturn, runs_with(srso, "afe RET")),
        ];
        let ssbd = for_all("spec_store_bypass") && host.arch() != Arch::Ppc64;
        let stibp = v2("STIBP: always-on") || v2("STIBP: forced");
        let for_guests = |file: &String| host.activity(file) == Activity::ForGuests;
        #[rustfmt::skip]
        let unbounded = [
            ("ssbd", "SSBD (all code)", true, ssbd || asked(|process| process.store_bypass)),
            ("stibp", "STIBP (indirect branches)", true, stibp || (guards_branches && v2("STIBP: conditional"))),
            ("guests", "the flushes around guests (the guests' code)", true, bearers.run_guests && host.vulnerabilities.keys().any(for_guests)),
            ("gds", "the Downfall microcode (gather instructions)", false, runs("gather_data_sampling")),
            ("srbds", "the SRBDS microcode (RDRAND and RDSEED)", false, runs("srbds")),
            // AMD's form of it is off in user mode.
            ("eibrs", "enhanced IBRS (indirect branches)", false, (method.contains("Enhanced") || method.contains("eIBRS")) && !host.cpu.is_amd()),
            ("bhi_dis_s", "BHI_DIS_S (indirect branches)", false, v2("BHI: BHI_DIS_S")),
        ];
        let name = |file: &String| for_file(file, host).map_or(file.clone(), |it| it.name.into());
        Self {
            running: (host.vulnerabilities.keys().filter(|file| runs(file)))
                .map(name)
                .collect(),
            is_unknown,
            sequences: (sequences.into_iter())
                .filter_map(|(sequence, runs)| runs.then_some(sequence))
                .collect(),
            isolates: runs("meltdown") || is_unknown,
            forgets_at_entry: runs_with("retbleed", "IBPB")
                || (for_all(srso) && host.says(srso, "IBPB"))
                // Older CPUs empty it when IBRS is written, and so does arm64's firmware.
                || method.ends_with(": IBRS")
                || v2("Branch predictor hardening"),
            forgets_at_switch: v2("IBPB: always-on") || guards_branches,
            unbounded: (unbounded.into_iter().filter(|(.., runs)| *runs))
                .map(|(name, about, is_broad, _)| Unbounded {
                    name,
                    about,
                    is_broad,
                })
                .collect(),
        }
    }

    pub fn is_none(&self) -> bool {
        self.running.is_empty() && !self.is_unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up::{neoverse, skylake, with, zen2};

    fn unbounded(host: &HostState, bearers: &Bearers) -> Vec<&'static str> {
        let all = Burden::of(host, bearers).unbounded;
        all.iter().map(|one| one.name).collect()
    }

    #[test]
    fn only_what_runs_is_replayed() {
        let replayed = |host| Burden::of(&host, &Bearers::default()).sequences;
        assert_eq!(replayed(skylake()), [Sequence::ClearBuffers]);
        assert_eq!(
            replayed(zen2()),
            [Sequence::Retpoline, Sequence::SafeReturn]
        );
        let others = [
            ("spectre_v2", "Mitigation: LFENCE; BHI: Retpoline"),
            ("spec_rstack_overflow", "Vulnerable: Microcode, no safe RET"),
        ];
        assert_eq!(replayed(with(zen2(), &others)), []);
        assert_eq!(replayed(neoverse()), []);
    }

    #[test]
    fn what_slows_user_code_is_named_for_those_who_bear_it() {
        let sandboxed = Bearers {
            processes: vec![ProcessState {
                store_bypass: Some(TaskState::Forced),
                indirect_branch: Some(TaskState::On),
                seccomp: None,
            }],
            run_guests: true,
        };
        let plain = Bearers::default();
        assert!(unbounded(&skylake(), &plain).is_empty());
        assert_eq!(
            unbounded(&skylake(), &sandboxed),
            ["ssbd", "stibp", "guests"]
        );
        assert_eq!(unbounded(&zen2(), &plain), ["stibp"]);
        let patched = with(
            skylake(),
            &[("gather_data_sampling", "Mitigation: Microcode")],
        );
        assert_eq!(unbounded(&patched, &plain), ["gds"]);
    }

    #[test]
    fn what_the_table_does_not_know_is_taken_to_run() {
        let of = |host| Burden::of(&host, &Bearers::default());
        assert!(!of(HostState::default()).is_none());
        let new = with(HostState::default(), &[("new", "Mitigation: Something")]);
        assert_eq!(of(new).running, ["new"]);
        assert!(of(neoverse()).isolates);
    }
}
