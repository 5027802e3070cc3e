//! A workload as the user asked for it: plain data that travels to the agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Setting, Workload, command, kinds, observe, server};
use crate::error::{Error, Result};
use crate::record::Better;
use crate::suggest;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Its name in reports, unique in the experiment.
    pub name: String,
    /// A built-in workload's name; empty for the user's own.
    pub kind: String,
    pub options: BTreeMap<String, String>,
    pub custom: Option<Custom>,
}

/// The user's own command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Custom {
    pub command: Vec<String>,
    /// A shell line, run once in each boot.
    pub setup: Option<String>,
    /// A shell line, run before each run.
    pub prepare: Option<String>,
    /// Whether the kernel drops its caches before each run, after `prepare`.
    pub drop_caches: bool,
    pub timeout: Option<Duration>,
    /// The importer that reads its output.
    pub read: Option<String>,
    pub metrics: Vec<Pattern>,
    /// With a server, the server is under test and the command is its client.
    pub server: Option<OwnServer>,
}

/// A metric taken from a command's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub name: String,
    /// A regular expression whose first group is the number.
    pub pattern: String,
    pub unit: Option<String>,
    pub better: Option<Better>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnServer {
    pub start: Vec<String>,
    pub ready: String,
}

impl Spec {
    /// Named after its program unless `name` is given.
    pub fn custom(name: Option<&str>, custom: Custom) -> Self {
        let program = custom
            .server
            .as_ref()
            .map_or(&custom.command, |server| &server.start)
            .first();
        let program =
            program.and_then(|program| program.split_whitespace().next()?.rsplit('/').next());
        let name = name
            .or(program)
            .filter(|name| !name.trim().is_empty())
            .unwrap_or("command")
            .to_owned();
        Self {
            name,
            kind: String::new(),
            options: BTreeMap::new(),
            custom: Some(custom),
        }
    }

    pub fn build(&self) -> Result<Box<dyn Workload>> {
        let built = match (&self.custom, kinds().find(|kind| kind.name == self.kind)) {
            (Some(custom), _) if custom.server.is_some() && custom.drop_caches => Err(
                Error::usage("`drop_caches` is for a command with no server")
                    .hint("drop them in `prepare`, with sudo"),
            ),
            (Some(custom), _) if custom.server.is_some() => server::own(self, custom),
            (Some(custom), _) => command::build(self, custom),
            (None, Some(kind)) => (kind.build)(self),
            (None, None) => Err(suggest::unknown(
                "workload",
                &self.kind,
                kinds().map(|kind| kind.name),
            )),
        };
        built.map_err(|error| error.at(format_args!("workload {}", self.name)))
    }

    /// Whether it measures the machine's own work, and adds none.
    pub fn only_watches(&self) -> bool {
        self.kind == observe::NAME
    }

    /// The options that it has.
    pub fn settings(&self) -> &'static [Setting] {
        let kind = kinds().find(|kind| kind.name == self.kind);
        kind.map_or(&[], |kind| kind.settings)
    }

    /// The option as given, else its default, unless that is empty.
    pub fn option(&self, key: &str) -> Option<&str> {
        let default = || Some(self.settings().iter().find(|s| s.key == key)?.default);
        self.options
            .get(key)
            .map(String::as_str)
            .or_else(default)
            .filter(|value| !value.is_empty())
    }

    /// An option that is a path. No shell has expanded its `~`.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let path = Path::new(self.option(key)?);
        Some(match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.to_owned(),
        })
    }

    /// An option that has a default, read by `parse`.
    pub fn parsed<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let value = self
            .option(key)
            .ok_or_else(|| Error::usage("it needs a value"));
        value
            .and_then(parse)
            .map_err(|error| error.at(format_args!("option {key}")))
    }

    /// A whole-number option that has a default.
    pub fn number(&self, key: &str, range: std::ops::RangeInclusive<u64>) -> Result<u64> {
        self.parsed(key, |text| {
            text.trim()
                .replace('_', "")
                .parse()
                .ok()
                .filter(|number| range.contains(number))
                .ok_or_else(|| {
                    Error::usage(format!(
                        "`{text}` is not a whole number from {} to {}",
                        range.start(),
                        range.end()
                    ))
                })
        })
    }
}
