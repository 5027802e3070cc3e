//! Made-up profiles with known causes, for tests.

use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Explained, explain};
use crate::answer::analysis::analyse;
use crate::answer::analysis::fixture::{dataset, sample};
use crate::record::profile::{Frame, Profile, Profiled};
use crate::record::{Dataset, Design, Row};

/// The command `app`, whose figures have one entry for each variant.
#[derive(Clone)]
pub struct App {
    pub variants: Vec<&'static str>,
    /// Stacks such as `main;read();k:vfs_read` or `main;[libz.so]`, with their milliseconds.
    pub stacks: Vec<(String, Vec<f64>)>,
    pub calls: Vec<(&'static str, Vec<f64>)>,
    /// Milliseconds.
    pub waiting: Vec<f64>,
    pub cpus: f64,
    pub rounds: u32,
    /// In each profile.
    pub samples: u32,
    /// By how much a run's speed may be off, and each stack's within a run.
    pub noise: f64,
}

fn frame(text: &str) -> Frame {
    let file = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    match (text.strip_prefix("k:"), text.strip_suffix("()"), file) {
        (Some(function), ..) => Frame::kernel(function),
        (_, Some(call), _) => Frame::Syscall(call.to_owned()),
        (.., Some(file)) => Frame::Unnamed(file.to_owned()),
        _ => Frame::User(text.to_owned()),
    }
}

impl App {
    pub fn new(variants: &[&'static str]) -> Self {
        Self {
            variants: variants.to_vec(),
            stacks: Vec::new(),
            calls: Vec::new(),
            waiting: vec![0.0; variants.len()],
            cpus: 1.0,
            rounds: 30,
            samples: 400,
            noise: 0.05,
        }
    }

    /// The new kernel adds 40 ms: 30 through its mitigations, and 10 without them.
    pub fn crossed_kernels() -> Self {
        let variants = [
            "kernel=old,mitigations=off",
            "kernel=old,mitigations=on",
            "kernel=new,mitigations=off",
            "kernel=new,mitigations=on",
        ];
        Self::new(&variants)
            .spends("main;read();k:vfs_read", &[40.0, 40.0, 50.0, 50.0])
            .spends("main;read();k:[kernel entry]", &[5.0, 15.0, 5.0, 45.0])
    }

    pub fn spends(mut self, stack: &str, milliseconds: &[f64]) -> Self {
        self.stacks.push((stack.to_owned(), milliseconds.to_vec()));
        self
    }

    pub fn calls(mut self, call: &'static str, times: &[f64]) -> Self {
        self.calls.push((call, times.to_vec()));
        self
    }

    pub fn data(&self, seed: u64) -> Dataset {
        let mut data = dataset(Design::Matrix, &self.variants);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let real = data.row(Row::new("app", "real", "s").primary());
        let [user, sys] = ["user", "sys"].map(|metric| data.row(Row::new("app", metric, "s")));
        let stacks = (self.stacks.iter()).map(|(stack, _)| stack.split(';').map(frame));
        let nodes = Vec::from_iter(stacks.map(|stack| data.stacks.insert(stack).unwrap()));
        for (round, variant) in (0..self.rounds)
            .flat_map(|round| (0..self.variants.len()).map(move |variant| (round, variant)))
        {
            let times = self.run(variant, &mut rng);
            let in_user = |node: u32| data.stacks.frames(node).next().is_some_and(Frame::is_user);
            let own = nodes.iter().zip(&times).filter(|(node, _)| in_user(**node));
            let (in_user, cpu) = (own.map(|(_, time)| time).sum(), times.iter().sum::<f64>());
            let waiting = (self.waiting[variant] + 0.1 * rng.random::<f64>()) * 1e-3;
            let elapsed = cpu / self.cpus + waiting;
            for (row, value) in [(real, elapsed), (user, in_user), (sys, cpu - in_user)] {
                data.samples.push(sample(row, variant, round, value));
            }
            let profile = self.profile(variant, &nodes, &mut rng);
            data.profiles.push(Profiled {
                variant: variant as u32,
                round,
                profile,
            });
        }
        data
    }

    /// The seconds of each stack in one run.
    fn run(&self, variant: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<f64> {
        let mut off = || 1.0 + self.noise * rng.random_range(-1.0..1.0);
        let speed = off();
        let times = self.stacks.iter().map(|(_, times)| times[variant] * 1e-3);
        times.map(|time| time * speed * off()).collect()
    }

    /// Of another run, which sampling makes a fifth slower.
    fn profile(&self, variant: usize, nodes: &[u32], rng: &mut Xoshiro256PlusPlus) -> Profile {
        let times = self.run(variant, rng);
        let (cpu, mut samples) = (times.iter().sum::<f64>(), BTreeMap::new());
        for _ in 0..self.samples {
            let mut moment = cpu * rng.random::<f64>();
            let hit = times.iter().position(|time| {
                moment -= time;
                moment < 0.0
            });
            *samples.entry(nodes[hit.unwrap_or(0)]).or_default() += 1;
        }
        let calls = (self.calls.iter()).map(|(call, times)| ((*call).to_owned(), times[variant]));
        Profile {
            workload: "app".to_owned(),
            metric: "real".to_owned(),
            seconds: 1.2 * cpu / self.cpus,
            cpu: 1.2 * cpu,
            samples: samples.into_iter().collect(),
            calls: Some(calls.collect()),
            ..Profile::default()
        }
    }
}

pub fn explained(data: &Dataset) -> Explained {
    explain(data, analyse(data, 0, 0.02), 0, None)
}
