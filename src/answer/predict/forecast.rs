//! What `predict` answers.

use schemars::JsonSchema;
use serde::Serialize;

use super::model::Part;
use super::situation::Situation;
use crate::answer::analysis::Caveat;
use crate::record::{Code, Levels};

/// What `spectax predict` prints with `--format json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Forecast {
    schema: u32,
    /// Null for the system.
    pub program: Option<String>,
    pub seconds: f64,
    pub rates: Rates,
    /// CPU seconds in a second.
    pub cpus_used: f64,
    /// Bytes.
    pub resident: f64,
    pub limit: Option<f64>,
    pub predictions: Vec<Prediction>,
    pub warnings: Vec<Caveat>,
}

/// In a second.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Rates {
    syscalls: f64,
    context_switches: f64,
    page_faults: f64,
    interrupts: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Prediction {
    pub levels: Levels,
    pub baseline: Levels,
    /// Of CPU time, for the same work. Null where the unit costs cannot tell a gain from a loss, and
    /// with the warning `estimated`.
    pub change: Option<f64>,
    /// Null if the unit costs have none.
    pub interval: Option<[f64; 2]>,
    /// The cost may lie above the interval.
    pub lower_bound: bool,
    /// The subject runs under `levels` now, so the cost is part of what was watched.
    pub already_paid: bool,
    pub cpu: CpuShares,
    /// Null without a limit, or if the figures allow either answer.
    pub over_limit: Option<bool>,
    pub parts: Vec<Part>,
    /// Without results, the running mitigations whose cost lies outside the interval.
    pub unbounded: Vec<&'static str>,
    /// Without results, whether the cost may be large enough to be worth the reboots.
    pub worth_measuring: Option<bool>,
    /// The command that would measure it. Null on a machine with no mitigation to switch.
    pub check: Option<String>,
    pub warnings: Vec<Code>,
    #[serde(skip)]
    pub names: [String; 2],
}

/// Shares of one CPU, or for the system of all of them.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Cpu")]
pub struct CpuShares {
    /// Without results, what it uses now.
    pub before: f64,
    /// Null without a `change`.
    pub after: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

impl Forecast {
    pub(super) fn new(
        situation: &Situation,
        predictions: Vec<Prediction>,
        warnings: impl IntoIterator<Item = Caveat>,
    ) -> Self {
        let usage = situation.usage;
        Self {
            schema: 1,
            program: usage.program.clone(),
            seconds: usage.seconds,
            rates: Rates {
                syscalls: usage.syscalls,
                context_switches: usage.per_second.switches,
                page_faults: usage.per_second.faults,
                interrupts: usage.per_second.interrupts,
            },
            cpus_used: usage.per_second.cpu,
            resident: usage.resident,
            limit: situation.limit,
            predictions,
            warnings: warnings.into_iter().collect(),
        }
    }
}
