//! The lines of a results file. Released versions of this format must stay readable for good.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::host::HostState;
use crate::record::profile::Profile;
use crate::record::{
    Design, FactorInfo, Levels, Proof, Row, Search, Skip, Step, Subset, Warning, Work,
};

pub const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first line, whose key names the kind of file.
    #[serde(rename = "spectax")]
    Header(Header),
    /// What a variant ran on. Written before the first round that used it.
    Host {
        variant: u32,
        state: Box<HostState>,
    },
    /// Declares the next row index.
    Row(Row),
    /// What a variant's factors read back as under one workload. Written when first seen; every
    /// later round read back the same, or the run stopped.
    State {
        variant: u32,
        workload: String,
        state: Proof,
    },
    Warning(Warning),
    /// A change to the machine that is about to be made, for the record. It is never acted on.
    Undo {
        change: String,
    },
    /// The readings of one boot, in a round that has more to come. They count once it ends.
    #[serde(rename = "stop")]
    Batch(Round),
    Round(Round),
    /// The workload's interval was narrow enough, and it runs on until it has this many rounds.
    Goal {
        workload: String,
        rounds: u32,
    },
    Subset(Subset),
    /// It ends a round that is under way, whose batches do not count.
    Step(Step),
    Skip(Skip),
    /// The run reached its end.
    Done {
        reason: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub tool: String,
    /// Finds this run's private state, for `resume`.
    pub id: String,
    pub started: String,
    pub seed: u64,
    /// Fork and exec cost more in a dynamically linked agent.
    pub linkage: String,
    pub experiment: Outline,
}

/// The experiment without its commands, paths and hosts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub design: Design,
    pub factors: Vec<FactorInfo>,
    pub variants: Vec<Levels>,
    pub workloads: Vec<String>,
    /// What decides the work that was done, so that files with other work do not pass for repeats.
    #[serde(default)]
    pub settings: IndexMap<String, String>,
    pub rounds: Option<u32>,
    pub budget_seconds: Option<f64>,
    pub precision: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Box<Search>>,
}

/// A round on one line, so that it is on disk entirely or not at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// From 0.
    pub number: u32,
    pub seconds: f64,
    /// For each workload, in the order in which its variants ran.
    pub readings: Vec<Reading>,
}

/// What one workload gave under one variant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub variant: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed: f32,
    /// Row index and value.
    pub values: Vec<(u32, f64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// Inside a reading, where releases without `explain` pass over them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<Profile>,
}

fn is_zero(share: &f32) -> bool {
    *share == 0.0
}
