//! A breakdown's itemised bill.
//!
//! Mitigations add time, so shares are taken of time: of the value itself where lower is better,
//! and of its inverse for a rate. Ratios would show a remainder even where costs simply add up.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::cells::{Cell, Cells, across_rounds};
use super::comparison::Comparison;
use super::verdict::{Judgement, Verdict};
use crate::estimate::{Estimate, mean};
use crate::host::mitigation::ALL_MITIGATIONS;
use crate::record::{Better, Dataset, Design, Row};

/// A share that may be off by more than this is no finding.
const WIDEST_SHARE: f64 = 0.5;

/// What the default boot's mitigations cost one primary metric, one by one.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Bill {
    #[serde(flatten)]
    pub row: Row,
    /// From all off to the default boot.
    pub total: Option<Item>,
    pub items: Vec<Item>,
    /// The part of the total that switching off no single mitigation wins back. Negative where
    /// the items overlap.
    pub remainder: Option<Share>,
}

/// From one mitigation off to the default boot.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Item {
    pub factor: String,
    /// The boot parameters that turn it off.
    pub parameter: Option<String>,
    /// The protection that is lost with it.
    pub gives_up: Option<String>,
    #[serde(flatten)]
    pub outcome: Judgement,
    /// Null unless the total is `worse`, the item has a verdict, and the data pin the share down.
    pub share: Option<Share>,
    /// Into `Report::comparisons`.
    #[serde(skip)]
    pub comparison: usize,
}

/// A part of the time that all mitigations add. The items' parts and the remainder sum to 1.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Share {
    pub value: f64,
    /// The 95% interval of `value`.
    pub interval: [f64; 2],
}

pub fn bills(data: &Dataset, cells: &Cells, comparisons: &[Comparison]) -> Vec<Bill> {
    if data.design != Design::Breakdown {
        return Vec::new();
    }
    let mut by_row: IndexMap<usize, Vec<Item>> = IndexMap::new();
    for (index, comparison) in comparisons.iter().enumerate() {
        if comparison.row.is_headline() {
            let info = comparison.pair.infos(data).next();
            by_row.entry(comparison.row_index).or_default().push(Item {
                factor: comparison.pair.factors(data).join(", "),
                parameter: info.and_then(|info| data.off_words(info)),
                gives_up: info.and_then(|info| info.gives_up.clone()),
                outcome: comparison.outcome.clone(),
                share: None,
                comparison: index,
            });
        }
    }
    let bill = |(row, mut items): (usize, Vec<Item>)| {
        let total = items.iter().position(|item| item.factor == ALL_MITIGATIONS);
        let mut bill = Bill {
            row: data.rows[row].clone(),
            total: total.map(|index| items.remove(index)),
            items,
            remainder: None,
        };
        let harm = |item: &Item| comparisons[item.comparison].harm().unwrap_or(0.0);
        bill.items.sort_by(|a, b| harm(b).total_cmp(&harm(a)));
        bill.remainder = share_out(&mut bill, cells, comparisons);
        bill
    };
    by_row.into_iter().map(bill).collect()
}

/// Sets each item's share and returns the remainder.
fn share_out(bill: &mut Bill, cells: &Cells, comparisons: &[Comparison]) -> Option<Share> {
    let total = bill
        .total
        .as_ref()
        .filter(|total| total.outcome.verdict == Verdict::Worse)?;
    let first = &comparisons[total.comparison];
    let mut sides: Vec<&Cell> = vec![cells.get(first.pair.other, first.row_index)?];
    for item in [total].into_iter().chain(&bill.items) {
        let comparison = &comparisons[item.comparison];
        // Failed, zero or doubted readings have no time to share out.
        comparison
            .outcome
            .interval
            .filter(|_| comparison.doubt.is_none())?;
        sides.push(cells.get(comparison.pair.baseline, comparison.row_index)?);
    }
    let time = |value: f64| match bill.row.better {
        Better::Lower => value,
        Better::Higher => value.recip(),
    };
    // For each round: the time saved with all off, then with each item off.
    let savings: Vec<Vec<f64>> = across_rounds(&sides, |values| {
        let saved = |off: &f64| time(values[0]) - time(*off);
        values[1..].iter().map(saved).collect()
    });
    for (index, item) in bill.items.iter_mut().enumerate() {
        item.share = share(&savings, |saved| saved[index + 1])
            .filter(|_| item.outcome.verdict != Verdict::Unclear);
    }
    bill.items.iter().find_map(|item| item.share)?;
    share(&savings, |saved| saved[0] - saved[1..].iter().sum::<f64>())
}

/// The ratio of two means, with the interval of its linearisation.
fn share(savings: &[Vec<f64>], part: impl Fn(&[f64]) -> f64) -> Option<Share> {
    let each = |of: &dyn Fn(&[f64]) -> f64| savings.iter().map(|s| of(s)).collect::<Vec<_>>();
    let whole = Some(mean(&each(&|saved| saved[0]))).filter(|whole| *whole > 0.0)?;
    let value = mean(&each(&part)) / whole;
    let residuals = each(&|saved| (part(saved) - value * saved[0]) / whole);
    let half = Estimate::mean(&residuals)?.half_width();
    (half <= WIDEST_SHARE).then_some(Share {
        value,
        interval: [value - half, value + half],
    })
}
