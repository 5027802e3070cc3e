//! What a table's columns are: names, sides, repeats, metrics, or figures derived from the others.

use indexmap::IndexSet;

use super::grid::{self, Grid, Separator};
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::import::cell::{Caption, Figure, base};
use crate::record::import::label::{self, among};
use crate::record::import::number;
use crate::record::import::text::excerpt;

const METRICS: &str = "real user sys system elapsed wall cpu time latency throughput bandwidth rate score \
    read reads write writes memory rss min max p50 p90 p95 p99 get set sent received duration result value";
const REMARKS: &str = "note notes comment comments remark remarks";
const ONE_HEADER: &str = "give each column one heading of its own, such as `before p99` and `after p99`, or `before 1` and `before 2` for repeats";
/// How many rows show whether a column is derived from others.
const SAMPLE: usize = 50;

/// A column of figures.
pub struct ValueColumn {
    pub index: usize,
    /// Its name is the metric's.
    pub caption: Caption,
    pub side: String,
}

#[derive(Default)]
pub struct Layout {
    /// The columns that name a row.
    pub names: Vec<usize>,
    /// The one that names each row's side.
    pub side: Option<usize>,
    pub unit: Option<usize>,
    pub better: Option<usize>,
    pub values: Vec<ValueColumn>,
    /// Whether rows are counted as repeats, so that their average is no further one.
    pub rows_repeat: bool,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

impl Layout {
    /// `None` for text in columns that shows no sign of holding results.
    pub fn of(grid: &Grid) -> Option<Result<Self>> {
        let mut layout = Self::default();
        let has_derived = layout.sort_columns(grid);
        let has_counters = layout.pool_repeats();
        layout.leave_out_strangers(grid);
        let is_counted = |index: &usize| {
            let mut cells = grid.column(*index).take(SAMPLE);
            label::counts_repeats(grid.header[*index])
                || cells.any(|cell| label::without_counter(cell).is_some())
        };
        layout.rows_repeat = layout.names.is_empty() || layout.names.iter().any(is_counted);

        let captions = || layout.values.iter().map(|column| &column.caption);
        let names = IndexSet::<&str>::from_iter(captions().map(|caption| caption.name.as_str()));
        let units =
            IndexSet::<String>::from_iter(captions().map(|caption| base(&caption.unit).name));
        let is_metric = |name: &&str| {
            label::words(name).all(|word| among(METRICS, word) || label::is_summary(word))
        };
        let is_size = |name: &&str| {
            name.starts_with(char::is_numeric) || label::words(name).any(label::is_setting)
        };
        let are_metrics =
            units.len() > 1 || names.iter().any(is_metric) || names.iter().all(is_size);
        let with_side = names.iter().filter(|name| label::has_side(name)).count();
        let has_sides = names.len() > 1 && with_side > 0;
        let side = layout
            .names
            .iter()
            .copied()
            .find(|index| names_sides(grid, *index));

        // Any program prints columns of numbers, so a table needs two signs of holding results.
        let is_drawn = matches!(grid.separator, Separator::Mark('|' | '\t'));
        let signs = [
            is_drawn,
            has_derived,
            has_sides,
            side.is_some(),
            side.is_some() && are_metrics,
            layout.has_units(grid),
            layout
                .names
                .iter()
                .any(|index| label::names_rows(grid.header[*index])),
        ];
        let is_likely =
            signs.iter().filter(|sign| **sign).count() > 1 && grid.separator != Separator::Space;
        let refuse = |cause: &str, hint| {
            Some(Err(Error::usage(format!(
                "line {}: {cause}",
                grid.lines.start
            ))
            .hint(hint)))
        };
        if layout.values.is_empty() || !(is_likely || has_counters || with_side > 1) {
            let quoted = list(names.iter().map(|name| format!("`{}`", excerpt(name))), 4);
            let cause = format!(
                "nothing shows whether the table's columns {quoted} are sides, repeats or metrics"
            );
            let hint = "head the first column `Test` and the others with their sides, such as `before` and `after`, or `Run 1` and `Run 2`";
            return refuse(&cause, hint).filter(|_| names.len() > 1 && is_drawn);
        }
        let is_word = |cell: &str| !label::is_blank(cell) && !cell.contains(char::is_numeric);
        let is_heading = |row: &[&str]| {
            layout
                .values
                .iter()
                .all(|column| is_word(row[column.index]))
        };
        if grid.rows().next().is_some_and(is_heading) {
            return refuse("the table has two lines of headings", ONE_HEADER);
        }
        let distinct =
            IndexSet::<_>::from_iter(captions().map(|caption| (&caption.name, &caption.unit)));
        if distinct.len() < layout.values.len() && !has_counters {
            return refuse(
                "two of the table's columns have the same heading",
                ONE_HEADER,
            );
        }
        let are_compared = !are_metrics || (has_derived && units.len() == 1);
        if has_sides || (names.len() > 1 && side.is_none() && are_compared) {
            if !has_sides && !has_derived {
                layout.notes.push(
                    "The table's columns were taken for the sides of a comparison.".to_owned(),
                );
            }
            layout.split_sides();
        } else {
            layout.side = side;
            layout.names.retain(|index| Some(*index) != side);
        }
        Some(Ok(layout))
    }

    fn has_units(&self, grid: &Grid) -> bool {
        let in_cell =
            |cell| Figure::of(cell).is_some_and(|figure| base(figure.unit).better.is_some());
        let in_row = |row: &[&str]| {
            self.names
                .iter()
                .any(|index| !Caption::of(row[*index]).unit.is_empty())
        };
        self.unit.is_some()
            || self.values.iter().any(|column| {
                !column.caption.unit.is_empty()
                    || grid.column(column.index).take(SAMPLE).any(in_cell)
            })
            || grid.rows().take(SAMPLE).any(in_row)
    }

    /// Whether any column is derived from others.
    fn sort_columns(&mut self, grid: &Grid) -> bool {
        let cells = |index| grid.column(index).take(SAMPLE);
        let is_relative = |index| cells(index).filter_map(Figure::of).all(Figure::is_relative);
        let mut has_derived = false;
        for (index, heading) in grid.header.iter().enumerate() {
            let numbers = cells(index).filter(|cell| grid::is_numeric(cell)).count();
            // A side's column of `<1` and the like is to be refused, and names no rows.
            let is_side =
                index > 0 && label::side(heading).is_some() && !label::names_sides(heading);
            let is_numeric = (numbers > 0 && 2 * numbers >= cells(index).count())
                || (is_side && cells(index).any(|cell| cell.contains(char::is_numeric)));
            let is_level = |cell: &str| {
                among("0 1", cell) || (among("kernel version", heading) && cell.contains('.'))
            };
            let is_name = label::counts_repeats(heading)
                || label::is_setting(heading)
                || (label::names_sides(heading) && cells(index).all(is_level));
            let caption = Caption::of(heading);
            let heads_values = label::has_side(heading)
                || label::without_counter(heading).is_some()
                || !caption.unit.is_empty()
                || among(METRICS, heading);
            let is_change = is_numeric
                && !heads_values
                && is_relative(index)
                && self.values.iter().any(|column| !is_relative(column.index));
            if among("unit units", heading) {
                self.unit = Some(index);
            } else if among("better direction", heading) {
                self.better = Some(index);
            } else if among("# id date timestamp", heading) {
                // They tell rows apart, and say nothing of the work.
            } else if (index > 0 || is_numeric) && (is_change || label::is_derived(heading)) {
                has_derived = true;
            } else if !is_numeric
                || (is_name && (self.values.is_empty() || self.names.is_empty()))
                || (index == 0 && !heads_values && !label::is_summary(heading))
            {
                // Text after the figures is a remark, unless it tells the side or the row.
                let is_remark = among(REMARKS, heading)
                    || !(self.names.is_empty()
                        || label::names_sides(heading)
                        || label::names_rows(heading));
                if cells(index).next().is_some() && (self.values.is_empty() || !is_remark) {
                    self.names.push(index);
                }
            } else if !heads_values && self.follows_from_others(grid, index) {
                has_derived = true;
            } else if !label::is_spread(heading) {
                self.values.push(ValueColumn {
                    index,
                    caption,
                    side: String::new(),
                });
            }
        }
        has_derived
    }

    /// Beside two sides, a column that names none and has figures of another size is no third.
    fn leave_out_strangers(&mut self, grid: &Grid) {
        let is_side = |column: &ValueColumn| label::has_side(&column.caption.name);
        let sides = Vec::from_iter(
            self.values
                .iter()
                .filter(|column| is_side(column))
                .map(|column| column.index),
        );
        let [first, _, ..] = sides[..] else { return };
        let size = |cell| number::printed(Figure::of(cell)?.number);
        let is_far = |index: usize| {
            let mut ratios = grid
                .rows()
                .take(SAMPLE)
                .filter_map(|row| Some(size(row[index])? / size(row[first])?));
            ratios.any(|ratio| !(0.2..5.0).contains(&ratio))
        };
        for column in self
            .values
            .extract_if(.., |column| !is_side(column) && is_far(column.index))
        {
            self.notes.push(format!(
                "The table's column `{}` names no side, and was left out.",
                excerpt(grid.header[column.index])
            ));
        }
    }

    /// A ratio, a difference or a change of two earlier columns, under whatever heading.
    fn follows_from_others(&self, grid: &Grid, index: usize) -> bool {
        let parse = |cell| {
            Figure::of(cell).and_then(|figure| {
                Some((
                    number::printed(figure.number.trim_start_matches(['+', '-', '−']))?,
                    number::step(figure.number),
                ))
            })
        };
        let formulas: [fn(f64, f64) -> f64; 5] = [
            |a, b| a / b,
            |a, b| a - b,
            |a, b| a / b - 1.0,
            |a, b| 100.0 * a / b,
            |a, b| 100.0 * (a / b - 1.0),
        ];
        let fits = |a: usize, b: usize, formula: fn(f64, f64) -> f64| {
            grid.rows()
                .take(SAMPLE)
                .all(|row| match [a, b, index].map(|at| parse(row[at])) {
                    [Some((a, _)), Some((b, _)), Some((found, step))] => {
                        (formula(a, b).abs() - found).abs() <= 0.6 * step && found >= 5.0 * step
                    }
                    _ => false,
                })
        };
        let columns = || self.values.iter().take(4).map(|column| column.index);
        columns().any(|a| {
            columns().any(|b| a != b && formulas.iter().any(|formula| fits(a, b, *formula)))
        })
    }

    /// Takes the counters off the headings, and drops the averages beside them.
    fn pool_repeats(&mut self) -> bool {
        let runs = Vec::from_iter(
            self.values
                .iter()
                .map(|column| &column.caption.name)
                .filter(|name| !label::is_summary(name)),
        );
        let are_bare = self.values.len() > 2
            && runs
                .iter()
                .zip(1..)
                .all(|(name, count)| name.parse() == Ok(count));
        let mut found = false;
        for ValueColumn { caption, .. } in &mut self.values {
            let is_bare = are_bare && !label::is_summary(&caption.name);
            if let Some(rest) = is_bare
                .then(String::new)
                .or_else(|| label::without_counter(&caption.name))
            {
                (caption.name, found) = (rest, true);
            }
        }
        if found {
            self.values
                .retain(|column| !label::is_summary(&column.caption.name));
        }
        found
    }

    /// `read before` is the metric `read` of the side `before`, if `read after` is there too.
    fn split_sides(&mut self) {
        let names = Vec::from_iter(self.values.iter().map(|column| column.caption.name.clone()));
        let is_shared = |word: &str| {
            names
                .iter()
                .all(|name| label::words(name).any(|own| own == word))
        };
        let by_metric = names.iter().map(|name| {
            label::divide(name, |word| {
                !(is_shared(word) && (among(METRICS, word) || label::is_summary(word)))
            })
        });
        let parts =
            label::crossed(names.iter().map(String::as_str)).unwrap_or_else(|| by_metric.collect());
        for (column, (side, metric)) in self.values.iter_mut().zip(parts) {
            let whole = std::mem::replace(&mut column.caption.name, metric);
            column.side = if column.caption.name.is_empty() {
                whole
            } else {
                side
            };
        }
    }
}

/// Whether this column of names tells each row's side.
fn names_sides(grid: &Grid, index: usize) -> bool {
    let cells = grid
        .column(index)
        .take(SAMPLE)
        .filter(|cell| !label::is_derived(cell) && !label::is_summary(cell));
    let names = Vec::from_iter(
        cells
            .map(|cell| Caption::of(cell).name)
            .map(|name| label::without_counter(&name).unwrap_or(name)),
    );
    let signs = names.iter().filter(|name| label::has_side(name)).count();
    label::names_sides(grid.header[index])
        || (2 * signs >= names.len() && names.iter().any(|name| label::side(name).is_some()))
}
