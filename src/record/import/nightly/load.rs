//! Finds the files, reads them on all CPUs, and joins their nights.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names::{self, Named};
use super::night::{self, Read};
use crate::error::{Context, Error, Result};
use crate::host::HostState;
use crate::prose::list;
use crate::record::import::files::{Files, entries, one_host};
use crate::record::{Code, History, Warning};

/// Enough for a host, a year, a month and a day.
const DEEPEST: usize = 5;
const MOST_FILES: usize = 100_000;

struct NightFile {
    path: PathBuf,
    /// From the folder that was given.
    name: String,
    /// The user named it, so it has to be readable.
    is_named: bool,
}

pub fn load_history(paths: &[PathBuf]) -> Result<History> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        match path.is_dir() {
            true => find(path, path, 0, &mut files)?,
            false => files.push(NightFile {
                path: path.clone(),
                name: path.display().to_string(),
                is_named: true,
            }),
        }
    }
    // A link such as `latest` is another name for a night.
    files.sort_by_cached_key(|file| file.path.ancestors().take(2).any(Path::is_symlink));
    files.retain(|file| seen.insert(file.path.canonicalize().unwrap_or(file.path.clone())));
    let read = read_all(&files)?;
    let names = names::read(&Vec::from_iter(
        files.iter().map(|it| it.path.display().to_string()),
    ));

    let (mut sources, mut pastes) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    let (mut strays, mut damaged, mut cause) = (Vec::new(), Vec::new(), None);
    for ((file, named), read) in files.iter().zip(names).zip(read) {
        match read {
            Ok(Read::Nights(history)) => sources.push((file, named, history)),
            Ok(Read::Host(host)) => {
                let place = (file.path.parent(), named.date);
                pastes.entry(place).or_default().push((&file.path, *host));
            }
            Err(error) | Ok(Read::Other(error)) if file.is_named && files.len() == 1 => {
                return Err(error);
            }
            Ok(Read::Other(error)) => {
                strays.push(&file.name);
                cause.get_or_insert(error);
            }
            Err(error) => {
                damaged.push(error.message.clone());
                cause = Some(error);
            }
        }
    }
    if sources.is_empty() {
        let none = Error::usage("there are no results here")
            .hint("give a folder with a file for each night, or a table with dates");
        return Err(cause.unwrap_or(none));
    }
    let mut hosts = HashMap::new();
    for (place, pastes) in pastes {
        hosts.extend(one_host(pastes)?.map(|host| (place, Arc::new(host))));
    }
    let host = |file: &NightFile, named: &Named| {
        let on = |date| hosts.get(&(file.path.parent(), date)).cloned();
        on(named.date).or_else(|| on(None))
    };
    let in_doubt = sources.first().filter(|(_, named, _)| named.is_in_doubt);
    let in_doubt = in_doubt.map(|(file, ..)| file.name.clone());
    let mut history = join(sources, host);
    if let Some(name) = in_doubt
        && history.nights.iter().any(|night| night.date.is_none())
    {
        return Err(Error::usage(format!(
            "the dates in names such as {name} could have their day or their month first"
        ))
        .hint("write them with the year first, as in 2026-03-14"));
    }
    let mut tell = |code, what: &str, items: String| {
        let warning = Warning::new(code, format!("{what}: {items}."));
        history
            .warnings
            .extend((!items.is_empty()).then_some(warning));
    };
    tell(
        Code::Errors,
        "Left out, since they cannot be read",
        list(damaged, 3),
    );
    tell(
        Code::Note,
        "Left out, since they hold no result that spectax knows",
        list(strays, 6),
    );
    history.arrange();
    Ok(history)
}

fn find(top: &Path, folder: &Path, depth: usize, found: &mut Vec<NightFile>) -> Result<()> {
    let [files, folders] = entries(folder)?;
    found.extend(files.into_iter().map(|path| {
        NightFile {
            name: path
                .strip_prefix(top)
                .unwrap_or(&path)
                .display()
                .to_string(),
            path,
            is_named: false,
        }
    }));
    if found.len() > MOST_FILES {
        let message = format!(
            "{}: there are over {MOST_FILES} files, the limit",
            top.display()
        );
        return Err(Error::usage(message).hint("give the folders of the latest months"));
    }
    let mut inner = folders.iter().filter(|_| depth < DEEPEST);
    inner.try_for_each(|folder| find(top, folder, depth + 1, found))
}

/// Each file is reduced as it is read, so the limit on size is for one.
fn read_all(files: &[NightFile]) -> Result<Vec<Result<Read>>> {
    let read = |file: &NightFile| {
        let mut reader = Files::default();
        reader.check(std::slice::from_ref(&file.path))?;
        Ok(
            match reader.read(&file.path, |text| night::read(text, files.len() == 1))? {
                Read::Other(cause) => Read::Other(cause.at(file.path.display())),
                read => read,
            },
        )
    };
    for file in files.iter().filter(|file| file.is_named) {
        (file.path.metadata()).bad_input(format_args!("read {}", file.path.display()))?;
    }
    crate::threads::map(files, read)
}

fn join(
    sources: Vec<(&NightFile, Named, History)>,
    host: impl Fn(&NightFile, &Named) -> Option<Arc<HostState>>,
) -> History {
    let (mut all, mut failing, mut undated) = (History::default(), Vec::new(), Vec::new());
    let recorded = sources
        .iter()
        .flat_map(|(.., it)| &it.nights)
        .filter_map(|it| Some(it.date?.day));
    let in_names = sources.iter().filter_map(|(_, it, _)| Some(it.date?.day));
    // Old builds that were all measured on one day, and named after their own.
    let by_names =
        HashSet::<_>::from_iter(recorded).len() * 3 < HashSet::<_>::from_iter(in_names).len();
    for (
        file,
        named,
        History {
            rows,
            nights,
            warnings,
        },
    ) in sources
    {
        let rows = Vec::from_iter(
            rows.into_iter()
                .map(|row| all.rows.insert_full(row).0 as u32),
        );
        for mut night in nights {
            if night.name.is_empty() {
                night.date = night.date.filter(|_| !by_names).or(named.date);
                night.name.clone_from(&file.name);
                night.stamp.clone_from(&named.stamp);
            }
            night.words = Arc::clone(&named.words);
            night.host = night.host.or_else(|| host(file, &named));
            night
                .values
                .iter_mut()
                .for_each(|(row, _)| *row = rows[*row as usize]);
            all.nights.push(night);
        }
        for warning in warnings {
            match warning.code {
                Code::Errors => failing.push(&file.name),
                code if all.warnings.iter().any(|known| known.code == code) => {}
                _ => all.warnings.push(warning),
            }
        }
    }
    let dated = all
        .nights
        .iter()
        .filter(|night| night.date.is_some())
        .count();
    if dated * 2 > all.nights.len() {
        undated.extend(
            all.nights
                .extract_if(.., |night| night.date.is_none())
                .map(|it| it.name),
        );
        undated.dedup();
    } else {
        for night in all.nights.iter_mut().filter(|night| night.date.is_some()) {
            (night.date, night.stamp) = (None, night.name.clone());
        }
    }
    if !undated.is_empty() {
        let message = format!(
            "Left out, since the others have a date and they have none: {}.",
            list(undated, 6)
        );
        all.warnings.push(Warning::new(Code::Note, message));
    }
    if !failing.is_empty() {
        let message = format!(
            "Runs in which over 1% failed were left out, in {}.",
            list(failing, 6)
        );
        all.warnings.push(Warning::new(Code::Errors, message));
    }
    all
}
