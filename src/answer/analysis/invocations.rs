//! The runs of one invocation share its moment: the load, the heat, the layout in memory. Their
//! scatter cannot show how far the next invocation of the same thing would lie.

use super::cells::Cell;
use super::contrast::Contrast;
use crate::estimate::{Estimate, mean};
use crate::record::{Origin, Row, Sample, Unit};

/// A smaller change can be the drift from one invocation to the next.
pub const DRIFT: f64 = 0.1;
/// The peak memory of one program differs by this many bytes with what the page cache holds, and a
/// small program's is that of the process that started it.
const RESIDENT_DRIFT: f64 = (1 << 20) as f64;
/// Invocations that scatter this many times as far as their runs explain have drifted.
const EXCESS: f64 = 1.5;

/// For sides that were measured apart. Widens the interval by the drift that shows, and marks a
/// change that drift can explain.
pub fn allow_for_drift(contrast: &mut Contrast, row: &Row, sides: [&Cell; 2]) {
    let (Some(runs), [Some(before), Some(after)]) = (contrast.usable(), sides.map(centres)) else {
        return;
    };
    let between = (Estimate::mean(&before).zip(Estimate::mean(&after)))
        .and_then(|(before, after)| Estimate::welch(&[(before, -1.0), (after, 1.0)]));
    if let Some(between) = between.filter(|between| between.error > EXCESS * runs.error) {
        contrast.estimate = Some(runs.at_least(between.half_width()));
        contrast.drifted = true;
    }
    let is_small = runs.centre.exp_m1().abs() < DRIFT
        || (row.unit == Unit::Bytes
            && row.metric == "max-rss"
            && (sides[1].median - sides[0].median).abs() < RESIDENT_DRIFT);
    contrast.may_be_drift = is_small && between.is_none_or(|between| between.p_value() >= 0.05);
}

/// The mean log of each invocation. None unless every value is known to be from one.
fn centres(side: &Cell) -> Option<Vec<f64>> {
    let centre = |runs: &[Sample]| {
        let logs = Vec::from_iter(runs.iter().map(|run| run.value.ln()));
        matches!(runs[0].origin, Origin::Invocation(_)).then(|| mean(&logs))
    };
    let invocations = side.samples.chunk_by(|a, b| a.origin == b.origin);
    invocations.map(centre).collect()
}
