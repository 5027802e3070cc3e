//! An environment variable.

use std::process::Command;

use super::definition::{Assignment, ProcessFactor, SWITCH, Subject, any_text};
use crate::agent::process;
use crate::error::{Error, Result};
use crate::host::{self, Traits};

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "env.NAME",
    about: "the environment variable NAME, set to each level",
    default_levels: &[],
    traits: Traits::NONE.changes_work().inherited(),
    level: any_text,
    arrange,
    read_back,
    dropped_by: |setting, pid| lacks(pid, variable(setting), setting.level),
    how_dropped: "A wrapper such as `env -i` or `sudo` drops the variable, or a script sets it again: leave that \
        out, or have it pass the value on.",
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

/// Whether a process was started without `value` in this variable, alone or as a part of a list.
pub fn lacks(pid: u32, variable: &str, value: &str) -> bool {
    let environ = std::fs::read(format!("/proc/{pid}/environ"));
    environ.is_ok_and(|environ| is_missing(&String::from_utf8_lossy(&environ), variable, value))
}

fn is_missing(environ: &str, variable: &str, value: &str) -> bool {
    let as_list = |text: &str| format!(":{}:", text.replace([' ', ','], ":"));
    // A server that has written its title there has moved its variables, not lost them.
    let rules_out = |entry: &str| {
        let found = entry.split_once('=');
        found.is_some_and(|(name, found)| {
            name != variable || !as_list(found).contains(&as_list(value))
        })
    };
    environ.split_terminator('\0').all(rules_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_be_added_to_or_hidden_but_not_dropped_or_replaced() {
        for (environ, missing) in [
            ("A=b\0N=1\0", false),
            ("N=/shims:1\0", false),
            ("worker process\0\0\0\0", false),
            ("N=16\0", true),
            ("AN=1\0", true),
            ("", true),
        ] {
            assert_eq!(is_missing(environ, "N", "1"), missing, "{environ:?}");
        }
    }
}
