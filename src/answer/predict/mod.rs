//! Rates of kernel entries times their measured costs: the CPU time that a change would add. Without
//! such costs, bounds on what the running mitigations add. No I/O.

mod bounds;
mod caveats;
mod check;
mod costs;
mod forecast;
mod model;
mod range;
mod situation;
mod source;
mod unmeasured;

#[cfg(test)]
mod tests;

pub use check::{EACH_SIDE, PLACEHOLDER};
pub use costs::Prices;
pub use forecast::{Forecast, Prediction};
pub use model::Part;
pub use situation::Situation;
pub use source::Source;
pub use unmeasured::{WORTH_MEASURING, estimate};

use crate::error::Result;
use crate::record::Code;
use costs::{Costs, MARGIN};
use forecast::CpuShares;
use range::Range;

pub fn predict(prices: &Prices, situation: &Situation) -> Result<Forecast> {
    let usage = situation.usage;
    situation.refuse_idle()?;
    let mut warnings = caveats::carried(prices);
    warnings.extend(caveats::other_machine(prices, situation.host));
    warnings.extend(caveats::partial_count(usage));
    warnings.extend(caveats::bursts(usage));
    let mut predictions = Vec::new();
    for costs in &prices.changes {
        let gaps = caveats::gaps(costs);
        let lower_bound = usage.partial.is_some() || usage.bursts || !gaps.is_empty();
        let already_paid = costs.is_in_force(situation);
        let mut bill = model::bill(costs, usage, already_paid);
        let scale = situation.scale();
        let after = bill
            .change
            .map(|change| bill.before * (1.0 + change) / scale);
        let is_clear = is_clear(costs, bill.change);
        let misfit = caveats::misfit(costs, usage).filter(|_| is_clear && !is_small(bill.change));
        let is_told = is_clear && misfit.is_none();
        let over_limit = situation.limit.and_then(|limit| match after {
            _ if already_paid => Some(after.mid > limit),
            _ if !costs.repeated => None,
            _ if after.low > limit => Some(true),
            _ => (after.high <= limit && !lower_bound).then_some(false),
        });
        let mut codes = costs.warnings.clone();
        codes.extend(lower_bound.then_some(Code::LowerBound));
        if let Some(misfit) = misfit {
            codes.push(misfit.code);
            warnings.insert(misfit);
            bill.parts.iter_mut().for_each(|part| part.change = None);
        }
        warnings.extend(gaps.into_iter().filter(|_| is_clear));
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
            unbounded: Vec::new(),
            worth_measuring: None,
            check: Some(check::command(costs, situation)),
            warnings: codes,
            names: costs.names.clone(),
        });
    }
    warnings.insert(caveats::unseen());
    Ok(Forecast::new(situation, predictions, warnings))
}

/// Whether the unit costs support a figure: they show its sign, or that it is too small to matter.
fn is_clear(costs: &Costs, change: Range) -> bool {
    let has_sign = change.low > 0.0 || change.high < 0.0;
    let is_small = costs.repeated && is_small(change);
    is_small || (has_sign && (costs.repeated || !costs.unproven.contains(&Source::Syscalls)))
}

fn is_small(change: Range) -> bool {
    change.ends().iter().all(|end| end.abs() <= MARGIN)
}
