//! Where a timed command's added time went: into user time, system time or waiting.

use crate::answer::analysis::{Comparison, Pairing, Reason, Report, Verdict};
use crate::record::{Code, Unit};
use crate::report::figures::values;

/// For the largest loss that has `user` and `sys` beside its `real`.
pub fn split_of_loss(group: &Pairing, report: &Report) -> Option<String> {
    let rows = report.of(group);
    let is_single = |c: &Comparison| {
        matches!(
            c.outcome.reason,
            Some(Reason::SingleRun | Reason::SingleBoot)
        )
    };
    let is_loss = |c: &&Comparison| {
        let is_seen = is_single(c) && c.doubt.is_none() && c.outcome.change > Some(report.margin);
        c.row.metric == "real"
            && c.row.unit == Unit::Seconds
            && (c.outcome.verdict == Verdict::Worse || is_seen)
    };
    let losses = Vec::from_iter(rows.iter().filter(is_loss));
    let real = losses
        .iter()
        .max_by(|a, b| a.harm().unwrap_or(0.0).total_cmp(&b.harm().unwrap_or(0.0)))?;
    let part = |metric| {
        rows.iter().find(|c| {
            c.row.workload == real.row.workload
                && c.row.metric == metric
                && c.row.unit == Unit::Seconds
        })
    };
    let (user, system) = (part("user")?, part("sys")?);
    let [lost, in_user, in_system] = [real, user, system].map(added);
    if lost <= 0.0 {
        return None;
    }
    let amount = |seconds: f64| {
        let [size] = values([seconds.abs()], &Unit::Seconds);
        format!("{}{size}", if seconds < 0.0 { '−' } else { '+' })
    };
    let both = format!("user {}, system {}", amount(in_user), amount(in_system));
    let loss = match rows.iter().filter(|c| c.row.metric == "real").count() {
        1 => "The loss".to_owned(),
        _ => format!("The loss of {}", real.row.workload),
    };
    let (name, larger) = if in_system > in_user {
        ("system", system)
    } else {
        ("user", user)
    };
    let (most, cpu) = (in_user.max(in_system), in_user + in_system);
    let place = if most < lost / 3.0 && cpu < lost / 2.0 {
        // Among other work, more CPU time also means more waiting for a CPU.
        if report.warnings.iter().any(|it| it.code == Code::Noisy) {
            return None;
        }
        "mostly in waiting, not in CPU time".to_owned()
    } else if matches!(
        larger.outcome.reason,
        Some(Reason::TooWide | Reason::CoarseClock)
    ) {
        return None;
    } else if most >= 0.6 * cpu {
        format!("mostly in {name} time")
    } else {
        "in user and system time alike".to_owned()
    };
    Some(format!("{loss} is {place} ({both})."))
}

/// Seconds, by the paired estimate where there is one: two medians need not be of like rounds.
fn added(comparison: &Comparison) -> f64 {
    let (before, after) = (comparison.baseline.value, comparison.other.value);
    let paired = comparison
        .outcome
        .change
        .filter(|_| comparison.outcome.interval.is_some());
    paired.map_or(after - before, |change| before * change)
}
