//! System factors, from the controller's side. Workloads run as the user, and a second agent, the
//! keeper, holds the machine's lock and does the switching as root.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::stage::{Booted, Proven};
use super::{Consent, Observer};
use crate::agent::factor::{Factor, Kind, Scope};
use crate::agent::machine::{Pending, SwitchLevels, Switched};
use crate::agent::process;
use crate::agent::{Request, SystemRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Experiment;
use crate::plan::Machine;
use crate::plan::schedule::{self, Stop};
use crate::record::results::{Record, Writer};
use crate::record::{Code, Levels, Warning};
use crate::run::target::Agent;

/// How long a lost keeper's successor gets to connect.
const RECONNECT: Duration = Duration::from_secs(30);

pub struct Switches {
    machine: Machine,
    factors: Vec<Factor>,
    /// The workloads before whose runs the caches are dropped.
    cold: Vec<String>,
    /// Whether the real machine is changed, as against guests only.
    on_machine: bool,
    keeper: Option<Agent>,
    /// This run's id, while the machine may be changed.
    claim: Option<String>,
    /// What the present stop set, and whether in a guest.
    set: Option<(SwitchLevels, bool)>,
    recorded: bool,
}

impl Switches {
    pub fn new(experiment: &Experiment) -> Self {
        let system = |factor: &&Factor| factor.kind().scope() == Scope::System;
        let cold = experiment.workloads.iter().filter_map(|spec| {
            let custom = spec.custom.as_ref()?;
            custom.drop_caches.then(|| spec.name.clone())
        });
        let cold: Vec<String> = cold.collect();
        let changes_machine = |stop: &Stop| {
            stop.guest.is_none() && (stop.system.iter().next().is_some() || !cold.is_empty())
        };
        let on_machine = schedule::stops(experiment, 0).iter().any(changes_machine);
        Self {
            machine: experiment.targets.on.clone(),
            factors: experiment.factors.iter().filter(system).cloned().collect(),
            cold,
            on_machine,
            keeper: None,
            claim: None,
            set: None,
            recorded: false,
        }
    }

    /// Whether the run changes the real machine.
    pub fn needs_consent(&self) -> bool {
        self.on_machine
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
        if self.needs_consent() {
            lines.push(format!(
                "{place}: keep a lock and an undo record in /var/lib/spectax until the end"
            ));
        }
        lines
    }

    /// Before the results file is made or reopened.
    pub fn check(&mut self, consent: Consent) -> Result<()> {
        if !self.needs_consent() {
            return Ok(());
        }
        if !consent.allow_system_changes {
            let changes = self.changes().join("\n  ");
            return Err(Error::usage(format!(
                "nothing has been changed, since this run needs your consent to:\n  {changes}"
            ))
            .hint("add --allow-system-changes, or --vm to change only a throw-away guest"));
        }
        let first_levels = self.factors.iter().filter_map(|factor| {
            let level = factor.levels.first()?;
            Some((&factor.name, level))
        });
        let setting = self.setting(&first_levels.collect());
        self.ask(SystemRequest::Check(setting))
    }

    /// Sets `stop.system` on `worker` (a guest if `stop.guest` is set), and adds what it reads back to `proven`.
    /// Returns whether the switches were a model's.
    pub fn set(
        &mut self,
        worker: &mut Booted,
        stop: &Stop,
        proven: &mut Proven,
        writer: &mut Writer,
    ) -> Result<bool> {
        let (setting, in_guest) = (self.setting(&stop.system), stop.guest.is_some());
        self.set = None;
        if self.needs_consent() && self.claim.is_none() {
            self.claim_machine(writer)?;
        }
        if in_guest && self.claim.is_some() {
            // The host's last levels must not reach into the guest's figures.
            self.ask::<Vec<String>>(RESTORE)?;
        }
        if setting.levels.iter().next().is_none() {
            return Ok(false);
        }
        let switched: Switched = if in_guest {
            call::<()>(&mut worker.agent, SystemRequest::Check(setting.clone()))?;
            call::<()>(&mut worker.agent, SystemRequest::Throwaway)?;
            call(&mut worker.agent, SystemRequest::Set(setting.clone()))?
        } else {
            self.ask(SystemRequest::Set(setting.clone()))?
        };
        self.set = Some((setting, in_guest));
        proven.host = switched.host;
        if !proven.state.is_empty() {
            proven.state.push_str("; ");
        }
        proven.state.push_str(&switched.state);
        if !switched.side_effects.is_empty() {
            let message = format!(
                "Setting {} also moved {}. The change is that of all these together.",
                stop.system,
                switched.side_effects.join(", ")
            );
            let warning = Warning::new(Code::SideEffect, message);
            proven.warnings.push(warning.of_levels(stop.system.clone()));
        }
        Ok(switched.modelled)
    }

    fn claim_machine(&mut self, writer: &mut Writer) -> Result<()> {
        let run = writer.contents().header.id.clone();
        self.ask::<()>(SystemRequest::Claim { run: run.clone() })?;
        self.claim = Some(run);
        if !std::mem::replace(&mut self.recorded, true) {
            for factor in &self.factors {
                let change = format!("switch {}", factor.name);
                writer.append(Record::Undo { change })?;
            }
        }
        Ok(())
    }

    /// After each workload, since something else may have moved a switch meanwhile.
    pub fn still_hold(&mut self, worker: &mut Agent) -> Result<()> {
        match self.set.clone() {
            None => Ok(()),
            Some((setting, true)) => call(worker, SystemRequest::Prove(setting)),
            Some((setting, false)) => self.ask(SystemRequest::Prove(setting)),
        }
    }

    pub fn drop_caches(&mut self) -> Result<()> {
        self.ask(SystemRequest::DropCaches)
    }

    /// Restores the switches and frees the lock, until the next `set`. It comes before each
    /// reboot, and is the last act of a run, also of a failed or interrupted one.
    pub fn restore(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let keeper = self.keeper.take();
        let Some(run) = self.claim.take() else {
            return Ok(());
        };
        let machine = &self.machine;
        let undone: Vec<String> = process::undisturbed(|| {
            let answers = |mut keeper: Agent| {
                let claim = SystemRequest::Claim { run: run.clone() };
                call::<()>(&mut keeper, claim).map(|()| keeper)
            };
            let mut keeper = match keeper.map(answers) {
                Some(Ok(keeper)) => keeper,
                _ => (machine.connect_with(true, Some(Instant::now() + RECONNECT)))
                    .and_then(answers)
                    .map_err(|error| self.unproven(&error))?,
            };
            call(&mut keeper, RESTORE)
        })?;
        if !self.factors.is_empty() {
            let how = match undone.is_empty() {
                true => "its agent had put every switch back".to_owned(),
                false => undone.join("; "),
            };
            observer.log(&format!("Restored {machine}, and read it back: {how}."));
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

    fn ask<T: DeserializeOwned>(&mut self, request: SystemRequest) -> Result<T> {
        let mut keeper = match self.keeper.take() {
            Some(keeper) => keeper,
            None => self.machine.connect_as_root()?,
        };
        match call(&mut keeper, request) {
            // Its late reply would pass for the next one. Let go, it restores by itself.
            Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
            answer => {
                self.keeper = Some(keeper);
                answer
            }
        }
    }
}

const RESTORE: SystemRequest = SystemRequest::Restore {
    only_switches: true,
};

fn call<T: DeserializeOwned>(agent: &mut Agent, request: SystemRequest) -> Result<T> {
    agent.call(&Request::System(request))
}
