//! What `trend` finds. These types are the JSON report, and their comments its schema's text.

use schemars::JsonSchema;
use serde::Serialize;

use super::series::Series;
use crate::answer::analysis::{Caveat, Verdict};
use crate::record::{Levels, Row};

/// How many of a row's last points are recent.
pub const RECENT: usize = 7;

/// What `spectax trend` prints with `--format json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Trend {
    /// The version of this shape. Keys may be added within a version.
    pub schema: u32,
    /// From `--title`.
    pub title: Option<String>,
    /// The first and the last date, or file.
    pub span: [String; 2],
    /// A shift within this share is not listed.
    pub margin: f64,
    /// Those of primary rows, oldest first.
    pub shifts: Vec<Shift>,
    /// Those of secondary rows and of controls.
    pub minor_shifts: Vec<Shift>,
    pub rows: Vec<Followed>,
    pub warnings: Vec<Caveat>,
    /// One for each of `rows`.
    #[serde(skip)]
    pub series: Vec<Series>,
    /// The first moment that is recent.
    #[serde(skip)]
    pub(super) recent: usize,
}

impl Trend {
    /// Whether it is still measured, or tried.
    pub fn is_current(&self, series: &Series) -> bool {
        let last = series.points.last().map(|last| &last.moment);
        last.max(series.failures.last()) >= Some(&self.recent)
    }

    pub fn failing(&self) -> impl Iterator<Item = (&Series, &Followed)> {
        let all = self.series.iter().zip(&self.rows);
        all.filter(|(series, _)| series.is_failing() && self.is_current(series))
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Shift {
    #[serde(flatten)]
    pub row: Row,
    /// The host or variant, where there are several.
    pub levels: Levels,
    /// The first date, or file, of the new level. For a gradual change, where it starts.
    pub at: String,
    /// The earliest and the latest that `at` may well be. Null for a gradual change.
    pub at_range: Option<[String; 2]>,
    /// The last date, or file, before `at`. After a gap, the shift may have come at any time since.
    pub last_before: String,
    pub gradual: bool,
    /// Where a gradual change has reached its new level, or the last date.
    pub until: Option<String>,
    /// The two levels, in the row's unit.
    pub before: f64,
    pub after: f64,
    /// The estimate of after / before - 1.
    pub change: f64,
    /// The 95% interval of `change`.
    pub interval: [f64; 2],
    pub verdict: Verdict,
    /// Whether the controls shifted as much, so that the machine's speed changed. Null without a
    /// control that could tell.
    pub machine: Option<bool>,
    /// What is left of `change` where the controls share some of it.
    pub net_change: Option<f64>,
    /// What changed in the host's state there.
    pub host_changes: Vec<String>,
    /// What else did: a table's commit, or a workload's setting.
    pub other_changes: Vec<String>,
    /// Into `Trend::series`, and the points of that at which it starts and ends.
    #[serde(skip)]
    pub series: usize,
    #[serde(skip)]
    pub points: [usize; 2],
    #[serde(skip)]
    pub follows_gap: bool,
}

/// One row of one host or variant.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Followed {
    #[serde(flatten)]
    pub row: Row,
    pub levels: Levels,
    /// How many nights have it.
    pub n: usize,
    /// The first and the last of them.
    pub span: [String; 2],
    /// Its latest level.
    pub value: f64,
    /// The standard deviation from night to night, as a share. Null with too few nights to look for a shift.
    pub scatter: Option<f64>,
    /// How many nights were set aside as strays.
    pub strays: usize,
    /// How many nights gave it no value above zero. They are not in `n`.
    pub failures: usize,
}
