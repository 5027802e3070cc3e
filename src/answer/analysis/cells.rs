//! Samples sorted into one cell for each variant and row.

use std::collections::BTreeMap;

use crate::estimate::median;
use crate::record::{Dataset, MOST_FAILED, Row, Sample};

/// One variant's values of one row.
#[derive(Debug)]
pub struct Cell {
    /// One for each round, in their order; or one for each run, where there are no rounds.
    pub samples: Vec<Sample>,
    pub has_rounds: bool,
    pub median: f64,
    /// The largest share that failed in any one run.
    pub failed: f32,
    /// How many runs are not in `samples` because too much of them failed.
    pub left_out: usize,
    /// Every run failed, so `samples` may be shown but never compared.
    pub all_failed: bool,
}

impl Cell {
    fn new(mut samples: Vec<Sample>) -> Self {
        let failed = samples.iter().map(|s| s.failed).fold(0.0, f32::max);
        let all_failed = samples.iter().all(|s| s.failed > MOST_FAILED);
        let runs = samples.len();
        samples.retain(|s| all_failed || s.failed <= MOST_FAILED);
        let left_out = runs - samples.len();
        let has_rounds = samples.iter().all(|s| s.round.is_some());
        if has_rounds && !samples.is_sorted_by(|a, b| a.round < b.round) {
            samples = one_for_each(samples, |s| s.round);
        }
        Self {
            median: median(samples.iter().map(|s| s.value)),
            samples,
            has_rounds,
            failed,
            left_out,
            all_failed,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.samples.iter().map(|sample| sample.value)
    }

    /// One value for each boot. Samples from unknown boots count as one.
    pub fn by_boot(&self) -> Vec<f64> {
        let boots = one_for_each(self.samples.clone(), |s| s.boot);
        boots.iter().map(|sample| sample.value).collect()
    }

    fn in_round(&self, round: Option<u32>) -> Option<f64> {
        let index = self.samples.binary_search_by_key(&round, |s| s.round);
        Some(self.samples[index.ok()?].value)
    }
}

/// Repeats within a round or a boot are not independent, so they count as their median.
fn one_for_each(mut samples: Vec<Sample>, key: fn(&Sample) -> Option<u32>) -> Vec<Sample> {
    samples.sort_by_key(key);
    let reduce = |group: &[Sample]| Sample {
        value: median(group.iter().map(|s| s.value)),
        ..group[0]
    };
    let groups = samples.chunk_by(|a, b| key(a) == key(b));
    groups.map(reduce).collect()
}

/// `reduce` applied to the cells' values in each round that all of them have.
pub fn across_rounds<T>(cells: &[&Cell], reduce: impl Fn(&[f64]) -> T) -> Vec<T> {
    let shortest = cells.iter().min_by_key(|cell| cell.samples.len());
    let Some(shortest) = shortest.filter(|_| cells.iter().all(|cell| cell.has_rounds)) else {
        return Vec::new();
    };
    let mut values = Vec::with_capacity(cells.len());
    let in_all = |sample: &Sample| {
        values.clear();
        values.extend(cells.iter().map_while(|cell| cell.in_round(sample.round)));
        (values.len() == cells.len()).then(|| reduce(&values))
    };
    shortest.samples.iter().filter_map(in_all).collect()
}

/// By variant, then by row.
pub struct Cells(Vec<BTreeMap<usize, Cell>>);

impl Cells {
    /// The cells of the rows that `wanted` accepts.
    pub fn new(data: &Dataset, wanted: impl Fn(&Row) -> bool) -> Self {
        let wanted: Vec<bool> = data.rows.iter().map(wanted).collect();
        let mut sorted = vec![BTreeMap::<usize, Vec<Sample>>::new(); data.variants.len()];
        for sample in &data.samples {
            let row = sample.row as usize;
            if let Some(rows) = sorted.get_mut(sample.variant as usize)
                && wanted.get(row) == Some(&true)
            {
                rows.entry(row).or_default().push(*sample);
            }
        }
        let cell = |(row, samples)| (row, Cell::new(samples));
        let variants = sorted.into_iter();
        Self(
            variants
                .map(|v| v.into_iter().map(cell).collect())
                .collect(),
        )
    }

    pub fn get(&self, variant: usize, row: usize) -> Option<&Cell> {
        self.0.get(variant)?.get(&row)
    }

    /// A variant's cells, each with its row's index.
    pub fn of(&self, variant: usize) -> impl Iterator<Item = (usize, &Cell)> {
        let rows = self.0.get(variant).into_iter().flatten();
        rows.map(|(row, cell)| (*row, cell))
    }
}
