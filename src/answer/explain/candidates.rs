//! All that might be a cause, each with what it added in every round.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::accounts::RoundAccount;
use super::findings::{CauseKind, Privilege};
use crate::estimate::{self, Estimate};
use crate::record::profile::{Frame, Profile, StackTree};

/// With fewer samples on both sides together, or a smaller share of them, nothing could be shown.
/// Leaving those out spares the others a harsher correction.
const FEWEST_SAMPLES: f64 = 10.0;
const SMALLEST_SHARE: f64 = 0.003;

/// For the code without symbols of files that only one side has, such as two builds of a program.
const OTHER_FILE: &str = "no symbols";

pub struct Candidate {
    pub kind: CauseKind,
    pub name: String,
    pub place: Option<Privilege>,
    /// Its seconds on both sides in each round.
    pub times: Vec<[f64; 2]>,
    /// The variance that chance in sampling alone gives the sum of their differences.
    chance: f64,
    pub samples: [f64; 2],
}

/// Two variants' rounds that both have samples.
pub struct Sampled<'a> {
    pub rounds: Vec<[RoundAccount<'a>; 2]>,
    /// Each node that has samples, with its stack.
    stacks: HashMap<u32, Vec<Frame>>,
}

impl Candidate {
    pub fn differences(&self) -> Vec<f64> {
        Vec::from_iter(self.times.iter().map(|[before, after]| after - before))
    }

    /// A few rounds of a few samples can agree by luck, so the error is never below sampling's own.
    pub fn estimate(&self) -> Option<Estimate> {
        let mut estimate = Estimate::paired(&self.differences())?;
        estimate.error = (estimate.error).max(self.chance.sqrt() / self.times.len() as f64);
        Some(estimate)
    }
}

impl<'a> Sampled<'a> {
    pub fn new(rounds: &[[RoundAccount<'a>; 2]], tree: &StackTree) -> Self {
        let has_samples =
            |own: &RoundAccount| own.profile.is_some_and(|it| it.sample_count() > 0.0);
        let rounds = rounds.iter().filter(|sides| sides.iter().all(has_samples));
        let rounds = Vec::from_iter(rounds.copied());
        let nodes = [0, 1].map(|side| {
            let samples = rounds.iter().flat_map(|sides| samples(&sides[side]));
            BTreeSet::from_iter(samples.map(|(node, _)| node))
        });
        let files = nodes.each_ref().map(|nodes| {
            let frames = nodes.iter().flat_map(|node| tree.frames(*node));
            BTreeSet::from_iter(frames.filter(|frame| matches!(frame, Frame::Unnamed(_))))
        });
        let own_files = [0, 1].map(|side| &files[side] - &files[1 - side]);
        let is_renamed = |frame: &Frame| {
            own_files.iter().all(|own| !own.is_empty())
                && own_files.iter().any(|own| own.contains(frame))
        };
        let matched = |frame: Frame| match is_renamed(&frame) {
            true => Frame::Unnamed(OTHER_FILE.to_owned()),
            false => frame,
        };
        let stack = |node: &u32| (*node, tree.stack(*node).into_iter().map(matched).collect());
        let stacks = nodes[0].union(&nodes[1]).map(stack).collect();
        Self { rounds, stacks }
    }

    pub fn count(&self) -> f64 {
        let profiles = self.rounds.iter().flatten().filter_map(|own| own.profile);
        profiles.map(Profile::sample_count).sum()
    }

    /// Each stack with its mean seconds on both sides, in order.
    pub fn mean_stacks(&self) -> Vec<(Vec<Frame>, [f64; 2])> {
        let mut all: BTreeMap<&Vec<Frame>, [f64; 2]> = BTreeMap::new();
        for (side, account) in self
            .rounds
            .iter()
            .flat_map(|sides| sides.iter().enumerate())
        {
            let each = worth(account) / self.rounds.len() as f64;
            for (node, count) in samples(account) {
                all.entry(&self.stacks[&node]).or_default()[side] += count * each;
            }
        }
        Vec::from_iter(
            all.into_iter()
                .map(|(stack, seconds)| (stack.clone(), seconds)),
        )
    }

    pub fn candidates(&self, kind: CauseKind) -> Vec<Candidate> {
        let key = |(node, stack): (&u32, &Vec<Frame>)| Some((*node, part(kind, stack)?));
        let keys = HashMap::<u32, _>::from_iter(self.stacks.iter().filter_map(key));
        let mut counts: BTreeMap<&Frame, Vec<[f64; 2]>> = BTreeMap::new();
        for (round, sides) in self.rounds.iter().enumerate() {
            for (side, account) in sides.iter().enumerate() {
                let own =
                    samples(account).filter_map(|(node, count)| Some((keys.get(&node)?, count)));
                for (key, count) in own {
                    let none = || vec![[0.0; 2]; self.rounds.len()];
                    counts.entry(key).or_insert_with(none)[round][side] += count;
                }
            }
        }
        let fewest = FEWEST_SAMPLES.max(SMALLEST_SHARE * self.count());
        let has_enough = |counts: &Vec<[f64; 2]>| counts.iter().flatten().sum::<f64>() >= fewest;
        counts.retain(|_, counts| kind == CauseKind::Time || has_enough(counts));
        let candidate = |(key, counts): (&Frame, Vec<[f64; 2]>)| self.candidate(kind, key, &counts);
        counts.into_iter().map(candidate).collect()
    }

    fn candidate(&self, kind: CauseKind, key: &Frame, counts: &[[f64; 2]]) -> Candidate {
        let mut candidate = Candidate {
            kind,
            name: key.name(),
            place: Some(if key.is_user() {
                Privilege::User
            } else {
                Privilege::Kernel
            }),
            times: Vec::new(),
            chance: 0.0,
            samples: [0.0; 2],
        };
        for (sides, counts) in self.rounds.iter().zip(counts) {
            let time = |side: usize| {
                let (count, each) = (counts[side], worth(&sides[side]));
                let all = sides[side].profile.map_or(1.0, Profile::sample_count);
                candidate.chance += each * each * count * (1.0 - count / all);
                candidate.samples[side] += count;
                count * each
            };
            let times = [0, 1].map(time);
            candidate.times.push(times);
        }
        candidate
    }
}

/// What a stack's samples count for in one view.
fn part(kind: CauseKind, stack: &[Frame]) -> Option<Frame> {
    let innermost = stack.last()?;
    match kind {
        CauseKind::Time if innermost.is_user() => Some(Frame::User("user".to_owned())),
        CauseKind::Time => Some(Frame::kernel("system")),
        CauseKind::Syscall => stack
            .iter()
            .find(|frame| matches!(frame, Frame::Syscall(_)))
            .cloned(),
        CauseKind::Function => {
            Some(innermost.clone()).filter(|frame| frame.name() != Frame::HIDDEN)
        }
    }
}

fn samples<'a>(account: &RoundAccount<'a>) -> impl Iterator<Item = (u32, f64)> + use<'a> {
    let samples = account.profile.into_iter().flat_map(|own| &own.samples);
    samples.map(|(node, count)| (*node, f64::from(*count)))
}

/// The seconds of one sample.
fn worth(account: &RoundAccount) -> f64 {
    account.sampled / account.profile.map_or(1.0, Profile::sample_count)
}

/// A part of the time that every round's accounts have, if they do.
pub fn reported(
    name: &str,
    place: Option<Privilege>,
    rounds: &[[RoundAccount; 2]],
    time: impl Fn(&RoundAccount) -> Option<f64>,
) -> Option<Candidate> {
    let both = |[before, after]: &[RoundAccount; 2]| Some([time(before)?, time(after)?]);
    Some(Candidate {
        kind: CauseKind::Time,
        name: name.to_owned(),
        place,
        times: rounds.iter().map(both).collect::<Option<_>>()?,
        chance: 0.0,
        samples: [0.0; 2],
    })
}

/// The median seconds of a candidate on each side would be zero for a rare one.
pub fn mean_times(times: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|side| estimate::mean(&Vec::from_iter(times.iter().map(|both| both[side]))))
}
