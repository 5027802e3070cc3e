//! Do the intervals hold the truth? Seeded experiments go through the same code as real ones.
//!
//! `cargo test --lib simulation -- --nocapture` prints the figures.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::fixture::{dataset, host, off_and_on, sample, timed};
use super::{Verdict, analyse, half_width};
use crate::answer::stopping::Stopping;
use crate::host::State;
use crate::record::{Dataset, Design};

const TRUTH: f64 = 0.07;
const SPREAD: f64 = 0.02;
const MOST_ROUNDS: u32 = 120;

#[derive(Debug, Clone, Copy)]
enum Noise {
    Normal,
    /// One run in ten is disturbed, always towards slow, sometimes several times over.
    HeavyTailed,
    /// The machine wanders and warms up, by far more than the change.
    Drifting,
    /// Each boot has an offset of its own, which its four runs share.
    PerBoot,
}

struct NoiseModel {
    random: Xoshiro256PlusPlus,
    drift: f64,
}

impl NoiseModel {
    fn new(seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { random, drift: 0.0 }
    }

    fn normal(&mut self) -> f64 {
        let (radius, angle): (f64, f64) = self.random.random();
        (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
    }

    /// The factors by which one visit's runs miss their true time.
    fn visit(&mut self, noise: Noise) -> Vec<f64> {
        let base = SPREAD * self.normal();
        let logs = match noise {
            Noise::Normal => vec![base],
            Noise::HeavyTailed if self.random.random_bool(0.1) => {
                vec![base + 0.05 / self.random.random_range(0.001..1.0_f64).sqrt()]
            }
            Noise::HeavyTailed => vec![base],
            Noise::Drifting => {
                self.drift += 0.005 + 0.01 * self.normal();
                vec![base + self.drift]
            }
            Noise::PerBoot => (0..4).map(|_| base + 0.003 * self.normal()).collect(),
        };
        logs.into_iter().map(f64::exp).collect()
    }

    fn round(&mut self, data: &mut Dataset, row: u32, round: u32, noise: Noise, change: f64) {
        let first = usize::from(self.random.random_bool(0.5));
        for variant in [first, 1 - first] {
            let time = 1.0 + change * variant as f64;
            for miss in self.visit(noise) {
                data.samples.push(sample(row, variant, round, time * miss));
            }
        }
    }
}

fn covers(data: &Dataset) -> bool {
    let [low, high] = analyse(data, 0, 0.02).comparisons[0]
        .outcome
        .interval
        .unwrap();
    (low..=high).contains(&TRUTH)
}

fn run(machine: &mut NoiseModel, noise: Noise, rounds: Option<u32>) -> Dataset {
    machine.drift = 0.0;
    let mut data = off_and_on();
    let row = data.row(timed("work"));
    // From "narrow at the first look" to "not before round 30".
    let mut stopping = Stopping::new(machine.random.random_range(0.01..0.025));
    for round in 0..rounds.unwrap_or(MOST_ROUNDS) {
        machine.round(&mut data, row, round, noise, TRUTH);
        if rounds.is_none() && stopping.finished(round + 1, || half_width(&data, "work")) {
            break;
        }
    }
    data
}

fn assert_coverage(what: &str, trials: u32, mut experiment: impl FnMut(u32) -> Dataset) {
    let covered = (0..trials)
        .filter(|&trial| covers(&experiment(trial)))
        .count();
    let percent = 100.0 * covered as f64 / f64::from(trials);
    println!("{what:<40} {percent:.1}% of {trials}");
    assert!((93.0..98.5).contains(&percent), "{what}: {percent}%");
}

#[test]
fn intervals_cover_the_truth_in_10_000_runs() {
    let mut machine = NoiseModel::new(1);
    for noise in [
        Noise::Normal,
        Noise::HeavyTailed,
        Noise::Drifting,
        Noise::PerBoot,
    ] {
        assert_coverage(&format!("{noise:?}, 3 to 40 rounds"), 1250, |trial| {
            run(&mut machine, noise, Some(3 + trial % 38))
        });
        assert_coverage(&format!("{noise:?}, stopping early"), 1250, |_| {
            run(&mut machine, noise, None)
        });
    }
}

#[test]
fn sides_that_count_boots_cover_the_truth() {
    let mut machine = NoiseModel::new(2);
    assert_coverage("PerBoot, compare, 3 to 8 boots a side", 1000, |trial| {
        let mut data = dataset(Design::Sides, &["side=before", "side=after"]);
        data.variants[0].host = host("6.1", State::Mitigated);
        data.variants[1].host = host("6.8", State::Mitigated);
        let measured = run(&mut machine, Noise::PerBoot, Some(3 + trial % 6));
        (data.rows, data.samples) = (measured.rows, measured.samples);
        data.samples
            .iter_mut()
            .for_each(|sample| sample.round = None);
        data
    });
}

#[test]
fn eight_unchanged_rows_together_rarely_raise_an_alarm() {
    let mut machine = NoiseModel::new(3);
    let alarms = (0..1000).filter(|_| {
        let mut data = off_and_on();
        for workload in 0..8 {
            machine.drift = 0.0;
            let row = data.row(timed(&workload.to_string()));
            (0..10).for_each(|round| machine.round(&mut data, row, round, Noise::Drifting, 0.0));
        }
        let mut verdicts = analyse(&data, 0, 0.0)
            .comparisons
            .into_iter()
            .map(|c| c.outcome.verdict);
        verdicts.any(|verdict| matches!(verdict, Verdict::Worse | Verdict::Better))
    });
    let alarms = alarms.count();
    println!("false alarms in reports of 8 rows: {alarms} of 1000");
    assert!(alarms <= 65, "{alarms}");
}
