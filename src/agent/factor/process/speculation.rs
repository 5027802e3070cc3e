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
    .inherited(),
    obstacle: |host| obstacle(host, host.process.indirect_branch, "spectre_v2"),
    arrange: |setting, command| {
        arrange(
            SpeculationFeature::IndirectBranchSpeculation,
            setting,
            command,
        )
    },
    read_back: |_, subject| read_back(subject, "SpeculationIndirectBranch"),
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

fn arrange(feature: SpeculationFeature, setting: Assignment, command: &mut Command) -> Result<()> {
    // The kernel's words describe speculation: disabling it turns the protection on.
    let control = match setting.is_on() {
        true => SpeculationFeatureControl::DISABLE,
        false => SpeculationFeatureControl::ENABLE,
    };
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
}
