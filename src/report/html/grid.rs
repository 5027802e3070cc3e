//! The page's plain tables: the matrix of variants, and how the hosts differ.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::answer::analysis::Report;
use crate::record::{Dataset, Design};
use crate::report::grouped;
use crate::report::words::{name, variant};

/// A matrix with more variants than this would be too wide to read.
const MOST_VARIANTS: usize = 16;

pub struct Grid {
    pub title: &'static str,
    pub caption: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn matrix(report: &Report, data: &Dataset) -> Option<Grid> {
    if data.design != Design::Matrix || !(2..MOST_VARIANTS).contains(&report.groups.len()) {
        return None;
    }
    let mut rows = IndexSet::new();
    let mut shares = HashMap::new();
    for comparison in report.comparisons.iter().filter(|c| c.row.primary) {
        rows.insert(comparison.row_index);
        let share = comparison
            .outcome
            .change
            .map(|by| format!("{:.1}%", 100.0 * (1.0 + by)));
        shares.insert((comparison.row_index, comparison.pair.other), share);
    }
    let variants = || report.groups.iter().map(|group| group.pair.other);
    let row = |row: usize| {
        let cells =
            variants().map(|v| shares.get(&(row, v)).cloned().flatten().unwrap_or_default());
        [name(&data.rows[row])].into_iter().chain(cells).collect()
    };
    let columns = variants().map(|variant| data.variants[variant].levels.to_string());
    let baseline = &data.variants[report.groups[0].pair.baseline].levels;
    Some(Grid {
        title: "Matrix",
        caption: format!("Each variant's value as a share of the baseline's ({baseline})."),
        columns: ["workload".to_owned()].into_iter().chain(columns).collect(),
        rows: rows.into_iter().map(row).collect(),
    })
}

pub fn hosts(report: &Report, data: &Dataset) -> Option<Grid> {
    let variants = grouped(report.hosts.iter().flat_map(|host| {
        let keys = host
            .differences
            .iter()
            .map(|d| [&d.what, &d.before, &d.after]);
        keys.map(|key| (key, variant(data, &host.levels)))
    }));
    let row = |([what, before, after], variants): ([&String; 3], Vec<String>)| {
        Vec::from([what, before, after, &variants.join("; ")].map(String::clone))
    };
    (!variants.is_empty()).then(|| Grid {
        title: "How the hosts differ",
        caption: "Everything that was read differently on the two sides of a comparison."
            .to_owned(),
        columns: ["what", "baseline", "other", "variant"]
            .map(str::to_owned)
            .to_vec(),
        rows: variants.into_iter().map(row).collect(),
    })
}
