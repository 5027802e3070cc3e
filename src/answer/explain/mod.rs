//! Where the added time went: by kind of time, by system call and by function. No I/O.

mod accounts;
mod calls;
mod candidates;
mod crossing;
mod findings;
#[cfg(test)]
pub mod fixture;
mod gaps;
mod inquiry;
mod lead;
#[cfg(test)]
mod tests;

pub use findings::{
    Added, Cause, CauseKind, Crossing, Explained, Explanation, Privilege, TimePart,
};
pub use lead::Rerun;

use super::analysis::{Report, holm};
use crate::prose::distinct;
use crate::record::Dataset;
use inquiry::Inquiry;

/// The chance of any false cause, which the three kinds share.
const ALPHA: f64 = 0.05;
/// Where the whole has not clearly changed, a cause needs this much more evidence.
const WITHOUT_A_CHANGE: f64 = 5.0;

/// `rerun` is the run's own command line, where that is known.
pub fn explain(
    data: &Dataset,
    mut report: Report,
    baseline: usize,
    rerun: Option<&Rerun>,
) -> Explained {
    let crossed = crossing::find(data, baseline);
    let pairs = match crossed.is_empty() {
        true => Vec::from_iter(report.groups.iter().map(|group| group.pair)),
        false => Vec::from_iter(crossed.iter().flat_map(|own| [own.on, own.off])),
    };
    let (mut inquiries, mut crossings, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for topic in accounts::topics(data) {
        let accounts = topic.accounts(data);
        gaps.extend(gaps::of_topic(topic, &accounts, data));
        crossings.extend(
            crossed
                .iter()
                .filter_map(|own| own.split(topic, &accounts, data)),
        );
        for pair in &pairs {
            let rounds = accounts::together(&accounts, [pair.baseline, pair.other]);
            inquiries.extend(Inquiry::new(topic, *pair, rounds, data, &report));
        }
    }
    keep_what_holds(&mut inquiries);
    let (explanations, causes): (Vec<_>, Vec<_>) =
        inquiries.into_iter().map(Inquiry::conclude).unzip();
    gaps.extend(
        explanations
            .iter()
            .flat_map(|own| gaps::of_explanation(own, data)),
    );
    report.warnings.extend(distinct(gaps));
    let mut explained = Explained {
        report,
        causes: causes.concat(),
        explanations,
        crossings,
        next: None,
    };
    explained.next = lead::next(&explained, data, rerun);
    explained
}

/// Holm's correction over all the candidates of one kind in the report.
fn keep_what_holds(inquiries: &mut [Inquiry]) {
    let kinds = CauseKind::ALL;
    for kind in kinds {
        let p_values = inquiries.iter().flat_map(|inquiry| {
            let times = if inquiry.explanation.changed {
                1.0
            } else {
                WITHOUT_A_CHANGE
            };
            let own = inquiry
                .candidates
                .iter()
                .filter(|(own, _)| own.kind == kind);
            own.map(move |(_, estimate)| times * estimate.p_value())
        });
        let mut survives = holm(&Vec::from_iter(p_values), ALPHA / kinds.len() as f64).into_iter();
        for inquiry in inquiries.iter_mut() {
            (inquiry.candidates)
                .retain(|(own, _)| own.kind != kind || survives.next() == Some(true));
        }
    }
}
