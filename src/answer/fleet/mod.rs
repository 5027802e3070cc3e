//! Many hosts' files as one report: who is alike, what each group pays, and who stands out. No I/O.

mod file;
mod group;
mod outliers;
mod protection;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

pub use file::{HostFile, host_name};

use crate::answer::analysis::{Caveat, Criteria, Report};
use crate::error::{Error, Result};
use crate::prose::{count, list};
use crate::record::Code;
use file::{Host, HostRun};
pub use group::Group;
use group::Key;
pub use outliers::{Found, Outlier};
use protection::Exposure;

#[derive(Default)]
pub struct Hosts {
    by_name: BTreeMap<String, Host>,
    unread: Vec<Unread>,
}

/// A file that is left out.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Unread {
    pub file: String,
    pub message: String,
}

/// What `spectax report --fleet` prints with `--format json`.
#[derive(Serialize, JsonSchema)]
pub struct Fleet {
    schema: u32,
    /// From `--title`.
    pub title: Option<String>,
    pub margin: f64,
    /// The largest first.
    pub groups: Vec<Group>,
    pub outliers: Vec<Outlier>,
    pub less_protected: Vec<Exposure>,
    pub unread: Vec<Unread>,
    pub warnings: Vec<Caveat>,
    /// The hosts with a flaw that their group's figures do not show.
    #[serde(skip)]
    pub doubtful: Vec<String>,
}

impl Hosts {
    /// Takes the file at `path` as the host `name`'s, or notes why not.
    pub fn add(&mut self, name: &str, path: &str, file: Result<HostFile>) {
        if let Err(error) = file.and_then(|file| self.take(name, file)) {
            self.unread.push(Unread {
                file: path.to_owned(),
                message: error.message,
            });
        }
    }

    fn take(&mut self, name: &str, file: HostFile) -> Result<()> {
        let host = self.by_name.entry(name.to_owned()).or_default();
        name.clone_into(&mut host.name);
        match file {
            HostFile::Inspection(state) if host.inspected.is_none() => {
                host.inspected = Some(*state)
            }
            HostFile::Run(run) if !host.runs.iter().any(|known| known.overlaps(&run)) => {
                host.runs.push(*run)
            }
            _ => {
                return Err(Error::usage(format!(
                    "another file holds the same for {name}, and a host counts once"
                )));
            }
        }
        Ok(())
    }

    pub fn report(self, criteria: Criteria) -> Result<Fleet> {
        let margin = criteria.margin;
        if self.by_name.is_empty() {
            let each = |unread: &Unread| format!("\n  {}: {}", unread.file, unread.message);
            let each: String = self.unread.iter().take(5).map(each).collect();
            return Err(Error::usage(format!("no host's file could be read{each}"))
                .hint("give a folder of results files or `inspect --format json` output, each named after its host"));
        }
        let hosts: Vec<&Host> = self.by_name.values().collect();
        let mut alike: IndexMap<Key, Vec<&Host>> = IndexMap::new();
        for host in &hosts {
            alike.entry(Key::of(host.state())).or_default().push(host);
        }
        alike.sort_by_cached_key(|_, members| std::cmp::Reverse(members.len()));
        let mut outliers = Vec::new();
        let group = |(index, (key, members)): (usize, (Key, Vec<&Host>))| {
            outliers.extend(outliers::find(index + 1, &members, margin));
            Group::new(index + 1, key, &members, criteria)
        };
        let doubtful = (hosts.iter()).filter(|host| host.runs.iter().any(HostRun::is_doubtful));
        let groups: Vec<Group> = alike.into_iter().enumerate().map(group).collect();
        let mut warnings = warnings(&hosts);
        warnings.extend(
            groups
                .iter()
                .flat_map(|group| group.doubts(&warnings))
                .collect::<Vec<_>>(),
        );
        Ok(Fleet {
            title: None,
            schema: 1,
            margin,
            groups,
            outliers,
            less_protected: protection::exposures(&hosts),
            warnings,
            doubtful: doubtful.map(|host| host.name.clone()).collect(),
            unread: self.unread,
        })
    }
}

impl Fleet {
    /// One for each experiment in each group, with hosts in place of rounds.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.groups.iter().flat_map(|group| &group.reports)
    }
}

/// One for each code that any host's own report raised.
fn warnings(hosts: &[&Host]) -> Vec<Caveat> {
    let mut raised: BTreeMap<Code, (&str, Vec<String>)> = BTreeMap::new();
    for host in hosts {
        for warning in host.runs.iter().flat_map(|run| &run.report.warnings) {
            let (_, names) = raised
                .entry(warning.code)
                .or_insert((&warning.message, Vec::new()));
            if names.last() != Some(&host.name) {
                names.push(host.name.clone());
            }
        }
    }
    raised.remove(&Code::Note);
    let caveat = |(code, (message, names)): (Code, (&str, Vec<String>))| {
        let message = match names.as_slice() {
            [only] => format!("On {only}: {message}"),
            [first, ..] if names.len() == hosts.len() => format!(
                "On all {}, as on {first}: {message}",
                count(names.len(), "host")
            ),
            _ => format!("On {}, as on the first: {message}", list(names, 3)),
        };
        Caveat { code, message }
    };
    raised.into_iter().map(caveat).collect()
}
