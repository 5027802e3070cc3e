//! The arithmetic: each rate times its cost, and what can move the sum either way.

use schemars::JsonSchema;
use serde::Serialize;

use super::costs::Costs;
use super::range::Range;
use super::source::Source;
use crate::agent::counters::Usage;

/// A subject that sleeps this often for each second of CPU time waits for its work.
const EVENT_LOOP_WAITS: f64 = 1000.0;
/// With more calls than this for each sleep, it does all that it can at a wake-up already.
const LONGEST_BATCH: f64 = 500.0;
/// Slowed down, it finds more work at each wake-up, and may pay as little as this share.
pub const BATCHED: f64 = 0.25;
/// A machine that is busier than this has no idle time to batch in.
const SATURATED: f64 = 0.95;
/// The most of its CPU time that a subject is taken to pay already.
const MOST_PAID: f64 = 0.95;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Part {
    pub source: Source,
    /// In a second.
    pub rate: Option<f64>,
    /// Seconds added to each. Null where the unit cost is unclear, which then only widens the range.
    pub cost: Option<f64>,
    /// Its part of the prediction's `change`, and of that one's `interval`. The first is null with
    /// the warning `estimated`.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

pub struct Charges {
    /// CPUs used without the change.
    pub before: f64,
    pub change: Range,
    pub parts: Vec<Part>,
}

pub fn bill(costs: &Costs, usage: &Usage, already_paid: bool) -> Charges {
    let rates = usage.per_second;
    // An interrupt enters as a fault does, without the work that follows. It is cheaper where it
    // finds the CPU in the kernel already.
    let interrupt = costs.fault.map(|fault| {
        let entry = |fault: f64, call: f64| fault.min(call).max(0.0);
        let high = entry(fault.high, costs.syscall.high);
        Range::new(entry(fault.mid, costs.syscall.mid), [0.0, high])
    });
    let counted = [
        (
            Source::Syscalls,
            usage.syscalls,
            usage.doubt,
            Some(costs.typical_call),
        ),
        (Source::ContextSwitches, rates.switches, 0.0, costs.switch),
        (Source::PageFaults, rates.faults, 0.0, costs.fault),
        (Source::Interrupts, rates.interrupts, 0.0, interrupt),
    ];
    let mut lines = Vec::new();
    for (source, rate, doubt, cost) in counted {
        lines.extend(cost.map(|cost| {
            let added = cost.times(rate).stretched(1.0 / (1.0 + doubt), 1.0 + doubt);
            (source, Some((rate, cost.mid)), added)
        }));
    }
    let sum = |lines: &[(_, _, Range)]| {
        lines
            .iter()
            .fold(Range::default(), |sum, line| sum.plus(line.2))
    };
    let entries = sum(&lines);
    if costs.repeated {
        let allowances = [
            (Source::ColdCaches, Some(cold_caches(entries, usage))),
            (Source::WorkingSet, refills(costs, usage)),
            (Source::Batching, batching(entries, usage)),
        ];
        for (source, end) in allowances {
            lines.extend(end.map(|end| (source, None, Range::new(0.0, [0.0, end]))));
        }
    }
    let added = sum(&lines);
    let without = |added: f64| match already_paid {
        true => (rates.cpu - added).max(rates.cpu * (1.0 - MOST_PAID)),
        false => rates.cpu,
    };
    let before = without(added.mid);
    let part = |(source, priced, added): (Source, Option<(f64, f64)>, Range)| Part {
        source,
        rate: priced.map(|(rate, _)| rate),
        cost: priced
            .map(|(_, cost)| cost)
            .filter(|_| !costs.unproven.contains(&source)),
        change: Some(added.mid / before),
        interval: costs.repeated.then(|| added.times(1.0 / before).ends()),
    };
    Charges {
        before,
        change: added.map(|added| match already_paid {
            true => rates.cpu / without(added) - 1.0,
            false => (added / before).max(-MOST_PAID),
        }),
        parts: lines.into_iter().map(part).collect(),
    }
}

/// Unit costs come from loops, whose few lines stay in the caches and the branch predictor. Real
/// programs paid up to as much again. One that does little between entries is such a loop itself.
fn cold_caches(entries: Range, usage: &Usage) -> f64 {
    let again = entries.mid.abs().min(usage.per_second.cpu);
    again.copysign(entries.mid)
}

/// The most CPU time a second that refilling the TLB could take, if all resident memory were in use.
fn refills(costs: &Costs, usage: &Usage) -> Option<f64> {
    let (rates, sizes) = (
        usage.per_second,
        costs.sweep.iter().map(|point| point.bytes),
    );
    let ceiling = sizes
        .filter(|size| *size >= usage.resident)
        .fold(f64::INFINITY, f64::min);
    let entries = usage.syscalls + rates.faults + rates.interrupts;
    // A long walk's noise would otherwise pass for a cost.
    let dearer = costs
        .sweep
        .iter()
        .filter(|point| point.bytes <= ceiling && point.added.low > costs.syscall.high);
    // Between two entries there may not be the time for a whole walk.
    let each = dearer.map(|point| {
        (point.added.high - costs.syscall.mid) * entries.min(rates.cpu / point.seconds)
    });
    (!costs.sweep.is_empty()).then(|| each.fold(0.0, f64::max))
}

/// The most CPU time a second that a subject with idle time could save, as a negative number.
fn batching(entries: Range, usage: &Usage) -> Option<f64> {
    (batches(usage) && entries.low > 0.0).then_some((BATCHED - 1.0) * entries.low)
}

/// Whether it often waits for work, so that slowing it changes how much it finds at a wake-up.
pub fn batches(usage: &Usage) -> bool {
    let rates = usage.per_second;
    let waits = match usage.program {
        Some(_) => rates.waits,
        None if rates.cpu < SATURATED * usage.cpus as f64 => rates.switches / 2.0,
        None => 0.0,
    };
    waits > EVENT_LOOP_WAITS * rates.cpu && waits * LONGEST_BATCH > usage.syscalls
}
