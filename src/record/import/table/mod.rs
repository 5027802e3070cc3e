//! A table of samples: CSV with a header, as people, spreadsheets and `--format csv` write it.

mod header;
mod reader;
mod review;
pub mod spelling;

use csv::StringRecord;

use super::marks::{MarkVerdict, Marks};
use super::text::{place, records};
use crate::error::{Context, Error, Result};
use crate::record::Dataset;
use header::Columns;
use reader::TableReader;

/// `None` if `text` has no header with a `value` column near its start.
pub(super) fn read(text: &str) -> Result<Option<Dataset>> {
    let Some(header) = Columns::find(text)? else {
        return Ok(None);
    };
    let (data, marks) = rows(text, &header, Marks::default())?;
    match marks.reading(header.separator) {
        MarkVerdict::Decimal => Ok(Some(data)),
        MarkVerdict::Again(marks) => {
            drop(data);
            Ok(Some(rows(text, &header, marks)?.0))
        }
        MarkVerdict::Unknown(offset, error) => Err(error.at(place(text, offset))),
    }
}

fn rows(text: &str, header: &Columns, marks: Marks) -> Result<(Dataset, Marks)> {
    let mut records = records(&text[header.end..], header.separator);
    let mut reader = TableReader::new(header, marks);
    let mut record = StringRecord::new();
    loop {
        let start = header.end + records.position().byte() as usize;
        // The parser's position is before the line ends that it is about to skip.
        let blank = text.as_bytes()[start..]
            .iter()
            .take_while(|byte| b"\r\n".contains(byte));
        let offset = start + blank.count();
        let at = |error: Error| error.at(place(text, offset));
        if !records
            .read_record(&mut record)
            .bad_input("read the table")
            .map_err(at)?
        {
            return reader
                .finish()
                .map_err(|error| error.at(place(text, header.end - 1)));
        }
        reader.add(&record, offset).map_err(at)?;
    }
}
