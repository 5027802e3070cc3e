//! What stands under the tables: the key to their marks, and the other side of each cost.

use indexmap::{IndexMap, IndexSet};

use super::blocks::{NET, RATIO, WITHIN_BOOT};
use super::figures::{change, rough};
use super::view::Block;
use super::words::{name, reason};
use crate::answer::analysis::{Comparison, Reason, Report, Verdict};
use crate::prose::list;
use crate::record::{Code, Dataset, Design};

#[rustfmt::skip]
const COLUMNS: [(&str, &str); 3] = [
    (NET, "the change with the controls' drift taken out"),
    (RATIO, "the second effect against the first. The verdict is on that"),
    (WITHIN_BOOT, "the 95% interval if all boots were alike"),
];

pub fn notes(report: &Report, data: &Dataset, blocks: &[Block]) -> Vec<String> {
    let mut notes = key(report, blocks);
    notes.extend(spikes(report));
    notes.extend(given_up(report, data));
    notes.extend(unmatched(report));
    notes.into_iter().collect()
}

fn key(report: &Report, blocks: &[Block]) -> IndexSet<String> {
    let mut key = IndexSet::new();
    let lines = blocks.iter().flat_map(|block| &block.lines);
    let remarked = lines.filter(|line| !line.remark.is_empty());
    let mut needs_rounds = false;
    for outcome in remarked.filter_map(|line| line.outcome.as_ref()) {
        let Some((brief, clause)) = reason(outcome) else {
            continue;
        };
        if let Some(rounds) = outcome.rounds_needed {
            if !std::mem::replace(&mut needs_rounds, true) {
                key.insert(format!(
                    "{brief}: about {rounds} {} would tell a change from none beyond ±{}.",
                    outcome.counted,
                    rough(report.margin)
                ));
            }
        } else if !matches!(outcome.reason, Some(Reason::SingleRun | Reason::SingleBoot)) {
            key.insert(format!("{brief}: {clause}."));
        }
    }
    let by_chance = |c: &Comparison| c.outcome.reason == Some(Reason::ManyComparisons);
    if report.comparisons.iter().any(by_chance) {
        key.insert(
            "An interval can exclude zero and be unclear: among many rows, some do by chance."
                .to_owned(),
        );
    }
    if report.comparisons.iter().any(medians_disagree) {
        key.insert(
            "Values are medians. A change comes from all rounds, so the two can differ.".to_owned(),
        );
    }
    let has = |column: &str| blocks.iter().any(|b| b.columns.iter().any(|c| c == column));
    let columns = COLUMNS.iter().filter(|(column, _)| has(column));
    key.extend(columns.map(|(column, meaning)| format!("{column}: {meaning}.")));
    if report
        .bills
        .iter()
        .any(|bill| bill.items.iter().any(|item| item.share.is_some()))
    {
        key.insert(
            "share: of the time that all mitigations add. What switching off no single one wins \
             back shows only in combination; below zero, they overlap."
                .to_owned(),
        );
    }
    key
}

/// A reader who divides the two values would get a visibly different change.
fn medians_disagree(comparison: &Comparison) -> bool {
    let ratio = comparison.other.value / comparison.baseline.value;
    let off = |change: f64| (ratio / (1.0 + change) - 1.0).abs() > 0.03;
    comparison.row.primary && comparison.outcome.change.is_some_and(off)
}

/// Where trimming left out something large.
fn spikes(report: &Report) -> Option<String> {
    let headlines = report.comparisons.iter().filter(|c| c.row.is_headline());
    let means = headlines.filter_map(|c| {
        let (mean, trimmed) = (c.outcome.mean_change?, c.outcome.change?);
        let large = ((1.0 + mean) / (1.0 + trimmed) - 1.0).abs() > report.margin
            || c.outcome.reason == Some(Reason::Intermittent);
        // Its warning gives both figures, or it has a graver doubt.
        let large = large && c.doubt.is_none() && !c.warnings.contains(&Code::RareCost);
        let variant = c.other.levels.apart_from(&c.baseline.levels);
        large.then(|| format!("{} for {} ({variant})", change(mean), name(&c.row)))
    });
    let means = list(means, 3);
    (!means.is_empty())
        .then(|| format!("Counting the outlying runs too, the mean changes by {means}."))
}

/// A cost is never shown without what the protection is for.
fn given_up(report: &Report, data: &Dataset) -> Vec<String> {
    let mut notes = Vec::new();
    for group in &report.groups {
        let costs = report.of(group).iter().any(|c| {
            !c.row.control && matches!(c.outcome.verdict, Verdict::Worse | Verdict::Better)
        });
        for factor in group.pair.infos(data) {
            let levels = group
                .pair
                .levels(data)
                .map(|levels| levels.get(&factor.name));
            if let Some(protection) = &factor.gives_up
                && levels.contains(&Some("off"))
                && (costs || data.design == Design::Breakdown)
            {
                let how = data.off_words(factor).map(|words| format!(" (`{words}`)"));
                notes.push(format!(
                    "Turning {} off{} gives up {}.",
                    factor.name,
                    how.unwrap_or_default(),
                    protection.trim_end_matches('.')
                ));
            }
        }
    }
    notes
}

fn unmatched(report: &Report) -> Vec<String> {
    let mut sides: IndexMap<String, Vec<String>> = IndexMap::new();
    for lonely in &report.unmatched {
        let rows = sides.entry(lonely.levels.to_string()).or_default();
        rows.push(name(&lonely.row));
    }
    let note = |(side, rows)| {
        format!(
            "Only under {side}, and so not compared: {}.",
            list(rows, 30)
        )
    };
    sides.into_iter().map(note).collect()
}
