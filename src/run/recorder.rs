//! Turns what the agents report into records, and notices a switch that slips.

use std::collections::HashSet;
use std::iter::zip;

use super::saved::RunFiles;
use crate::agent::factor::{self, Kind};
use crate::agent::process::Load;
use crate::agent::protocol::Measured;
use crate::agent::workload::{Outcome, Spec};
use crate::error::{Error, Result};
use crate::host::{HostState, digest};
use crate::plan::Experiment;
use crate::plan::schedule::Batch;
use crate::record::profile::Profile;
use crate::record::results::{Contents, Reading, Record};
use crate::record::{Code, Levels, Proof, Row, Warning, public};

/// Shares of all CPU time past which a run is `noisy`, once it is long enough to tell.
const MOST_STEAL: f64 = 0.05;
const MOST_OTHERS: f64 = 0.25;
const ENOUGH_CPU_SECONDS: f64 = 1.0;

/// The state that a batch was found in.
#[derive(Default)]
pub struct Proven {
    /// The machine or guest that does the work.
    pub host: HostState,
    /// The boot and system factors as read back.
    pub states: Vec<Proof>,
    pub warnings: Vec<Warning>,
}

pub struct Recorder<'a> {
    experiment: &'a Experiment,
    pub files: &'a mut RunFiles,
    /// The variants whose host this process has seen.
    seen: HashSet<usize>,
    side_effects_noted: bool,
    load: Load,
}

impl<'a> Recorder<'a> {
    pub fn new(experiment: &'a Experiment, files: &'a mut RunFiles) -> Self {
        Self {
            experiment,
            files,
            seen: HashSet::new(),
            side_effects_noted: false,
            load: Load::default(),
        }
    }

    pub fn so_far(&self) -> &Contents {
        self.files.so_far()
    }

    /// Keeps the first of the warnings that differ only in their figures.
    pub fn warn_all(&mut self, warnings: impl IntoIterator<Item = Warning>) -> Result<()> {
        for mut warning in warnings {
            warning.levels = warning.levels.map(|levels| self.labels(&levels));
            let repeats = |old: &Warning| warning.repeats(old);
            if !self.so_far().data.warnings.iter().any(repeats) {
                self.files.record(Record::Warning(warning))?;
            }
        }
        Ok(())
    }

    /// As the results file has them, whichever release began it.
    fn labels(&self, levels: &Levels) -> Levels {
        let mut labels = levels.clone();
        for (own, known) in (self.experiment.variants.iter()).zip(&self.so_far().data.variants) {
            for ((factor, level), (_, label)) in own.iter().zip(known.levels.iter()) {
                if levels.get(factor) == Some(level) {
                    labels.set(factor, label);
                }
            }
        }
        labels
    }

    /// The levels that all of `variants` have, and that not all others do.
    pub fn shared_labels(&self, variants: &[usize]) -> Levels {
        let known = &self.so_far().data.variants;
        let of_all = Levels::shared(known.iter().map(|it| &it.levels));
        let shared = Levels::shared(variants.iter().map(|&variant| &known[variant].levels));
        shared.only(|factor| !of_all.0.contains_key(factor))
    }

    pub fn arrived(&mut self, batch: &Batch, proven: &Proven) -> Result<()> {
        self.warn_all(proven.warnings.iter().cloned())?;
        for &variant in &batch.variants {
            if !self.seen.insert(variant) {
                continue;
            }
            let host = proven.host.public();
            match &self.so_far().data.variants[variant].host {
                None => self.files.record(Record::Host {
                    variant: variant as u32,
                    state: Box::new(host),
                })?,
                Some(before) => unchanged(before, &host)?,
            }
        }
        Ok(())
    }

    /// One reading for each of `variants`, which are in the visit's order.
    pub fn measured(
        &mut self,
        spec: &Spec,
        variants: &[usize],
        proven: &Proven,
        measured: Measured,
    ) -> Result<Vec<Reading>> {
        // Others' load is what `observe` is there to see.
        if !spec.only_watches() {
            self.load.add(measured.load);
        }
        let reading = |(variant, outcome): (&usize, Outcome)| {
            let state = Proof::all(proven.states.iter().chain([&outcome.state]));
            self.holds(*variant, &spec.name, state)?;
            for warning in outcome.warnings {
                self.warn_all([warning.of_workload(&spec.name)])?;
            }
            let mut values = Vec::new();
            for (row, value) in outcome.values {
                // A companion is there to be looked at, not to fail a build.
                let primary = row.primary
                    && (row.control || !self.experiment.companions.contains(&spec.name));
                values.push((self.row(Row { primary, ..row })?, value));
            }
            let stacks = &self.so_far().data.stacks;
            let named = |own| Profile {
                workload: spec.name.clone(),
                ..stacks.abridge(own)
            };
            Ok(Reading {
                profiles: outcome.profiles.into_iter().map(named).collect(),
                variant: *variant as u32,
                boot: proven.host.boot,
                failed: outcome.failed,
                values,
                work: outcome.work,
            })
        };
        zip(variants, measured.outcomes).map(reading).collect()
    }

    fn row(&mut self, row: Row) -> Result<u32> {
        let rows = &self.so_far().data.rows;
        let index = rows.get_index_of(&row).unwrap_or(rows.len());
        if index == rows.len() {
            self.files.record(Record::Row(row))?;
        }
        Ok(index as u32)
    }

    fn holds(&mut self, variant: usize, workload: &str, state: Proof) -> Result<()> {
        let known = &self.so_far().data.variants[variant];
        // A level may be a path or an address, which the results file knows by its label only.
        let levels = zip(
            self.experiment.variants[variant].iter(),
            known.levels.iter(),
        );
        let state = levels.fold(state, |state, ((_, level), (_, label))| {
            let state = state.0.replace(level.trim(), label.trim());
            // A digest would confirm a guess at a password.
            Proof(match label != level && label.contains(public::SECRET) {
                true => state.replace(&format!("{:08x}", digest(level)), label),
                false => state,
            })
        });
        match known.states.get(workload) {
            None if state.0.is_empty() => Ok(()),
            None => self.files.record(Record::State { variant: variant as u32, workload: workload.to_owned(), state }),
            Some(first) if *first == state => Ok(()),
            Some(first) => Err(Error::failed(format!("the switch to {} did not hold: it first read back as\n  {first}\nand now as\n  {state}", known.levels))
                .hint("find what else changes this machine; this round was not recorded")),
        }
    }

    /// Once every variant has been booted.
    pub fn note_side_effects(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.side_effects_noted, true) {
            return Ok(());
        }
        let booted = |kind| matches!(kind, Kind::Boot(_) | Kind::System(_));
        let mut boots = Vec::new();
        for (levels, variant) in zip(&self.experiment.variants, &self.so_far().data.variants) {
            let levels = self.experiment.levels_of(levels, booted);
            if let (Some(host), 1..) = (&variant.host, levels.iter().count()) {
                boots.push((levels, host));
            }
        }
        let boots = Vec::from_iter(boots.iter().map(|(levels, host)| (levels, *host)));
        self.warn_all(factor::boot::warnings(&boots))
    }

    pub fn note_noise(&mut self) -> Result<()> {
        let total = self.load.total;
        let causes = [
            (self.load.steal, MOST_STEAL, "The hypervisor took"),
            (self.load.others, MOST_OTHERS, "Other processes used"),
        ];
        let high = causes
            .into_iter()
            .filter(|(seconds, most, _)| total >= ENOUGH_CPU_SECONDS && seconds / total > *most);
        self.warn_all(high.map(|(seconds, _, who)| {
            let share = 100.0 * seconds / total;
            Warning::new(Code::Noisy, format!("{who} {share:.0}% of the CPU time during the run. The shuffled order keeps that from passing for a cost, but it widens the intervals.")).about(who)
        }))
    }
}

/// Rounds from before and after a kernel update are not one experiment.
fn unchanged(before: &HostState, now: &HostState) -> Result<()> {
    let changes = crate::prose::join(before.differences(now), "; ");
    if changes.is_empty() {
        return Ok(());
    }
    let message = format!("the target has changed since this run began: {changes}");
    Err(Error::failed(message).hint(
        "put it back as it was, or start a new run; `spectax report` shows the rounds so far",
    ))
}
