//! The settings that define a run's work. Different work is never pooled, and gets no verdict.
//!
//! Which settings matter shows only once all files are read. Until `settle`, a row's workload is
//! therefore a `Work` in writing, with all its settings.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use indexmap::{IndexMap, IndexSet};

use super::rows::Rows;
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::{Dataset, MOST_FAILED, Row, SIDE, Sample, Warning};

/// No text that is imported holds it.
const SEPARATOR: char = '\0';

/// Where a run was found. They keep runs apart as settings do, and may differ between sides.
pub const JOB: &str = "job";
pub const HEADING: &str = "heading";
pub const FOLDER: &str = "folder";
pub const FILE: &str = "file";
pub const MACHINE: &str = "machine";
pub const WRAPPER: &str = "wrapper";
const PLACES: [&str; 6] = [JOB, HEADING, FOLDER, FILE, MACHINE, WRAPPER];
/// Set for a run that ended without a result.
pub const FAILED: &str = "failed";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Work {
    pub name: String,
    settings: Vec<(String, String)>,
}

impl Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        (self.settings.iter())
            .try_for_each(|(name, value)| write!(f, "{SEPARATOR}{name}{SEPARATOR}{value}"))
    }
}

impl Work {
    pub fn parse(workload: &str) -> Self {
        let mut parts = workload.split(SEPARATOR).map(str::to_owned);
        Self {
            name: parts.next().unwrap_or_default(),
            settings: std::iter::from_fn(|| parts.next().zip(parts.next())).collect(),
        }
    }

    /// The first word on a setting counts.
    pub fn set(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            let value = value.replace(SEPARATOR, " ");
            self.settings.push((name.to_owned(), value));
        }
    }

    /// `None` if it is not known, as in a paste that was trimmed.
    pub fn get(&self, name: &str) -> Option<&str> {
        let setting = self.settings.iter().find(|(known, _)| known == name);
        setting.map(|(_, value)| value.as_str())
    }

    /// Its settings, each under a name such as `wrk connections`.
    pub fn definition(&self) -> impl Iterator<Item = (String, String)> {
        let own = self
            .settings
            .iter()
            .filter(|(name, _)| !PLACES.contains(&name.as_str()));
        own.map(|(name, value)| (format!("{} {name}", self.name), value.clone()))
    }

    /// `wrk (connections=100)`
    fn titled(&self, settings: &[String]) -> String {
        let shown = |name: &String| match self.get(name)? {
            place if PLACES.contains(&name.as_str()) => {
                Some(place.to_owned()).filter(|place| !place.is_empty())
            }
            value => Some(format!("{name}={value}")),
        };
        match Vec::from_iter(settings.iter().filter_map(shown)).join(", ") {
            none if none.is_empty() => self.name.clone(),
            shown => format!("{} ({shown})", self.name),
        }
    }

    /// Whether this run, which failed before it could say all, may have been one of `other`.
    fn may_be(&self, other: &Self) -> bool {
        let kind = other.name.strip_prefix(&self.name);
        let fits = |(name, value): &(String, String)| {
            name == FILE || other.get(name).is_none_or(|own| own == value)
        };
        kind.is_some_and(|kind| kind.is_empty() || kind.starts_with('-'))
            && self.settings.iter().all(fits)
    }
}

/// Notes that all of `data` was found in this place.
pub fn place(data: &mut Dataset, kind: &str, name: &str) {
    let placed = |workload: &str| {
        let mut work = Work::parse(workload);
        match work.settings.iter_mut().find(|(known, _)| known == kind) {
            Some((_, inner)) => *inner = format!("{name}/{inner}"),
            None => work.set(kind, name),
        }
        work.to_string()
    };
    let row = |row: &Row| Row {
        workload: placed(&row.workload),
        ..row.clone()
    };
    data.rows = data.rows.iter().map(row).collect();
    for warning in &mut data.warnings {
        warning.workload = warning.workload.as_deref().map(placed);
    }
}

/// Gives each kind of work its own rows and their last names, and marks sides that differ in it.
pub fn settle(data: &mut Dataset) -> Result<()> {
    let of_warnings = data
        .warnings
        .iter()
        .filter_map(|warning| warning.workload.as_ref());
    let mut workloads = data.rows.iter().map(|row| &row.workload).chain(of_warnings);
    if !workloads.any(|workload| workload.contains(SEPARATOR)) {
        return Ok(());
    }
    let works = Vec::from_iter(data.rows.iter().map(|row| Work::parse(&row.workload)));
    let cells = IndexSet::<_>::from_iter(data.samples.iter().map(|s| (s.variant, s.row)));
    let mut by_name: IndexMap<&str, IndexSet<(u32, &Work)>> = IndexMap::new();
    for &(variant, row) in &cells {
        let work = &works[row as usize];
        by_name
            .entry(&work.name)
            .or_default()
            .insert((variant, work));
    }
    let varied = by_name.iter().map(|(name, runs)| (*name, varied(runs)));
    let varied: HashMap<&str, Vec<String>> = varied.collect();
    let title =
        |work: &Work| work.titled(varied.get(work.name.as_str()).map_or(&[], Vec::as_slice));

    mark_failures(data, &works);
    for workload in data.warnings.iter_mut().filter_map(|w| w.workload.as_mut()) {
        *workload = title(&Work::parse(workload));
    }
    let runs = by_name.values().flatten();
    let differences = differences(
        data,
        runs.map(|&(variant, work)| (title(work), variant, work)),
    );
    data.warnings.extend(differences);
    let mut rows = Rows::default();
    let settled = (data.rows.iter().zip(&works)).map(|(row, work)| {
        rows.add(Row {
            workload: title(work),
            ..row.clone()
        })
    });
    let side = |row| {
        let (variant, _) = cells.iter().find(|cell| cell.1 as usize == row)?;
        data.variants[*variant as usize].levels.get(SIDE)
    };
    let placed = |(row, added): (usize, Result<u32>)| {
        added.map_err(|error| side(row).into_iter().fold(error, Error::at))
    };
    let settled = settled
        .enumerate()
        .map(placed)
        .collect::<Result<Vec<u32>>>()?;
    for sample in &mut data.samples {
        sample.row = settled[sample.row as usize];
    }
    data.rows = rows.finish();
    Ok(())
}

/// As few settings as it takes to tell apart the work within each variant.
fn varied(runs: &IndexSet<(u32, &Work)>) -> Vec<String> {
    let mut values: IndexMap<&str, Vec<(u32, &Work, &str)>> = IndexMap::new();
    for &(variant, work) in runs {
        for (name, value) in &work.settings {
            values.entry(name).or_default().push((variant, work, value));
        }
    }
    values.sort_by_cached_key(|name, _| PLACES.iter().position(|place| place == name));
    let mut varied: Vec<String> = Vec::new();
    for (name, values) in values {
        let mut seen = HashMap::new();
        let differs = |(variant, work, value): (u32, &Work, &'_ str)| {
            let first = seen.entry((variant, work.titled(&varied)));
            *first.or_insert_with(|| value.to_owned()) != value
        };
        if values.into_iter().any(differs) {
            varied.push(name.to_owned());
        }
    }
    varied
}

fn differences<'a>(
    data: &Dataset,
    runs: impl Iterator<Item = (String, u32, &'a Work)>,
) -> Vec<Warning> {
    let levels = |variant: u32| &data.variants[variant as usize].levels;
    let side = |variant| {
        levels(variant)
            .get(SIDE)
            .map_or_else(|| levels(variant).to_string(), str::to_owned)
    };
    let mut first = HashMap::new();
    let mut found: IndexMap<(String, u32), IndexSet<String>> = IndexMap::new();
    for (title, variant, work) in runs {
        for (name, value) in work
            .settings
            .iter()
            .filter(|(name, _)| !PLACES.contains(&name.as_str()))
        {
            let (baseline, was) = *first
                .entry((title.clone(), name))
                .or_insert((variant, value));
            if was != value {
                let (before, after) = (side(baseline), side(variant));
                let difference = format!("{name} (`{was}` in {before}, `{value}` in {after})");
                found
                    .entry((title.clone(), variant))
                    .or_default()
                    .insert(difference);
            }
        }
    }
    let warning = |((title, variant), differences): ((String, u32), IndexSet<String>)| {
        Warning::of_settings(&list(differences, 6))
            .of_workload(&title)
            .of_levels(levels(variant).clone())
    };
    found.into_iter().map(warning).collect()
}

/// The runs that survived beside a failed one are no fair sample, so it counts among them.
fn mark_failures(data: &mut Dataset, works: &[Work]) {
    let sound = data
        .samples
        .iter()
        .filter(|sample| sample.failed <= MOST_FAILED);
    let sound = IndexSet::<_>::from_iter(sound.map(|sample| (sample.variant, sample.row)));
    let mut by_name: HashMap<&str, Vec<(u32, u32)>> = HashMap::new();
    let stem = |name: &'_ str| name.split('-').next().unwrap_or_default().len();
    for (variant, row) in sound {
        let name = &works[row as usize].name;
        by_name
            .entry(&name[..stem(name)])
            .or_default()
            .push((variant, row));
    }
    for warning in &data.warnings {
        let workload = warning.workload.as_deref().unwrap_or_default();
        let failed = Work::parse(workload);
        let cells = by_name
            .get(&failed.name[..stem(&failed.name)])
            .filter(|_| failed.get(FAILED).is_some());
        let mut marked = HashSet::new();
        for &(variant, row) in cells.into_iter().flatten() {
            let work = &works[row as usize];
            // Rows that differ only in their file are about to become one.
            let settled = (
                variant,
                &work.name,
                &data.rows[row as usize].metric,
                Vec::from_iter(work.settings.iter().filter(|(name, _)| name != FILE)),
            );
            if failed.may_be(work)
                && warning.touches(workload, &data.variants[variant as usize].levels)
                && marked.insert(settled)
            {
                data.samples.push(Sample::failure(row, variant));
            }
        }
    }
}
