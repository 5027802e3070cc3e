//! The shell lines around a command. They are not timed, and no factor applies to them.

use crate::agent::process::{self, Capture, Child};
use crate::agent::workload::Custom;
use crate::error::{Error, Result};

pub struct Hooks {
    /// Until it has run.
    setup: Option<String>,
    prepare: Option<String>,
}

impl Hooks {
    pub fn new(custom: &Custom) -> Self {
        Self {
            setup: custom.setup.clone(),
            prepare: custom.prepare.clone(),
        }
    }

    pub fn before_run(&mut self) -> Result<()> {
        if let Some(line) = self.setup.take() {
            run("setup", &line)?;
        }
        self.prepare
            .as_deref()
            .map_or(Ok(()), |line| run("prepare", line))
    }
}

fn run(hook: &str, line: &str) -> Result<()> {
    let mut command = process::shell(line);
    let output = Capture::of(&mut command)?;
    let mut shell = Child::start(&mut command)?;
    let status = shell.wait(None)?;
    if !status.success() {
        let message = format!("the {hook} line `{line}` failed ({status})");
        return Err(output.explain(Error::failed(message)));
    }
    // It may have started something that the command needs.
    shell.leave_group_running();
    Ok(())
}
