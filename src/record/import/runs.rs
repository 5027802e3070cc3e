//! Collects what the tools' parsers find, and sorts it into sides and kinds of work.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indexmap::{IndexMap, IndexSet};

use super::headings::{self, Part, part_at};
use super::merge::{Loaded, factor, no_result};
use super::prompts::{self, CommandOption};
use super::rows::Rows;
use super::spread::Spread;
use super::text::{self, Landmarks, Section, TextLine, excerpt};
use super::work::{self, Work};
use super::{label, number, sides};
use crate::error::Result;
use crate::host::HostState;
use crate::prose::list;
use crate::record::{Code, Dataset, Origin, Row, Sample, Variant, Warning};

/// Summaries that claim more runs than this in all count as one run each.
const MOST_STAND_INS: usize = 1_000_000;

/// All that runs which are repeats of each other have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Series {
    work: Work,
    /// As a table's column names it. Headings add theirs at the end.
    side: String,
    level: Option<(&'static str, String)>,
}

#[derive(Default)]
pub struct Runs<'a> {
    /// The tool that the user named, if any. Then the text is one run's output, and no paste.
    pub asked: Option<&'a str>,
    text: &'a str,
    origin: Origin,
    invocations: u16,
    prompts: OnceCell<Landmarks<'a>>,
    /// The lines within runs, where what looks like a heading is the tool's own.
    bodies: Vec<Range<usize>>,
    series: IndexSet<Series>,
    /// Each earlier run's line and series.
    runs: Vec<(usize, usize)>,
    current: Series,
    line: usize,
    failed: f32,
    rows: IndexSet<Row>,
    /// Here a sample's `variant` is its run, as is the number beside all that follows.
    samples: Vec<Sample>,
    hosts: IndexMap<Option<(&'static str, String)>, HostState>,
    warnings: Vec<(usize, Warning)>,
    notes: Vec<Warning>,
    /// The cells that are no measurement, by code, cause and metric.
    gaps: Vec<(usize, Code, &'static str, String)>,
}

impl<'a> Runs<'a> {
    pub fn new(text: &'a str, asked: Option<&'a str>) -> Self {
        Self {
            asked,
            text,
            ..Self::default()
        }
    }

    /// Starts a run in which nothing failed.
    pub fn start(&mut self, workload: &str, line: TextLine) {
        self.close();
        self.current.work.name = workload.replace('\0', " ");
        (self.line, self.failed) = (line.number, 0.0);
        if let Some(prompt) = self.prompt() {
            if let Some(machine) = prompts::machine(prompt) {
                self.set(work::MACHINE, machine);
            }
            let wrapped = prompts::command(prompt).map(prompts::wrapped);
            self.set(work::WRAPPER, &wrapped.unwrap_or_default());
        }
    }

    /// The last line above the run on which a command was typed.
    pub fn prompt(&self) -> Option<TextLine<'a>> {
        let text = if self.asked.is_none() { self.text } else { "" };
        let find = || Landmarks::find(text, |line| prompts::command(line).and(Some(line)));
        self.prompts.get_or_init(find).above(self.line)
    }

    /// Adds each run with `add`, which starts it before it looks for its result. A line with one
    /// of the tool's `failures` tells why there is none.
    pub fn each<'t>(
        &mut self,
        sections: impl Iterator<Item = Section<'t>>,
        failures: &[&str],
        add: impl Fn(&Section<'t>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let (failures, mut from) = (Landmarks::with(self.text, failures), 0);
        for section in sections {
            let added = add(&section, self);
            self.bodies.push(section.body());
            match failures.within(from..section.end) {
                Some(failure) => {
                    if added.is_ok() {
                        self.start(section.tool, failure);
                    }
                    self.failure(failure);
                }
                None => added?,
            }
            from = section.end;
        }
        Ok(())
    }

    fn close(&mut self) {
        if self.line > 0 {
            let (series, _) = self.series.insert_full(std::mem::take(&mut self.current));
            self.runs.push((self.line, series));
        }
    }

    /// For a tool that takes many runs in one go: those up to `end_invocation`.
    pub fn begin_invocation(&mut self) {
        self.origin = Origin::Invocation(0);
        self.invocations = self.origin.follow(self.invocations);
    }

    pub fn end_invocation(&mut self) {
        self.origin = Origin::default();
    }

    /// Says, before its values are added, that `failed` of the run's `tried` requests failed.
    pub fn failed(&mut self, failed: f64, tried: f64) {
        let share = if tried > 0.0 { failed / tried } else { 1.0 };
        self.failed = share.clamp(0.0, 1.0) as f32;
    }

    /// The run ended with this message, and without a result.
    pub fn failure(&mut self, message: TextLine) {
        self.set(work::FAILED, "");
        let (name, line) = (&self.current.work.name, message.number);
        let message = format!(
            "A run of {name} failed with `{}` (line {line}).",
            excerpt(message.text)
        );
        self.warn(Code::Errors, &message);
    }

    /// For a tool that compares things itself: the one that this run belongs to.
    pub fn level(&mut self, factor: &'static str, level: &str) {
        self.current.level = Some((factor, level.to_owned()));
    }

    /// For a table that holds several sides.
    pub fn side(&mut self, side: &str) {
        side.clone_into(&mut self.current.side);
        if let Some((name, count)) = label::load(side) {
            self.set(name, count);
        }
    }

    pub fn host(&mut self, host: HostState) {
        self.hosts.entry(self.current.level.clone()).or_insert(host);
    }

    /// Something that defines the run's work.
    pub fn set(&mut self, name: &str, value: &str) {
        self.current.work.set(name, value);
    }

    /// The same, if the output shows it.
    pub fn setting(&mut self, name: &str, value: Option<TextLine>) {
        if let Some(value) = value {
            self.set(name, value.text);
        }
    }

    /// What one of `programs` was called with, if a command line above the run shows it.
    pub fn arguments(&self, programs: &str) -> Option<Vec<&'a str>> {
        prompts::arguments(prompts::command(self.prompt()?)?, programs)
    }

    /// Takes the settings that the output did not show from the command line above it.
    pub fn options(&mut self, programs: &str, options: &[CommandOption]) {
        let Some(arguments) = self.arguments(programs) else {
            return;
        };
        for option in options {
            let (name, value) = (option.0, prompts::value(&arguments, *option));
            if self.current.work.get(name).is_none() && value.contains('$') {
                let message = format!(
                    "The command line takes {name} from `{}`, so the runs may differ in it. Put each run's own command line above it.",
                    excerpt(value)
                );
                self.warn(Code::WorkDiffers, &message);
            }
            self.set(name, value);
        }
    }

    pub fn row(&self, metric: &str, unit: &str) -> Row {
        Row::new("", metric, unit)
    }

    /// A headline metric, which is missed if it is absent.
    pub fn primary(&mut self, metric: &str, unit: &str, value: Option<f64>) {
        match value {
            Some(value) => self.add(self.row(metric, unit).primary(), value),
            None => self.gap(Code::Errors, "the tool printed no number (NaN)", metric),
        }
    }

    pub fn secondary(&mut self, metric: &str, unit: &str, value: Option<f64>) {
        if let Some(value) = value {
            self.add(self.row(metric, unit), value);
        }
    }

    /// A headline time of which the tool printed only a summary.
    pub fn spread(&mut self, metric: &str, spread: &Spread) {
        let values = match self.asked {
            None if self.samples.len() < MOST_STAND_INS => spread.stand_ins(),
            _ => vec![spread.mean],
        };
        if values.len() > 1 {
            self.note("Only a summary of the runs was printed. The samples are stand-ins with its count, mean, deviation and any range.");
        }
        let row = self.row(metric, "s").primary();
        values
            .into_iter()
            .for_each(|value| self.add(row.clone(), value));
    }

    pub fn add(&mut self, row: Row, value: f64) {
        self.sample(row, value);
    }

    /// As `add`, for a caller that may `repeat` it.
    pub fn sample(&mut self, row: Row, value: f64) -> Option<Sample> {
        if value.is_nan() || value.abs() > number::LARGEST {
            self.gap(Code::Errors, "the number is impossible", &row.metric);
            return None;
        }
        // No work done is a failure, even where the tool counted none.
        let idle = value == 0.0 && row.primary && row.unit.is_rate();
        let sample = Sample {
            variant: self.runs.len() as u32,
            row: self.rows.insert_full(row).0 as u32,
            value,
            round: None,
            boot: None,
            failed: if idle { 1.0 } else { self.failed },
            origin: self.origin,
        };
        self.samples.push(sample);
        Some(sample)
    }

    /// A further value of an earlier sample's work, side and row.
    pub fn repeat(&mut self, like: Sample, value: f64) {
        self.samples.push(Sample { value, ..like });
    }

    /// A cell that gives no sample.
    pub fn gap(&mut self, code: Code, cause: &'static str, metric: &str) {
        self.gaps
            .push((self.runs.len(), code, cause, metric.to_owned()));
    }

    pub fn note(&mut self, message: &str) {
        self.warn(Code::Note, message);
    }

    /// A note that is about no single workload.
    pub fn note_on_all(&mut self, message: &str) {
        self.notes.push(Warning::new(Code::Note, message));
    }

    pub fn warn(&mut self, code: Code, message: &str) {
        self.warnings
            .push((self.runs.len(), Warning::new(code, message)));
    }

    /// `None` if no tool's output was found.
    pub fn finish(mut self) -> Result<Option<Loaded>> {
        self.close();
        let has_errors = self
            .warnings
            .iter()
            .any(|(_, warning)| warning.code == Code::Errors);
        if self.samples.is_empty() && self.gaps.is_empty() && !has_errors {
            return Ok(None);
        }
        let parts = self.sort_under_headings()?;
        let mut sides = self.sides()?;
        self.samples = Vec::new();
        let mut warnings = sides.iter().flat_map(|(_, side)| &side.data.warnings);
        if let Some(gap) = warnings.find(|warning| warning.subject.is_some())
            && !self.rows.iter().any(|row| row.primary)
        {
            return Err(no_result(gap));
        }
        for (name, side) in sides.iter_mut().filter(|_| self.asked.is_none()) {
            let is_own = |line| part_at(&parts, line).map_or("", |part| &part.side) == name;
            side.place_on(text::host(self.text, is_own)?);
        }
        let mut all = sides::combine_labelled(sides)?;
        all.data.warnings.append(&mut self.notes);
        Ok(Some(all))
    }

    /// Adds to each run's series the side and the topic that stand above it.
    fn sort_under_headings(&mut self) -> Result<Vec<Part>> {
        let mut lines = Vec::from_iter(self.runs.iter().map(|(line, _)| *line));
        lines.sort_unstable();
        if self.asked.is_some() || lines.len() < 2 {
            return Ok(Vec::new());
        }
        self.bodies.sort_by_key(|body| body.start);
        let parts = headings::parts(self.text, &lines, &self.bodies)?;
        if parts.is_empty() {
            return Ok(parts);
        }
        let part_of = |line| part_at(&parts, line);
        // A topic matters only where it keeps apart what would pass for repeats.
        let untitled = Part::default();
        let (mut topics, mut divided) = (HashMap::new(), HashSet::new());
        for sample in &self.samples {
            let (line, series) = self.runs[sample.variant as usize];
            let part = part_of(line).unwrap_or(&untitled);
            let first = topics
                .entry((&part.side, series, sample.row))
                .or_insert(&part.topic);
            if **first != part.topic && part.topic.is_some() && (first.is_some() || part.is_marked)
            {
                divided.insert(self.series[series].work.name.clone());
            }
        }
        if !divided.is_empty() {
            self.note_on_all("Runs under different headings were kept apart. To compare them, head them `Before:` and `After:`; to pool them, `Run 1:` and `Run 2:`.");
        }
        for (line, index) in &mut self.runs {
            let part = part_of(*line).unwrap_or(&untitled);
            let mut series = self.series[*index].clone();
            let names = [part.side.as_str(), &series.side]
                .into_iter()
                .filter(|name| !name.is_empty());
            series.side = Vec::from_iter(names).join(", ");
            if let Some((name, count)) = label::load(&part.side) {
                series.work.set(name, count);
            }
            if divided.contains(&series.work.name) {
                series
                    .work
                    .set(work::HEADING, part.topic.as_deref().unwrap_or_default());
            }
            *index = self.series.insert_full(series).0;
        }
        Ok(parts)
    }

    fn sides(&self) -> Result<Vec<(String, Loaded)>> {
        let mut sides: IndexMap<&str, SideRuns> = IndexMap::new();
        let mut in_order = self.runs.clone();
        in_order.sort_by_key(|(line, _)| *line);
        for (_, series) in in_order {
            sides.entry(&self.series[series].side).or_default();
        }
        let mut cells = HashMap::new();
        for sample in &self.samples {
            let (line, index) = self.runs[sample.variant as usize];
            let series = &self.series[index];
            let side = sides.entry(&series.side).or_default();
            let (variant, row) = match cells.get(&(index, sample.row)) {
                Some(cell) => *cell,
                None => {
                    let row = Row {
                        workload: series.work.to_string(),
                        ..self.rows[sample.row as usize].clone()
                    };
                    let row = side
                        .rows
                        .add(row)
                        .map_err(|error| error.at(format_args!("line {line}")))?;
                    let variant = side.levels.insert_full(series.level.clone()).0 as u32;
                    *cells.entry((index, sample.row)).or_insert((variant, row))
                }
            };
            side.data.samples.push(Sample {
                variant,
                row,
                ..*sample
            });
        }
        let mut gaps: IndexMap<_, IndexMap<&str, usize>> = IndexMap::new();
        for (run, code, cause, metric) in &self.gaps {
            let (line, series) = self.runs[*run];
            gaps.entry((series, *code, *cause))
                .or_default()
                .entry(metric)
                .or_insert(line);
        }
        let gaps = gaps.into_iter().map(|((series, code, cause), cells)| {
            let subject = format!("{}: {cause}", list(cells.keys(), 6));
            let cells = cells
                .iter()
                .map(|(cell, line)| format!("{cell} (line {line})"));
            let name = &self.series[series].work.name;
            let message = format!("No sample of {name} {}: {cause}.", list(cells, 6));
            (series, Warning::new(code, message).about(subject))
        });
        let warnings = self
            .warnings
            .iter()
            .map(|(run, warning)| (self.runs[*run].1, warning.clone()));
        let mut seen = HashSet::new();
        for (index, warning) in gaps.chain(warnings) {
            let series = &self.series[index];
            if seen.insert((index, warning.message.clone())) {
                let side = sides.entry(&series.side).or_default();
                side.data
                    .warnings
                    .push(warning.of_workload(&series.work.to_string()));
            }
        }
        let finish = |(name, side): (&str, SideRuns)| (name.to_owned(), side.finish(&self.hosts));
        Ok(sides.into_iter().map(finish).collect())
    }
}

#[derive(Default)]
struct SideRuns {
    data: Dataset,
    rows: Rows,
    levels: IndexSet<Option<(&'static str, String)>>,
}

impl SideRuns {
    fn finish(self, hosts: &IndexMap<Option<(&'static str, String)>, HostState>) -> Loaded {
        let mut data = self.data;
        data.rows = self.rows.finish();
        let factors: IndexSet<&str> = self.levels.iter().flatten().map(|level| level.0).collect();
        data.factors.extend(factors.into_iter().map(factor));
        data.variants
            .extend(self.levels.iter().map(|level| Variant {
                levels: level.iter().cloned().collect(),
                host: hosts.get(level).cloned(),
                ..Variant::default()
            }));
        data.into()
    }
}
