//! Rounds that one side has and the other lacks. What is slow enough to time out leaves no value.

use super::case::Case;

pub fn check(case: &Case) -> Option<String> {
    if case.data.is_apart() || !case.contrast.paired {
        return None;
    }
    let (shared, counts) = (case.contrast.counts[0], case.sides.map(|s| s.samples.len()));
    let rounds = counts[0] + counts[1] - shared;
    let side = usize::from(counts[1] < counts[0]);
    (rounds > shared && case.sides[side].left_out == 0).then(|| {
        format!(
            "{} has no value in {} of {rounds} rounds, and the rest may not be a fair sample. \
             Find out why they are missing. For a run that timed out, give the time limit as its value.",
            case.names()[side],
            rounds - counts[side],
        )
    })
}
