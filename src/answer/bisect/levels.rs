//! The search among ordered levels: split whatever stretch holds most of the change, until each
//! that matters is one level wide or too small to follow.

use super::replay::{Asked, Part, Quarry, Replay, middle};
use crate::record::{Point, Purpose, Step};

/// Stretches with less than this share of the change are not followed.
const FLOOR: f64 = 1.0 / 12.0;
/// The same once the change has twice been found on both sides of a middle: it looks gradual.
const FLOOR_IF_SPREAD: f64 = 1.0 / 5.0;
/// Nor are those under the margin, unless they have this share.
const HIGHEST_FLOOR: f64 = 1.0 / 3.0;
/// Less than this is no rise, however clear.
const LEAST_RISE: f64 = 1.0 / 20.0;

/// Neighbours whose slopes are within this factor are one rise, if that spans so many levels.
const ALIKE: f64 = 3.0;
const SLOPE_LEVELS: Point = 3;

/// The confirmation's half-width, as a share of the whole change and of the smallest suspect's.
const WIDTH: f64 = 1.0 / 5.0;
const WIDTH_OF_SUSPECT: f64 = 1.0 / 3.0;
const MOST_CONFIRMATIONS: usize = 4;

#[derive(Clone, Copy)]
struct Stretch {
    ends: [Point; 2],
    part: Part,
    /// Worth a split or, if it has no middle, a confirmation.
    is_open: bool,
    /// The change went clearly to the other half.
    is_flat: bool,
    /// How many of the splits that led to it found a rise on both sides.
    spread: u32,
}

impl Stretch {
    fn open(ends: [Point; 2], part: Part) -> Self {
        Self {
            ends,
            part,
            is_open: true,
            is_flat: false,
            spread: 0,
        }
    }

    fn rises(&self) -> bool {
        self.part.is_clear && self.part.share >= LEAST_RISE
    }

    fn slope(&self) -> f64 {
        self.part.share / (self.ends[1] - self.ends[0]) as f64
    }
}

fn holds(outer: [Point; 2], inner: [Point; 2]) -> bool {
    outer[0] <= inner[0] && inner[1] <= outer[1]
}

struct Hunt<'r, 'a> {
    replay: &'r mut Replay<'a>,
    quarry: Quarry,
    /// From the first level to the last, without gaps.
    stretches: Vec<Stretch>,
    /// Those that rose on both sides of their middle, the outer ones first.
    spread: Vec<[Point; 2]>,
    tried: Vec<Point>,
}

pub fn search(replay: &mut Replay) -> Asked<()> {
    let trail = replay.trail;
    let usable = Vec::from_iter(trail.points.iter().filter(|at| !trail.is_skipped(**at)));
    let [&first, .., &last] = usable[..] else {
        return Ok(());
    };
    let Some(quarry) = replay.ends([first, last])? else {
        return Ok(());
    };
    let (share, is_clear) = (1.0, true);
    let mut hunt = Hunt {
        replay,
        quarry,
        stretches: vec![Stretch::open([first, last], Part { share, is_clear })],
        spread: Vec::new(),
        tried: Vec::new(),
    };
    let mut reopened = Vec::new();
    for _ in 0..MOST_CONFIRMATIONS {
        hunt.narrow()?;
        if hunt.confirm([first, last], &mut reopened)? {
            break;
        }
    }
    Ok(())
}

impl Hunt<'_, '_> {
    fn floor(&self, spread: u32) -> f64 {
        let margin = (self.replay.margin() / self.quarry.change.abs()).min(HIGHEST_FLOOR);
        margin.max(if spread < 2 { FLOOR } else { FLOOR_IF_SPREAD })
    }

    /// After a wrong turn, a level that was tried before spares a new one.
    fn middle(&self, ends: [Point; 2]) -> Option<Point> {
        let best = middle(ends, |at| self.replay.trail.is_skipped(at))?;
        let inside = (self.tried.iter().copied()).filter(|at| ends[0] < *at && *at < ends[1]);
        inside.min_by_key(|at| at.abs_diff(best)).or(Some(best))
    }

    fn narrow(&mut self) -> Asked<()> {
        loop {
            let open = self
                .stretches
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_open);
            let open = open.filter_map(|(place, it)| Some((place, *it, self.middle(it.ends)?)));
            match open.max_by(|a, b| a.1.part.share.total_cmp(&b.1.part.share)) {
                Some((place, stretch, middle)) => {
                    let halves = self.split(stretch, middle)?;
                    self.stretches.splice(place..=place, halves);
                }
                None => return Ok(()),
            }
        }
    }

    fn split(&mut self, whole: Stretch, middle: Point) -> Asked<[Stretch; 2]> {
        let ([low, high], floor) = (whole.ends, self.floor(whole.spread));
        let [before, after] = (self.replay).split(&self.quarry, [low, middle, high], floor)?;
        self.tried.push(middle);
        let halves = [
            Stretch::open([low, middle], before),
            Stretch::open([middle, high], after),
        ];
        let on_both = halves.iter().all(Stretch::rises);
        self.spread.extend(on_both.then_some(whole.ends));
        let spread = whole.spread + u32::from(on_both);
        let (larger, sum) = (before.share.max(after.share), before.share + after.share);
        Ok(halves.map(|half| Stretch {
            is_open: half.part.share >= self.floor(spread)
                && (half.rises() || half.part.share == larger),
            is_flat: !half.rises() && half.part.share < sum / 4.0,
            spread,
            ..half
        }))
    }

    /// The open stretches, but for those that are only a piece of a longer rise.
    fn suspects(&self) -> Vec<Stretch> {
        let alike = |a: &Stretch, b: &Stretch| {
            a.rises() && b.rises() && (1.0 / ALIKE..ALIKE).contains(&(a.slope() / b.slope()))
        };
        let is_slope = |run: &&[Stretch]| match run {
            [first, .., last] => last.ends[1] - first.ends[0] >= SLOPE_LEVELS,
            _ => false,
        };
        let alone = self.stretches.chunk_by(alike).filter(|run| !is_slope(run));
        Vec::from_iter(alone.flatten().filter(|it| it.is_open).copied())
    }

    /// The spans that rose on both sides of their middle and hold no suspect, without flat edges.
    fn gradual(&self) -> Vec<[Point; 2]> {
        let (suspects, mut spans) = (self.suspects(), Vec::new());
        for &span in &self.spread {
            let known = suspects.iter().map(|it| it.ends).chain(spans.clone());
            if { known }.all(|other| other[1] <= span[0] || span[1] <= other[0]) {
                let rising = |it: &&Stretch| holds(span, it.ends) && !it.is_flat;
                let rising = Vec::from_iter(self.stretches.iter().filter(rising));
                let edges = rising.first().zip(rising.last());
                spans.extend(edges.map(|(first, last)| [first.ends[0], last.ends[1]]));
            }
        }
        spans.sort_unstable();
        spans.dedup_by(|next, last| {
            let adjoins = last[1] == next[0];
            last[1] = if adjoins { next[1] } else { last[1] };
            adjoins
        });
        spans
    }

    /// Whether fresh rounds leave nothing to search. They may show a wrong turn or a second step.
    fn confirm(&mut self, ends: [Point; 2], reopened: &mut Vec<[Point; 2]>) -> Asked<bool> {
        let (suspects, gradual) = (self.suspects(), self.gradual());
        let smallest = suspects.iter().map(|it| it.part.share).fold(1.0, f64::min);
        let suspects = Vec::from_iter(suspects.iter().map(|it| it.ends));
        let mut points = [&suspects[..], &gradual, &[ends]].concat().concat();
        points.sort_unstable();
        points.dedup();
        let step = Step {
            suspects: suspects.clone(),
            gradual: gradual.clone(),
            ..Step::new(Purpose::Confirm, &points, Some(self.quarry.row))
        };
        let width = WIDTH.min(WIDTH_OF_SUSPECT * smallest);
        let measured = self.replay.confirm(&self.quarry, step, width, |_| true)?;
        let whole = self.quarry.part(&measured, ends);
        if !whole.is_clear {
            return Ok(true);
        }
        self.quarry.change *= whole.share;
        let (quarry, floor) = (self.quarry, self.floor(0));
        let fresh = |ends| Stretch::open(ends, quarry.part(&measured, ends));
        for suspect in (self.stretches.iter_mut()).filter(|it| suspects.contains(&it.ends)) {
            suspect.part = fresh(suspect.ends).part;
            suspect.is_open = suspect.rises();
        }
        let spans = self.gradual();
        let mut is_final = spans == gradual;
        for rest in points.windows(2).map(|pair| fresh([pair[0], pair[1]])) {
            let is_known = suspects.contains(&rest.ends)
                || reopened.contains(&rest.ends)
                || (spans.iter()).any(|span| span[0] < rest.ends[1] && rest.ends[0] < span[1]);
            if !is_known && rest.rises() && rest.part.share >= floor {
                self.stretches.retain(|it| !holds(rest.ends, it.ends));
                self.stretches.push(rest);
                self.stretches.sort_by_key(|it| it.ends);
                reopened.push(rest.ends);
                is_final = false;
            }
        }
        Ok(is_final)
    }
}
