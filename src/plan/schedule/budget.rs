//! How long a run may take, and how long it is likely to.

use std::fmt::{self, Display};
use std::time::Duration;

use super::order::{Batch, batches};
use crate::agent::workload::Spec;
use crate::answer::bisect;
use crate::plan::Experiment;
use crate::prose::count;
use crate::quantity::about;
use crate::record::Design;

/// Rough costs in seconds, for estimates only.
const GUEST_BOOT: f64 = 5.0;
const REBOOT: f64 = 90.0;

/// Guests side by side narrow the interval with each turn, and up to here turns are cheap beside a boot.
const BRIEF: f64 = 2.5;

/// The default budget lies between these, in seconds.
const SHORTEST: f64 = 10.0;
const LONGEST: f64 = 240.0;
const FIRST_RUN: f64 = 15.0;

/// A visit with profiles takes so many times as long, and so does the shortest default budget.
const PROFILED: f64 = 2.5;
const SHORTEST_PROFILED: f64 = PROFILED * SHORTEST;

/// The default budget stretches to give the statistics this many rounds; past `LONGEST`, half.
const FEWEST_ROUNDS: u32 = 10;

#[derive(Debug, Clone)]
pub struct Budget {
    /// Exactly so many, whatever their precision.
    pub rounds: Option<u32>,
    /// For a whole search, how many steps are likely; within one, the rounds that may follow `rounds`.
    steps: Option<u32>,
    then: u32,
    /// The user's hard cap, in seconds.
    pub cap: Option<f64>,
    /// The default, which holds where neither is given.
    soft: f64,
    /// The estimate for a round, without the user's commands.
    round: f64,
    /// The one guest that serves all rounds where no factor needs a boot.
    start: f64,
    /// How often a round runs work whose time only running it can tell.
    command_runs: usize,
    in_guest: bool,
    /// Passed to workloads: a boot is too dear to spend on a few milliseconds of work.
    pub effort: f64,
}

impl Budget {
    pub fn of(experiment: &Experiment) -> Self {
        let seconds_at = |effort| {
            let passes = |spec: &Spec| {
                if experiment.profiles(spec) {
                    PROFILED
                } else {
                    1.0
                }
            };
            let seconds = |spec: &Spec| Some(passes(spec) * spec.build().ok()?.seconds(effort)?);
            Vec::from_iter(experiment.workloads.iter().map(seconds))
        };
        let is_brief = |effort: &f64| seconds_at(*effort).iter().flatten().sum::<f64>() <= BRIEF;
        let effort = match experiment.boots() {
            true if experiment.guests_take_turns => [60.0, 40.0, 30.0, 20.0]
                .into_iter()
                .find(is_brief)
                .unwrap_or(10.0),
            true => 10.0,
            false => 1.0,
        };
        let seconds = seconds_at(effort);
        let variants = experiment.visited().len();
        let (reboots, guests) = boots_in_a_round(experiment);
        let round = seconds.iter().flatten().sum::<f64>() * variants as f64
            + reboots as f64 * REBOOT
            + guests as f64 * GUEST_BOOT;
        let cap = experiment.options.budget.map(|budget| budget.as_secs_f64());
        let soft = match experiment.design {
            _ if experiment.boots() => (12.0 * round).clamp(SHORTEST, LONGEST),
            Design::OneAtATime => FIRST_RUN,
            _ => (25.0 * round).clamp(SHORTEST, LONGEST),
        };
        let soft = soft.max(if experiment.options.profile {
            SHORTEST_PROFILED
        } else {
            0.0
        });
        // Whoever lends a machine wants to know beforehand how often it will reboot.
        let rounds = experiment
            .options
            .rounds
            .or((reboots > 0 && cap.is_none()).then_some(FEWEST_ROUNDS));
        let (rounds, steps, then) = match (&experiment.search, &experiment.focus) {
            (_, Some(focus)) => (Some(focus.until), None, focus.then),
            (Some(search), None) => (None, Some(bisect::likely_steps(search, variants)), 0),
            (None, None) => (rounds, None, 0),
        };
        let in_guest = experiment.targets.vm.is_some();
        let boots_once = in_guest && !experiment.boots();
        let command_runs = seconds.iter().filter(|seconds| seconds.is_none()).count() * variants;
        Self {
            rounds,
            steps,
            then,
            cap,
            soft,
            round,
            start: if boots_once { GUEST_BOOT } else { 0.0 },
            command_runs,
            in_guest,
            effort,
        }
    }

    /// Whether to start another round, after `rounds` that took `spent` seconds, the last of them `last`.
    pub fn allows(&self, rounds: u32, spent: f64, last: f64) -> bool {
        if self.cap.is_some_and(|cap| spent + last > cap) {
            return false;
        }
        match (self.rounds, self.cap) {
            (Some(exactly), _) => rounds < exactly,
            (None, Some(_)) => true,
            (None, None) => spent + last <= self.soft || rounds < fewest_rounds(spent + last),
        }
    }

    /// The seconds still to go if precision does not end the run sooner.
    pub fn left(&self, rounds: u32, spent: f64) -> f64 {
        let round = match rounds {
            0 => self.round,
            _ => spent / f64::from(rounds),
        };
        let total = match (self.rounds, self.cap) {
            (Some(exactly), _) if rounds == 0 => self.start + f64::from(exactly) * round,
            (Some(exactly), _) => (f64::from(exactly) + f64::from(self.then)) * round,
            (None, Some(cap)) => cap,
            (None, None) => {
                let stretched = (f64::from(FEWEST_ROUNDS) * round)
                    .min(LONGEST.max(f64::from(FEWEST_ROUNDS / 2) * round));
                self.soft.max(stretched)
            }
        };
        (total.min(self.cap.unwrap_or(f64::INFINITY)) - spent).max(0.0)
    }
}

fn fewest_rounds(spent: f64) -> u32 {
    if spent > LONGEST {
        FEWEST_ROUNDS / 2
    } else {
        FEWEST_ROUNDS
    }
}

/// Of the real machine, and of guests.
fn boots_in_a_round(experiment: &Experiment) -> (usize, usize) {
    if !experiment.boots() {
        return (0, 0);
    }
    let batches = batches(experiment, 0);
    let reboots = if experiment.reboots() {
        batches.chunk_by(|a, b| a.machine == b.machine).count()
    } else {
        0
    };
    let boots = batches.chunk_by(Batch::same_boot);
    let guests = boots.filter(|boot| boot[0].guest.is_some());
    (reboots, guests.count())
}

impl Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time =
            |seconds: f64| about(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let expected = time(self.left(0, 0.0));
        if let Some(steps) = self.steps {
            write!(f, "about {steps} steps of several rounds each")?;
            return (self.cap).map_or(Ok(()), |cap| write!(f, ", in at most {}", time(cap)));
        }
        match (self.rounds, self.cap) {
            (Some(rounds), cap) => {
                let all = count(rounds, "round");
                write!(f, "{all}, expected to take about {expected}")?;
                if self.command_runs > 0 {
                    let runs = self.command_runs as u64 * u64::from(rounds);
                    write!(f, " plus {} of unknown length", count(runs, "run"))?;
                }
                cap.map_or(Ok(()), |cap| {
                    write!(f, ", but fewer if {} run out first", time(cap))
                })
            }
            (None, Some(_)) => write!(f, "at most {expected}"),
            (None, None) if self.command_runs > 0 => write!(
                f,
                "about {expected}, or as long as {FEWEST_ROUNDS} rounds take"
            ),
            (None, None) => write!(f, "about {expected}"),
        }?;
        match self.in_guest && self.cap.is_none() {
            true => f.write_str("; an emulated guest can take several times as long"),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds_run(rounds: Option<u32>, cap: Option<f64>, each: f64) -> u32 {
        let budget = Budget {
            rounds,
            steps: None,
            then: 0,
            cap,
            soft: 10.0,
            round: 0.0,
            start: 0.0,
            command_runs: 2,
            in_guest: false,
            effort: 1.0,
        };
        (1..)
            .find(|&done| !budget.allows(done, f64::from(done) * each, each))
            .unwrap()
    }

    #[test]
    fn the_default_stretches_for_slow_commands_and_a_cap_never_does() {
        assert_eq!(rounds_run(None, None, 0.125), 80);
        assert_eq!(rounds_run(None, None, 4.0), 10);
        assert_eq!(rounds_run(None, None, 600.0), 5);
        assert_eq!(rounds_run(None, Some(10.0), 4.0), 2);
        assert_eq!(rounds_run(Some(7), None, 600.0), 7);
        assert_eq!(rounds_run(Some(7), Some(10.0), 4.0), 2);
    }
}
