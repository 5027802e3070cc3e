//! From a table's lines to samples.

use std::collections::HashMap;

use csv::StringRecord;
use indexmap::IndexSet;
use serde::de::DeserializeOwned;

use super::header::Columns;
use super::review::{demote_cpu_times, spellings};
use super::spelling::{
    About, CAVEATS, COLUMNS, Column, direction, label, origin, trimmed, yes_or_no,
};
use crate::error::{Context, Error, Result};
use crate::prose::list;
use crate::record::import::cell::Figure;
use crate::record::import::label::{is_blank, is_summary, names_dates};
use crate::record::import::marks::Marks;
use crate::record::import::merge::{factor, renumber};
use crate::record::import::rows::Rows;
use crate::record::import::text::excerpt;
use crate::record::import::{number, unit};
use crate::record::{Better, Code, Dataset, Levels, Row, Sample, Variant, Warning};

const ROW_COLUMNS: [Column; 6] = [
    Column::Workload,
    Column::Metric,
    Column::Unit,
    Column::Better,
    Column::Control,
    Column::Primary,
];

/// Rounds that are numbers keep their order; those with names come after them.
const FIRST_NAMED_ROUND: u32 = 1 << 31;
const MOST_ROWS_OR_VARIANTS: usize = 100_000;
/// A report names every factor's level in each of its rows, so more factors leave room for fewer.
const FEW_FACTORS: usize = 4;
const MOST_LEVELS: usize = 128_000;

/// All that a line's cells say but its value, round, boot and failures.
#[derive(Clone, Copy)]
struct Place {
    row: u32,
    variant: u32,
    scale: f64,
}

pub struct TableReader<'a> {
    header: &'a Columns,
    has_dates: bool,
    marks: Marks,
    data: Dataset,
    rows: Rows,
    variants: IndexSet<Vec<Option<String>>>,
    /// By the cells as written, so that most lines cost one look-up.
    places: HashMap<String, Place>,
    key: String,
    /// How often the header came again. Each part has rounds of its own.
    part: u32,
    /// Each sample's part, and its place in the order in which they were taken.
    order: Vec<(u32, u32)>,
    rounds: IndexSet<(u32, String)>,
    caveats: IndexSet<(usize, u32, String)>,
    /// Rows whose better direction is a guess.
    guessed: IndexSet<String>,
}

impl<'a> TableReader<'a> {
    pub fn new(header: &'a Columns, marks: Marks) -> Self {
        let factors = header.factors.keys().map(|name| factor(name)).collect();
        Self {
            header,
            has_dates: header.factors.keys().any(|name| names_dates(name)),
            marks,
            data: Dataset {
                factors,
                ..Dataset::default()
            },
            rows: Rows::default(),
            variants: IndexSet::new(),
            places: HashMap::new(),
            key: String::new(),
            part: 0,
            order: Vec::new(),
            rounds: IndexSet::new(),
            caveats: IndexSet::new(),
            guessed: IndexSet::new(),
        }
    }

    pub fn add(&mut self, record: &StringRecord, offset: usize) -> Result<()> {
        let header = self.header;
        let cell = |column| header.cell(record, column);
        if cell(Column::Value) == header.cell(&header.cells, Column::Value) {
            self.part += 1;
            return Ok(());
        }
        if is_decoration(record, cell(Column::Value)) {
            return Ok(());
        }
        self.check_width(record)?;
        // A night without a result, or the sum of all nights.
        let is_gap = is_blank(cell(Column::Value)) || cell(Column::Value).starts_with('#');
        let is_no_night = |(name, index): (&String, &usize)| {
            is_gap
                || record[*index].starts_with(char::is_alphabetic)
                    && names_dates(name)
                    && is_summary(&record[*index])
        };
        if self.has_dates && header.factors.iter().any(is_no_night) {
            return Ok(());
        }
        // As in `timeout`.
        if self.has_dates && !cell(Column::Value).contains(char::is_numeric) {
            let Place { row, variant, .. } = self.place(record, None)?;
            self.data.samples.push(Sample::failure(row, variant));
            return Ok(());
        }
        // A unit may follow the number, where no column gives one.
        let has_unit = |figure: &Figure| {
            cell(Column::Unit).is_empty()
                && figure.clock().is_none()
                && unit::base(figure.unit).better.is_some()
        };
        let figure = Some(cell(Column::Value)).filter(|text| text.ends_with(char::is_alphabetic));
        let figure = figure.and_then(Figure::of).filter(has_unit);
        let value = self.marks.value(
            figure.map_or(cell(Column::Value), |figure| figure.number),
            offset,
        )?;
        let place = self.place(record, figure.map(|figure| figure.unit))?;
        let round = self.round(cell(Column::Round));
        let share = |text| number::printed(text).filter(|share| *share <= 1.0);
        self.data.samples.push(Sample {
            row: place.row,
            variant: place.variant,
            value: number::scale(value, place.scale),
            round,
            boot: self.parse(record, Column::Boot, "a whole number", |text| {
                text.parse().ok()
            })?,
            failed: self
                .parse(record, Column::Failed, "a share from 0 to 1", share)?
                .unwrap_or(0.0) as f32,
            origin: self
                .parse(record, Column::Origin, "`file N` or `invocation N`", origin)?
                .unwrap_or_default(),
        });
        let order = self.parse(record, Column::Order, "a whole number", |text| {
            text.parse().ok()
        })?;
        self.order.extend(order.map(|order| (self.part, order)));
        if let Some(host) = self.json(record, Column::Host)? {
            self.data.variants[place.variant as usize].host = Some(host);
        }
        if let Some(about) = self.json(record, Column::About)? {
            self.take_in(about);
        }
        Ok(())
    }

    fn check_width(&self, record: &StringRecord) -> Result<()> {
        let (found, wanted) = (record.len(), self.header.width);
        let filled = |index: &usize| {
            record
                .get(*index)
                .is_some_and(|cell| !cell.trim().is_empty())
        };
        let count = || {
            Error::usage(format!(
                "the header has {wanted} cells, and this line has {found}"
            ))
        };
        if found < wanted {
            return Err(count().hint(
                "the file is cut off, or this line is a note: complete it, or start it with #",
            ));
        }
        if (wanted..found).any(|index| filled(&index)) {
            return Err(count().hint(
                "put quotes around a cell that holds the separator, such as a decimal comma",
            ));
        }
        match self.header.unnamed.iter().copied().find(filled) {
            Some(index) => Err(Error::usage(format!(
                "column {} has no name in the header",
                index + 1
            ))
            .hint("name it if it is a factor; delete it if it only numbers the lines")),
            None => Ok(()),
        }
    }

    /// `None` for a blank cell.
    fn parse<'r, T>(
        &self,
        record: &'r StringRecord,
        column: Column,
        expected: &str,
        read: impl Fn(&'r str) -> Option<T>,
    ) -> Result<Option<T>> {
        let (text, name) = (self.header.cell(record, column), COLUMNS[column as usize].1);
        let bad = || {
            Error::usage(format!("`{name}` is `{}`", excerpt(text)))
                .hint(format!("write {expected}"))
        };
        (!text.is_empty())
            .then(|| read(text).ok_or_else(bad))
            .transpose()
    }

    fn json<T: DeserializeOwned>(
        &self,
        record: &StringRecord,
        column: Column,
    ) -> Result<Option<T>> {
        let text = self.header.cell(record, column);
        let value = (!text.is_empty())
            .then(|| serde_json::from_str(text))
            .transpose();
        value.bad_input(format_args!("read `{}`", COLUMNS[column as usize].1))
    }

    fn place(&mut self, record: &StringRecord, unit: Option<&str>) -> Result<Place> {
        let header = self.header;
        let columns = ROW_COLUMNS.iter().chain(&[Column::Warnings, Column::State]);
        let factors = header.factors.values().map(|index| &record[*index]);
        self.key.clear();
        for cell in columns
            .map(|column| header.raw(record, *column))
            .chain(factors)
            .chain(unit)
        {
            self.key.push_str(cell);
            self.key.push('\0');
        }
        if let Some(place) = self.places.get(&self.key) {
            return Ok(*place);
        }
        let (most, with) = match header.factors.len() {
            0..=FEW_FACTORS => (MOST_ROWS_OR_VARIANTS, String::new()),
            factors => (MOST_LEVELS / factors, format!(", for {factors} factors")),
        };
        if self.places.len() >= most {
            let message = format!(
                "the table is over the limit of {most} combinations of workload, metric and levels{with}"
            );
            return Err(Error::usage(message).hint("every unknown column is a factor: name one that counts repeats `round`, and delete time stamps"));
        }
        let (row, scale) = self.row(record, unit)?;
        let variant = self.variant(record)?;
        if let Some(state) = label(header.raw(record, Column::State)) {
            let states = &mut self.data.variants[variant as usize].states;
            states.insert(row.workload.clone(), crate::record::Proof(state.into()));
        }
        for word in header.cell(record, Column::Warnings).split_whitespace() {
            let caveat = CAVEATS
                .iter()
                .position(|(code, _)| code.name().eq_ignore_ascii_case(word));
            self.caveats
                .extend(caveat.map(|caveat| (caveat, variant, row.workload.clone())));
        }
        let row = self.rows.add(row)?;
        let place = Place {
            row,
            variant,
            scale,
        };
        self.places.insert(self.key.clone(), place);
        Ok(place)
    }

    fn row(&mut self, record: &StringRecord, unit: Option<&str>) -> Result<(Row, f64)> {
        let text = |column| label(self.header.raw(record, column));
        let unit = unit::base(unit.or(text(Column::Unit)).unwrap_or(&self.header.unit));
        if unit.name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(
                Error::usage("the unit is not UTF-8 text").hint("save the table as CSV UTF-8")
            );
        }
        if self.header.has(Column::Workload) && text(Column::Workload).is_none() {
            return Err(Error::usage("the workload is empty").hint("name it on every line"));
        }
        let workload = text(Column::Workload).unwrap_or("table");
        let metric = text(Column::Metric).unwrap_or("value");
        let better = self.parse(record, Column::Better, "`higher` or `lower`", direction)?;
        let better = better.or(unit.better_for(metric)).unwrap_or_else(|| {
            self.guessed.insert(format!("{workload} {metric}"));
            Better::Lower
        });
        let flag = |column| self.parse(record, column, "`yes` or `no`", yes_or_no);
        let row = Row {
            better,
            control: flag(Column::Control)?.unwrap_or(false),
            primary: flag(Column::Primary)?.unwrap_or(true),
            ..Row::new(workload, metric, &unit.name)
        };
        Ok((row, unit.scale))
    }

    fn variant(&mut self, record: &StringRecord) -> Result<u32> {
        let factors = &self.header.factors;
        let levels: Vec<_> = factors
            .values()
            .map(|index| label(&record[*index]).map(str::to_owned))
            .collect();
        let unnamed = levels.iter().all(Option::is_none) && !self.header.has(Column::About);
        if let Some((name, _)) = factors.first().filter(|_| unnamed) {
            return Err(
                Error::usage(format!("the factor `{}` is empty", excerpt(name)))
                    .hint("give its level on every line, or delete the column"),
            );
        }
        let (index, new) = self.variants.insert_full(levels.clone());
        if new {
            self.data.variants.push(Variant {
                levels: Levels(factors.keys().cloned().zip(levels).collect()),
                ..Variant::default()
            });
        }
        Ok(index as u32)
    }

    fn round(&mut self, cell: &str) -> Option<u32> {
        match cell.parse() {
            _ if cell.is_empty() => None,
            Ok(number) if number < FIRST_NAMED_ROUND && self.part == 0 => Some(number),
            _ => Some(
                FIRST_NAMED_ROUND + self.rounds.insert_full((self.part, cell.to_owned())).0 as u32,
            ),
        }
    }

    fn take_in(&mut self, about: About) {
        self.data.design = about.design;
        self.data.warnings.extend(about.warnings);
        for factor in about.factors {
            if let Some(index) = self.header.factors.get_index_of(&factor.name) {
                self.data.factors[index] = factor;
            }
        }
    }

    pub fn finish(self) -> Result<(Dataset, Marks)> {
        let mut data = self.data;
        if data.samples.is_empty() {
            return Err(Error::usage("the table has a header and no samples")
                .hint("add a line for each value"));
        }
        if self.order.len() == data.samples.len() {
            let mut taken = Vec::from_iter(self.order.into_iter().zip(data.samples));
            taken.sort_by_key(|(order, _)| *order);
            data.samples = taken.into_iter().map(|(_, sample)| sample).collect();
        }
        renumber(&mut data.samples, 0);
        data.rows = self.rows.finish();
        if !self.header.has(Column::Primary) {
            data.rows = demote_cpu_times(&data.rows);
        }
        let told: Vec<Code> = data.warnings.iter().map(|warning| warning.code).collect();
        for (caveat, variant, workload) in self.caveats {
            let (code, message) = CAVEATS[caveat];
            if !told.contains(&code) {
                let levels = data.variants[variant as usize].levels.clone();
                data.warnings.push(
                    Warning::new(code, message)
                        .of_workload(&workload)
                        .of_levels(levels),
                );
            }
        }
        if !self.guessed.is_empty() {
            let message = format!(
                "Lower was taken as better for {}. A `better` column (higher or lower) would settle it.",
                list(&self.guessed, 6)
            );
            data.warnings
                .push(Warning::new(Code::GuessedDirection, message));
        }
        data.warnings.extend(spellings(&data));
        Ok((data, self.marks))
    }
}

/// An empty row, a comment, or Markdown's rule or fence.
fn is_decoration(record: &StringRecord, value: &str) -> bool {
    let is_rule = |cell: &str| cell.trim().bytes().all(|byte| b"-:=".contains(&byte));
    let is_comment = || trimmed(&record[0]).starts_with('#') && number::typed(value).is_none();
    record.iter().all(is_rule)
        || is_comment()
        || (record.len() == 1 && record[0].starts_with("```"))
}
