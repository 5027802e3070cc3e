//! From samples to comparisons, verdicts and warnings. No I/O.

mod baseline;
mod bill;
mod caveats;
mod cells;
mod clock;
mod compare;
mod comparison;
mod contrast;
mod criteria;
mod doubts;
mod drift;
mod findings;
mod gate;
mod holm;
mod hosts;
mod interaction;
mod invocations;
mod limits;
mod pairs;
mod protection;
mod tail;
mod verdict;
mod width;

#[cfg(test)]
pub mod fixture;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use baseline::find_baseline;
pub use bill::Bill;
pub use comparison::Comparison;
pub use contrast::Reason;
pub use criteria::Criteria;
pub use drift::Controls;
pub use findings::{Caveat, Pairing, ProvenIn, Report, Summary};
pub use gate::{Gate, gate};
pub use holm::holm;
pub use interaction::Interaction;
pub use invocations::DRIFT;
pub use limits::{Limit, limit_of};
pub use pairs::Pair;
pub use verdict::{Judgement, Verdict, as_change, worse_sign};
pub use width::{half_width, has_strays};

use crate::record::Dataset;
use cells::Cells;

/// The version of the JSON report. Keys may be added within a version.
const SCHEMA: u32 = 1;

/// `baseline` indexes `data.variants`.
pub fn analyse<'a>(data: &Dataset, baseline: usize, criteria: impl Into<Criteria<'a>>) -> Report {
    let pairs = pairs::pairs(data, baseline);
    analyse_pairs(data, &pairs, baseline, criteria.into())
}

/// The same for these pairs, whatever the design would compare.
pub fn analyse_pairs(
    data: &Dataset,
    pairs: &[Pair],
    baseline: usize,
    criteria: Criteria,
) -> Report {
    let cells = Cells::new(data, |_| true);
    let (groups, comparisons) = compare::compare(data, &cells, pairs, criteria);
    let mut report = Report {
        schema: SCHEMA,
        title: None,
        date: data.date(),
        margin: criteria.margin,
        summaries: compare::summaries(data, &cells),
        interactions: interaction::interactions(
            data,
            &cells,
            &comparisons,
            baseline,
            criteria.margin,
        ),
        bills: bill::bills(data, &cells, &comparisons),
        hosts: hosts::hosts(data, pairs),
        unmatched: compare::unmatched(data, &cells, pairs),
        warnings: Vec::new(),
        trusted: Vec::new(),
        not_measured: compare::not_measured(data),
        comparisons,
        groups,
    };
    caveats::add(&mut report, data, &cells);
    caveats::waive(&mut report, criteria.trusted);
    report
}
