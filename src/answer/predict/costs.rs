//! What a change adds to each kind of kernel entry, from the rows of a results file.

use indexmap::IndexSet;

use super::range::Range;
use super::situation::Situation;
use super::source::Source;
use crate::agent::workload::WORKING_SET_POINTS;
use crate::answer::analysis::{self, Caveat, Comparison, Criteria, DRIFT, Reason, Verdict};
use crate::error::{Error, Result};
use crate::estimate::median;
use crate::host::{Fact, HostState, Seccomp};
use crate::record::{Code, Dataset, Design, Level, Levels, Unit};

/// A smaller change does not matter, in a unit cost or in a prediction.
pub const MARGIN: f64 = 0.02;

/// Workloads whose calls do work, and how many one operation makes.
const WORKING_CALLS: [(&str, f64); 2] = [("file-read", 1.0), ("udp", 2.0)];

/// The workload that prices each source.
pub const PRICED: [(Source, &str); 3] = [
    (Source::Syscalls, "syscall"),
    (Source::ContextSwitches, "pipe"),
    (Source::PageFaults, "page-fault"),
];

pub struct Prices {
    pub(super) changes: Vec<Costs>,
    pub(super) warnings: Vec<Caveat>,
}

/// Added seconds, from one variant to another.
#[derive(Default)]
pub struct Costs {
    pub levels: [Levels; 2],
    pub names: [String; 2],
    pub hosts: [Option<HostState>; 2],
    /// Those whose levels differ.
    pub factors: Vec<String>,
    /// The two were measured by separate runs.
    pub apart: bool,
    /// The costs have intervals of their own: they are from more than one run, or boot, a side.
    pub repeated: bool,
    /// For a call that does nothing.
    pub syscall: Range,
    /// For a call of a real program.
    pub typical_call: Range,
    pub switch: Option<Range>,
    pub fault: Option<Range>,
    pub sweep: Vec<Point>,
    /// The sources whose cost the results cannot tell from none.
    pub unproven: Vec<Source>,
    pub warnings: Vec<Code>,
}

/// A system call after a walk through a working set.
pub struct Point {
    pub bytes: f64,
    /// For the walk and the call, before the change.
    pub seconds: f64,
    pub added: Range,
}

impl Prices {
    pub fn of(data: &Dataset, baseline: usize, trusted: &[Code]) -> Result<Self> {
        let margin = MARGIN;
        let report = analysis::analyse(data, baseline, Criteria { margin, trusted });
        let mut changes = Vec::new();
        for group in &report.groups {
            let rows = report.of(group);
            let find = |workload| rows.iter().find(|c| c.row.workload == workload);
            let Some(syscall) = find("syscall").and_then(added) else {
                continue;
            };
            let point = |(bytes, metric): &(u64, &str)| {
                let named =
                    |c: &&Comparison| c.row.workload == "working-set" && c.row.metric == *metric;
                let row = rows.iter().find(named)?;
                Some(Point {
                    bytes: *bytes as f64,
                    seconds: row.baseline.value,
                    added: added(row)?,
                })
            };
            let used = ["syscall", "pipe", "page-fault", "working-set"]
                .into_iter()
                .filter_map(find);
            let codes: IndexSet<Code> = used.flat_map(|c| c.warnings.iter().copied()).collect();
            let pair = group.pair;
            let unproven = PRICED
                .iter()
                .filter(|(_, name)| find(name).is_some_and(|c| !is_proven(c)));
            let unproven = Vec::from_iter(unproven.map(|(source, _)| *source));
            // Only its upper end is kept where a call is clearly dearer: no other entry gains by that.
            let dearer = !unproven.contains(&Source::Syscalls) && syscall.low > 0.0;
            let priced = |source, cost: Range| match unproven.contains(&source) {
                true if dearer => Range::new(0.0, [0.0, cost.high.max(0.0)]),
                true => Range::new(0.0, cost.ends()),
                false => cost,
            };
            changes.push(Costs {
                levels: pair.levels(data).map(Levels::clone),
                names: pair.names(data),
                hosts: [pair.baseline, pair.other].map(|index| data.variants[index].host.clone()),
                factors: pair.factors(data).into_iter().map(str::to_owned).collect(),
                apart: data.design == Design::Sides,
                repeated: find("syscall").is_some_and(|row| row.outcome.interval.is_some()),
                syscall: priced(Source::Syscalls, syscall),
                typical_call: priced(
                    Source::Syscalls,
                    typical_call(
                        syscall,
                        WORKING_CALLS.map(|(name, calls)| {
                            Some(added(find(name).filter(|c| is_proven(c))?)?.times(1.0 / calls))
                        }),
                    ),
                ),
                // A round trip is four calls and two switches.
                switch: (find("pipe").and_then(added)).map(|trip| {
                    priced(
                        Source::ContextSwitches,
                        trip.plus(syscall.times(-4.0)).times(0.5),
                    )
                }),
                fault: find("page-fault")
                    .and_then(added)
                    .map(|cost| priced(Source::PageFaults, cost)),
                sweep: WORKING_SET_POINTS.iter().filter_map(point).collect(),
                unproven,
                warnings: codes
                    .into_iter()
                    .filter(|code| *code != Code::Note)
                    .collect(),
            });
        }
        if changes.is_empty() {
            return Err(no_costs(data, &report.comparisons));
        }
        Ok(Self {
            changes,
            warnings: report.warnings,
        })
    }
}

/// It has a verdict or, measured once, a change beyond what two measurements differ by anyway.
fn is_proven(row: &Comparison) -> bool {
    let outcome = &row.outcome;
    let is_large = outcome.change.is_some_and(|change| change.abs() >= DRIFT);
    outcome.verdict != Verdict::Unclear || (outcome.interval.is_none() && is_large)
}

/// The seconds that one operation gained.
fn added(row: &Comparison) -> Option<Range> {
    let sound = row.doubt.is_none()
        && !matches!(row.outcome.reason, Some(Reason::Errors | Reason::NoEffect));
    let change = row.outcome.change.filter(|_| sound)?;
    let change = Range::new(change, row.outcome.interval.unwrap_or([change; 2]));
    let before = row.baseline.value;
    match row.row.unit {
        Unit::Seconds => Some(change.times(before)),
        Unit::PerSecond => Some(change.map(|change| (1.0 / (1.0 + change) - 1.0) / before)),
        _ => None,
    }
}

/// A call that does work pays more than a null call, for the TLB entries and branch predictions
/// that it finds gone. Those calls are noisier, so only the ones that clearly pay are heard.
fn typical_call(null: Range, working: [Option<Range>; 2]) -> Range {
    let paying = working.into_iter().flatten().filter(|call| call.low > 0.0);
    let costs: Vec<f64> = paying.chain([null]).map(|call| call.mid).collect();
    let dearest = costs.iter().copied().fold(null.high, f64::max);
    Range::new(median(costs), [null.low, dearest])
}

fn no_costs(data: &Dataset, comparisons: &[Comparison]) -> Error {
    let measure = "`spectax run --vary FACTOR -w quick -w working-set -o RESULTS` measures them";
    let null_call = comparisons.iter().find(|c| c.row.workload == "syscall");
    if let Some(doubt) = null_call.and_then(|c| c.doubt).map(Code::name) {
        return Error::usage(format!("no unit costs: `syscall` is in doubt ({doubt})")).hint(
            format!(
                "`spectax report` shows the evidence and the remedy; `--trust {doubt}` waives it"
            ),
        );
    }
    let (cause, hint) = match null_call.map(|c| c.outcome.reason) {
        _ if data.variants.len() < 2 => (
            "nothing was varied",
            format!("{measure}; or give two files, from before and after an update"),
        ),
        None => (
            "the workload `syscall` was not compared",
            measure.to_owned(),
        ),
        Some(Some(Reason::NoEffect)) => ("its variants were in the same state", measure.to_owned()),
        Some(_) => ("`syscall` has no usable time", measure.to_owned()),
    };
    Error::usage(format!("no unit costs: {cause}")).hint(hint)
}

impl Costs {
    /// Whether the subject has made this change already. Adding the cost would count it twice.
    pub fn is_in_force(&self, Situation { host, usage, .. }: &Situation) -> bool {
        let [Some(before), Some(after)] = &self.hosts else {
            return false;
        };
        if self.factors == ["seccomp"] {
            let adds_the_first = before.process.seccomp != Some(Seccomp::Filtered);
            return adds_the_first && usage.filtered && self.levels[1].is("seccomp", Level::On);
        }
        let mut switched = before.differences(after);
        switched.retain(|d| d.mitigation || d.is(Fact::Kernel) || d.is(Fact::Microcode));
        let unlike_here = after.differences(host);
        !switched.is_empty()
            && after.cpu.model == host.cpu.model
            && switched
                .iter()
                .all(|d| unlike_here.iter().all(|other| other.what != d.what))
    }
}
