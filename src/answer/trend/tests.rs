//! Seeded series: 60 nights with 2% of scatter, and a stray slow night in thirty.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Shift, Trend, TrendGate, gate, trend};
use crate::record::{History, Night, Row};

struct Nights {
    count: usize,
    /// How far each night follows the last one's deviation.
    follows: f64,
    strays: f64,
}

const USUAL: Nights = Nights {
    count: 60,
    follows: 0.0,
    strays: 1.0 / 30.0,
};

type Level<'a> = &'a dyn Fn(usize) -> f64;

impl Nights {
    /// A row for each of `levels`. With `controlled`, the last is a control.
    fn history(&self, seed: u64, levels: &[Level], controlled: bool) -> History {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let row = |index: usize| Row {
            control: controlled && index + 1 == levels.len(),
            ..Row::new(&format!("w{index}"), "time", "s").primary()
        };
        let mut deviations = vec![0.0; levels.len()];
        let night = |moment: usize| {
            let value = |((level, deviation), row): ((&Level, &mut f64), u32)| {
                let normal = (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
                *deviation =
                    self.follows * *deviation + (1.0 - self.follows.powi(2)).sqrt() * normal;
                let stray = if rng.random_bool(self.strays) {
                    rng.random_range(1.08..1.3)
                } else {
                    1.0
                };
                (row, level(moment) * (0.02 * *deviation).exp() * stray)
            };
            Night {
                name: moment.to_string(),
                moment,
                values: levels
                    .iter()
                    .zip(&mut deviations)
                    .zip(0..)
                    .map(value)
                    .collect(),
                ..Night::default()
            }
        };
        History {
            nights: (0..self.count).map(night).collect(),
            rows: (0..levels.len()).map(row).collect(),
            warnings: Vec::new(),
        }
    }

    /// In how many of 200 histories `holds`.
    fn times(&self, levels: &[Level], controlled: bool, holds: impl Fn(&Trend) -> bool) -> usize {
        let found = |seed| trend(&self.history(seed, levels, controlled), 0.02, false).unwrap();
        let count = (0..200).filter(|seed| holds(&found(*seed))).count();
        println!("{count} of 200");
        count
    }
}

fn step(at: usize, size: f64) -> impl Fn(usize) -> f64 {
    move |night| if night >= at { 1.0 + size } else { 1.0 }
}

/// Each within two nights, and nothing else.
fn are_steps(shifts: &[Shift], nights: &[usize]) -> bool {
    let is_near =
        |(shift, night): (&Shift, &usize)| !shift.gradual && shift.points[0].abs_diff(*night) <= 2;
    shifts.len() == nights.len() && shifts.iter().zip(nights).all(is_near)
}

#[test]
fn a_step_is_dated_and_sized() {
    for (at, size) in [(37, 0.06), (12, -0.06)] {
        assert!(USUAL.times(&[&step(at, size)], false, |it| are_steps(&it.shifts, &[at])) >= 184);
        let holds = |shift: &Shift| (shift.interval[0]..shift.interval[1]).contains(&size);
        assert!(USUAL.times(&[&step(at, size)], false, |it| it.shifts.iter().any(holds)) >= 180);
    }
}

#[test]
fn false_alarms_are_rare_in_the_whole_report() {
    let (flat, alarms) = (&(|_| 1.0) as Level, |it: &Trend| {
        it.shifts.len() + it.minor_shifts.len() > 0
    });
    assert!(USUAL.times(&[flat], false, alarms) <= 10);
    assert!(USUAL.times(&[flat; 20], true, alarms) <= 10);
    assert!(Nights { count: 8, ..USUAL }.times(&[flat], false, alarms) <= 10);
    assert!(
        Nights {
            follows: 0.3,
            ..USUAL
        }
        .times(&[flat], false, alarms)
            <= 14
    );
    assert!(
        Nights {
            strays: 0.1,
            ..USUAL
        }
        .times(&[flat], false, alarms)
            <= 10
    );
}

#[test]
fn two_steps_are_two_and_a_drift_is_one() {
    for second in [0.06, -0.06] {
        let level = |night| step(20, 0.06)(night) * step(40, second)(night);
        assert!(USUAL.times(&[&level], false, |it| are_steps(&it.shifts, &[20, 40])) >= 165);
    }
    let spans = |it: &Trend, starts: std::ops::Range<usize>, ends: std::ops::Range<usize>| matches!(&it.shifts[..], [one] if one.gradual && starts.contains(&one.points[0]) && ends.contains(&one.points[1]));
    let drift = |night| 1.0 + 0.003 * night as f64;
    assert!(USUAL.times(&[&drift], false, |it| spans(it, 0..20, 40..60)) >= 180);
    let ramp = |night: usize| 1.0 + 0.01 * night.clamp(20, 40) as f64;
    assert!(USUAL.times(&[&ramp], false, |it| spans(it, 15..27, 34..46)) >= 180);
}

#[test]
fn a_shift_that_the_control_shares_is_the_machines() {
    let machine = |control: Level, expected| {
        let is_told = |it: &Trend| it.shifts.iter().any(|shift| shift.machine == expected);
        USUAL.times(&[&step(30, 0.08), control], true, is_told)
    };
    assert!(machine(&step(30, 0.08), Some(true)) >= 195);
    assert!(machine(&|_| 1.0, Some(false)) >= 195);
    assert_eq!(machine(&step(45, 0.08), Some(true)), 0);
}

#[test]
fn only_a_recent_loss_trips_the_gate() {
    let trips = |level: Level| {
        USUAL.times(&[level], false, |it| {
            matches!(gate(it, &[0.05.into()]), TrendGate::Above(_))
        })
    };
    assert!(trips(&step(55, 0.12)) >= 190);
    assert!(trips(&step(40, 0.12)) <= 1 && trips(&step(55, -0.12)) <= 1 && trips(&|_| 1.0) <= 1);
    let passes = |it: &Trend| matches!(gate(it, &[0.05.into()]), TrendGate::Passed);
    assert!(USUAL.times(&[&|_| 1.0], false, passes) >= 190);
    assert!(USUAL.times(&[&step(59, 1.0)], false, passes) <= 2);
}

#[test]
fn no_series_is_too_odd() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..3000 {
        let (mut level, jumps) = (0.0, rng.random_range(0.0..0.6));
        let (noise, slope) = (
            0.02 * f64::from(rng.random_range(0..2)),
            f64::from(rng.random_range(0..3)),
        );
        let value = |_| {
            level += 0.01 * slope
                + f64::from(rng.random_bool(jumps)) * f64::from(rng.random_range(-3..4));
            level + noise * rng.random::<f64>()
        };
        let values = Vec::from_iter((0..1 + (jumps * 1e4) as usize % 40).map(value));
        for found in super::shape::shape(&values, 0.025).shifts {
            assert!(
                found.edge.start > 0 && found.edge.end < values.len() && !found.dates.is_empty()
            );
        }
    }
}
