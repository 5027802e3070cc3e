//! Warnings: those that the run recorded, and those that the figures themselves raise.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};

use super::cells::{Cell, Cells};
use super::comparison::Comparison;
use super::contrast::Reason;
use super::drift::Controls;
use super::findings::{Caveat, Pairing, Report};
use super::pairs::Pair;
use super::verdict::Verdict;
use super::{hosts, protection};
use crate::record::{Code, Dataset, Warning};

/// Without an interval, only a gain of this size in logs counts as clear.
const PLAIN_GAIN: f64 = 0.2;

const SINGLE_RUN: &str = "A side has only one run, so a change cannot be told from noise. Repeat \
    each side five times or more, taking turns.";
const SINGLE_BOOT: &str = "The sides differ in what only a boot can change, and a side has only \
    one boot. Boots differ by themselves, however many rounds each holds. To add boots, reboot, \
    repeat the run into a new file, and give `compare` a folder of such files for each side.";
const UNPAIRED: &str = "The sides were not measured in shuffled pairs, so whatever else changed \
    between them counts as part of the change, and the intervals may be too narrow. `spectax run` \
    interleaves them.";
const FEW_INVOCATIONS: &str = "The runs of one invocation cannot show how far the next one would \
    lie, so a change under 10% may be the machine's drift. Alternate between the sides (before, \
    after, before, after), five times or more, each into a new file, and give `compare` a folder \
    for each side. Or let `spectax run --vary` interleave them.";

pub fn add(report: &mut Report, data: &Dataset, cells: &Cells) {
    let doubts = report.groups.iter().flat_map(|group| &group.doubts);
    let raised = merged(data.warnings.iter().chain(doubts));
    let mut caveats: IndexSet<Caveat> = raised.chain(errors(data, cells)).collect();
    for group in &report.groups {
        let comparisons = &mut report.comparisons[group.comparisons.clone()];
        // Beside its many runs, a tool may give a lesser metric only as their mean.
        let estimated =
            (comparisons.iter()).filter(|c| c.row.primary && c.contrast.estimate.is_some());
        let estimated: IndexSet<String> = estimated.map(|c| c.row.workload.clone()).collect();
        let mut raise = |code, message: String, touches: &dyn Fn(&Comparison) -> bool| {
            for comparison in comparisons.iter_mut().filter(|c| touches(c)) {
                if !comparison.warnings.contains(&code) {
                    comparison.warnings.push(code);
                }
            }
            if !message.is_empty() && comparisons.iter().any(touches) {
                caveats.insert(Caveat { code, message });
            }
        };
        let pair = group.pair;
        let failed = |c: &Comparison| {
            let sides = [pair.baseline, pair.other].map(|variant| cells.get(variant, c.row_index));
            sides.iter().flatten().any(|cell| cell.failed > 0.0)
        };
        let unpaired = |c: &Comparison| !c.contrast.paired && c.contrast.estimate.is_some();
        // `errors` has said which runs failed.
        raise(Code::Errors, String::new(), &failed);
        for (code, message, reason) in [
            (Code::SingleRun, SINGLE_RUN, Reason::SingleRun),
            (Code::SingleBoot, SINGLE_BOOT, Reason::SingleBoot),
        ] {
            raise(code, message.into(), &|c| {
                c.contrast.obstacle == Some(reason)
                    && (c.row.primary || !estimated.contains(&c.row.workload))
            });
        }
        raise(Code::FewInvocations, FEW_INVOCATIONS.into(), &|c| {
            c.row.is_headline() && c.outcome.reason == Some(Reason::FewInvocations)
        });
        raise(Code::Unpaired, UNPAIRED.into(), &unpaired);
        if let Some(message) = host_differs(data, pair) {
            raise(Code::HostDiffers, message, &|_| true);
        }
        if let Some(message) = control_drift(data, group) {
            raise(Code::ControlDrift, message, &|_| true);
        }
        if let Some(direction) = protection::direction(data, pair) {
            let is_early =
                |c: &Comparison| data.is_own_run() && c.outcome.reason == Some(Reason::SingleRun);
            let gained = |c: &Comparison| !is_early(c) && gains_by_protection(c, direction);
            raise(
                Code::ImplausibleGain,
                implausible(data, pair, direction),
                &gained,
            );
        }
    }
    report.warnings = caveats.into_iter().collect();
}

/// A waived doubt stays in the report, and says that it was waived.
pub fn waive(report: &mut Report, trusted: &[Code]) {
    for caveat in (report.warnings.iter_mut()).filter(|caveat| trusted.contains(&caveat.code)) {
        caveat.message.insert_str(0, "Waived by `--trust`. ");
        if !report.trusted.contains(&caveat.code) {
            report.trusted.push(caveat.code);
        }
    }
    // Strays too few for a warning would have withheld a verdict too.
    let strays = |c: &Comparison| c.contrast.tail.is_some() && c.contrast.trusts_tail;
    if report.comparisons.iter().any(strays) && !report.trusted.contains(&Code::RareCost) {
        report.trusted.push(Code::RareCost);
    }
}

/// One caveat for each message, led by the workloads that it is about unless it names them.
fn merged<'a>(warnings: impl Iterator<Item = &'a Warning>) -> impl Iterator<Item = Caveat> {
    let mut merged: IndexMap<(Code, &str), IndexSet<&str>> = IndexMap::new();
    for warning in warnings {
        let unnamed = (warning.workload.as_deref()).filter(|name| !warning.message.contains(name));
        let key = (warning.code, warning.message.as_str());
        merged.entry(key).or_default().extend(unnamed);
    }
    merged.into_iter().map(|((code, message), workloads)| {
        let message = match Vec::from_iter(workloads).join(", ") {
            names if names.is_empty() => message.to_owned(),
            names => format!("{names}: {message}"),
        };
        Caveat { code, message }
    })
}

fn errors(data: &Dataset, cells: &Cells) -> Vec<Caveat> {
    let mut failing: IndexMap<(usize, &str), &Cell> = IndexMap::new();
    for variant in 0..data.variants.len() {
        for (row, cell) in cells.of(variant).filter(|(_, cell)| cell.failed > 0.0) {
            let key = (variant, data.rows[row].workload.as_str());
            let worst = failing.entry(key).or_insert(cell);
            if cell.failed > worst.failed {
                *worst = cell;
            }
        }
    }
    let caveat = |((variant, workload), cell): ((usize, &str), &Cell)| {
        let place = match data.variants[variant].levels.to_string() {
            levels if levels.is_empty() => workload.to_owned(),
            levels => format!("{workload} ({levels})"),
        };
        let percent = match cell.failed * 100.0 {
            tiny if tiny < 0.01 => "under 0.01%".to_owned(),
            percent => format!("{}%", (percent * 100.0).round() / 100.0),
        };
        let consequence = match cell.left_out {
            _ if cell.all_failed => {
                "Every run is above 1%, so its figures are shown but not compared.".to_owned()
            }
            0 => "That is within 1%, so the run still counts.".to_owned(),
            runs => format!(
                "Failing can be fast, so the runs above 1% ({runs}) are left out, and these rows get no verdict."
            ),
        };
        let message = format!("{place}: in the worst run, {percent} failed. {consequence}");
        Caveat::new(Code::Errors, message)
    };
    failing.into_iter().map(caveat).collect()
}

fn host_differs(data: &Dataset, pair: Pair) -> Option<String> {
    let differences = hosts::unplanned(data, pair);
    let each = differences.iter().map(ToString::to_string);
    let list = each.reduce(|list, next| list + "; " + &next)?;
    let [before, after] = pair.names(data);
    Some(format!(
        "From {before} to {after} the host differs in: {list}. A change is the effect of all that differs, \
         and cannot be put down to one mitigation.",
    ))
}

fn control_drift(data: &Dataset, group: &Pairing) -> Option<String> {
    let Controls::Drifted(change) = group.controls else {
        return None;
    };
    let [before, after] = group.pair.names(data);
    Some(format!(
        "From {before} to {after} the controls moved by {:+.1}%. No mitigation touches them, so something \
         else changed too: clock speed, heat, other load or the build. Verdicts are on the raw \
         changes; the net changes have this drift taken out.",
        change * 100.0,
    ))
}

fn gains_by_protection(comparison: &Comparison, direction: Ordering) -> bool {
    let clear = match (comparison.outcome.verdict, comparison.outcome.reason) {
        (Verdict::Better | Verdict::Worse, _) => 0.0,
        (_, Some(Reason::SingleRun | Reason::SingleBoot | Reason::Observed)) => PLAIN_GAIN,
        _ => return false,
    };
    let gain = |harm: f64| if direction.is_gt() { -harm } else { harm };
    comparison.row.is_headline() && comparison.harm().is_some_and(|harm| gain(harm) > clear)
}

fn implausible(data: &Dataset, pair: Pair, direction: Ordering) -> String {
    format!(
        "Something ran clearly faster on the better protected side ({}). A mitigation only adds \
         work, so look for another cause: other hardware or load, a cache, or other changes in an \
         update.",
        pair.names(data)[usize::from(direction.is_gt())],
    )
}
