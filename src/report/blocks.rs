//! A report's tables: which there are, and what stands in each line.

use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::figures::{cell, change, interval, share, values};
use super::view::{Block, Line, grouped};
use super::words::{full_name, name, reason, variant};
use crate::agent::factor;
use crate::answer::analysis::{
    Bill, Comparison, Interaction, Judgement, Pairing, ProvenIn, Report, Summary,
};
use crate::prose::count;
use crate::record::{Dataset, Design, FactorInfo, Levels, Row, SIDE};

pub const CONTROL_MARK: &str = "◦";
pub const NET: &str = "net";
pub const RATIO: &str = "ratio";
pub const WITHIN_BOOT: &str = "in this boot";
const INTERVAL: &str = "95% interval";
/// A longer name would widen a column of figures.
const WIDEST_HEADING: usize = 11;
/// Variants beside the baseline.
const FEWEST_IN_SWEEP: usize = 3;

pub fn blocks(report: &Report, data: &Dataset) -> Vec<Block> {
    let mut blocks: Vec<Block> = if report.comparisons.is_empty() {
        let variants = report.summaries.chunk_by(|a, b| a.levels == b.levels);
        variants.map(summaries).collect()
    } else if data.design == Design::Breakdown {
        report.bills.iter().map(|b| bill(b, report)).collect()
    } else if let Some(rows) = few_rows(report, data) {
        rows.values().map(|row| by_row(row, report, data)).collect()
    } else {
        report
            .groups
            .iter()
            .map(|g| by_pair(g, report, data))
            .collect()
    };
    let same_square = |a: &Interaction, b: &Interaction| a.effects[1].other == b.effects[1].other;
    let squares = report.interactions.chunk_by(same_square);
    blocks.extend(squares.map(interactions).filter(|b| !b.lines.is_empty()));
    blocks
}

/// The comparisons by row, where a table for each row is shorter than one for each variant.
fn few_rows<'a>(
    report: &'a Report,
    data: &Dataset,
) -> Option<IndexMap<usize, Vec<&'a Comparison>>> {
    let mut rows = grouped(report.comparisons.iter().map(|c| (c.row_index, c)));
    let first = report.groups.first()?.pair.baseline;
    // A sweep is read down its levels.
    let sweeps = |info: &FactorInfo| factor::traits(&info.name).changes_work;
    if report.groups.len() >= FEWEST_IN_SWEEP && data.factors.iter().any(sweeps) {
        rows.retain(|&row, _| data.rows[row].primary);
    }
    let one_baseline = report.groups.iter().all(|g| g.pair.baseline == first);
    let shorter = report.groups.len() > 1 && rows.len() <= report.groups.len();
    let flat = rows.keys().all(|&row| data.rows[row].primary);
    rows.sort_by_key(|&row, _| data.rows[row].control);
    (one_baseline && shorter && flat && !rows.is_empty()).then_some(rows)
}

fn by_pair(group: &Pairing, report: &Report, data: &Dataset) -> Block {
    let comparisons = report.of(group);
    let [before, after] = group.pair.names(data);
    let mut title = format!("{before} → {after}");
    if data.design == Design::Sides {
        let levels = group.pair.levels(data)[1];
        let shared = levels.only(|factor| factor != SIDE).to_string();
        if !shared.is_empty() {
            title += &format!(" ({shared})");
        }
    }
    title += &evidence(group.proof, comparisons.iter());
    let [before, after] = headings([&before, &after]);
    let lines = by_workload(comparisons, |c| &c.row, compared);
    let columns = [before, after, "change", NET, INTERVAL, WITHIN_BOOT];
    Block::new(title, "workload", &columns, lines)
}

fn by_row(comparisons: &[&Comparison], report: &Report, data: &Dataset) -> Block {
    let first = comparisons[0];
    let proofs = report.groups.iter().map(|group| group.proof);
    let proof = proofs.reduce(|a, b| a.filter(|_| a == b)).flatten();
    let title =
        marked(name(&first.row), &first.row) + &evidence(proof, comparisons.iter().copied());
    let [value] = values([first.baseline.value], &first.row.unit);
    let baseline = &first.baseline.levels;
    let label = |levels: &Levels| match (data.design, levels.get(SIDE)) {
        (Design::Sides, Some(side)) => side.to_owned(),
        (Design::Matrix, _) if levels.0.len() > 2 && levels != baseline => {
            levels.apart_from(baseline).to_string()
        }
        _ => variant(data, levels),
    };
    let mut cells = vec![String::new(); 5];
    cells[0] = value;
    let baseline = Line {
        label: label(&first.baseline.levels),
        cells,
        remark: "baseline".to_owned(),
        ..Line::default()
    };
    let line = |comparison: &&Comparison| {
        let mut line = compared(comparison);
        line.cells.remove(0);
        line.label = label(&comparison.other.levels);
        line
    };
    let lines = [baseline].into_iter().chain(comparisons.iter().map(line));
    let columns = ["value", "change", NET, INTERVAL, WITHIN_BOOT];
    Block::new(title, "variant", &columns, lines.collect())
}

fn evidence<'a>(
    proof: Option<ProvenIn>,
    comparisons: impl Iterator<Item = &'a Comparison>,
) -> String {
    let proven = |n, noun| format!(", proven in {n} of {}", count(n, noun));
    match proof {
        Some(ProvenIn::Rounds(n)) => proven(n, "round"),
        Some(ProvenIn::Boots(n)) => proven(n, "boot"),
        None => match comparisons.map(|c| (c.baseline.n, c.other.n)).max() {
            Some((a, b)) if a != b => format!(", n = {a} and {b}"),
            Some((n, _)) => format!(", n = {n} a side"),
            None => String::new(),
        },
    }
}

/// The variants' names if they are short, else their levels alone, else their roles.
fn headings(names: [&str; 2]) -> [&str; 2] {
    let levels = names.map(|name| name.split_once('=').map_or(name, |(_, level)| level));
    let fit = |pair: &[&str; 2]| {
        pair.iter()
            .all(|name| name.width() <= WIDEST_HEADING && !name.contains(", "))
    };
    [names, levels]
        .into_iter()
        .find(fit)
        .unwrap_or(["baseline", "other"])
}

pub fn compared(comparison: &Comparison) -> Line {
    let sides = [comparison.baseline.value, comparison.other.value];
    let [before, after] = values(sides, &comparison.row.unit);
    let outcome = &comparison.outcome;
    let cells = vec![
        before,
        after,
        cell(outcome.change, change),
        cell(comparison.net_change, change),
        cell(outcome.interval, interval),
        cell(comparison.within_boot, interval),
    ];
    judged(cells, outcome)
}

fn judged(cells: Vec<String>, outcome: &Judgement) -> Line {
    Line {
        cells,
        outcome: Some(outcome.clone()),
        remark: reason(outcome).map(|(brief, _)| brief).unwrap_or_default(),
        ..Line::default()
    }
}

/// Labelled lines, each workload's together with its primary ones first, and the controls last.
pub fn by_workload<'a, T: 'a>(
    items: impl IntoIterator<Item = &'a T>,
    row: fn(&T) -> &Row,
    line: impl Fn(&T) -> Line,
) -> Vec<Line> {
    let mut workloads = grouped(items.into_iter().map(|item| (&row(item).workload, item)));
    workloads.sort_by_key(|_, items| items.iter().all(|item| row(item).control));
    let mut lines = Vec::new();
    for items in workloads.values_mut() {
        items.sort_by_key(|item| !row(item).primary);
        for item in items.iter() {
            let own = row(item);
            let minor = !own.primary && row(items[0]).primary;
            let label = match items.len() {
                _ if minor => own.metric.clone(),
                1 => marked(name(own), own),
                _ => marked(full_name(own), own),
            };
            lines.push(Line {
                label,
                minor,
                ..line(item)
            });
        }
    }
    lines
}

fn marked(label: String, row: &Row) -> String {
    if row.control {
        format!("{label} {CONTROL_MARK}")
    } else {
        label
    }
}

fn summaries(summaries: &[Summary]) -> Block {
    let line = |summary: &Summary| {
        let figures = values([summary.value, summary.min, summary.max], &summary.row.unit);
        Line {
            cells: figures.into_iter().chain([summary.n.to_string()]).collect(),
            ..Line::default()
        }
    };
    let lines = by_workload(summaries, |summary| &summary.row, line);
    let title = summaries[0].levels.to_string();
    Block::new(title, "workload", &["median", "min", "max", "n"], lines)
}

fn interactions(square: &[Interaction]) -> Block {
    let [first, second] = &square[0].factors;
    let effects = &square[0].effects;
    let level = |index: usize| effects[index].other.get(second).unwrap_or("none");
    let title = format!(
        "Interaction: the effect of {first}={} with {second}={} and with {}",
        effects[0].other.get(first).unwrap_or("none"),
        level(0),
        level(1)
    );
    let line = |interaction: &Interaction| {
        let changes = interaction.effects.iter().map(|effect| effect.change);
        let changes = changes.chain([interaction.outcome.change]);
        let mut cells: Vec<_> = changes.map(|c| cell(c, change)).collect();
        cells.push(cell(interaction.outcome.interval, interval));
        judged(cells, &interaction.outcome)
    };
    let shown = square.iter().filter(|i| i.row.is_headline());
    let [left, right] = headings([level(0), level(1)]);
    let lines = by_workload(shown, |interaction| &interaction.row, line);
    Block::new(title, "workload", &[left, right, RATIO, INTERVAL], lines)
}

fn bill(bill: &Bill, report: &Report) -> Block {
    let mut lines = Vec::new();
    let mut title = name(&bill.row);
    for (index, item) in bill.items.iter().chain(&bill.total).enumerate() {
        let comparison = &report.comparisons[item.comparison];
        let mut line = compared(comparison);
        let default = line.cells.remove(1);
        if index == 0 {
            let group = report
                .groups
                .iter()
                .find(|group| group.pair == comparison.pair);
            let evidence = evidence(group.and_then(|g| g.proof), [comparison].into_iter());
            title += &format!(": {default} on the default boot{evidence}");
        }
        line.cells[4] = item.share.map(|part| share(part.value)).unwrap_or_default();
        line.label = item.factor.clone();
        if index == bill.items.len() {
            line.label = "all together".to_owned();
            lines.extend(bill.remainder.map(|remainder| {
                let [low, high] = remainder.interval.map(share);
                let mut cells = vec![String::new(); 4];
                cells.push(share(remainder.value));
                Line {
                    label: "in combination".to_owned(),
                    cells,
                    remark: format!("{} … {high}", low.trim_end_matches('%')),
                    ..Line::default()
                }
            }));
        }
        lines.push(line);
    }
    let columns = ["without", "change", NET, INTERVAL, "share"];
    Block::new(title, "mitigation", &columns, lines)
}
