//! Finds a table's header, under whatever title, and its separator.

use csv::StringRecord;
use indexmap::IndexMap;

use super::spelling::{COLUMNS, Column, Heading, trimmed};
use crate::error::{Error, Result};
use crate::record::import::text::{excerpt, place, records};

/// How many lines of title and comments may stand above the header.
const TITLE_LINES: usize = 200;
const LONGEST_LINE: usize = 1 << 16;
const MOST_FACTORS: usize = 64;

pub struct Columns {
    pub separator: u8,
    /// The offset at which the header's line ends.
    pub end: usize,
    pub cells: StringRecord,
    /// The cells that every line must have.
    pub width: usize,
    pub factors: IndexMap<String, usize>,
    pub unnamed: Vec<usize>,
    /// From a heading like `value (ms)`.
    pub unit: String,
    columns: [Option<usize>; COLUMNS.len()],
}

impl Columns {
    pub fn find(text: &str) -> Result<Option<Self>> {
        let mut start = 0;
        let is_value = |cell: &str| {
            matches!(
                Heading::of(cell),
                Heading::Known(Column::Value) | Heading::ValueIn(_)
            )
        };
        for line in text.split_inclusive(['\n', '\r']).take(2 * TITLE_LINES) {
            // A quoted heading may hold a line end, so the header may be longer than its line.
            let rest = &text[start..text.floor_char_boundary(start + LONGEST_LINE)];
            let split = |separator: &u8| {
                let mut records = records(rest, *separator);
                let cells = records.records().next()?.ok()?;
                let end = start + records.position().byte() as usize;
                cells
                    .iter()
                    .any(is_value)
                    .then_some((*separator, end, cells))
            };
            let likely = line.contains('"')
                || line
                    .as_bytes()
                    .windows(5)
                    .any(|word| word.eq_ignore_ascii_case(b"value"));
            let splits = b"|\t;,".iter().filter(|_| likely).filter_map(split);
            if let Some((separator, end, cells)) = splits.max_by_key(|(.., cells)| cells.len()) {
                let header = Self::new(separator, end, cells);
                return header
                    .map(Some)
                    .map_err(|error| error.at(place(text, start)));
            }
            start += line.len();
        }
        Ok(None)
    }

    fn new(separator: u8, end: usize, cells: StringRecord) -> Result<Self> {
        let mut header = Self {
            separator,
            end,
            cells: cells.clone(),
            width: 0,
            factors: IndexMap::new(),
            unnamed: Vec::new(),
            unit: String::new(),
            columns: [None; COLUMNS.len()],
        };
        for (index, cell) in cells.iter().enumerate() {
            let earlier = match Heading::of(cell) {
                Heading::Known(column) => header.columns[column as usize].replace(index),
                Heading::ValueIn(unit) => {
                    unit.clone_into(&mut header.unit);
                    header.columns[Column::Value as usize].replace(index)
                }
                Heading::Factor(name) => header.factors.insert(name.to_owned(), index),
                Heading::Reserved => None,
                Heading::Blank => {
                    header.unnamed.push(index);
                    continue;
                }
            };
            header.width = index + 1;
            if earlier.is_some() {
                let message = format!("the column `{}` stands twice in the header", excerpt(cell));
                return Err(Error::usage(message)
                    .hint("give each sample a line, and each column its own name"));
            }
        }
        if header.factors.len() > MOST_FACTORS {
            let message = format!("the table is over the limit of {MOST_FACTORS} factors");
            return Err(Error::usage(message).hint("keep only the columns that were varied"));
        }
        Ok(header)
    }

    pub fn has(&self, column: Column) -> bool {
        self.columns[column as usize].is_some()
    }

    /// As written. Blank if the table has no such column.
    pub fn raw<'r>(&self, record: &'r StringRecord, column: Column) -> &'r str {
        let index = self.columns[column as usize];
        index
            .and_then(|index| record.get(index))
            .unwrap_or_default()
    }

    pub fn cell<'r>(&self, record: &'r StringRecord, column: Column) -> &'r str {
        trimmed(self.raw(record, column))
    }
}
