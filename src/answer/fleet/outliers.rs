//! Hosts whose cost, or whose level where nothing was varied, lies far from their group's.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::file::{Host, HostRun};
use crate::estimate::{NORMAL_MAD, median};
use crate::record::{Levels, Row};

/// With fewer, the others' spread is too unsure to measure a distance by.
const FEWEST_HOSTS: usize = 4;
/// In standard deviations. Among a thousand hosts, one in three fleets would pass 3.5 by chance.
const FAR: f64 = 5.0;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Outlier {
    pub host: String,
    /// The group's number.
    pub group: usize,
    #[serde(flatten)]
    pub row: Row,
    /// The levels that were compared with the baseline.
    pub levels: Levels,
    #[serde(flatten)]
    pub figure: Found,
    /// Of the same figure, over the group's hosts.
    pub median: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Found {
    Change(f64),
    /// In the row's unit, where nothing was varied.
    Value(f64),
}

/// One host's figure, in logs.
struct Figure<'a> {
    host: &'a str,
    levels: Levels,
    centre: f64,
    /// The width of its own interval, or range.
    width: f64,
}

pub fn find(group: usize, members: &[&Host], margin: f64) -> Vec<Outlier> {
    let mut columns: IndexMap<(&Row, String), Vec<Figure>> = IndexMap::new();
    for host in members {
        for (key, figure) in host.runs.iter().flat_map(|run| figures(&host.name, run)) {
            if figure.centre.is_finite() {
                columns.entry(key).or_default().push(figure);
            }
        }
    }
    let mut outliers = Vec::new();
    columns.retain(|_, figures| figures.len() >= FEWEST_HOSTS);
    for ((row, _), figures) in &columns {
        let middle = median(figures.iter().map(|figure| figure.centre));
        let distance = |figure: &Figure| (figure.centre - middle).abs();
        let far = (FAR * NORMAL_MAD * median(figures.iter().map(distance))).max(margin.ln_1p());
        for figure in figures
            .iter()
            .filter(|figure| distance(figure) > far.max(figure.width))
        {
            let (own, median) = match figure.levels.0.is_empty() {
                true => (Found::Value(figure.centre.exp()), middle.exp()),
                false => (Found::Change(figure.centre.exp_m1()), middle.exp_m1()),
            };
            outliers.push(Outlier {
                host: figure.host.to_owned(),
                group,
                row: (*row).clone(),
                levels: figure.levels.clone(),
                figure: own,
                median,
            });
        }
    }
    outliers
}

/// Each under its row and the pair of variants that it is about.
fn figures<'a>(host: &'a str, run: &'a HostRun) -> Vec<((&'a Row, String), Figure<'a>)> {
    let figure = |levels, centre, width| Figure {
        host,
        levels,
        centre,
        width,
    };
    let mut figures = Vec::new();
    for c in &run.report.comparisons {
        let Some(change) = c
            .outcome
            .change
            .filter(|_| c.row.is_headline() && c.doubt.is_none())
        else {
            continue;
        };
        let [low, high] = c.outcome.interval.unwrap_or_default();
        let pair = format!("{} → {}", c.baseline.levels, c.other.levels);
        let levels = c.other.levels.apart_from(&c.baseline.levels);
        let width = high.ln_1p() - low.ln_1p();
        figures.push(((&c.row, pair), figure(levels, change.ln_1p(), width)));
    }
    if run.data.variants.len() == 1 {
        for s in run.report.summaries.iter().filter(|s| s.row.is_headline()) {
            let width = (s.max / s.min).ln() / (s.n as f64).sqrt();
            figures.push((
                (&s.row, s.levels.to_string()),
                figure(Levels::default(), s.value.ln(), width),
            ));
        }
    }
    figures
}
