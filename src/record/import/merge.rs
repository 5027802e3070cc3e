//! Several files as repeats of one experiment.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::text::excerpt;
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::results::Contents;
use crate::record::{
    Code, Dataset, Design, FactorInfo, Levels, LevelsKey, OTHER_WORK, Row, Sample, Variant, Warning,
};

/// What a file, or several, gave.
#[derive(Debug, Default)]
pub struct Loaded {
    pub data: Dataset,
    /// Each setting of a tool that bears on its results, with every value it had.
    pub settings: IndexMap<String, IndexSet<String>>,
}

impl From<Dataset> for Loaded {
    fn from(data: Dataset) -> Self {
        Self {
            data,
            ..Self::default()
        }
    }
}

impl From<Contents> for Loaded {
    fn from(contents: Contents) -> Self {
        let (settings, Contents { header, data, .. }) = (contents.settings(), contents);
        let linkage = ("spectax's linkage".to_owned(), header.linkage);
        let settings = settings.into_iter().chain([linkage]);
        let settings = settings.map(|(name, value)| (name, IndexSet::from([value])));
        Self {
            data,
            settings: settings.collect(),
        }
    }
}

impl Loaded {
    pub fn finish(self) -> Dataset {
        let mut data = self.data;
        for (name, values) in self.settings.iter().filter(|(_, values)| values.len() > 1) {
            let message = format!("{OTHER_WORK}: {name} was {}.", list(values, 6));
            data.warnings.push(match name.rsplit_once(' ') {
                // No user means to compare these: they change the ruler, and not what it measures.
                Some((workload, "method" | "client")) => {
                    let remedy = "Figures taken in different ways do not compare. Measure again, \
                        with the same `method` and `client` options each time.";
                    Warning::new(Code::WorkDiffers, format!("{message} {remedy}"))
                        .of_workload(workload)
                }
                _ => Warning::new(Code::Note, message),
            });
        }
        let mut seen = HashSet::new();
        data.warnings
            .retain(|warning| seen.insert(format!("{warning:?}")));
        for variant in &mut data.variants {
            let level = |name: &String| (name.clone(), variant.levels.get(name).map(str::to_owned));
            variant.levels = Levels(
                data.factors
                    .iter()
                    .map(|factor| level(&factor.name))
                    .collect(),
            );
        }
        data
    }
}

pub fn factor(name: &str) -> FactorInfo {
    FactorInfo {
        name: name.to_owned(),
        ..FactorInfo::default()
    }
}

/// Numbers the rounds from `first` up, in their order and with no gaps. Returns the next number.
pub fn renumber(samples: &mut [Sample], first: u32) -> u32 {
    let mut rounds: Vec<u32> = samples.iter().filter_map(|sample| sample.round).collect();
    rounds.sort_unstable();
    rounds.dedup();
    for round in samples
        .iter_mut()
        .filter_map(|sample| sample.round.as_mut())
    {
        *round = first + rounds.partition_point(|known| known < round) as u32;
    }
    first + rounds.len() as u32
}

/// Rows by workload and metric, each with one unit and one direction.
#[derive(Default)]
pub struct Rows(IndexMap<(String, String), Row>);

impl Rows {
    pub fn add(&mut self, row: Row) -> Result<u32> {
        let entry = self.0.entry((row.workload.clone(), row.metric.clone()));
        let index = entry.index();
        let known = entry.or_insert_with(|| row.clone());
        let name = || excerpt(&format!("{} {}", row.workload, row.metric));
        if known.unit != row.unit {
            let (here, before) = (excerpt(row.unit.as_str()), excerpt(known.unit.as_str()));
            let message = format!(
                "mixed units: `{}` is in `{here}` here, and was in `{before}` before",
                name()
            );
            return Err(Error::usage(message)
                .hint("give it one unit, or give the two their own `metric` names"));
        }
        if known.better != row.better {
            let message = format!(
                "`{}` is better higher in one place and lower in another",
                name()
            );
            return Err(Error::usage(message).hint("give it the same `better` everywhere"));
        }
        known.primary |= row.primary;
        known.control |= row.control;
        Ok(index as u32)
    }

    pub fn finish(self) -> IndexSet<Row> {
        self.0.into_values().collect()
    }
}

#[derive(Default)]
pub struct Merged {
    source: Loaded,
    rows: Rows,
    variants: HashMap<LevelsKey, u32>,
    rounds: u32,
    origins: u16,
}

impl Merged {
    pub fn add(&mut self, Loaded { mut data, settings }: Loaded) -> Result<()> {
        let all = &mut self.source.data;
        let alike = all.variants.is_empty() || all.design == data.design;
        all.design = if alike { data.design } else { Design::Matrix };
        for factor in data.factors {
            if all.factors.iter().all(|known| known.name != factor.name) {
                all.factors.push(factor);
            }
        }
        all.warnings.append(&mut data.warnings);
        for (name, values) in settings {
            self.source.settings.entry(name).or_default().extend(values);
        }

        let rows = data.rows.into_iter().map(|row| self.rows.add(row));
        let rows = rows.collect::<Result<Vec<u32>>>()?;
        let variants: Vec<u32> = data
            .variants
            .into_iter()
            .map(|variant| self.variant(variant))
            .collect();
        let earlier = self.origins;
        for sample in &mut data.samples {
            self.origins = self.origins.max(sample.origin.follow(earlier));
            sample.row = rows[sample.row as usize];
            sample.variant = variants[sample.variant as usize];
        }
        // Rounds of different files did not share their moment, so they must not pair.
        self.rounds = renumber(&mut data.samples, self.rounds);
        match &mut self.source.data.samples {
            none if none.is_empty() => *none = data.samples,
            samples => samples.append(&mut data.samples),
        }
        Ok(())
    }

    fn variant(&mut self, new: Variant) -> u32 {
        let all = &mut self.source.data;
        let next = all.variants.len() as u32;
        let index = *self.variants.entry(new.levels.key()).or_insert(next);
        let Some(known) = all.variants.get_mut(index as usize) else {
            all.variants.push(new);
            return index;
        };
        if let (Some(first), Some(host)) = (&known.host, &new.host) {
            let differences = first.differences(host);
            if !differences.is_empty() {
                let message = format!(
                    "Files that were pooled as repeats differ in {}. `spectax compare` keeps them apart.",
                    list(differences, 6)
                );
                all.warnings
                    .push(Warning::new(Code::HostDiffers, message).of_levels(new.levels));
            }
        }
        known.host = known.host.take().or(new.host);
        for (workload, work) in new.work {
            known.work.entry(workload).or_default().extend(work);
        }
        for (workload, state) in new.states {
            // Variants are alike only if they were alike in every file.
            let states = known
                .states
                .entry(workload)
                .or_insert_with(|| state.clone());
            if *states != state {
                states.0 += &format!("; {state}");
            }
        }
        index
    }

    pub fn finish(mut self) -> Loaded {
        self.source.data.rows = self.rows.finish();
        self.source
    }
}
