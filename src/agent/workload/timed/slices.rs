//! The workers' turns, and one number from each worker's slices.

use rand::Rng;
use rand::seq::SliceRandom;

use super::worker::{SLICE_SECONDS, Worker, WorkerRequest};
use crate::agent::workload::{Site, Turns, Visit};
use crate::error::Result;
use crate::estimate;

const SLICES_PER_EFFORT: f64 = 12.0;
/// With fewer, none could be dropped as pre-empted.
const FEWEST_SLICES: usize = 4;

/// One loop in one worker, with its warm-up and the hand-overs.
pub fn seconds(effort: f64) -> f64 {
    (SLICES_PER_EFFORT * effort * 1.1 + 1.0) * SLICE_SECONDS
}

/// The seconds that one operation of the loop at `index` takes in each worker.
pub fn interleave(
    workers: &mut [Worker],
    index: usize,
    visit: &Visit,
    site: &mut Site,
    rng: &mut impl Rng,
) -> Result<Vec<f64>> {
    let effort = visit.effort;
    let total = SLICES_PER_EFFORT * effort * SLICE_SECONDS;
    // A profile also holds the hand-overs, which in an emulator outweigh a short slice.
    let slice = match visit.treatments.iter().any(|it| it.watch().is_on()) {
        true => total / FEWEST_SLICES as f64,
        false => SLICE_SECONDS,
    };
    let mut order: Vec<usize> = (0..workers.len()).collect();
    let mut fastest = vec![0.0; workers.len()];
    order.shuffle(rng);
    for &turn in &order {
        fastest[turn] = workers[turn].ask(WorkerRequest::Start(index))?;
    }
    let mut slices = vec![Vec::new(); workers.len()];
    // Where each turn of this guest began, among the slices.
    let (mut turns, mut progress) = (Vec::new(), 0.0);
    for done in 1.. {
        if turns.len() as f64 <= progress * effort {
            site.turn(index as f64 + (progress * effort).floor() / effort)?;
            turns.resize((progress * effort) as usize + 1, done - 1);
        }
        // All do the same number of operations, so that a slice's cold start weighs the same on
        // each. Sizing by the fastest times so far mends a warm-up that was pre-empted.
        let each = estimate::mean(&fastest);
        let count = (slice / each).round().max(1.0) as u64;
        order.shuffle(rng);
        for &turn in &order {
            let seconds = workers[turn].ask(WorkerRequest::Run(count))?;
            fastest[turn] = seconds.min(fastest[turn]);
            slices[turn].push(seconds);
        }
        let wanted = (total / each.max(slice)).round();
        progress = done as f64 / FEWEST_SLICES.max(wanted as usize) as f64;
        if progress >= 1.0 {
            break;
        }
    }
    if site.peers.turns() != Turns::Alone {
        return Ok(Vec::from_iter(
            slices.iter().map(|own| by_turns(own, &turns)),
        ));
    }
    Ok(slices.into_iter().map(typical).collect())
}

/// Every turn weighs the same in every guest, so that the ratio of two guests' figures is that of
/// turns that lay side by side, however the machine's speed wandered between those.
fn by_turns(slices: &[f64], turns: &[usize]) -> f64 {
    let ends = turns.iter().skip(1).copied().chain([slices.len()]);
    let own = turns.iter().zip(ends).filter(|(start, end)| **start < *end);
    let logs = own.map(|(start, end)| typical(slices[*start..end].to_vec()).ln());
    estimate::mean(&Vec::from_iter(logs)).exp()
}

/// The interquartile mean of the slices that ran undisturbed. On a busy CPU more than a quarter
/// are pre-empted, and another process's turn lasts several slices, so those are dropped first.
fn typical(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.truncate(values.partition_point(|value| *value <= 2.0 * values[0]));
    let quarter = values.len() / 4;
    estimate::mean(&values[quarter..values.len() - quarter])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pre_empted_slices_do_no_harm() {
        let undisturbed = [11.0, 19.0, 10.0, 13.0];
        assert_eq!(typical(undisturbed.to_vec()), 12.0);
        assert_eq!(typical([undisturbed, [50.0; 4], [900.0; 4]].concat()), 12.0);
    }
}
