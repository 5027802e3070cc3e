//! What the table's reader and its writer agree on. It is a file format: only add to it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::record::{Better, Code, Design, FactorInfo, Origin, Warning};

/// The columns that are no factors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Workload,
    Metric,
    Value,
    Unit,
    Better,
    Control,
    Round,
    Primary,
    Failed,
    Boot,
    Warnings,
    State,
    Host,
    About,
    Order,
    Origin,
}

pub const COLUMNS: [(Column, &str); 16] = [
    (Column::Workload, "workload"),
    (Column::Metric, "metric"),
    (Column::Value, "value"),
    (Column::Unit, "unit"),
    (Column::Better, "better"),
    (Column::Control, "control"),
    (Column::Round, "round"),
    (Column::Primary, "spectax.primary"),
    (Column::Failed, "spectax.failed"),
    (Column::Boot, "spectax.boot"),
    (Column::Warnings, "spectax.warnings"),
    (Column::State, "spectax.state"),
    (Column::Host, "spectax.host"),
    (Column::About, "spectax.about"),
    (Column::Order, "spectax.order"),
    (Column::Origin, "spectax.origin"),
];

/// These stand on every line that they bear on, so that no filtering of the table can lose them.
pub const CAVEATS: [(Code, &str); 3] = [
    (
        Code::Emulated,
        "These samples were taken under software emulation: not a cost that hardware pays.",
    ),
    (
        Code::Simulated,
        "This cost was injected: not one that the hardware pays.",
    ),
    (
        Code::Forced,
        "This mitigation was forced on a CPU that does not need it.",
    ),
];

/// What holds for the whole table, as JSON on its first line.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub design: Design,
    pub factors: Vec<FactorInfo>,
    pub warnings: Vec<Warning>,
}

/// What a header's cell stands for.
#[derive(Debug, PartialEq)]
pub enum Heading<'a> {
    Known(Column),
    /// `value (ms)`
    ValueIn(&'a str),
    /// A later version's column.
    Reserved,
    Factor(&'a str),
    Blank,
}

impl<'a> Heading<'a> {
    pub fn of(cell: &'a str) -> Self {
        if let Some(name) = cell.strip_prefix('\'') {
            return Self::Factor(name);
        }
        let name = trimmed(cell.trim_start_matches('\u{feff}'));
        let lower = name.to_ascii_lowercase();
        let known = COLUMNS.iter().find(|(_, known)| *known == lower);
        let bracket = name
            .strip_suffix([')', ']'])
            .and_then(|name| name.split_once(['(', '[']));
        match (known, bracket) {
            (Some((column, _)), _) => Self::Known(*column),
            (_, Some((name, unit))) if name.trim().eq_ignore_ascii_case("value") => {
                Self::ValueIn(unit.trim())
            }
            _ if lower.starts_with("spectax.") => Self::Reserved,
            _ if name.is_empty() => Self::Blank,
            _ => Self::Factor(name),
        }
    }
}

/// A factor's name as a header's cell.
pub fn heading(factor: &str) -> Cow<'_, str> {
    match Heading::of(factor) {
        Heading::Factor(name) if name == factor => protect(factor),
        _ => format!("'{factor}").into(),
    }
}

/// Without the padding around it, and without the quotes that padding hid from the CSV parser.
pub fn trimmed(cell: &str) -> &str {
    let text = cell.trim();
    let quoted = text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| text.len() < cell.len()).unwrap_or(text)
}

/// A spreadsheet would run it, or the reader would trim it or take it for a blank or a comment.
fn is_fragile(label: &str) -> bool {
    label.is_empty() || label.starts_with(['=', '+', '-', '@', '\'', '#']) || label.trim() != label
}

/// A leading apostrophe keeps a label text.
pub fn protect(label: &str) -> Cow<'_, str> {
    if is_fragile(label) {
        format!("'{label}").into()
    } else {
        label.into()
    }
}

/// Undoes `protect`. `None` for a blank cell.
pub fn label(cell: &str) -> Option<&str> {
    let protected = cell.strip_prefix('\'').filter(|rest| is_fragile(rest));
    protected.or_else(|| Some(trimmed(cell)).filter(|text| !text.is_empty()))
}

/// `invocation 2`; blank for a lone file.
pub fn origin_cell(origin: Origin) -> String {
    match origin {
        Origin::File(0) => String::new(),
        Origin::File(number) => format!("file {number}"),
        Origin::Invocation(number) => format!("invocation {number}"),
    }
}

pub fn origin(text: &str) -> Option<Origin> {
    match text.to_lowercase().split_once(' ')? {
        ("file", number) => number.parse().ok().map(Origin::File),
        ("invocation", number) => number.parse().ok().map(Origin::Invocation),
        _ => None,
    }
}

pub fn direction(text: &str) -> Option<Better> {
    match text.to_lowercase().trim_end_matches(" is better") {
        "higher" | "high" | "more" | "up" | "hib" => Some(Better::Higher),
        "lower" | "low" | "less" | "down" | "lib" => Some(Better::Lower),
        _ => None,
    }
}

pub fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "yes" | "y" | "true" | "t" | "1" | "x" => Some(true),
        "no" | "n" | "false" | "f" | "0" => Some(false),
        _ => None,
    }
}
