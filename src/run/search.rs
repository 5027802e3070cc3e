//! `bisect`: the ordinary rounds, over whichever levels the search asks for next.

use std::time::{Duration, Instant};

use super::controller::Controller;
use super::ended::{Ended, Flow};
use super::machines::Machines;
use super::rounds;
use super::saved::RunFiles;
use crate::answer::bisect::{self, Wanted};
use crate::error::{Error, Result};
use crate::plan::{Experiment, Focus};
use crate::prose::{distinct, list};
use crate::record::results::Record;
use crate::record::{Code, MOST_FAILED, Point, Purpose, Skip, Subset, Trail, Warning};

/// With so many levels skipped before any round, the fault is most likely not theirs.
const MOST_FIRST_SKIPS: usize = 3;
/// Between boots a control is cheap. Else only the steps that are reported begin with one.
const CONTROL_ROUNDS: u32 = 14;

struct Steps<'a> {
    experiment: &'a Experiment,
    machines: &'a mut Machines,
    files: &'a mut RunFiles,
    controller: &'a Controller,
}

pub fn run(
    experiment: &Experiment,
    machines: &mut Machines,
    files: &mut RunFiles,
    controller: &Controller,
    started: Instant,
) -> Ended {
    let mut steps = Steps {
        experiment,
        machines,
        files,
        controller,
    };
    let (Ok(ended) | Err(ended)) = steps.all(started);
    ended
}

impl Steps<'_> {
    fn trail(&self) -> Result<&Trail> {
        let trail = self.files.so_far().data.trail.as_ref();
        trail.ok_or_else(|| Error::usage("the results file is not that of a search"))
    }

    fn all(&mut self, started: Instant) -> Flow<Ended> {
        let earlier = self.files.so_far().seconds;
        while let Some(wanted) = bisect::next(&self.files.so_far().data, self.trail()?) {
            if wanted.is_new {
                self.begin(&wanted)?;
            }
            let focused = self.experiment.focused(self.trail()?, self.focus(&wanted)?);
            // The rounds count what the file has as spent before they began.
            let recorded = Duration::try_from_secs_f64(self.files.so_far().seconds - earlier);
            let (since, first) = (started + recorded.unwrap_or_default(), self.samples());
            match rounds::run(&focused, self.machines, self.files, self.controller, since) {
                Ended::AllRounds => self.skip_failing(first)?,
                Ended::Failed(error) => self.recover(error)?,
                ended => return Ok(ended),
            }
        }
        rounds::clean_up(self.experiment, self.machines, self.files, self.controller)?;
        Ok(Ended::Precise)
    }

    fn samples(&self) -> usize {
        self.files.so_far().data.samples.len()
    }

    fn begin(&mut self, Wanted { step, .. }: &Wanted) -> Result<()> {
        for &point in &step.points {
            if self.trail()?.variant(point).is_none() {
                let mut levels = self.experiment.labels(&self.experiment.subset(point));
                let (known, factor) = (
                    &self.files.so_far().data.variants,
                    &self.trail()?.search.factor,
                );
                // Words that a label hides may be all that sets it apart.
                if known.iter().any(|variant| variant.levels == levels) {
                    let label = levels.get(factor).unwrap_or_default();
                    levels.set(factor, &format!("{label} #{}", known.len() + 1));
                }
                self.files
                    .record(Record::Subset(Subset { point, levels }))?;
            }
        }
        self.files.record(Record::Step((**step).clone()))?;
        let levels = Vec::from_iter(step.points.iter().map(|point| self.label(*point)));
        let doing = match (step.purpose, &levels[..]) {
            (Purpose::Ends, _) => format!("the ends, {}", list(&levels, 2)),
            (Purpose::Confirm, _) => format!("fresh rounds of {}", list(&levels, 8)),
            (_, [_, middle, _]) if !self.trail()?.search.edits.is_empty() => middle.clone(),
            (_, [low, middle, high]) => format!("{middle}, between {low} and {high}"),
            _ => list(&levels, 8),
        };
        let number = self.trail()?.steps.len();
        self.controller.notice(format!("Step {number}: {doing}."));
        Ok(())
    }

    fn label(&self, point: Point) -> String {
        let label = self.files.so_far().data.level_at(point);
        format!("`{}`", label.unwrap_or_default())
    }

    fn focus(&self, Wanted { step, rounds, .. }: &Wanted) -> Result<Focus> {
        let (trail, so_far) = (self.trail()?, self.files.so_far());
        let row = (step.row).and_then(|row| so_far.data.rows.get_index(row as usize));
        let is_reported = matches!(step.purpose, Purpose::Ends | Purpose::Confirm);
        let controlled = trail.search.rounds.is_some() || *rounds <= CONTROL_ROUNDS;
        let is_wanted = |name: &String| {
            let given_up = |warning: &Warning| {
                warning.code == Code::NotMeasured && warning.workload.as_ref() == Some(name)
            };
            !so_far.data.warnings.iter().any(given_up)
                && match self.experiment.companions.contains(name) {
                    true => is_reported && (trail.search.boots || controlled),
                    false => row.is_none_or(|row| row.workload == *name),
                }
        };
        let names = self
            .experiment
            .workloads
            .iter()
            .map(|spec| spec.name.clone());
        let began = trail.steps.last().map_or(0, |taken| taken.rounds.start);
        let likely = bisect::likely_steps(&trail.search, self.experiment.variants.len());
        let to_come = match step.purpose {
            Purpose::Confirm => 0,
            _ => likely.saturating_sub(trail.steps.len() as u32).max(1),
        };
        let until = began.saturating_add(*rounds);
        Ok(Focus {
            variants: step
                .points
                .iter()
                .filter_map(|at| trail.variant(*at))
                .collect(),
            workloads: names.filter(is_wanted).collect(),
            until,
            then: to_come.saturating_mul(until / trail.steps.len().max(1) as u32),
        })
    }

    /// A level whose requests fail has no speed to compare.
    fn skip_failing(&mut self, first: usize) -> Flow<()> {
        let data = &self.files.so_far().data;
        let new = data.samples.iter().skip(first);
        let new = Vec::from_iter(new.filter(|it| data.rows[it.row as usize].is_headline()));
        let mut failing = distinct(new.iter().map(|sample| sample.variant));
        let visited = failing.len();
        failing.retain(|variant| {
            let own = new.iter().filter(|sample| sample.variant == *variant);
            let failed = own.clone().filter(|sample| sample.failed > MOST_FAILED);
            failed.count() * 2 > own.count()
        });
        // If all do, the report says so.
        for variant in failing.iter().filter(|_| failing.len() < visited) {
            let error = Error::failed("most of its runs had failed requests");
            self.skip(*variant as usize, "had errors", error)?;
        }
        Ok(())
    }

    /// Goes on without the level that failed, if it is known which one did.
    fn recover(&mut self, error: Error) -> Flow<()> {
        let Some(blame) = error.blame.clone() else {
            return Err(error.into());
        };
        let (samples, mut variants) = (&self.files.so_far().data.samples, blame.variants);
        if variants.len() > 1 {
            variants.retain(|it| samples.iter().all(|sample| sample.variant as usize != *it));
        }
        let [variant] = variants[..] else {
            return Err(error.into());
        };
        self.skip(variant, blame.reason, error)?;
        self.machines.start_afresh(self.experiment)
    }

    fn skip(&mut self, variant: usize, reason: &str, error: Error) -> Flow<()> {
        let trail = self.trail()?;
        let is_last_pair = match trail.search.edits[..] {
            [] => trail.skipped.len() + 2 >= trail.points.len(),
            _ => variant < 2,
        };
        let is_hopeless = self.samples() == 0 && trail.skipped.len() >= MOST_FIRST_SKIPS;
        let point = trail
            .points
            .get(variant)
            .filter(|_| !is_last_pair && !is_hopeless);
        let Some(&point) = point else {
            return Err(error.into());
        };
        let (level, reason) = (self.label(point), reason.to_owned());
        (self.controller).notice(format!("Skipping {level}, which {reason}: {error}"));
        Ok(self.files.record(Record::Skip(Skip { point, reason }))?)
    }
}
