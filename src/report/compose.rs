//! Puts an analysis into words and tables.

use super::view::{View, coded, grouped};
use super::{blocks, conclusion, notes};
use crate::answer::analysis::Report;
use crate::prose::list;
use crate::record::{Code, Dataset, Levels};

impl View {
    pub fn new(report: &Report, data: &Dataset) -> Self {
        let blocks = blocks::blocks(report, data);
        let mut warnings: Vec<_> = report.warnings.iter().collect();
        warnings.sort_by_key(|warning| warning.code == Code::Note);
        Self {
            title: report.title.clone(),
            date: report.date.clone(),
            hosts: hosts(report),
            notes: notes::notes(report, data, &blocks),
            warnings: warnings.into_iter().map(coded).collect(),
            conclusion: conclusion::conclusion(report, data),
            blocks,
        }
    }
}

/// One line if all variants ran on the same machine, else one for each machine.
pub fn hosts(report: &Report) -> Vec<String> {
    let hosts = report.hosts.iter();
    let mut machines = grouped(hosts.map(|host| (host.state.headline(), &host.levels)));
    machines.shift_remove("");
    if machines.len() == 1 {
        return machines.into_keys().collect();
    }
    let line = |(machine, own): (&String, &Vec<&Levels>)| {
        let shared = Levels::shared(own.iter().copied());
        let fitting = machines
            .values()
            .flatten()
            .filter(|it| it.includes(&shared));
        // The levels that they share name it, unless a variant on another machine has those too.
        match fitting.count() == own.len() {
            true => format!("{shared}: {machine}"),
            false => format!("{}: {machine}", list(own, 1)),
        }
    };
    machines.iter().map(line).collect()
}
