//! What a breakdown found, in sentences.

use super::phrases::{MOST, clause, names, size, tag};
use crate::answer::analysis::{Report, Verdict};
use crate::report::figures::{rough, share};

pub fn bills(report: &Report) -> Vec<String> {
    let totals = report.bills.iter().filter_map(|bill| {
        let total = &report.comparisons[bill.total.as_ref().or(bill.items.first())?.comparison];
        Some((bill, total))
    });
    let mut totals: Vec<_> = totals.collect();
    totals.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let with = |verdict| {
        totals
            .iter()
            .filter(move |(_, c)| c.outcome.verdict == verdict)
    };
    let rows = |verdict| with(verdict).map(|(_, c)| *c).collect::<Vec<_>>();
    let mut costs = with(Verdict::Worse).take(MOST).map(|(bill, total)| {
        let clear = bill
            .items
            .iter()
            .filter(|item| item.outcome.verdict == Verdict::Worse);
        let largest = clear
            .filter_map(|item| Some((item, item.share?.value)))
            .next();
        let cause = match largest {
            _ if bill.total.is_none() => format!(" (for {} alone)", bill.items[0].factor),
            Some((item, part)) if part >= 0.995 => format!(" (all of it from {})", item.factor),
            Some((item, part)) => format!(" ({} of that from {})", share(part), item.factor),
            None => String::new(),
        };
        clause(total) + &cause
    });
    let tag = tag(&totals.iter().map(|(_, c)| *c).collect::<Vec<_>>());
    let mut sentences = vec![match costs.next() {
        None => format!("No cost of the default mitigations{tag} is proven."),
        Some(cost) => format!("With the default mitigations{tag}, {cost}."),
    }];
    sentences.extend(costs.map(|cost| format!("Also, {cost}.")));
    if let Some(more @ [_, ..]) = rows(Verdict::Worse).get(MOST..) {
        sentences.push(format!("They also slow {}.", names(more)));
    }
    let steady = format!("There is no change beyond ±{} in", rough(report.margin));
    for (verdict, words) in [
        (Verdict::Same, &*steady),
        (Verdict::Unclear, "The data cannot tell for"),
    ] {
        if with(verdict).next().is_some() {
            sentences.push(format!("{words} {}.", names(&rows(verdict))));
        }
    }
    sentences
}
