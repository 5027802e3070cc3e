//! One variant's time in each round, from its rows and its profiles.
//!
//! Sampling slows a program. So a profile gives only shares, and the time that is shared out is that
//! of the same round's unwatched work.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use crate::record::profile::{Per, Profile};
use crate::record::{Dataset, Row, Unit};

/// Below this share of a program's CPU time, its samples cannot stand for all of it.
pub const LEAST_FOLLOWED: f64 = 0.6;

/// A time that can be explained.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Topic<'a> {
    pub workload: &'a str,
    pub metric: &'a str,
    pub per: Per,
}

/// One round of one variant. Times are in seconds.
#[derive(Clone, Copy)]
pub struct RoundAccount<'a> {
    pub whole: f64,
    /// Where it is known.
    pub cpu: Option<f64>,
    /// User and system time as the kernel reports them.
    pub split: Option<[f64; 2]>,
    /// The CPU time that the profile's samples share.
    pub sampled: f64,
    pub profile: Option<&'a Profile>,
}

pub type RoundAccounts<'a> = BTreeMap<u32, RoundAccount<'a>>;

/// Those with profiles, and for other workloads, the headline rows that are times.
pub fn topics(data: &Dataset) -> Vec<Topic<'_>> {
    let profiled = data.profiles.iter().map(|own| Topic {
        workload: &own.profile.workload,
        metric: &own.profile.metric,
        per: own.profile.per,
    });
    let mut topics = Vec::from_iter(indexmap::IndexSet::<Topic>::from_iter(profiled));
    let has_profile = |row: &Row| topics.iter().any(|topic| topic.workload == row.workload);
    let others = data
        .rows
        .iter()
        .filter(|row| row.is_headline() && !has_profile(row));
    let others = others
        .filter(|row| row.unit == Unit::Seconds)
        .filter_map(|row| {
            let per = match row.metric.as_str() {
                "cpu" => Per::Request,
                "time" => Per::Operation,
                metric if metric.ends_with("real") => Per::Run,
                _ => return None,
            };
            let (workload, metric) = (&row.workload, &row.metric);
            Some(Topic {
                workload,
                metric,
                per,
            })
        });
    let others = Vec::from_iter(others);
    topics.extend(others);
    topics
}

impl Topic<'_> {
    /// For each variant.
    pub fn accounts<'a>(&self, data: &'a Dataset) -> Vec<RoundAccounts<'a>> {
        let prefix = self.metric.strip_suffix("real");
        let parts = match prefix {
            Some(prefix) => ["user", "sys"].map(|part| format!("{prefix}{part}")),
            None if self.per.is_served() => ["user", "system"].map(str::to_owned),
            None => Default::default(),
        };
        let whole = self.seconds(data, self.metric);
        let [user, system] = parts.map(|part| self.seconds(data, &part));
        let profiles = data.profiles.iter().filter(|own| {
            (own.profile.workload == self.workload) && own.profile.metric == self.metric
        });
        let profiles: IndexMap<_, _> = profiles
            .map(|own| ((own.variant, own.round), &own.profile))
            .collect();
        // A command that prints its own figures has no row for its time.
        let keys = match whole.is_empty() {
            true => Vec::from_iter(profiles.keys()),
            false => Vec::from_iter(whole.keys()),
        };
        let mut accounts = vec![RoundAccounts::new(); data.variants.len()];
        for key in keys {
            let profile = profiles.get(key).copied();
            let whole = whole.get(key).copied().or(profile.map(|own| own.seconds));
            let Some(whole) = whole.filter(|whole| *whole > 0.0) else {
                continue;
            };
            let split = user.get(key).zip(system.get(key)).map(|(a, b)| [*a, *b]);
            let cpu = match (split, profile.filter(|own| own.seconds > 0.0)) {
                _ if self.per.is_served() => Some(whole),
                (Some([user, system]), _) => Some(user + system),
                (None, Some(own)) => Some(whole * own.cpu / own.seconds),
                (None, None) => None,
            };
            let account = RoundAccount {
                whole,
                cpu,
                split,
                sampled: cpu.unwrap_or(0.0),
                profile,
            };
            accounts[key.0 as usize].insert(key.1, account);
        }
        if accounts.iter().any(|own| followed(own) < LEAST_FOLLOWED) {
            for account in accounts.iter_mut().flat_map(BTreeMap::values_mut) {
                account.sampled = account.profile.map_or(0.0, |own| own.cpu);
            }
        }
        accounts
    }

    /// A row's values as times, by variant and round.
    fn seconds(&self, data: &Dataset, metric: &str) -> HashMap<(u32, u32), f64> {
        let mut rows = data.rows.iter().enumerate();
        let Some((index, row)) =
            rows.find(|(_, row)| row.workload == self.workload && row.metric == metric)
        else {
            return HashMap::new();
        };
        let as_seconds = |value: f64| match row.unit {
            Unit::Seconds => Some(value),
            Unit::PerSecond => Some(1.0 / value),
            Unit::BytesPerSecond => Some(Per::MEBIBYTE / value),
            _ => None,
        };
        let own = data
            .samples
            .iter()
            .filter(|sample| sample.row as usize == index);
        own.filter_map(|sample| {
            let seconds = as_seconds(sample.value).filter(|seconds| seconds.is_finite())?;
            Some(((sample.variant, sample.round?), seconds))
        })
        .collect()
    }
}

/// The share of the CPU time that perf events saw. The kernel ends them at a set-uid program.
pub fn followed(accounts: &RoundAccounts) -> f64 {
    let share = |own: &RoundAccount| Some(own.profile?.cpu / own.cpu.filter(|cpu| *cpu > 0.0)?);
    let shares = accounts.values().filter(|own| own.split.is_some());
    // A timed loop's CPU time is known from the events alone.
    crate::estimate::median(shares.filter_map(share)).min(1.0)
}

/// The rounds that all of these variants have.
pub fn together<'a, const N: usize>(
    accounts: &[RoundAccounts<'a>],
    variants: [usize; N],
) -> Vec<[RoundAccount<'a>; N]> {
    let all = |round| {
        let each = variants
            .iter()
            .map(|own| accounts[*own].get(round).copied());
        each.collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    accounts[variants[0]].keys().filter_map(all).collect()
}
