//! One file's nights.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{columns, wide};
use crate::error::{Error, Result};
use crate::estimate::median;
use crate::host::HostState;
use crate::record::import::content::{Content, recognise};
use crate::record::import::label;
use crate::record::import::merge::Loaded;
use crate::record::import::work::Work;
use crate::record::results::is_results;
use crate::record::{Code, FAILED, History, MOST_FAILED, Night, Warning};

pub enum Read {
    /// They have no `name` unless the file says when each was.
    Nights(History),
    Host(Box<HostState>),
    /// Why it is neither.
    Other(Error),
}

/// `is_all` if no other file is read, so that its lines have to be the nights.
pub fn read(text: &str, is_all: bool) -> Result<Read> {
    let text = text.trim_start_matches('\u{feff}');
    let wide = || {
        if is_results(text) {
            Ok(None)
        } else {
            wide::read(text)
        }
    };
    let content = match recognise(text) {
        // A tool's output may hold lines with dates too.
        Ok(Content::Results(loaded)) if !has_workloads_as_factor(&loaded) => {
            return nights(loaded, is_all).map(Read::Nights);
        }
        Ok(Content::Host(host)) => return Ok(Read::Host(host)),
        other => other,
    };
    match (wide()?, content) {
        (Some(history), _) => Ok(Read::Nights(history)),
        (None, Ok(Content::Other(cause))) => Ok(Read::Other(cause)),
        (None, content) => match content?.results() {
            Ok(loaded) => nights(loaded, is_all).map(Read::Nights),
            Err(cause) => Ok(Read::Other(cause)),
        },
    }
}

fn has_workloads_as_factor(loaded: &Loaded) -> bool {
    (loaded.data.factors.iter()).any(|factor| label::among(wide::WORKLOADS, &factor.name))
}

fn nights(loaded: Loaded, is_all: bool) -> Result<History> {
    let mut settings = IndexMap::new();
    for (name, values) in &loaded.settings {
        settings.extend(values.first().map(|value| (name.clone(), value.clone())));
    }
    for row in &loaded.data.rows {
        settings.extend(Work::parse(&row.workload).definition());
    }
    let data = loaded.finish()?;
    let mut history = History::default();
    let counter = || columns::counter_column(&data).filter(|_| is_all);
    let column = (columns::date_column(&data).or_else(counter)).filter(|_| data.dates.is_none());
    let cells = (data.variants.iter()).filter_map(|it| it.levels.get(column?));
    let cells = IndexSet::from_iter(cells);
    let times = columns::times(column.unwrap_or_default(), &cells, &mut history.warnings)?;

    let mut values = vec![BTreeMap::<u32, Vec<f64>>::new(); data.variants.len()];
    for sample in &data.samples {
        let own = values[sample.variant as usize].entry(sample.row);
        (own.or_default()).extend((sample.failed <= MOST_FAILED).then_some(sample.value));
    }
    let lasts = |warning: &&Warning| {
        Code::ARTIFICIAL.contains(&warning.code) || warning.code == Code::GuessedDirection
    };
    history
        .warnings
        .extend(data.warnings.iter().filter(lasts).cloned());
    if data.samples.iter().any(|it| it.failed > MOST_FAILED) {
        history.warnings.push(Warning::new(Code::Errors, ""));
    }
    for (variant, values) in data.variants.iter().zip(values) {
        let cell = column.and_then(|column| cells.get_full(variant.levels.get(column)?));
        if column.is_some() && cell.is_none() {
            continue;
        }
        let describes =
            |(name, _): &(&str, &str)| Some(*name) != column && !label::counts_repeats(name);
        let levels = variant.levels.iter().filter(describes);
        let levels = levels.map(|(name, level)| (name.to_owned(), level.to_owned()));
        let when = cell.map(|(index, _)| &times[index]);
        history.nights.push(Night {
            name: cell.map(|(_, cell)| (*cell).to_owned()).unwrap_or_default(),
            date: when.map_or(data.dates.map(|[first, _]| first), |when| when.date),
            stamp: when.map(|when| when.stamp.clone()).unwrap_or_default(),
            facts: levels.chain(settings.clone()).collect(),
            host: variant.host.clone().map(Arc::new),
            values: values
                .into_iter()
                .map(|(row, all)| (row, if all.is_empty() { FAILED } else { median(all) }))
                .collect(),
            ..Night::default()
        });
    }
    history.rows = data.rows;
    Ok(history)
}
