//! One workload under two variants: its candidates, and the explanation that the survivors make.

use super::accounts::{RoundAccount, Topic};
use super::calls::{self, CountedCalls};
use super::candidates::{self, Candidate, Sampled};
use super::findings::{
    Added, Cause, CauseKind, Contest, Explanation, Privilege, Remainder, TimePart,
};
use crate::answer::analysis::{Pair, Report, Verdict};
use crate::estimate::{Estimate, median};
use crate::host::mitigation::code;
use crate::host::{Difference, HostState, config};
use crate::record::profile::{Frame, Per};
use crate::record::{Code, Dataset, Unit};

/// CPU time past this multiple of the elapsed time was spent on several CPUs at once.
const PARALLEL: f64 = 1.1;

/// A program that waits over this many times its CPU time waits for something other than a CPU.
const LONGEST_QUEUE: f64 = 10.0;

pub struct Inquiry<'a> {
    pub explanation: Explanation,
    pub candidates: Vec<(Candidate, Estimate)>,
    rounds: Vec<[RoundAccount<'a>; 2]>,
    sampled: Sampled<'a>,
    counted: CountedCalls<'a>,
    hosts: Option<[&'a HostState; 2]>,
}

impl From<Estimate> for Added {
    fn from(estimate: Estimate) -> Self {
        Self {
            added: estimate.centre,
            interval: estimate.interval(),
        }
    }
}

pub fn contest(topic: Topic, pair: Pair, data: &Dataset) -> Contest {
    let [baseline, other] = pair.levels(data).map(Clone::clone);
    Contest {
        workload: topic.workload.to_owned(),
        metric: topic.metric.to_owned(),
        per: topic.per,
        baseline,
        other,
    }
}

pub fn hosts(pair: Pair, data: &Dataset) -> Option<[&HostState; 2]> {
    let host = |variant: usize| data.variants[variant].host.as_ref();
    Some([host(pair.baseline)?, host(pair.other)?])
}

impl<'a> Inquiry<'a> {
    /// None with fewer than two rounds.
    pub fn new(
        topic: Topic,
        pair: Pair,
        rounds: Vec<[RoundAccount<'a>; 2]>,
        data: &'a Dataset,
        report: &Report,
    ) -> Option<Self> {
        let over_rounds = |of: fn(f64, f64) -> f64| {
            Estimate::paired(&Vec::from_iter(
                rounds.iter().map(|[a, b]| of(a.whole, b.whole)),
            ))
        };
        let (whole, ratio) = (
            over_rounds(|a, b| b - a)?,
            over_rounds(|a, b| (b / a).ln())?,
        );
        let (sampled, counted) = (
            Sampled::new(&rounds, &data.stacks),
            CountedCalls::new(&rounds, topic.per),
        );
        let hosts = hosts(pair, data);
        let busy = |side: usize| {
            median((rounds.iter()).filter_map(|sides| Some(sides[side].cpu? / sides[side].whole)))
        };
        let mut explanation = Explanation {
            contest: contest(topic, pair, data),
            rounds: rounds.len(),
            samples: sampled.count() as u64,
            whole: whole.into(),
            change: ratio.centre.exp_m1(),
            change_interval: ratio.interval().map(|log| log.min(700.0).exp_m1()),
            changed: Added::from(ratio).excludes_zero(),
            times: Vec::new(),
            queued: false,
            not_attributed: Vec::new(),
            parallel: topic.per == Per::Run && busy(0).max(busy(1)) > PARALLEL,
            calls: counted.changed(),
            differences: hosts.map(differences).unwrap_or_default(),
            pair,
            stacks: sampled.mean_stacks(),
        };
        // Where the report has judged this row, it has the last word.
        let mut own = report.comparisons.iter().filter(|own| own.pair == pair);
        if let Some(own) =
            own.find(|own| own.row.workload == topic.workload && own.row.metric == topic.metric)
        {
            explanation.changed = matches!(own.outcome.verdict, Verdict::Worse | Verdict::Better);
            if let (Unit::Seconds, Some(change), Some(interval)) =
                (&own.row.unit, own.outcome.change, own.outcome.interval)
            {
                (explanation.change, explanation.change_interval) = (change, interval);
            }
        }
        let estimated =
            |candidate: Candidate| candidate.estimate().map(|estimate| (candidate, estimate));
        let candidates = all_candidates(&rounds, &sampled, topic.per);
        let mut candidates = Vec::from_iter(candidates.into_iter().filter_map(estimated));
        let times = candidates
            .iter()
            .filter(|(own, _)| own.kind == CauseKind::Time);
        explanation
            .times
            .extend(times.map(|(own, estimate)| TimePart {
                name: own.name.clone(),
                time: (*estimate).into(),
            }));
        let is_noisy = (data.codes(topic.workload, &pair.levels(data))).contains(&Code::Noisy);
        let is_waiting = |(own, _): &(Candidate, Estimate)| own.place.is_none();
        if let Some((_, waiting)) = candidates.iter().find(|own| is_waiting(own)) {
            explanation.queued = is_noisy && is_queueing(&rounds, *waiting);
            // Waiting is what CPU time leaves, so it falls whenever work on several CPUs grows.
            if explanation.queued || explanation.parallel && waiting.centre * whole.centre <= 0.0 {
                candidates.retain(|own| !is_waiting(own));
            }
        }
        Some(Self {
            explanation,
            candidates,
            rounds,
            sampled,
            counted,
            hosts,
        })
    }

    /// With only the candidates that hold up left.
    pub fn conclude(mut self) -> (Explanation, Vec<Cause>) {
        let whole = self.explanation.whole;
        let direction = if whole.excludes_zero() {
            whole.added.signum()
        } else {
            1.0
        };
        (self.candidates)
            .sort_by(|(_, a), (_, b)| (direction * b.centre).total_cmp(&(direction * a.centre)));
        let causes = self
            .candidates
            .iter()
            .map(|(candidate, estimate)| self.cause(candidate, *estimate));
        let causes = causes.collect();
        self.explanation.not_attributed = CauseKind::ALL
            .into_iter()
            .filter_map(|kind| self.remainder(kind))
            .collect();
        (self.explanation, causes)
    }

    fn cause(&self, candidate: &Candidate, estimate: Estimate) -> Cause {
        let Explanation { contest, whole, .. } = &self.explanation;
        let (name, is_call) = (&candidate.name, candidate.kind == CauseKind::Syscall);
        let is_function = candidate.kind == CauseKind::Function;
        let calls = self.counted.of(name).filter(|_| is_call);
        let each = calls.and_then(|calls| calls::each(candidate, calls));
        let in_kernel = is_function && candidate.place == Some(Privilege::Kernel);
        Cause {
            contest: contest.clone(),
            kind: candidate.kind,
            name: name.clone(),
            place: candidate.place,
            mitigation: in_kernel.then(|| self.mitigation(name)).flatten(),
            time: estimate.into(),
            share: whole.excludes_zero().then(|| estimate.centre / whole.added),
            calls,
            calls_differ: is_call && self.explanation.calls.iter().any(|own| own.name == *name),
            each: each.map(|(each, _)| each),
            each_differs: each.is_some_and(|(_, differs)| differs),
            one_sided: is_function && candidate.samples.contains(&0.0),
        }
    }

    /// Entry and exit are shared by several, so they are one's only if no other was switched.
    fn mitigation(&self, function: &str) -> Option<&'static str> {
        if ![Frame::ENTRY, Frame::EXIT].contains(&function) {
            return code::owner(function);
        }
        match code::at_entry(&code::switched_between(self.hosts?))[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    fn remainder(&self, kind: CauseKind) -> Option<Remainder> {
        if kind != CauseKind::Time && self.sampled.rounds.is_empty() {
            return None;
        }
        let named = Vec::from_iter(self.candidates.iter().filter(|(own, _)| own.kind == kind));
        let is_sampled = named
            .iter()
            .any(|(own, _)| own.times.len() < self.rounds.len());
        let rounds = if is_sampled {
            &self.sampled.rounds
        } else {
            &self.rounds
        };
        let mut left = Vec::from_iter(
            rounds
                .iter()
                .map(|[before, after]| after.whole - before.whole),
        );
        for (candidate, _) in named
            .iter()
            .filter(|(own, _)| own.times.len() == rounds.len())
        {
            (left.iter_mut().zip(candidate.differences())).for_each(|(left, own)| *left -= own);
        }
        // Trimmed means do not add up, and the lines of a view must.
        let mut estimate = Estimate::paired(&left)?;
        estimate.centre =
            self.explanation.whole.added - named.iter().map(|(_, own)| own.centre).sum::<f64>();
        let time = estimate.into();
        Some(Remainder { kind, time })
    }
}

/// On a busy machine, more work also waits longer for a CPU. Whether that may be most of `waiting`.
fn is_queueing(rounds: &[[RoundAccount; 2]], waiting: Estimate) -> bool {
    let added_cpu = |[a, b]: &[RoundAccount; 2]| Some(b.cpu? - a.cpu?);
    let delay = |side: usize| {
        let of = |own: &RoundAccount| Some(own.whole / own.cpu.filter(|cpu| *cpu > 0.0)? - 1.0);
        median(rounds.iter().filter_map(|sides| of(&sides[side])))
    };
    let added = median(rounds.iter().filter_map(added_cpu));
    // The scheduler favours the shorter run.
    let delay = delay(0).max(delay(1)).min(LONGEST_QUEUE);
    Added::from(waiting).excludes_zero() && added * delay / waiting.centre > 1.0 / 3.0
}

fn all_candidates(rounds: &[[RoundAccount; 2]], sampled: &Sampled, per: Per) -> Vec<Candidate> {
    let mut all = Vec::new();
    // Samples split the time more finely than the kernel's ticks, if they saw all of it.
    let saw_all = |own: &RoundAccount| own.cpu == Some(own.sampled);
    if 2 * sampled.rounds.len() > rounds.len() && sampled.rounds.iter().flatten().all(saw_all) {
        all.extend(sampled.candidates(CauseKind::Time));
    } else {
        for (part, name, place) in [
            (0, "user", Privilege::User),
            (1, "system", Privilege::Kernel),
        ] {
            all.extend(candidates::reported(name, Some(place), rounds, |own| {
                Some(own.split?[part])
            }));
        }
    }
    if !per.is_served() {
        // A timed loop's CPU time has its worker's hand-overs too.
        let waiting = |own: &RoundAccount| match own.split {
            Some(_) => Some(own.whole - own.cpu?),
            None => Some((own.whole - own.cpu?).max(0.0)),
        };
        all.extend(candidates::reported("waiting", None, rounds, waiting));
    }
    all.extend(sampled.candidates(CauseKind::Syscall));
    all.extend(sampled.candidates(CauseKind::Function));
    all
}

fn differences([before, after]: [&HostState; 2]) -> Vec<Difference> {
    let options = config::differences([&before.settings.config, &after.settings.config]);
    let options = options
        .into_iter()
        .map(|(option, [before, after])| Difference {
            what: format!("CONFIG_{}", option.name),
            before: before.to_owned(),
            after: after.to_owned(),
            mitigation: false,
            boots: true,
        });
    before
        .differences(after)
        .into_iter()
        .chain(options)
        .collect()
}
