//! Factors that change with each new process. They apply to the program under test, never to
//! its load generator.

mod allocator;
mod entry_cost;
mod environment;
mod filter;
mod placebo;
mod seccomp;
mod speculation;

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::record::Levels;
use crate::suggest;

const ALL: &[&ProcessFactor] = &[
    &speculation::SSBD,
    &speculation::INDIRECT_BRANCH,
    &seccomp::FACTOR,
    &entry_cost::FACTOR,
    &allocator::FACTOR,
    &environment::FACTOR,
    &placebo::FACTOR,
];

pub struct ProcessFactor {
    /// `env.NAME` stands for every name with that prefix.
    pub name: &'static str,
    pub about: &'static str,
    pub default_levels: &'static [&'static str],
    /// For a protection, what its absence gives up.
    pub gives_up: Option<&'static str>,
    /// Returns the level in its usual spelling, or refuses it.
    pub level: fn(&str) -> Result<String>,
    arrange: fn(Assignment, &mut Command) -> Result<()>,
    /// The state that the process is really in.
    read_back: fn(Assignment, &Subject) -> Result<String>,
}

pub fn all() -> &'static [&'static ProcessFactor] {
    ALL
}

pub fn find(name: &str) -> Option<&'static ProcessFactor> {
    let named = |factor: &&ProcessFactor| match factor.name.strip_suffix("NAME") {
        Some(prefix) => name
            .strip_prefix(prefix)
            .is_some_and(|rest| !rest.is_empty() && !rest.contains(['=', '\0'])),
        None => factor.name == name,
    };
    ALL.iter().copied().find(named)
}

#[derive(Clone, Copy)]
struct Assignment<'a> {
    factor: &'a str,
    level: &'a str,
}

/// The process that is measured. It may have exited, as long as it has not been waited for.
pub struct Subject<'a> {
    pub pid: u32,
    pub program: &'a Path,
}

impl Subject<'_> {
    fn status(&self, field: &str) -> Result<Option<String>> {
        status(&self.pid.to_string(), field)
    }
}

fn status(process: &str, field: &str) -> Result<Option<String>> {
    let path = format!("/proc/{process}/status");
    let status = std::fs::read(&path).cannot(format_args!("read {path}"))?;
    let status = String::from_utf8_lossy(&status);
    Ok(status.lines().find_map(|line| {
        Some(
            line.strip_prefix(field)?
                .strip_prefix(':')?
                .trim()
                .to_owned(),
        )
    }))
}

/// The process factors' levels in one variant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Treatment(Levels);

impl Treatment {
    pub fn of(variant: &Levels) -> Self {
        Self(variant.only(|factor| find(factor).is_some()))
    }

    fn settings(&self) -> impl Iterator<Item = (&'static ProcessFactor, Assignment<'_>)> {
        self.0
            .iter()
            .filter_map(|(factor, level)| Some((find(factor)?, Assignment { factor, level })))
    }

    /// The PATH, if it is a factor. It then chooses the program under test.
    pub fn search_path(&self) -> Option<&str> {
        self.0.get("env.PATH")
    }

    /// Makes `command` start under these levels.
    pub fn apply(&self, command: &mut Command) -> Result<()> {
        self.settings()
            .try_for_each(|(factor, setting)| (factor.arrange)(setting, command))
    }

    /// Reads back the state that `subject` is in: setting a level is never trusted.
    pub fn prove(&self, subject: &Subject) -> Result<String> {
        let state = |(factor, setting): (&ProcessFactor, Assignment)| {
            Ok(format!(
                "{}: {}",
                setting.factor,
                (factor.read_back)(setting, subject)?
            ))
        };
        Ok(self
            .settings()
            .map(state)
            .collect::<Result<Vec<_>>>()?
            .join("; "))
    }
}

pub(super) fn off_or_on(level: &str) -> Result<String> {
    suggest::one_of("level", level, ["off", "on"]).map(str::to_owned)
}

pub(super) fn any_text(level: &str) -> Result<String> {
    if level.contains('\0') {
        Err(Error::usage("a level cannot hold a NUL byte"))
    } else {
        Ok(level.to_owned())
    }
}
