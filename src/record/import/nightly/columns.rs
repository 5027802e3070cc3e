//! The column of a table that puts its lines in order.

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::record::date::{Date, Unreadable};
use crate::record::import::label::{among, names_dates, words};
use crate::record::import::text::excerpt;
use crate::record::{Code, Dataset, Warning};

/// Without dates, these count the nights, or name them in their order.
pub const COUNTERS: &str = "build commit revision rev sha version release run";

fn levels<'a>(data: &'a Dataset, factor: &str) -> IndexSet<&'a str> {
    let levels = data.variants.iter().filter_map(|it| it.levels.get(factor));
    levels.collect()
}

/// The factor whose levels are dates, by its first level or else by its heading.
pub fn date_column(data: &Dataset) -> Option<&str> {
    let names = || data.factors.iter().map(|factor| factor.name.as_str());
    let has_dates = |name: &&str| {
        let first = data.variants.iter().find_map(|it| it.levels.get(name));
        first.is_some_and(|it| Date::is(it, names_dates(name) || among("time", name)))
    };
    let dated = || names().filter(has_dates);
    let headed = dated().find(|name| names_dates(name));
    headed
        .or(dated().next())
        .or(names().find(|name| names_dates(name)))
}

/// For a table that is the whole history and has no dates.
pub fn counter_column(data: &Dataset) -> Option<&str> {
    let names = data.factors.iter().map(|factor| factor.name.as_str());
    let counts = |name: &&str| words(name).any(|word| among(COUNTERS, word));
    names
        .filter(counts)
        .max_by_key(|name| levels(data, name).len())
}

/// Where a line stands in time.
#[derive(Clone)]
pub struct When {
    pub date: Option<Date>,
    pub stamp: String,
}

impl When {
    pub fn stamped(stamp: impl ToString) -> Self {
        let (date, stamp) = (None, stamp.to_string());
        Self { date, stamp }
    }
}

impl From<Date> for When {
    fn from(date: Date) -> Self {
        let (date, stamp) = (Some(date), String::new());
        Self { date, stamp }
    }
}

/// One for each of `cells`, which are distinct. Without dates they are in the order of their
/// numbers, or as they stand.
pub fn times(
    heading: &str,
    cells: &IndexSet<&str>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<When>> {
    let cells = Vec::from_iter(cells.iter().copied());
    let as_number = !among(COUNTERS, heading);
    if cells
        .iter()
        .filter(|cell| Date::is(cell, as_number))
        .count()
        * 2
        <= cells.len()
    {
        return Ok(undated(heading, &cells, warnings));
    }
    let (dates, doubt) = Date::column(&cells).map_err(|why| {
        let (index, fault) = match why {
            Unreadable::NoDate(at) if Date::is(cells[at], true) => (
                at,
                "has its day and month in another order than the dates above it",
            ),
            Unreadable::NoDate(at) => (at, "is no date"),
            Unreadable::TwoWays(at) => (at, "could have its day or its month first"),
        };
        let (cell, heading) = (excerpt(cells[index]), excerpt(heading));
        Error::usage(format!("`{cell}` in the column `{heading}` {fault}"))
            .hint("write dates with the year first, as in 2026-03-14")
    })?;
    warnings.extend(doubt.map(|at| {
        let message = format!(
            "`{}` was read as {}, since that puts the dates closest together. With the year first there would be no doubt.",
            excerpt(cells[at]), dates[at]
        );
        Warning::new(Code::Note, message)
    }));
    Ok(dates.into_iter().map(When::from).collect())
}

fn undated(heading: &str, cells: &[&str], warnings: &mut Vec<Warning>) -> Vec<When> {
    if cells.iter().all(|cell| cell.parse::<u64>().is_ok()) {
        return cells.iter().map(When::stamped).collect();
    }
    if names_dates(heading) {
        if let Some(order) = Date::without_year(cells) {
            return order.iter().map(When::stamped).collect();
        }
        let (cell, heading) = (excerpt(cells.first().unwrap_or(&"")), excerpt(heading));
        let message = format!(
            "`{cell}` in the column `{heading}` was not read as a date, so the first line was taken for the oldest."
        );
        warnings.push(Warning::new(Code::Note, message));
    }
    (0..cells.len()).map(When::stamped).collect()
}
