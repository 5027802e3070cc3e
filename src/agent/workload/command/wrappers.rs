//! What it costs to load a preloaded allocator. `LD_PRELOAD` makes a wrapper such as `env` or `sh`
//! pay that too, which it would not if the program behind it were linked to the allocator.

use std::collections::HashMap;

use super::timed::{self, Timing};
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Stint};
use crate::estimate::median;
use crate::prose::list;
use crate::record::{Code, LevelsKey, Warning};

const TRIES: usize = 15;

/// A program that starts another is a wrapper if it takes less CPU time than this many empty ones.
const LIGHT: f64 = 3.0;

/// The share of a run from which the loading is worth a note.
const NOTABLE: f64 = 0.02;

/// By treatment, for those that preload.
#[derive(Default)]
pub struct Wrappers(HashMap<LevelsKey, Option<Toll>>);

struct Toll {
    /// Seconds that each start of a program gains.
    each: f64,
    wrappers: Vec<String>,
}

impl Wrappers {
    pub fn needs_audit(&self, treatment: &Treatment) -> bool {
        treatment.preloading().is_some() && !self.0.contains_key(&treatment.levels().key())
    }

    pub fn learn(&mut self, treatment: &Treatment, stints: &[Stint]) {
        if let Some(preloading) = treatment.preloading() {
            let toll = || {
                let (each, empty) = time_empty_program(&preloading)?;
                let has_it = |stint: &&Stint| {
                    preloading
                        .levels()
                        .iter()
                        .all(|(factor, _)| stint.marks.iter().all(|mark| mark != factor))
                };
                let wrappers = leading(stints, LIGHT * empty).into_iter().filter(has_it);
                let wrappers = wrappers.map(|stint| stint.program.clone()).collect();
                Some(Toll { each, wrappers })
            };
            self.0.entry(treatment.levels().key()).or_insert_with(toll);
        }
    }

    /// Takes the wrappers' loading out of `timing`, and says what matters of it.
    pub fn refund(&self, treatment: &Treatment, timing: &mut Timing) -> Option<Warning> {
        let Toll { each, wrappers } = self.0.get(&treatment.levels().key())?.as_ref()?;
        let (refund, cpu) = (each * wrappers.len() as f64, timing.user + timing.sys);
        let is_notable = each.max(refund) > NOTABLE * timing.real;
        // Each wrapper has also started as an empty program does, so this cap is seldom met.
        let kept = |seconds: f64| 1.0 - (refund / seconds).min(0.9);
        timing.real *= kept(timing.real);
        timing.user *= kept(cpu);
        timing.sys *= kept(cpu);

        let subject = format!(
            "Under {}, a program takes",
            treatment.preloading()?.levels()
        );
        let mut message = format!(
            "{subject} {:.1} ms longer to start, as it would if it were linked to that library. This counts",
            each * 1e3
        );
        message += &match wrappers.as_slice() {
            [] => " as part of the change.".to_owned(),
            names => format!(
                " for the work, but is taken off for what only starts it: {}.",
                list(names.iter().map(|name| format!("`{name}`")), 4)
            ),
        };
        is_notable.then(|| Warning::new(Code::Note, message).about(subject))
    }
}

/// The CPU time that an empty program gains under `preloading`, and what it then takes. Loading is
/// all CPU time, which other load does not stretch.
fn time_empty_program(preloading: &Treatment) -> Option<(f64, f64)> {
    let program = process::find("true", "coreutils").ok()?;
    let launch = timed::Launch {
        cpu: Some(rustix::thread::sched_getcpu()),
        ..timed::Launch::default()
    };
    let time = |treatment| {
        let exited = timed::run(process::command(&program), treatment, launch).ok()?;
        Some(exited.timing.user + exited.timing.sys)
    };
    let plain = Treatment::default();
    let pairs = (0..TRIES).map(|_| time(preloading).zip(time(&plain)));
    let pairs = pairs.collect::<Option<Vec<_>>>()?;
    let gained = median(pairs.iter().map(|(with, without)| with - without));
    Some((gained.max(0.0), median(pairs.iter().map(|(with, _)| *with))))
}

/// The light programs through which the command starts, one after the other. Those that run beside
/// others may not hold the run up at all.
fn leading(stints: &[Stint], most_cpu: f64) -> Vec<&Stint> {
    // A fork that has not loaded a program is still the one that it came from.
    let origin = |stint: &Stint| {
        let mut starters = std::iter::successors(stint.starter, |index| stints[*index].starter);
        starters.find(|index| stints[*index].loaded)
    };
    let (mut wrappers, mut next) = (Vec::new(), (!stints.is_empty()).then_some(0));
    while let Some(index) = next {
        let started = (0..stints.len())
            .filter(|other| stints[*other].loaded && origin(&stints[*other]) == Some(index));
        let started = Vec::from_iter(started);
        let forks = stints
            .iter()
            .filter(|stint| !stint.loaded && origin(stint) == Some(index));
        if started.is_empty()
            || stints[index].cpu + forks.map(|fork| fork.cpu).sum::<f64>() > most_cpu
        {
            break;
        }
        wrappers.push(&stints[index]);
        let follows = |other: &usize| started.len() == 1 || stints[*other].pid == stints[index].pid;
        next = started.iter().copied().find(follows);
    }
    wrappers
}
