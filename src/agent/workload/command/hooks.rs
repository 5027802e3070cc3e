//! The shell lines around a command. They are not timed, and no factor applies to them.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::agent::process::{self, Capture, Child, Spared};
use crate::agent::workload::Custom;
use crate::error::{Error, Result};

/// For a cleanup line once the controller has gone, when nobody could interrupt it.
const UNATTENDED: Duration = Duration::from_secs(30);

/// Each method takes the workload with its placeholders filled.
#[derive(Default)]
pub struct Hooks {
    /// The setup line in force.
    setup: Option<String>,
    /// What it started, which a cleanup line may want to end in its own way.
    started: Option<Spared>,
    /// The cleanup lines that are still to run.
    owed: Vec<String>,
}

impl Hooks {
    /// Whether the setup line had to run. With a parameter in it, that is whenever the value
    /// changes: each level's setup may overwrite the last one's work.
    pub fn set_up(&mut self, custom: &Custom) -> Result<bool> {
        let due = custom.setup.as_ref().filter(|_| custom.setup != self.setup);
        if due.is_some() {
            let mut started = self.started.take();
            self.clean_up()?;
            let left = started.iter_mut().flat_map(Spared::members);
            for pid in left.filter_map(|pid| Pid::from_raw(pid as i32)) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
        let cleanup = custom.cleanup.clone();
        (self.owed).extend(cleanup.filter(|line| !self.owed.contains(line)));
        let Some(line) = due else {
            return Ok(false);
        };
        let ours = || process::descendants(std::process::id());
        let earlier = ours();
        run("setup", line, None)?;
        let later = ours().into_iter().filter(|pid| !earlier.contains(pid));
        (self.setup, self.started) = (Some(line.clone()), Some(Spared::new(later)));
        Ok(true)
    }

    pub fn prepare(custom: &Custom) -> Result<()> {
        let line = custom.prepare.as_deref();
        line.map_or(Ok(()), |line| run("prepare", line, None))
    }

    /// Runs every cleanup line that is owed, also once the controller has gone.
    pub fn clean_up(&mut self) -> Result<()> {
        let mut first_fault = Ok(());
        for line in std::mem::take(&mut self.owed) {
            let mut ran = run("cleanup", &line, None);
            if ran.is_err() && process::stopping() {
                ran = process::undisturbed(|| run("cleanup", &line, Some(UNATTENDED)));
            }
            first_fault = first_fault.and(ran);
        }
        (self.setup, self.started) = (None, None);
        first_fault
    }
}

fn run(hook: &str, line: &str, limit: Option<Duration>) -> Result<()> {
    let mut command = process::shell(line);
    let output = Capture::of(&mut command)?;
    let mut shell = Child::start(&mut command)?;
    let status = shell.wait(limit)?;
    if !status.success() {
        let message = format!("the {hook} line `{line}` failed ({status})");
        return Err(output.explain(Error::failed(message)));
    }
    // It may have started something that the command needs.
    shell.leave_group_running();
    Ok(())
}
