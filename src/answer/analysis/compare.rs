//! Every row of every pair of variants, side by side.

use std::collections::BTreeSet;

use super::cells::{Cell, Cells};
use super::comparison::{Comparison, Side};
use super::contrast::{Contrast, Counting, Reason};
use super::criteria::Criteria;
use super::findings::{Pairing, ProvenIn, Summary, Unmatched};
use super::pairs::Pair;
use super::verdict::{Judgement, as_change, judge};
use super::{clock, doubts, drift, hosts, invocations};
use crate::record::import;
use crate::record::{Code, Dataset, Design};

pub fn summaries(data: &Dataset, cells: &Cells) -> Vec<Summary> {
    let mut summaries = Vec::new();
    for (index, variant) in data.variants.iter().enumerate() {
        summaries.extend(cells.of(index).map(|(row, cell)| Summary {
            levels: variant.levels.clone(),
            row: data.rows[row].clone(),
            value: cell.median,
            min: cell.values().fold(f64::INFINITY, f64::min),
            max: cell.values().fold(f64::NEG_INFINITY, f64::max),
            n: cell.samples.len(),
        }));
    }
    summaries
}

pub fn compare(
    data: &Dataset,
    cells: &Cells,
    pairs: &[Pair],
    criteria: Criteria,
) -> (Vec<Pairing>, Vec<Comparison>) {
    let margin = criteria.margin;
    let (mut groups, mut comparisons) = (Vec::new(), Vec::new());
    for &pair in pairs {
        let start = comparisons.len();
        let counting = counting(data, pair);
        for (row, other) in cells.of(pair.other) {
            if let Some(baseline) = cells.get(pair.baseline, row) {
                let sides = [baseline, other];
                comparisons.push(comparison(data, pair, row, sides, counting, criteria));
            }
        }
        let found = &mut comparisons[start..];
        if !found.is_empty() {
            groups.push(Pairing {
                pair,
                doubts: doubts::raise(data, cells, found, criteria),
                proof: proof(data, pair, found),
                controls: drift::net_out(data, pair, found, margin),
                comparisons: start..start + found.len(),
            });
        }
    }
    let tests = comparisons.iter().map(|c| (&c.row, &c.contrast));
    let outcomes = judge(&tests.collect::<Vec<_>>(), margin);
    for (comparison, outcome) in comparisons.iter_mut().zip(outcomes) {
        comparison.outcome = outcome;
    }
    (groups, comparisons)
}

/// Sides were measured apart, so their rounds never pair, whatever their numbers.
fn counting(data: &Dataset, pair: Pair) -> Counting {
    if !data.is_apart() {
        Counting::Rounds
    } else if hosts::differences(data, pair).iter().any(|d| d.boots) {
        Counting::Boots
    } else {
        Counting::Runs
    }
}

fn comparison(
    data: &Dataset,
    pair: Pair,
    row_index: usize,
    [baseline, other]: [&Cell; 2],
    counting: Counting,
    Criteria { margin, trusted }: Criteria,
) -> Comparison {
    let row = &data.rows[row_index];
    let levels = pair.levels(data);
    let mut warnings = data.codes(&row.workload, &levels);
    if import::base_unit(row.unit.as_str()).better.is_some() {
        warnings.retain(|code| *code != Code::GuessedDirection);
    }
    let observed = warnings.contains(&Code::Observed);
    let counting = if observed { Counting::Hosts } else { counting };
    let mut contrast = Contrast::ratio(baseline, other, counting);
    if pair.switched(data, &row.workload) == Some(false) {
        contrast.obstacle = Some(Reason::NoEffect);
    } else if contrast.obstacle.is_none() {
        clock::allow_for_ticks(&mut contrast, row, [baseline, other], margin);
    }
    contrast.weigh_tail([baseline, other], margin);
    contrast.trusts_tail = trusted.contains(&Code::RareCost);
    if data.design == Design::Sides && counting == Counting::Runs {
        invocations::allow_for_drift(&mut contrast, row, [baseline, other]);
    }
    let side = |index: usize, cell: &Cell| Side {
        levels: levels[index].clone(),
        value: cell.median,
        n: contrast.counts[index],
    };
    Comparison {
        row: row.clone(),
        baseline: side(0, baseline),
        other: side(1, other),
        outcome: Judgement::default(),
        net_change: None,
        within_boot: contrast.within_boot.map(|e| e.interval().map(as_change)),
        warnings,
        doubt: None,
        pair,
        row_index,
        contrast,
    }
}

/// A run stops when a state slips, so every recorded round is a proven one.
fn proof(data: &Dataset, pair: Pair, comparisons: &[Comparison]) -> Option<ProvenIn> {
    let proven = |c: &&Comparison| {
        pair.switched(data, &c.row.workload) == Some(true) && c.doubt != Some(Code::OutOfReach)
    };
    let rounds = comparisons.iter().filter(proven).map(|c| c.other.n).max()?;
    Some(if pair.infos(data).any(|factor| factor.boots) {
        ProvenIn::Boots(2 * rounds)
    } else {
        ProvenIn::Rounds(rounds)
    })
}

pub fn unmatched(data: &Dataset, cells: &Cells, pairs: &[Pair]) -> Vec<Unmatched> {
    let mut lonely = BTreeSet::new();
    let mut has_partner = vec![data.variants.len() == 1; data.variants.len()];
    for pair in pairs {
        for (one, partner) in [(pair.baseline, pair.other), (pair.other, pair.baseline)] {
            has_partner[one] = true;
            let rows = cells.of(one).map(|(row, _)| (one, row));
            lonely.extend(rows.filter(|&(_, row)| cells.get(partner, row).is_none()));
        }
    }
    for variant in (0..data.variants.len()).filter(|&variant| !has_partner[variant]) {
        lonely.extend(cells.of(variant).map(|(row, _)| (variant, row)));
    }
    let unmatched = |(variant, row): (usize, usize)| Unmatched {
        levels: data.variants[variant].levels.clone(),
        row: data.rows[row].clone(),
    };
    lonely.into_iter().map(unmatched).collect()
}

pub fn not_measured(data: &Dataset) -> Vec<String> {
    let given_up = data.warnings.iter().filter(|w| w.code == Code::NotMeasured);
    let names = given_up.filter_map(|warning| warning.workload.clone());
    Vec::from_iter(names.filter(|name| data.rows.iter().all(|row| row.workload != *name)))
}
