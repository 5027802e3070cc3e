//! Boot factors on a real machine, from the controller's side.

mod by_hand;
mod course;
mod notice;
mod trials;

use std::time::Duration;

pub use course::Course;
use trials::Unattended;

use super::stage::Booted;
use super::switches::Switches;
use super::{Consent, Observer, Saved};
use crate::agent::machine::boot::{Boot, Survey};
use crate::agent::machine::{Pending, Root};
use crate::agent::process;
use crate::agent::{BootRequest, Request};
use crate::error::{Error, Result};
use crate::plan::Experiment;
use crate::plan::Machine;
use crate::plan::schedule::{self, Budget};
use crate::record::Levels;
use crate::record::results::Writer;
use crate::run::target::Rebooter;

const LONGEST_SETTLING: Duration = Duration::from_secs(120);

pub struct Reboots {
    machine: Machine,
    /// The machine's boot levels, one for each boot of a round.
    boots: Vec<Levels>,
    budget: Budget,
    boot_timeout: Duration,
    by_hand: bool,
    /// Another agent makes run-time switches within each boot, and needs the lock for that.
    shares_lock: bool,
    rebooter: Rebooter,
    /// From the survey on. `Saved` gets a copy at each step.
    course: Option<Course>,
    consent: Consent,
    /// This process can do no more for the machine, and its last error says why.
    let_go: bool,
}

impl Reboots {
    /// None if the experiment reboots no real machine.
    pub fn new(experiment: &Experiment, shares_lock: bool) -> Option<Self> {
        let mut stops = schedule::stops(experiment, 0);
        stops.dedup_by(|a, b| a.machine == b.machine);
        stops.sort_by_key(|stop| stop.machine.to_string());
        let machine = &experiment.targets.on;
        let boot_timeout = experiment
            .options
            .boot_timeout
            .unwrap_or(Rebooter::BOOT_TIMEOUT);
        let boot_timeout = boot_timeout.clamp(Duration::from_secs(1), Duration::from_secs(86_400));
        experiment.reboots().then(|| Self {
            machine: machine.clone(),
            boots: stops.into_iter().map(|stop| stop.machine).collect(),
            budget: Budget::of(experiment),
            boot_timeout,
            by_hand: experiment.options.reboot_by_hand,
            shares_lock,
            rebooter: Rebooter::new(machine, boot_timeout),
            course: None,
            consent: Consent::default(),
            let_go: false,
        })
    }

    /// Takes up a run that has booted the machine before.
    pub fn recall(&mut self, saved: &Saved) {
        // At rest, the machine may have been updated since, and is surveyed anew.
        self.course = saved.course.clone().filter(|course| !course.is_at_rest());
    }

    /// What `--dry-run` lists.
    pub fn changes(&mut self, machine: &mut Booted) -> Result<Vec<String>> {
        let course = self.survey(machine)?;
        notice::changes(self, &course.survey)
    }

    /// Before the results file is made or reopened.
    pub fn check(
        &mut self,
        machine: &mut Booted,
        consent: Consent,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        if !consent.allow_reboot {
            return Err(Error::usage("a boot factor changes only with a boot").hint(
                "add --vm to boot throw-away guests, or --allow-reboot to reboot the machine itself",
            ));
        }
        self.consent = consent;
        let course = self.survey(machine)?;
        // This builds each variant's entry, so that none is refused after the first reboot.
        notice::changes(self, &course.survey)?;
        let own_boot = Root::at("/").boot_id();
        if !self.is_local() && own_boot.is_ok_and(|own| own == course.survey.original.id) {
            let message = format!("{} is the machine that spectax runs on", self.machine);
            return Err(Error::usage(message).hint("use --on local, which outlasts a reboot"));
        }
        if course.survey.loader.is_ok() && self.is_local() && !is_root() {
            return Err(
                Error::failed("only root can have a run go on by itself after a reboot")
                    .hint("start it with sudo, or add --reboot-by-hand"),
            );
        }
        if course.is_at_rest() {
            observer.log(&notice::beforehand(self, &course.survey));
        }
        Ok(())
    }

    /// How the machine boots by default. It is asked once, before the first trial.
    fn survey(&mut self, machine: &mut Booted) -> Result<Course> {
        if let Some(course) = &self.course {
            return Ok(course.clone());
        }
        let by_hand = self.by_hand;
        let request = Request::Boot(BootRequest::Survey { by_hand });
        let survey = match machine.agent.call::<Survey>(&request) {
            // Where it is plain that nothing can be driven, root is not needed.
            Ok(survey) if survey.loader.is_err() => survey,
            _ => self.rebooter.call(&request)?,
        };
        let course = Course::new(survey, machine.host.clone());
        Ok(self.course.insert(course).clone())
    }

    /// Boots the machine anew under `levels`, and replaces `machine` with the new boot.
    pub fn boot(
        &mut self,
        machine: &mut Booted,
        levels: &Levels,
        saved: &mut Saved,
        writer: &mut Writer,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let course = &mut self.survey(machine)?;
        let proven = match course.survey.loader.clone() {
            Ok(loader) => {
                machine.agent.close();
                let mut run = Unattended {
                    reboots: self,
                    course,
                    loader,
                    saved,
                    writer,
                    observer,
                };
                run.boot(levels)?
            }
            Err(_) => self.boot_by_hand(course, machine, levels, saved, writer)?,
        };
        self.recall(saved);
        let mut agent = self.machine.connect()?;
        let limit = self.boot_timeout.min(LONGEST_SETTLING);
        if !agent.call::<bool>(&Request::Boot(BootRequest::Settle { limit }))? {
            observer.log("The machine is still busy after its boot; measuring all the same.");
        }
        *machine = Booted::new(agent)?;
        // The agent that measures must be in the very boot that was proven.
        let now: Boot = machine.agent.call(&Request::Boot(BootRequest::Now))?;
        if now.id != proven.id {
            let message = format!("{} rebooted by itself during a trial", self.machine);
            return Err(Error::failed(message));
        }
        Ok(())
    }

    /// The last act of a run, also of one that `failure` ended.
    pub fn finish(
        &mut self,
        failure: Option<&Error>,
        saved: &mut Saved,
        writer: &mut Writer,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let changed = |course: &Course| !self.let_go && !course.is_at_rest();
        let Some(course) = &mut saved.course.clone().filter(changed) else {
            return Ok(());
        };
        match course.survey.loader.clone() {
            Ok(loader) => Unattended {
                reboots: self,
                course,
                loader,
                saved,
                writer,
                observer,
            }
            .finish(failure),
            Err(_) => process::undisturbed(|| self.return_by_hand(course, saved, writer, observer)),
        }
    }

    fn is_local(&self) -> bool {
        self.machine == Machine::Local
    }

    fn restore_command(&self) -> String {
        self.machine.restore_command(&Pending {
            needs_reboot: true,
            ..Pending::default()
        })
    }
}

/// Ends a local run whose service cannot take it up, because of `failure`. Otherwise the
/// machine would stay in its trial, and the service would try again at every boot.
pub fn abandon(
    failure: Error,
    consent: Consent,
    saved: &mut Saved,
    writer: &mut Writer,
    observer: &mut dyn Observer,
) -> Error {
    // A `resume` that lacks a flag, or root, is the user's slip and not the run's end.
    let switches = Switches::new(&saved.experiment).needs_consent();
    let allowed = consent.allow_reboot && (consent.allow_system_changes || !switches) && is_root();
    let reboots = Reboots::new(&saved.experiment, switches);
    let reboots = reboots.filter(|reboots| reboots.is_local() && allowed);
    let Some(mut reboots) = reboots else {
        return failure;
    };
    reboots.consent = consent;
    reboots.recall(saved);
    if reboots
        .course
        .as_ref()
        .is_none_or(|course| course.survey.loader.is_err())
    {
        return failure;
    }
    observer.log(&format!("The run cannot go on: {failure}"));
    reboots
        .finish(Some(&failure), saved, writer, observer)
        .err()
        .unwrap_or(failure)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root() || Root::current().is_fake()
}
