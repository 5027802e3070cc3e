//! What analysis finds. These types are the JSON report, and their comments its schema's text.

use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use super::bill::Bill;
use super::comparison::Comparison;
use super::drift::Controls;
use super::hosts::VariantHost;
use super::interaction::Interaction;
use super::pairs::Pair;
use crate::record::{Code, Dataset, Levels, Row, Warning};

/// What `spectax run`, `resume`, `report` and `compare` print with `--format json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    /// The version of this shape. Keys may be added within a version.
    pub schema: u32,
    /// From `--title`.
    pub title: Option<String>,
    /// The day on which it was measured, in UTC, or `FIRST to LAST`. Null where no file says.
    pub date: Option<String>,
    /// A change within this share is too small to matter.
    pub margin: f64,
    pub summaries: Vec<Summary>,
    pub comparisons: Vec<Comparison>,
    pub interactions: Vec<Interaction>,
    /// Filled by `run --breakdown`.
    pub bills: Vec<Bill>,
    pub hosts: Vec<VariantHost>,
    /// Rows found on one side only.
    pub unmatched: Vec<Unmatched>,
    pub warnings: Vec<Caveat>,
    /// The doubts that were raised, and waived by `--trust`.
    pub trusted: Vec<Code>,
    #[serde(skip)]
    pub groups: Vec<Pairing>,
    /// The workloads that were asked for and could not run.
    #[serde(skip)]
    pub not_measured: Vec<String>,
}

/// One metric of one workload under one variant.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Summary {
    pub levels: Levels,
    #[serde(flatten)]
    pub row: Row,
    /// The median over rounds or runs.
    pub value: f64,
    pub min: f64,
    pub max: f64,
    /// The number of rounds or runs.
    pub n: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Unmatched {
    /// The variant that has the row.
    pub levels: Levels,
    #[serde(flatten)]
    pub row: Row,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Caveat {
    pub code: Code,
    pub message: String,
}

impl Caveat {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }
}

/// The comparisons of one pair of variants, and what holds for all of them.
#[derive(Debug)]
pub struct Pairing {
    pub pair: Pair,
    /// Into `Report::comparisons`.
    pub comparisons: Range<usize>,
    pub proof: Option<ProvenIn>,
    pub controls: Controls,
    /// Those that the samples raise, beyond what the run recorded.
    pub(super) doubts: Vec<Warning>,
}

/// How often the two variants' states were read back and found to differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProvenIn {
    Rounds(usize),
    Boots(usize),
}

impl Report {
    /// `data` for a table, which holds the runs' values and not what they did. The doubts that only
    /// that shows become warnings of its own.
    pub fn with_doubts_recorded<'a>(&self, data: &'a Dataset) -> Cow<'a, Dataset> {
        let on_work = [Code::WorkDiffers, Code::OutOfReach, Code::LeftRunning];
        let mut data = Cow::Borrowed(data);
        let doubts = self.groups.iter().flat_map(|group| &group.doubts);
        for doubt in doubts.filter(|doubt| on_work.contains(&doubt.code)) {
            data.to_mut().warnings.push(doubt.clone());
        }
        data
    }

    pub fn of(&self, group: &Pairing) -> &[Comparison] {
        &self.comparisons[group.comparisons.clone()]
    }
}
