//! What a workload is given in each round, and what it gives back.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::agent::factor::process::Treatment;
use crate::error::{Error, Result};
use crate::record::profile::Profile;
use crate::record::{Code, Proof, Row, Warning, Work};

/// One workload's turn in one round, in one state of the machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Visit {
    /// In this round's shuffled order.
    pub treatments: Vec<Treatment>,
    /// From 0.
    pub round: u32,
    /// For shuffling within the visit.
    pub seed: u64,
    /// 1 where rounds are cheap. More where each costs a boot, and short work should run longer.
    pub effort: f64,
    /// The user's `--pin`.
    pub pin: Option<Vec<usize>>,
    /// The agent repeats it for profiles, which no workload needs to know.
    pub profile: bool,
    /// In a guest, the answer to `Workload::job_for_host`.
    pub from_host: serde_json::Value,
}

/// What one treatment gave.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// One finite number for each row.
    pub values: Vec<(Row, f64)>,
    /// The share of requests that failed.
    pub failed: f32,
    /// From `Treatment::prove`, on the process that was measured.
    pub state: Proof,
    /// Signs of what a user's own program did.
    pub work: Option<Work>,
    pub profiles: Vec<Profile>,
    /// The runner ties each to this workload, and keeps the first of those whose messages differ only in digits.
    #[serde(with = "crate::record::with_subjects")]
    pub warnings: Vec<Warning>,
}

impl Outcome {
    pub fn of(values: impl IntoIterator<Item = (Row, f64)>) -> Self {
        Self {
            values: values.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn warn(&mut self, code: Code, message: impl Into<String>) {
        self.warnings.push(Warning::new(code, message.into()));
    }

    /// `why` is the end of "…, because".
    pub fn warn_sequential(&mut self, why: &str) {
        let lead = "Variants ran one after the other, which widens the intervals, because";
        let warning = Warning::new(Code::Sequential, format!("{lead} {why}."));
        self.warnings.push(warning.about(lead));
    }
}

/// The machine that a workload runs on.
pub struct Site<'a> {
    /// This workload's own folder, removed when the agent stops.
    pub scratch: &'a Path,
    pub peers: &'a mut dyn Peers,
}

/// How a guest shares the CPUs with the others of its round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turns {
    Alone,
    /// It has them from one `Site::turn` to the next.
    Whole,
    /// A long turn is cut into slices too. Only an emulator can hide that from the guest's clock.
    Sliced,
}

impl Site<'_> {
    /// Where guests share the CPUs, returns once this one has them to itself, until the next call.
    /// `done` says how far the visit has come, on any scale that all its guests share.
    pub fn turn(&mut self, done: f64) -> Result<()> {
        self.peers.turn(done)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Client,
    Backend,
}

/// The machines of the other roles. A workload is measured from the server's.
pub trait Peers {
    /// Whether `role` has a machine of its own.
    fn is_remote(&self, role: Role) -> bool;

    /// Hands `job` to `Workload::assist` of the same workload on that machine.
    fn ask(&mut self, role: Role, job: serde_json::Value) -> Result<serde_json::Value>;

    /// Puts `text` before the user.
    fn show(&mut self, _text: &str) -> Result<()> {
        Ok(())
    }

    fn turns(&self) -> Turns {
        Turns::Alone
    }

    fn turn(&mut self, _done: f64) -> Result<()> {
        Ok(())
    }

    /// Has the kernel of this machine drop its caches.
    fn drop_caches(&mut self) -> Result<()> {
        Err(Error::unsupported("caches cannot be dropped here"))
    }
}
