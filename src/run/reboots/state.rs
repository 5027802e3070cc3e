//! Where a run stands among its boots, and what follows from the boot that it finds. No I/O: the
//! caller saves the state before it acts, since a reboot of the local machine ends the controller.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::agent::factor::boot::BootPlan;
use crate::agent::machine::boot::{Boot, Loader, Survey, Trial};
use crate::error::{Error, ErrorKind, Result};
use crate::host::HostState;
use crate::record::Levels;
use crate::run::ended::{Ended, Flow};

/// Someone may have picked an entry at the menu once. Twice is no accident.
const ATTEMPTS: u32 = 2;

pub const NO_BOOT: &str = "did not boot";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RebootState {
    pub survey: Survey,
    /// The state to return to.
    original: HostState,
    /// Trials so far.
    pub boots: u32,
    /// The end of a hard budget, which runs on while no controller does.
    ends: Option<SystemTime>,
    phase: Phase,
    /// A trial has shown that the loader forgets it.
    #[serde(default)]
    rehearsed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Phase {
    /// Nothing is changed.
    AtRest,
    /// The boot with the id `from` is to give way to a trial.
    Leaving {
        from: String,
        levels: Levels,
        nonce: String,
        attempt: u32,
    },
    /// No reboot is under way, and no boot is waiting to be measured.
    Staying,
    /// The run is over, by `failure` if there is one, and the default entry is to boot.
    Returning {
        from: String,
        failure: Option<Error>,
    },
}

/// What the next step on the way to a trial depends on.
pub struct Seen<'a> {
    pub boot: &'a Boot,
    /// The trial entry was still chosen for the next boot.
    pub still_chosen: bool,
    pub time: SystemTime,
    /// A fresh one, in case a trial is armed.
    pub nonce: String,
    pub most_trials: u32,
}

pub enum NextStep {
    Measure,
    /// With what was wrong with the last attempt, if there was one.
    Arm(Trial, Option<String>),
}

impl RebootState {
    pub fn new(survey: Survey, original: HostState) -> Self {
        Self {
            survey,
            original,
            boots: 0,
            ends: None,
            phase: Phase::AtRest,
            rehearsed: false,
        }
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::AtRest)
    }

    pub fn begin(&mut self, ends: Option<SystemTime>) {
        (self.ends, self.boots) = (ends, 0);
    }

    pub fn rest(&mut self) {
        self.phase = Phase::AtRest;
    }

    /// Whether the next trial is only to show that the loader forgets it.
    pub fn rehearses(&self, loader: &Loader) -> bool {
        loader.needs_rehearsal() && !self.rehearsed
    }

    pub fn toward_trial(&mut self, loader: &Loader, wanted: &Levels, seen: Seen) -> Flow<NextStep> {
        // With the default boot's words, a trial that sticks does no harm.
        let (asked, harmless) = (wanted, Levels::default());
        let rehearses = self.rehearses(loader);
        let wanted = if rehearses { &harmless } else { asked };
        let plan = BootPlan::new(wanted)?;
        let (attempt, fault) = match self.phase.clone() {
            // A local run ends once more, in the default boot, as it did in its trial.
            Phase::Returning { failure, .. } => {
                return Err(
                    failure.map_or(Ended::BudgetSpent, |error| match error.kind {
                        ErrorKind::Interrupted => Ended::Interrupted,
                        _ => error.into(),
                    }),
                );
            }
            Phase::Leaving {
                from,
                levels,
                nonce,
                attempt,
            } if from != seen.boot.id && levels == *wanted => {
                // Whatever is measured here from now on, this boot is not measured again.
                self.phase = Phase::Staying;
                let trial = self.survey.trial(loader, &plan, &nonce)?;
                let Some(fault) = trial.fault(&nonce, seen.boot) else {
                    if seen.still_chosen {
                        return Err(sticks(loader).into());
                    }
                    self.rehearsed = true;
                    return match rehearses {
                        true => self.toward_trial(loader, asked, seen),
                        false => Ok(NextStep::Measure),
                    };
                };
                let fault = match rehearses {
                    true => format!("the first, harmless trial failed: {fault}"),
                    false => format!("the trial of {levels} failed: {fault}"),
                };
                if attempt >= ATTEMPTS {
                    let error = Error::failed(format!("{fault}, {attempt} times running")).hint(
                        "nothing was measured in those boots; the machine's console or `journalctl --boot=-1` may show why",
                    );
                    return Err(if rehearses {
                        error
                    } else {
                        error.blaming(&[], NO_BOOT)
                    }
                    .into());
                }
                (attempt + 1, Some(fault))
            }
            _ => (1, None),
        };
        if self.ends.is_some_and(|end| seen.time > end) {
            return Err(Ended::BudgetSpent);
        }
        let most = seen.most_trials;
        if self.boots >= most {
            let message = format!("the run has used all of its {most} trial boots");
            return Err(Error::failed(message).into());
        }
        let trial = self.survey.trial(loader, &plan, &seen.nonce)?;
        self.boots += 1;
        self.leave(seen.boot, wanted, seen.nonce, attempt);
        Ok(NextStep::Arm(trial, fault))
    }

    /// Where the user reboots: whether `now` is new. It is measured if it `fits` as well.
    pub fn toward_boot_by_hand(&mut self, wanted: &Levels, now: &Boot, fits: bool) -> bool {
        let rebooted = matches!(&self.phase, Phase::Leaving { from, .. } if *from != now.id);
        match rebooted && fits {
            true => self.phase = Phase::Staying,
            false => self.leave(now, wanted, String::new(), 1),
        }
        rebooted
    }

    fn leave(&mut self, now: &Boot, levels: &Levels, nonce: String, attempt: u32) {
        self.phase = Phase::Leaving {
            from: now.id.clone(),
            levels: levels.clone(),
            nonce,
            attempt,
        };
    }

    /// Whether it takes another reboot to get from `now` to the default entry.
    pub fn toward_default(&mut self, now: &Boot, ended: &Ended) -> bool {
        let returned = matches!(&self.phase, Phase::Returning { from, .. } if *from != now.id);
        if returned || now.line == self.survey.original.line {
            return false;
        }
        self.phase = Phase::Returning {
            from: now.id.clone(),
            failure: ended.completion().is_none().then(|| ended.clone().error()),
        };
        true
    }

    /// How `now` compares with the state before the run. Fails if it is less protected.
    pub fn compare(&self, now: &HostState) -> Result<String> {
        // A mitigated line can say so too, as in `SMT vulnerable`.
        let gaps = |text: &str| text.to_lowercase().matches("vulnerable").count();
        let mut exposed = Vec::new();
        for (file, before) in &self.original.vulnerabilities {
            let worse = now.text(file).filter(|t| gaps(t) > gaps(&before.text));
            exposed.extend(worse.map(|text| format!("{file} now reads `{text}`")));
        }
        if !exposed.is_empty() {
            return Err(Error::failed(format!("it is LESS PROTECTED than before the run: {}", exposed.join(", ")))
                .hint("set again what was switched at run time, such as SMT; else look at /proc/cmdline and the loader's default entry"));
        }
        let differences = self.original.differences(now);

        Ok(match differences.is_empty() {
            true => "with the kernel and the mitigations that it had before".to_owned(),
            false => format!("but {}", crate::prose::join(differences, "; ")),
        })
    }
}

fn sticks(loader: &Loader) -> Error {
    Error::failed(format!(
        "{} booted the trial and did not clear its choice, so a trial would stick for every later boot",
        loader.name()
    ))
    .hint("spectax has cleared it; with --reboot-by-hand, it prints the parameters for you to set")
}
