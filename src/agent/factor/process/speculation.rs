//! The two protections that a process can ask for with `prctl`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{SpeculationFeature, SpeculationFeatureControl, control_speculative_feature};

use super::{Assignment, ProcessFactor, Subject, off_or_on};
use crate::error::Result;

pub const SSBD: ProcessFactor = ProcessFactor {
    name: "ssbd",
    about: "Speculative Store Bypass Disable (Spectre v4), for the process alone",
    default_levels: &["off", "on"],
    gives_up: Some("protection from Spectre v4 between pieces of code in one process"),
    level: off_or_on,
    arrange: |setting, command| {
        arrange(SpeculationFeature::SpeculativeStoreBypass, setting, command)
    },
    read_back: |_, subject| read_back(subject, "Speculation_Store_Bypass"),
};

pub const INDIRECT_BRANCH: ProcessFactor = ProcessFactor {
    name: "indirect-branch",
    about: "IBPB and STIBP (Spectre v2 between processes), for the process alone",
    default_levels: &["off", "on"],
    gives_up: Some("protection of this process from Spectre v2 attacks by other processes"),
    level: off_or_on,
    arrange: |setting, command| {
        arrange(
            SpeculationFeature::IndirectBranchSpeculation,
            setting,
            command,
        )
    },
    read_back: |_, subject| read_back(subject, "SpeculationIndirectBranch"),
};

fn arrange(feature: SpeculationFeature, setting: Assignment, command: &mut Command) -> Result<()> {
    // The kernel's words describe speculation: disabling it turns the protection on.
    let control = match setting.level {
        "on" => SpeculationFeatureControl::DISABLE,
        _ => SpeculationFeatureControl::ENABLE,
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
