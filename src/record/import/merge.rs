//! Several files as repeats of one experiment.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::rows::Rows;
use super::work;
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::prose::list;
use crate::record::results::Contents;
use crate::record::{
    Code, Dataset, Design, FactorInfo, Levels, LevelsKey, Method, OTHER_WORK, Sample, Variant,
    Warning,
};

/// What a file, or several, gave.
#[derive(Debug, Default)]
pub struct Loaded {
    pub data: Dataset,
    /// Each setting of a results file that bears on its results, with every value it had.
    pub settings: IndexMap<String, IndexSet<String>>,
    /// A paste showed its machine, and not which boot that was.
    unknown_boot: bool,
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
            unknown_boot: false,
        }
    }
}

impl Loaded {
    /// Takes `host` for the machine of each variant that does not name its own.
    pub fn place_on(&mut self, host: Option<HostState>) {
        for variant in self.data.variants.iter_mut().filter(|v| v.host.is_none()) {
            variant.host.clone_from(&host);
        }
        let Some(host) = host else { return };
        for sample in &mut self.data.samples {
            sample.boot = sample.boot.or(host.boot);
        }
        if host.boot.is_none() {
            self.unknown_boot = true;
        }
    }

    /// Refuses a tool's runs of which every one failed.
    pub fn with_results(self) -> Result<Self> {
        let mut warnings = self.data.warnings.iter();
        match warnings.find(|warning| warning.code == Code::Errors) {
            Some(failure) if self.data.variants.is_empty() => Err(no_result(failure)),
            _ => Ok(self),
        }
    }

    pub fn finish(self) -> Result<Dataset> {
        let Self {
            mut data,
            settings,
            unknown_boot,
        } = self.with_results()?;
        work::settle(&mut data)?;
        let mut hosts = data
            .variants
            .iter()
            .filter_map(|variant| variant.host.as_ref());
        if let Some(first) = hosts.next().filter(|_| unknown_boot)
            && hosts.any(|host| first.differences(host).iter().any(|found| found.boots))
        {
            let message = "Pasted runs count as one boot unless each file also holds the output of `grep -H . /proc/sys/kernel/random/boot_id`.";
            data.warnings.push(Warning::new(Code::Note, message));
        }
        for (name, values) in settings.iter().filter(|(_, values)| values.len() > 1) {
            let message = format!("{OTHER_WORK}: {name} was {}.", list(values, 6));
            data.warnings.push(match name.rsplit_once(' ') {
                _ if name == Method::OF_GUESTS => {
                    let remedy =
                        "A guest that takes turns runs at another speed. Measure both again.";
                    Warning::new(Code::WorkDiffers, format!("{message} {remedy}"))
                }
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
        data.warnings.retain(|warning| {
            // Each file has a figure of its own for noise, and one tells as much as all.
            let is_figure = |it: char| warning.code == Code::Noisy && it.is_numeric();
            let gist = warning.message.replace(is_figure, "");
            let levels = warning.levels.as_ref().map(Levels::key);
            seen.insert((warning.code.name(), warning.workload.clone(), levels, gist))
        });
        for variant in &mut data.variants {
            let level = |name: &String| (name.clone(), variant.levels.get(name).map(str::to_owned));
            variant.levels = Levels(
                data.factors
                    .iter()
                    .map(|factor| level(&factor.name))
                    .collect(),
            );
        }
        Ok(data)
    }
}

/// What would have been a warning beside other results.
pub fn no_result(warning: &Warning) -> Error {
    let mut letters = warning.message.trim_end_matches('.').chars();
    let first = letters.next().unwrap_or_default().to_ascii_lowercase();
    Error::usage(format!("{first}{}", letters.as_str())).hint("run the benchmark again")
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

#[derive(Default)]
pub struct Merged {
    source: Loaded,
    rows: Rows,
    variants: HashMap<LevelsKey, u32>,
    rounds: u32,
    origins: u16,
}

impl Merged {
    pub fn add(
        &mut self,
        Loaded {
            mut data,
            settings,
            unknown_boot,
        }: Loaded,
    ) -> Result<()> {
        self.source.unknown_boot |= unknown_boot;
        let all = &mut self.source.data;
        // A search's steps mean nothing among other files' rounds.
        all.trail = data.trail.filter(|_| all.variants.is_empty());
        let dates = || all.dates.into_iter().chain(data.dates).flatten();
        all.dates = dates().min().zip(dates().max()).map(Into::into);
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
        let rounds = |samples: &[Sample]| {
            let profiled = samples.iter().take_while(|_| !data.profiles.is_empty());
            Vec::from_iter(profiled.filter_map(|sample| sample.round))
        };
        let before = rounds(&data.samples);
        self.rounds = renumber(&mut data.samples, self.rounds);
        let rounds = HashMap::<u32, u32>::from_iter(before.into_iter().zip(rounds(&data.samples)));
        let nodes = self.source.data.stacks.graft(data.stacks);
        for mut own in data.profiles {
            if let Some(round) = rounds.get(&own.round) {
                (own.variant, own.round) = (variants[own.variant as usize], *round);
                (own.profile.samples.iter_mut())
                    .for_each(|(node, _)| *node = nodes[*node as usize]);
                self.source.data.profiles.push(own);
            }
        }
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
