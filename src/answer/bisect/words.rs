//! The search for the fewest boot words. Adding them one by one puts them in an order, in which
//! one that counts can be found by halves. It then stays, and the rest are searched again, so that
//! words which act only together are found too.

use super::measured::Measured;
use super::replay::{Asked, Quarry, Replay, middle};
use crate::record::{Point, Purpose, Step};

/// The share of the cost that the words have to bring, and the least that their interval may allow.
pub const ENOUGH: f64 = 0.9;
const AT_LEAST: f64 = 0.75;
/// The confirmation's half-width, as a share of the whole change.
const WIDTH: f64 = 1.0 / 5.0;

pub fn search(replay: &mut Replay) -> Asked<()> {
    let (trail, all) = (replay.trail, replay.trail.search.all_edits());
    if trail.is_skipped(0) || trail.is_skipped(all) {
        return Ok(());
    }
    let Some(quarry) = replay.ends([0, all])? else {
        return Ok(());
    };
    let (mut found, mut newest) = (0, 0);
    while found == 0 || !suffices(replay, &quarry, Purpose::Confirm, found)? {
        let [without, with] = one_more(replay, &quarry, found)?;
        newest = with & !without;
        // A word may need others to boot at all.
        found = Some(found | newest)
            .filter(|it| !trail.is_skipped(*it))
            .unwrap_or(with);
    }
    let mut fewest = found;
    // Without the newest they did not suffice, unless it is several that no boot could tell apart.
    for word in singly(found).filter(|word| *word != newest) {
        let fewer = fewest & !word;
        if fewer != 0
            && !trail.is_skipped(fewer)
            && suffices(replay, &quarry, Purpose::Check, fewer)?
        {
            fewest = fewer;
        }
    }
    if fewest != found {
        suffices(replay, &quarry, Purpose::Confirm, fewest)?;
    }
    Ok(())
}

fn singly(words: Point) -> impl Iterator<Item = Point> {
    let each = (0..Point::BITS).map(|place| 1 << place);
    each.filter(move |word| words & word != 0)
}

/// Two sets that hold `found` and are as close as can be, with a change between them.
fn one_more(replay: &mut Replay, quarry: &Quarry, found: Point) -> Asked<[Point; 2]> {
    let trail = replay.trail;
    let rest = Vec::from_iter(singly(trail.search.all_edits() & !found));
    let with = |count: Point| found | rest[..count as usize].iter().sum::<Point>();
    let mut ends = [0, rest.len() as Point];
    while let Some(middle) = middle(ends, |count| trail.is_skipped(with(count))) {
        let points = [ends[0], middle, ends[1]].map(with);
        let [before, after] = replay.split(quarry, points, (1.0 - ENOUGH) / 2.0)?;
        ends[usize::from(before.share >= after.share)] = middle;
    }
    Ok(ends.map(with))
}

fn suffices(replay: &mut Replay, quarry: &Quarry, purpose: Purpose, words: Point) -> Asked<bool> {
    let all = replay.trail.search.all_edits();
    // The interval of how far the words go beyond this share of the cost.
    let beyond = |measured: &Measured, share: f64| {
        let whole = measured.change(quarry.row, [0, all])?.centre;
        // A cost adds to a time, so a share of it is another share of its log.
        let (loss, sign) = (whole * quarry.worse, quarry.change.signum());
        let share = if loss == 0.0 {
            share
        } else {
            (share * loss.exp_m1()).ln_1p() / loss
        };
        let weights = [
            (0, sign * (share - 1.0)),
            (words, sign),
            (all, -sign * share),
        ];
        measured.contrast(quarry.row, &weights)
    };
    let seems = |measured: &Measured| {
        words == all || beyond(measured, ENOUGH).is_some_and(|it| it.centre >= 0.0)
    };
    let is_told = |measured: &Measured| match seems(measured) {
        true => beyond(measured, AT_LEAST).is_none_or(|it| it.interval()[0] >= 0.0),
        false => beyond(measured, ENOUGH).is_none_or(|it| it.interval()[1] < 0.0),
    };
    let step = Step {
        suspects: vec![[0, words]],
        ..Step::new(purpose, &[0, words, all], Some(quarry.row))
    };
    let measured = match purpose {
        Purpose::Confirm => replay.confirm(quarry, step, WIDTH, is_told)?,
        _ => replay.ask(step, |measured, _| is_told(measured))?,
    };
    // Ends that no longer differ leave nothing to look for.
    Ok(seems(&measured) || !quarry.part(&measured, [0, all]).is_clear)
}
