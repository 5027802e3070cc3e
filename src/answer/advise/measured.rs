//! What each candidate saved, from a run over them.

use schemars::JsonSchema;
use serde::Serialize;

use super::advice::Change;
use super::advisory::Advisory;
use super::candidates::{CMDLINE, Candidate, candidates};
use super::untrusted::Untrusted;
use crate::answer::analysis::{Caveat, Comparison, Judgement, Report, Verdict};
use crate::host::HostState;
use crate::record::{Better, Code, Dataset, Row, Warning};

/// The output of `spectax advise --format json`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Advise")]
pub struct Measured {
    #[serde(flatten)]
    pub advisory: Advisory,
    /// With `--measure`, the settings that were booted, the greatest saving first. Else null.
    pub settings: Option<Vec<Setting>>,
    /// Those of `run`, for the same boots.
    pub comparisons: Vec<Comparison>,
    #[serde(skip)]
    pub margin: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Setting {
    /// Also its level of the factor `cmdline`, in `comparisons` and the results file.
    pub name: String,
    #[serde(flatten)]
    pub change: Change,
    pub gives_up: Option<String>,
    /// It adds protection, so it may well cost time.
    pub closes_gap: bool,
    /// Its boots showed what was promised, and no other protection was lost.
    pub proven: bool,
    /// Where they did not.
    pub broken: Vec<String>,
    /// For each primary row. Empty unless it is proven.
    pub savings: Vec<Saving>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Saving {
    #[serde(flatten)]
    pub row: Row,
    /// The share of the time for the same work that the setting spares. A cost is negative.
    pub saving: Option<f64>,
    /// The 95% interval of `saving`.
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    #[serde(skip)]
    pub outcome: Judgement,
}

/// It tells a reader of the results file what the run was for, and `untrusted_of` the threat model.
pub fn origin_note(untrusted: Untrusted) -> Warning {
    let message = format!(
        "The levels of `cmdline` are the candidates of `spectax advise --untrusted {}`. \
         `spectax advise --results FILE` ranks them, with what each gives up.",
        untrusted.list()
    );
    Warning::new(Code::Note, message)
}

pub fn untrusted_of(data: &Dataset) -> Option<Untrusted> {
    let is_it = |untrusted: &Untrusted| data.warnings.contains(&origin_note(*untrusted));
    Untrusted::ALL.into_iter().find(is_it)
}

impl From<Advisory> for Measured {
    fn from(advisory: Advisory) -> Self {
        Self {
            advisory,
            settings: None,
            comparisons: Vec::new(),
            margin: 0.0,
        }
    }
}

impl Measured {
    /// `report` is of `data`, whose first variant is the machine as it is.
    pub fn new(mut advisory: Advisory, data: &Dataset, report: Report) -> Self {
        let host = |name: &str| {
            let mut variants = data.variants.iter();
            variants
                .find(|it| it.levels.get(CMDLINE) == Some(name))?
                .host
                .as_ref()
        };
        let before = data.variants.first().and_then(|first| first.host.as_ref());
        let setting = |candidate: Candidate| {
            let after = host(&candidate.name)?;
            Some(Setting::new(candidate, before?, after, &report))
        };
        let mut settings = Vec::from_iter(candidates(&advisory).into_iter().filter_map(setting));
        settings.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        let unproven = settings.iter().filter(|it| !it.proven).map(|setting| {
            let (name, broken) = (&setting.name, setting.broken.join(", and "));
            let message = format!("Do not use `{name}`. Its boot was not as promised: {broken}.");
            Caveat::new(Code::NotAsPromised, message)
        });
        let origin = origin_note(advisory.untrusted).message;
        let of_run = report
            .warnings
            .into_iter()
            .filter(|it| it.message != origin);
        advisory.warnings.splice(0..0, unproven.chain(of_run));
        Self {
            advisory,
            settings: Some(settings),
            comparisons: report.comparisons,
            margin: report.margin,
        }
    }
}

impl Setting {
    fn new(candidate: Candidate, before: &HostState, after: &HostState, report: &Report) -> Self {
        let broken = candidate.broken(before, after);
        let is_own = |comparison: &&Comparison| {
            comparison.row.is_headline()
                && comparison.other.levels.get(CMDLINE) == Some(&candidate.name)
                && broken.is_empty()
        };
        let savings = report.comparisons.iter().filter(is_own);
        Self {
            savings: savings.map(Saving::new).collect(),
            name: candidate.name,
            change: candidate.change,
            gives_up: candidate.gives_up,
            closes_gap: candidate.closes_gap,
            proven: broken.is_empty(),
            broken,
        }
    }

    /// Its mean saving. What is not proven comes last.
    fn rank(&self) -> f64 {
        let savings = Vec::from_iter(self.savings.iter().filter_map(|it| it.saving));
        match savings.len() {
            0 => f64::NEG_INFINITY,
            n => savings.iter().sum::<f64>() / n as f64,
        }
    }
}

impl Saving {
    fn new(comparison: &Comparison) -> Self {
        let (row, outcome) = (comparison.row.clone(), comparison.outcome.clone());
        let saving = |change: f64| match row.better {
            Better::Lower => -change,
            Better::Higher => change / (1.0 + change).max(f64::MIN_POSITIVE),
        };
        let ordered = |[a, b]: [f64; 2]| [a.min(b), a.max(b)];
        Self {
            saving: outcome.change.map(saving),
            interval: outcome.interval.map(|ends| ordered(ends.map(saving))),
            verdict: outcome.verdict,
            row,
            outcome,
        }
    }
}
