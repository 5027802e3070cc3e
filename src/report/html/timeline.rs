//! Samples in the order they were taken, so that drift shows.

use std::collections::BTreeMap;

use crate::estimate::median;
use crate::record::Dataset;
use crate::report::figures::values;
use crate::report::words::{name, variant};

const MOST_CHARTS: usize = 60;
/// The style sheet has this many kinds of line.
const MOST_VARIANTS: usize = 12;
/// A longer series is drawn as the medians of this many stretches.
const MOST_POINTS: usize = 120;

#[derive(Default)]
pub struct Timelines {
    pub variants: Vec<String>,
    pub charts: Vec<Chart>,
    /// Some rows or variants have no room.
    pub cut: bool,
}

pub struct Chart {
    pub title: String,
    /// The values at the bottom and the top.
    pub range: [String; 2],
    pub samples: usize,
    /// Each variant's index, and its points in a square of 100.
    pub series: Vec<(usize, String)>,
}

impl Timelines {
    pub fn new(data: &Dataset) -> Self {
        let mut rows: BTreeMap<usize, BTreeMap<usize, Vec<f64>>> = BTreeMap::new();
        for sample in &data.samples {
            let (row, variant) = (sample.row as usize, sample.variant as usize);
            if data.rows[row].primary && variant < MOST_VARIANTS {
                rows.entry(row)
                    .or_default()
                    .entry(variant)
                    .or_default()
                    .push(sample.value);
            }
        }
        rows.retain(|_, variants| variants.values().any(|values| values.len() > 1));
        let variants = data.variants.iter().take(MOST_VARIANTS);
        let charts = rows.iter().take(MOST_CHARTS);
        Self {
            variants: variants.map(|each| variant(data, &each.levels)).collect(),
            charts: charts
                .map(|(&row, variants)| chart(data, row, variants))
                .collect(),
            cut: rows.len() > MOST_CHARTS || data.variants.len() > MOST_VARIANTS,
        }
    }
}

fn chart(data: &Dataset, row: usize, variants: &BTreeMap<usize, Vec<f64>>) -> Chart {
    let samples = variants.values().map(Vec::len).max().unwrap_or(1);
    let stretch = samples.div_ceil(MOST_POINTS);
    let thin = |values: &Vec<f64>| -> Vec<f64> {
        values
            .chunks(stretch)
            .map(|part| median(part.iter().copied()))
            .collect()
    };
    let thinned: Vec<Vec<f64>> = variants.values().map(thin).collect();
    let all = || thinned.iter().flatten().copied();
    let low = all().fold(f64::MAX, f64::min);
    let high = all().fold(f64::MIN, f64::max);
    let last = (samples.div_ceil(stretch) - 1).max(1) as f64;
    let point = |(index, value): (usize, &f64)| {
        let height = if high > low {
            (value - low) / (high - low)
        } else {
            0.5
        };
        let (x, y) = (100.0 * index as f64 / last, 100.0 - 100.0 * height);
        format!("{x:.1},{y:.1} ")
    };
    // The first point twice, so that a lone sample is drawn as a dot.
    let line = |values: &Vec<f64>| {
        let points = values.iter().enumerate();
        points.clone().take(1).chain(points).map(point).collect()
    };
    Chart {
        title: name(&data.rows[row]),
        range: values([low, high], &data.rows[row].unit),
        samples,
        series: variants
            .keys()
            .copied()
            .zip(thinned.iter().map(line))
            .collect(),
    }
}
