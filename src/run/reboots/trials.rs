//! Trials: arm, reboot, prove; and at the end the same for the default entry.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::plan::RebootPlan;
use super::rebooter::Rebooter;
use super::state::{NextStep, RebootState, Seen};
use super::{by_hand, notice};
use crate::agent::factor::boot::Basis;
use crate::agent::machine::Root;
use crate::agent::machine::boot::{Boot, Loader, Resumer, Trials};
use crate::agent::process;
use crate::agent::protocol::*;
use crate::error::{Context, Error, Result};
use crate::plan::Experiment;
use crate::quantity::about;
use crate::random;
use crate::record::results::Record;
use crate::record::{Design, Levels};
use crate::run::agent::Booted;
use crate::run::controller::{Controller, Event};
use crate::run::ended::{Ended, Flow};
use crate::run::saved::RunFiles;

const LONGEST_SETTLING: Duration = Duration::from_secs(120);

pub struct Reboots {
    controller: Controller,
    plan: RebootPlan,
    rebooter: Rebooter,
    pub state: RebootState,
    /// This process can do no more for the machine, and its ending says why.
    let_go: bool,
}

impl Reboots {
    /// How the machine boots by default is asked once, before the first trial: `state` has it then.
    pub fn survey(
        experiment: &Experiment,
        state: Option<RebootState>,
        machine: &mut Booted,
        controller: &Controller,
    ) -> Flow<Self> {
        let plan = RebootPlan::of(experiment);
        let by_hand = experiment.options.reboot_by_hand;
        let mut rebooter = Rebooter::new(&plan.machine, plan.boot_timeout, controller);
        let mut survey = || match machine.agent.call(SurveyBoot { by_hand }) {
            // Where it is plain that nothing can be driven, root is not needed.
            Ok(survey) if survey.loader.is_err() => Ok(survey),
            _ => rebooter.call(SurveyBoot { by_hand }),
        };
        let state = match state {
            Some(state) => state,
            None => {
                let mut survey = survey()?;
                survey.basis = Basis {
                    as_booted: experiment.design == Design::Breakdown,
                    smt_off: matches!(machine.host.smt.as_deref(), Some("off" | "forceoff")),
                };
                RebootState::new(survey, machine.host.clone())
            }
        };
        Ok(Self::new(plan, rebooter, state, controller))
    }

    fn new(mut plan: RebootPlan, rebooter: Rebooter, state: RebootState, by: &Controller) -> Self {
        plan.rehearsals = u32::from(state.survey.loader.iter().any(Loader::needs_rehearsal));
        Self {
            controller: by.clone(),
            plan,
            rebooter,
            state,
            let_go: false,
        }
    }

    /// Ends a local run whose service cannot take it up. Otherwise the machine would stay in its
    /// trial, and the service would try again at every boot.
    pub fn abandon(
        ended: Ended,
        state: Option<RebootState>,
        files: &mut RunFiles,
        controller: &Controller,
    ) -> Ended {
        let (plan, consent) = (RebootPlan::of(&files.saved.experiment), controller.consent);
        // A `resume` that lacks a flag, or root, is the user's slip and not the run's end.
        let allowed = consent.allow_reboot && (consent.allow_system_changes || !plan.shares_lock);
        let unattended = allowed && controller.root.is_privileged() && plan.is_local();
        let Some(state) = state.filter(|state| unattended && state.survey.loader.is_ok()) else {
            return ended;
        };
        let cause = ended.clone().error();
        controller.notice(format!("The run cannot go on: {cause}"));
        let rebooter = Rebooter::new(&plan.machine, plan.boot_timeout, controller);
        let finished = Self::new(plan, rebooter, state, controller).finish(&ended, files);
        finished.err().unwrap_or(ended)
    }

    /// What `--dry-run` lists.
    pub fn changes(&self) -> Result<Vec<String>> {
        notice::changes(&self.plan, &self.state.survey)
    }

    pub fn check(&self) -> Result<()> {
        // This builds each variant's entry, so that none is refused after the first reboot.
        self.changes()?;
        let (survey, local) = (&self.state.survey, self.plan.is_local());
        if !local && (Root::at("/").boot_id()).is_ok_and(|own| own == survey.original.id) {
            let message = format!("{} is the machine that spectax runs on", self.plan.machine);
            return Err(Error::usage(message).hint("use --on local, which outlasts a reboot"));
        }
        if survey.loader.is_ok() && local && !self.controller.root.is_privileged() {
            return Err(
                Error::failed("only root can have a run go on by itself after a reboot")
                    .hint("start it with sudo, or add --reboot-by-hand"),
            );
        }
        if self.state.is_at_rest() {
            self.controller
                .notice(notice::beforehand(&self.plan, survey));
        }
        Ok(())
    }

    /// Boots the machine anew under `levels`, and replaces `machine` with the new boot.
    pub fn boot(
        &mut self,
        machine: &mut Booted,
        levels: &Levels,
        files: &mut RunFiles,
    ) -> Flow<()> {
        let proven = match self.state.survey.loader.clone() {
            Ok(loader) => {
                machine.agent.close();
                self.boot_trial(&loader, levels, files)?
            }
            Err(_) => {
                let now = machine.agent.call(WhichBoot {})?;
                let asked = by_hand::arrive(&self.plan, &mut self.state, levels, &now)?;
                files.save(Some(&self.state))?;
                self.let_go = asked.is_some();
                asked.map_or(Ok(now), |request| Err(ask(request, files)))?
            }
        };
        let mut agent = self.controller.connect(&self.plan.machine)?;
        let limit = self.plan.boot_timeout.min(LONGEST_SETTLING);
        if !agent.call(Settle { limit })? {
            let busy = "The machine is still busy after its boot; measuring all the same.";
            self.controller.notice(busy);
        }
        *machine = Booted::new(agent)?;
        // The agent that measures must be in the very boot that was proven.
        if machine.agent.call(WhichBoot {})?.id != proven.id {
            let message = format!("{} rebooted by itself during a trial", self.plan.machine);
            return Err(Error::failed(message).into());
        }
        Ok(())
    }

    /// Returns a fresh, proven trial of `levels`.
    fn boot_trial(&mut self, loader: &Loader, levels: &Levels, files: &mut RunFiles) -> Flow<Boot> {
        if self.state.is_at_rest() {
            let left = |cap: f64| Duration::from_secs_f64((cap - files.so_far().seconds).max(0.0));
            let cap = self.plan.budget.cap;
            (self.state).begin(cap.map(|cap| SystemTime::now() + left(cap)));
            for change in notice::additions(&self.plan, loader) {
                files.record(Record::Undo { change })?;
            }
        }
        loop {
            let (now, still_chosen) = self.hold(loader, files)?;
            let most_trials = self.plan.most_trials();
            let resumer = self.plan.is_local().then(|| self.resumer(files));
            let resumer = resumer.transpose()?;
            let seen = Seen {
                boot: &now,
                still_chosen,
                time: SystemTime::now(),
                nonce: format!("{:016x}", random::number()),
                most_trials,
            };
            let step = self.state.toward_trial(loader, levels, seen)?;
            files.save(Some(&self.state))?;
            let NextStep::Arm(trial, fault) = step else {
                if self.plan.shares_lock {
                    self.rebooter.call(Release {})?;
                }
                return Ok(now);
            };
            if let Some(fault) = fault {
                let machine = &self.plan.machine;
                (self.controller).notice(format!("On {machine}, {fault}. Trying once more."));
            }
            self.rebooter.await_updates()?;
            self.rebooter.call(Arm {
                trials: Trials(loader.clone()),
                trial: Box::new(trial),
                boot_timeout: self.plan.boot_timeout,
                resumer,
            })?;
            let number = self.state.boots;
            let levels = match self.state.rehearses(loader) {
                true => format!("a harmless test of {}", loader.name()),
                false => levels.to_string(),
            };
            let into = format!("{levels} (trial {number} of at most {most_trials})");
            self.reboot(&now, into, "goes on", files)?;
        }
    }

    /// Takes the machine, and leaves it so that any reboot leads to the default entry. Also says
    /// whether it was otherwise.
    fn hold(&mut self, loader: &Loader, files: &RunFiles) -> Flow<(Boot, bool)> {
        let reached = self.rebooter.reach();
        self.let_go = self.rebooter.is_lost;
        let (resume, restore) = (files.resume_command(), self.plan.restore_command());
        let hint = format!("once it is up, `{resume}` goes on, or `{restore}` gives the run up");
        let now = reached.map_err(|ended| match self.let_go {
            true => ended.explained(|error| error.resume_hint(hint)),
            false => ended,
        })?;
        let (run, trials) = (files.saved.id.clone(), Trials(loader.clone()));
        self.rebooter.call(Claim { run })?;
        let was_chosen = !self.state.is_at_rest() && self.rebooter.call(Disarm { trials })?;
        Ok((now, was_chosen))
    }

    /// On the local machine this process ends here, and another does `next` after the boot.
    fn reboot(&mut self, now: &Boot, into: String, next: &str, files: &mut RunFiles) -> Flow<()> {
        let machine = self.plan.machine.clone();
        files.emit(Event::Rebooting { machine, into })?;
        self.rebooter.reboot(now)?;
        if !self.plan.is_local() {
            return Ok(());
        }
        self.let_go = true;
        Err(Ended::Rebooting(format!(
            "spectax {next} by itself after the reboot, and prints to {}.",
            log_of(files.results.path()).display()
        )))
    }

    fn resumer(&self, files: &RunFiles) -> Result<Resumer> {
        let (program, mut command) = process::own_invocation()?;
        let results = std::path::absolute(files.results.path()).cannot("find the results file")?;
        let folder = Path::new(&files.saved.folder);
        for (what, path) in [
            ("the spectax binary", &*program),
            ("the results file", &results),
            ("the current folder", folder),
            ("the run's private state", &files.private_path()?),
        ] {
            Resumer::check_lasting(&self.controller.root, what, path)?;
        }
        command.insert(0, program.into());
        command.extend(["resume".into(), results.clone().into()]);
        command.extend(self.controller.consent.flags().map(Into::into));
        command.extend(files.saved.report_flags.iter().map(Into::into));
        Ok(Resumer {
            command,
            folder: folder.to_owned(),
            environment: std::env::vars_os().collect(),
            log: log_of(&results),
        })
    }

    /// The last act of a run, however it ended: boots the default entry, removes all that the run
    /// added, and proves both.
    pub fn finish(&mut self, ended: &Ended, files: &mut RunFiles) -> Flow<()> {
        if self.let_go || self.state.is_at_rest() {
            return Ok(());
        }
        let (cancel, restore) = (self.controller.cancel.clone(), self.plan.restore_command());
        let Ok(loader) = self.state.survey.loader.clone() else {
            return cancel.shielded(|| self.return_by_hand(files));
        };
        if cancel.check().is_err() && !self.plan.is_local() {
            // This may take minutes, and the dead-man timer can do it too.
            cancel.give_way();
            self.controller.notice(format!(
                "Returning to the default entry. Another Ctrl-C leaves that to the dead-man timer and `{restore}`."
            ));
        }
        if ended.completion().is_none() {
            self.rebooter.hang_up();
        }
        let hint = format!(
            "the machine may still be in a trial boot, which its dead-man timer ends within {}; `{restore}` removes what is left",
            about(self.plan.boot_timeout * 2),
        );
        let hinted = |error: Error| match error.hint {
            Some(_) => error,
            None => error.hint(hint),
        };
        (cancel.shielded(|| self.come_back(&loader, ended, files)))
            .map_err(|later| later.explained(hinted))
    }

    fn come_back(&mut self, loader: &Loader, ended: &Ended, files: &mut RunFiles) -> Flow<()> {
        let machine = self.plan.machine.clone();
        let everything = || Restore {
            only_switches: false,
        };
        let (mut now, _) = self.hold(loader, files)?;
        while self.state.toward_default(&now, ended) {
            self.rebooter.await_updates()?;
            // A full disk must not keep the machine in a trial. Locally, though, the service
            // would then start the next one, so it has to go.
            if files.save(Some(&self.state)).is_err() && self.plan.is_local() {
                self.rebooter.call(everything())?;
            }
            self.reboot(&now, "its default entry".to_owned(), "cleans up", files)?;
            (now, _) = self.hold(loader, files)?;
        }
        self.rebooter.call(everything())?;
        self.state.rest();
        files.save(Some(&self.state))?;
        now.must_be_no_trial().map_err(|error| error.at(&machine))?;
        let state = (self.state.compare(&self.rebooter.call(Inspect {})?))
            .map_err(|error| error.at(format_args!("{machine} is out of its trials, but")))?;
        let survey = self.rebooter.call(SurveyBoot { by_hand: false });
        let before = self.state.survey.configuration;
        let entries = match survey.is_ok_and(|survey| survey.configuration == before) {
            true => "its entries are unchanged",
            false => "something else has changed its entries meanwhile",
        };
        self.controller.notice(format!(
            "Back in the default entry of {machine}, {state}. All that spectax added is gone, and {entries}."
        ));
        Ok(())
    }

    fn return_by_hand(&mut self, files: &RunFiles) -> Flow<()> {
        let machine = &self.plan.machine;
        let Booted { mut agent, host } = self.controller.inspect(machine)?;
        let now = agent.call(WhichBoot {})?;
        if let Some(request) = by_hand::leave(&self.plan, &self.state.survey, &now)? {
            return Err(ask(request, files).into());
        }
        let state = self.state.compare(&host)?;
        let gone = format!("The run's parameters are gone from {machine}, {state}.");
        self.controller.notice(gone);
        self.state.rest();
        Ok(files.save(Some(&self.state))?)
    }
}

fn ask(request: String, files: &RunFiles) -> Error {
    let resume = files.resume_command();
    Error::failed(request).resume_hint(format!(
        "after the reboot, `{resume}` checks that and goes on"
    ))
}

fn log_of(results: &Path) -> PathBuf {
    results.with_added_extension("log")
}
