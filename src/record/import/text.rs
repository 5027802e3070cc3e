//! A tool's output as numbered lines, free of what terminals, logs and mail add to it.

use std::fmt::Display;
use std::ops::Range;

use super::{number, unit};
use crate::error::{Error, Result};
use crate::host::HostState;

/// Indentation, and a mail's quote marks.
const MARGIN: [char; 3] = [' ', '\t', '>'];

/// Without colour codes and a CI log's time stamps, and with a web page's no-break spaces as plain ones.
pub fn plain(text: &str) -> String {
    let text = anstream::adapter::strip_str(text).to_string();
    let text = text.replace('\u{a0}', " ").replace('\u{feff}', "");
    if !text.contains("Z ") {
        return text;
    }
    text.split_inclusive(['\n', '\r'])
        .map(without_stamp)
        .collect()
}

fn without_stamp(line: &str) -> &str {
    let stamp = line.trim_start_matches(MARGIN).as_bytes().get(..11);
    let is_stamped = matches!(stamp, Some([b'2', _, _, _, b'-', _, _, b'-', _, _, b'T']));
    is_stamped
        .then(|| line.split_once("Z "))
        .flatten()
        .map_or(line, |(_, rest)| rest)
}

/// The machine that the lines with the `wanted` numbers show.
pub fn host(text: &str, wanted: impl Fn(usize) -> bool) -> Result<Option<HostState>> {
    if !HostState::may_be_in(text) {
        return Ok(None);
    }
    let lines = text.split(line_end(text)).zip(1..);
    HostState::from_paste(lines.filter(|(_, number)| wanted(*number)))
}

pub fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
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

pub fn line_end(text: &str) -> char {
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
            text: raw.trim_start_matches(MARGIN).trim(),
        })
        .filter(|line| !line.text.is_empty())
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

    /// What stands between the first `open` and the next `close`, or the line's end.
    pub fn between(self, open: &str, close: &str) -> Option<Self> {
        let (_, rest) = self.text.split_once(open)?;
        Some(self.part(rest.split(close).next()?))
    }

    /// As `cells`, with CSV's quotes.
    pub fn fields(self, separator: u8) -> Vec<String> {
        if !self.text.contains('"') {
            let cells = self.text.split(char::from(separator));
            return cells.map(|cell| cell.trim().to_owned()).collect();
        }
        let record = records(self.text, separator).records().next();
        let cells = record.and_then(Result::ok).unwrap_or_default();
        let bare = |cell: &str| cell.trim().trim_matches('"').to_owned();
        cells.iter().map(bare).collect()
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

    /// The seconds in the unit that this names.
    pub fn unit_of_time(self) -> Result<f64> {
        let name = self.text.trim_end_matches(',');
        let unit = unit::base(name);
        (unit.name == "s")
            .then_some(unit.scale)
            .ok_or_else(|| self.expected("a unit of time"))
    }

    /// For a last line, in which only the count of decimals shows that it is whole.
    pub fn with_decimals(self, decimals: usize) -> Result<Option<f64>> {
        match self.text.split_once(['.', ',']) {
            Some((_, fraction)) if fraction.len() >= decimals => self.value(),
            _ => Err(self.expected("a number with all its decimals")),
        }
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

/// Lines that bear on the runs near them, such as banners and command lines.
#[derive(Default)]
pub struct Landmarks<'a>(Vec<TextLine<'a>>);

impl<'a> Landmarks<'a> {
    pub fn find(text: &'a str, find: impl Fn(TextLine<'a>) -> Option<TextLine<'a>>) -> Self {
        Self(lines(text).filter_map(find).collect())
    }

    /// The lines that hold one of `signs`.
    pub fn with(text: &'a str, signs: &[&str]) -> Self {
        let signs = Vec::from_iter(signs.iter().filter(|sign| text.contains(**sign)));
        let text = if signs.is_empty() { "" } else { text };
        Self::find(text, |line| {
            signs
                .iter()
                .any(|sign| line.text.contains(**sign))
                .then_some(line)
        })
    }

    /// The last one on this line or above it.
    pub fn above(&self, line: usize) -> Option<TextLine<'a>> {
        self.0[..self.0.partition_point(|mark| mark.number <= line)]
            .last()
            .copied()
    }

    /// The first one in these lines.
    pub fn within(&self, lines: Range<usize>) -> Option<TextLine<'a>> {
        let first = self
            .0
            .get(self.0.partition_point(|mark| mark.number < lines.start));
        first.copied().filter(|mark| mark.number < lines.end)
    }
}

type Field<'a> = (&'static str, TextLine<'a>);

/// One run of a tool that prints `Label: value` lines.
pub struct Section<'a> {
    pub tool: &'static str,
    pub start: TextLine<'a>,
    /// The line on which the next run starts.
    pub end: usize,
    fields: Vec<Field<'a>>,
}

impl<'a> Section<'a> {
    /// Splits `text` into runs. `find` gives a line's label and value; a label that comes again
    /// starts the next run, as `opener` does. A label alone counts only if it is `sure`: any
    /// other may be someone's prose.
    pub fn all(
        tool: &'static str,
        text: &'a str,
        [opener, sure]: [&'static str; 2],
        mut find: impl FnMut(TextLine<'a>) -> Option<Field<'a>>,
    ) -> impl Iterator<Item = Self> {
        // The first line may be glued to the end of what a program printed before it.
        let field = move |line: TextLine<'a>| match find(line) {
            None if line.text.contains(opener) => Some((
                find(line.part(&line.text[line.text.rfind(opener)?..]))?,
                true,
            )),
            whole => Some((whole?, false)),
        };
        let mut found = lines(text).filter_map(field).peekable();
        std::iter::from_fn(move || {
            loop {
                let (first, is_glued) = found.next()?;
                let mut block = Self {
                    tool,
                    start: first.1,
                    end: usize::MAX,
                    fields: vec![first],
                };
                while let Some((field, _)) =
                    found.next_if(|((label, _), _)| *label != opener && !block.has(label))
                {
                    block.fields.push(field);
                }
                block.end = found.peek().map_or(block.end, |((_, next), _)| next.number);
                if block.fields.len() > 1 || (first.0 == sure && !is_glued) {
                    return Some(block);
                }
            }
        })
    }

    /// The lines after its first, up to its last field.
    pub fn body(&self) -> Range<usize> {
        self.start.number + 1..self.fields.last().map_or(0, |(_, last)| last.number)
    }

    pub fn has_any(&self, labels: &[&str]) -> bool {
        labels.iter().any(|label| self.has(label))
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
