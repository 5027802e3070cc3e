//! Rounds that one side has and the other lacks. What is slow enough to time out leaves no value.

use std::collections::HashSet;

use super::case::Case;
use crate::answer::analysis::cells::Cell;
use crate::prose::count;

pub fn check(case: &Case) -> Option<String> {
    // Runs that failed are left out under a reason of their own.
    let failed = case.sides.iter().any(|side| side.left_out > 0);
    if case.data.is_apart() || failed || !case.sides.iter().all(|side| side.has_rounds) {
        return None;
    }
    let [baseline, other] = case.sides;
    let lost = [lacks(baseline, other), lacks(other, baseline)];
    // Sides that share no round were numbered apart, and are compared as runs.
    let shared = other
        .samples
        .iter()
        .any(|s| baseline.in_round(s.round).is_some());
    if lost == [0, 0] || !shared {
        return None;
    }
    let names = case.names();
    let gaps = (0..2).filter(|&side| lost[side] > 0).map(|side| {
        let rounds = count(case.sides[side].samples.len() + lost[side], "round");
        format!("{} in {} of {rounds}", names[side], lost[side])
    });
    Some(format!(
        "There is no value of {} under {}, so the rest may not be a fair sample. Find out why they \
         are missing. For a run that timed out, give the time limit as its value.",
        case.subject(),
        Vec::from_iter(gaps).join(", nor under "),
    ))
}

/// How many of its partner's rounds `cell` lacks, in the files that measured both.
fn lacks(cell: &Cell, partner: &Cell) -> usize {
    let absent = (partner.samples.iter()).filter(|s| cell.in_round(s.round).is_none());
    let absent = Vec::from_iter(absent);
    if absent.is_empty() {
        return 0;
    }
    let files: HashSet<_> = cell.samples.iter().map(|s| s.origin).collect();
    absent.iter().filter(|s| files.contains(&s.origin)).count()
}
