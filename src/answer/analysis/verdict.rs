//! From estimates to `same`, `worse`, `better` or `unclear`.

use schemars::JsonSchema;
use serde::Serialize;

use super::contrast::{Contrast, Reason};
use super::holm::holm;
use crate::estimate::Estimate;
use crate::record::{Better, Row};

/// The chance of a false `worse` or `better` among all primary rows, and among all the others.
const ALPHA_PRIMARY: f64 = 0.05;
const ALPHA_OTHERS: f64 = 0.01;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Same,
    Worse,
    Better,
    #[default]
    Unclear,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Judgement {
    /// The estimate of other / baseline - 1.
    pub change: Option<f64>,
    /// The 95% interval of `change`.
    pub interval: Option<[f64; 2]>,
    /// The change in the arithmetic mean, where runs far from the rest make it another.
    pub mean_change: Option<f64>,
    pub verdict: Verdict,
    /// Why the verdict is `unclear`. An open list.
    pub reason: Option<Reason>,
    /// About how many rounds, runs or boots a side would give a verdict.
    pub rounds_needed: Option<u32>,
    /// Which of them, in the plural.
    #[serde(skip)]
    pub counted: &'static str,
}

/// From a log ratio. It stays finite, since JSON has no infinity.
pub fn as_change(log: f64) -> f64 {
    log.min(700.0).exp_m1()
}

/// 1 where a rise is for the worse, else -1.
pub fn worse_sign(row: &Row) -> f64 {
    match row.better {
        Better::Lower => 1.0,
        Better::Higher => -1.0,
    }
}

pub fn judge(tests: &[(&Row, &Contrast)], margin: f64) -> Vec<Judgement> {
    let mut outcomes: Vec<Judgement> = tests.iter().map(|(_, c)| figures(c)).collect();
    for (primary, alpha) in [(true, ALPHA_PRIMARY), (false, ALPHA_OTHERS)] {
        let family: Vec<(usize, Estimate)> = (0..tests.len())
            .filter(|&index| tests[index].0.primary == primary)
            .filter_map(|index| Some((index, tests[index].1.usable()?)))
            .collect();
        let p_values: Vec<f64> = family.iter().map(|(_, e)| e.p_value()).collect();
        let survivors = holm(&p_values, alpha);
        let rivals = survivors.iter().filter(|survives| !**survives).count();
        for (&(index, estimate), survives) in family.iter().zip(survivors) {
            let ((row, contrast), outcome) = (tests[index], &mut outcomes[index]);
            match decide(row, contrast, outcome, survives, margin) {
                Ok(verdict) => outcome.verdict = verdict,
                // More rounds would not tell.
                Err(reason @ (Reason::Intermittent | Reason::FewInvocations)) => {
                    outcome.reason = Some(reason)
                }
                Err(reason) => {
                    let rounds = contrast.counts.iter().copied().min().unwrap_or(1);
                    outcome.reason = Some(reason);
                    outcome.rounds_needed =
                        rounds_needed(estimate, rounds, margin, alpha / rivals as f64);
                }
            }
        }
    }
    outcomes
}

fn figures(contrast: &Contrast) -> Judgement {
    Judgement {
        change: contrast.centre.map(as_change),
        interval: contrast.estimate.map(|e| e.interval().map(as_change)),
        mean_change: contrast.tail.map(|tail| as_change(tail.mean)),
        reason: contrast.obstacle,
        counted: contrast.counted,
        ..Judgement::default()
    }
}

fn decide(
    row: &Row,
    contrast: &Contrast,
    figures: &Judgement,
    survives: bool,
    margin: f64,
) -> Result<Verdict, Reason> {
    let [low, high] = figures.interval.ok_or(Reason::SingleRun)?;
    let (sign, tail) = (worse_sign(row), contrast.heeded_tail());
    // Strays that may be luck are no finding, but they forbid a verdict that would deny them.
    let mean_loss = tail.map_or(0.0, |tail| as_change(tail.mean) * sign);
    if tail.is_some_and(|tail| tail.disagrees(margin)) {
        Err(Reason::Intermittent)
    } else if within([low, high], margin) {
        match mean_loss < -margin || tail.is_some_and(|tail| tail.worst_loss(sign) > margin) {
            true => Err(Reason::Intermittent),
            false => Ok(Verdict::Same),
        }
    } else if contrast.may_be_drift || (contrast.drifted && !survives) {
        Err(Reason::FewInvocations)
    } else if low <= 0.0 && high >= 0.0 {
        Err(Reason::TooWide)
    } else if !survives {
        Err(Reason::ManyComparisons)
    } else if low * sign > 0.0 {
        Ok(Verdict::Worse)
    } else if mean_loss > margin {
        Err(Reason::Intermittent)
    } else {
        Ok(Verdict::Better)
    }
}

fn within([low, high]: [f64; 2], margin: f64) -> bool {
    -margin <= low && high <= margin
}

/// The first round number that would give a verdict, if centre and spread stayed as they are.
fn rounds_needed(estimate: Estimate, rounds: usize, margin: f64, alpha: f64) -> Option<u32> {
    let round_numbers: Vec<u32> = [1, 10, 100, 1_000, 10_000, 100_000]
        .into_iter()
        .flat_map(|scale| [10, 15, 20, 30, 40, 50, 60, 80].map(|step| step * scale / 10))
        .filter(|&number| number as usize > rounds)
        .collect();
    let too_few = round_numbers.partition_point(|&number| {
        let grown = estimate.grown(f64::from(number) / rounds as f64);
        grown.p_value() > alpha && !within(grown.interval().map(as_change), margin)
    });
    round_numbers.get(too_few).copied()
}
