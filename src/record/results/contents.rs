//! From a results file's text to its data. No I/O.

use std::collections::HashMap;

use super::record::{Header, Outline, Record, Round, VERSION};
use crate::error::{Error, Result};
use crate::record::date::{Date, Order};
use crate::record::profile::Profiled;
use crate::record::{Dataset, Origin, Sample, Taken, Trail, Variant, Work};

/// All that a results file says so far.
#[derive(Debug, Clone)]
pub struct Contents {
    pub header: Header,
    pub data: Dataset,
    pub rounds: u32,
    /// The batches that are done in the round after those, and their samples.
    pub batches: usize,
    pending: Vec<Sample>,
    /// The same for their signs of work, by variant and workload.
    pending_work: Vec<(u32, String, Work)>,
    pending_profiles: Vec<Profiled>,
    /// The round that each workload ends at, once known.
    pub goals: HashMap<String, u32>,
    /// Time spent on all that.
    pub seconds: f64,
    pub done: bool,
}

pub fn is_results(text: &str) -> bool {
    text.trim_start()
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with("\"spectax\""))
}

/// The experiment before its first round.
impl From<&Outline> for Dataset {
    fn from(outline: &Outline) -> Self {
        let variant = |levels| Variant {
            levels,
            ..Variant::default()
        };
        Self {
            design: outline.design,
            factors: outline.factors.clone(),
            variants: outline.variants.iter().cloned().map(variant).collect(),
            trail: (outline.search.clone()).map(|it| Trail::new(*it, outline.variants.len())),
            ..Self::default()
        }
    }
}

impl Contents {
    pub fn new(header: Header) -> Self {
        let started = Date::read(&header.started, Order::Year);
        Self {
            data: Dataset {
                dates: started.map(|date| [date; 2]),
                ..Dataset::from(&header.experiment)
            },
            header,
            rounds: 0,
            batches: 0,
            pending: Vec::new(),
            pending_work: Vec::new(),
            pending_profiles: Vec::new(),
            goals: HashMap::new(),
            seconds: 0.0,
            done: false,
        }
    }

    /// A torn last line is dropped. Damage elsewhere is an error that starts with its line number.
    pub fn parse(text: &str) -> Result<Self> {
        let mut contents: Option<Self> = None;
        for (index, line) in text.split_inclusive('\n').enumerate() {
            if line.trim().is_empty() {
                continue;
            }
            let read = match (serde_json::from_str(line), &mut contents) {
                (Ok(Record::Header(header)), None) if (1..=VERSION).contains(&header.version) => {
                    contents = Some(Self::new(header));
                    Ok(())
                }
                (_, None) => Err(bad_header(line)),
                (Ok(record), Some(contents)) => contents.add(&record),
                (Err(_), _) if !line.ends_with('\n') => break,
                (Err(cause), _) => Err(damaged(&cause.to_string().replace(" at line 1 ", " at "))),
            };
            read.map_err(|error| error.at(format_args!("line {}", index + 1)))?;
        }
        contents.ok_or_else(|| Error::usage("the results file is empty"))
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        match record {
            Record::Header(_) => return Err(damaged("a second header")),
            Record::Host { variant, state } => {
                self.variant(*variant)?.host = Some((**state).clone())
            }
            Record::Row(row) => {
                if !self.data.rows.insert(row.clone()) {
                    return Err(damaged("a row is declared twice"));
                }
            }
            Record::State {
                variant,
                workload,
                state,
            } => {
                self.variant(*variant)?
                    .states
                    .insert(workload.clone(), state.clone());
            }
            Record::Warning(warning) => self.data.warnings.push(warning.clone()),
            Record::Undo { .. } => {}
            Record::Batch(part) => {
                self.take(part)?;
                self.batches += 1;
            }
            Record::Round(round) => {
                self.take(round)?;
                self.data.samples.append(&mut self.pending);
                self.data.profiles.append(&mut self.pending_profiles);
                for (variant, workload, work) in std::mem::take(&mut self.pending_work) {
                    self.variant(variant)?
                        .work
                        .entry(workload)
                        .or_default()
                        .push(work);
                }
                (self.rounds, self.batches) = (self.rounds + 1, 0);
                if let Some(step) = self.step() {
                    step.rounds.end += 1;
                }
            }
            Record::Goal { workload, rounds } => {
                self.goals.insert(workload.clone(), *rounds);
            }
            Record::Subset(subset) => {
                self.trail()?.points.push(subset.point);
                self.data.variants.push(Variant {
                    levels: subset.levels.clone(),
                    ..Variant::default()
                });
            }
            Record::Step(step) => {
                let (step, rounds) = (step.clone(), self.rounds..self.rounds);
                self.trail()?.steps.push(Taken {
                    step,
                    rounds,
                    seconds: 0.0,
                });
                self.abandon_round();
            }
            Record::Skip(skip) => self.trail()?.skipped.push(skip.clone()),
            Record::Done { reason } => {
                self.done = true;
                if let Some(trail) = &mut self.data.trail {
                    trail.ending = Some(reason.clone());
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, part: &Round) -> Result<()> {
        if part.number != self.rounds {
            return Err(damaged(&format!(
                "round {} stands where {} should",
                part.number, self.rounds
            )));
        }
        for reading in &part.readings {
            self.variant(reading.variant)?;
            if !(0.0..=1.0).contains(&reading.failed) {
                return Err(damaged("the share that failed is not from 0 to 1"));
            }
            for &(row, value) in &reading.values {
                if row as usize >= self.data.rows.len() {
                    return Err(damaged(&format!("row {row} was never declared")));
                }
                self.pending.push(Sample {
                    row,
                    variant: reading.variant,
                    value,
                    round: Some(part.number),
                    boot: reading.boot,
                    failed: reading.failed,
                    origin: Origin::Invocation(0),
                });
            }
            for profile in &reading.profiles {
                let profile = self.data.stacks.absorb(profile);
                self.pending_profiles.push(Profiled {
                    variant: reading.variant,
                    round: part.number,
                    profile: profile
                        .ok_or_else(|| damaged("a profile's stacks or figures are impossible"))?,
                });
            }
            if let (Some(work), Some((row, _))) = (&reading.work, reading.values.first()) {
                let workload = self.data.rows[*row as usize].workload.clone();
                self.pending_work
                    .push((reading.variant, workload, work.clone()));
            }
        }
        self.seconds += part.seconds;
        if let Some(step) = self.step() {
            step.seconds += part.seconds;
        }
        Ok(())
    }

    fn abandon_round(&mut self) {
        self.batches = 0;
        self.pending.clear();
        self.pending_work.clear();
    }

    fn trail(&mut self) -> Result<&mut Trail> {
        (self.data.trail.as_mut())
            .ok_or_else(|| damaged("a step stands in a run that is no search"))
    }

    /// The one under way.
    fn step(&mut self) -> Option<&mut Taken> {
        self.data.trail.as_mut()?.steps.last_mut()
    }

    fn variant(&mut self, index: u32) -> Result<&mut Variant> {
        self.data
            .variants
            .get_mut(index as usize)
            .ok_or_else(|| damaged(&format!("variant {index} is not in the header")))
    }
}

fn damaged(cause: &str) -> Error {
    Error::usage(format!("damaged results file: {cause}"))
        .hint("the lines before this one are sound: `head` them into a new file to report those")
}

fn bad_header(line: &str) -> Error {
    let header = serde_json::from_str::<serde_json::Value>(line).unwrap_or_default();
    match header["spectax"]["version"].as_u64() {
        Some(version) if version > u64::from(VERSION) => Error::usage(format!(
            "this results file has format version {version}, and this spectax reads up to {VERSION}"
        ))
        .hint("update spectax"),
        _ => Error::usage("no whole header of a spectax results file")
            .hint("give a file that `spectax run` wrote"),
    }
}
