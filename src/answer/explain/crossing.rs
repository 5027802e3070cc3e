//! Two kernels, each with its mitigations off and on: how much of their difference is which.

use super::accounts::{RoundAccounts, Topic, together};
use super::findings::{Added, Crossing};
use super::inquiry::contest;
use crate::answer::analysis::Pair;
use crate::estimate::Estimate;
use crate::host::mitigation::ALL_MITIGATIONS;
use crate::record::{Dataset, Level};

pub const KERNEL: &str = "kernel";

/// From the baseline's kernel to another.
#[derive(Clone, Copy)]
pub struct Crossed {
    pub on: Pair,
    pub off: Pair,
}

pub fn find(data: &Dataset, baseline: usize) -> Vec<Crossed> {
    let Some(base) = data.variants.get(baseline).map(|variant| &variant.levels) else {
        return Vec::new();
    };
    let variant = |kernel: &str, mitigations: Level| {
        let mut levels = base.clone();
        levels.set(KERNEL, kernel);
        levels.set(ALL_MITIGATIONS, mitigations.text());
        data.variants.iter().position(|own| own.levels == levels)
    };
    let crossed = |kernel| {
        let first = base.get(KERNEL).filter(|first| *first != kernel)?;
        let pair = |level| {
            let (baseline, other) = (variant(first, level)?, variant(kernel, level)?);
            Some(Pair { baseline, other })
        };
        let (on, off) = (pair(Level::On)?, pair(Level::Off)?);
        Some(Crossed { on, off })
    };
    let kernels = data
        .variants
        .iter()
        .filter_map(|own| own.levels.get(KERNEL));
    crate::prose::distinct(kernels)
        .into_iter()
        .filter_map(crossed)
        .collect()
}

impl Crossed {
    pub fn split(
        self,
        topic: Topic,
        accounts: &[RoundAccounts],
        data: &Dataset,
    ) -> Option<Crossing> {
        let Self { on, off } = self;
        let rounds = together(accounts, [on.baseline, on.other, off.baseline, off.other]);
        let added = |weights: [f64; 4]| {
            let sums = rounds
                .iter()
                .map(|all| all.iter().zip(weights).map(|(own, w)| own.whole * w).sum());
            Estimate::paired(&Vec::from_iter(sums)).map(Added::from)
        };
        Some(Crossing {
            contest: contest(topic, on, data),
            whole: added([-1.0, 1.0, 0.0, 0.0])?,
            mitigations: added([-1.0, 1.0, 1.0, -1.0])?,
            rest: added([0.0, 0.0, -1.0, 1.0])?,
        })
    }
}
