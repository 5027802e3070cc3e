use schemars::JsonSchema;
use serde::Serialize;

use super::contrast::Contrast;
use super::pairs::Pair;
use super::verdict::{Judgement, worse_sign};
use crate::record::{Code, Levels, Row};

/// One metric of one workload under two variants.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    #[serde(flatten)]
    pub row: Row,
    pub baseline: Side,
    pub other: Side,
    #[serde(flatten)]
    pub outcome: Judgement,
    /// The change net of the controls' own, under `control-drift`.
    pub net_change: Option<f64>,
    /// Under `single-boot`, the interval if boots did not differ. It supports no verdict.
    pub within_boot: Option<[f64; 2]>,
    pub warnings: Vec<Code>,
    /// The gravest doubt among `warnings` that is not waived.
    #[serde(skip)]
    pub doubt: Option<Code>,
    #[serde(skip)]
    pub pair: Pair,
    #[serde(skip)]
    pub row_index: usize,
    #[serde(skip)]
    pub(super) contrast: Contrast,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Side {
    pub levels: Levels,
    /// The median over rounds or runs.
    pub value: f64,
    /// The number of independent values behind the interval: rounds, runs or boots.
    pub n: usize,
}

impl Comparison {
    /// The log of the change, positive where it is for the worse.
    pub fn harm(&self) -> Option<f64> {
        Some(self.contrast.centre? * worse_sign(&self.row))
    }
}
