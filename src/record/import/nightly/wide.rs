//! A table with a line for each date and a column for each row, or the other way round.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::columns::{self, COUNTERS};
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::date::Date;
use crate::record::import::cell::{self, Caption, Figure};
use crate::record::import::label::{self, among};
use crate::record::import::marks::{MarkVerdict, Marks};
use crate::record::import::table::spelling::{direction, trimmed};
use crate::record::import::text::{self, excerpt};
use crate::record::import::{number, wide};
use crate::record::{Better, Code, FAILED, History, MACHINES, Night, Row, Warning};

const TITLE_LINES: usize = 200;
const SEPARATORS: [u8; 5] = *b"|\t;, ";
pub const WORKLOADS: &str = "workload test benchmark bench name case";
/// These describe a night, also where they are numbers.
const FACTS: &str = "kernel microcode # os bios firmware note notes comment";
/// As a heading's last word, these make its numbers names.
const IDENTIFIERS: &str = "id number no nr pr mr";
/// These count the nights, if their numbers only rise.
const PERIODS: &str = "build run job pipeline night day week sprint";

/// Each line's number and cells. The first is the header.
type Lines = Vec<(usize, Vec<String>)>;

fn split(line: &str, separator: u8) -> Vec<String> {
    let line = match separator {
        b'|' => line.trim().trim_start_matches('|').trim_end_matches('|'),
        b' ' => return line.split_whitespace().map(str::to_owned).collect(),
        _ => line,
    };
    let clean = |cell: &str| trimmed(cell).trim_matches(['*', '`']).to_owned();
    if !line.contains('"') {
        return line.split(char::from(separator)).map(clean).collect();
    }
    let record = text::records(line, separator).into_records().next();
    record
        .and_then(Result::ok)
        .map_or_else(Vec::new, |it| it.iter().map(clean).collect())
}

/// Whether `text` is such a table, with more dates than a comparison would have.
pub fn is_history(text: &str) -> bool {
    let nights = read(text).ok().flatten().map_or(Vec::new(), |it| it.nights);
    IndexSet::<_>::from_iter(nights.iter().map(|night| &night.name)).len() > 3
}

/// None if `text` has no such table.
pub fn read(text: &str) -> Result<Option<History>> {
    let has_content =
        |line: &(&str, usize)| line.0.contains(char::is_alphanumeric) && !line.0.starts_with("```");
    let all = Vec::from_iter(
        text.split(text::line_end(text))
            .zip(1..)
            .filter(has_content),
    );
    for start in 0..all.len().min(TITLE_LINES) {
        for separator in SEPARATORS {
            let line = |(line, number): &(&str, usize)| (*number, split(line, separator));
            let lines = || Lines::from_iter(all[start..].iter().map(line));
            let top = Vec::from_iter(all[start..].iter().take(3).map(|it| line(it).1));
            let (header, rows) = (&top[0], &top[1..]);
            let dates = header.iter().filter(|cell| Date::is(cell, false)).count();
            return match date_column(header, rows, separator) {
                _ if dates >= 3 && dates + 1 == header.len() => {
                    history(&transposed(&lines()), 0, separator)
                }
                Some(_) if is_table_of_samples(header) => Ok(None),
                Some(column) if dates == 0 => history(&lines(), column, separator),
                _ => continue,
            };
        }
    }
    Ok(None)
}

fn is_named_value(heading: &str) -> bool {
    Caption::of(heading).name.eq_ignore_ascii_case("value")
}

/// Such a table has a reader of its own, unless its workloads have another heading.
fn is_table_of_samples(header: &[String]) -> bool {
    let has = |names| header.iter().any(|heading| among(names, heading));
    header.iter().any(|heading| is_named_value(heading)) && (has("workload") || !has(WORKLOADS))
}

/// If `header` is one, going by the lines under it. The first of them may give the units.
fn date_column(header: &[String], rows: &[Vec<String>], separator: u8) -> Option<usize> {
    let first = rows.first().filter(|it| header.len() > 1 && it.len() > 1)?;
    (separator != b' ' || header.len() == first.len()).then_some(())?;
    let is_headed = |at: &usize| {
        let below = rows
            .iter()
            .map(|row| cell(row, *at))
            .find(|it| !it.is_empty());
        label::names_dates(&header[*at])
            && !header[*at].contains(char::is_numeric)
            && below.is_some_and(|it| it.contains(char::is_numeric))
    };
    let has_date = |at: &usize| separator != b' ' && Date::is(cell(first, *at), false);
    let columns = || 0..header.len();
    (columns().filter(is_headed).find(has_date))
        .or_else(|| columns().find(has_date))
        .or_else(|| columns().find(is_headed))
}

fn transposed(lines: &Lines) -> Lines {
    let column = |at| {
        lines
            .iter()
            .map(|(_, cells)| cells.get(at).cloned().unwrap_or_default())
            .collect()
    };
    (0..lines[0].1.len())
        .map(|at| (lines[0].0, column(at)))
        .collect()
}

struct DatedTable<'a> {
    header: &'a [String],
    body: Vec<&'a (usize, Vec<String>)>,
    date: usize,
    /// The time of day, beside the date.
    clock: Option<usize>,
    values: Vec<usize>,
    /// A line of them under the header.
    units: &'a [String],
}

fn cell(cells: &[String], column: usize) -> &str {
    cells.get(column).map_or("", String::as_str)
}

/// Whether a column of numbers names or counts the nights. `build` may also be the time that one takes.
fn counts<'a>(heading: &str, cells: impl Iterator<Item = &'a str>) -> bool {
    let words = Vec::from_iter(heading.split(['_', '-', '.', '#']).flat_map(label::words));
    let numbers: Option<Vec<u64>> = cells.map(|it| it.parse().ok()).collect();
    let rises = |it: &Vec<u64>| it.is_sorted() || it.iter().rev().is_sorted();
    match words[..] {
        [word] if among(PERIODS, word) => numbers.as_ref().is_some_and(rises),
        [word] if among(COUNTERS, word) => true,
        [.., last] => among(IDENTIFIERS, last),
        [] => false,
    }
}

/// `03:00` or `3:00:12 AM`. A duration mostly has a fraction, or no leading zero.
fn is_time_of_day(text: &str) -> bool {
    let is_padded = text.find(':') == Some(2) || text.ends_with(['m', 'M']);
    is_padded && !text.contains('.') && Date::is(&format!("2000-01-01 {text}"), false)
}

fn history(lines: &Lines, date: usize, separator: u8) -> Result<Option<History>> {
    let header = &lines[0].1;
    let is_night = |(_, cells): &&(usize, Vec<String>)| {
        let when = cell(cells, date);
        cells.len() > 1
            && cells != header
            && !when.is_empty()
            && !when.starts_with('#')
            && !label::is_summary(when)
    };
    let body = Vec::from_iter(lines[1..].iter().filter(is_night));
    let has_value = header.iter().any(|heading| is_named_value(heading));
    let is_value = |&column: &usize| {
        let heading = header[column].as_str();
        let filled = body
            .iter()
            .map(|(_, cells)| cell(cells, column))
            .filter(|it| !label::is_blank(it));
        let figures = filled.clone().filter(|it| Figure::of(it).is_some()).count();
        let is_other = has_value && !is_named_value(heading);
        let describes = among(FACTS, heading)
            || MACHINES.contains(&&*heading.to_lowercase())
            || label::is_setting(heading);
        column != date
            && !heading.is_empty()
            && figures * 2 > filled.clone().count()
            && !counts(heading, filled)
            && !is_other
            && !describes
    };
    let mut values = Vec::from_iter((0..header.len()).filter(is_value));
    let clock = Some(date + 1).filter(|next| {
        let mut cells = body.iter().map(|(_, cells)| cell(cells, *next));
        values.iter().any(|column| column != next)
            && among("time hour start started at", cell(header, *next))
            && cells.all(is_time_of_day)
    });
    values.retain(|column| Some(*column) != clock);
    if values.is_empty() {
        return Ok(None);
    }
    let table = DatedTable {
        header,
        body,
        date,
        clock,
        values,
        units: (lines.get(1).map(|(_, cells)| &cells[..]))
            .filter(|cells| cell(cells, date).is_empty())
            .unwrap_or_default(),
    };
    let mut marks = Marks::default();
    let history = table.nights(&mut marks)?;
    match marks.of_one_writer().reading(separator) {
        MarkVerdict::Decimal => Ok(Some(history)),
        MarkVerdict::Again(mut marks) => table.nights(&mut marks).map(Some),
        MarkVerdict::Unknown(line, error) => Err(error.at(format_args!("line {line}"))),
    }
}

impl DatedTable<'_> {
    fn nights(&self, marks: &mut Marks) -> Result<History> {
        let mut history = History::default();
        let dates = IndexSet::from_iter(self.body.iter().map(|(_, cells)| cell(cells, self.date)));
        let times = columns::times(&self.header[self.date], &dates, &mut history.warnings)?;
        let headed = |names| {
            (0..self.header.len()).find(|at| *at != self.date && among(names, &self.header[*at]))
        };
        let naming = [WORKLOADS, "metric", "unit units", "better"].map(headed);
        let mut captions = Vec::from_iter(self.header.iter().map(|heading| Caption::of(heading)));
        for (caption, unit) in captions.iter_mut().zip(self.units) {
            if caption.unit.is_empty() && !label::is_blank(unit) {
                unit.trim_matches(['(', ')', '[', ']'])
                    .clone_into(&mut caption.unit);
            }
        }
        // By a row's column, names and unit as written.
        let mut known = HashMap::new();
        let (mut guessed, mut failures) = (IndexSet::new(), Vec::new());
        for (number, cells) in &self.body {
            let at = |error: Error| error.at(format_args!("line {number}"));
            if cells
                .iter()
                .skip(self.header.len())
                .any(|cell| !cell.is_empty())
            {
                let error = Error::usage("this line has more cells than the header");
                return Err(at(
                    error.hint("put quotes around a cell that holds the separator")
                ));
            }
            let names = naming.map(|column| column.map_or("", |column| cell(cells, column)));
            let mut values = Vec::new();
            for &column in &self.values {
                let text = cell(cells, column);
                let figure = match Figure::of(text) {
                    Some(figure) => figure,
                    None if label::is_blank(text) || text.starts_with('#') => continue,
                    None if !text.contains(char::is_numeric) => {
                        failures.push((history.nights.len(), (column, names)));
                        continue;
                    }
                    None => {
                        return Err(at(Error::usage(format!(
                            "the cell `{}` is not one number",
                            excerpt(text)
                        ))));
                    }
                };
                let value = figure
                    .clock()
                    .map_or_else(|| marks.value(figure.number, *number), Ok);
                let (row, scale) =
                    *known
                        .entry((column, names, figure.unit))
                        .or_insert_with(|| {
                            let (row, scale) =
                                self.row(&captions[column], names, figure.unit, &mut guessed);
                            (history.rows.insert_full(row).0 as u32, scale)
                        });
                values.push((row, number::scale(value.map_err(at)?, scale)));
            }
            let describes = |column: &usize| {
                *column != self.date
                    && Some(*column) != self.clock
                    && !self.values.contains(column)
                    && !naming.contains(&Some(*column))
                    && !label::counts_repeats(&self.header[*column])
                    && !cell(cells, *column).is_empty()
            };
            let facts = (0..self.header.len()).filter(describes);
            let name = cell(cells, self.date);
            let when = times[dates.get_index_of(name).unwrap_or(0)].clone();
            history.nights.push(Night {
                name: name.to_owned(),
                date: when.date,
                stamp: when.stamp,
                facts: facts
                    .map(|at| (self.header[at].clone(), cells[at].clone()))
                    .collect(),
                values,
                ..Night::default()
            });
        }
        let rows = known
            .into_iter()
            .map(|((column, names, _), (row, _))| ((column, names), row));
        let rows = HashMap::<_, _>::from_iter(rows);
        for (night, place) in failures {
            (history.nights[night].values).extend(rows.get(&place).map(|row| (*row, FAILED)));
        }
        if let Some(clock) = self.clock {
            let heading = &self.header[clock];
            let message = format!(
                "The column `{heading}` was taken for the time of day. If it is a duration, head it `{heading} (s)`."
            );
            history.warnings.push(Warning::new(Code::Note, message));
        }
        if !guessed.is_empty() {
            let message = format!(
                "Which way is better was guessed for {}. A unit, or `(higher is better)` in the heading, would settle it.",
                list(&guessed, 6)
            );
            history
                .warnings
                .push(Warning::new(Code::GuessedDirection, message));
        }
        Ok(history)
    }

    /// With the scale to its unit.
    fn row(
        &self,
        column: &Caption,
        names: [&str; 4],
        unit: &str,
        guessed: &mut IndexSet<String>,
    ) -> (Row, f64) {
        let [workload, metric, unit_cell, better] = names;
        let own = Caption::of(workload);
        let units = [unit, unit_cell, &column.unit, &own.unit];
        let unit = cell::base(
            units
                .into_iter()
                .find(|it| !it.is_empty())
                .unwrap_or_default(),
        );
        // `Requests/sec` is both a name and a unit.
        let heading = if column.name.is_empty() {
            &column.unit
        } else {
            &column.name
        };
        let (workload, metric) = match (own.name.as_str(), metric) {
            ("", "") => (heading.as_str(), "value".to_owned()),
            ("", metric) => (heading.as_str(), metric.to_owned()),
            (name, metric) if self.values.len() == 1 && !metric.is_empty() => {
                (name, metric.to_owned())
            }
            (name, metric) => (name, format!("{metric} {heading}").trim().to_owned()),
        };
        let said = [
            direction(better),
            column.better,
            own.better,
            unit.better_for(&format!("{workload} {metric}")),
        ];
        let better = said.into_iter().flatten().next().unwrap_or_else(|| {
            guessed.insert(workload.to_owned());
            let is_higher = heading
                .split('_')
                .flat_map(label::words)
                .any(|word| among(wide::HIGHER, word));
            if is_higher {
                Better::Higher
            } else {
                Better::Lower
            }
        });
        let row = Row {
            better,
            control: label::words(workload).any(|word| among("control", word)),
            ..Row::new(workload, &metric, &unit.name).primary()
        };
        (row, unit.scale)
    }
}
