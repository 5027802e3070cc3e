//! The parts that every kind of conclusion is made of.

use crate::answer::analysis::Comparison;
use crate::prose::list;
use crate::record::{Code, Row, Unit};
use crate::report::figures::rough;
use crate::report::words::{full_name, name};

/// How many variants, workloads or interactions get words of their own.
pub const MOST: usize = 3;

pub fn size(comparison: &Comparison) -> f64 {
    comparison.harm().map_or(0.0, f64::abs)
}

pub fn tag(rows: &[&Comparison]) -> String {
    let raised = Code::ARTIFICIAL
        .iter()
        .filter(|code| rows.iter().any(|c| c.warnings.contains(code)));
    match raised
        .map(|code| code.name())
        .collect::<Vec<_>>()
        .join(", ")
    {
        codes if codes.is_empty() => codes,
        codes => format!(" ({codes})"),
    }
}

pub fn names(rows: &[&Comparison]) -> String {
    // A server's rate stands beside its CPU time, and needs its own name.
    let named = |c: &&Comparison| match c.row.metric.as_str() {
        "rate" => full_name(&c.row),
        _ => name(&c.row),
    };
    list(rows.iter().map(named), MOST)
}

/// `syscall takes 3.6 times as long`
pub fn clause(comparison: &Comparison) -> String {
    effect(&comparison.row, comparison.outcome.change.unwrap_or(0.0))
}

/// The same for any change of a row.
pub fn effect(row: &Row, by: f64) -> String {
    let (unit, size) = (&row.unit, rough(by));
    if row.metric == "cpu" && *unit == Unit::Seconds {
        let amount = match by {
            1.0.. => format!("{:.1} times the", 1.0 + by),
            0.0.. => format!("{size} more"),
            _ => format!("{size} less"),
        };
        return format!("{} uses {amount} CPU time", row.workload);
    }
    let effect = match (*unit == Unit::Seconds, unit.is_rate(), by > 0.0) {
        (true, _, true) if by >= 1.0 => format!("takes {:.1} times as long", 1.0 + by),
        (true, _, true) => format!("takes {size} longer"),
        (true, _, false) => format!("takes {size} less time"),
        (_, true, rose) if name(row) != row.workload => {
            let verb = if rose { "rises" } else { "falls" };
            return format!("the rate of {} {verb} by {size}", name(row));
        }
        (_, true, true) => format!("gains {size} in rate"),
        (_, true, false) => format!("loses {size} of its rate"),
        (_, _, true) => format!("is {size} higher"),
        (_, _, false) => format!("is {size} lower"),
    };
    match name(row).as_str() {
        // Lines that start different programs.
        "command" => format!("a run {effect}"),
        name => format!("{name} {effect}"),
    }
}
