//! A visit for `explain`: the measurement itself, which nothing watches, and then the same work
//! again for each pass. So a profile never enters a workload's figures.

use std::time::Instant;

use crate::agent::factor::process::Treatment;
use crate::agent::profile::{Harvest, Pass, Profiler};
use crate::agent::protocol::{Measure, Measured};
use crate::agent::workload::{Outcome, Visit};
use crate::error::Result;
use crate::record::{Code, Warning};

/// Calls vary little from round to round, so past the first rounds, one in `COUNT_EVERY` counts them.
const FIRST_COUNTS: u32 = 5;
const COUNT_EVERY: u32 = 10;

/// Seconds between samples. A short run gets the shortest, and a long one no more than `MOST_SAMPLES`.
const USUAL_PERIOD: f64 = 250e-6;
const SHORTEST_PERIOD: f64 = 50e-6;
const FEWEST_SAMPLES: f64 = 20.0;
const MOST_SAMPLES: f64 = 50_000.0;

/// A few milliseconds of work would give too few samples. A server's load has its own length.
const LEAST_EFFORT: f64 = 3.0;

const UNWATCHED: &str = "Only a process that spectax starts can be sampled. Give it the server's command, with `--server`.";

/// `work` makes one visit.
pub fn measure(
    profiler: &Profiler,
    call: &Measure,
    mut work: impl FnMut(&Visit) -> Result<Measured>,
) -> Result<Measured> {
    let mut visit = call.visit.clone();
    if !call.workload.serves() {
        visit.effort = visit.effort.max(LEAST_EFFORT);
    }
    let start = Instant::now();
    let mut measured = work(&visit)?;
    let (outcomes, seconds) = (&mut measured.outcomes, start.elapsed().as_secs_f64());
    let counts = visit.round < FIRST_COUNTS || visit.round.is_multiple_of(COUNT_EVERY);
    let subject = |own: &Treatment| (call.workload.name.clone(), own.levels().key());
    let subjects = Vec::from_iter(visit.treatments.iter().map(subject));
    // The samples' system calls are named from the count, and a new boot has none yet.
    let counting = (counts || !profiler.has_counted(&subjects)).then_some(Pass::Counting);
    let sampling = Pass::Sampling(period(outcomes, seconds));
    for pass in counting.into_iter().chain([sampling]) {
        let watches = match profiler.begin(pass, subjects.clone())? {
            Ok(watches) => watches,
            Err(missing) => {
                let gap = Warning::new(Code::PartialProfile, missing);
                (outcomes.iter_mut()).for_each(|outcome| outcome.warnings.push(gap.clone()));
                continue;
            }
        };
        let mut watched = visit.clone();
        if matches!(pass, Pass::Counting) && !call.workload.serves() {
            watched.effort = 1.0;
        }
        for (treatment, watch) in watched.treatments.iter_mut().zip(watches) {
            treatment.be_watched(watch);
        }
        let (repeated, harvests) = (work(&watched), profiler.end());
        repeated?;
        for (outcome, harvest) in outcomes.iter_mut().zip(harvests?) {
            if harvest.profiles.is_empty() && harvest.gaps.is_empty() {
                outcome.warn(Code::PartialProfile, UNWATCHED);
            }
            keep(outcome, harvest);
        }
    }
    Ok(measured)
}

/// A row's samples join the calls that were counted before.
fn keep(outcome: &mut Outcome, harvest: Harvest) {
    outcome.warnings.extend(harvest.gaps);
    for mut profile in harvest.profiles {
        let counted = (outcome.profiles).extract_if(.., |old| old.metric == profile.metric);
        profile.calls = profile.calls.or(counted.last().and_then(|old| old.calls));
        outcome.profiles.push(profile);
    }
}

/// One for all treatments, so that sampling slows them alike.
fn period(outcomes: &[Outcome], seconds: f64) -> f64 {
    let cpu_of_a_run = |outcome: &Outcome| {
        let times = outcome.values.iter();
        let find = |metric| times.clone().find(|(row, _)| row.metric.ends_with(metric));
        Some(find("user")?.1 + find("sys")?.1)
    };
    let run = outcomes.iter().filter_map(cpu_of_a_run).reduce(f64::min);
    let for_short = run.map_or(USUAL_PERIOD, |cpu| cpu / FEWEST_SAMPLES);
    let busy = run.unwrap_or(seconds / outcomes.len().max(1) as f64);
    (for_short.clamp(SHORTEST_PERIOD, USUAL_PERIOD)).max(busy / MOST_SAMPLES)
}
