//! One host's file, reduced to what the fleet needs of it.

use crate::answer::analysis::{self, Criteria, Reason, Report, Summary};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::record::{Dataset, Levels, import};

/// A host's name has dots of its own, so only these endings are taken off.
const ENDINGS: [&str; 8] = [
    "jsonl", "json", "inspect", "results", "csv", "txt", "log", "out",
];

pub fn host_name(file: &str) -> &str {
    match file.rsplit_once('.') {
        Some((name, ending)) if ENDINGS.contains(&ending.to_lowercase().as_str()) => {
            host_name(name)
        }
        _ => file,
    }
}

pub enum HostFile {
    Inspection(Box<HostState>),
    Run(Box<HostRun>),
}

/// One host's experiment.
pub struct HostRun {
    /// Without its samples.
    pub data: Dataset,
    pub baseline: usize,
    pub report: Report,
}

impl HostFile {
    /// `baseline` is the user's `--baseline`.
    pub fn parse(text: &str, baseline: Option<&str>, criteria: Criteria) -> Result<Self> {
        let is_ours = !crate::record::results::is_results(text)
            && text.trim_start().starts_with('{')
            && text.contains("\"schema\"");
        if is_ours {
            return inspection(text).map(|state| Self::Inspection(Box::new(state)));
        }
        Self::of(import::read(text)?, baseline, criteria)
    }

    pub(super) fn of(
        mut data: Dataset,
        baseline: Option<&str>,
        criteria: Criteria,
    ) -> Result<Self> {
        if data.samples.is_empty() {
            return Err(Error::usage("it holds no complete round"));
        }
        let wanted = baseline.filter(|_| data.variants.len() > 1);
        let baseline = wanted.map_or(Ok(0), |wanted| analysis::find_baseline(&data, wanted))?;
        let report = analysis::analyse(&data, baseline, criteria);
        data.samples = Vec::new();
        Ok(Self::Run(Box::new(HostRun {
            data,
            baseline,
            report,
        })))
    }
}

fn inspection(text: &str) -> Result<HostState> {
    let damaged = |cause| Error::usage(format!("damaged output of `inspect`: {cause}"));
    let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    if json.get("vulnerabilities").is_none() {
        return Err(Error::usage(
            "this is a report, not a results file or the output of `inspect`",
        ));
    }
    if json["schema"] != 1 {
        return Err(Error::usage("a newer spectax wrote it"));
    }
    serde_json::from_value(json).map_err(damaged)
}

impl HostRun {
    /// The machine with nothing switched off, which is the nearest that a run shows to how it serves.
    pub fn state(&self) -> Option<&HostState> {
        let known = self
            .data
            .variants
            .iter()
            .filter(|variant| variant.host.is_some());
        let is_switched = |level| ["off", "force"].contains(&level);
        let least = known.min_by_key(|v| v.levels.iter().filter(|(_, l)| is_switched(*l)).count());
        least?.host.as_ref()
    }

    /// Whether its estimates, which are all that a group takes of it, leave something out.
    pub fn is_doubtful(&self) -> bool {
        use Reason::{CoarseClock, Errors, Intermittent};
        let mut headlines = (self.report.comparisons.iter()).filter(|c| c.row.is_headline());
        let flawed = |reason| matches!(reason, Errors | Intermittent | CoarseClock);
        headlines.any(|c| c.doubt.is_some() || c.outcome.reason.is_some_and(flawed))
            || !self.report.not_measured.is_empty()
    }

    pub fn is_same_experiment(&self, other: &Self) -> bool {
        self.data.design == other.data.design && self.levels().eq(other.levels())
    }

    fn levels(&self) -> impl Iterator<Item = &Levels> {
        self.data.variants.iter().map(|variant| &variant.levels)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_same_experiment(other) && !self.data.rows.is_disjoint(&other.data.rows)
    }

    /// One value for each variant and row. They are medians, but their ratios are the host's paired
    /// estimates, which are far steadier than a ratio of medians.
    pub fn values<'a>(&'a self) -> Vec<(usize, &'a Summary, f64)> {
        let value = |summary: &'a Summary| {
            let Summary { levels, row, .. } = summary;
            let variant = self.levels().position(|own| own == levels)?;
            let mut comparisons = self.report.comparisons.iter().filter(|c| c.row == *row);
            let compared = comparisons.find(|c| {
                variant != self.baseline && [c.pair.baseline, c.pair.other].contains(&variant)
            });
            let value = match compared.map(|c| (c, c.outcome.change)) {
                Some((c, _)) if c.outcome.reason == Some(Reason::Errors) => return None,
                Some((c, Some(change))) if c.pair.other == variant => {
                    c.baseline.value * (1.0 + change)
                }
                Some((c, Some(change))) => c.other.value / (1.0 + change),
                _ => summary.value,
            };
            value.is_finite().then_some((variant, summary, value))
        };
        self.report.summaries.iter().filter_map(value).collect()
    }
}

/// All that the files of one name say.
#[derive(Default)]
pub struct Host {
    pub name: String,
    /// From `inspect`, which shows the machine as it serves, and not as a run switched it.
    pub inspected: Option<HostState>,
    pub runs: Vec<HostRun>,
}

impl Host {
    pub fn state(&self) -> Option<&HostState> {
        let measured = || self.runs.iter().find_map(HostRun::state);
        self.inspected.as_ref().or_else(measured)
    }
}
