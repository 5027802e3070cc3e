//! The levels of a series between given edges, by least squares.

use super::sums::Edge;
use crate::estimate::Estimate;

/// Nights that follow each other more closely than this are a drift, and no scatter.
const MOST_CORRELATION: f64 = 0.9;

pub struct Fit {
    /// One more than there are edges.
    pub levels: Vec<f64>,
    /// The fit at each point.
    pub line: Vec<f64>,
    /// Minus twice the log of its likelihood, if each point may follow the last one's deviation.
    pub misfit: f64,
    /// Of the normal equations: the diagonal, and what stands beside it.
    diagonal: Vec<f64>,
    beside: Vec<f64>,
    /// Of a mean over many points, times their number. It is more than one point's where slow
    /// nights come in runs.
    variance: f64,
    freedom: f64,
}

impl Fit {
    /// The scatter is taken to be at least `least`.
    pub fn new(values: &[f64], edges: &[Edge], least: f64) -> Self {
        // The level at or before each point, and how far that has come towards the next.
        let place = |index: usize| {
            let level = edges.partition_point(|edge| edge.end <= index);
            let edge = edges.get(level).filter(|edge| edge.start <= index);
            let way =
                |edge: &Edge| (index + 1 - edge.start) as f64 / (edge.end + 1 - edge.start) as f64;
            (level, edge.map_or(0.0, way))
        };
        let [mut diagonal, mut beside, mut sums] = [(); 3].map(|()| vec![0.0; edges.len() + 1]);
        for (index, value) in values.iter().enumerate() {
            let (level, way) = place(index);
            diagonal[level] += (1.0 - way) * (1.0 - way);
            sums[level] += (1.0 - way) * value;
            if way > 0.0 {
                diagonal[level + 1] += way * way;
                beside[level] += way * (1.0 - way);
                sums[level + 1] += way * value;
            }
        }
        let levels = solve(&diagonal, &beside, sums);
        let fitted = |index| match place(index) {
            (level, 0.0) => levels[level],
            (level, way) => levels[level] + way * (levels[level + 1] - levels[level]),
        };
        let line = Vec::from_iter((0..values.len()).map(fitted));
        let left = Vec::from_iter(values.iter().zip(&line).map(|(value, fit)| value - fit));
        let squares = left
            .iter()
            .map(|it| it * it)
            .sum::<f64>()
            .max(f64::MIN_POSITIVE);
        let count = values.len() as f64;
        let following = left.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / squares;
        let correlation = following.clamp(0.0, MOST_CORRELATION);
        let surprises = left
            .windows(2)
            .map(|it| (it[1] - correlation * it[0]).powi(2));
        let surprises = surprises.sum::<f64>() + left.first().map_or(0.0, |first| first * first);
        let freedom = (count - 1.0 - edges.len() as f64).max(1.0);
        Self {
            variance: (squares / freedom * (1.0 + correlation) / (1.0 - correlation))
                .max(least * least),
            freedom,
            misfit: count * (surprises / count).max(least * least).ln(),
            levels,
            line,
            diagonal,
            beside,
        }
    }

    /// From one level to a later one.
    pub fn change(&self, from: usize, to: usize) -> Option<Estimate> {
        let mut weights = vec![0.0; self.levels.len()];
        (weights[from], weights[to]) = (-1.0, 1.0);
        let spread = solve(&self.diagonal, &self.beside, weights);
        let error = (self.variance * (spread[to] - spread[from])).sqrt();
        Estimate::new(self.levels[to] - self.levels[from], error, self.freedom)
    }
}

/// Thomas's algorithm, for a symmetric matrix with three diagonals.
fn solve(diagonal: &[f64], beside: &[f64], mut right: Vec<f64>) -> Vec<f64> {
    let mut pivots = diagonal.to_vec();
    for row in 1..right.len() {
        let times = beside[row - 1] / pivots[row - 1];
        pivots[row] -= times * beside[row - 1];
        right[row] -= times * right[row - 1];
    }
    for row in (0..right.len()).rev() {
        let later = right.get(row + 1).map_or(0.0, |next| beside[row] * next);
        right[row] = (right[row] - later) / pivots[row];
    }
    right
}
