//! A fleet as tables and sentences.

use indexmap::{IndexMap, IndexSet};

use crate::answer::analysis::{Comparison, Reason, Report, Summary};
use crate::answer::fleet::{Fleet, Found, Group, Outlier};
use crate::host::State;
use crate::prose::{count, list};
use crate::record::Code;
use crate::report::figures::{cell, change, interval, values};
use crate::report::{Block, Line, View, coded, grouped, name};

/// Names in a list, and lines of one kind. JSON has them all.
const NAMES: usize = 5;
const LINES: usize = 20;

pub fn view(fleet: &Fleet) -> View {
    let mut blocks = Vec::new();
    for group in &fleet.groups {
        blocks.extend(group.reports.iter().flat_map(|r| tables(group, r)));
    }
    let unread = fleet
        .unread
        .iter()
        .map(|unread| format!("{}: {}", unread.file, unread.message));
    let findings = [
        ("less-protected", exposures(fleet)),
        ("outlier", outliers(fleet)),
        ("unread", unread.collect()),
    ];
    let mut warnings = Vec::new();
    for (kind, mut lines) in findings {
        if lines.len() > LINES + 1 {
            let more = lines.split_off(LINES).len();
            lines.push(format!("{more} more: `--format json` has them all."));
        }
        warnings.extend(lines.into_iter().map(|line| (kind, line)));
    }
    warnings.extend(fleet.warnings.iter().map(coded));
    let key = "Each host counts once, so an interval shows how hosts differ. One host gives none: `spectax report` on its file does.";
    let compared = fleet.reports().any(|report| !report.comparisons.is_empty());
    View {
        title: fleet.title.clone(),
        date: None,
        hosts: fleet
            .groups
            .iter()
            .map(|group| describe(group, fleet))
            .collect(),
        blocks,
        notes: Vec::from_iter(compared.then(|| key.to_owned())),
        warnings,
        conclusion: conclusion(fleet),
    }
}

fn describe(group: &Group, fleet: &Fleet) -> String {
    let key = &group.key;
    let mut facts = Vec::from_iter(key.cpu.model.clone());
    facts.extend(key.cpu.microcode.iter().map(|m| format!("microcode {m}")));
    facts.extend(key.kernel.release.iter().map(|r| format!("Linux {r}")));
    let files = &key.vulnerabilities;
    let open = (files.iter()).filter(|(_, found)| found.state == State::Vulnerable);
    let open = list(open.map(|(name, _)| name), NAMES);
    facts.extend((!open.is_empty()).then(|| format!("vulnerable to {open}")));
    // Otherwise two groups could read alike.
    let alike = |other: &&Group| other.key.cpu == key.cpu && other.key.kernel == key.kernel;
    if let Some(twin) = fleet.groups[..group.number - 1].iter().find(alike) {
        let others = &twin.key.vulnerabilities;
        let names: IndexSet<&String> = files.keys().chain(others.keys()).collect();
        let differing = (names.into_iter()).filter(|name| files.get(*name) != others.get(*name));
        let pti = (key.pti_active != twin.key.pti_active).then(|| "PTI".to_owned());
        facts.push(format!(
            "unlike group {} in {}",
            twin.number,
            list(pti.into_iter().chain(differing.cloned()), NAMES)
        ));
    }
    if facts.is_empty() {
        facts.push("their files do not describe the machine".to_owned());
    }
    let (hosts, names) = (count(group.hosts.len(), "host"), list(&group.hosts, NAMES));
    let facts = facts.join(" · ");
    format!("Group {}, {hosts} ({names}): {facts}", group.number)
}

fn tables(group: &Group, report: &Report) -> Vec<Block> {
    let mut blocks = Vec::new();
    for pair in &report.groups {
        let rows = report.of(pair);
        let (before, after) = (&rows[0].baseline.levels, &rows[0].other.levels);
        let (before, after) = (before.apart_from(after), after.apart_from(before));
        let title = format!("Group {}: {before} → {after}", group.number);
        let lines = rows.iter().filter(|c| c.row.primary).map(compared);
        let columns = ["hosts", "before", "after", "change", "95% interval"];
        blocks.push(Block::new(title, "workload", &columns, lines.collect()));
    }
    if report.groups.is_empty() {
        let title = format!("Group {}: over its hosts", group.number);
        let shown = report.summaries.iter().filter(|s| !s.row.control);
        let lines = shown.map(summarised).collect();
        let columns = ["hosts", "median", "least", "most"];
        blocks.push(Block::new(title, "workload", &columns, lines));
    }
    blocks.retain(|block| !block.lines.is_empty());
    blocks
}

fn compared(c: &Comparison) -> Line {
    let mut cells = vec![c.other.n.to_string()];
    cells.extend(values([c.baseline.value, c.other.value], &c.row.unit));
    cells.push(cell(c.outcome.change, change));
    cells.push(cell(c.outcome.interval, interval));
    let remark = match c.outcome.reason {
        Some(Reason::SingleRun) => "1 host",
        Some(Reason::NoEffect) => "no effect",
        _ => c.doubt.map_or("", Code::name),
    };
    Line {
        label: name(&c.row) + if c.row.control { " (control)" } else { "" },
        cells,
        outcome: Some(c.outcome.clone()),
        remark: remark.to_owned(),
        ..Line::default()
    }
}

fn summarised(s: &Summary) -> Line {
    let figures = values([s.value, s.min, s.max], &s.row.unit);
    Line {
        label: name(&s.row),
        cells: [s.n.to_string()].into_iter().chain(figures).collect(),
        ..Line::default()
    }
}

/// One line for all the hosts that lack the same.
fn exposures(fleet: &Fleet) -> Vec<String> {
    let mut alike: IndexMap<String, Vec<String>> = IndexMap::new();
    for own in fleet.less_protected.chunk_by(|a, b| a.host == b.host) {
        let lacking = list(own.iter().map(|exposure| &exposure.vulnerability), 10);
        let first = &own[0];
        let said = first
            .text
            .as_ref()
            .map_or("not reported".to_owned(), |text| format!("`{text}`"));
        let finding = format!(
            "against {lacking}. {} is {said} there, and `{}` on {} with the same CPU.",
            first.vulnerability,
            first.peers_text,
            count(first.peers, "host")
        );
        alike.entry(finding).or_default().push(first.host.clone());
    }
    let line = |(finding, hosts)| format!("{}: less protected {finding}", list(hosts, LINES));
    alike.into_iter().map(line).collect()
}

/// One line for each host.
fn outliers(fleet: &Fleet) -> Vec<String> {
    let finding = |outlier: &Outlier| {
        let row = name(&outlier.row);
        let (what, [own, usual]) = match outlier.figure {
            Found::Value(own) => (row, values([own, outlier.median], &outlier.row.unit)),
            Found::Change(own) => (
                format!("{row} under {}", outlier.levels),
                [own, outlier.median].map(change),
            ),
        };
        format!("{what} ({own} against {usual})")
    };
    let outliers = fleet.outliers.iter();
    let by_host = grouped(outliers.map(|o| ((&o.host, o.group), finding(o))));
    let line = |((host, group), findings)| {
        format!(
            "{host} is far from the median of group {group} in {}.",
            list(findings, 2)
        )
    };
    by_host.into_iter().map(line).collect()
}

fn conclusion(fleet: &Fleet) -> Vec<String> {
    let hosts: usize = fleet.groups.iter().map(|group| group.hosts.len()).sum();
    let groups = count(fleet.groups.len(), "group");
    let mut sentences = vec![format!("{} in {groups}.", count(hosts, "host"))];
    let mut add = |what: &str, names: IndexSet<&String>| {
        if !names.is_empty() {
            sentences.push(format!("{what}: {}.", list(names, NAMES)));
        }
    };
    let exposed = fleet.less_protected.iter().map(|e| &e.host);
    add("Less protected than their peers", exposed.collect());
    add("Outliers", fleet.outliers.iter().map(|o| &o.host).collect());
    add("Not read", fleet.unread.iter().map(|u| &u.file).collect());
    sentences
}
