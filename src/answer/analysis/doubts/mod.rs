//! Signs that two variants did not do the same work, or that the factor did not reach it.
//!
//! A doubt is found here or was recorded by the run. Either way its rows get no verdict, unless the
//! user trusts it.

mod carry_over;
mod case;
mod left_running;
mod lost_rounds;
mod out_of_reach;
mod rare_cost;
mod work_differs;

use std::collections::HashMap;

use super::cells::Cells;
use super::comparison::Comparison;
use super::contrast::Reason;
use super::criteria::Criteria;
use crate::record::{Code, Dataset, Warning};
use case::Case;

/// Gives the evidence and the remedy, if there is a sign. It sees each row that is primary.
type Check = fn(&Case) -> Option<String>;

/// The rows that a sign puts in doubt.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// The one that it was found in.
    Row,
    /// All of that workload's.
    Workload,
}

#[rustfmt::skip]
const CHECKS: &[(Code, Extent, Check)] = &[
    (Code::OutOfReach, Extent::Workload, out_of_reach::check),
    (Code::WorkDiffers, Extent::Workload, work_differs::check),
    (Code::LeftRunning, Extent::Workload, left_running::check),
    (Code::LostRounds, Extent::Row, lost_rounds::check),
    (Code::CarryOver, Extent::Workload, carry_over::check),
    (Code::RareCost, Extent::Row, rare_cost::check),
];

/// Takes the verdict from those of one pair's comparisons that are in doubt. Returns the warnings
/// that the run has not recorded.
pub fn raise(
    data: &Dataset,
    cells: &Cells,
    comparisons: &mut [Comparison],
    criteria: Criteria,
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut of_workload: HashMap<&str, Vec<Code>> = HashMap::new();
    for comparison in comparisons.iter_mut().filter(|c| c.row.is_headline()) {
        let (pair, row) = (comparison.pair, &data.rows[comparison.row_index]);
        let cell = |variant| cells.get(variant, comparison.row_index);
        let (Some(baseline), Some(other)) = (cell(pair.baseline), cell(pair.other)) else {
            continue;
        };
        let case = Case {
            data,
            pair,
            row,
            sides: [baseline, other],
            contrast: &comparison.contrast,
            margin: criteria.margin,
        };
        let shared = of_workload.entry(&row.workload).or_default();
        for &(code, extent, check) in CHECKS {
            if shared.contains(&code) || comparison.warnings.contains(&code) {
                continue;
            }
            // Spikes are what a graver doubt looks like too.
            let explained = criteria
                .standing(shared)
                .or(criteria.standing(&comparison.warnings));
            if code == Code::RareCost && explained.is_some() {
                continue;
            }
            if let Some(message) = check(&case) {
                let warning = Warning::new(code, message).of_workload(&row.workload);
                warnings.push(warning.of_levels(data.variants[pair.own(data)].levels.clone()));
                match extent {
                    Extent::Row => comparison.warnings.push(code),
                    Extent::Workload => shared.push(code),
                }
            }
        }
    }
    for comparison in comparisons {
        let shared = of_workload.get(comparison.row.workload.as_str());
        for code in shared.into_iter().flatten() {
            if !comparison.warnings.contains(code) {
                comparison.warnings.push(*code);
            }
        }
        comparison.doubt = criteria.standing(&comparison.warnings);
        let obstacle = &mut comparison.contrast.obstacle;
        *obstacle = obstacle.or(comparison.doubt.and_then(Reason::of_doubt));
    }
    warnings
}
