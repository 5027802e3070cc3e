//! `time` prints hundredths or thousandths of a second. Runs that all print much the same figure
//! show the clock's step, and not the program's steadiness.

use super::cells::Cell;
use super::contrast::{Contrast, Reason};
use crate::data::Row;

const TICKS: [f64; 2] = [0.01, 0.001];

/// Where a tick matters, sides within one of each other get no interval, and others a tick's worth.
pub fn allow_for_ticks(contrast: &mut Contrast, row: &Row, sides: [&Cell; 2], margin: f64) {
    let [before, after] = sides.map(|side| side.median);
    let shorter = before.min(after);
    let coarse = |tick: &f64| {
        row.unit == "s" && *tick > margin * shorter && sides.iter().all(|s| is_stuck(s, *tick))
    };
    let Some(tick) = TICKS.into_iter().find(coarse) else {
        return;
    };
    if (after - before).abs() < 1.5 * tick {
        contrast.obstacle = Some(Reason::CoarseClock);
        contrast.estimate = None;
    }
    let doubt = (tick / shorter).ln_1p();
    contrast.estimate = contrast.estimate.map(|estimate| estimate.at_least(doubt));
}

/// Every value is one of two neighbouring ticks. A wider scatter averages the rounding out.
fn is_stuck(side: &Cell, tick: f64) -> bool {
    let least = side.values().fold(f64::INFINITY, f64::min) / tick;
    side.values()
        .map(|value| value / tick)
        .all(|ticks| ticks > 0.5 && (ticks - ticks.round()).abs() < 1e-6 && ticks - least < 1.5)
}
