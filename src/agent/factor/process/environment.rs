//! An environment variable.

use std::process::Command;

use super::definition::{Assignment, ProcessFactor, SWITCH, Subject, any_text};
use crate::agent::process;
use crate::error::{Error, Result};
use crate::host;

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "env.NAME",
    about: "the environment variable NAME, set to each level",
    default_levels: &[],
    level: any_text,
    arrange,
    read_back,
    ..SWITCH
};

fn variable(setting: Assignment<'_>) -> &str {
    setting
        .factor
        .strip_prefix("env.")
        .unwrap_or(setting.factor)
}

fn arrange(setting: Assignment, command: &mut Command) -> Result<()> {
    command.env(variable(setting), setting.level);
    Ok(())
}

fn read_back(setting: Assignment, subject: &Subject) -> Result<String> {
    let entry = format!("{}={}", variable(setting), setting.level);
    let holds = |environ: &[u8]| {
        environ
            .split(|byte| *byte == 0)
            .any(|found| found == entry.as_bytes())
    };
    if !holds(&std::fs::read(format!("/proc/{}/environ", subject.pid)).unwrap_or_default()) {
        // An exited process has no environment left, and servers write their title over theirs.
        let mut stand_in = process::command(process::find("cat", "coreutils")?);
        arrange(setting, stand_in.arg("/proc/self/environ"))?;
        if !holds(process::run(&mut stand_in, None)?.as_bytes()) {
            return Err(Error::failed(format!(
                "{} did not reach the program's environment",
                variable(setting)
            )));
        }
    }
    // The state goes into the results file, which must not give a value away.
    Ok(format!("value {:08x}", host::digest(setting.level)))
}
