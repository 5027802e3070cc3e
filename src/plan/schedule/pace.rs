//! Which workloads the next round visits.

use std::collections::BTreeMap;

use crate::agent::workload::Spec;
use crate::answer::analysis;
use crate::answer::stopping::Stopping;
use crate::plan::Experiment;
use crate::record::results::{Contents, Record};

/// Companions get every round up to here, and then only `COMPANION_SHARE` of the time.
const COMPANION_ROUNDS: u32 = 10;
const COMPANION_SHARE: f64 = 0.03;

pub struct Pace {
    workloads: Vec<Standing>,
    /// With an exact number of rounds, every workload gets them all.
    exact: bool,
    precision: f64,
}

struct Standing {
    name: String,
    companion: bool,
    dropped: bool,
    stopping: Stopping,
    seconds: f64,
    longest: f64,
    /// Its longest visit in each of the latest rounds.
    latest: BTreeMap<u32, f64>,
}

impl Pace {
    pub fn new(experiment: &Experiment, exact: bool) -> Self {
        let entry = |spec: &Spec| Standing {
            name: spec.name.clone(),
            companion: experiment.companions.contains(&spec.name),
            dropped: (experiment.focus.as_ref())
                .is_some_and(|it| !it.workloads.contains(&spec.name)),
            stopping: Stopping::new(experiment.options.precision()),
            seconds: 0.0,
            longest: 0.0,
            latest: BTreeMap::new(),
        };
        Self {
            workloads: experiment.workloads.iter().map(entry).collect(),
            exact,
            precision: experiment.options.precision(),
        }
    }

    /// The goals that the rounds so far set, for the results file to keep.
    pub fn new_goals(&mut self, so_far: &Contents) -> Vec<Record> {
        let open = (self.workloads.iter_mut()).filter(|entry| !self.exact && !entry.companion);
        let goal = |entry: &mut Standing| {
            if let Some(&goal) = so_far.goals.get(&entry.name) {
                let unsettled = goal == so_far.rounds
                    && analysis::has_strays(&so_far.data, &entry.name, self.precision);
                return unsettled.then(|| Record::Goal {
                    workload: entry.name.clone(),
                    rounds: goal.saturating_mul(2),
                });
            }
            entry.stopping.finished(so_far.rounds, || {
                analysis::half_width(&so_far.data, &entry.name)
            });
            Some(Record::Goal {
                workload: entry.name.clone(),
                rounds: entry.stopping.goal()?,
            })
        };
        open.filter_map(goal).collect()
    }

    /// Indexes of the workloads that are due. None are once the user's own are precise enough.
    pub fn due(&self, so_far: &Contents) -> Vec<usize> {
        let all: f64 = self.workloads.iter().map(|entry| entry.seconds).sum();
        let is_due = |entry: &Standing| match so_far.goals.get(&entry.name) {
            _ if entry.dropped => false,
            _ if entry.companion => {
                self.exact
                    || so_far.rounds < COMPANION_ROUNDS
                    || entry.seconds <= COMPANION_SHARE * all
            }
            goal => goal.is_none_or(|goal| so_far.rounds < *goal),
        };
        if !self.subjects().any(is_due) {
            return Vec::new();
        }
        (0..self.workloads.len())
            .filter(|index| is_due(&self.workloads[*index]))
            .collect()
    }

    /// The last round of the run, once every workload has a goal.
    pub fn last_round(&self, so_far: &Contents) -> Option<u32> {
        self.subjects().try_fold(0, |last, entry| {
            Some(last.max(*so_far.goals.get(&entry.name)?))
        })
    }

    pub fn spent(&mut self, workload: usize, round: u32, seconds: f64) {
        const LATEST: usize = 15;
        let entry = &mut self.workloads[workload];
        entry.seconds += seconds;
        entry.longest = entry.longest.max(seconds);
        let of_round = entry.latest.entry(round).or_default();
        *of_round = of_round.max(seconds);
        if entry.latest.len() > LATEST {
            entry.latest.pop_first();
        }
    }

    /// The seconds of its longest visit in an ordinary round, with no set-up, audit or stall.
    pub fn usual(&self, workload: usize) -> f64 {
        let latest = &self.workloads[workload].latest;
        match latest.is_empty() {
            true => 0.0,
            false => crate::estimate::median(latest.values().copied()),
        }
    }

    /// The same of the slowest of the latest rounds, but the first of those, which may have set it up.
    pub fn slowest(&self, workload: usize) -> f64 {
        let later = self.workloads[workload].latest.values().skip(1);
        later.copied().fold(0.0, f64::max)
    }

    /// Of its visits, in seconds.
    pub fn longest(&self, workload: usize) -> f64 {
        self.workloads[workload].longest
    }

    pub fn is_dropped(&self, workload: usize) -> bool {
        self.workloads[workload].dropped
    }

    /// Gives up a workload that cannot run here. False if none of the user's is left.
    pub fn drop_workload(&mut self, workload: usize) -> bool {
        self.workloads[workload].dropped = true;
        self.subjects().next().is_some()
    }

    fn subjects(&self) -> impl Iterator<Item = &Standing> {
        self.workloads.iter().filter(|w| !w.companion && !w.dropped)
    }
}
