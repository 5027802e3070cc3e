//! Factors that change with each new process. They apply to the program under test, never to
//! its load generator.

mod allocator;
mod command;
mod definition;
mod entry_cost;
mod environment;
mod filter;
mod parameter;
mod placebo;
mod seccomp;
mod speculation;

use std::collections::btree_map::{BTreeMap, Entry};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub use command::NAME as COMMAND;
pub use definition::{ProcessFactor, Simulated, Subject, any_text, off_or_on};
pub use parameter::PREFIX as PARAMETER;

use crate::agent::process::{Child, Launcher};
use crate::agent::profile::Watch;
use crate::error::Result;
use crate::host::Traits;
use crate::record::{Levels, LevelsKey, Proof};
use definition::{Assignment, Filters};

const PATH: &str = "env.PATH";

const ALL: &[&ProcessFactor] = &[
    &speculation::SSBD,
    &speculation::INDIRECT_BRANCH,
    &seccomp::FACTOR,
    &entry_cost::FACTOR,
    &allocator::FACTOR,
    &environment::FACTOR,
    &parameter::FACTOR,
    &command::FACTOR,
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
#[serde(transparent)]
pub struct Treatment(Levels, #[serde(skip)] Watch);

impl Treatment {
    pub fn of(variant: &Levels) -> Self {
        Self(
            variant.only(|factor| find(factor).is_some()),
            Watch::default(),
        )
    }

    fn settings(&self) -> impl Iterator<Item = (&'static ProcessFactor, Assignment<'_>)> {
        self.0
            .iter()
            .filter_map(|(factor, level)| Some((find(factor)?, Assignment { factor, level })))
    }

    pub fn levels(&self) -> &Levels {
        &self.0
    }

    /// From now on, `watch` follows whatever starts under these levels.
    pub fn be_watched(&mut self, watch: Watch) {
        self.1 = watch;
    }

    /// A workload tells it where its measured work begins and ends.
    pub fn watch(&self) -> &Watch {
        &self.1
    }

    /// The PATH, if it is a factor. It then chooses the program under test.
    pub fn search_path(&self) -> Option<&str> {
        self.0.get(PATH)
    }

    /// The level of `command`.
    pub fn line(&self) -> Option<&str> {
        self.0.get(COMMAND)
    }

    /// Each parameter's own name, and its value.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).filter_map(|(factor, level)| Some((factor.strip_prefix(PARAMETER)?, level)))
    }

    /// The levels that choose what is run, and not how.
    pub fn form(&self) -> Self {
        let chooses = |name: &str| [COMMAND, PATH].contains(&name) || name.starts_with(PARAMETER);
        Self::of(&self.0.only(chooses))
    }

    /// Whether any of its factors declares this.
    pub fn any(&self, declares: impl Fn(Traits) -> bool) -> bool {
        self.settings().any(|(factor, _)| declares(factor.traits))
    }

    /// The levels that have every program load a library as it starts, if there are any.
    pub fn preloading(&self) -> Option<Self> {
        let mut settings = self.settings();
        let (_, setting) = settings.find(|(factor, setting)| (factor.preloads)(*setting))?;
        Some(Self::of(&self.0.only(|factor| factor == setting.factor)))
    }

    /// Makes `command` start under these levels.
    pub fn apply(&self, command: &mut Command) -> Result<()> {
        self.arrange(command)?;
        filter::install_before_exec(command, self.filters()?);
        Ok(())
    }

    /// For a command that is timed: all that `start` does not see to.
    pub fn arrange(&self, command: &mut Command) -> Result<()> {
        self.watch().follow(command);
        self.settings()
            .try_for_each(|(factor, setting)| (factor.arrange)(setting, command))
    }

    /// Starts `command`, after `arrange`, and gives it back. It inherits its filters, as in a container.
    /// Filters of its own would be freed as it exits, which takes as long as a short command.
    pub fn start(&self, mut command: Command) -> Result<(Command, Child)> {
        static LAUNCHERS: Mutex<BTreeMap<LevelsKey, Launcher>> = Mutex::new(BTreeMap::new());
        let filters = |name: &str| find(name).is_some_and(|factor| factor.filters.is_some());
        // A level with no filter has a launcher too, so that all are started alike.
        let key = self.0.only(filters).key();
        if key.is_empty() {
            let child = Child::start(&mut command)?;
            return Ok((command, child));
        }
        let mut launchers = LAUNCHERS.lock().unwrap_or_else(PoisonError::into_inner);
        match launchers.entry(key) {
            Entry::Occupied(known) => known.get().start(command),
            Entry::Vacant(slot) => {
                let filters = self.filters()?;
                let launcher = Launcher::new(move || filter::install_all(&filters))?;
                slot.insert(launcher).start(command)
            }
        }
    }

    fn filters(&self) -> Result<Filters> {
        let each = (self.settings()).filter_map(|(factor, setting)| Some(factor.filters?(setting)));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The factors whose level does not hold in a living descendant of the program.
    pub fn dropped_by(&self, pid: u32) -> Vec<String> {
        let dropped =
            (self.settings()).filter(|(factor, setting)| (factor.dropped_by)(*setting, pid));
        Vec::from_iter(dropped.map(|(_, setting)| setting.factor.to_owned()))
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
