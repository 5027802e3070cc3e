//! Rates of kernel entries times their measured costs: the CPU time that a change would add. No I/O.

mod caveats;
mod check;
mod costs;
mod model;
mod range;
mod situation;
mod source;

#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Serialize;

pub use check::{EACH_SIDE, PLACEHOLDER};
pub use costs::Prices;
pub use model::Part;
pub use situation::Situation;
pub use source::Source;

use crate::answer::analysis::Caveat;
use crate::error::{Error, Result};
use crate::record::{Code, Levels};
use costs::{Costs, MARGIN};
use range::Range;

/// Under this share of one CPU, a process's few calls are its housekeeping.
const IDLE: f64 = 0.005;
/// Under this many CPU seconds, a command's figures are those of starting it.
const BRIEF: f64 = 0.005;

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
    /// Of CPU time, for the same work. Null where the unit costs cannot tell a gain from a loss.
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
    /// The command that would measure it.
    pub check: String,
    pub warnings: Vec<Code>,
    #[serde(skip)]
    pub names: [String; 2],
}

/// Shares of one CPU, or for the system of all of them.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Cpu")]
pub struct CpuShares {
    pub before: f64,
    /// Null without a `change`.
    pub after: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

pub fn predict(prices: &Prices, situation: &Situation) -> Result<Forecast> {
    let usage = situation.usage;
    refuse_idle(situation)?;
    let mut warnings = caveats::carried(prices);
    warnings.extend(caveats::other_machine(prices, situation.host));
    warnings.extend(caveats::partial_count(usage));
    warnings.extend(caveats::bursts(usage));
    let mut predictions = Vec::new();
    for costs in &prices.changes {
        let gaps = caveats::gaps(costs);
        let lower_bound = usage.partial.is_some() || usage.bursts || !gaps.is_empty();
        let already_paid = costs.is_in_force(situation);
        let bill = model::bill(costs, usage, already_paid);
        let scale = usage.program.as_ref().map_or(usage.cpus as f64, |_| 1.0);
        let after = bill
            .change
            .map(|change| bill.before * (1.0 + change) / scale);
        let is_told = is_told(costs, bill.change);
        let over_limit = situation.limit.and_then(|limit| match after {
            _ if already_paid => Some(after.mid > limit),
            _ if !costs.repeated => None,
            _ if after.low > limit => Some(true),
            _ => (after.high <= limit && !lower_bound).then_some(false),
        });
        let mut codes = costs.warnings.clone();
        codes.extend(lower_bound.then_some(Code::LowerBound));
        warnings.extend(gaps.into_iter().filter(|_| is_told));
        warnings.extend(caveats::unproven(costs));
        predictions.push(Prediction {
            levels: costs.levels[1].clone(),
            baseline: costs.levels[0].clone(),
            change: is_told.then_some(bill.change.mid),
            interval: costs.repeated.then(|| bill.change.ends()),
            lower_bound,
            already_paid,
            cpu: CpuShares {
                before: bill.before / scale,
                after: is_told.then_some(after.mid),
                interval: (costs.repeated && !already_paid).then(|| after.ends()),
            },
            over_limit,
            parts: bill.parts,
            check: check::command(costs, situation),
            warnings: codes,
            names: costs.names.clone(),
        });
    }
    warnings.insert(caveats::unseen());
    Ok(Forecast {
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
    })
}

/// Whether the unit costs support a figure: they show its sign, or that it is too small to matter.
fn is_told(costs: &Costs, change: Range) -> bool {
    let has_sign = change.low > 0.0 || change.high < 0.0;
    let is_small = costs.repeated && change.ends().iter().all(|end| end.abs() <= MARGIN);
    is_small || (has_sign && (costs.repeated || !costs.unproven.contains(&Source::Syscalls)))
}

fn refuse_idle(Situation { usage, command, .. }: &Situation) -> Result<()> {
    let (name, cpu) = (
        usage.program.as_deref().unwrap_or("the system"),
        usage.per_second.cpu,
    );
    if cpu < IDLE {
        let message = format!(
            "{name} was idle: it used {:.2}% of a CPU, which says nothing of its work",
            cpu * 100.0
        );
        Err(Error::usage(message).hint("watch it under its real load, or for longer with --time"))
    } else if !command.is_empty() && cpu * usage.seconds < BRIEF {
        let message = format!(
            "{name} used under {} ms of CPU time, too little to count",
            BRIEF * 1e3
        );
        Err(Error::usage(message).hint("give it more work, or measure it with `spectax run`"))
    } else {
        Ok(())
    }
}
