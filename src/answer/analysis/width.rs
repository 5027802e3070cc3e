//! How precise a workload's figures are so far, for the stopping rule.

use super::cells::Cells;
use super::contrast::{Contrast, Counting, Reason};
use super::pairs::pairs;
use crate::estimate::Estimate;
use crate::record::Dataset;

/// The widest half-width, in logs, among the workload's primary comparisons. None while there are
/// too few rounds to say; zero if more rounds cannot narrow any. A lone variant, recorded for a
/// later `compare`, is judged by its own mean.
pub fn half_width(data: &Dataset, workload: &str) -> Option<f64> {
    let cells = Cells::new(data, |row| row.workload == workload && row.primary);
    let mut widest: f64 = 0.0;
    if data.variants.len() == 1 {
        for (_, cell) in cells.of(0) {
            if cell.values().all(|value| value > 0.0) {
                let logs: Vec<f64> = cell.values().map(f64::ln).collect();
                widest = widest.max(Estimate::mean(&logs)?.half_width());
            }
        }
    }
    for pair in pairs(data, 0) {
        if pair.switched(data, workload) == Some(false) {
            continue;
        }
        for (row, other) in cells.of(pair.other) {
            let Some(baseline) = cells.get(pair.baseline, row) else {
                continue;
            };
            let contrast = Contrast::ratio(baseline, other, Counting::Rounds);
            if !matches!(contrast.obstacle, Some(Reason::Zero | Reason::Errors)) {
                widest = widest.max(contrast.estimate?.half_width());
            }
        }
    }
    Some(widest)
}

/// Whether runs far from the rest move the mean of a primary row by more than `precision`, and more
/// rounds would tell a rare cost from bad luck.
pub fn has_strays(data: &Dataset, workload: &str, precision: f64) -> bool {
    let cells = Cells::new(data, |row| row.workload == workload && row.primary);
    pairs(data, 0).into_iter().any(|pair| {
        cells.of(pair.other).any(|(row, other)| {
            let tail = cells.get(pair.baseline, row).and_then(|baseline| {
                let mut contrast = Contrast::ratio(baseline, other, Counting::Rounds);
                contrast.weigh_tail([baseline, other], 2.0 * precision);
                contrast.tail
            });
            tail.is_some_and(|tail| !tail.is_clear())
        })
    })
}
