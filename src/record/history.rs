//! Results over time: their order, and which of them belong to one series.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::date::{Date, is_weekday};
use super::{Levels, Row, Warning};
use crate::host::HostState;
use crate::prose::{join, natural};

/// The key in `Night::track` for the words of a file's path, and the one for its machine's CPU.
const SOURCE: &str = "source";
const CPU: &str = "cpu";
/// The names of a column whose levels are machines.
pub const MACHINES: [&str; 7] = [
    "host", "hostname", "machine", "server", "node", "runner", "box",
];

/// The value of a row on a night when it was tried, and gave none.
pub const FAILED: f64 = 0.0;

/// In a history of so many days, results within so many seconds are repeats of one night.
const MANY_DAYS: usize = 8;
const ONE_GO: i64 = 3600;
/// Levels that come back so often take turns, and do not follow each other.
const TURNS: usize = 3;

/// What one variant gave at one time.
#[derive(Debug, Clone, Default)]
pub struct Night {
    /// Its file, or its cell in a table.
    pub name: String,
    pub date: Option<Date>,
    /// Orders those without a date. Equal ones are of one time.
    pub stamp: String,
    /// Of its path, but for the date or the stamp.
    pub words: Arc<[String]>,
    /// Its levels and settings. Those that tell series apart are moved to `track`.
    pub facts: Vec<(String, String)>,
    pub track: Levels,
    /// Counts the distinct times of the whole history.
    pub moment: usize,
    pub host: Option<Arc<HostState>>,
    /// By index into `History::rows`.
    pub values: Vec<(u32, f64)>,
}

#[derive(Debug, Default)]
pub struct History {
    pub rows: IndexSet<Row>,
    /// Oldest first, once arranged.
    pub nights: Vec<Night>,
    pub warnings: Vec<Warning>,
}

impl Night {
    pub fn fact(&self, name: &str) -> Option<&str> {
        let fact = self.facts.iter().find(|(own, _)| own == name);
        fact.map(|(_, value)| value.as_str())
    }
}

impl History {
    pub fn arrange(&mut self) {
        self.order();
        self.part_by_words();
        let names = self.nights.iter().flat_map(|night| &night.facts);
        let mut names = IndexSet::<String>::from_iter(names.map(|(name, _)| name.clone()));
        let is_machine = |name: &String| MACHINES.contains(&&*name.to_lowercase());
        names.sort_by_key(|name| !is_machine(name));
        for name in &names {
            // A runner with a new name each night is one machine.
            let are_few = || {
                let levels = self.nights.iter().map(|night| night.fact(name));
                let moments = self.nights.last().map_or(0, |last| last.moment + 1);
                let pairs = self
                    .nights
                    .iter()
                    .map(|night| (night.moment, night.fact(name)));
                let (levels, pairs) = (
                    HashSet::<_>::from_iter(levels).len(),
                    HashSet::<_>::from_iter(pairs).len(),
                );
                levels * 2 * TURNS <= pairs.max(moments)
            };
            if is_machine(name) && are_few() || self.take_turns(|night| night.fact(name)) {
                for night in &mut self.nights {
                    let own = night.facts.extract_if(.., |(own, _)| own == name);
                    night
                        .track
                        .0
                        .extend(own.map(|(name, level)| (name, Some(level))));
                }
            }
        }
        fn cpu(night: &Night) -> Option<&str> {
            night.host.as_ref()?.cpu.model.as_deref()
        }
        if self.take_turns(cpu) {
            for night in &mut self.nights {
                night
                    .track
                    .0
                    .insert(CPU.to_owned(), cpu(night).map(str::to_owned));
            }
        }
    }

    fn order(&mut self) {
        (self.nights).sort_by_cached_key(|night| (night.date, natural(&night.stamp)));
        let days = self
            .nights
            .iter()
            .map(|night| night.date.map(|date| date.day));
        let is_nightly = HashSet::<_>::from_iter(days).len() >= MANY_DAYS;
        let (mut first, mut moment) = (0, 0);
        for index in 0..self.nights.len() {
            let (began, night) = (&self.nights[first], &self.nights[index]);
            let is_same = match began.date.zip(night.date).filter(|_| is_nightly) {
                Some((began, now)) => now.seconds - began.seconds < ONE_GO,
                None => (began.date, &began.stamp) == (night.date, &night.stamp),
            };
            if !is_same {
                (first, moment) = (index, moment + 1);
            }
            self.nights[index].moment = moment;
        }
    }

    /// `web1` and `web2` in the files' names tell two series apart. A commit or a version does not.
    fn part_by_words(&mut self) {
        let mut moments: IndexMap<&String, HashSet<usize>> = IndexMap::new();
        for night in &self.nights {
            for word in night.words.iter() {
                moments.entry(word).or_default().insert(night.moment);
            }
        }
        let parts = |word: &&String| {
            self.take_turns(|night| {
                Some(if night.words.contains(word) {
                    "with"
                } else {
                    "without"
                })
            })
        };
        let common = moments
            .into_iter()
            .filter(|(word, at)| at.len() >= TURNS && !is_weekday(word));
        let telling =
            HashSet::<String>::from_iter(common.map(|(word, _)| word).filter(parts).cloned());
        for night in self.nights.iter_mut().filter(|_| !telling.is_empty()) {
            let own = night.words.iter().filter(|word| telling.contains(*word));
            night.track.set(SOURCE, &join(own, " "));
        }
    }

    /// Whether, within one track so far, the levels that `level` gives run beside each other.
    fn take_turns<'a>(&'a self, level: impl Fn(&'a Night) -> Option<&'a str>) -> bool {
        let mut tracks: IndexMap<Vec<_>, Vec<(usize, &str)>> = IndexMap::new();
        for night in &self.nights {
            let track = tracks.entry(night.track.iter().collect()).or_default();
            track.extend(level(night).map(|level| (night.moment, level)));
        }
        tracks.into_values().any(|mut seen| {
            seen.sort_unstable();
            seen.dedup();
            let shared = seen.windows(2).filter(|it| it[0].0 == it[1].0).count();
            // For each level, how often it came back, and how many nights it had.
            let mut levels: IndexMap<&str, [usize; 2]> = IndexMap::new();
            for run in seen.chunk_by(|a, b| a.1 == b.1) {
                let [runs, nights] = levels.entry(run[0].1).or_default();
                (*runs, *nights) = (*runs + 1, *nights + run.len());
            }
            levels.retain(|_, [runs, _]| *runs >= TURNS);
            // A temperature or a weekday comes back too.
            let is_name = |level: &str| level.parse::<f64>().is_err() && !is_weekday(level);
            let alternates = |(level, [runs, nights]): (&&str, &[usize; 2])| {
                is_name(level) && runs * TURNS >= *nights
            };
            levels.len() > 1 && (shared >= TURNS || levels.iter().any(alternates))
        })
    }
}
