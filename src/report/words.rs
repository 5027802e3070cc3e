//! What a report calls its rows, variants and reasons.

use crate::answer::analysis::{Judgement, Reason};
use crate::answer::trend::Series;
use crate::record::{Dataset, Design, Levels, Row};

/// Metrics whose name adds nothing to their workload's.
const PLAIN_METRICS: [&str; 5] = ["", "value", "time", "rate", "real"];

/// `syscall`, `redis SET`
pub fn name(row: &Row) -> String {
    if PLAIN_METRICS.contains(&row.metric.as_str()) {
        row.workload.clone()
    } else {
        full_name(row)
    }
}

/// `redis SET (web1)`
pub fn series_name(Series { row, apart, .. }: &Series) -> String {
    let name = if row.primary {
        name(row)
    } else {
        full_name(row)
    };
    name + &apart_name(apart)
}

/// What sets a series apart from the others of its row, in brackets.
pub fn apart_name(apart: &Levels) -> String {
    let level = |(key, level): (&str, &str)| match key {
        "source" | "host" | "cpu" => level.to_owned(),
        _ => format!("{key}={level}"),
    };
    match crate::prose::join(apart.iter().map(level), ", ") {
        none if none.is_empty() => none,
        levels => format!(" ({levels})"),
    }
}

/// `make real`
pub fn full_name(row: &Row) -> String {
    if row.workload.rsplit(' ').next() == Some(&row.metric) {
        return row.workload.clone();
    }
    format!("{} {}", row.workload, row.metric).trim().to_owned()
}

/// Where each variant moves a single factor, all its levels would bury the one that matters.
pub fn variant(data: &Dataset, levels: &Levels) -> String {
    let first = data.variants.first().map_or(levels, |first| &first.levels);
    match data.design {
        Design::Matrix | Design::Sides => levels.to_string(),
        Design::OneAtATime if levels == first => "none".to_owned(),
        Design::Breakdown if levels == first => "default boot".to_owned(),
        Design::OneAtATime | Design::Breakdown => levels.apart_from(first).to_string(),
    }
}

/// Why an outcome is unclear: in a word or two for a table, and as a clause.
pub fn reason(outcome: &Judgement) -> Option<(String, &'static str)> {
    let (brief, clause) = match outcome.reason? {
        Reason::NoEffect => ("no effect", "both sides were in the same state"),
        Reason::Errors => ("errors", "too much of a run failed"),
        Reason::Zero => ("zero", "a value of zero or less has no ratio"),
        Reason::SingleRun => ("1 run", "a single run cannot tell a change from noise"),
        Reason::SingleBoot => (
            "1 boot",
            "a single boot cannot tell a change from the way boots differ",
        ),
        Reason::Observed => (
            "observed",
            "watching one host a side cannot tell a change from a difference in traffic",
        ),
        Reason::CoarseClock => (
            "too short",
            "the runs are too short for the clock that timed them",
        ),
        Reason::Intermittent => (
            "spikes",
            "some runs lie far from the rest, and the mean may differ from a typical run",
        ),
        Reason::WorkDiffers => ("other work", "the two sides did not do the same work"),
        Reason::OutOfReach => ("not reached", "the factor did not reach the work"),
        Reason::LeftRunning => ("left running", "the work went on after the timing ended"),
        Reason::LostRounds => (
            "lost rounds",
            "the rounds that are left may not be a fair sample",
        ),
        Reason::CarryOver => ("order", "a run depends on which variant ran before it"),
        Reason::FewInvocations => (
            "drift",
            "one invocation can differ from the next by as much",
        ),
        Reason::TooWide => (
            "too wide",
            "the interval holds both no change and one that matters",
        ),
        Reason::ManyComparisons => (
            "chance",
            "among this many rows, such a change can be chance",
        ),
    };
    let needed = outcome.rounds_needed.map(|rounds| match rounds {
        // A fourth digit would push the verdict onto a line of its own.
        1000.. => "n≥1k".to_owned(),
        _ => format!("n≈{rounds}"),
    });
    Some((needed.unwrap_or_else(|| brief.to_owned()), clause))
}
