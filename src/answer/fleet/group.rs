//! Hosts that are alike, and what they pay. Each host counts once, however many rounds it ran.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::file::{Host, HostRun};
use crate::answer::analysis::{self, Caveat, Comparison, Criteria, Report, Summary};
use crate::host::{HostState, Vulnerability};
use crate::record::{Code, Dataset, Origin, Sample, Warning};

/// Like the artificial costs' warnings, these say how to read a figure, and stay on each comparison.
const MARKS: [Code; 2] = [Code::NoPcid, Code::GuessedDirection];

/// Among many hosts a few raise a doubt by chance, and cannot move their group's estimate.
const COMMON: f64 = 0.1;

/// What a group's hosts have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Key {
    pub cpu: GroupCpu,
    pub kernel: GroupKernel,
    pub pti_active: Option<bool>,
    pub vulnerabilities: BTreeMap<String, Vulnerability>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[schemars(rename = "Cpu")]
pub struct GroupCpu {
    pub model: Option<String>,
    pub microcode: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[schemars(rename = "Kernel")]
pub struct GroupKernel {
    pub release: Option<String>,
}

impl Key {
    pub fn of(state: Option<&HostState>) -> Self {
        let state = state.cloned().unwrap_or_default();
        Self {
            cpu: GroupCpu {
                model: state.cpu.model,
                microcode: state.cpu.microcode,
            },
            kernel: GroupKernel {
                release: state.kernel.release,
            },
            pti_active: state.pti_active,
            vulnerabilities: state.vulnerabilities,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Group {
    /// From 1.
    pub number: usize,
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub key: Key,
    /// One for each experiment.
    #[serde(flatten, serialize_with = "joined")]
    #[schemars(with = "Figures<'static>")]
    pub reports: Vec<Report>,
}

/// As in a host's own report, but each `n` counts hosts.
#[derive(Serialize, JsonSchema)]
struct Figures<'a> {
    summaries: Vec<&'a Summary>,
    comparisons: Vec<&'a Comparison>,
}

fn joined<S: Serializer>(reports: &[Report], serializer: S) -> Result<S::Ok, S::Error> {
    let figures = Figures {
        summaries: reports.iter().flat_map(|r| &r.summaries).collect(),
        comparisons: reports.iter().flat_map(|r| &r.comparisons).collect(),
    };
    figures.serialize(serializer)
}

impl Group {
    pub fn new(number: usize, key: Key, members: &[&Host], criteria: Criteria) -> Self {
        let mut experiments: Vec<(&HostRun, Dataset)> = Vec::new();
        for (index, host) in members.iter().enumerate() {
            for run in &host.runs {
                let known = experiments
                    .iter()
                    .position(|(first, _)| first.is_same_experiment(run));
                let place = known.unwrap_or_else(|| {
                    let mut data = run.data.clone();
                    data.warnings.clear();
                    experiments.push((run, data));
                    experiments.len() - 1
                });
                add_as_round(&mut experiments[place].1, index as u32, run);
            }
        }
        for (first, data) in &mut experiments {
            let runs = members.iter().flat_map(|host| &host.runs);
            let runs = Vec::from_iter(runs.filter(|run| first.is_same_experiment(run)));
            data.warnings.extend(common_doubts(&runs));
        }
        let report =
            |(first, data): &(&HostRun, Dataset)| analysis::analyse(data, first.baseline, criteria);
        Self {
            number,
            key,
            hosts: members.iter().map(|host| host.name.clone()).collect(),
            reports: experiments.iter().map(report).collect(),
        }
    }

    /// Those that only the hosts together raise, beyond the `known` ones of single hosts.
    pub fn doubts(&self, known: &[Caveat]) -> Vec<Caveat> {
        let is_new = |code| Code::DOUBTS.contains(&code) && known.iter().all(|k| k.code != code);
        let raised = self.reports.iter().flat_map(|report| &report.warnings);
        let caveat = |Caveat { code, message }: &Caveat| {
            let lead = format!("In group {}, with each host as a round", self.number);
            Caveat::new(*code, format!("{lead}: {message}"))
        };
        raised.filter(|w| is_new(w.code)).map(caveat).collect()
    }
}

/// The doubts that stand on so many hosts that they are the group's too.
fn common_doubts(runs: &[&HostRun]) -> Vec<Warning> {
    let mut hosts: IndexMap<_, usize> = IndexMap::new();
    for run in runs {
        let headlines = run
            .report
            .comparisons
            .iter()
            .filter(|c| c.row.is_headline());
        let doubts =
            headlines.filter_map(|c| Some((c.doubt?, &c.row.workload, c.pair.own(&run.data))));
        for doubt in IndexSet::<_>::from_iter(doubts) {
            *hosts.entry(doubt).or_default() += 1;
        }
    }
    hosts.retain(|_, doubted| *doubted as f64 >= COMMON * runs.len() as f64);
    let warning = |(code, workload, variant): (Code, &String, usize)| {
        let levels = runs[0].data.variants[variant].levels.clone();
        Warning::new(code, "")
            .of_workload(workload)
            .of_levels(levels)
    };
    hosts.into_keys().map(warning).collect()
}

fn add_as_round(data: &mut Dataset, round: u32, run: &HostRun) {
    for (variant, summary, value) in run.values() {
        let row = data.row(summary.row.clone());
        data.samples.push(Sample {
            row,
            variant: variant as u32,
            value,
            round: Some(round),
            boot: Some(round),
            failed: 0.0,
            // A row that one host lacks is no lost round.
            origin: Origin::File(round as u16),
        });
    }
    for mark in &run.data.warnings {
        let is_mark = MARKS.contains(&mark.code) || Code::ARTIFICIAL.contains(&mark.code);
        if is_mark && !data.warnings.contains(mark) {
            data.warnings.push(mark.clone());
        }
    }
}
