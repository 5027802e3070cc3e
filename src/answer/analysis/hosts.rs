//! What the variants ran on, and how that differs.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::pairs::Pair;
use crate::agent::factor::{self, HOST_PREFIX};
use crate::host::{Difference, Fact, HostState};
use crate::record::{Dataset, Levels};

/// The machine that one variant ran on.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Host")]
pub struct VariantHost {
    pub levels: Levels,
    #[serde(flatten)]
    pub state: HostState,
    /// Everything in which it differs from its baseline's.
    pub differences: Vec<Difference>,
}

pub fn hosts(data: &Dataset, pairs: &[Pair]) -> Vec<VariantHost> {
    let pairs: HashMap<usize, Pair> = pairs.iter().map(|p| (p.own(data), *p)).collect();
    let variants = data.variants.iter().enumerate();
    let hosts = variants.filter_map(|(index, variant)| {
        Some(VariantHost {
            state: variant.host.clone()?,
            levels: variant.levels.clone(),
            differences: (pairs.get(&index)).map_or_else(Vec::new, |&p| differences(data, p)),
        })
    });
    hosts.collect()
}

pub fn differences(data: &Dataset, pair: Pair) -> Vec<Difference> {
    let host = |variant: usize| data.variants[variant].host.as_ref();
    match (host(pair.baseline), host(pair.other)) {
        (Some(before), Some(after)) => before.differences(after),
        _ => Vec::new(),
    }
}

/// The differences that were not a factor. Within a run, mitigations that move with a switch are
/// the runner's to report, as `side-effect`.
pub fn unplanned(data: &Dataset, pair: Pair) -> Vec<Difference> {
    let mut differences = differences(data, pair);
    if !data.is_apart() {
        let factors = pair.factors(data);
        differences.retain(|difference| {
            let planned = factors.iter().any(|factor| explains(factor, difference));
            !(difference.mitigation || difference.is(Fact::Cmdline) || planned)
        });
    }
    differences
}

/// Whether the factor makes this difference on purpose.
fn explains(factor: &str, difference: &Difference) -> bool {
    let own = factor.strip_prefix(HOST_PREFIX).unwrap_or(factor);
    own.eq_ignore_ascii_case(&difference.what)
        || (factor::traits(factor).explains.iter()).any(|fact| difference.is(*fact))
}
