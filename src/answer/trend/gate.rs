//! `--fail-above` over a history: only what is recent counts, so an old shift does not fail every night.

use super::findings::{RECENT, Shift, Trend};
use super::series::Series;
use crate::answer::analysis::{Limit, Verdict, as_change, limit_of, worse_sign};
use crate::record::Code;

#[derive(Debug)]
pub enum TrendGate<'a> {
    Passed,
    /// Their whole interval is past the limit.
    Above(Vec<&'a Shift>),
    /// They may lie on either side of it.
    Undecided(Vec<&'a Shift>),
    /// Their last night or two are past it, as no stray before was.
    TooNew(Vec<&'a Series>),
    /// Their last night gave no value.
    Failing(Vec<&'a Series>),
    TooFew,
}

pub fn gate<'a>(trend: &'a Trend, limits: &[Limit]) -> TrendGate<'a> {
    let limit = |series: &Series| {
        limit_of(limits, &series.row)
            .filter(|_| trend.is_current(series) && !series.shape.line.is_empty())
    };
    let guessed = trend
        .warnings
        .iter()
        .any(|it| it.code == Code::GuessedDirection);
    let (mut above, mut undecided) = (Vec::new(), Vec::new());
    for shift in trend.shifts.iter().chain(&trend.minor_shifts) {
        let series = &trend.series[shift.series];
        let Some(limit) = limit(series).filter(|_| shift.points[1] + RECENT >= series.points.len())
        else {
            continue;
        };
        let is_past = shift.interval.map(|end| end.abs() > limit);
        match shift.verdict {
            Verdict::Worse if is_past == [true; 2] => above.push(shift),
            Verdict::Worse if is_past.contains(&true) => undecided.push(shift),
            // What looks like a gain is a loss if the guess was wrong.
            _ if guessed && is_past.contains(&true) => undecided.push(shift),
            _ => {}
        }
    }
    let too_new = |series: &&Series| limit(series).is_some_and(|limit| ends_badly(series, limit));
    let too_new = Vec::from_iter(trend.series.iter().filter(too_new));
    let failing = trend.failing().map(|(series, _)| series);
    let failing = Vec::from_iter(failing.filter(|series| limit(series).is_some()));
    if !above.is_empty() {
        TrendGate::Above(above)
    } else if !failing.is_empty() {
        TrendGate::Failing(failing)
    } else if !undecided.is_empty() {
        TrendGate::Undecided(undecided)
    } else if !too_new.is_empty() {
        TrendGate::TooNew(too_new)
    } else if trend.series.iter().all(|series| limit(series).is_none()) {
        TrendGate::TooFew
    } else {
        TrendGate::Passed
    }
}

/// Whether it ends in a stray past `limit` that is far worse than any before, or in several.
fn ends_badly(series: &Series, limit: f64) -> bool {
    let (sign, mut level) = (worse_sign(&series.row), None);
    let mut losses = Vec::new();
    for (point, fit) in series.points.iter().zip(&series.shape.line) {
        level = fit.or(level);
        losses.extend(level.map(|level| as_change(point.value.ln() - level) * sign));
    }
    let strays = series
        .shape
        .line
        .iter()
        .rev()
        .take_while(|fit| fit.is_none())
        .count();
    let (earlier, last) = losses.split_at(losses.len().saturating_sub(strays));
    let worst = earlier.iter().copied().fold(0.0, f64::max);
    match last {
        [] => false,
        [one] => *one > limit && *one > 2.0 * worst,
        several => several.iter().all(|loss| *loss > limit),
    }
}
