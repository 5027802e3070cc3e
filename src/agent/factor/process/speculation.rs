//! The two protections that a process can ask for with `prctl`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{SpeculationFeature, SpeculationFeatureControl, control_speculative_feature};

use super::definition::{Assignment, ProcessFactor, SWITCH, Subject};
use crate::error::Result;
use crate::host::{HostState, ProcessState, TaskState, Traits};

pub const SSBD: ProcessFactor = ProcessFactor {
    name: "ssbd",
    about: "Speculative Store Bypass Disable (Spectre v4), for the process alone",
    traits: Traits::protection("protection from Spectre v4 between pieces of code in one process")
        .inherited(),
    obstacle: |host| obstacle(host, host.process.store_bypass, "spec_store_bypass"),
    arrange: |setting, command| {
        arrange(SpeculationFeature::SpeculativeStoreBypass, setting, command)
    },
    read_back: |_, subject| read_back(subject, "Speculation_Store_Bypass"),
    dropped_by: |setting, pid| turned_round(setting, pid, |state| state.store_bypass),
    ..SWITCH
};

pub const INDIRECT_BRANCH: ProcessFactor = ProcessFactor {
    name: "indirect-branch",
    about: "IBPB and STIBP (Spectre v2 between processes), for the process alone",
    traits: Traits::protection(
        "protection of this process from Spectre v2 attacks by other processes",
    )
    .paid_at_switch()
    .inherited(),
    obstacle: |host| obstacle(host, host.process.indirect_branch, "spectre_v2"),
    arrange: |setting, command| {
        arrange(
            SpeculationFeature::IndirectBranchSpeculation,
            setting,
            command,
        )
    },
    read_back: |setting, subject| match subject.status("SpeculationIndirectBranch")? {
        Some(state) => Ok(state),
        None => Ok(rehearse(
            SpeculationFeature::IndirectBranchSpeculation,
            setting,
        )),
    },
    dropped_by: |setting, pid| turned_round(setting, pid, |state| state.indirect_branch),
    ..SWITCH
};

fn obstacle(host: &HostState, state: Option<TaskState>, file: &str) -> Option<&'static str> {
    Some(match state.or_else(|| host.implied_task_state(file)) {
        Some(TaskState::Off | TaskState::On) => return None,
        Some(TaskState::NotAffected) => "the kernel says that this CPU does not need it",
        Some(TaskState::Forced) => "a container or a seccomp filter has already forced it on",
        Some(TaskState::OffForAll) => {
            "it is off for every process (by a boot parameter, or the CPU lacks the control)"
        }
        Some(TaskState::OnForAll) => "it is on for every process",
        Some(TaskState::Unsupported) => "this kernel has no per-process switch for it",
        None => "the kernel does not say that a process can switch it",
    })
}

/// The kernel's words describe speculation: disabling it turns the protection on.
fn control(setting: Assignment) -> SpeculationFeatureControl {
    match setting.is_on() {
        true => SpeculationFeatureControl::DISABLE,
        false => SpeculationFeatureControl::ENABLE,
    }
}

/// Linux 5.10 has the switch, but shows it only to the task itself. So a thread that inherits what
/// the child did makes the child's call, and asks what came of it.
fn rehearse(feature: SpeculationFeature, setting: Assignment) -> String {
    let control = control(setting);
    let thread = std::thread::Builder::new().spawn(move || {
        let _ = control_speculative_feature(feature, control);
        TaskState::ask(feature)
    });
    let state = thread.ok().and_then(|thread| thread.join().ok());
    format!("{:?}", state.unwrap_or(TaskState::Unsupported))
}

fn arrange(feature: SpeculationFeature, setting: Assignment, command: &mut Command) -> Result<()> {
    let control = control(setting);
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            // Success proves nothing and a refusal shows in the state that is read back.
            let _ = control_speculative_feature(feature, control);
            Ok(())
        });
    }
    Ok(())
}

fn read_back(subject: &Subject, field: &str) -> Result<String> {
    Ok(subject
        .status(field)?
        .unwrap_or_else(|| "not reported".to_owned()))
}

/// A program may make the same `prctl` for itself.
fn turned_round(
    setting: Assignment,
    pid: u32,
    which: fn(ProcessState) -> Option<TaskState>,
) -> bool {
    let state = |pid: u32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        which(ProcessState::parse(&String::from_utf8_lossy(&status)))
    };
    match state(pid) {
        Some(TaskState::Off) => setting.is_on(),
        Some(TaskState::On) => !setting.is_on(),
        Some(TaskState::Forced) => {
            !setting.is_on() && state(std::process::id()) != Some(TaskState::Forced)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::made_up;

    #[test]
    fn a_container_that_forced_ssbd_on_outranks_sysfs() {
        let mut host = made_up::skylake();
        assert_eq!((SSBD.obstacle)(&host), None);
        host.process = ProcessState::parse(
            "Pid:\t7\nSeccomp:\t2\nSpeculation_Store_Bypass:\tthread force mitigated\n",
        );
        assert!((SSBD.obstacle)(&host).unwrap().contains("container"));
        assert_eq!((INDIRECT_BRANCH.obstacle)(&host), None);
        assert_eq!((super::super::seccomp::FACTOR.obstacle)(&host), None);
    }

    #[test]
    fn a_rehearsal_shows_the_switch_where_there_is_one_and_leaves_us_alone() {
        let feature = SpeculationFeature::IndirectBranchSpeculation;
        let (before, factor) = (TaskState::ask(feature), "indirect-branch");
        let [off, on] = ["off", "on"].map(|level| rehearse(feature, Assignment { factor, level }));
        assert_eq!(off != on, matches!(before, TaskState::Off | TaskState::On));
        assert_eq!(TaskState::ask(feature), before);
    }
}
