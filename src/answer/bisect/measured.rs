//! One step's rounds.

use crate::estimate::Estimate;
use crate::record::{Dataset, MOST_FAILED, Point, Sample, Taken, Trail};

pub struct Measured<'a> {
    trail: &'a Trail,
    pub samples: &'a [Sample],
}

impl<'a> Measured<'a> {
    pub fn new(data: &'a Dataset, trail: &'a Trail, taken: &Taken) -> Self {
        let before = |round| (data.samples).partition_point(|sample| sample.round < Some(round));
        let samples = (data.samples).get(before(taken.rounds.start)..before(taken.rounds.end));
        Self {
            trail,
            samples: samples.unwrap_or_default(),
        }
    }

    /// The log of a row's ratio between two points.
    pub fn change(&self, row: u32, [from, to]: [Point; 2]) -> Option<Estimate> {
        self.contrast(row, &[(from, -1.0), (to, 1.0)])
    }

    /// A weighted sum of a row's logs, over the rounds that have all of them.
    pub fn contrast(&self, row: u32, weights: &[(Point, f64)]) -> Option<Estimate> {
        let variant = |&(point, weight): &(Point, f64)| Some((self.trail.variant(point)?, weight));
        let weights = weights.iter().map(variant).collect::<Option<Vec<_>>>()?;
        let sum = |round: &[Sample]| {
            let term = |&(variant, weight): &(usize, f64)| {
                let is_it = |it: &&Sample| it.row == row && it.variant as usize == variant;
                let sample = round.iter().find(is_it)?;
                (sample.value > 0.0 && sample.failed <= MOST_FAILED)
                    .then(|| weight * sample.value.ln())
            };
            weights.iter().map(term).sum::<Option<f64>>()
        };
        let rounds = self.samples.chunk_by(|a, b| a.round == b.round);
        Estimate::paired(&Vec::from_iter(rounds.filter_map(sum)))
    }
}
