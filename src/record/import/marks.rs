//! Whether `1,234` and `1.234` hold a decimal mark, going by the table's other values.

use crate::error::{Error, Result};
use crate::record::import::number::{self, Mark, Typed};
use crate::record::import::text::excerpt;

/// What the values so far have shown of one mark.
#[derive(Default)]
struct Use {
    decimal: bool,
    grouping: bool,
    /// The offset and text of the first value that could be read two ways.
    doubt: Option<(usize, String)>,
}

#[derive(Default)]
pub struct Marks {
    uses: [Use; 2],
    /// The mark that an earlier pass found to group thousands.
    thousands: Option<Mark>,
}

pub enum MarkVerdict {
    /// Taking each doubtful mark as decimal was right.
    Decimal,
    Again(Marks),
    Unknown(usize, Error),
}

impl Marks {
    /// `offset` is any number by which the caller finds the cell again.
    pub fn value(&mut self, cell: &str, offset: usize) -> Result<f64> {
        match number::typed(cell) {
            Some(Typed::Sure { value, decimal, grouping }) => {
                if let Some(mark) = decimal {
                    self.uses[mark as usize].decimal = true;
                }
                if let Some(mark) = grouping {
                    self.uses[mark as usize].grouping = true;
                }
                Ok(value)
            }
            Some(Typed::TwoWays { value, mark }) if self.thousands == Some(mark) => Ok((value * 1e3).round()),
            Some(Typed::TwoWays { value, mark }) => {
                self.uses[mark as usize].doubt.get_or_insert_with(|| (offset, cell.to_owned()));
                Ok(value)
            }
            None if cell.is_empty() => {
                Err(Error::usage("the value is empty").hint("delete the line if nothing was measured"))
            }
            None => Err(Error::usage(format!("the value `{}` is not a finite number", excerpt(cell)))
                .hint("write a bare number, with its unit in a `unit` column; delete the line if nothing was measured")),
        }
    }

    /// One person typed the whole table: where one mark is decimal, the other groups thousands.
    pub fn of_one_writer(mut self) -> Self {
        let decimal = self.uses.each_ref().map(|mark| mark.decimal);
        for (own, other_is_decimal) in self.uses.iter_mut().zip([decimal[1], decimal[0]]) {
            own.grouping |= other_is_decimal && !own.decimal;
        }
        self
    }

    pub fn reading(&self, separator: u8) -> MarkVerdict {
        let [point, comma] = &self.uses;
        // Semicolons suggest a locale in which a point groups thousands.
        let point_by_default = separator != b';' && !comma.decimal && !point.grouping;
        let mut thousands = None;
        for (mark, own, other) in [(Mark::Point, point, comma), (Mark::Comma, comma, point)] {
            let Some((offset, text)) = &own.doubt else {
                continue;
            };
            let decimal =
                own.decimal || other.grouping || (mark == Mark::Point && point_by_default);
            match (decimal, own.grouping) {
                (true, false) if own.decimal || !other.decimal => {}
                (false, true) => thousands = Some(mark),
                _ => return MarkVerdict::Unknown(*offset, two_ways(text)),
            }
        }
        match thousands {
            None => MarkVerdict::Decimal,
            Some(_) => MarkVerdict::Again(Self {
                thousands,
                ..Self::default()
            }),
        }
    }
}

fn two_ways(text: &str) -> Error {
    let (whole, fraction) = (text.replace(['.', ','], ""), text.replace(',', "."));
    Error::usage(format!(
        "the value `{text}` could be read two ways, with a thousands mark ({whole}) or a decimal one ({fraction})"
    ))
    .hint(format!("write it as {whole} or as {text}0"))
}
