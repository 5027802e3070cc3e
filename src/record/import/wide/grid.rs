//! Finds the tables in a text, and splits them into cells.

use std::ops::Range;

use crate::error::Error;
use crate::record::import::cell::Figure;
use crate::record::import::label;
use crate::record::import::text::{TextLine, line_end};

/// How many lines of text may stand above a table.
const TEXT_LINES: usize = 2000;
const MOST_COLUMNS: usize = 256;
const LONGEST_LINE: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    Mark(char),
    /// Two spaces or more, or tabs.
    Gap,
    Space,
}

const SEPARATORS: [Separator; 7] = [
    Separator::Mark('|'),
    Separator::Mark('\t'),
    Separator::Mark(';'),
    Separator::Gap,
    Separator::Mark(','),
    Separator::Mark(':'),
    Separator::Space,
];

impl Separator {
    fn split(self, line: &str) -> Vec<&str> {
        let mut cells: Vec<&str> = match self {
            _ if line.len() > LONGEST_LINE => Vec::new(),
            // Jira's headings.
            Self::Mark('|') if line.starts_with("||") && line.ends_with("||") => {
                line.trim_matches('|').split("||").collect()
            }
            Self::Mark('|') => {
                let line = line.trim();
                let line = line.strip_prefix('|').unwrap_or(line);
                line.strip_suffix('|').unwrap_or(line).split('|').collect()
            }
            Self::Mark(':') => line.splitn(2, ": ").collect(),
            Self::Mark(mark) => {
                let mut quoted = false;
                line.split(|c| {
                    quoted ^= c == '"';
                    c == mark && !quoted
                })
                .collect()
            }
            Self::Gap | Self::Space => aligned(line, self == Self::Space),
        };
        for cell in &mut cells {
            *cell = cell.trim_matches(|c: char| c.is_whitespace() || "\"*`".contains(c));
        }
        cells
    }
}

/// A figure's spread, its unit and a remark in brackets stay in its cell, whatever the gap.
fn aligned(line: &str, at_each_space: bool) -> Vec<&str> {
    let mut cells: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    for word in line.split([' ', '\t']) {
        let span = start..start + word.len();
        start = span.end + 1;
        match cells.last_mut() {
            _ if word.is_empty() => {}
            Some(last)
                if (!at_each_space && &line[last.end..span.start] == " ")
                    || word.starts_with(['(', '±'])
                    || line[last.clone()].ends_with('±')
                    || (line[last.clone()].ends_with(|c: char| c.is_ascii_digit())
                        && label::among("ns us µs ms s", word)) =>
            {
                last.end = span.end
            }
            _ => cells.push(span),
        }
    }
    cells.into_iter().map(|span| &line[span]).collect()
}

pub struct Grid<'a> {
    pub separator: Separator,
    /// The line above it, which may give the unit.
    pub title: &'a str,
    pub header: Vec<&'a str>,
    /// Of the header and the rows.
    pub lines: Range<usize>,
    /// Each row's line.
    pub numbers: Vec<usize>,
    cells: Vec<&'a str>,
    /// A row that does not fit the header.
    pub flaw: Option<Error>,
}

impl<'a> Grid<'a> {
    pub fn rows(&self) -> impl Iterator<Item = &[&'a str]> {
        self.cells.chunks(self.header.len())
    }

    /// Those of a column's cells that hold anything.
    pub fn column(&self, index: usize) -> impl Iterator<Item = &'a str> {
        self.rows()
            .map(move |row| row[index])
            .filter(|cell| !label::is_blank(cell))
    }

    /// The table whose header is the first of these lines.
    fn at(lines: &[TextLine<'a>], separator: Separator) -> Option<Self> {
        let has_figure = |cells: &[&str]| cells.iter().any(|cell| is_numeric(cell));
        let mut header = separator.split(lines[0].text);
        let mut rows = lines[1..]
            .iter()
            .map(|line| (line, separator.split(line.text)))
            .peekable();
        // The first row may only name a group.
        let mut first = rows
            .clone()
            .take(2)
            .map(|(_, cells)| cells)
            .take_while(|cells| !cells.is_empty());
        let first = match separator {
            Separator::Mark('|' | '\t' | ';') => first.find(|cells| has_figure(cells))?,
            _ => first.next().filter(|cells| has_figure(cells))?,
        };
        let is_pair = |cells: &[&str]| matches!(cells, [side, value] if label::side(side).is_some() && Figure::of(value).is_some());
        let mut body = None;
        if is_pair(&header) && is_pair(&first) && !label::is_version(header[1]) {
            // `Before: 12.5 s` needs no header.
            body = Some((&lines[0], std::mem::replace(&mut header, vec![""; 2])));
        } else if !(2..=MOST_COLUMNS).contains(&header.len())
            || !is_header(&header)
            || separator == Separator::Mark(':')
        {
            return None;
        }
        // The columns of the names and of the change may have no heading.
        let is_relative = |cell: &&str| Figure::of(cell).is_some_and(Figure::is_relative);
        if header.len() < first.len()
            && first.last().is_some_and(is_relative)
            && !header.last().is_some_and(|last| label::is_derived(last))
        {
            header.push("%");
        }
        if header.len() + 1 == first.len()
            && !first[first.len() - 1].is_empty()
            && !matches!(separator, Separator::Mark(',' | ';'))
        {
            header.insert(0, "");
        }
        let width = header.len();
        let mut grid = Self {
            separator,
            title: "",
            header,
            lines: lines[0].number..lines[0].number + 1,
            numbers: Vec::new(),
            cells: Vec::new(),
            flaw: None,
        };
        while let Some((line, mut cells)) = body.take().or_else(|| rows.next()) {
            while cells.len() > width && cells.pop_if(|cell| cell.is_empty()).is_some() {}
            let follows = lines[..lines.partition_point(|above| above.number < line.number)]
                .last()
                .is_none_or(|above| above.number + 1 == line.number);
            let is_group = !cells.is_empty()
                && cells[1..].iter().all(|cell| cell.is_empty())
                && (cells.len() > 1 || line.text.trim().starts_with('|'));
            if is_group
                || (separator == Separator::Mark('|')
                    && follows
                    && (2..width).contains(&cells.len())
                    && line.text.trim_end().ends_with('|'))
            {
                cells.resize(width, "");
            }
            let is_next = cells == grid.header
                || (!follows && !grid.numbers.is_empty() && !is_group && is_header(&cells));
            if cells.len() < 2 || is_next || (cells.len() != width && !has_figure(&cells[1..])) {
                break;
            } else if cells.len() != width {
                let message = format!(
                    "line {}: the table's header has {width} cells, and this line has {}",
                    line.number,
                    cells.len()
                );
                let error = Error::usage(message)
                    .hint("put `-` in an empty cell, and `|` or two spaces between cells");
                grid.flaw = Some(error).filter(|_| {
                    follows
                        || grid.numbers.is_empty()
                        || matches!(separator, Separator::Mark('|' | '\t'))
                });
                break;
            }
            grid.cells.extend(cells);
            grid.numbers.push(line.number);
            grid.lines.end = line.number + 1;
        }
        Some(grid).filter(|grid| !grid.numbers.is_empty())
    }
}

/// Also where it is not one figure, so that the reader can say so.
pub fn is_numeric(cell: &str) -> bool {
    let has_several = || {
        cell.starts_with(char::is_numeric)
            && (cell.contains([',', '>', '→']) || cell.contains(" / "))
    };
    Figure::of(cell).is_some() || has_several()
}

/// Numbers head columns only as kernels' versions, or as counts and sizes after a name or a blank.
fn is_header(cells: &[&str]) -> bool {
    let is_name = |cell: &&str| {
        Figure::of(cell).is_none() || label::is_version(cell) || label::side(cell).is_some()
    };
    let is_count = |cell: &&str| is_name(cell) || !cell.contains(['.', ',']);
    let has_corner =
        cells[0].is_empty() || label::names_rows(cells[0]) || label::names_sides(cells[0]);
    let is_bare_number = |cell: &&str| cell.parse::<f64>().is_ok();
    match has_corner {
        true => cells.iter().all(is_count),
        false => {
            cells.iter().all(is_name)
                && (cells.iter().all(|cell| label::is_version(cell))
                    || !cells.iter().any(is_bare_number))
        }
    }
}

/// `accepts` tells a table of results from other text in columns.
pub fn find<'a>(text: &'a str, accepts: impl Fn(&Grid) -> bool) -> Vec<Grid<'a>> {
    let lines = text.split(line_end(text)).zip(1..);
    let lines = lines.map(|(line, number)| TextLine {
        number,
        text: line
            .trim_start_matches([' ', '>'])
            .trim_end_matches([' ', '\r']),
    });
    // Rules, fences and empty rows are left out.
    let lines =
        Vec::from_iter(lines.filter(|line| {
            line.text.contains(char::is_alphanumeric) && !line.text.starts_with("```")
        }));
    let (mut grids, mut next, mut limit) = (Vec::new(), 0, TEXT_LINES);
    while next + 1 < lines.len() && limit > 0 {
        let mut found = SEPARATORS
            .iter()
            .filter_map(|separator| Grid::at(&lines[next..], *separator))
            .filter(&accepts);
        let first = found.next();
        let whole = first
            .as_ref()
            .filter(|grid| grid.flaw.is_some())
            .and_then(|_| found.find(|grid| grid.flaw.is_none()));
        match whole.or(first) {
            Some(grid) => {
                let title = lines[..next].last().map_or("", |line| line.text);
                next = lines.partition_point(|line| line.number < grid.lines.end);
                grids.push(Grid { title, ..grid });
            }
            None => (next, limit) = (next + 1, limit - 1),
        }
    }
    grids
}
