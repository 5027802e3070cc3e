//! How well one step or one ramp fits a stretch of a series.

use std::ops::Range;

/// Anything shorter is a step.
const SHORTEST_RAMP: usize = 5;

/// A passage from one level to the next. The points `start..end` lie between the two, so a step
/// has none. Each level has at least one point of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub start: usize,
    pub end: usize,
}

impl Edge {
    pub fn step(at: usize) -> Self {
        Self { start: at, end: at }
    }

    pub fn is_ramp(self) -> bool {
        self.end > self.start
    }
}

/// The best edge of a kind in a stretch.
pub struct Best {
    pub edge: Edge,
    /// The squares that it explains, in units of the variance.
    pub gain: f64,
    /// The log of the likelihood of all edges of its kind together, against that of none.
    pub evidence: f64,
}

/// Running sums of the values, and of each times its index.
pub struct Sums {
    plain: Vec<f64>,
    weighted: Vec<f64>,
}

impl Sums {
    /// `values` are in units of their scatter.
    pub fn new(values: &[f64]) -> Self {
        let (mut plain, mut weighted) = (vec![0.0], vec![0.0]);
        for (index, value) in values.iter().enumerate() {
            plain.push(plain[index] + value);
            weighted.push(weighted[index] + index as f64 * value);
        }
        Self { plain, weighted }
    }

    fn sum(&self, span: &Range<usize>) -> f64 {
        self.plain[span.end] - self.plain[span.start]
    }

    pub fn mean(&self, span: Range<usize>) -> f64 {
        self.sum(&span) / span.len() as f64
    }

    /// The squares that its mean explains.
    pub fn level(&self, span: Range<usize>) -> f64 {
        self.sum(&span).powi(2) / span.len() as f64
    }

    /// The squares that `edge` explains beyond those.
    pub fn gain(&self, span: &Range<usize>, Edge { start, end }: Edge) -> f64 {
        let (between, after) = ((end - start) as f64, (span.end - end) as f64);
        let weights = between / 2.0 + after;
        let squares = between * (2.0 * between + 1.0) / (6.0 * (between + 1.0)) + after;
        let rising = self.weighted[end]
            - self.weighted[start]
            - (start as f64 - 1.0) * self.sum(&(start..end));
        let products = rising / (between + 1.0) + self.sum(&(end..span.end));
        let count = span.len() as f64;
        (products - weights * self.sum(span) / count).powi(2)
            / (squares - weights * weights / count)
    }

    /// With at least `fewest` points on each side.
    pub fn best_step(&self, span: &Range<usize>, fewest: usize) -> Option<Best> {
        let places = span.start + fewest..=span.end.checked_sub(fewest)?;
        let share = 1.0 / span.len() as f64;
        self.best(span, places.map(|at| (Edge::step(at), share)))
    }

    /// Every length is as likely beforehand. A grid finds the best roughly, and a climb exactly.
    pub fn best_ramp(&self, span: &Range<usize>) -> Option<Best> {
        let longest = span.len().checked_sub(2)?;
        let lengths = std::iter::successors(Some(longest), |last| Some(last * 4 / 5));
        let lengths = Vec::from_iter(lengths.take_while(|length| *length >= SHORTEST_RAMP));
        let all: usize = lengths.iter().sum();
        let of_length = |&length: &usize| {
            let starts = (span.start + 1..span.end - length).step_by(length.div_ceil(8));
            let share = length as f64 / (all * starts.len()) as f64;
            starts.map(move |start| {
                (
                    Edge {
                        start,
                        end: start + length,
                    },
                    share,
                )
            })
        };
        let mut best = self.best(span, lengths.iter().flat_map(of_length))?;
        loop {
            let Edge { start, end } = best.edge;
            let near = [
                (start - 1, end),
                (start + 1, end),
                (start, end - 1),
                (start, end + 1),
            ];
            let fits = |&(start, end): &(usize, usize)| {
                span.start < start && start + SHORTEST_RAMP <= end && end < span.end
            };
            let share = 1.0 / span.len().pow(2) as f64;
            let near = near.into_iter().filter(fits);
            match self.best(span, near.map(|(start, end)| (Edge { start, end }, share))) {
                Some(better) if better.gain > best.gain => {
                    let evidence = better.evidence.max(best.evidence);
                    best = Best { evidence, ..better };
                }
                _ => return Some(best),
            }
        }
    }

    /// Each edge comes with its share of the belief beforehand.
    fn best(&self, span: &Range<usize>, edges: impl Iterator<Item = (Edge, f64)>) -> Option<Best> {
        let all = Vec::from_iter(edges.map(|(edge, share)| (edge, share, self.gain(span, edge))));
        let &(edge, _, gain) = all.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
        let likelihoods = all
            .iter()
            .map(|(_, share, own)| share * ((own - gain) / 2.0).exp());
        let evidence = gain / 2.0 + likelihoods.sum::<f64>().ln();
        Some(Best {
            edge,
            gain,
            evidence,
        })
    }
}
