//! A tool's output as numbered lines, free of what terminals, logs and mail add to it.

use std::fmt::Display;

use super::{number, unit};
use crate::error::{Error, Result};

/// Without colour codes, and with the no-break spaces of a web page as plain ones.
pub fn plain(text: &str) -> String {
    let text = anstream::adapter::strip_str(text).to_string();
    text.replace('\u{a0}', " ").replace('\u{feff}', "")
}

/// `line 12`, for a byte offset.
pub fn place(text: &str, offset: usize) -> String {
    format!("line {}", Places::new(text).line(offset).number)
}

/// Line numbers for rising byte offsets, in one pass over the text.
pub struct Places<'a> {
    text: &'a str,
    end: u8,
    offset: usize,
    number: usize,
}

impl<'a> Places<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            end: line_end(text) as u8,
            offset: 0,
            number: 1,
        }
    }

    pub fn line(&mut self, offset: usize) -> TextLine<'a> {
        let passed = self
            .text
            .as_bytes()
            .get(self.offset..offset)
            .unwrap_or_default();
        self.number += passed.iter().filter(|byte| **byte == self.end).count();
        self.offset = self.offset.max(offset);
        TextLine {
            number: self.number,
            text: "",
        }
    }
}

fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

/// The start of a user's text, short and harmless enough for a message.
pub fn excerpt(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let mut letters = line.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = letters.by_ref().take(48).collect();
    start + letters.next().map_or("", |_| "…")
}

/// The lines that hold anything. Progress that a carriage return overwrote is a line of its own.
pub fn lines(text: &str) -> impl Iterator<Item = TextLine<'_>> {
    let numbered = text.split(line_end(text)).zip(1..);
    let parts = numbered.flat_map(|(line, number)| line.split('\r').map(move |raw| (raw, number)));
    parts
        .map(|(raw, number)| TextLine {
            number,
            text: without_margin(raw),
        })
        .filter(|line| !line.text.is_empty())
}

/// Drops a mail's quote marks and a CI log's time stamp.
fn without_margin(line: &str) -> &str {
    let line = line.trim_start_matches([' ', '\t', '>']);
    let stamped = matches!(
        line.as_bytes().get(..11),
        Some([b'2', _, _, _, b'-', _, _, b'-', _, _, b'T'])
    );
    match stamped.then(|| line.split_once("Z ")).flatten() {
        Some((_, rest)) => rest.trim(),
        None => line.trim(),
    }
}

/// A line, or a part of one, that knows where it stands.
#[derive(Debug, Clone, Copy)]
pub struct TextLine<'a> {
    pub number: usize,
    pub text: &'a str,
}

impl<'a> TextLine<'a> {
    pub fn part(self, text: &str) -> TextLine<'_> {
        TextLine {
            text: text.trim(),
            number: self.number,
        }
    }

    /// Line `number` of a document that starts on this line.
    pub fn below(self, number: usize) -> Self {
        Self {
            number: self.number + number.saturating_sub(1),
            text: "",
        }
    }

    /// What follows `label`, if the line starts with it.
    pub fn after(self, label: &str) -> Option<Self> {
        self.text.strip_prefix(label).map(|rest| self.part(rest))
    }

    pub fn words(self) -> impl Iterator<Item = Self> {
        self.text
            .split_whitespace()
            .map(move |word| self.part(word))
    }

    /// The cells of a tool's CSV line, also after a spreadsheet saved it its own way.
    pub fn cells(self) -> Vec<Self> {
        let separator = [';', ',']
            .into_iter()
            .find(|separator| self.text.contains(*separator));
        let cells = self.text.split(separator.unwrap_or('\t'));
        cells
            .map(|cell| self.part(cell.trim().trim_matches('"')))
            .collect()
    }

    /// The word at `index`, or an empty one.
    pub fn word(self, index: usize) -> Self {
        self.words().nth(index).unwrap_or(self.part(""))
    }

    pub fn starts_with_digit(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }

    /// The number that this is, or `None` for a tool's way to say that it has none.
    pub fn value(self) -> Result<Option<f64>> {
        let word = self.text.trim_start_matches('-');
        let absent = ["nan", "inf"]
            .iter()
            .any(|none| word.eq_ignore_ascii_case(none));
        if absent || (!self.text.is_empty() && word.bytes().all(|byte| byte == b'+')) {
            return Ok(None);
        }
        let value = number::printed(self.text).ok_or_else(|| self.expected("a number"))?;
        Ok(Some(value))
    }

    /// `value`, times `scale`.
    pub fn scaled(self, scale: f64) -> Result<Option<f64>> {
        Ok(self.value()?.map(|value| number::scale(value, scale)))
    }

    /// The whole number that this starts with.
    pub fn count(self) -> Result<f64> {
        let word = self.word(0).text.trim_end_matches(',');
        let count = word.parse::<u64>().map_err(|_| self.expected("a count"))?;
        Ok(count as f64)
    }

    /// A number with one of these units after it, such as `1.2ms`, times that unit's scale.
    pub fn with_unit(self, units: &[(&str, f64)]) -> Result<Option<f64>> {
        let split = |(name, scale): &(&str, f64)| {
            let number = self.part(self.text.strip_suffix(name)?);
            number.scaled(*scale).ok()
        };
        let value = units.iter().find_map(split);
        value.ok_or_else(|| self.expected("a number with its unit"))
    }

    pub fn seconds(self) -> Result<Option<f64>> {
        self.with_unit(unit::PRINTED_TIMES)
    }

    pub fn expected(self, what: &str) -> Error {
        self.damaged(format_args!(
            "expected {what}, found `{}`",
            excerpt(self.text)
        ))
    }

    pub fn damaged(self, cause: impl Display) -> Error {
        Error::usage(format!("line {}: {cause}", self.number))
            .hint("the output is cut off or was edited: save it again whole, or delete this run from the file")
    }

    /// The run that starts here lacks something.
    pub fn cut_off(self, tool: &str, missing: &str) -> Error {
        self.damaged(format_args!(
            "this {tool} run is cut off: it has no {missing}"
        ))
    }
}

/// One run of a tool that prints `Label: value` lines.
pub struct Section<'a> {
    tool: &'static str,
    pub start: TextLine<'a>,
    fields: Vec<(&'static str, TextLine<'a>)>,
}

impl<'a> Section<'a> {
    /// Splits `text` into runs. `find` gives a line's label and value; a label that comes again
    /// starts the next run, as `opener` does.
    pub fn all(
        tool: &'static str,
        text: &'a str,
        opener: &'static str,
        find: impl FnMut(TextLine<'a>) -> Option<(&'static str, TextLine<'a>)>,
    ) -> impl Iterator<Item = Self> {
        let mut found = lines(text).filter_map(find).peekable();
        let blocks = std::iter::from_fn(move || {
            let first = found.next()?;
            let mut block = Self {
                tool,
                start: first.1,
                fields: vec![first],
            };
            while let Some(field) =
                found.next_if(|(label, _)| *label != opener && !block.has(label))
            {
                block.fields.push(field);
            }
            Some(block)
        });
        // One label alone may be anyone's prose.
        blocks.filter(move |block| block.fields.len() > 1 || block.has(opener))
    }

    pub fn get(&self, label: &str) -> Option<TextLine<'a>> {
        let field = self.fields.iter().find(|(known, _)| *known == label);
        field.map(|(_, value)| *value)
    }

    pub fn has(&self, label: &str) -> bool {
        self.get(label).is_some()
    }

    pub fn need(&self, label: &str) -> Result<TextLine<'a>> {
        let missing = || self.start.cut_off(self.tool, &format!("`{label}` line"));
        self.get(label).ok_or_else(missing)
    }

    /// A counter that the tool prints only when it is not zero.
    pub fn count(&self, label: &str) -> Result<f64> {
        self.get(label).map_or(Ok(0.0), TextLine::count)
    }
}

/// The first of `labels` that `line` starts with, and what follows it.
pub fn labelled<'a>(
    line: TextLine<'a>,
    labels: &[&'static str],
) -> Option<(&'static str, TextLine<'a>)> {
    labels
        .iter()
        .find_map(|label| Some((*label, line.after(label)?)))
}
