//! `report --fleet`: reads every host's files, on all CPUs.

use std::path::{Path, PathBuf};

use super::output::{self, Exit};
use crate::answer::analysis::{Criteria, Report};
use crate::answer::fleet::{self, Fleet, HostFile, Hosts};
use crate::error::{Context, Error, Result};
use crate::prose::{list, printable};
use crate::report::{Format, Plain};

const LIMIT_MIB: u64 = 64;

pub fn print(
    paths: &[PathBuf],
    format: Format,
    baseline: Option<&str>,
    criteria: Criteria,
    title: Option<String>,
) -> Result<Fleet> {
    let format = match format {
        Format::Table => Plain::Table,
        Format::Markdown => Plain::Markdown,
        Format::Json => Plain::Json,
        Format::Csv | Format::Html => {
            return Err(Error::usage("--fleet has no CSV or HTML format")
                .hint("use --format table, markdown or json; one host's file has every format"));
        }
    };
    let paths = files(paths)?;
    let read = |path: &PathBuf| HostFile::parse(&text(path)?, baseline, criteria);
    let mut hosts = Hosts::default();
    for (path, file) in paths.iter().zip(crate::threads::map(&paths, read)?) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        hosts.add(fleet::host_name(&name), &path.display().to_string(), file);
    }
    let mut fleet = hosts.report(criteria)?;
    fleet.title = title;
    output::print(&format.render(&fleet, || crate::report::fleet::view(&fleet))?)?;
    Ok(fleet)
}

/// `--fail-above` on each group. A fleet that is known only in part never passes.
pub fn gate(fleet: &Fleet, apply_limit: impl Fn(&Report) -> Exit) -> Exit {
    let compared = fleet
        .reports()
        .filter(|report| !report.comparisons.is_empty());
    let exits: Vec<Exit> = compared.map(apply_limit).collect();
    let doubt = match exits.as_slice() {
        _ if exits.contains(&Exit::AboveLimit) => return Exit::AboveLimit,
        _ if exits.contains(&Exit::CouldNotTell) => return Exit::CouldNotTell,
        [] => "no host compared anything".to_owned(),
        _ if !fleet.unread.is_empty() => "not every file was read".to_owned(),
        _ if !fleet.doubtful.is_empty() => {
            let hosts = printable(&list(&fleet.doubtful, 5));
            format!(
                "a primary row is missing or unsound on {hosts}, as `spectax report` on its file shows"
            )
        }
        _ => return Exit::Done,
    };
    output::log(&format!("--fail-above cannot tell: {doubt}"));
    Exit::CouldNotTell
}

/// Each folder's own entries but the hidden ones.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let action = format!("read {}", path.display());
        if !path.metadata().bad_input(&action)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in path.read_dir().bad_input(&action)? {
            let entry = entry.bad_input(&action)?;
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

fn text(path: &Path) -> Result<String> {
    let about = path.metadata().bad_input("read it")?;
    if !about.is_file() {
        return Err(Error::usage(
            "it is not a file, and subfolders are not searched",
        ));
    }
    if about.len() > LIMIT_MIB << 20 {
        return Err(Error::usage(format!(
            "it is over the limit of {LIMIT_MIB} MiB for one host"
        )));
    }
    let bytes = std::fs::read(path).bad_input("read it")?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
