//! Collects what the tools' parsers find.

use indexmap::{IndexMap, IndexSet};

use super::merge::Loaded;
use super::text::TextLine;
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::prose::list;
use crate::record::{Code, Origin, Row, Sample, Variant, Warning};

#[derive(Default)]
pub struct Runs<'a> {
    /// The tool that the user named, if any.
    pub asked: Option<&'a str>,
    origin: Origin,
    invocations: u16,
    source: Loaded,
    levels: IndexSet<Option<(&'static str, String)>>,
    level: Option<(&'static str, String)>,
    workload: String,
    line: usize,
    failed: f32,
    /// By code, cause and workload, the cells that are no measurement, each with its line.
    gaps: IndexMap<(Code, &'static str, String), IndexMap<String, usize>>,
}

impl<'a> Runs<'a> {
    pub fn new(asked: Option<&'a str>) -> Self {
        Self {
            asked,
            ..Self::default()
        }
    }

    /// Starts a run in which nothing failed.
    pub fn start(&mut self, workload: &str, line: TextLine) {
        workload.clone_into(&mut self.workload);
        (self.line, self.failed, self.level) = (line.number, 0.0, None);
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

    /// For a file that holds several sides: the one that this run belongs to.
    pub fn level(&mut self, factor: &'static str, level: &str) {
        self.level = Some((factor, level.to_owned()));
    }

    pub fn host(&mut self, host: HostState) {
        let variant = self.variant();
        self.source.data.variants[variant].host.get_or_insert(host);
    }

    /// Something that must match for two runs to be comparable.
    pub fn setting(&mut self, name: &str, value: Option<TextLine>) {
        if let Some(value) = value {
            let name = format!("{}'s {name}", self.workload);
            let values = self.source.settings.entry(name).or_default();
            values.insert(value.text.to_owned());
        }
    }

    pub fn row(&self, metric: &str, unit: &str) -> Row {
        Row::new(&self.workload, metric, unit)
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

    pub fn add(&mut self, row: Row, value: f64) {
        // No work done is a failure, even where the tool counted none.
        let idle = value == 0.0 && row.primary && row.unit.is_rate();
        let sample = Sample {
            variant: self.variant() as u32,
            row: self.source.data.row(row),
            value,
            round: None,
            boot: None,
            failed: if idle { 1.0 } else { self.failed },
            origin: self.origin,
        };
        self.source.data.samples.push(sample);
    }

    /// A cell that gives no sample.
    pub fn gap(&mut self, code: Code, cause: &'static str, metric: &str) {
        let cells = self
            .gaps
            .entry((code, cause, self.workload.clone()))
            .or_default();
        cells.entry(metric.to_owned()).or_insert(self.line);
    }

    pub fn note(&mut self, message: &str) {
        let note = Warning::new(Code::Note, message).of_workload(&self.workload);
        self.source.data.warnings.push(note);
    }

    fn variant(&mut self) -> usize {
        let (index, new) = self.levels.insert_full(self.level.clone());
        if new {
            self.source.data.variants.push(Variant {
                levels: self.level.iter().cloned().collect(),
                ..Variant::default()
            });
        }
        index
    }

    /// `None` if no tool's output was found.
    pub fn finish(mut self) -> Result<Option<Loaded>> {
        let data = &mut self.source.data;
        for ((code, cause, workload), cells) in &self.gaps {
            let subject = format!("{}: {cause}", list(cells.keys(), 6));
            let cells = cells
                .iter()
                .map(|(cell, line)| format!("{cell} (line {line})"));
            let message = format!("No sample of {workload} {}: {cause}.", list(cells, 6));
            if !data.rows.iter().any(|row| row.primary) {
                return Err(
                    Error::usage(message.replacen("No", "no", 1).trim_end_matches('.'))
                        .hint("run the benchmark again"),
                );
            }
            data.warnings.push(
                Warning::new(*code, message)
                    .about(subject)
                    .of_workload(workload),
            );
        }
        let factors: IndexSet<&str> = self.levels.iter().flatten().map(|level| level.0).collect();
        data.factors
            .extend(factors.into_iter().map(super::merge::factor));
        Ok((!data.samples.is_empty()).then_some(self.source))
    }
}
