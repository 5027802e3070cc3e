//! Files and folders as repeats, as different work, or as sides.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::content::{Content, recognise};
use super::files::{Files, entries, one_host};
use super::merge::{Loaded, Merged};
use super::work::{self, Work};
use super::{label, nightly, sides};
use crate::error::{Error, Result};
use crate::prose::list;
use crate::record::date::{DAY, Date};
use crate::record::{Code, Dataset, Sample, Warning};

/// How many levels of subfolders are searched.
const DEEPEST: usize = 3;
/// In seconds, with room for a job that starts earlier.
const NIGHT_TO_NIGHT: i64 = DAY * 5 / 6;
const FOLLOW: &str = "`spectax trend` follows results over time";

/// Reads files, and folders of files, as repeats of one experiment.
pub fn load(paths: &[PathBuf]) -> Result<Dataset> {
    let mut data = repeats(paths)?.finish()?;
    let apart = data
        .dates
        .map_or(0, |[first, last]| last.seconds - first.seconds);
    let finding = match data.date() {
        Some(days) if apart >= NIGHT_TO_NIGHT => format!(
            "These results are from {days}, and were pooled as repeats, which hides any shift between them."
        ),
        None if nightly::date_column(&data).is_some() => {
            "Each date was taken for a variant.".to_owned()
        }
        _ => return Ok(data),
    };
    let message = format!("{finding} {FOLLOW}.");
    data.warnings.push(Warning::new(Code::SeveralDays, message));
    Ok(data)
}

/// Reads each file or folder as one level of the factor `side`.
pub fn load_sides(paths: &[PathBuf]) -> Result<Dataset> {
    let sources = paths.iter().map(|path| repeats(std::slice::from_ref(path)));
    let sources = sources.collect::<Result<Vec<_>>>();
    let sources = sources.map_err(|error| only_hosts(paths).unwrap_or(error))?;
    let names = names(paths);
    let data = sides::combine(names.iter().cloned().zip(sources).collect())?.finish()?;
    sides::check_overlap(&data, &names)?;
    Ok(data)
}

/// Two machines' states have no change to estimate, but their differences are an answer.
fn only_hosts(paths: &[PathBuf]) -> Option<Error> {
    let host = |path: &PathBuf| match path
        .is_file()
        .then(|| Files::default().read(path, recognise))?
    {
        Ok(Content::Host(host)) => Some(host),
        _ => None,
    };
    let [before, after] = paths else { return None };
    let differences = match list(host(before)?.differences(&*host(after)?), 20) {
        none if none.is_empty() => "nothing that they show".to_owned(),
        differences => differences,
    };
    let message = format!(
        "the sides hold no benchmark's result, only machines' states, which differ in {differences}"
    );
    Some(Error::usage(message).hint("add a result to each file, to see what that costs"))
}

fn named_file(text: &str) -> Result<Loaded> {
    let content = recognise(text)?;
    if matches!(content, Content::Results(_)) || !nightly::is_history(text) {
        return content.results();
    }
    let Ok(mut pooled) = content.results() else {
        return Err(
            Error::usage("this table has a line for each date, and no sides to compare")
                .hint(FOLLOW),
        );
    };
    let message = format!(
        "The table's dates were pooled as repeats, which hides any shift between them. {FOLLOW}."
    );
    (pooled.data.warnings).push(Warning::new(Code::SeveralDays, message));
    Ok(pooled)
}

fn repeats(paths: &[PathBuf]) -> Result<Loaded> {
    let mut search = FolderSearch::default();
    let named = Vec::from_iter(paths.iter().filter(|path| !path.is_dir()).cloned());
    search.files.check(&named)?;
    let mut found = Vec::new();
    for path in paths {
        let source = match path.is_dir() {
            true => search
                .folder(path, false, 0)?
                .ok_or_else(|| search.nothing_in(path))?,
            false => search.files.read(path, named_file)?,
        };
        found.push((path, source));
    }
    let mut source = gather(found)?;
    for (paths, what) in [
        (
            &search.strays,
            "Left out, since they hold no result that spectax knows",
        ),
        (
            &search.unread,
            "Subfolders are read only where a folder has no results of its own, so not",
        ),
    ] {
        if !paths.is_empty() {
            let note = format!(
                "{what}: {}.",
                list(IndexSet::<&String>::from_iter(paths), 6)
            );
            source.data.warnings.push(Warning::new(Code::Note, note));
        }
    }
    match paths {
        [path] => source
            .with_results()
            .map_err(|error| error.at(path.display())),
        _ => Ok(source),
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

#[derive(Default)]
struct FolderSearch {
    files: Files,
    strays: Vec<String>,
    /// Why the first of them is no result.
    cause: Option<Error>,
    unread: Vec<String>,
}

impl FolderSearch {
    /// `None` if it holds no result. `is_run` if its name counts runs.
    fn folder(&mut self, folder: &Path, is_run: bool, depth: usize) -> Result<Option<Loaded>> {
        let [files, folders] = entries(folder)?;
        self.files.check(&files)?;
        let (mut results, mut tables, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        for file in &files {
            match self.files.read(file, recognise)? {
                Content::Results(source) => results.push((file, source)),
                Content::WideTable(table) => tables.push((file, table)),
                Content::Host(host) => hosts.push((file, *host)),
                Content::Other(cause) => {
                    self.cause.get_or_insert(cause.at(file.display()));
                    self.strays.push(name(file));
                }
            }
        }
        if results.is_empty() && depth < DEEPEST {
            results = self.subfolders(&folders, depth + 1)?;
        } else {
            self.unread
                .extend(folders.iter().map(|folder| name(folder)));
            // Each run's folder may hold the same several measurements.
            let has_several = is_run && results.len() > 1;
            for (file, source) in results.iter_mut().filter(|_| has_several) {
                let kind = name(file).replace(char::is_numeric, "");
                work::place(&mut source.data, work::FILE, &kind);
            }
        }
        if results.is_empty() {
            for (file, table) in tables {
                results.push((file, table.map_err(|error| error.at(file.display()))?));
            }
        } else {
            self.strays
                .extend(tables.iter().map(|(file, _)| name(file)));
        }
        if results.is_empty() {
            self.strays.extend(hosts.iter().map(|(file, _)| name(file)));
            return Ok(None);
        }
        let mut source = gather(results)?;
        source.place_on(one_host(hosts)?);
        Ok(Some(source))
    }

    fn subfolders<'a>(
        &mut self,
        folders: &'a [PathBuf],
        depth: usize,
    ) -> Result<Vec<(&'a PathBuf, Loaded)>> {
        let mut found = Vec::new();
        for folder in folders {
            let is_run = !name(folder).contains(char::is_alphabetic)
                || label::without_counter(&name(folder)).is_some();
            found.extend(
                self.folder(folder, is_run, depth)?
                    .map(|source| (folder, source)),
            );
        }
        let names = Vec::from_iter(found.iter().map(|(folder, _)| name(folder)));
        if !are_counters(&names) && sides_of(&found).is_none() {
            for ((_, source), name) in found.iter_mut().zip(names) {
                let work = label::without_counter(&name.replace(['-', '_'], " "));
                work::place(&mut source.data, work::FOLDER, &work.unwrap_or(name));
            }
        }
        Ok(found)
    }

    fn nothing_in(&self, folder: &Path) -> Error {
        let error = Error::usage(format!("{}: the folder holds no results", folder.display()));
        match &self.cause {
            Some(cause) => cause.clone().at(error.message),
            None => error.hint(format!(
                "give a folder of results, or of up to {DEEPEST} levels of subfolders with them"
            )),
        }
    }
}

/// The side that each name gives, if they are such as `before.txt` and `after.txt`.
fn sides_of(found: &[(&PathBuf, Loaded)]) -> Option<Vec<String>> {
    let side = |(path, source): &(&PathBuf, Loaded)| {
        // Such data says itself what was varied.
        let has_levels = source.data.samples.first()?.round.is_some()
            || source
                .data
                .factors
                .iter()
                .any(|factor| factor.name != "command");
        label::side_in_name(&name(path))
            .filter(|_| !has_levels)
            .map(str::to_owned)
    };
    let sides = found.iter().map(side).collect::<Option<Vec<_>>>()?;
    sides.iter().any(|side| *side != sides[0]).then_some(sides)
}

/// As sides where their names say so, or else as repeats.
fn gather(found: Vec<(&PathBuf, Loaded)>) -> Result<Loaded> {
    let sides = sides_of(&found).unwrap_or_else(|| vec![String::new(); found.len()]);
    let mut pools: IndexMap<String, RepeatPool> = IndexMap::new();
    let may_be_copy = found.len() > 1;
    for ((path, source), side) in found.into_iter().zip(sides) {
        pools
            .entry(side)
            .or_default()
            .add(path, source, may_be_copy)?;
    }
    sides::combine_labelled(Vec::from_iter(
        pools.into_iter().map(|(side, pool)| (side, pool.finish())),
    ))
}

/// `01`, `02` and dates count runs. `1`, `2`, `4`, `8` may be threads.
fn are_counters(names: &[String]) -> bool {
    let is_date = |name: &String| {
        name.matches(char::is_numeric).count() >= 8
            && !name.contains(|c: char| c.is_alphabetic() && !"TZ".contains(c))
    };
    let numbers = names.iter().map(|name| name.parse::<usize>().ok());
    let are_few = |numbers: Vec<usize>| numbers.iter().all(|number| *number <= numbers.len());
    names.iter().all(is_date)
        || numbers.collect::<Option<_>>().is_some_and(are_few)
        || names
            .iter()
            .all(|name| label::without_counter(name).is_some_and(|rest| rest.is_empty()))
}

/// Repeats, of which a copy must not count twice.
#[derive(Default)]
struct RepeatPool {
    merged: Merged,
    seen: HashMap<u64, String>,
    notes: Vec<String>,
}

impl RepeatPool {
    fn add(&mut self, path: &Path, mut source: Loaded, may_be_copy: bool) -> Result<()> {
        let named = || {
            Date::column(&[&Date::in_name(&name(path))?.1])
                .ok()?
                .0
                .pop()
        };
        source.data.dates = (source.data.dates).or_else(|| named().map(|date| [date; 2]));
        let samples = &source.data.samples;
        if may_be_copy
            && !samples.is_empty()
            && let Some(original) = self.seen.insert(fingerprint(&source.data), name(path))
        {
            let same = format!("{} has the same values as {original}", name(path));
            // A coarse clock can give two runs of a tool the same figures, but not two experiments.
            if samples.iter().any(|sample| sample.round.is_some()) {
                self.notes
                    .push(format!("{same}, so it was taken for a copy and left out."));
                return Ok(());
            }
            self.notes.push(format!(
                "{same}. If it is a copy, remove it: it makes the interval too narrow."
            ));
        }
        self.merged
            .add(source)
            .map_err(|error| error.at(path.display()))
    }

    fn finish(self) -> Loaded {
        let mut source = self.merged.finish();
        let notes = self
            .notes
            .into_iter()
            .map(|note| Warning::new(Code::Note, note));
        source.data.warnings.extend(notes);
        source
    }
}

/// The same for a file, its copy and its export, whatever order their samples are in.
fn fingerprint(data: &Dataset) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let hash = |sample: &Sample| {
        let (row, levels) = (
            &data.rows[sample.row as usize],
            &data.variants[sample.variant as usize].levels,
        );
        hasher.hash_one((
            Work::parse(&row.workload).name,
            &row.metric,
            levels.0.as_slice(),
            sample.value.to_bits(),
        ))
    };
    data.samples.iter().map(hash).fold(0, u64::wrapping_add)
}

/// Each path's last part, with as many of its folders as it takes to tell it from the others.
fn names(paths: &[PathBuf]) -> Vec<String> {
    let tail = |path: &Path, depth: usize| {
        let parts: Vec<_> = path.components().collect();
        let tail: PathBuf = parts[parts.len().saturating_sub(depth)..].iter().collect();
        tail.to_string_lossy().into_owned()
    };
    let mut names: Vec<String> = Vec::new();
    for path in paths {
        let distinct = |depth: &usize| {
            let mut others = paths.iter().filter(|other| *other != path);
            others.all(|other| tail(other, *depth) != tail(path, *depth))
        };
        let depth = (1..path.components().count()).find(distinct);
        let mut name = tail(path, depth.unwrap_or(usize::MAX));
        while names.contains(&name) {
            name.push_str(" again");
        }
        names.push(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_get_the_shortest_names_that_differ() {
        let named = |paths: &[&str]| names(&paths.iter().map(PathBuf::from).collect::<Vec<_>>());
        assert_eq!(
            named(&["/x/before/", "./after.txt"]),
            ["before", "after.txt"]
        );
        assert_eq!(named(&["x/a/wrk", "x/b/wrk", "c"]), ["a/wrk", "b/wrk", "c"]);
        assert_eq!(named(&["x/a", "x/a"]), ["a", "a again"]);
    }
}
