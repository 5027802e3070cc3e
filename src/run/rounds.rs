//! The loop over rounds, batches and workloads.

use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::controller::{Controller, Event};
use super::effect;
use super::ended::{Ended, Flow};
use super::hangs::{self, Timetable};
use super::machines::Machines;
use super::recorder::{Proven, Recorder};
use super::saved::RunFiles;
use super::visit::Cut;
use crate::agent::workload::Visit;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Experiment;
use crate::plan::schedule::{self, Batch, Budget, Pace};
use crate::record::results::{Reading, Record, Round};
use crate::record::{Code, Warning, public};

struct Rounds<'a> {
    experiment: &'a Experiment,
    machines: &'a mut Machines,
    recorder: Recorder<'a>,
    controller: &'a Controller,
    budget: Budget,
    pace: Pace,
    started: Instant,
    /// The end of a hard budget.
    deadline: Option<Instant>,
    /// Seconds that the run had taken before it was resumed.
    earlier: f64,
    /// Seconds spent before the round under way.
    round_began: f64,
    /// Whether this process has seen a whole round, and so knows how long visits take.
    knows_pace: bool,
}

pub fn run(
    experiment: &Experiment,
    machines: &mut Machines,
    files: &mut RunFiles,
    controller: &Controller,
    started: Instant,
) -> Ended {
    let (budget, earlier) = (Budget::of(experiment), files.so_far().seconds);
    let left = |cap: f64| Duration::from_secs_f64((cap - earlier).max(0.0));
    let mut rounds = Rounds {
        experiment,
        machines,
        recorder: Recorder::new(experiment, files),
        controller,
        pace: Pace::new(experiment, budget.rounds.is_some()),
        deadline: budget.cap.map(|cap| started + left(cap)),
        budget,
        started,
        earlier,
        round_began: earlier,
        knows_pace: false,
    };
    let (Ok(ended) | Err(ended)) = rounds.all().and_then(|ended| match experiment.focus {
        Some(_) => Ok(ended),
        None => clean_up(
            experiment,
            rounds.machines,
            rounds.recorder.files,
            controller,
        )
        .map(|()| ended),
    });
    match (rounds.recorder.note_noise(), ended) {
        (_, Ended::BudgetSpent) if rounds.recorder.so_far().rounds == 0 => {
            Error::failed("the budget ran out before the first round was complete")
                .hint("raise --budget, or give --rounds in its place; if something hangs, --timeout shows what")
                .into()
        }
        (Err(error), ended) if ended.completion().is_some() => error.into(),
        (_, ended) => ended,
    }
}

impl Rounds<'_> {
    fn all(&mut self) -> Flow<Ended> {
        self.recorder.warn_all(effect::caveats(self.experiment))?;
        let obstacles = std::mem::take(&mut self.machines.obstacles);
        for (index, error) in obstacles.unsupported {
            self.give_up(index, error)?;
        }
        self.recorder.warn_all(obstacles.warnings)?;
        let mut last = 0.0;
        loop {
            for goal in self.pace.new_goals(self.recorder.so_far()) {
                self.recorder.files.record(goal)?;
            }
            let so_far = self.recorder.so_far();
            let due = self.pace.due(so_far);
            if due.is_empty() {
                return Ok(Ended::Precise);
            }
            if so_far.batches == 0
                && so_far.rounds > 0
                && !self.budget.allows(so_far.rounds, self.spent(), last)
            {
                return Ok(if self.budget.rounds == Some(so_far.rounds) {
                    Ended::AllRounds
                } else {
                    Ended::BudgetSpent
                });
            }
            self.round_began = self.spent();
            self.round(&due)?;
            last = self.spent() - self.round_began;
        }
    }

    fn round(&mut self, due: &[usize]) -> Flow<()> {
        let (number, done) = (
            self.recorder.so_far().rounds,
            self.recorder.so_far().batches,
        );
        let batches = schedule::batches(self.experiment, number);
        let mut rest = batches.get(done..).unwrap_or_default();
        while !rest.is_empty() {
            let together = schedule::together(rest, self.machines.room());
            let before = self.spent();
            let readings = self.batches(together, due)?;
            let seconds = (self.spent() - before) / together.len() as f64;
            for readings in readings {
                rest = &rest[1..];
                let part = Round {
                    number,
                    seconds,
                    readings,
                };
                if !rest.is_empty() {
                    self.recorder.files.record(Record::Batch(part))?;
                    continue;
                }
                if number == 0 {
                    effect::check_states(self.experiment, &self.recorder.so_far().data)?;
                }
                self.recorder.note_side_effects()?;
                self.recorder.files.record(Record::Round(part))?;
            }
        }
        self.knows_pace |= done == 0;
        Ok(())
    }

    /// The readings of each of `batches`, which are booted at once.
    fn batches(&mut self, batches: &[Batch], due: &[usize]) -> Flow<Vec<Vec<Reading>>> {
        if self.experiment.boots() {
            self.show(&match schedule::guests(batches)[..] {
                [] => format!("booting {}", self.experiment.labels(&batches[0].machine)),
                [levels] => format!("booting {}", self.experiment.labels(levels)),
                ref guests => format!("booting {} guests", guests.len()),
            });
        }
        (self.machines).boot(batches, self.deadline, self.recorder.files)?;
        let mut readings = vec![Vec::new(); batches.len()];
        // Guests in the same system state run side by side.
        let mut groups: IndexMap<_, Vec<usize>> = IndexMap::new();
        for (place, batch) in batches.iter().enumerate() {
            groups.entry(batch.system.key()).or_default().push(place);
        }
        for places in groups.values() {
            let group = Vec::from_iter(places.iter().map(|place| &batches[*place]));
            let mut states = Vec::new();
            for batch in &group {
                let proven = self.machines.enter(batch, self.recorder.files)?;
                self.recorder.arrived(batch, &proven)?;
                states.push(proven);
            }
            for &workload in due {
                for (place, more) in places.iter().zip(self.visit(workload, &group, &states)?) {
                    readings[*place].extend(more);
                }
            }
        }
        Ok(readings)
    }

    /// One workload's readings in each of `batches`, or in none if it cannot run here.
    fn visit(
        &mut self,
        workload: usize,
        batches: &[&Batch],
        states: &[Proven],
    ) -> Flow<Vec<Vec<Reading>>> {
        if self.pace.is_dropped(workload) {
            return Ok(Vec::new());
        }
        let (experiment, spec) = (self.experiment, &self.experiment.workloads[workload]);
        self.show(&spec.name);
        let visit = |batch: &&Batch| {
            // In one order, so that like treatments lie side by side.
            let seed = batches[0].seed;
            let (variants, seed) = Batch {
                seed,
                ..Batch::clone(batch)
            }
            .visit(workload);
            let treatment = |variant: &usize| experiment.treatment(*variant);
            let visit = Visit {
                treatments: variants.iter().map(treatment).collect(),
                round: self.recorder.so_far().rounds,
                seed,
                effort: self.budget.effort,
                pin: experiment.options.pin.clone(),
                profile: experiment.profiles(spec),
                from_host: Default::default(),
            };
            (variants, visit)
        };
        let (variants, visits): (Vec<_>, _) = batches.iter().map(visit).unzip();
        let before = self.spent();
        let wait = self.timetable(workload).wait(spec, &self.budget);
        let measured = match self.machines.measure(spec, batches, visits, wait) {
            Ok(measured) => measured,
            Err(cut) => return self.cut(workload, &variants, cut).map(|()| Vec::new()),
        };
        let round = self.recorder.so_far().rounds;
        self.pace.spent(workload, round, self.spent() - before);
        let mut readings = Vec::new();
        for ((variants, proven), measured) in variants.iter().zip(states).zip(measured) {
            readings.push(self.recorder.measured(spec, variants, proven, measured)?);
        }
        Ok(readings)
    }

    fn timetable(&self, workload: usize) -> Timetable {
        Timetable {
            now: self.controller.world.now(),
            deadline: self.deadline,
            left: duration(self.left()),
            longest: (self.knows_pace).then(|| duration(self.pace.longest(workload))),
            usual: duration(self.pace.usual(workload)),
            slowest: duration(self.pace.slowest(workload)),
        }
    }

    /// Ends the run, unless the workload only cannot run here. `variants` are each visit's, in its order.
    fn cut(&mut self, index: usize, variants: &[Vec<usize>], Cut { ended, lost }: Cut) -> Flow<()> {
        let name = &self.experiment.workloads[index].name;
        let Some(lost) = lost else {
            return match ended {
                Ended::Failed(error) if error.kind == ErrorKind::Unsupported => {
                    Ok(self.give_up(index, error)?)
                }
                ended => Err(ended.at(format_args!("workload {name}"))),
            };
        };
        let variants = &variants[lost.visit];
        let one = lost.treatment.and_then(|place| variants.get(place..=place));
        let under = self.recorder.shared_labels(one.unwrap_or(variants));
        let round = self.recorder.so_far().rounds + 1;
        let place = match under.iter().next() {
            Some(_) => format!("under {under}, workload {name}"),
            None => format!("workload {name}"),
        };
        if self.experiment.search.is_some() {
            let (error, reason) = match lost.hung {
                true => (Error::failed("it hung, and was ended"), "hung"),
                false => (ended.error(), "failed"),
            };
            return Err(error
                .at(place)
                .blaming(one.unwrap_or(variants), reason)
                .into());
        }
        // With no round so far there are no survivors, and the cause is most likely the set-up.
        if round > 1 {
            (self.recorder).warn_all([hangs::warning(name, under, round, &lost)])?;
        }
        let is_past = |deadline| self.controller.world.now() >= deadline;
        if lost.hung && self.budget.rounds.is_some() && !self.deadline.is_some_and(is_past) {
            let error = Error::failed(format!("it hung in round {round}, and was ended"))
                .hint("if it is only slow at times, give --timeout with a longer limit");
            return Err(error.at(place).into());
        }
        Err(ended.at(place))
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
        self.controller.notice(&message);
        let options = self.experiment.workloads[index].options.iter();
        let message = options.fold(message, |message, (key, value)| {
            message.replace(value, &public::label(key, value))
        });
        self.recorder
            .warn_all([Warning::new(Code::NotMeasured, message).of_workload(name)])
    }

    fn spent(&self) -> f64 {
        self.earlier + (self.controller.world.now() - self.started).as_secs_f64()
    }

    /// The seconds that the run is expected to take from now on.
    fn left(&self) -> f64 {
        let so_far = self.recorder.so_far();
        // The pace is that of the whole rounds: the one under way would make it look slower.
        let left = self.budget.left(so_far.rounds, self.round_began);
        left - (self.spent() - self.round_began)
    }

    fn show(&mut self, doing: &str) {
        let (so_far, spent) = (self.recorder.so_far(), self.spent());
        let mut left = self.left();
        if let Some(last) = self.pace.last_round(so_far) {
            let round = self.round_began / f64::from(so_far.rounds.max(1));
            let to_goal = f64::from(last.saturating_sub(so_far.rounds)) * round;
            left = left.min(to_goal - (spent - self.round_began));
        }
        (self.controller.listener)(&Event::Progress {
            spent: duration(spent),
            left: duration(left),
            doing: format!("round {}: {doing}", so_far.rounds + 1),
        });
    }
}

/// What was measured stands even if this fails.
pub fn clean_up(
    experiment: &Experiment,
    machines: &mut Machines,
    files: &mut RunFiles,
    controller: &Controller,
) -> Flow<()> {
    let mut own = (experiment.workloads.iter()).flat_map(|spec| &spec.custom);
    if own.all(|custom| custom.cleanup.is_none()) {
        return Ok(());
    }
    match machines.finish() {
        Err(Ended::Failed(error)) => {
            controller.notice(error.to_string());
            let note = Warning::new(Code::Note, "The cleanup line failed.");
            Ok(Recorder::new(experiment, files).warn_all([note])?)
        }
        other => other,
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
