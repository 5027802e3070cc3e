//! Files and folders: the only I/O of importing.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::merge::{Loaded, Merged};
use super::{content, sides};
use crate::error::{Context, Error, Result};
use crate::prose::list;
use crate::record::{Code, Dataset, Sample, Warning};

/// For all the files of a report, or of one side, together.
const LIMIT_MIB: u64 = 256;

/// Reads files, and folders of files, as repeats of one experiment.
pub fn load(paths: &[PathBuf]) -> Result<Dataset> {
    repeats(paths).map(Loaded::finish)
}

/// Reads each file or folder as one level of the factor `side`.
pub fn load_sides(paths: &[PathBuf]) -> Result<Dataset> {
    let sources = paths.iter().map(|path| repeats(std::slice::from_ref(path)));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    sides::combine(names(paths).into_iter().zip(sources).collect())
}

fn repeats(paths: &[PathBuf]) -> Result<Loaded> {
    let (mut files, mut skipped) = (Vec::new(), Vec::new());
    for path in paths {
        if path.is_dir() {
            look_into(path, &mut files, &mut skipped)?;
        } else {
            files.push(path.clone());
        }
    }
    check(&files)?;
    let mut merged = Merged::default();
    let mut room = LIMIT_MIB << 20;
    let (mut seen, mut notes) = (HashMap::new(), Vec::new());
    for file in &files {
        let bytes = bytes(file, room)?;
        room -= bytes.len() as u64;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let source = content::source(&text).map_err(|error| error.at(file.display()))?;
        if files.len() > 1
            && let Some(original) = seen.insert(fingerprint(&source.data), file)
        {
            let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
            let same = format!("{} has the same values as {}", name(file), name(original));
            // A coarse clock can give two runs of a tool the same figures, but not two experiments.
            if source
                .data
                .samples
                .iter()
                .any(|sample| sample.round.is_some())
            {
                notes.push(format!("{same}, so it was taken for a copy and left out."));
                continue;
            }
            notes.push(format!(
                "{same}. If it is a copy, remove it: it makes the interval too narrow."
            ));
        }
        merged
            .add(source)
            .map_err(|error| error.at(file.display()))?;
    }
    let mut source = merged.finish();
    if !skipped.is_empty() {
        notes.push(format!(
            "Only a folder's own files are read, so not {}.",
            list(&skipped, 6)
        ));
    }
    source
        .data
        .warnings
        .extend(notes.into_iter().map(|note| Warning::new(Code::Note, note)));
    Ok(source)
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
            &row.workload,
            &row.metric,
            levels.0.as_slice(),
            sample.value.to_bits(),
        ))
    };
    data.samples.iter().map(hash).fold(0, u64::wrapping_add)
}

/// Subfolders are left out: they are more likely other sides than repeats.
fn look_into(folder: &Path, files: &mut Vec<PathBuf>, skipped: &mut Vec<String>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.bad_input(format_args!("read {}", folder.display()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.path().is_file());
    if own.is_empty() {
        return Err(
            Error::usage(format!("{}: the folder holds no files", folder.display())).hint(
                "subfolders are not searched: name them, or compare them with `spectax compare`",
            ),
        );
    }
    files.extend(own.iter().map(|entry| entry.path()));
    skipped.extend(
        others
            .iter()
            .map(|entry| entry.file_name().to_string_lossy().into_owned()),
    );
    Ok(())
}

/// Refuses what can be refused before anything is read.
fn check(files: &[PathBuf]) -> Result<()> {
    let (mut size, mut seen) = (0, HashSet::new());
    for file in files {
        let about = fs::metadata(file).bad_input(format_args!("read {}", file.display()))?;
        if !about.is_file() && !about.file_type().is_fifo() {
            return Err(Error::usage(format!(
                "{}: this is a device or a socket, not a file",
                file.display()
            ))
            .hint("give a file, a folder or a pipe"));
        }
        if !seen.insert((about.dev(), about.ino())) {
            return Err(
                Error::usage(format!("{}: this file is given twice", file.display()))
                    .hint("name it once: its runs would count double"),
            );
        }
        size += about.len();
        if size > LIMIT_MIB << 20 {
            return Err(too_large(file));
        }
    }
    Ok(())
}

fn too_large(file: &Path) -> Error {
    Error::usage(format!(
        "{}: the input is over the limit of {LIMIT_MIB} MiB",
        file.display()
    ))
    .hint("report one workload at a time, or reduce each round to one value")
}

fn bytes(path: &Path, room: u64) -> Result<Vec<u8>> {
    let read = || -> std::io::Result<Vec<u8>> {
        // A plain open would wait for ever on a FIFO that nobody writes to.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(room) as usize);
        file.take(room + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().bad_input(format_args!("read {}", path.display()))?;
    if bytes.len() as u64 > room {
        return Err(too_large(path));
    }
    Ok(bytes)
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
