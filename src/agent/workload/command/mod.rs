//! The user's own command: timed, or read for the metrics that it prints.

mod hooks;
mod output;
mod runner;
mod signs;
mod stdout;
mod timed;
mod words;
mod wrappers;

use std::collections::HashSet;
use std::time::Instant;

use indexmap::IndexMap;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

pub use hooks::Hooks;
pub use output::OutputReader;
pub use signs::ServerWatch;
pub use timed::{Timing, time};
pub use words::{from_words, locate_under};

use super::{Custom, Outcome, Site, Spec, Visit, Workload};
use crate::agent::factor::process::Treatment;
use crate::error::Result;
use crate::record::{Code, LevelsKey, Work};
use runner::{Attempt, Runner, Turn};
use signs::AuditSchedule;

/// A first run shorter than this only warms the caches. A longer one is too dear to throw away,
/// and cold caches are a small part of it.
pub const WARM_UP_SECONDS: f64 = 5.0;

/// How long to repeat a short command for each unit of effort past the first.
const SECONDS_PER_EFFORT: f64 = 0.05;

const UNFOLLOWED: &str = "The command's processes could not be followed, so a child that fails or drops \
    the factor may go unnoticed.";

struct UserCommand {
    runner: Runner,
    audits: AuditSchedule,
    /// With its placeholders.
    template: Custom,
    forms: Vec<Treatment>,
    /// The forms that have run since their setup, or with `--warmup` the treatments.
    warm: HashSet<LevelsKey>,
}

pub fn build(spec: &Spec, custom: &Custom) -> Result<Box<dyn Workload>> {
    for form in spec.forms() {
        custom.under(&form)?;
    }
    Ok(Box::new(UserCommand {
        runner: Runner::new(spec, custom)?,
        audits: AuditSchedule::default(),
        template: custom.clone(),
        forms: spec.forms(),
        warm: HashSet::new(),
    }))
}

impl Workload for UserCommand {
    fn seconds(&self, _effort: f64) -> Option<f64> {
        None
    }

    fn check(&self) -> Result<()> {
        // A hook may be what builds the program.
        if self.template.has_hooks() {
            return Ok(());
        }
        let locate = |form| locate_under(&self.template.under(form)?.command, form).map(drop);
        self.forms.iter().try_for_each(locate)
    }

    fn finish(&mut self) -> Result<()> {
        self.runner.hooks.clean_up()
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let mut runs: Vec<Vec<Outcome>> = vec![Vec::new(); visit.treatments.len()];
        let mut order: Vec<usize> = (0..runs.len()).collect();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(visit.seed);
        let seconds = (visit.effort - 1.0) * SECONDS_PER_EFFORT * runs.len() as f64;
        // Commands start on one CPU. They may leave it, but one thread on an idle machine does
        // not. Left to the scheduler, runs take turns among CPUs that differ in speed for a while.
        let pinned = visit.pin.as_ref().and_then(|cpus| cpus.first().copied());
        let first_cpu = pinned.unwrap_or_else(rustix::thread::sched_getcpu);
        let mut spent = 0.0;
        loop {
            for &index in &order {
                let turn = Turn {
                    visit,
                    treatment: &visit.treatments[index],
                    first_cpu,
                };
                site.turn(spent / seconds.max(SECONDS_PER_EFFORT))?;
                // An audit would be sampled too.
                let is_first = runs[index].is_empty() && !turn.treatment.watch().is_on();
                let taken = self.take(turn, site, is_first);
                let (outcome, took) = taken.map_err(|error| error.under(index))?;
                runs[index].push(outcome);
                spent += took;
            }
            if spent >= seconds {
                return Ok(runs.into_iter().map(mean).collect());
            }
            order.shuffle(&mut rng);
        }
    }
}

impl UserCommand {
    /// One run that counts and the seconds that it took, after the warm-up or the audit that is due.
    fn take(&mut self, turn: Turn, site: &mut Site, is_first: bool) -> Result<(Outcome, f64)> {
        self.runner.custom = self.template.under(turn.treatment)?;
        if self.runner.hooks.set_up(&self.runner.custom)? {
            self.warm.clear();
        }
        let (warmup, form) = (self.template.warmup, turn.treatment.form());
        let whose = warmup.map_or(&form, |_| turn.treatment);
        let cold = self.warm.insert(whose.levels().key());
        let must_audit = self.runner.wrappers.needs_audit(turn.treatment);
        let (mut audit, mut kept) = (None, None);
        let mut start = Instant::now();
        if cold && warmup == Some(0) && !must_audit {
            kept = Some(self.runner.run(turn, site, false)?.outcome?);
        }
        // Only the default warm-up is given up for a long command.
        let may_keep = !cold || warmup.is_none();
        let mut warm_ups = if cold { warmup.unwrap_or(1) } else { 0 };
        if is_first && (must_audit || self.audits.is_due(turn.visit, cold)) {
            let (signs, run) = self.audit(turn, site)?;
            (audit, kept) = (Some(signs), kept.or(run.filter(|_| may_keep)));
            warm_ups = warm_ups.saturating_sub(1);
        }
        for _ in 0..warm_ups {
            let run = self.runner.run(turn, site, false)?;
            kept = Some(run.outcome?).filter(|_| may_keep && run.seconds >= WARM_UP_SECONDS);
        }
        let mut outcome = match kept {
            Some(outcome) => outcome,
            None => {
                start = Instant::now();
                self.runner.run(turn, site, false)?.outcome?
            }
        };
        if let Some(audit) = audit {
            if audit.failed_children.is_none() {
                outcome.warn(Code::Note, UNFOLLOWED);
            }
            outcome.work = outcome.work.map(|work| work.with_audit(audit));
        }
        Ok((outcome, start.elapsed().as_secs_f64()))
    }

    /// The signs, and a run that may stand as the timed one.
    fn audit(&mut self, turn: Turn, site: &mut Site) -> Result<(Work, Option<Outcome>)> {
        let Attempt {
            outcome,
            seconds,
            findings,
        } = self.runner.run(turn, site, true)?;
        self.runner.wrappers.learn(turn.treatment, &findings.stints);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            // Debuggers, sanitizers and set-uid programs fail when they are followed, and only then.
            Err(error) => {
                match self.runner.run(turn, site, false)?.outcome {
                    // Only the audit has seen its stdout.
                    Err(_) if !self.runner.stdout.is_negligible() => return Err(error),
                    again => again?,
                };
                if self.runner.run(turn, site, true)?.outcome.is_ok() {
                    return Err(error);
                }
                self.audits.abandoned = true;
                let missed = findings.missed();
                return Ok((
                    Work {
                        missed,
                        ..Work::default()
                    },
                    None,
                ));
            }
        };
        let mut signs = findings.signs();
        self.audits.note(turn.visit.round, &signs);
        self.audits.is_free = findings.undisturbed && seconds >= WARM_UP_SECONDS;
        signs.waited_for = self.runner.outsiders.learn(findings.outsiders);
        Ok((signs, Some(outcome).filter(|_| self.audits.is_free)))
    }
}

/// A visit's runs as one. The mean, because a cost that strikes now and then is still a cost.
fn mean(runs: Vec<Outcome>) -> Outcome {
    let mut columns: IndexMap<_, Vec<f64>> = IndexMap::new();
    let mut all = Outcome::default();
    for run in runs {
        for (row, value) in run.values {
            columns.entry(row).or_default().push(value);
        }
        all.failed = all.failed.max(run.failed);
        all.state = run.state;
        // With `--ignore-failure`, one run that fails must show.
        let exit = run.work.as_ref().map_or(0, |work| work.exit);
        all.work = all.work.or(run.work);
        if let Some(work) = all.work.as_mut().filter(|work| work.exit == 0) {
            work.exit = exit;
        }
        all.warnings.extend(run.warnings);
    }
    all.values = columns
        .into_iter()
        .map(|(row, values)| (row, values.iter().sum::<f64>() / values.len() as f64))
        .collect();
    all
}
