//! Whole searches over made-up costs, with seeded noise.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::findings::Answer;
use super::{Outcome, conclude, next};
use crate::record::results::{Contents, Header, Outline, Reading, Record, Round};
use crate::record::{Edit, FactorInfo, Levels, Point, Row, Search, Skip, Subset};

/// A machine, and what is searched on it.
struct Model {
    levels: u64,
    words: usize,
    boots: bool,
    /// A run's scatter. One in twenty is half as slow again.
    noise: f64,
    broken: Vec<Point>,
}

const LEVELS: Model = Model {
    levels: 32,
    words: 0,
    boots: false,
    noise: 0.03,
    broken: Vec::new(),
};

const WORDS: Model = Model {
    levels: 2,
    words: 8,
    boots: true,
    noise: 0.01,
    broken: Vec::new(),
};

impl Model {
    fn start(&self) -> Contents {
        let edit = |word| Edit {
            removed: None,
            added: Some(format!("w{word}")),
        };
        let search = Search {
            factor: "n".to_owned(),
            edits: (0..self.words).map(edit).collect(),
            margin: 0.02,
            boots: self.boots,
            ..Search::default()
        };
        let experiment = Outline {
            design: Default::default(),
            factors: vec![FactorInfo {
                name: "n".to_owned(),
                ..FactorInfo::default()
            }],
            variants: (0..self.levels).map(levels).collect(),
            workloads: Vec::new(),
            settings: Default::default(),
            rounds: None,
            budget_seconds: None,
            precision: 0.01,
            search: Some(Box::new(search)),
        };
        let mut so_far = Contents::new(Header {
            version: 1,
            tool: String::new(),
            id: String::new(),
            started: String::new(),
            seed: 0,
            linkage: String::new(),
            experiment,
        });
        let row = Row::new("work", "real", "s").primary();
        so_far.add(&Record::Row(row)).unwrap();
        so_far
    }

    /// `time` is a point's, without noise.
    fn search(&self, seed: u64, time: impl Fn(Point) -> f64) -> Answer {
        let (mut so_far, mut rng) = (self.start(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let trail = |so_far: &Contents| so_far.data.trail.clone().unwrap();
        while let Some(wanted) = next(&so_far.data, &trail(&so_far)) {
            let mut points = wanted.step.points.clone();
            for &point in &points {
                if trail(&so_far).variant(point).is_none() {
                    let levels = levels(point + 1000);
                    so_far
                        .add(&Record::Subset(Subset { point, levels }))
                        .unwrap();
                }
            }
            if wanted.is_new {
                so_far.add(&Record::Step(*wanted.step)).unwrap();
            }
            if let Some(&point) = points.iter().find(|at| self.broken.contains(at)) {
                let reason = "did not boot".to_owned();
                so_far.add(&Record::Skip(Skip { point, reason })).unwrap();
                continue;
            }
            let trail = trail(&so_far);
            assert!(trail.steps.len() < 100, "the search never ends");
            for _ in trail.steps.last().unwrap().rounds.len() as u32..wanted.rounds {
                points.shuffle(&mut rng);
                let reading = |point: &Point| {
                    let normal = (0..3).map(|_| rng.random_range(-1.0..1.0)).sum::<f64>();
                    let spike = if !self.boots && rng.random_bool(0.05) {
                        1.5
                    } else {
                        1.0
                    };
                    Reading {
                        profiles: Vec::new(),
                        variant: trail.variant(*point).unwrap() as u32,
                        boot: None,
                        failed: 0.0,
                        values: vec![(0, time(*point) * (self.noise * normal).exp() * spike)],
                        work: None,
                    }
                };
                let round = Round {
                    number: so_far.rounds,
                    seconds: 0.1,
                    readings: points.iter().map(reading).collect(),
                };
                so_far.add(&Record::Round(round)).unwrap();
            }
        }
        conclude(&so_far.data, &trail(&so_far), 0.02.into()).bisect
    }
}

fn levels(point: Point) -> Levels {
    Levels::from_iter([("n", point.to_string())])
}

fn step(at: Point, size: f64) -> impl Fn(Point) -> f64 {
    move |level| if level >= at { 1.0 + size } else { 1.0 }
}

fn named(answer: &Answer) -> Vec<Point> {
    let levels = answer.culprits.iter().map(|it| it.level.parse().unwrap());
    levels.collect()
}

/// How many of `tries` seeds `holds` for.
fn times(tries: u64, holds: impl Fn(u64) -> bool) -> usize {
    let count = (0..tries).filter(|seed| holds(*seed)).count();
    println!("{count} of {tries}");
    count
}

#[test]
fn one_step_is_found_among_few_levels_with_an_interval_that_holds() {
    let answers =
        Vec::from_iter((0..124).map(|seed| LEVELS.search(seed, step(1 + seed % 31, 0.05))));
    let found = |seed: u64| {
        let answer = &answers[seed as usize];
        named(answer) == [1 + seed % 31] && answer.tried <= 10 && answer.gradual.is_empty()
    };
    assert!(times(124, found) >= 121);
    let holds = |seed: u64| {
        let interval = answers[seed as usize]
            .culprits
            .first()
            .and_then(|it| it.interval);
        interval.is_some_and(|[low, high]| (low..high).contains(&0.05))
    };
    assert!(times(124, holds) >= 110);
}

#[test]
fn nobody_is_named_where_nothing_changes() {
    let nobody = |model: Model| times(200, |seed| model.search(seed, |_| 1.0).culprits.is_empty());
    assert_eq!(nobody(LEVELS), 200);
    assert!(
        nobody(Model {
            noise: 0.05,
            ..WORDS
        }) >= 198
    );
    assert_eq!(LEVELS.search(0, |_| 1.0).tried, 2);
}

#[test]
fn a_gain_is_found_too() {
    assert_eq!(named(&LEVELS.search(0, step(9, -0.2))), [9]);
}

#[test]
fn two_steps_are_told_as_two() {
    for (at, sizes) in [
        ([7, 23], [0.1, 0.1]),
        ([3, 6], [0.05, 0.2]),
        ([20, 21], [0.1, 0.06]),
    ] {
        let time = |level| step(at[0], sizes[0])(level) * step(at[1], sizes[1])(level);
        assert!(times(20, |seed| named(&LEVELS.search(seed, time)) == at) >= 18);
    }
}

#[test]
fn a_gradual_cost_names_nobody_and_has_its_span() {
    let is_gradual = |model: &Model, time: &dyn Fn(Point) -> f64| {
        times(20, |seed| {
            model.search(seed, time).outcome == Outcome::Gradual
        })
    };
    assert!(is_gradual(&LEVELS, &|level| 1.0 + 0.01 * level as f64) >= 19);
    assert!(is_gradual(&LEVELS, &|level| 1.0 + 0.003 * level as f64) >= 18);
    assert!(is_gradual(&LEVELS, &|level| 1.0 + level as f64) >= 19);
    for levels in [5, 8] {
        assert!(
            is_gradual(&Model { levels, ..LEVELS }, &|level| 1.0
                + 0.1 * level as f64)
                >= 18
        );
    }
    let ramp = LEVELS.search(0, |level| 1.0 + 0.04 * level.clamp(16, 23) as f64);
    let span = Vec::from_iter(ramp.gradual.iter().map(|it| [&it.before, &it.level]));
    assert_eq!(span, [["15", "23"]]);
}

#[test]
fn a_step_stands_out_from_a_slope() {
    let time = |level| step(20, 0.2)(level) * (1.0 + 0.006 * level as f64);
    let both = |seed| {
        let answer = LEVELS.search(seed, time);
        named(&answer) == [20] && !answer.gradual.is_empty()
    };
    assert!(times(20, both) >= 18);
}

#[test]
fn levels_that_do_not_boot_are_gone_round() {
    let without = |broken: &[Point]| {
        let broken = broken.to_vec();
        Model { broken, ..LEVELS }.search(0, step(20, 0.1))
    };
    assert_eq!(named(&without(&[0, 15, 16, 23, 31])), [20]);
    let answer = without(&[19, 20]);
    let culprit = &answer.culprits[0];
    assert_eq!([&culprit.before, &culprit.level], ["18", "21"]);
    assert_eq!(culprit.untested, ["19", "20"]);
}

#[test]
fn the_fewest_words_are_found_however_they_combine() {
    let has = |set: Point, word: u32| f64::from(set >> word & 1 == 1);
    let finds = |model: &Model, time: &dyn Fn(Point) -> f64, expected: &[&str]| {
        let words = |seed| Some(model.search(seed, time).culprits.pop()?.words?.join(" "));
        times(20, |seed| {
            words(seed).is_some_and(|it| expected.contains(&&*it))
        })
    };
    assert_eq!(finds(&WORDS, &|set| 1.0 - 0.9 * has(set, 5), &["w5"]), 20);
    assert!(finds(&WORDS, &|set| 1.0 + 0.1 * has(set, 0), &["w0"]) >= 19);
    let together = |set| 1.0 + 0.3 * has(set, 1) * has(set, 6);
    assert!(finds(&WORDS, &together, &["w1 w6"]) >= 19);
    let either = |set| 1.0 + 0.3 * has(set, 2).max(has(set, 4));
    assert!(finds(&WORDS, &either, &["w2", "w4"]) >= 19);
    let adding_up = |set| 1.0 + 0.3 * has(set, 7) + 0.2 * has(set, 3) + 0.01 * has(set, 0);
    assert!(finds(&WORDS, &adding_up, &["w3 w7"]) >= 19);
    let broken = vec![0b1111];
    let model = Model { broken, ..WORDS };
    assert_eq!(finds(&model, &|set| 1.0 + has(set, 6), &["w6"]), 20);
}
