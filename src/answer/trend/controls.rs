//! How much of a shift the controls share.

use std::ops::Range;

use super::series::Series;
use crate::answer::analysis::worse_sign;
use crate::estimate::{Estimate, median};

/// A control's own shift within so many points is at the same time.
const NEAR: usize = 3;
/// A smaller part of a shift is not worth telling.
const LEAST_SHARE: f64 = 0.25;

/// The part of one of `series`' shifts that its controls had too. Zero if they held, and none if
/// there are none that could tell.
pub fn share(series: &Series, shift: usize, controls: &[&Series]) -> Option<f64> {
    if series.row.control || !series.row.unit.follows_speed() {
        return None;
    }
    let own = controls
        .iter()
        .filter(|control| control.track == series.track);
    let shares = Vec::from_iter(own.filter_map(|control| share_of(series, shift, control)));
    (!shares.is_empty()).then(|| median(shares))
}

fn share_of(series: &Series, shift: usize, control: &Series) -> Option<f64> {
    let moment =
        |of: &Series, point: usize| of.points.get(point).map_or(usize::MAX, |it| it.moment);
    let (shifts, edge) = (&series.shape.shifts, series.shape.shifts[shift].edge);
    let near = moment(series, edge.start.saturating_sub(NEAR))..=moment(series, edge.end + NEAR);
    // As far as neither has another shift.
    let others =
        (shifts.iter().filter(|it| it.edge != edge)).map(|it| moment(series, it.edge.start));
    let of_control = control.shape.shifts.iter().filter(|it| !it.edge.is_ramp());
    let of_control = of_control.map(|it| moment(control, it.edge.start));
    let others = Vec::from_iter(others.chain(of_control.filter(|at| !near.contains(at))));
    let middle = moment(series, edge.start.midpoint(edge.end));
    let from = others.iter().copied().filter(|at| *at < middle).max();
    let to = others.iter().copied().filter(|at| *at > middle).min();
    let harm = |of: &Series| {
        let logs = |moments: Range<usize>| {
            let sound = of
                .points
                .iter()
                .zip(&of.shape.line)
                .filter(|(_, fit)| fit.is_some());
            let inside = sound.filter(|(point, _)| moments.contains(&point.moment));
            Vec::from_iter(inside.map(|(point, _)| point.value.ln() * worse_sign(&of.row)))
        };
        Estimate::difference(
            &logs(from.unwrap_or(0)..middle),
            &logs(middle..to.unwrap_or(usize::MAX)),
        )
    };
    let (own, shared) = (harm(series)?.centre, harm(control)?);
    let share = shared.centre / own;
    if shared.p_value() < 0.05 && share >= LEAST_SHARE {
        return Some(share).filter(|share| share.is_finite());
    }
    (shared.interval().iter().all(|end| end / own < 0.5)).then_some(0.0)
}
