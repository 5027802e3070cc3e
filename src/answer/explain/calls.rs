//! More calls, or dearer calls.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::RoundAccount;
use super::candidates::{Candidate, mean_times};
use super::findings::CallCount;
use crate::estimate::{self, Estimate};
use crate::record::profile::Per;

/// A smaller change of a call's number, or of its cost, is not worth a word.
const SMALLEST_CHANGE: f64 = 0.02;
/// For an operation or a request: a timer's calls, or a timed loop's hand-overs, are rarer.
const FEWEST_CALLS: f64 = 0.02;
const ALPHA: f64 = 0.01;

/// The rounds that counted on both sides.
pub struct CountedCalls<'a> {
    rounds: Vec<[&'a BTreeMap<String, f64>; 2]>,
    per: Per,
}

impl<'a> CountedCalls<'a> {
    pub fn new(rounds: &[[RoundAccount<'a>; 2]], per: Per) -> Self {
        let both = |[before, after]: &[RoundAccount<'a>; 2]| {
            Some([
                before.profile?.calls.as_ref()?,
                after.profile?.calls.as_ref()?,
            ])
        };
        let rounds = rounds.iter().filter_map(both).collect();
        Self { rounds, per }
    }

    fn by_round(&self, name: &str) -> impl Iterator<Item = [f64; 2]> {
        (self.rounds.iter())
            .map(move |sides| sides.map(|calls| calls.get(name).copied().unwrap_or(0.0)))
    }

    pub fn of(&self, name: &str) -> Option<[f64; 2]> {
        let side = |side: usize| estimate::median(self.by_round(name).map(|both| both[side]));
        (!self.rounds.is_empty()).then(|| [0, 1].map(side))
    }

    /// Those whose number clearly differs, the largest difference first.
    pub fn changed(&self) -> Vec<CallCount> {
        let names =
            BTreeSet::from_iter(self.rounds.iter().flatten().flat_map(|calls| calls.keys()));
        let fewest = if self.per == Per::Run {
            1.0
        } else {
            FEWEST_CALLS
        };
        let changed = |name: &&String| {
            let calls = self.of(name)?;
            let differences =
                Vec::from_iter(self.by_round(name).map(|[before, after]| after - before));
            let holds = Estimate::paired(&differences)?.p_value() * names.len() as f64 <= ALPHA;
            let name = (*name).clone();
            (holds && gap(calls) >= fewest && is_notable(calls))
                .then_some(CallCount { name, calls })
        };
        let mut changed = Vec::from_iter(names.iter().filter_map(changed));
        changed.sort_by(|a, b| gap(b.calls).total_cmp(&gap(a.calls)));
        changed
    }
}

/// The seconds of one call on each side, and whether they clearly differ.
pub fn each(candidate: &Candidate, calls: [f64; 2]) -> Option<([f64; 2], bool)> {
    // A call that is nearly never made has no price that samples could show.
    if calls.contains(&0.0) || candidate.samples.iter().any(|samples| *samples < 5.0) {
        return None;
    }
    let priced = |times: &[f64; 2]| [times[0] / calls[0], times[1] / calls[1]];
    let prices = Vec::from_iter(candidate.times.iter().map(priced));
    let differences = Vec::from_iter(prices.iter().map(|[before, after]| after - before));
    let holds = Estimate::paired(&differences)?.p_value() <= ALPHA;
    let each = mean_times(&prices);
    Some((each, holds && is_notable(each)))
}

fn gap([before, after]: [f64; 2]) -> f64 {
    (after - before).abs()
}

fn is_notable(sides: [f64; 2]) -> bool {
    gap(sides) > SMALLEST_CHANGE * sides[0].max(sides[1])
}
