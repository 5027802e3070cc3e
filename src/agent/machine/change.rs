//! The kinds of change that the undo record holds. Each carries the original state as data.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Root;
use super::boot::{LineForUpdates, Resumer, Trials};
use super::switches::{SavedFiles, SavedOwn};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Built-in switches.
    Files(SavedFiles),
    /// A factor of the user's own.
    Own(SavedOwn),
    Trials(Trials),
    LineForUpdates(LineForUpdates),
    /// The service that resumes a local run.
    Resumer,
}

impl Change {
    /// Returns to the original state and proves it. The change may be half made, or not at all.
    pub fn undo(&self, root: &Root) -> Result<()> {
        match self {
            Self::Files(saved) => saved.put_back(root),
            Self::Own(saved) => saved.put_back(),
            Self::Trials(trials) => trials.remove(root),
            Self::LineForUpdates(line) => line.remove(root),
            Self::Resumer => Resumer::remove(root),
        }
    }

    /// A run-time switch, which the agent undoes by itself when its connection ends.
    pub fn is_switch(&self) -> bool {
        matches!(self, Self::Files(_) | Self::Own(_))
    }

    /// A reboot resets the kernel's files. Nobody knows what a user's `set` line wrote.
    pub fn outlasts_boot(&self) -> bool {
        !matches!(self, Self::Files(_))
    }
}

/// What undoing it does, as an order: "set thp back to madvise".
impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(saved) => saved.fmt(f),
            Self::Own(saved) => saved.fmt(f),
            Self::Trials(trials) => trials.fmt(f),
            Self::LineForUpdates(line) => line.fmt(f),
            Self::Resumer => write!(f, "remove {}", Resumer::files()),
        }
    }
}
