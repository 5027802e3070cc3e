//! A run that depends on which variant ran before it.
//!
//! The first run of a round is often the slowest, which the shuffle makes fair. So only rounds in
//! which the pair stood alike are set against each other, and they differ in nothing but what the
//! shuffle put before them. A round's ratio is what is tested, so drift cancels.

use std::collections::BTreeMap;

use super::case::Case;
use crate::answer::analysis::cells::Turn;
use crate::estimate::Estimate;

/// The chance of a false sign in one row.
const ALPHA: f64 = 0.01;
/// Less than this, in logs, is the CPU's caches.
const LEAST: f64 = 0.03;
/// With more variants than this, any one follows another too seldom to tell.
const MOST_VARIANTS: usize = 16;

/// One side's log ratios to its partner, by the variant that it followed.
type Groups = BTreeMap<usize, Vec<f64>>;

struct Effect {
    side: usize,
    after: usize,
    /// What the other rounds followed, if that was one variant.
    instead: Option<usize>,
    estimate: Estimate,
}

pub fn check(case: &Case) -> Option<String> {
    if !case.contrast.paired || has_no_order(case) {
        return None;
    }
    // What is small beside the change cannot have made it.
    let least = LEAST
        .max(case.margin)
        .max(case.contrast.centre?.abs() / 3.0);
    let effects = effects(case);
    let alpha = ALPHA / effects.len() as f64;
    let size = |effect: &Effect| effect.estimate.centre.abs();
    let effect = (effects.into_iter())
        .filter(|effect| size(effect) > least && effect.estimate.p_value() < alpha)
        .max_by(|a, b| size(a).total_cmp(&size(b)))?;
    let name = |variant: usize| case.data.variants[variant].levels.to_string();
    let change = effect.estimate.centre.exp_m1();
    Some(format!(
        "Under {}, {} is {:.0}% {} after a run of {} than after {}. One variant leaves behind what \
         the next one meets, such as a cache or a file. Reset that before each run with \
         `--prepare`, or give each variant its own.",
        case.names()[effect.side],
        case.subject(),
        change.abs() * 100.0,
        if change > 0.0 { "higher" } else { "lower" },
        name(effect.after),
        effect
            .instead
            .map_or("the others".to_owned(), |variant| format!(
                "one of {}",
                name(variant)
            )),
    ))
}

/// A server's variants that took turns all ran throughout the round.
fn has_no_order(case: &Case) -> bool {
    let workload = &case.row.workload;
    case.data.servers().any(|it| it == workload) && !case.data.ran_sequentially(workload)
}

fn effects(case: &Case) -> Vec<Effect> {
    let variants = [case.pair.baseline, case.pair.other];
    let has_bystanders = (3..=MOST_VARIANTS).contains(&case.data.variants.len());
    // By side and, where what ran directly before counts, by which of the two opened the round.
    let mut strata: BTreeMap<(usize, Option<[bool; 2]>), Groups> = BTreeMap::new();
    let mut last = None;
    for (turns, ratio) in rounds(case) {
        let mut add = |side: usize, openers, after| {
            let groups = strata.entry((side, openers)).or_default();
            let own = if side == 1 { ratio } else { -ratio };
            groups.entry(after).or_default().push(own);
        };
        // What one of the two leaves behind may outlast the runs of other variants.
        let earlier = usize::from(turns[1].place < turns[0].place);
        if let Some(after) = last.replace(variants[1 - earlier]) {
            add(earlier, None, after);
        }
        for side in (0..2).filter(|_| has_bystanders) {
            if let Some(after) = turns[side].after {
                add(side, Some(turns.map(|t| t.place == 0)), after.into());
            }
        }
    }
    let mut effects = Vec::new();
    for ((side, _), groups) in &strata {
        // Of two groups, either against the rest is the same test. Itself is the plainer yardstick.
        let tested = groups
            .iter()
            .filter(|(after, _)| **after != variants[*side]);
        for (&after, values) in tested.take(if groups.len() == 2 { 1 } else { usize::MAX }) {
            let others = || groups.iter().filter(|(other, _)| **other != after);
            let rest = Vec::from_iter(others().flat_map(|(_, values)| values).copied());
            effects.extend(Estimate::difference(&rest, values).map(|estimate| Effect {
                side: *side,
                after,
                instead: others().next().filter(|_| groups.len() == 2).map(|g| *g.0),
                estimate,
            }));
        }
    }
    effects
}

/// Both sides' turns and the log of their ratio, for each round whose order is known.
fn rounds<'a>(case: &'a Case) -> impl Iterator<Item = ([Turn; 2], f64)> + 'a {
    let [baseline, other] = case.sides;
    let known = baseline.samples.iter().zip(&baseline.turns);
    known.filter_map(|(sample, turn)| {
        let index = other.index_of(sample.round)?;
        let ratio = other.samples[index].value / sample.value;
        Some(([*turn, *other.turns.get(index)?], ratio.ln()))
    })
}
