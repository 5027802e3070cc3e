//! What the profiles themselves show to be missing.

use super::accounts::{self, LEAST_FOLLOWED, RoundAccounts, Topic};
use super::findings::Explanation;
use super::inquiry::hosts;
use crate::answer::analysis::Caveat;
use crate::estimate::median;
use crate::host::mitigation::code;
use crate::prose::{distinct, list};
use crate::record::profile::{Frame, Per};
use crate::record::{Code, Dataset};

/// A smaller share of the CPU time is not worth a warning.
const NOTABLE_SHARE: f64 = 0.1;
/// Seconds of CPU time in a run, and samples in a round, below which a profile is coarse.
const SHORTEST_RUN: f64 = 2e-3;
const FEWEST_SAMPLES: f64 = 10.0;
/// Past this many times its own time, a loop's CPU time has more than the hand-overs.
const MOST_BUSY: f64 = 1.4;

fn gap(message: String) -> Caveat {
    Caveat::new(Code::PartialProfile, message)
}

pub fn of_topic(topic: Topic, accounts: &[RoundAccounts], data: &Dataset) -> Vec<Caveat> {
    let (name, mut gaps) = (topic.workload, Vec::new());
    let all = || accounts.iter().flat_map(RoundAccounts::values);
    let profiles = Vec::from_iter(all().filter_map(|own| own.profile));
    if profiles.is_empty() {
        let is_told = data
            .warnings
            .iter()
            .any(|own| own.code == Code::PartialProfile);
        let untold = "These rounds have no profile, so functions and system calls are missing. `spectax explain` with the run's flags takes one.";
        return Vec::from_iter((!is_told).then(|| gap(untold.to_owned())));
    }
    let is_brief = topic.per == Per::Run && median(all().filter_map(|own| own.cpu)) < SHORTEST_RUN;
    let followed = accounts.iter().map(accounts::followed).fold(1.0, f64::min);
    if is_brief || median(profiles.iter().map(|own| own.sample_count())) < FEWEST_SAMPLES {
        gaps.push(gap(format!("{name} is too short, or uses too little CPU time, to be sampled well: only large changes can be traced to a function. Give it more work.")));
    } else if followed < LEAST_FOLLOWED {
        gaps.push(gap(format!("Samples cover only {:.0}% of the CPU time of {name}. The kernel lets none be taken of a set-uid program, such as sudo, or of what that starts.", 100.0 * followed)));
    }
    let busy = median(profiles.iter().map(|own| own.cpu / own.seconds));
    if matches!(topic.per, Per::Operation | Per::Mebibyte) && busy > MOST_BUSY {
        gaps.push(gap(format!("The profile of {name} {} holds {busy:.1} times its own time: set-up that is not timed, or other threads. Its causes can add up to more than the whole.", topic.metric)));
    }
    if profiles
        .iter()
        .any(|own| own.by_cycles != profiles[0].by_cycles)
    {
        gaps.push(gap(format!("{name} was sampled partly by cycles and partly by a timer, which name the kernel's entry and exit differently.")));
    }
    gaps
}

pub fn of_explanation(explanation: &Explanation, data: &Dataset) -> Vec<Caveat> {
    let (name, stacks, mut gaps) = (
        &explanation.contest.workload,
        &explanation.stacks,
        Vec::new(),
    );
    let time = |wanted: &dyn Fn(&[Frame]) -> bool| -> f64 {
        let own = stacks.iter().filter(|(stack, _)| wanted(stack));
        own.map(|(_, [before, after])| before + after).sum()
    };
    let notable = NOTABLE_SHARE * time(&|_| true);
    let innermost = stacks.iter().filter_map(|(stack, _)| stack.last());
    let mut files = distinct(innermost.filter(|frame| matches!(frame, Frame::Unnamed(_))));
    files.retain(|file| time(&|stack| stack.last() == Some(file)) > notable);
    if !files.is_empty() {
        let files = list(files.into_iter().map(Frame::name), 3);
        gaps.push(gap(format!("{name} spends much of its time in code without symbols, which counts by its file: {files}. A stripped file needs its debug symbols installed; code that is made at run time has none.")));
    }
    let in_user = time(&|stack| stack.last().is_some_and(Frame::is_user));
    let alone = time(&|stack| matches!(stack, [Frame::User(_)]));
    if alone > notable.max(in_user / 2.0) {
        gaps.push(gap(format!("{name} has no frame pointers, so its stacks lack their callers. Each function's own time is right; `-fno-omit-frame-pointer` gives the rest.")));
    }
    let switched = hosts(explanation.pair, data).map(code::switched_between);
    if switched.is_some_and(|switched| switched.contains(&"srso")) && !stacks.is_empty() {
        gaps.push(gap("SRSO's mitigation differs, and samples cannot price it: newer kernels move a sample out of Safe RET and into its caller.".to_owned()));
    }
    gaps
}
