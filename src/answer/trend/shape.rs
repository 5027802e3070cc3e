//! Where one series of logs changes its level.
//!
//! Stray points are set aside. The rest is cut into the steps that pay for themselves, a staircase
//! that a ramp fits as well becomes that ramp, and each edge must then pass a test that allows for
//! its place having been chosen.

use std::ops::Range;

use statrs::distribution::{Binomial, DiscreteCDF};

use super::fit::Fit;
use super::sums::{Edge, Sums};
use crate::estimate::Estimate;

/// A level has at least so many points. Fewer cannot be told from strays.
pub const FEWEST: usize = 3;
/// A stray is so many times the scatter from the median of the five points around it.
const STRAY: f64 = 3.0;
const WINDOW: usize = 2 * FEWEST - 1;
/// Three in four differences of two normal values are smaller than this many of their deviations.
const UPPER_QUARTILE: f64 = 1.627;
/// For values that hardly vary, such as sizes.
const LEAST_SCATTER: f64 = 0.0005;

/// Steps are commoner than short ramps. The log of the odds that a ramp needs, times its length.
const RAMP_ODDS: f64 = 28.0;
/// The squares by which it may fit worse than a staircase, for each stair that it saves.
const STAIR: f64 = 4.0;
/// Other dates that fit within so many squares are plausible too.
const PLAUSIBLE: f64 = 6.0;

#[derive(Debug, Clone)]
pub struct Found {
    pub edge: Edge,
    /// The first points of the new level that are plausible.
    pub dates: Range<usize>,
    pub before: f64,
    pub change: Estimate,
}

#[derive(Debug, Default)]
pub struct Shape {
    pub shifts: Vec<Found>,
    /// The fit at each point. None at a stray.
    pub line: Vec<Option<f64>>,
    pub scatter: f64,
}

/// `alpha` is this series' chance of a false alarm.
pub fn shape(values: &[f64], alpha: f64) -> Shape {
    if values.len() < 2 * FEWEST {
        return Shape::default();
    }
    let (mut kept, rough) = without_strays(values);
    // As if there had been two more in another month, since a short series may have none by luck.
    let strays = (values.len() - kept.len() + 2) as f64 / (values.len() + 30) as f64;
    loop {
        let series = Series::new(values, &kept, rough);
        let (edges, fit) = series.edges(alpha);
        match series.run_of_strays(&edges, &kept, strays, alpha) {
            Some(run) => drop(kept.drain(run)),
            None => return series.shape(values, &kept, &edges, &fit),
        }
    }
}

/// The indexes of the other points, and a rough figure for their scatter.
fn without_strays(values: &[f64]) -> (Vec<usize>, f64) {
    let mut steps = Vec::from_iter(values.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
    let quartile = steps.len() * 3 / 4;
    let quartile = *steps.select_nth_unstable_by(quartile, f64::total_cmp).1;
    let scatter = (quartile / UPPER_QUARTILE).max(LEAST_SCATTER);
    let is_usual = |index: &usize| {
        let start = index.saturating_sub(WINDOW / 2).min(values.len() - WINDOW);
        let mut around: [f64; WINDOW] = std::array::from_fn(|offset| values[start + offset]);
        around.sort_unstable_by(f64::total_cmp);
        (values[*index] - around[WINDOW / 2]).abs() <= STRAY * scatter
    };
    (Vec::from_iter((0..values.len()).filter(is_usual)), scatter)
}

/// The chance that the best of all places in a flat series gives such a change. Neighbouring
/// places give nearly the same test, so they count as fewer (Siegmund, 1988).
fn chance(change: Estimate, points: usize) -> f64 {
    let distance = (change.centre / change.error).powi(2);
    let places = points.saturating_sub(WINDOW) as f64;
    change.p_value()
        * places
            .min(distance * (points as f64 / FEWEST as f64).ln())
            .max(1.0)
}

/// The points that are no strays, from the first and in units of their scatter.
struct Series {
    values: Vec<f64>,
    origin: f64,
    scatter: f64,
    sums: Sums,
}

impl Series {
    fn new(all: &[f64], kept: &[usize], rough: f64) -> Self {
        let steps = kept
            .windows(2)
            .map(|pair| (all[pair[1]] - all[pair[0]]).powi(2) / 2.0);
        let steps = Vec::from_iter(steps.filter(|square| *square <= (STRAY * rough).powi(2)));
        let scatter = (steps.iter().sum::<f64>() / steps.len() as f64)
            .sqrt()
            .max(LEAST_SCATTER);
        let origin = kept.first().map_or(0.0, |first| all[*first]);
        let values = Vec::from_iter(kept.iter().map(|index| (all[*index] - origin) / scatter));
        Self {
            sums: Sums::new(&values),
            values,
            origin,
            scatter,
        }
    }

    /// Those that hold up, and the levels between them.
    fn edges(&self, alpha: f64) -> (Vec<Edge>, Fit) {
        let points = self.values.len();
        let is_enough = |squares: &f64| {
            let change = Estimate::new(squares.sqrt(), 1.0, f64::MAX);
            change.is_none_or(|change| chance(change, points) < alpha)
        };
        let price = (8..100)
            .map(|half| f64::from(half) / 2.0)
            .find(is_enough)
            .unwrap_or(50.0);
        let mut cuts = self.cuts(price);
        let mut sound = Vec::new();
        while !cuts.is_empty() {
            let (edges, stairs): (Vec<_>, Vec<_>) = self.join(&cuts).into_iter().unzip();
            let fit = Fit::new(&self.values, &edges, LEAST_SCATTER / self.scatter);
            let chance = |edge| {
                fit.change(edge, edge + 1)
                    .map_or(1.0, |it| chance(it, points))
            };
            let mut chances = Vec::from_iter((0..edges.len()).map(chance).zip(stairs));
            chances.sort_by(|a, b| a.0.total_cmp(&b.0));
            let weakest = chances.split_off(edges.len() - edges.len().div_ceil(8));
            if weakest.iter().all(|(chance, _)| *chance < alpha) {
                sound.push((edges, fit));
            }
            let stays = |cut: &usize| !weakest.iter().any(|(_, stairs)| stairs.contains(cut));
            cuts = Vec::from_iter((0..cuts.len()).filter(stays).map(|cut| cuts[cut]));
        }
        // A level that wanders can be cut into steps that each pass their test.
        let flat = (
            Vec::new(),
            Fit::new(&self.values, &[], LEAST_SCATTER / self.scatter),
        );
        let cost = |(edges, fit): &(Vec<Edge>, Fit)| {
            // A ramp has two ends to choose.
            let each = edges
                .iter()
                .map(|edge| if edge.is_ramp() { 1.5 } else { 1.0 });
            fit.misfit + price * each.sum::<f64>()
        };
        sound.into_iter().fold(
            flat,
            |best, it| if cost(&it) < cost(&best) { it } else { best },
        )
    }

    /// The steps that fit best if each costs `price` squares (optimal partitioning).
    fn cuts(&self, price: f64) -> Vec<usize> {
        let points = self.values.len();
        // For each end, the most that can be explained up to it, and where its last level starts.
        let mut best = vec![(f64::NEG_INFINITY, 0); points + 1];
        best[0].0 = 0.0;
        for end in FEWEST..=points {
            for start in 0..=end - FEWEST {
                let explained = best[start].0 + self.sums.level(start..end) - price;
                if explained > best[end].0 {
                    best[end] = (explained, start);
                }
            }
        }
        let starts = std::iter::successors(Some(best[points].1), |start| Some(best[*start].1));
        let mut cuts = Vec::from_iter(starts.take_while(|start| *start > 0));
        cuts.reverse();
        cuts
    }

    /// Each edge, with the cuts that it stands for.
    fn join(&self, cuts: &[usize]) -> Vec<(Edge, Range<usize>)> {
        let bounds = [&[0], cuts, &[self.values.len()]].concat();
        let mean = |level: usize| self.sums.mean(bounds[level]..bounds[level + 1]);
        let rises = Vec::from_iter((0..cuts.len()).map(|cut| mean(cut + 1) > mean(cut)));
        let (mut edges, mut first) = (Vec::<(Edge, _)>::new(), 0);
        while first < cuts.len() {
            let start = edges.last().map_or(0, |(edge, _)| edge.end);
            let alike = rises[first..].iter().take_while(|it| **it == rises[first]);
            let fewer = |count: &usize| Some(count - count.div_ceil(8)).filter(|count| *count > 0);
            let mut counts = std::iter::successors(Some(alike.count()), fewer);
            let ramp = counts.find_map(|count| {
                let stairs = &cuts[first..first + count];
                Some((self.ramp(start..bounds[first + count + 1], stairs)?, count))
            });
            let (edge, count) = ramp.unwrap_or_else(|| {
                let best = self.sums.best_step(&(start..bounds[first + 2]), FEWEST);
                (
                    best.map_or(Edge::step(cuts[first].max(start + 1)), |it| it.edge),
                    1,
                )
            });
            edges.push((edge, first..first + count));
            first += count;
        }
        edges
    }

    /// The ramp over `span`, if it does better than these stairs.
    fn ramp(&self, span: Range<usize>, stairs: &[usize]) -> Option<Edge> {
        let ramp = self.sums.best_ramp(&span)?;
        let step = self.sums.best_step(&span, 1)?;
        let inside = stairs.iter().copied().filter(|at| *at > span.start);
        let bounds = Vec::from_iter([span.start].into_iter().chain(inside).chain([span.end]));
        let levels = bounds.windows(2).map(|it| self.sums.level(it[0]..it[1]));
        let gain = levels.sum::<f64>() - self.sums.level(span);
        let fits = stairs.len() == 1 || gain - ramp.gain < STAIR * (stairs.len() - 1) as f64;
        let odds = RAMP_ODDS / (ramp.edge.end - ramp.edge.start) as f64;
        (fits && ramp.evidence > step.evidence + odds).then_some(ramp.edge)
    }

    /// A level so short that strays, which come at this `rate`, may have fallen together there.
    fn run_of_strays(
        &self,
        edges: &[Edge],
        kept: &[usize],
        rate: f64,
        alpha: f64,
    ) -> Option<Range<usize>> {
        let points = self.values.len();
        let level = |index: usize| {
            let start = index.checked_sub(1).map_or(0, |before| edges[before].end);
            start..edges.get(index).map_or(points, |edge| edge.start)
        };
        let is_luck = |index: &usize| {
            let (own, beside) = (
                level(*index),
                index.saturating_sub(1)..=edges.len().min(index + 1),
            );
            let others = beside.filter(|other| other != index);
            let apart = |other| self.sums.mean(own.clone()) - self.sums.mean(level(other));
            let apart = Vec::from_iter(others.map(apart));
            let mut bounding = edges.iter().skip(index.saturating_sub(1)).take(apart.len());
            let stands_out = [1.0, -1.0]
                .iter()
                .any(|sign| apart.iter().all(|by| by * sign > 0.0));
            let places = if apart.len() == 1 { 1.0 } else { points as f64 };
            let among = (kept[own.end - 1] + 1 - kept[own.start]) as u64;
            let chance = Binomial::new(rate, among).map_or(0.0, |it| it.sf(own.len() as u64 - 1));
            stands_out && !bounding.any(|edge| edge.is_ramp()) && chance * places > alpha / 4.0
        };
        let levels = (0..=edges.len()).filter(|_| !edges.is_empty());
        levels.filter(is_luck).map(level).min_by_key(Range::len)
    }

    /// Back in the caller's indexes and units.
    fn shape(&self, all: &[f64], kept: &[usize], edges: &[Edge], fit: &Fit) -> Shape {
        let log = |value: f64| self.origin + value * self.scatter;
        let rise = |edge: usize| fit.levels[edge + 1] - fit.levels[edge];
        // A drift that bends takes several ramps, and is one change.
        let goes_on = |&a: &usize, &b: &usize| {
            let (pause, whole) = (edges[b].start - edges[a].end, edges[b].end - edges[a].start);
            edges[a].is_ramp()
                && edges[b].is_ramp()
                && rise(a) * rise(b) > 0.0
                && pause * 4 <= whole
        };
        let found = |run: &[usize]| {
            let (first, last) = (*run.first()?, *run.last()?);
            let (start, end) = (edges[first].start, edges[last].end);
            let [before, after] = [first, last + 1].map(|level| log(fit.levels[level]));
            // A point that was set aside just before a step may be the first of the new level.
            let is_new = |index: &usize| (all[*index] - after).abs() < (after - before).abs() / 2.0;
            let aside = (kept[start - 1] + 1..kept[start]).rev().take_while(is_new);
            let at = aside.last().unwrap_or(kept[start]);
            let span = first.checked_sub(1).map_or(0, |it| edges[it].end)
                ..edges.get(last + 1).map_or(kept.len(), |it| it.start);
            let least = self.sums.gain(&span, Edge::step(start)) - PLAUSIBLE;
            let fits =
                |cut: &usize| start == end && self.sums.gain(&span, Edge::step(*cut)) >= least;
            let cuts = Vec::from_iter((span.start + 1..span.end).filter(fits));
            let [early, late] = [cuts.first(), cuts.last()].map(|cut| *cut.unwrap_or(&start));
            Some(Found {
                edge: if start == end {
                    Edge::step(at)
                } else {
                    Edge {
                        start: at,
                        end: kept[end],
                    }
                },
                dates: kept[early - 1] + 1..kept[late] + 1,
                before,
                change: fit.change(first, last + 1)?.times(self.scatter),
            })
        };
        let mut line = vec![None; all.len()];
        for (index, value) in kept.iter().zip(&fit.line) {
            line[*index] = Some(log(*value));
        }
        let places = Vec::from_iter(0..edges.len());
        Shape {
            shifts: places.chunk_by(goes_on).filter_map(found).collect(),
            line,
            scatter: self.scatter,
        }
    }
}
