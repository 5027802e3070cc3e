//! `time` prints hundredths or thousandths of a second. Runs that all print much the same figure
//! show the clock's step, and not the program's steadiness.

use super::cells::Cell;
use super::contrast::{Contrast, Reason};
use crate::record::{Row, Unit};

const TICKS: [f64; 2] = [0.01, 0.001];

/// Where a tick matters, sides within one of each other get no interval, and others a tick's worth.
pub fn allow_for_ticks(contrast: &mut Contrast, row: &Row, sides: [&Cell; 2], margin: f64) {
    let [before, after] = sides.map(|side| side.median);
    let shorter = before.min(after);
    let Some(tick) = coarse_tick(row, &sides, margin) else {
        return;
    };
    if (after - before).abs() < 1.5 * tick {
        contrast.obstacle = Some(Reason::CoarseClock);
        contrast.estimate = None;
    }
    let doubt = (tick / shorter).ln_1p();
    contrast.estimate = contrast.estimate.map(|estimate| estimate.at_least(doubt));
}

/// The tick that all of `cells` are stuck on, if it is more than the margin.
pub fn coarse_tick(row: &Row, cells: &[&Cell], margin: f64) -> Option<f64> {
    let shortest = cells.iter().map(|cell| cell.median).reduce(f64::min)?;
    TICKS.into_iter().find(|&tick| {
        row.unit == Unit::Seconds
            && tick > margin * shortest
            && cells.iter().all(|cell| is_stuck(cell, tick))
    })
}

/// Every value is one of two neighbouring ticks. A wider scatter averages the rounding out.
fn is_stuck(side: &Cell, tick: f64) -> bool {
    let least = side.values().fold(f64::INFINITY, f64::min) / tick;
    side.values()
        .map(|value| value / tick)
        .all(|ticks| ticks > 0.5 && (ticks - ticks.round()).abs() < 1e-6 && ticks - least < 1.5)
}
