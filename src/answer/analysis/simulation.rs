//! Do the intervals hold the truth? Seeded experiments go through the same code as real ones.
//!
//! `cargo test --lib simulation -- --nocapture` prints the figures.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::fixture::{dataset, host, off_and_on, sample, timed};
use super::{Report, Verdict, analyse, half_width};
use crate::answer::stopping::Stopping;
use crate::host::State;
use crate::record::{Code, Dataset, Design, Origin};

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

/// The share of seeded experiments whose report is `found`, in percent.
fn percent(
    what: &str,
    trials: u32,
    mut experiment: impl FnMut(u32) -> Dataset,
    found: impl Fn(&Report) -> bool,
) -> f64 {
    let count = (0..trials).filter(|&trial| found(&analyse(&experiment(trial), 0, 0.02)));
    let percent = 100.0 * count.count() as f64 / f64::from(trials);
    println!("{what:<60} {percent:.1}% of {trials}");
    percent
}

fn raises(code: Code) -> impl Fn(&Report) -> bool {
    move |report| report.warnings.iter().any(|warning| warning.code == code)
}

fn reads(verdicts: &[Verdict]) -> impl Fn(&Report) -> bool {
    |report| verdicts.contains(&report.comparisons[0].outcome.verdict)
}

impl NoiseModel {
    /// Shuffled rounds. `time` is given the variant, its place in the round, and the one before it.
    fn rounds(
        &mut self,
        (variants, rounds): (usize, u32),
        noise: Noise,
        mut time: impl FnMut(&mut Self, [usize; 3]) -> f64,
    ) -> Dataset {
        let mut data = dataset(Design::Matrix, &["f=a", "f=b", "f=c", "f=d"][..variants]);
        let (row, mut last) = (data.row(timed("work")), 0);
        let mut order = Vec::from_iter(0..variants);
        self.drift = 0.0;
        for round in 0..rounds {
            order.shuffle(&mut self.random);
            for (place, &variant) in order.iter().enumerate() {
                let value = time(self, [variant, place, last]) * self.visit(noise)[0];
                data.samples.push(sample(row, variant, round, value));
                last = variant;
            }
        }
        data
    }

    fn now_and_then(&mut self, chance: f64, times: f64) -> f64 {
        if self.random.random_bool(chance) {
            times
        } else {
            1.0
        }
    }
}

fn without_rounds(mut data: Dataset) -> Dataset {
    data.samples.iter_mut().for_each(|s| s.round = None);
    data
}

#[test]
fn half_as_long_again_in_a_tenth_of_runs_is_seldom_the_same() {
    let mut machine = NoiseModel::new(4);
    let mut spiky = |rounds, noise| {
        machine.rounds((2, rounds), noise, |machine, [variant, ..]| {
            machine.now_and_then(0.1 * variant as f64, 1.5)
        })
    };
    let same = reads(&[Verdict::Same]);
    for (rounds, noise) in [
        (60, Noise::Normal),
        (100, Noise::Normal),
        (100, Noise::HeavyTailed),
    ] {
        let what = format!("+50% in a tenth is `same`, {rounds} rounds, {noise:?}");
        assert!(percent(&what, 400, |_| spiky(rounds, noise), &same) < 5.0);
    }
    let what = "+50% in a tenth is `same`, 60 runs a side";
    assert!(
        percent(
            what,
            400,
            |_| without_rounds(spiky(60, Noise::Normal)),
            &same
        ) < 5.0
    );
    let what = "+50% in a tenth raises rare-cost, 100 rounds";
    assert!(
        percent(
            what,
            200,
            |_| spiky(100, Noise::Normal),
            raises(Code::RareCost)
        ) > 90.0
    );
}

#[test]
fn noise_seldom_raises_a_doubt() {
    type Disturbance = fn(&mut NoiseModel, usize) -> f64;
    let mut machine = NoiseModel::new(5);
    let kinds: [(&str, Noise, Disturbance); 5] = [
        ("heavy tails", Noise::HeavyTailed, |_, _| 1.0),
        ("spikes on both sides", Noise::Normal, |m, _| {
            m.now_and_then(0.08, 1.5)
        }),
        ("a wide scatter", Noise::Normal, |m, _| {
            (0.4 * m.normal()).exp()
        }),
        ("drift", Noise::Drifting, |_, _| 1.0),
        ("a slow first run", Noise::HeavyTailed, |_, place| {
            [1.3, 1.0][place.min(1)]
        }),
    ];
    for (what, noise, disturb) in kinds {
        let mut run = |trial: u32, variants| {
            let rounds = [20, 60, 100, 200][trial as usize % 4];
            machine.rounds((variants, rounds), noise, |m, [_, place, _]| {
                disturb(m, place)
            })
        };
        let (rare, carry) = (raises(Code::RareCost), raises(Code::CarryOver));
        assert!(percent(&format!("rare-cost from {what}"), 400, |t| run(t, 2), &rare) < 5.0);
        let unpaired = |trial| without_rounds(run(trial, 2));
        assert!(
            percent(
                &format!("rare-cost from {what}, unpaired"),
                400,
                unpaired,
                &rare
            ) < 5.0
        );
        let mixed = |trial: u32| run(trial, 2 + (trial as usize / 4) % 2);
        assert!(percent(&format!("carry-over from {what}"), 400, mixed, carry) < 3.0);
    }
}

#[test]
fn heavy_tails_leave_most_verdicts_standing() {
    let mut machine = NoiseModel::new(6);
    for (change, verdict, least) in [(0.0, Verdict::Same, 70.0), (0.1, Verdict::Worse, 97.0)] {
        let run = |_| {
            machine.rounds((2, 100), Noise::HeavyTailed, |_, [v, ..]| {
                1.0 + change * v as f64
            })
        };
        let what = format!("{verdict:?} for a change of {change} under heavy tails");
        assert!(percent(&what, 300, run, reads(&[verdict])) > least);
    }
}

#[test]
fn a_variant_that_slows_its_successor_is_found() {
    let mut machine = NoiseModel::new(7);
    for (variants, rounds, times) in [(2, 20, 3.0), (2, 60, 1.2), (3, 60, 1.5), (4, 100, 1.5)] {
        let spoilt = |[variant, _, last]: [usize; 3]| variant == 0 && last == variants - 1;
        let run = |_| {
            machine.rounds((variants, rounds), Noise::Drifting, |_, turn| {
                if spoilt(turn) { times } else { 1.0 }
            })
        };
        let what =
            format!("carry-over of {times} times found, {variants} variants, {rounds} rounds");
        assert!(percent(&what, 100, run, raises(Code::CarryOver)) >= 90.0);
    }
}

#[test]
fn drift_between_invocations_seldom_passes_for_a_change() {
    let mut machine = NoiseModel::new(8);
    let mut sides = |invocations: u16, change: f64| {
        let mut data = dataset(Design::Sides, &["side=before", "side=after"]);
        let row = data.row(timed("work"));
        for number in 0..2 * invocations {
            let side = usize::from(number >= invocations);
            let moment = (0.025 * machine.normal()).exp() * (1.0 + change * side as f64);
            for round in 0..30 {
                let value = moment * machine.visit(Noise::Normal)[0];
                let mut sample = sample(row, side, 30 * u32::from(number) + round, value);
                sample.origin = Origin::Invocation(number);
                data.samples.push(sample);
            }
        }
        data
    };
    let firm = reads(&[Verdict::Worse, Verdict::Better]);
    for invocations in [1, 2, 5] {
        let what = format!("false alarms, {invocations} invocations a side");
        assert!(percent(&what, 400, |_| sides(invocations, 0.0), &firm) < 7.0);
    }
    assert!(
        percent(
            "+7% found, 8 invocations a side",
            100,
            |_| sides(8, 0.07),
            &firm
        ) > 90.0
    );
    assert!(
        percent(
            "+25% found, 1 invocation a side",
            100,
            |_| sides(1, 0.25),
            &firm
        ) > 95.0
    );
}
