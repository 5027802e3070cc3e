//! Running the `set` and `get` lines of a user's own factor.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::factor::system::OwnFactor;
use crate::agent::process;
use crate::error::{Context, Error, Result};

/// A line that hangs must not keep the other switches from being restored.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedOwn {
    pub factor: OwnFactor,
    /// Where the lines ran, since they may name relative paths and `restore` starts anywhere.
    folder: PathBuf,
    was: String,
}

impl SavedOwn {
    pub fn save(factor: &OwnFactor) -> Result<Self> {
        let mut saved = Self {
            factor: factor.clone(),
            folder: std::env::current_dir().cannot("find the working folder")?,
            was: String::new(),
        };
        saved.was = saved.get()?;
        Ok(saved)
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = process::shell(line);
        let gone = !self.folder.is_dir();
        shell.current_dir(if gone { "/".as_ref() } else { &*self.folder });
        shell
    }

    pub fn get(&self) -> Result<String> {
        let name = format!("the `get` line of {}", self.factor.name);
        let value = process::run_for_stdout(&mut self.shell(&self.factor.get), &name, TIMEOUT)?;
        Ok(value.trim().to_owned())
    }

    /// The level travels in the environment, so that the shell never reads it as code.
    pub fn set(&self, level: &str) -> Result<()> {
        let mut set = self.shell(&self.factor.set);
        process::run(set.env("LEVEL", level), Some(TIMEOUT))
            .map(drop)
            .map_err(|error| error.at(format_args!("the `set` line of {}", self.factor.name)))
    }

    pub fn put_back(&self) -> Result<()> {
        if self.get().is_ok_and(|now| now == self.was) {
            return Ok(());
        }
        self.set(&self.was)?;
        match self.get()? {
            now if now == self.was => Ok(()),
            now => Err(Error::failed(format!("`get` still prints `{now}`"))),
        }
    }
}

impl Display for SavedOwn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OwnFactor { name, set, get } = &self.factor;
        let was = &self.was;
        write!(f, "set {name} back to `{was}` (runs `{set}` and `{get}`)")
    }
}
