//! The questions that a search asks, and how many rounds each takes.
//!
//! A step stops as soon as it can tell, which favours luck. So its tests are strict, and no figure
//! of it is the answer: that comes from the confirmation, which stops on its width alone.

use super::measured::Measured;
use crate::answer::analysis::worse_sign;
use crate::estimate::Estimate;
use crate::record::{Dataset, Point, Purpose, Search, Step, Trail};

/// The p-value at which one look ends a step. Where rounds are dear, there are few looks.
const STRICT: f64 = 0.002;
const CLEAR: f64 = 0.01;
/// For ends that have had all their rounds. The confirmation tests them again.
const USUAL: f64 = 0.05;

const FIRST_LOOK: u32 = 6;
const FIRST_LOOK_AT_BOOTS: u32 = 4;
const FEWEST_TO_CONFIRM: u32 = 14;
const FEWEST_BOOTS_TO_CONFIRM: u32 = 6;

/// A step that cannot tell ends after so many boots of each level, or so many rounds and seconds.
const MOST_BOOTS: u32 = 21;
const MOST_ROUNDS: u32 = 32;
const MOST_SECONDS: f64 = 45.0;

/// The step to go on with, or to begin.
#[derive(Debug, Clone, PartialEq)]
pub struct Wanted {
    pub step: Box<Step>,
    pub is_new: bool,
    /// How many rounds it is to have at the next look.
    pub rounds: u32,
}

/// An answer, unless that takes more rounds.
pub type Asked<T> = Result<T, Wanted>;

/// The row that differs between the ends.
#[derive(Clone, Copy)]
pub struct Quarry {
    pub row: u32,
    /// The log of its ratio, from the first end to the last.
    pub change: f64,
    /// 1 where a rise is for the worse, else -1.
    pub worse: f64,
}

/// A part of the change between the ends.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// Of the whole, in logs.
    pub share: f64,
    pub is_clear: bool,
}

impl Quarry {
    pub fn part(&self, measured: &Measured, ends: [Point; 2]) -> Part {
        let part = |found: Estimate| Part {
            share: found.centre / self.change,
            is_clear: found.centre / self.change > 0.0 && found.p_value() < CLEAR,
        };
        (measured.change(self.row, ends)).map_or_else(Part::default, part)
    }
}

pub struct Replay<'a> {
    data: &'a Dataset,
    pub trail: &'a Trail,
    /// How many of the trail's steps lie behind.
    passed: usize,
}

impl<'a> Replay<'a> {
    pub fn new(data: &'a Dataset, trail: &'a Trail) -> Self {
        let passed = 0;
        Self {
            data,
            trail,
            passed,
        }
    }

    /// None if no primary row differs. Of several, the clearest that got worse.
    pub fn ends(&mut self, ends: [Point; 2]) -> Asked<Option<Quarry>> {
        let (data, margin, strict) = (self.data, self.margin(), self.strict());
        let changes = |measured: &Measured| {
            let rows = data.rows.iter().zip(0..).filter(|(it, _)| it.is_headline());
            Vec::from_iter(rows.filter_map(|(it, row)| {
                let found = measured.change(row, ends)?;
                let (change, worse) = (found.centre, worse_sign(it));
                Some((Quarry { row, change, worse }, found))
            }))
        };
        let is_same = |found: &Estimate| found.interval().iter().all(|end| end.abs() <= margin);
        let measured = self.ask(Step::new(Purpose::Ends, &ends, None), |measured, _| {
            let changes = changes(measured);
            let differs = |found: &Estimate| {
                found.p_value() < strict / changes.len() as f64 && found.centre.abs() > margin
            };
            let is_loss = |(it, found): &(Quarry, _)| differs(found) && it.change * it.worse > 0.0;
            // A gain must not end the step while another row may yet turn out worse.
            changes.iter().any(is_loss)
                || (changes.iter()).all(|(_, it)| differs(it) || is_same(it))
        })?;
        let mut changes = changes(&measured);
        let alpha = USUAL / changes.len() as f64;
        changes.retain(|(_, found)| found.p_value() < alpha && !is_same(found));
        let rank = |(it, found): &(Quarry, Estimate)| {
            let is_gain = it.change * it.worse < 0.0;
            (is_gain, found.error / found.centre.abs())
        };
        let clearest = changes.into_iter().min_by(|a, b| {
            let (a, b) = (rank(a), rank(b));
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        Ok(clearest.map(|(quarry, _)| quarry))
    }

    /// The parts before and after the middle point. It runs until one is clearly the larger, both
    /// are clear, or the two together are clearly under the share `floor`.
    pub fn split(&mut self, quarry: &Quarry, points: [Point; 3], floor: f64) -> Asked<[Part; 2]> {
        let ([low, middle, high], row, strict) = (points, quarry.row, self.strict());
        let halves = [[low, middle], [middle, high]];
        let step = Step::new(Purpose::Split, &points, Some(row));
        let measured = self.ask(step, |measured, _| {
            let apart = measured.contrast(row, &[(low, -1.0), (middle, 2.0), (high, -1.0)]);
            let is_small =
                |whole: Estimate| (whole.interval().iter()).all(|end| end / quarry.change < floor);
            let rises = |half| {
                let found = measured.change(row, half);
                found.is_some_and(|it| it.centre / quarry.change > 0.0 && it.p_value() < strict)
            };
            apart.is_none_or(|apart| apart.p_value() < strict)
                || halves.into_iter().all(rises)
                || measured.change(row, [low, high]).is_some_and(is_small)
        })?;
        Ok(halves.map(|half| quarry.part(&measured, half)))
    }

    /// Runs `step` until the half-width between each point and the next is at most `width` of the
    /// whole change, and `is_enough` agrees.
    pub fn confirm(
        &mut self,
        quarry: &Quarry,
        step: Step,
        width: f64,
        is_enough: impl Fn(&Measured) -> bool,
    ) -> Asked<Measured<'a>> {
        let search = &self.trail.search;
        let asked = search.precision.map_or(f64::INFINITY, f64::ln_1p);
        let (width, points) = (asked.min(width * quarry.change.abs()), step.points.clone());
        let fewest = match search.boots {
            true => FEWEST_BOOTS_TO_CONFIRM,
            false => FEWEST_TO_CONFIRM,
        };
        self.ask(step, |measured, rounds| {
            let is_narrow = |pair: &[Point]| {
                let found = measured.change(quarry.row, [pair[0], pair[1]]);
                found.is_none_or(|found| found.half_width() <= width)
            };
            rounds >= fewest && points.windows(2).all(is_narrow) && is_enough(measured)
        })
    }

    /// The rounds of `step`, once `is_settled` with them and their number, or they are as many as
    /// a step gets.
    pub fn ask(
        &mut self,
        step: Step,
        is_settled: impl Fn(&Measured, u32) -> bool,
    ) -> Asked<Measured<'a>> {
        let (steps, search) = (&self.trail.steps, &self.trail.search);
        let wanted = |step, is_new, rounds| Wanted {
            step: Box::new(step),
            is_new,
            rounds,
        };
        // Steps that a skipped level has spoilt are passed over.
        let Some(place) = (self.passed..steps.len()).find(|place| steps[*place].step == step)
        else {
            return Err(wanted(step, true, next_look(search, 0)));
        };
        self.passed = place + 1;
        let taken = &steps[place];
        let measured = Measured::new(self.data, self.trail, taken);
        let rounds = taken.rounds.len() as u32;
        // A wrong turn can be mended. The ends and the confirmation have the last word.
        let patience = match step.purpose {
            Purpose::Ends | Purpose::Confirm => 2.0 * MOST_SECONDS,
            Purpose::Split | Purpose::Check => MOST_SECONDS,
        };
        // Half of its share, since the last look runs on past it and the steps may be more.
        let steps_likely = f64::from(likely_steps(search, self.trail.points.len()));
        let patience = patience.max(search.budget.unwrap_or(0.0) / steps_likely / 2.0);
        let is_spent = match search.rounds {
            Some(exactly) => rounds >= exactly,
            None if search.boots => rounds >= MOST_BOOTS,
            None => rounds >= MOST_ROUNDS && taken.seconds >= patience,
        };
        let is_look = rounds > 0 && next_look(search, rounds - 1) == rounds;
        if self.passed < steps.len() || is_look && (is_spent || is_settled(&measured, rounds)) {
            return Ok(measured);
        }
        Err(wanted(step, false, next_look(search, rounds)))
    }

    /// In logs.
    pub fn margin(&self) -> f64 {
        self.trail.search.margin.ln_1p()
    }

    fn strict(&self) -> f64 {
        if self.trail.search.boots {
            CLEAR
        } else {
            STRICT
        }
    }
}

/// Each look has half as many rounds again as the last.
fn next_look(search: &Search, after: u32) -> u32 {
    let first = if search.boots {
        FIRST_LOOK_AT_BOOTS
    } else {
        FIRST_LOOK
    };
    let mut looks = std::iter::successors(Some(first), |last| last.checked_add(last.div_ceil(2)));
    let look = search.rounds.or_else(|| looks.find(|look| *look > after));
    look.unwrap_or(u32::MAX)
}

/// The place to try between two others: as far as can be from both, and from any that `is_skipped`,
/// whose neighbours are likely to fail too.
pub fn middle([low, high]: [Point; 2], is_skipped: impl Fn(Point) -> bool) -> Option<Point> {
    let known = (low..=high).filter(|at| [low, high].contains(at) || is_skipped(*at));
    let known = Vec::from_iter(known);
    let widest = known.windows(2).max_by_key(|gap| gap[1] - gap[0])?;
    (widest[1] - widest[0] > 1).then(|| widest[0].midpoint(widest[1]))
}

/// For one culprit among `levels`, the ends and the confirmation included.
pub fn likely_steps(search: &Search, levels: usize) -> u32 {
    let gaps = match search.edits.len() {
        0 => levels.saturating_sub(1),
        words => words,
    };
    gaps.next_power_of_two().ilog2() + 2
}

/// A limit on the boots of a real machine: every step as long as it may be, and one to spare.
pub fn most_visits(search: &Search, levels: usize) -> u32 {
    let rounds = search.rounds.unwrap_or(MOST_BOOTS);
    // Rounds that are fixed leave none over for a second culprit.
    let searches = if search.rounds.is_some() { 3 } else { 1 };
    rounds.saturating_mul(3 * searches * (likely_steps(search, levels) + 1))
}
