//! The order of one round, which follows from the seed and the round's number alone.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::agent::factor::{HOST_PREFIX, Kind, PLACE};
use crate::plan::Experiment;
use crate::record::Levels;

/// One state of the machine, and the variants that are measured in it.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    /// The boot factors of the real machine.
    pub machine: Levels,
    /// The boot factors of the guest, if the work runs in one.
    pub guest: Option<Levels>,
    /// The system factors of whichever of them does the work.
    pub system: Levels,
    /// They differ in process factors only.
    pub variants: Vec<usize>,
    /// For the order within the batch.
    pub seed: u64,
}

impl Batch {
    /// Whether no boot, of the machine or of a guest, lies between the two.
    pub fn same_boot(&self, other: &Self) -> bool {
        self.machine == other.machine && self.guest == other.guest
    }

    fn of(experiment: &Experiment, index: usize) -> Self {
        let variant = &experiment.variants[index];
        let boot = experiment.levels_of(variant, |kind| matches!(kind, Kind::Boot(_)));
        let host = experiment.levels_of(variant, |kind| matches!(kind, Kind::HostBoot(_)));
        let host = host
            .iter()
            .map(|(factor, level)| (factor.trim_start_matches(HOST_PREFIX), level))
            .collect();
        let (machine, guest) = match experiment.targets.vm {
            Some(_) => (host, (variant.get(PLACE) != Some("host")).then_some(boot)),
            None => (boot, None),
        };
        let system =
            experiment.levels_of(variant, |kind| matches!(kind, Kind::System(_) | Kind::Own));
        Self {
            machine,
            guest,
            system,
            variants: vec![index],
            seed: 0,
        }
    }

    /// Each workload gets the variants in an order of its own.
    pub fn visit(&self, workload: usize) -> (Vec<usize>, u64) {
        let mut rng = generator(self.seed, workload as u64);
        let mut variants = self.variants.clone();
        variants.shuffle(&mut rng);
        (variants, rng.next_u64())
    }
}

/// A named generator, so that a seed means the same order in every release.
fn generator(seed: u64, stream: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(Xoshiro256PlusPlus::seed_from_u64(seed).next_u64() ^ stream)
}

/// Every variant once. What is dear to change changes least often, and each level is shuffled.
pub fn batches(experiment: &Experiment, round: u32) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    for index in experiment.visited() {
        let new = Batch::of(experiment, index);
        let same = |batch: &&mut Batch| batch.same_boot(&new) && batch.system == new.system;
        match batches.iter_mut().find(same) {
            Some(batch) => batch.variants.push(index),
            None => batches.push(new),
        }
    }
    let mut rng = generator(experiment.seed, round.into());
    batches.shuffle(&mut rng);
    // Boots take their places by first appearance in the shuffle.
    let shuffled = batches.clone();
    batches.sort_by_key(|batch| {
        let machine = shuffled.iter().position(|b| b.machine == batch.machine);
        (machine, shuffled.iter().position(|b| b.same_boot(batch)))
    });
    for batch in &mut batches {
        batch.seed = rng.next_u64();
    }
    batches
}

/// The boot factors of the guests that these batches run in, each once.
pub fn guests(batches: &[Batch]) -> Vec<&Levels> {
    let mut guests = Vec::from_iter(batches.iter().filter_map(|batch| batch.guest.as_ref()));
    guests.dedup();
    guests
}

/// The first of `batches`, and those after it whose guests run beside its own if there is `room`
/// for so many. Too many guests are split evenly, so that none is left alone.
pub fn together(batches: &[Batch], room: usize) -> &[Batch] {
    let beside =
        |a: &Batch, b: &Batch| a.machine == b.machine && a.guest.is_some() && b.guest.is_some();
    let all = batches.chunk_by(beside).next().unwrap_or_default();
    if room < 2 {
        return &all[..all.len().min(1)];
    }
    let boots = Vec::from_iter(all.chunk_by(|a, b| a.guest == b.guest));
    let at_once = boots.len().div_ceil(boots.len().div_ceil(room).max(1));
    &all[..boots[..at_once].iter().map(|boot| boot.len()).sum()]
}

/// Whether the real machine is changed at run time, as against guests only.
pub fn switches_machine(experiment: &Experiment) -> bool {
    let changes = |batch: &Batch| batch.system.iter().count() + experiment.cold().count() > 0;
    (batches(experiment, 0).iter()).any(|batch| batch.guest.is_none() && changes(batch))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::HostState;
    use crate::plan::Draft;

    fn experiment(factors: &[&str]) -> Experiment {
        let mut draft = Draft {
            seed: Some(7),
            ..Draft::default()
        };
        draft.targets.vm = Some(Default::default());
        for factor in factors {
            draft.vary(factor, None, None).unwrap();
        }
        draft.complete(&HostState::default()).unwrap()
    }

    fn order(experiment: &Experiment, round: u32) -> Vec<usize> {
        batches(experiment, round)
            .iter()
            .flat_map(|batch| batch.visit(0).0)
            .collect()
    }

    #[test]
    fn cheap_factors_change_inside_each_boot() {
        let experiment = experiment(&["seccomp", "thp", "pti", "host.pti"]);
        for round in 0..50 {
            let batches = batches(&experiment, round);
            assert_eq!(batches.chunk_by(|a, b| a.machine == b.machine).count(), 2);
            assert_eq!(batches.chunk_by(Batch::same_boot).count(), 4);
            let mut visited = order(&experiment, round);
            visited.sort_unstable();
            assert_eq!(visited, (0..experiment.variants.len()).collect::<Vec<_>>());
        }
    }

    #[test]
    fn guests_run_together_as_far_as_there_is_room() {
        let all = batches(&experiment(&["thp", "pti", "mds", "retbleed"]), 0);
        let at_once = |room| guests(together(&all, room)).len();
        assert_eq!([1, 2, 3, 7, 8, 99].map(at_once), [1, 2, 3, 4, 8, 8]);
        assert_eq!(together(&all, 8).len(), all.len());
        let on_two_boots = batches(&experiment(&["pti", "host.pti"]), 0);
        assert_eq!(together(&on_two_boots, 8).len(), 2);
    }

    #[test]
    fn no_variant_is_favoured_to_go_first() {
        let experiment = experiment(&["pti", "seccomp"]);
        let mut firsts = [0; 4];
        for round in 0..4000 {
            firsts[order(&experiment, round)[0]] += 1;
        }
        assert!(
            firsts.iter().all(|count| (900..1100).contains(count)),
            "{firsts:?}"
        );
    }

    #[test]
    fn a_seed_keeps_its_order() {
        let experiment = experiment(&["pti", "seccomp"]);
        let orders: Vec<Vec<usize>> = (0..3).map(|round| order(&experiment, round)).collect();
        assert_eq!(orders, [[1, 0, 3, 2], [3, 2, 0, 1], [3, 2, 1, 0]]);
    }
}
