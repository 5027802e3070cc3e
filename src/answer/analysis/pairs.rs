//! Which variants are compared with which.

use std::collections::HashMap;

use crate::agent::factor;
use crate::host::mitigation::ALL_MITIGATIONS;
use crate::record::{Dataset, Design, FactorInfo, Level, Levels, SIDE};

/// Indices into `Dataset::variants`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pair {
    pub baseline: usize,
    pub other: usize,
}

pub fn pairs(data: &Dataset, baseline: usize) -> Vec<Pair> {
    let others = (0..data.variants.len()).filter(|&other| other != baseline);
    match data.design {
        Design::Matrix | Design::OneAtATime => {
            others.map(|other| Pair { baseline, other }).collect()
        }
        Design::Breakdown => others
            .map(|off| Pair {
                baseline: off,
                other: baseline,
            })
            .collect(),
        Design::Sides => across_sides(data, baseline),
    }
}

fn across_sides(data: &Dataset, baseline: usize) -> Vec<Pair> {
    let levels = |variant: usize| &data.variants[variant].levels;
    let within_side = |variant: usize| {
        let mut key = levels(variant).key();
        key.retain(|(factor, _)| factor != SIDE);
        key
    };
    let (first, rest): (Vec<usize>, Vec<usize>) = (0..data.variants.len())
        .partition(|&variant| levels(variant).get(SIDE) == levels(baseline).get(SIDE));
    let first: HashMap<_, _> = first.into_iter().map(|v| (within_side(v), v)).collect();
    let pair = |other| {
        let baseline = *first.get(&within_side(other))?;
        Some(Pair { baseline, other })
    };
    rest.into_iter().filter_map(pair).collect()
}

impl Pair {
    pub fn levels(self, data: &Dataset) -> [&Levels; 2] {
        [self.baseline, self.other].map(|variant| &data.variants[variant].levels)
    }

    /// The variant that no other pair has. A breakdown compares its first one with many baselines.
    pub fn own(self, data: &Dataset) -> usize {
        match data.design {
            Design::Breakdown => self.baseline,
            _ => self.other,
        }
    }

    /// The factors whose levels differ.
    pub fn factors(self, data: &Dataset) -> Vec<&str> {
        let [baseline, other] = self.levels(data);
        if data.design == Design::Breakdown && baseline.is(ALL_MITIGATIONS, Level::Off) {
            return vec![ALL_MITIGATIONS];
        }
        let only_baseline = baseline.0.keys().filter(|f| !other.0.contains_key(*f));
        let factors = other.0.keys().chain(only_baseline).map(String::as_str);
        factors
            .filter(|factor| baseline.get(factor) != other.get(factor))
            .collect()
    }

    /// What is known of the factors whose levels differ.
    pub fn infos(self, data: &Dataset) -> impl Iterator<Item = &FactorInfo> {
        let factors = self.factors(data);
        let infos = data.factors.iter();
        infos.filter(move |info| factors.contains(&info.name.as_str()))
    }

    /// The baseline and the other variant, each by what sets it apart from its partner.
    pub fn names(self, data: &Dataset) -> [String; 2] {
        let factors = self.factors(data);
        self.levels(data).map(|levels| match levels.get(SIDE) {
            Some(side) if data.design == Design::Sides => side.to_owned(),
            _ => levels.only(|factor| factors.contains(&factor)).to_string(),
        })
    }

    /// Whether the states read back under `workload` differ. None where nothing was to be switched,
    /// or nothing was read back.
    pub fn switched(self, data: &Dataset, workload: &str) -> Option<bool> {
        let inert = matches!(self.factors(data)[..], [only] if factor::traits(only).inert);
        if data.design == Design::Sides || inert {
            return None;
        }
        let state = |variant: usize| data.variants[variant].states.get(workload);
        Some(state(self.baseline)? != state(self.other)?)
    }
}
