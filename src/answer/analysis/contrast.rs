//! A weighted sum of cells' logs: a ratio of two, or the ratio of two ratios.

use schemars::JsonSchema;
use serde::Serialize;

use super::cells::{Cell, across_rounds};
use super::tail::Tail;
use crate::estimate::{Estimate, mean};
use crate::record::{Code, MOST_FAILED};

/// Why a comparison is `unclear`. More reasons may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(with = "String")]
pub enum Reason {
    NoEffect,
    Errors,
    Zero,
    SingleRun,
    SingleBoot,
    Observed,
    CoarseClock,
    Intermittent,
    TooWide,
    ManyComparisons,
    WorkDiffers,
    OutOfReach,
    LeftRunning,
    LostRounds,
    CarryOver,
    FewInvocations,
}

impl Reason {
    pub fn is_doubt(self) -> bool {
        (Code::DOUBTS.into_iter()).any(|code| Self::of_doubt(code) == Some(self))
    }

    pub fn of_doubt(code: Code) -> Option<Self> {
        Some(match code {
            Code::WorkDiffers => Self::WorkDiffers,
            Code::OutOfReach => Self::OutOfReach,
            Code::LeftRunning => Self::LeftRunning,
            Code::LostRounds => Self::LostRounds,
            Code::CarryOver => Self::CarryOver,
            Code::RareCost => Self::Intermittent,
            _ => return None,
        })
    }
}

/// What counts as one independent value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counting {
    /// Rounds that all cells share, or else runs.
    Rounds,
    /// Runs, or rounds of separate experiments.
    Runs,
    Boots,
    /// Watched hosts, told apart by their boots.
    Hosts,
}

/// All figures are logs.
#[derive(Debug, Clone, Default)]
pub struct Contrast {
    pub centre: Option<f64>,
    pub estimate: Option<Estimate>,
    /// The arithmetic mean, where the estimate hides something that strikes now and then.
    pub tail: Option<Tail>,
    /// The user has waived whatever `tail` would forbid.
    pub trusts_tail: bool,
    /// Invocations scatter more than their runs explain, so more runs would not narrow the interval.
    pub drifted: bool,
    /// The change is no more than one invocation can differ from the next.
    pub may_be_drift: bool,
    /// What the runs would say if boots did not differ.
    pub within_boot: Option<Estimate>,
    /// How many independent values each cell gave.
    pub counts: Vec<usize>,
    pub paired: bool,
    /// What `counts` counts, in the plural.
    pub counted: &'static str,
    /// Why no verdict is possible, whatever the figures.
    pub obstacle: Option<Reason>,
}

impl Contrast {
    pub fn ratio(baseline: &Cell, other: &Cell, counting: Counting) -> Self {
        Self::new(&[baseline, other], &[-1.0, 1.0], counting)
    }

    pub fn new(cells: &[&Cell], weights: &[f64], counting: Counting) -> Self {
        let without_ratio = |obstacle| Self {
            counts: cells.iter().map(|cell| cell.samples.len()).collect(),
            obstacle: Some(obstacle),
            ..Self::default()
        };
        let contrast = if cells.iter().any(|cell| cell.all_failed) {
            without_ratio(Reason::Errors)
        } else if cells.iter().any(|cell| cell.values().any(|v| v <= 0.0)) {
            without_ratio(Reason::Zero)
        } else {
            match counting {
                Counting::Rounds => {
                    Self::by_round(cells, weights).unwrap_or_else(|| Self::by_run(cells, weights))
                }
                Counting::Runs => Self::by_run(cells, weights),
                Counting::Boots => Self::by_boot(cells, weights, Reason::SingleBoot),
                Counting::Hosts => Self::by_boot(cells, weights, Reason::Observed),
            }
        };
        if cells.iter().any(|cell| cell.failed > MOST_FAILED) {
            return Self {
                estimate: None,
                obstacle: Some(Reason::Errors),
                ..contrast
            };
        }
        contrast
    }

    /// None unless most rounds are shared.
    fn by_round(cells: &[&Cell], weights: &[f64]) -> Option<Self> {
        let ratios = across_rounds(cells, |values| {
            let terms = values.iter().zip(weights);
            terms.map(|(value, weight)| weight * value.ln()).sum()
        });
        let shortest = cells.iter().map(|cell| cell.samples.len()).min()?;
        if ratios.len() * 2 <= shortest {
            return None;
        }
        let estimate = Estimate::paired(&ratios);
        let centre = estimate.map_or_else(|| mean(&ratios), |estimate| estimate.centre);
        Some(Self {
            centre: Some(centre),
            estimate,
            counts: vec![ratios.len(); cells.len()],
            paired: true,
            counted: "rounds",
            obstacle: estimate.is_none().then_some(Reason::SingleRun),
            ..Self::default()
        })
    }

    fn by_run(cells: &[&Cell], weights: &[f64]) -> Self {
        let sides = cells.iter().map(|cell| cell.values().collect());
        let in_rounds = cells.iter().all(|cell| cell.has_rounds);
        Self {
            counted: if in_rounds { "rounds" } else { "runs" },
            ..Self::unpaired(sides, weights, Reason::SingleRun)
        }
    }

    fn by_boot(cells: &[&Cell], weights: &[f64], if_single: Reason) -> Self {
        let sides = cells.iter().map(|cell| cell.by_boot());
        let mut contrast = Self::unpaired(sides, weights, if_single);
        contrast.counted = match if_single {
            Reason::Observed => "hosts",
            _ => "boots",
        };
        if contrast.obstacle == Some(Reason::SingleBoot) {
            let runs = Self::by_run(cells, weights);
            contrast.centre = runs.centre;
            contrast.within_boot = runs.estimate;
        }
        contrast
    }

    fn unpaired(sides: impl Iterator<Item = Vec<f64>>, weights: &[f64], if_single: Reason) -> Self {
        let (mut centre, mut counts, mut terms) = (0.0, Vec::new(), Vec::new());
        for (values, &weight) in sides.zip(weights) {
            let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
            centre += weight * mean(&logs);
            counts.push(logs.len());
            terms.extend(Estimate::mean(&logs).map(|side| (side, weight)));
        }
        let estimate = Estimate::welch(&terms).filter(|_| terms.len() == weights.len());
        Self {
            centre: Some(centre),
            estimate,
            counts,
            obstacle: estimate.is_none().then_some(if_single),
            ..Self::default()
        }
    }

    /// For the ratio of these two cells.
    pub fn weigh_tail(&mut self, sides: [&Cell; 2], margin: f64) {
        self.tail = (self.usable()).and_then(|e| Tail::find(sides, e.centre, self.paired, margin));
    }

    /// The tail, if a verdict must heed it.
    pub fn heeded_tail(&self) -> Option<Tail> {
        self.tail.filter(|_| !self.trusts_tail)
    }

    /// The estimate, if a verdict may rest on it.
    pub fn usable(&self) -> Option<Estimate> {
        self.estimate.filter(|_| self.obstacle.is_none())
    }
}
