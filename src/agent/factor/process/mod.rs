//! Factors that change with each new process. They apply to the program under test, never to
//! its load generator.

mod allocator;
mod definition;
mod entry_cost;
mod environment;
mod filter;
mod placebo;
mod seccomp;
mod speculation;

use std::process::Command;

use serde::{Deserialize, Serialize};

pub use definition::{ProcessFactor, Simulated, Subject, any_text, off_or_on};

use crate::error::Result;
use crate::record::{Levels, Proof};
use definition::Assignment;

const ALL: &[&ProcessFactor] = &[
    &speculation::SSBD,
    &speculation::INDIRECT_BRANCH,
    &seccomp::FACTOR,
    &entry_cost::FACTOR,
    &allocator::FACTOR,
    &environment::FACTOR,
    &placebo::FACTOR,
];

pub fn all() -> &'static [&'static ProcessFactor] {
    ALL
}

/// The protections that a process can switch for itself.
pub fn protections() -> impl Iterator<Item = &'static ProcessFactor> {
    (ALL.iter().copied()).filter(|factor| factor.traits.gives_up.is_some())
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
    pub fn prove(&self, subject: &Subject) -> Result<Proof> {
        let mut parts = Vec::new();
        for (factor, setting) in self.settings() {
            let state = (factor.read_back)(setting, subject)?;
            parts.push(format!("{}: {state}", setting.factor));
        }
        Ok(Proof(parts.join("; ")))
    }
}
