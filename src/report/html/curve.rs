//! Each primary row over the levels of a factor whose levels are numbers.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::estimate::median;
use crate::quantity;
use crate::record::{Dataset, MOST_FAILED};
use crate::report::figures::values;
use crate::report::words::name;

const MOST_CURVES: usize = 24;
/// The style sheet has this many kinds of line.
const MOST_SERIES: usize = 12;
/// In percent of the width, for each character of two neighbouring labels.
const ROOM: f64 = 1.1;
/// Values that span this ratio may get a logarithmic axis.
const WIDE: f64 = 8.0;

pub struct Curves {
    pub factor: String,
    /// The other factors' levels, a line for each.
    pub series: Vec<String>,
    /// Where each label stands, in percent of the width.
    pub ticks: Vec<(f64, String)>,
    pub logarithmic: bool,
    pub curves: Vec<Curve>,
    /// Some rows or series have no room.
    pub cut: bool,
}

pub struct Curve {
    pub title: String,
    /// The values at the bottom and the top.
    pub range: [String; 2],
    /// Each series' index, and its points from left to right.
    pub series: Vec<(usize, Vec<Point>)>,
}

/// In percent of the plot, from its upper left corner.
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// The quartiles.
    pub bar: [f64; 2],
    pub label: String,
}

impl Curves {
    pub fn new(data: &Dataset) -> Option<Self> {
        let factors = data.variants.first()?.levels.iter();
        let axes = factors.filter_map(|(factor, _)| Some((factor, numbers(data, factor)?)));
        let (factor, mut places) = axes.max_by_key(|(_, places)| places.len())?;
        let logarithmic = spread(&mut places);
        let mut samples: HashMap<(usize, usize), Vec<f64>> = HashMap::new();
        for sample in data.samples.iter().filter(|it| it.failed <= MOST_FAILED) {
            let key = (sample.row as usize, sample.variant as usize);
            samples.entry(key).or_default().push(sample.value);
        }
        let mut series: IndexMap<String, Vec<(usize, &str)>> = IndexMap::new();
        for (index, variant) in data.variants.iter().enumerate() {
            let others = variant.levels.only(|other| other != factor).to_string();
            let level = variant.levels.get(factor).map(|level| (index, level));
            series.entry(others).or_default().extend(level);
        }
        let rows = data.rows.iter().enumerate();
        let rows = Vec::from_iter(rows.filter(|(_, row)| row.primary && !row.control));
        let curve = |&(index, row)| {
            let measured = |&(variant, level): &(usize, &str)| {
                let quartiles = quartiles(samples.get(&(index, variant))?);
                Some((places[level], level.to_owned(), quartiles))
            };
            let lines = series.values().take(MOST_SERIES);
            let lines = lines.map(|line| line.iter().filter_map(measured).collect());
            Curve::new(row, lines.collect(), logarithmic)
        };
        let curves = Vec::from_iter(rows.iter().take(MOST_CURVES).filter_map(curve));
        (!curves.is_empty()).then(|| Self {
            factor: factor.to_owned(),
            cut: rows.len() > MOST_CURVES || series.len() > MOST_SERIES,
            series: series.into_keys().take(MOST_SERIES).collect(),
            ticks: ticks(&places),
            logarithmic,
            curves,
        })
    }
}

type Measured = (f64, String, [f64; 3]);

impl Curve {
    fn new(row: &crate::record::Row, lines: Vec<Vec<Measured>>, may_be_log: bool) -> Option<Self> {
        let all = || {
            lines
                .iter()
                .flatten()
                .flat_map(|(.., quartiles)| *quartiles)
        };
        let (least, high) = (all().reduce(f64::min)?, all().reduce(f64::max)?);
        let logarithmic = may_be_log && least > 0.0 && high >= WIDE * least;
        // From zero, or noise would fill the height.
        let low = if logarithmic { least } else { least.min(0.0) };
        let height = |value: f64| match logarithmic {
            true => 100.0 * (high / value).ln() / (high / low).ln(),
            false => 100.0 * (high - value) / (high - low).max(f64::MIN_POSITIVE),
        };
        let point = |(x, level, [lower, middle, upper]): &Measured| Point {
            x: *x,
            y: height(*middle),
            bar: [height(*lower), height(*upper)],
            label: format!("{level}: {}", values([*middle], &row.unit)[0]),
        };
        let line = |line: &Vec<Measured>| {
            let mut points = Vec::from_iter(line.iter().map(point));
            points.sort_by(|a, b| a.x.total_cmp(&b.x));
            points
        };
        Some(Self {
            title: name(row) + if logarithmic { " (logarithmic)" } else { "" },
            range: values([low, high], &row.unit),
            series: lines.iter().map(line).enumerate().collect(),
        })
    }
}

/// The factor's levels in rising order with their values, if it has enough and all are numbers.
fn numbers<'a>(data: &'a Dataset, factor: &str) -> Option<IndexMap<&'a str, f64>> {
    let levels =
        IndexSet::<_>::from_iter(data.variants.iter().filter_map(|it| it.levels.get(factor)));
    let readers: [fn(&str) -> Option<f64>; 3] = [
        |text| {
            text.trim()
                .parse()
                .ok()
                .filter(|number: &f64| number.abs() < 1e150)
        },
        |text| Some(quantity::size(text, 1).ok()? as f64),
        |text| Some(quantity::duration(text).ok()?.as_secs_f64()),
    ];
    let all = |read: fn(&str) -> Option<f64>| {
        let each = levels.iter().map(|level| Some((*level, read(level)?)));
        each.collect::<Option<IndexMap<_, _>>>()
    };
    let mut numbers = readers.into_iter().find_map(all)?;
    numbers.sort_by(|_, a, _, b| a.total_cmp(b));
    let fewest = if factor.starts_with("param.") { 2 } else { 3 };
    (numbers.len() >= fewest && numbers[0] < numbers[numbers.len() - 1]).then_some(numbers)
}

/// Turns rising values into places, on whichever axis spreads them more evenly. True for the logarithmic one.
fn spread(values: &mut IndexMap<&str, f64>) -> bool {
    let (low, high) = (values[0], values[values.len() - 1]);
    let logarithmic = low > 0.0 && high >= WIDE * low && {
        let middle = median(values.values().copied());
        ((middle / low).ln() / (high / low).ln() - 0.5).abs()
            < ((middle - low) / (high - low) - 0.5).abs()
    };
    for value in values.values_mut() {
        *value = match logarithmic {
            true => 100.0 * (*value / low).ln() / (high / low).ln(),
            false => 100.0 * (*value - low) / (high - low),
        };
    }
    logarithmic
}

/// As many as have room, from the last one down.
fn ticks(places: &IndexMap<&str, f64>) -> Vec<(f64, String)> {
    let mut ticks: Vec<(f64, String)> = Vec::new();
    for (level, place) in places.iter().rev() {
        let fits = |(next, label): &(f64, String)| {
            next - place >= ROOM * (label.len() + level.len() + 1) as f64
        };
        if ticks.last().is_none_or(fits) {
            ticks.push((*place, (*level).to_owned()));
        }
    }
    ticks
}

fn quartiles(values: &[f64]) -> [f64; 3] {
    let middle = median(values.iter().copied());
    let half = |keep: fn(&f64, &f64) -> bool| {
        median(values.iter().copied().filter(|it| keep(it, &middle)))
    };
    [half(f64::le), middle, half(f64::ge)]
}
