//! System factors, from the controller's side. Workloads run as the user, and a second agent, the
//! keeper, holds the machine's lock and does the switching as root.

use std::time::Duration;

use super::agent::Agent;
use super::controller::Controller;
use super::ended::{Ended, Flow};
use super::recorder::Proven;
use super::saved::RunFiles;
use crate::agent::factor::{Factor, Kind, Scope};
use crate::agent::machine::{Pending, SwitchLevels};
use crate::agent::protocol::*;
use crate::error::Error;
use crate::plan::schedule::{self, Batch};
use crate::plan::{Experiment, Machine};
use crate::record::results::Record;
use crate::record::{Code, Levels, Warning};

/// How long a lost keeper's successor gets to connect.
const RECONNECT: Duration = Duration::from_secs(30);

pub struct Switches {
    controller: Controller,
    machine: Machine,
    factors: Vec<Factor>,
    /// The workloads before whose runs the caches are dropped.
    cold: Vec<String>,
    /// Whether the real machine is changed, as against guests only.
    pub on_machine: bool,
    keeper: Option<Agent>,
    /// This run's id, while the machine may be changed.
    claim: Option<String>,
    /// What the present batch set, and whether in a guest.
    set: Option<(SwitchLevels, bool)>,
    recorded: bool,
}

impl Switches {
    pub fn new(experiment: &Experiment, controller: &Controller) -> Self {
        let system = |factor: &&Factor| factor.kind().scope() == Scope::System;
        Self {
            controller: controller.clone(),
            machine: experiment.targets.on.clone(),
            factors: experiment.factors.iter().filter(system).cloned().collect(),
            cold: experiment.cold().map(|spec| spec.name.clone()).collect(),
            on_machine: schedule::switches_machine(experiment),
            keeper: None,
            claim: None,
            set: None,
            recorded: false,
        }
    }

    /// What `--dry-run` lists.
    pub fn changes(&self) -> Vec<String> {
        let place = match self.on_machine {
            true => format!("on {}, as root", self.machine),
            false => "in the guest".to_owned(),
        };
        let switch = |factor: &Factor| {
            let (name, levels) = (&factor.name, factor.levels.join(", "));
            let means = match (factor.kind(), &factor.own) {
                (_, Some(own)) => format!("running `{}`, and `{}` to check", own.set, own.get),
                (Kind::System(system), _) => format!("writing to {}", system.file),
                _ => return None,
            };
            Some(format!(
                "{place}: switch {name} between {levels} by {means}; then put it back"
            ))
        };
        let drop = |name| format!("{place}: drop the kernel's caches before each run of {name}");
        let mut lines: Vec<String> = self.factors.iter().filter_map(switch).collect();
        lines.extend(self.cold.iter().map(drop));
        if self.on_machine {
            lines.push(format!(
                "{place}: keep a lock and an undo record in /var/lib/spectax until the end"
            ));
        }
        lines
    }

    /// Before the results file is made or reopened.
    pub fn check(&mut self) -> Flow<()> {
        if !self.on_machine {
            return Ok(());
        }
        if !self.controller.consent.allow_system_changes {
            let changes = self.changes().join("\n  ");
            return Err(Error::usage(format!(
                "nothing has been changed, since this run needs your consent to:\n  {changes}"
            ))
            .hint("add --allow-system-changes, or --vm to change only a throw-away guest")
            .into());
        }
        let first = |factor: &Factor| Some((factor.name.clone(), factor.levels.first()?.clone()));
        let switches = self.setting(&self.factors.iter().filter_map(first).collect());
        self.ask(CheckSwitches { switches })
    }

    /// Sets `batch.system` on `worker` (a guest if `batch.guest` is set), and adds what it reads back to `proven`.
    /// Returns whether the switches were a model's.
    pub fn set(
        &mut self,
        worker: &mut Agent,
        batch: &Batch,
        proven: &mut Proven,
        files: &mut RunFiles,
    ) -> Flow<bool> {
        let (setting, in_guest) = (self.setting(&batch.system), batch.guest.is_some());
        self.set = None;
        if self.on_machine && self.claim.is_none() {
            self.claim_machine(files)?;
        }
        if in_guest && self.claim.is_some() {
            // The host's last levels must not reach into the guest's figures.
            self.ask(RESTORE)?;
        }
        if setting.levels.iter().next().is_none() {
            return Ok(false);
        }
        let switches = setting.clone();
        let switched = if in_guest {
            worker.call(CheckSwitches {
                switches: setting.clone(),
            })?;
            worker.call(Throwaway {})?;
            worker.call(SetSwitches { switches })?
        } else {
            self.ask(SetSwitches { switches })?
        };
        self.set = Some((setting, in_guest));
        proven.host = switched.host;
        proven.states.push(switched.state);
        if !switched.side_effects.is_empty() {
            let message = format!(
                "Setting {} also moved {}. The change is that of all these together.",
                batch.system,
                switched.side_effects.join(", ")
            );
            let warning = Warning::new(Code::SideEffect, message);
            proven
                .warnings
                .push(warning.of_levels(batch.system.clone()));
        }
        Ok(switched.modelled)
    }

    fn claim_machine(&mut self, files: &mut RunFiles) -> Flow<()> {
        let run = files.saved.id.clone();
        self.ask(Claim { run: run.clone() })?;
        self.claim = Some(run);
        if !std::mem::replace(&mut self.recorded, true) {
            for factor in &self.factors {
                let change = format!("switch {}", factor.name);
                files.record(Record::Undo { change })?;
            }
        }
        Ok(())
    }

    /// After each workload, since something else may have moved a switch meanwhile.
    pub fn still_hold(&mut self, worker: &mut Agent) -> Flow<()> {
        match self.set.clone() {
            None => Ok(()),
            Some((switches, true)) => worker.call(ProveSwitches { switches }),
            Some((switches, false)) => self.ask(ProveSwitches { switches }),
        }
    }

    pub fn drop_caches(&mut self) -> Flow<()> {
        self.ask(DropCaches {})
    }

    /// Restores the switches and frees the lock, until the next `set`. It comes before each
    /// reboot, and is the last act of a run, also of a failed or interrupted one.
    pub fn restore(&mut self) -> Flow<()> {
        let keeper = self.keeper.take();
        let Some(run) = self.claim.take() else {
            return Ok(());
        };
        let machine = &self.machine;
        let undone = self.controller.cancel.shielded(|| {
            let answers =
                |mut keeper: Agent| keeper.call(Claim { run: run.clone() }).map(|()| keeper);
            let mut keeper = match keeper.map(answers) {
                Some(Ok(keeper)) => keeper,
                _ => (self.controller.connect_as_root(machine, Some(RECONNECT)))
                    .and_then(answers)
                    .map_err(|ended| ended.explained(|error| self.unproven(&error)))?,
            };
            keeper.call(RESTORE)
        })?;
        if !self.factors.is_empty() {
            let how = match undone.is_empty() {
                true => "its agent had put every switch back".to_owned(),
                false => undone.join("; "),
            };
            self.controller
                .notice(format!("Restored {machine}, and read it back: {how}."));
        }
        Ok(())
    }

    fn unproven(&self, cause: &Error) -> Error {
        let switches = Pending {
            needs_switching: true,
            ..Pending::default()
        };
        Error::failed(format!(
            "{} may be still changed. Its agent puts the switches back by itself when the connection ends or falls silent, but that could not be checked: {cause}",
            self.machine
        ))
        .hint(format!(
            "once it can be reached, `{}` checks it and finishes the job",
            self.machine.restore_command(&switches)
        ))
    }

    fn setting(&self, levels: &Levels) -> SwitchLevels {
        let own = self.factors.iter().filter_map(|factor| factor.own.clone());
        SwitchLevels {
            levels: levels.clone(),
            own: own.collect(),
        }
    }

    fn ask<C: Call>(&mut self, call: C) -> Flow<C::Answer> {
        let mut keeper = match self.keeper.take() {
            Some(keeper) => keeper,
            None => self.controller.connect_as_root(&self.machine, None)?,
        };
        let answer = keeper.call(call);
        // Its late reply would pass for the next one. Let go, it restores by itself.
        self.keeper = (!matches!(answer, Err(Ended::Interrupted))).then_some(keeper);
        answer
    }
}

const RESTORE: Restore = Restore {
    only_switches: true,
};
