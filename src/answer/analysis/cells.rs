//! Samples sorted into one cell for each variant and row.

use std::collections::BTreeMap;

use crate::estimate::{mean, median};
use crate::record::{Dataset, MOST_FAILED, Row, Sample};

/// One variant's values of one row.
#[derive(Debug)]
pub struct Cell {
    /// One for each round, in their order; or one for each run, where there are no rounds.
    pub samples: Vec<Sample>,
    pub has_rounds: bool,
    /// One for each of `samples`, or none where the order of the runs is not known.
    pub turns: Vec<Turn>,
    pub median: f64,
    /// The largest share that failed in any one run.
    pub failed: f32,
    /// How many runs are not in `samples` because too much of them failed.
    pub left_out: usize,
    /// Every run failed, so `samples` may be shown but never compared.
    pub all_failed: bool,
}

/// Where a run stood among those of its row.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    /// In its round, from 0.
    pub place: u16,
    /// The variant that ran before it, in this round or the last.
    pub after: Option<u16>,
}

/// Follows one row's samples. They are in the order of the runs only if their rounds never go back.
#[derive(Clone, Default)]
struct Sequence {
    last: Option<(Sample, Turn)>,
    broken: bool,
}

impl Sequence {
    fn turn(&mut self, sample: &Sample) -> Option<Turn> {
        let last = self.last.as_ref();
        self.broken |= sample.round.is_none() || last.is_some_and(|l| l.0.round > sample.round);
        let same_round = last.filter(|(last, _)| last.round == sample.round);
        let turn = Turn {
            place: same_round.map_or(0, |(_, turn)| turn.place.saturating_add(1)),
            after: last.and_then(|(last, _)| last.variant.try_into().ok()),
        };
        self.last = Some((*sample, turn));
        (!self.broken).then_some(turn)
    }
}

impl Cell {
    fn new(mut samples: Vec<Sample>, mut turns: Vec<Turn>) -> Self {
        let failed = samples.iter().map(|s| s.failed).fold(0.0, f32::max);
        let all_failed = samples.iter().all(|s| s.failed > MOST_FAILED);
        let runs = samples.len();
        samples.retain(|s| all_failed || s.failed <= MOST_FAILED);
        let left_out = runs - samples.len();
        let has_rounds = samples.iter().all(|s| s.round.is_some());
        if has_rounds && !samples.is_sorted_by(|a, b| a.round < b.round) {
            // The mean, because a cost that strikes now and then is still a cost.
            samples = one_for_each(samples, |s| s.round, mean);
        }
        if samples.len() != runs || turns.len() != runs {
            turns = Vec::new();
        }
        Self {
            median: median(samples.iter().map(|s| s.value)),
            samples,
            has_rounds,
            turns,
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
        let middle = |values: &[f64]| median(values.iter().copied());
        let boots = one_for_each(self.samples.clone(), |s| s.boot, middle);
        boots.iter().map(|sample| sample.value).collect()
    }

    pub fn index_of(&self, round: Option<u32>) -> Option<usize> {
        self.samples.binary_search_by_key(&round, |s| s.round).ok()
    }

    pub fn in_round(&self, round: Option<u32>) -> Option<f64> {
        Some(self.samples[self.index_of(round)?].value)
    }
}

/// Repeats within a round or a boot are not independent, so they count as one.
fn one_for_each(
    mut samples: Vec<Sample>,
    key: fn(&Sample) -> Option<u32>,
    centre: fn(&[f64]) -> f64,
) -> Vec<Sample> {
    samples.sort_by_key(key);
    let reduce = |group: &[Sample]| Sample {
        value: centre(&Vec::from_iter(group.iter().map(|s| s.value))),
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
        let mut sorted =
            vec![BTreeMap::<usize, (Vec<Sample>, Vec<Turn>)>::new(); data.variants.len()];
        let mut sequences = vec![Sequence::default(); data.rows.len()];
        for sample in &data.samples {
            let row = sample.row as usize;
            if let Some(rows) = sorted.get_mut(sample.variant as usize)
                && wanted.get(row) == Some(&true)
            {
                let (samples, turns) = rows.entry(row).or_default();
                samples.push(*sample);
                turns.extend(sequences[row].turn(sample));
            }
        }
        let cell = |(row, (samples, turns))| (row, Cell::new(samples, turns));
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
