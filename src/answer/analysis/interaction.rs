//! Whether one factor changes what another costs.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::cells::Cells;
use super::clock::coarse_tick;
use super::comparison::Comparison;
use super::contrast::{Contrast, Counting, Reason};
use super::pairs::Pair;
use super::protection;
use super::verdict::{Judgement, as_change, judge};
use crate::record::{Code, Dataset, Design, Levels, Row};

/// The effect of the first factor at two levels of the second. `change` is the ratio of the second
/// effect to the first, less 1, and `worse` means that the second is the worse one.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Interaction {
    #[serde(flatten)]
    pub row: Row,
    pub factors: [String; 2],
    pub effects: [Effect; 2],
    #[serde(flatten)]
    pub outcome: Judgement,
    pub warnings: Vec<Code>,
}

/// The change from one variant to another.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Effect {
    pub baseline: Levels,
    pub other: Levels,
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

/// Four variants: the baseline, each of two factors changed alone, and both changed.
struct Square<'a> {
    factors: [&'a str; 2],
    /// The first factor's two steps.
    steps: [Pair; 2],
}

pub fn interactions(
    data: &Dataset,
    cells: &Cells,
    comparisons: &[Comparison],
    baseline: usize,
    margin: f64,
) -> Vec<Interaction> {
    if data.design != Design::Matrix {
        return Vec::new();
    }
    // What is unsound about a corner against the baseline is so in every square with it.
    let doubted = |c: &Comparison| {
        let spikes = c
            .outcome
            .reason
            .filter(|reason| *reason == Reason::Intermittent);
        let reason = c.doubt.and_then(Reason::of_doubt).or(spikes)?;
        Some(((c.pair.other, c.row_index), (reason, c.doubt)))
    };
    let doubted: HashMap<_, _> = comparisons.iter().filter_map(doubted).collect();
    let mut found = Vec::new();
    for square in squares(data, baseline) {
        let [first, second] = square.steps;
        found.extend(cells.of(second.other).filter_map(|(row, _)| {
            let (mut found, mut contrast) = interaction(data, cells, &square, row, margin)?;
            let corners = [first.other, second.baseline, second.other];
            if let Some(&(reason, doubt)) = corners
                .iter()
                .find_map(|&corner| doubted.get(&(corner, row)))
            {
                contrast.obstacle = contrast.obstacle.or(Some(reason));
                let unsaid = doubt.filter(|doubt| !found.warnings.contains(doubt));
                found.warnings.extend(unsaid);
            }
            Some((found, contrast))
        }));
    }
    let tests = found.iter().map(|(found, contrast)| (&found.row, contrast));
    let outcomes = judge(&tests.collect::<Vec<_>>(), margin);
    let judged = found.into_iter().zip(outcomes);
    judged
        .map(|((found, _), outcome)| Interaction { outcome, ..found })
        .collect()
}

fn squares(data: &Dataset, baseline: usize) -> Vec<Square<'_>> {
    let variants = data.variants.iter().enumerate();
    let index: HashMap<_, _> = variants.map(|(index, v)| (v.levels.key(), index)).collect();
    let square = |both: usize| {
        let from_baseline = |other| Pair { baseline, other };
        let mut factors: [&str; 2] = from_baseline(both).factors(data).try_into().ok()?;
        let alone = |factor: &str| {
            let mut levels = data.variants[baseline].levels.clone();
            levels.set(factor, data.variants[both].levels.get(factor)?);
            index.get(&levels.key()).copied()
        };
        let mut sides = [alone(factors[0])?, alone(factors[1])?];
        // The question is what a protection costs, whichever factor was named first.
        if sides.map(|side| protection::direction(data, from_baseline(side)).is_some())
            == [false, true]
        {
            factors.reverse();
            sides.reverse();
        }
        let second = Pair {
            baseline: sides[1],
            other: both,
        };
        let steps = [from_baseline(sides[0]), second];
        Some(Square { factors, steps })
    };
    (0..data.variants.len()).filter_map(square).collect()
}

fn interaction(
    data: &Dataset,
    cells: &Cells,
    square: &Square,
    row_index: usize,
    margin: f64,
) -> Option<(Interaction, Contrast)> {
    let [first, second] = square.steps;
    let row = &data.rows[row_index];
    let variants = [first.baseline, first.other, second.baseline, second.other];
    let [a, b, c, d] = variants.map(|variant| cells.get(variant, row_index));
    let corners = [a?, b?, c?, d?];
    let levels = variants.map(|variant| &data.variants[variant].levels);
    let warnings = data.codes(&row.workload, &levels);
    let counting = if warnings.contains(&Code::Observed) {
        Counting::Hosts
    } else {
        Counting::Rounds
    };
    let mut contrast = Contrast::new(&corners, &[1.0, -1.0, -1.0, 1.0], counting);
    let across = Pair {
        baseline: first.baseline,
        other: second.baseline,
    };
    let idle = |pair: &Pair| pair.switched(data, &row.workload) == Some(false);
    if [first, second, across].iter().any(idle) {
        contrast.obstacle = Some(Reason::NoEffect);
    } else if contrast.obstacle.is_none() && coarse_tick(row, &corners, margin).is_some() {
        contrast.obstacle = Some(Reason::CoarseClock);
        contrast.estimate = None;
    }
    let effects = [0, 2].map(|from| {
        let effect = Contrast::ratio(corners[from], corners[from + 1], counting);
        Effect {
            baseline: levels[from].clone(),
            other: levels[from + 1].clone(),
            change: effect.centre.map(as_change),
            interval: effect.estimate.map(|e| e.interval().map(as_change)),
        }
    });
    let interaction = Interaction {
        row: row.clone(),
        factors: square.factors.map(str::to_owned),
        effects,
        outcome: Judgement::default(),
        warnings,
    };
    Some((interaction, contrast))
}
