//! The loop over rounds, stops and workloads.

use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::{Observer, Saved, Stage, effect};
use crate::agent::factor::process::Treatment;
use crate::agent::process;
use crate::agent::workload::Visit;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Experiment;
use crate::plan::schedule::{self, Budget, Pace, Stop};
use crate::record::results::{Reading, Record, Round, Writer};
use crate::record::{Code, Warning};

struct Rounds<'a> {
    experiment: &'a Experiment,
    stage: &'a mut Stage,
    ledger: Ledger<'a>,
    observer: &'a mut dyn Observer,
    budget: Budget,
    pace: Pace,
    started: Instant,
    /// Seconds that the run had taken before it was resumed.
    earlier: f64,
    /// Seconds spent before the round under way.
    round_began: f64,
}

/// Returns why the run ended.
pub fn run(
    stage: &mut Stage,
    saved: &mut Saved,
    writer: &mut Writer,
    observer: &mut dyn Observer,
    started: Instant,
) -> Result<&'static str> {
    let experiment = &saved.experiment.clone();
    let (budget, earlier) = (Budget::of(experiment), writer.contents().seconds);
    let pace = Pace::new(experiment, budget.rounds.is_some());
    stage.deadline = budget
        .cap
        .map(|cap| started + Duration::from_secs_f64((cap - earlier).max(0.0)));
    let mut rounds = Rounds {
        experiment,
        stage,
        ledger: Ledger::new(experiment, writer),
        observer,
        budget,
        pace,
        started,
        earlier,
        round_began: earlier,
    };
    let ended = rounds.all(saved);
    let noted = rounds.ledger.note_noise();
    match ended {
        Err(error) if error.kind == ErrorKind::Interrupted && !process::stopping() => {
            rounds.out_of_time()
        }
        ended => ended.and_then(|reason| noted.map(|()| reason)),
    }
}

impl Rounds<'_> {
    fn all(&mut self, saved: &mut Saved) -> Result<&'static str> {
        self.ledger.warn_all(effect::caveats(self.experiment))?;
        for (index, error) in self.stage.unsupported().to_vec() {
            self.give_up(index, error)?;
        }
        let mut last = 0.0;
        loop {
            for goal in self.pace.new_goals(self.ledger.so_far()) {
                self.ledger.append(goal)?;
            }
            let so_far = self.ledger.so_far();
            let due = self.pace.due(so_far);
            if due.is_empty() {
                return Ok("precision");
            }
            if so_far.stops == 0
                && so_far.rounds > 0
                && !self.budget.allows(so_far.rounds, self.spent(), last)
            {
                return Ok(if self.budget.rounds == Some(so_far.rounds) {
                    "rounds"
                } else {
                    "budget"
                });
            }
            self.round_began = self.spent();
            self.round(&due, saved)?;
            last = self.spent() - self.round_began;
        }
    }

    fn round(&mut self, due: &[usize], saved: &mut Saved) -> Result<()> {
        let (number, done) = (self.ledger.so_far().rounds, self.ledger.so_far().stops);
        let stops = schedule::stops(self.experiment, number);
        for (index, stop) in stops.iter().enumerate().skip(done) {
            let before = Instant::now();
            let readings = self.stop(stop, due, saved)?;
            let part = Round {
                number,
                seconds: before.elapsed().as_secs_f64(),
                readings,
            };
            if index + 1 < stops.len() {
                self.ledger.append(Record::Stop(part))?;
                continue;
            }
            if number == 0 {
                effect::check_states(self.experiment, &self.ledger.so_far().data)?;
            }
            self.ledger.note_side_effects()?;
            self.ledger.append(Record::Round(part))?;
        }
        Ok(())
    }

    fn stop(&mut self, stop: &Stop, due: &[usize], saved: &mut Saved) -> Result<Vec<Reading>> {
        if self.experiment.boots() {
            let levels = self
                .experiment
                .labels(stop.guest.as_ref().unwrap_or(&stop.machine));
            self.show(&format!("booting {levels}"));
        }
        let round = self.ledger.so_far().rounds;
        let proven = self
            .stage
            .enter(stop, round, saved, self.ledger.writer(), self.observer)?;
        self.ledger.arrived(stop, &proven)?;
        let mut readings = Vec::new();
        for &index in due {
            if self.pace.is_dropped(index) {
                continue;
            }
            let spec = &self.experiment.workloads[index];
            self.show(&spec.name);
            let (variants, seed) = stop.visit(index);
            let treatments = variants
                .iter()
                .map(|variant| Treatment::of(&self.experiment.variants[*variant]))
                .collect();
            let visit = Visit {
                treatments,
                seed,
                effort: self.budget.effort,
                pin: self.experiment.options.pin.clone(),
            };
            let before = Instant::now();
            match self.stage.measure(spec, visit) {
                Ok(measured) => {
                    readings.extend(self.ledger.measured(spec, &variants, &proven, measured)?)
                }
                Err(error) if error.kind == ErrorKind::Unsupported => self.give_up(index, error)?,
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                Err(error) => return Err(error.at(format_args!("workload {}", spec.name))),
            }
            self.pace.spent(index, before.elapsed().as_secs_f64());
        }
        Ok(readings)
    }

    /// The other workloads go on, if there are any.
    fn give_up(&mut self, index: usize, error: Error) -> Result<()> {
        let name = &self.experiment.workloads[index].name;
        if !self.pace.drop_workload(index) {
            return Err(error.at(format_args!("workload {name}")));
        }
        let hint = error
            .hint
            .as_ref()
            .map(|hint| format!(" ({hint})"))
            .unwrap_or_default();
        let message = format!("{name} cannot run here: {error}{hint}");
        self.observer.log(&message);
        self.ledger
            .warn_all([Warning::new(Code::NotMeasured, message).of_workload(name)])
    }

    fn out_of_time(&self) -> Result<&'static str> {
        if self.ledger.so_far().rounds > 0 {
            return Ok("budget");
        }
        Err(
            Error::failed("the budget ran out before the first round was complete")
                .hint("raise --budget, or give --rounds in its place"),
        )
    }

    fn spent(&self) -> f64 {
        self.earlier + self.started.elapsed().as_secs_f64()
    }

    fn show(&mut self, doing: &str) {
        let (so_far, spent) = (self.ledger.so_far(), self.spent());
        // The pace is that of the whole rounds: the one under way would make it look slower.
        let mut left = self.budget.left(so_far.rounds, self.round_began);
        if let Some(last) = self.pace.last_round(so_far) {
            let round = self.round_began / f64::from(so_far.rounds.max(1));
            left = left.min(f64::from(last.saturating_sub(so_far.rounds)) * round);
        }
        left -= spent - self.round_began;
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        self.observer.progress(
            duration(spent),
            duration(left),
            &format!("round {}: {doing}", so_far.rounds + 1),
        );
    }
}
