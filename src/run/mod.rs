//! The controller. A run works out what to do next from its files alone, because a reboot of the
//! local machine ends the process.

mod agent;
mod controller;
mod effect;
mod ended;
mod environment;
mod guest_caveats;
mod guest_clock;
mod guests;
mod hangs;
mod kernels;
mod machines;
#[cfg(test)]
mod model;
mod others;
mod reboots;
mod recorder;
pub mod restore;
mod rounds;
mod saved;
mod search;
mod switches;
mod target;
#[cfg(test)]
mod tests;
mod visit;

use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

pub use controller::{Consent, Controller, Event};
pub use effect::check_study;
pub use ended::{Cancel, Ended, Flow};

use crate::agent::machine::Root;
use crate::error::Result;
use crate::host::HostState;
use crate::plan::schedule::Budget;
use crate::plan::{Draft, Experiment};
use crate::prose::count;
use crate::record::Code;
use crate::record::results::{Record, Writer};
use machines::Machines;
pub use machines::survey;
use reboots::{RebootState, Reboots};
use saved::RunFiles;

impl Controller {
    /// For real machines.
    pub fn new(consent: Consent, cancel: Cancel, listener: impl Fn(&Event) + 'static) -> Self {
        let root = Root::current();
        let model = root.is_model().then(|| root.folder().to_owned());
        Self {
            world: Rc::new(target::RealWorld { model }),
            root,
            state_folder: saved::state_folder(),
            consent,
            cancel,
            listener: Rc::new(listener),
        }
    }

    /// For a command that only asks questions.
    pub fn asking() -> Self {
        Self::new(Consent::default(), Cancel::default(), |_| {})
    }
}

/// One experiment, from its first connection to the machine's return to its original state.
/// It has `Files` from its start on.
pub struct Run<Files = RunFiles> {
    controller: Controller,
    experiment: Experiment,
    machines: Machines,
    /// A hard budget counts from here.
    began: Instant,
    files: Files,
}

impl Run<()> {
    /// Completes the draft from the state of its target, and connects to every machine. Changes
    /// nothing. `surveyed` sees that state if the draft left the factors to it.
    pub fn plan(
        mut draft: Draft,
        controller: &Controller,
        surveyed: impl FnOnce(&Experiment, &HostState) -> Result<()>,
    ) -> Flow<Self> {
        let began = controller.world.now();
        if draft.bisect.is_some() {
            kernels::put_in_order(&mut draft, controller)?;
        }
        let host = match draft.depends_on_host() {
            true => machines::survey(&draft, controller)?,
            false => HostState::default(),
        };
        let experiment = draft.complete(&host)?;
        // Now, since they may explain why a command fails.
        for note in experiment
            .warnings
            .iter()
            .filter(|it| it.code == Code::Note)
        {
            controller.notice(format!("hint: {}", note.message));
        }
        surveyed(&experiment, &host)?;
        Ok(Self {
            machines: Machines::connect(&experiment, None, controller)?,
            controller: controller.clone(),
            experiment,
            began,
            files: (),
        })
    }

    /// Every change and boot that the run would make.
    pub fn preview(mut self) -> Flow<(Experiment, Vec<String>)> {
        self.machines.survey_boot(&self.experiment, None)?;
        let changes = self.machines.describe(&self.experiment)?;
        if let Err(error) = effect::check_beforehand(&self.experiment, self.machines.host()) {
            let hint = error.hint.as_deref().unwrap_or_default();
            (self.controller).notice(format!("This run would be refused. {error}: {hint}"));
        }
        Ok((self.experiment, changes))
    }

    /// Refuses what the user has not allowed or the target cannot do, and makes the run's files.
    pub fn start(mut self, results: &Path, report_flags: Vec<String>) -> Flow<Run> {
        let (experiment, controller) = (self.experiment, self.controller);
        // Not for a resumed run, which may be in a trial boot, and that shows no default state.
        effect::check_beforehand(&experiment, self.machines.host())?;
        self.machines.check(&experiment, None)?;
        self.machines.describe(&experiment)?;
        let files = RunFiles::create(results, &experiment, report_flags, &controller)?;
        let (budget, path) = (Budget::of(&experiment), results.display());
        controller.notice(format!("Budget: {budget}. Results: {path}"));
        Ok(Run {
            controller,
            experiment,
            machines: self.machines,
            began: self.began,
            files,
        })
    }
}

impl Run {
    pub fn resume(
        results: Writer,
        report_flags: Vec<String>,
        controller: &Controller,
    ) -> Flow<Self> {
        let (began, path) = (controller.world.now(), results.path().to_owned());
        let (mut files, state) =
            RunFiles::open(results, controller).map_err(|error| error.at(path.display()))?;
        files.enter_folder()?;
        let experiment = files.saved.experiment.clone();
        // At rest, the machine may have been updated since, and is surveyed anew.
        let state = state.filter(|state| !state.is_at_rest());
        let take_up = |state: Option<RebootState>| {
            let mut machines = Machines::connect(&experiment, Some(&files.saved.id), controller)?;
            machines.check(&experiment, state).map(|()| machines)
        };
        let machines = match take_up(state.clone()) {
            Ok(machines) => machines,
            Err(ended) => return Err(Reboots::abandon(ended, state, &mut files, controller)),
        };
        controller.notice(format!(
            "Going on after {}. Budget for the whole run: {}.",
            count(files.so_far().rounds, "complete round"),
            Budget::of(&experiment)
        ));
        files.saved.report_flags = report_flags;
        Ok(Self {
            controller: controller.clone(),
            experiment,
            machines,
            began,
            files,
        })
    }

    pub fn experiment(&self) -> &Experiment {
        &self.experiment
    }

    /// Runs the rounds that are still to do, and returns the targets to their original state
    /// whatever happens.
    pub fn drive(mut self) -> (Ended, Writer) {
        let run = match self.experiment.search {
            Some(_) => search::run,
            None => rounds::run,
        };
        let mut ended = run(
            &self.experiment,
            &mut self.machines,
            &mut self.files,
            &self.controller,
            self.began,
        );
        let mut files = self.files;
        let synced = files.results.sync();
        if let Err(later) = self.machines.leave(&ended, &mut files) {
            ended = ended.and_then(later);
        }
        if let Some(reason) = ended.completion().map(str::to_owned) {
            match synced.and_then(|()| files.record(Record::Done { reason })) {
                Ok(()) => files.remove_private(),
                Err(error) => ended = error.into(),
            }
        }
        let (path, rounds) = (files.results.path(), files.so_far().rounds);
        match &ended {
            Ended::Failed(error) if error.resumable => {}
            Ended::Failed(_) if rounds > 0 || self.experiment.reboots() => {
                self.controller.notice(format!(
                    "{} holds {}: `spectax report` shows what there is, and `{}` goes on.",
                    path.display(),
                    count(rounds, "complete round"),
                    files.resume_command()
                ));
            }
            Ended::Failed(_) => {
                // A file with no round in it would only block the next try.
                let _ = std::fs::remove_file(path);
                files.remove_private();
            }
            _ => {}
        }
        (ended, files.results)
    }
}
