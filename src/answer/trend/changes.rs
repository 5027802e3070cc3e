//! What else differs between two nights.

use crate::host::Difference;
use crate::prose::{join, one_line};
use crate::record::{MACHINES, Night};

/// Beside a machine's name, the columns of a table that tell its state.
const OF_HOST: &str = "kernel cmdline microcode cpu distribution distro os governor smt thp mitigations bios firmware hypervisor";

#[derive(Default)]
pub struct Changes {
    /// As in `kernel 6.1.50 → 6.1.55`.
    pub host: Vec<String>,
    /// A commit, or a setting of the workload.
    pub other: Vec<String>,
}

/// `workloads` are all that the history has, so that the others' settings can be left out.
pub fn between(before: &Night, after: &Night, workload: &str, workloads: &[&str]) -> Changes {
    let differences = match (&before.host, &after.host) {
        (Some(before), Some(after)) if before != after => before.differences(after),
        _ => Vec::new(),
    };
    let mut changes = Changes {
        host: differences.iter().map(describe).collect(),
        other: Vec::new(),
    };
    for (name, now) in &after.facts {
        let Some(was) = before.fact(name).filter(|was| was != now) else {
            continue;
        };
        let is_about = |workload: &str| {
            name.strip_prefix(workload)
                .is_some_and(|it| it.starts_with(' '))
        };
        let is_told = differences.iter().any(|it| it.what == *name);
        if is_told || !is_about(workload) && workloads.iter().any(|other| is_about(other)) {
            continue;
        }
        let lower = name.to_lowercase();
        let is_of_host = |word| {
            OF_HOST
                .split(' ')
                .chain(MACHINES)
                .any(|known| known == word)
        };
        let is_digest = [was, now]
            .iter()
            .all(|it| it.starts_with('#') && it.len() == 4);
        let text = one_line(&match is_digest {
            true => format!("another {name}"),
            false => format!("{name} {was} → {now}"),
        });
        match lower.split([' ', '_', '-']).any(is_of_host) {
            true => changes.host.push(text),
            false => changes.other.push(text),
        }
    }
    changes
}

/// Of a mitigation's long line, only the fields that differ.
fn describe(
    Difference {
        what,
        before,
        after,
        mitigation,
        ..
    }: &Difference,
) -> String {
    let only_in = |line: &str, other: &str| {
        let others = Vec::from_iter(other.split([';', ',']).map(str::trim));
        let own = line.split([';', ',']).map(str::trim);
        join(own.filter(|field| !others.contains(field)), "; ")
    };
    match (only_in(before, after), only_in(after, before)) {
        _ if !mitigation => format!("{what} {before} → {after}"),
        (lost, gained) if lost.is_empty() => format!("{what} gained \"{gained}\""),
        (lost, gained) if gained.is_empty() => format!("{what} lost \"{lost}\""),
        (lost, gained) => format!("{what} \"{lost}\" → \"{gained}\""),
    }
}
