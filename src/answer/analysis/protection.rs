//! Which side of a pair is the better protected.

use std::cmp::Ordering;

use super::hosts;
use super::pairs::Pair;
use crate::host::{HostState, State};
use crate::record::{Dataset, Design, FactorInfo, Level};

/// Words that, in the name of a table's column, plainly mean a mitigation.
const MITIGATIONS: &str = "pti kpti kaiser meltdown mitigation mitigations mitigated patched \
    spectre retpoline retpolines retp ibrs ibpb stibp ssbd mds taa l1tf retbleed srso bhi";
const UNPROTECTED: &str = "off 0 no false disabled unpatched unmitigated vulnerable nopti";
const PROTECTED: &str = "on 1 yes true enabled auto force full patched mitigated pti kpti";

/// Greater if `other` differs from `baseline` only by more protection, Less if only by less.
pub fn direction(data: &Dataset, pair: Pair) -> Option<Ordering> {
    if data.design == Design::Sides && !hosts::differences(data, pair).is_empty() {
        let host = |variant: usize| data.variants[variant].host.as_ref();
        return of_hosts(host(pair.baseline)?, host(pair.other)?);
    }
    let [baseline, other] = pair.levels(data);
    let factors = pair.factors(data).into_iter();
    unanimous(factors.map(|f| of_levels(data, f, baseline.get(f)?, other.get(f)?)))
}

fn of_levels(data: &Dataset, factor: &str, before: &str, after: &str) -> Option<Ordering> {
    let declared = |info: &FactorInfo| info.name == factor && info.gives_up.is_some();
    if data.factors.iter().any(declared) {
        let protects = |level| Level::from(level) != Level::Off;
        return Some(protects(after).cmp(&protects(before))).filter(|order| order.is_ne());
    }
    let named = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric());
        words.any(|word| among(MITIGATIONS, word))
    };
    let protected = |level: &str| {
        // A side is named after its file.
        let level = level.split('.').next().unwrap_or(level);
        (among(PROTECTED, level) || among(UNPROTECTED, level)).then(|| among(PROTECTED, level))
    };
    let order = protected(after)?.cmp(&protected(before)?);
    (order.is_ne() && [factor, before, after].into_iter().any(named)).then_some(order)
}

fn among(words: &str, word: &str) -> bool {
    words
        .split_whitespace()
        .any(|known| known.eq_ignore_ascii_case(word))
}

fn of_hosts(before: &HostState, after: &HostState) -> Option<Ordering> {
    let protected = |host: &HostState, name: &str| match host.vulnerabilities.get(name)?.state {
        State::Mitigated => Some(true),
        State::Vulnerable => Some(false),
        State::NotAffected | State::Unknown => None,
    };
    let names = after.vulnerabilities.keys();
    let states = names.map(|name| (protected(before, name), protected(after, name)));
    let changes = states
        .chain([(before.pti_active, after.pti_active)])
        .filter_map(|(before, after)| Some(after?.cmp(&before?)));
    unanimous(changes.filter(|order| order.is_ne()).map(Some))
}

fn unanimous(mut orders: impl Iterator<Item = Option<Ordering>>) -> Option<Ordering> {
    let first = orders.next()?;
    first.filter(|_| orders.all(|order| order == first))
}
