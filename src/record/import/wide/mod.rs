//! Tables as people write them, with a column for each side, repeat or metric.

mod grid;
mod layout;

use std::collections::HashMap;

use super::cell::{self, Caption, Figure};
use super::label::{self, among};
use super::marks::{MarkVerdict, Marks};
use super::merge::Loaded;
use super::runs::Runs;
use super::table::spelling::direction;
use super::text::{TextLine, excerpt, line_end};
use super::{number, work};
use crate::error::{Error, Result};
use crate::record::{Better, Code, Row, Sample};
use grid::{Grid, Separator};
use layout::{Layout, ValueColumn};

/// `time`'s names, with the words that people use for them.
const TIMES: [(&str, &str); 3] = [
    ("real", "real elapsed wall"),
    ("user", "user"),
    ("sys", "sys system"),
];
const MOST_ROWS: usize = 100_000;
pub const HIGHER: &str = "throughput bandwidth score rate speed requests transactions ops";

/// `None` if the text holds no such table.
pub fn read(text: &str) -> Result<Option<Loaded>> {
    let grids = grid::find(text, |grid| Layout::of(grid).is_some());
    if grids.is_empty() {
        return Ok(None);
    }
    // The words in a table must not pass for headings.
    let in_table = |line| {
        grids[..grids.partition_point(|grid| grid.lines.start <= line)]
            .last()
            .is_some_and(|grid| grid.lines.contains(&line))
    };
    let lines = text.split(line_end(text)).zip(1..);
    let prose = String::from_iter(
        lines.flat_map(|(line, number)| [if in_table(number) { "" } else { line }, "\n"]),
    );
    let mut runs = Runs::new(&prose, None);
    for grid in grids {
        let Some(layout) = Layout::of(&grid).transpose()? else {
            continue;
        };
        grid.flaw.clone().map_or(Ok(()), Err)?;
        WideReader::new(&grid, &layout, &mut runs)?.add_rows()?;
    }
    runs.finish()
}

/// Settles what `1,234` means, from all the table's figures.
fn marks(grid: &Grid, layout: &Layout) -> Result<Marks> {
    let mut marks = Marks::default();
    for (row, line) in grid.rows().zip(&grid.numbers) {
        for (index, cell) in row
            .iter()
            .enumerate()
            .filter(|(index, _)| !layout.names.contains(index) && layout.side != Some(*index))
        {
            let is_value = layout.values.iter().any(|column| column.index == index);
            let is_sure = |figure: &Figure| {
                matches!(
                    number::typed(figure.number),
                    Some(number::Typed::Sure { .. })
                )
            };
            if let Some(figure) = Figure::of(cell).filter(|figure| is_value || is_sure(figure)) {
                // A cell that is no number is reported where it is read.
                drop(marks.value(figure.number, *line));
            }
        }
    }
    match marks
        .of_one_writer()
        .reading(if grid.separator == Separator::Mark(';') {
            b';'
        } else {
            b'|'
        }) {
        MarkVerdict::Decimal => Ok(Marks::default()),
        MarkVerdict::Again(marks) => Ok(marks),
        MarkVerdict::Unknown(line, error) => Err(error.at(format_args!("line {line}"))),
    }
}

/// What a row's names say. Rows with the same names share it.
struct RowMeaning<'a> {
    caption: Caption,
    side: String,
    group: &'a str,
    /// For each column, the unit that its last cell had, its scale, and the sample that it gave.
    last: Vec<Option<(&'a str, f64, Sample)>>,
}

struct WideReader<'a, 'r> {
    grid: &'a Grid<'a>,
    layout: &'a Layout,
    marks: Marks,
    runs: &'a mut Runs<'r>,
    /// The corner's and the title's.
    shared: [Caption; 2],
    /// It has `real`, beside which `user` and `sys` explain the result and are not it.
    is_timed: bool,
    has_max: bool,
    /// How each name was first written, by its lower case.
    spellings: HashMap<String, String>,
    /// The rows that say how each column was measured.
    settings: Vec<&'a [&'a str]>,
}

fn time_metric(name: &str) -> Option<&'static str> {
    let name = name.trim_end_matches(" time");
    TIMES
        .iter()
        .find(|(_, words)| among(words, name))
        .map(|(time, _)| *time)
}

/// `Threads | 4 | 8` and `Kernel | 5.10 | 6.1`. Tests have these names too, but other figures.
fn is_setting(row: &[&str], layout: &Layout) -> bool {
    let all = |fits: fn(&str) -> bool| layout.values.iter().all(|column| fits(row[column.index]));
    let is_count = |cell: &str| cell.parse::<u16>().is_ok_and(|count| count <= 1024);
    layout.names == [0]
        && ((label::is_load(row[0]) && all(is_count))
            || (label::is_system(row[0]) && all(label::is_version)))
}

impl<'a, 'r> WideReader<'a, 'r> {
    fn new(grid: &'a Grid<'a>, layout: &'a Layout, runs: &'a mut Runs<'r>) -> Result<Self> {
        let corner = layout.names.iter().chain(&layout.side).next();
        let mut title = Caption::of(grid.title);
        // A sentence may mention a unit in passing.
        if !["in ", "(", "["]
            .iter()
            .any(|lead| grid.title.contains(&format!("{lead}{}", title.unit)))
        {
            title.unit.clear();
        }
        let rows = layout
            .names
            .iter()
            .flat_map(|index| grid.column(*index).take(9).map(Caption::of));
        let mut captions = rows.chain(layout.values.iter().map(|column| column.caption.clone()));
        let names = layout
            .names
            .iter()
            .flat_map(|index| grid.column(*index).take(99));
        let mut names = names.chain(grid.header.iter().copied());
        Ok(Self {
            has_max: names.any(|name| label::words(name).any(|word| among("max", word))),
            spellings: HashMap::new(),
            settings: Vec::from_iter(grid.rows().take(99).filter(|row| is_setting(row, layout))),
            marks: marks(grid, layout)?,
            shared: [
                Caption::of(corner.map_or("", |index| grid.header[*index])),
                title,
            ],
            is_timed: captions.any(|caption| time_metric(&caption.name) == Some("real")),
            grid,
            layout,
            runs,
        })
    }

    fn add_rows(&mut self) -> Result<()> {
        let (grid, layout) = (self.grid, self.layout);
        let naming = layout
            .names
            .iter()
            .chain(&layout.side)
            .chain(&layout.unit)
            .chain(&layout.better);
        let naming = Vec::from_iter(
            naming.map(|index| (*index, label::counts_repeats(grid.header[*index]))),
        );
        let (mut group, mut above) = ("", vec![""; grid.header.len()]);
        let (mut meanings, mut has_twins) = (HashMap::new(), false);
        for (cells, &number) in grid.rows().zip(&grid.numbers) {
            if layout
                .values
                .iter()
                .all(|column| cells[column.index].is_empty())
            {
                group = cells[0];
                continue;
            }
            if self.settings.contains(&cells) {
                let note = format!(
                    "The row `{}` was taken for a setting, not a result.",
                    cells[0]
                );
                self.runs.note_on_all(&note);
                continue;
            }
            for &(index, counts) in &naming {
                above[index] = match cells[index] {
                    // As in a merged cell.
                    "" if layout.unit != Some(index) && layout.better != Some(index) => {
                        above[index]
                    }
                    cell if counts && cell.parse::<u32>().is_ok() => "",
                    cell => cell,
                };
            }
            // The average under rows that are repeats.
            if has_twins
                && label::is_summary(cells[0])
                && layout.names == [0]
                && !meanings.contains_key(&(group, above.clone()))
            {
                continue;
            }
            let names = (group, above.clone());
            has_twins |=
                !layout.rows_repeat && layout.side.is_none() && meanings.contains_key(&names);
            if meanings.len() > MOST_ROWS {
                let message = format!(
                    "line {number}: the table is over the limit of {MOST_ROWS} rows with different names"
                );
                return Err(Error::usage(message).hint("head a column that counts repeats `run`"));
            }
            let Some(meaning) = meanings
                .entry(names)
                .or_insert_with(|| self.meaning(&above, cells, group))
            else {
                continue;
            };
            for (at, column) in layout.values.iter().enumerate() {
                let text = cells[column.index];
                let added = self.add(TextLine { number, text }, at, meaning);
                added.map_err(|error| error.at(format_args!("line {number}")))?;
            }
        }
        let twins = has_twins.then_some("Rows with the same name were taken for repeats.");
        for note in layout.notes.iter().map(String::as_str).chain(twins) {
            self.runs.note_on_all(note);
        }
        Ok(())
    }

    /// `None` for a row that is derived from the others.
    fn meaning(
        &mut self,
        names: &[&str],
        cells: &[&str],
        group: &'a str,
    ) -> Option<RowMeaning<'a>> {
        let layout = self.layout;
        let is_relative = || {
            layout
                .values
                .iter()
                .all(|column| Figure::of(cells[column.index]).is_none_or(Figure::is_relative))
        };
        let is_derived = |index: &usize| match names[*index] {
            name if label::is_derived(name) => {
                layout.side == Some(*index) || layout.rows_repeat || is_relative()
            }
            name => {
                (layout.rows_repeat || layout.side == Some(*index))
                    && (label::is_summary(name) || label::is_spread(name))
            }
        };
        if layout.names.iter().chain(&layout.side).any(is_derived) {
            return None;
        }
        let mut side = layout
            .side
            .map(|index| Caption::of(&self.part(index, names[index])))
            .unwrap_or_default();
        let mut caption = self.caption(names);
        for name in [&mut caption.name, &mut side.name] {
            let first = self.spellings.entry(name.to_lowercase());
            *name = first.or_insert_with(|| name.clone()).clone();
        }
        if caption.unit.is_empty() {
            caption.unit = side.unit;
        }
        Some(RowMeaning {
            caption,
            side: side.name,
            group,
            last: vec![None; layout.values.len()],
        })
    }

    /// What one cell adds to its row's name.
    fn part(&self, index: usize, cell: &str) -> String {
        let heading = self.grid.header[index];
        match label::without_counter(cell) {
            Some(rest) => rest,
            None if label::is_setting(heading)
                && cell.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                format!("{heading}={cell}")
            }
            None => cell.to_owned(),
        }
    }

    fn caption(&self, cells: &[&str]) -> Caption {
        let parts = self
            .layout
            .names
            .iter()
            .map(|index| self.part(*index, cells[*index]));
        let own = Caption::of(&Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" "));
        Caption {
            // `Requests/sec` is both.
            name: if own.name.is_empty() {
                own.unit.clone()
            } else {
                own.name
            },
            unit: self
                .layout
                .unit
                .map_or(own.unit, |index| cells[index].to_owned()),
            better: self
                .layout
                .better
                .and_then(|index| direction(cells[index]))
                .or(own.better),
        }
    }

    /// Adds a row's cell of the value column `at`.
    fn add(&mut self, cell: TextLine<'a>, at: usize, meaning: &mut RowMeaning<'a>) -> Result<()> {
        let column = &self.layout.values[at];
        let Some(figure) = Figure::of(cell.text) else {
            if cell.text.contains(char::is_numeric) {
                let error = Error::usage(format!(
                    "the cell `{}` is not one number with its unit",
                    excerpt(cell.text)
                ));
                return Err(error.hint("give each run a column or a row of its own"));
            } else if !label::is_blank(cell.text) {
                self.start(cell, column, meaning);
                self.runs.failure(cell);
            }
            return Ok(());
        };
        let value = figure
            .clock()
            .map_or_else(|| self.marks.value(figure.number, 0), Ok)?;
        if let Some((_, scale, like)) =
            meaning.last[at].filter(|(unit, ..)| *unit == figure.unit && value != 0.0)
        {
            self.runs.repeat(like, number::scale(value, scale));
            return Ok(());
        }
        let metric = self.start(cell, column, meaning);
        let (row, scale) = self.row(metric, figure, [&meaning.caption, &column.caption])?;
        let sample = self.runs.sample(row, number::scale(value, scale));
        meaning.last[at] = sample
            .filter(|_| value != 0.0)
            .map(|sample| (figure.unit, scale, sample));
        Ok(())
    }

    /// Starts the cell's run, and returns its metric.
    fn start(&mut self, cell: TextLine, column: &'a ValueColumn, meaning: &RowMeaning) -> &'a str {
        let time = |name| time_metric(name).filter(|_| self.is_timed);
        let (row, own) = (meaning.caption.name.as_str(), column.caption.name.as_str());
        let (workload, metric) = match (time(row), own) {
            (Some(metric), "") => ("time", metric),
            (_, "") => (row, "value"),
            _ => (row, time(own).unwrap_or(own)),
        };
        self.runs.start(
            if workload.is_empty() {
                "table"
            } else {
                workload
            },
            cell,
        );
        self.runs.side(if meaning.side.is_empty() {
            &column.side
        } else {
            &meaning.side
        });
        if !meaning.group.is_empty() {
            self.runs.set(work::JOB, meaning.group);
        }
        for row in self.settings.iter().filter(|row| label::is_load(row[0])) {
            self.runs.set(&row[0].to_lowercase(), row[column.index]);
        }
        metric
    }

    /// With the scale to its unit. `own` are the row's caption and the column's.
    fn row(&mut self, metric: &str, figure: Figure, own: [&Caption; 2]) -> Result<(Row, f64)> {
        let [row, column] = own.map(|caption| caption.unit.as_str());
        if !row.is_empty() && !column.is_empty() && cell::base(row) != cell::base(column) {
            let error = Error::usage(format!(
                "the row is in `{}` and the column in `{}`",
                excerpt(row),
                excerpt(column)
            ));
            return Err(error.hint("keep one of the two units"));
        }
        let [corner, title] = &self.shared;
        let captions = [own[0], own[1], corner, title];
        let timed = time_metric(metric).filter(|_| self.is_timed);
        let stated = captions
            .iter()
            .map(|caption| caption.unit.as_str())
            .find(|unit| !unit.is_empty());
        let unit = match (
            figure.unit,
            stated.or(timed.map(|_| "s")).unwrap_or_default(),
        ) {
            // `12.5k` under `req/s`.
            (prefix @ ("k" | "K" | "M" | "G"), stated) => {
                cell::base(format!("{prefix} {stated}").trim_end())
            }
            ("", stated) => cell::base(stated),
            (own, _) => cell::base(own),
        };
        if stated == Some("min") && self.has_max {
            let error = Error::usage("`min` may be minutes, or the minimum beside `max`");
            return Err(error.hint("write `minutes` or `minimum`"));
        }
        let name = crate::prose::join(captions[..3].iter().map(|caption| &caption.name), " ");
        let names = |list| label::words(&name).any(|word| among(list, word));
        let said = [
            own[0].better,
            own[1].better,
            unit.better_for(&name),
            corner.better,
            title.better,
        ];
        let said = said.into_iter().flatten().next();
        let (word, guess) = if names(HIGHER) && !names("time latency duration") {
            ("Higher", Better::Higher)
        } else {
            ("Lower", Better::Lower)
        };
        if said.is_none() {
            let advice = "A unit, or `(higher is better)` or `(lower is better)` in the row's name, would settle it.";
            self.runs.warn(
                Code::GuessedDirection,
                &format!("{word} was taken as better. {advice}"),
            );
        }
        let (better, primary) = (
            said.unwrap_or(guess),
            timed.is_none_or(|time| time == "real"),
        );
        Ok((
            Row {
                better,
                primary,
                ..self.runs.row(metric, &unit.name)
            },
            unit.scale,
        ))
    }
}
