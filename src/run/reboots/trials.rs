//! Unattended trials: arm, reboot, prove; and at the end the same for the default entry.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use signal_hook::consts::SIGINT;

use super::course::{Course, Phase};
use super::{Reboots, notice};
use crate::agent::factor::boot::BootPlan;
use crate::agent::machine::Root;
use crate::agent::machine::boot::{Boot, Loader, Resumer, Survey, Trials};
use crate::agent::process;
use crate::agent::{BootRequest, Request, SystemRequest};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::quantity::about;
use crate::random;
use crate::record::Levels;
use crate::record::results::{Record, Writer};
use crate::run::{Observer, Saved};

/// Someone may have picked an entry at the menu once. Twice is no accident.
const ATTEMPTS: u32 = 2;

/// One call's view of an unattended run.
pub struct Unattended<'a> {
    pub reboots: &'a mut Reboots,
    pub course: &'a mut Course,
    pub loader: Loader,
    pub saved: &'a mut Saved,
    pub writer: &'a mut Writer,
    pub observer: &'a mut dyn Observer,
}

impl Unattended<'_> {
    /// Returns a fresh, proven trial of `levels`.
    pub fn boot(&mut self, levels: &Levels) -> Result<Boot> {
        match self.course.phase.clone() {
            Phase::AtRest => self.begin()?,
            Phase::Returning { failure, .. } => return Err(end_again(failure)),
            _ => {}
        }
        let plan = BootPlan::new(levels)?;
        loop {
            let now = self.hold()?;
            let mut attempt = 1;
            if let Phase::Leaving {
                from,
                levels: ordered,
                nonce,
                attempt: last,
            } = self.course.phase.clone()
                && from != now.id
                && ordered == *levels
            {
                // Whatever is measured here from now on, this boot is not measured again.
                self.course.enter(Phase::Staying, self.saved)?;
                let trial = self.course.survey.trial(&self.loader, &plan, &nonce)?;
                let Some(fault) = trial.fault(&nonce, &now) else {
                    return self.make_room().map(|()| now);
                };
                let fault = format!("the trial of {levels} failed: {fault}");
                if last >= ATTEMPTS {
                    return Err(Error::failed(format!("{fault}, {last} times running")).hint(
                        "nothing was measured in those boots; the machine's console or `journalctl --boot=-1` may show why",
                    ));
                }
                let machine = &self.reboots.machine;
                (self.observer).log(&format!("On {machine}, {fault}. Trying once more."));
                attempt = last + 1;
            }
            self.leave(&now, levels, &plan, attempt)?;
        }
    }

    fn begin(&mut self) -> Result<()> {
        let cap = self.reboots.budget.cap;
        let left = cap.map(|cap| (cap - self.writer.contents().seconds).max(0.0));
        self.course.ends = left.map(|left| SystemTime::now() + Duration::from_secs_f64(left));
        self.course.boots = 0;
        for change in notice::additions(self.reboots, &self.loader) {
            self.writer.append(Record::Undo { change })?;
        }
        Ok(())
    }

    /// Takes the machine, and leaves it so that any reboot leads to the default entry.
    fn hold(&mut self) -> Result<Boot> {
        let run = self.saved.id.clone();
        let now = self.reboots.rebooter.reach().map_err(|error| {
            if !self.reboots.rebooter.is_lost {
                return error;
            }
            self.reboots.let_go = true;
            error.resume_hint(format!(
                "once it is up, `{}` goes on, or `{}` gives the run up",
                self.reboots.consent.resume_command(self.writer.path()),
                self.reboots.restore_command(),
            ))
        })?;
        let rebooter = &mut self.reboots.rebooter;
        rebooter.system::<()>(SystemRequest::Claim { run })?;
        if !self.course.is_at_rest() {
            rebooter.boot::<()>(BootRequest::Disarm(Trials(self.loader.clone())))?;
        }
        Ok(now)
    }

    fn make_room(&mut self) -> Result<()> {
        if self.reboots.shares_lock {
            self.reboots.rebooter.system(SystemRequest::Release)
        } else {
            Ok(())
        }
    }

    fn leave(&mut self, now: &Boot, levels: &Levels, plan: &BootPlan, attempt: u32) -> Result<()> {
        if self.course.ends.is_some_and(|end| SystemTime::now() > end) {
            return Err(Error::interrupted());
        }
        let most = self.reboots.most_trials();
        if self.course.boots >= most {
            let message = format!("the run has used all of its {most} trial boots");
            return Err(Error::failed(message));
        }
        let nonce = format!("{:016x}", random::number());
        let local = self.reboots.is_local();
        let arm = BootRequest::Arm {
            trials: Trials(self.loader.clone()),
            trial: Box::new(self.course.survey.trial(&self.loader, plan, &nonce)?),
            boot_timeout: self.reboots.boot_timeout,
            resumer: local.then(|| self.resumer()).transpose()?,
        };
        self.course.boots += 1;
        let leaving = Phase::Leaving {
            from: now.id.clone(),
            levels: levels.clone(),
            nonce,
            attempt,
        };
        self.course.enter(leaving, self.saved)?;
        self.reboots.rebooter.boot::<()>(arm)?;
        let number = self.course.boots;
        self.reboot(now, &format!("{levels} (trial {number} of at most {most})"))
    }

    /// On the local machine this process ends here, and another goes on after the boot.
    fn reboot(&mut self, now: &Boot, into: &str) -> Result<()> {
        self.writer.sync()?;
        let machine = &self.reboots.machine;
        (self.observer).log(&format!("Rebooting {machine} into {into}."));
        self.reboots.rebooter.reboot(now)?;
        if !self.reboots.is_local() {
            return Ok(());
        }
        self.reboots.let_go = true;
        let next = match self.course.phase {
            Phase::Returning { .. } => "cleans up",
            _ => "goes on",
        };
        Err(Error::rebooting(format!(
            "spectax {next} by itself after the reboot, and prints to {}.",
            log_of(self.writer.path()).display()
        )))
    }

    fn resumer(&self) -> Result<Resumer> {
        let (program, mut command) = process::own_invocation()?;
        let results = std::path::absolute(self.writer.path()).cannot("find the results file")?;
        let folder = Path::new(&self.saved.folder);
        for (what, path) in [
            ("the spectax binary", &*program),
            ("the results file", &results),
            ("the current folder", folder),
            ("the run's private state", &self.saved.path()?),
        ] {
            Resumer::check_lasting(&Root::current(), what, path)?;
        }
        command.insert(0, program.into());
        command.extend(["resume".into(), results.clone().into()]);
        command.extend(self.reboots.consent.flags().into_iter().map(Into::into));
        command.extend(self.saved.report_flags.iter().map(Into::into));
        Ok(Resumer {
            command,
            folder: folder.to_owned(),
            environment: std::env::vars_os().collect(),
            log: log_of(&results),
        })
    }

    /// Boots the default entry, removes all that the run added, and proves both.
    pub fn finish(&mut self, failure: Option<&Error>) -> Result<()> {
        if process::stopping() && !self.reboots.is_local() {
            // This may take minutes, and the dead-man timer can do it too.
            let always = Arc::new(true.into());
            let _ = signal_hook::flag::register_conditional_default(SIGINT, always);
            self.observer.log(&format!(
                "Returning to the default entry. Another Ctrl-C leaves that to the dead-man timer and `{}`.",
                self.reboots.restore_command()
            ));
        }
        if failure.is_some() {
            self.reboots.rebooter.hang_up();
        }
        process::undisturbed(|| self.come_back(failure)).map_err(|error| {
            if error.kind == ErrorKind::Rebooting || error.hint.is_some() {
                return error;
            }
            error.hint(format!(
                "the machine may still be in a trial boot, which its dead-man timer ends within {}; `{}` removes what is left",
                about(self.reboots.boot_timeout * 2),
                self.reboots.restore_command()
            ))
        })
    }

    fn come_back(&mut self, failure: Option<&Error>) -> Result<()> {
        let machine = self.reboots.machine.clone();
        let now = loop {
            let now = self.hold()?;
            let returned =
                matches!(&self.course.phase, Phase::Returning { from, .. } if *from != now.id);
            if returned || now.line == self.course.survey.original.line {
                break now;
            }
            let returning = Phase::Returning {
                from: now.id.clone(),
                failure: failure.cloned(),
            };
            // A full disk must not keep the machine in a trial. Locally, though, the service
            // would then start the next one, so it has to go.
            if self.course.enter(returning, self.saved).is_err() && self.reboots.is_local() {
                self.remove_traces()?;
            }
            self.reboot(&now, "its default entry")?;
        };
        self.remove_traces()?;
        self.course.enter(Phase::AtRest, self.saved)?;
        now.must_be_no_trial().map_err(|error| error.at(&machine))?;
        let rebooter = &mut self.reboots.rebooter;
        let state = (self.course.compare(&rebooter.call(&Request::Inspect)?))
            .map_err(|error| error.at(format_args!("{machine} is out of its trials, but")))?;
        let survey = rebooter.boot::<Survey>(BootRequest::Survey { by_hand: false });
        let before = self.course.survey.configuration;
        let entries = match survey.is_ok_and(|survey| survey.configuration == before) {
            true => "its entries are unchanged",
            false => "something else has changed its entries meanwhile",
        };
        self.observer.log(&format!(
            "Back in the default entry of {machine}, {state}. All that spectax added is gone, and {entries}."
        ));
        Ok(())
    }

    fn remove_traces(&mut self) -> Result<()> {
        let all = SystemRequest::Restore {
            only_switches: false,
        };
        self.reboots.rebooter.system::<Vec<String>>(all).map(drop)
    }
}

/// Ends a local run once more, in the default boot, for the reason that it ended in its trial.
fn end_again(failure: Option<Error>) -> Error {
    if (failure.as_ref()).is_some_and(|failure| failure.kind == ErrorKind::Interrupted) {
        process::stop();
    }
    // Without a signal, an interruption is the end of the budget.
    failure.unwrap_or_else(Error::interrupted)
}

fn log_of(results: &Path) -> std::path::PathBuf {
    results.with_added_extension("log")
}
