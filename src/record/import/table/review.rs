//! What only the whole table shows.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::record::{Code, Dataset, Row, Warning};

/// `Off` beside `off` is more likely a slip than two levels, but only the user knows.
pub fn spellings(data: &Dataset) -> Option<Warning> {
    let rows = data
        .rows
        .iter()
        .map(|row| format!("{} {}", row.workload, row.metric));
    let variants = data
        .variants
        .iter()
        .map(|variant| variant.levels.to_string());
    let mut seen = HashMap::new();
    rows.chain(variants).find_map(|name| {
        let other = seen
            .insert(name.to_lowercase(), name.clone())
            .filter(|other| *other != name)?;
        let message =
            format!("`{other}` and `{name}` differ only in letter case, and were kept apart.");
        Some(Warning::new(Code::Note, message))
    })
}

/// Beside `real`, `user` and `sys` explain the result and are not it.
pub fn demote_cpu_times(rows: &IndexSet<Row>) -> IndexSet<Row> {
    let is = |row: &Row, metric| row.metric.eq_ignore_ascii_case(metric);
    let timed: IndexSet<&str> = rows
        .iter()
        .filter(|row| is(row, "real"))
        .map(|row| row.workload.as_str())
        .collect();
    let explains =
        |row: &Row| (is(row, "user") || is(row, "sys")) && timed.contains(row.workload.as_str());
    let demoted = rows.iter().map(|row| Row {
        primary: !explains(row),
        ..row.clone()
    });
    demoted.collect()
}
