//! `--fail-above`: data that cannot tell never passes.

use super::comparison::Comparison;
use super::contrast::Reason;
use super::findings::Report;
use super::limits::{Limit, limit_of};
use super::verdict::{Verdict, as_change, worse_sign};
use crate::record::Code;

#[derive(Debug)]
pub enum Gate<'a> {
    Passed,
    /// These rows are worse, with their whole interval past the limit.
    Above(Vec<&'a Comparison>),
    /// This doubt stands on these rows.
    Doubted(Code, Vec<&'a Comparison>),
    /// These rows may lie on either side of the limit.
    Undecided(Vec<&'a Comparison>),
    /// A primary row is on one side only.
    Unmatched,
    /// This workload could not run.
    NotMeasured(&'a str),
    NothingCompared,
}

pub fn gate<'a>(report: &'a Report, limits: &[Limit]) -> Gate<'a> {
    let limit = |c: &Comparison| limit_of(limits, &c.row);
    let primary = || report.comparisons.iter().filter(|c| limit(c).is_some());
    let above = Vec::from_iter(primary().filter(|c| limit(c).is_some_and(|it| is_above(c, it))));
    let undecided =
        Vec::from_iter(primary().filter(|c| limit(c).is_some_and(|it| !is_short(c, it))));
    let covers = |workload: &&String| {
        (limits.iter()).any(|limit| limit.name.is_none() || limit.metric_of(workload).is_some())
    };
    if !above.is_empty() {
        Gate::Above(above)
    } else if let Some(doubt) = primary().find_map(|c| c.doubt) {
        Gate::Doubted(
            doubt,
            primary().filter(|c| c.doubt == Some(doubt)).collect(),
        )
    } else if !undecided.is_empty() {
        Gate::Undecided(undecided)
    } else if primary().next().is_none() {
        Gate::NothingCompared
    } else if report
        .unmatched
        .iter()
        .any(|lonely| limit_of(limits, &lonely.row).is_some())
    {
        Gate::Unmatched
    } else if let Some(workload) = report.not_measured.iter().find(covers) {
        Gate::NotMeasured(workload)
    } else {
        Gate::Passed
    }
}

/// The interval's ends, positive where they are for the worse.
fn losses(comparison: &Comparison) -> Option<[f64; 2]> {
    comparison.contrast.usable()?;
    let sign = worse_sign(&comparison.row);
    Some(comparison.outcome.interval?.map(|end| end * sign))
}

fn is_above(comparison: &Comparison, limit: f64) -> bool {
    let mean = comparison.contrast.heeded_tail().filter(|t| t.is_clear());
    comparison.outcome.verdict == Verdict::Worse
        && mean.is_none_or(|tail| as_change(tail.mean) * worse_sign(&comparison.row) > limit)
        && losses(comparison).is_some_and(|ends| ends.iter().all(|&end| end > limit))
}

fn is_short(comparison: &Comparison, limit: f64) -> bool {
    let sign = worse_sign(&comparison.row);
    let mean_loss =
        (comparison.contrast.heeded_tail()).map(|tail| match comparison.outcome.reason {
            Some(Reason::Intermittent) => tail.worst_loss(sign),
            _ => as_change(tail.mean) * sign,
        });
    // What looks like a gain is a loss if the guess was wrong.
    let guessed = comparison.warnings.contains(&Code::GuessedDirection);
    let within = |end: &f64| {
        if guessed {
            end.abs() <= limit
        } else {
            *end <= limit
        }
    };
    mean_loss.is_none_or(|loss| loss <= limit)
        && losses(comparison).is_some_and(|ends| ends.iter().all(within))
}
