use std::fmt::{self, Display};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One level of every factor, in the factors' order. A level is null where the factor does not
/// apply, as a guest's factors do not on the host.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Levels(pub IndexMap<String, Option<String>>);

/// A level as a switch reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level<'a> {
    Off,
    /// For a boot factor, the kernel's own choice.
    On,
    /// On, even where the kernel sees no need.
    Force,
    Other(&'a str),
}

impl<'a> Level<'a> {
    pub fn text(self) -> &'a str {
        match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Force => "force",
            Self::Other(text) => text,
        }
    }
}

impl<'a> From<&'a str> for Level<'a> {
    fn from(text: &'a str) -> Self {
        let mut named = [Self::Off, Self::On, Self::Force].into_iter();
        (named.find(|level| level.text() == text)).unwrap_or(Self::Other(text))
    }
}

pub type LevelsKey = Vec<(String, String)>;

impl Levels {
    pub fn get(&self, factor: &str) -> Option<&str> {
        self.0.get(factor)?.as_deref()
    }

    pub fn is(&self, factor: &str, level: Level) -> bool {
        self.get(factor) == Some(level.text())
    }

    pub fn set(&mut self, factor: &str, level: &str) {
        self.0.insert(factor.to_owned(), Some(level.to_owned()));
    }

    /// The factors that apply, each with its level.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter_map(|(factor, level)| Some((factor.as_str(), level.as_deref()?)))
    }

    /// Equal for equal levels, in whatever order their factors stand.
    pub fn key(&self) -> LevelsKey {
        let mut key = Vec::from_iter(self.iter().map(|(f, l)| (f.to_owned(), l.to_owned())));
        key.sort_unstable();
        key
    }

    /// Only the factors that `keep` accepts.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|factor, _| keep(factor));
        kept
    }

    /// Whether it has each level that `part` has.
    pub fn includes(&self, part: &Self) -> bool {
        (part.iter()).all(|(factor, level)| self.get(factor) == Some(level))
    }

    /// The levels on which `all` agree.
    pub fn shared<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = all.into_iter();
        let first = all.next().cloned().unwrap_or_default();
        all.fold(first, |shared, next| {
            shared.only(|factor| shared.get(factor) == next.get(factor))
        })
    }

    /// These levels where they differ from `other`.
    pub fn apart_from(&self, other: &Self) -> Self {
        self.only(|factor| self.get(factor) != other.get(factor))
    }
}

impl<F: Into<String>, L: Into<String>> FromIterator<(F, L)> for Levels {
    fn from_iter<I: IntoIterator<Item = (F, L)>>(levels: I) -> Self {
        let entry = |(factor, level): (F, L)| (factor.into(), Some(level.into()));
        Self(levels.into_iter().map(entry).collect())
    }
}

/// `pti=on, allocator=jemalloc`
impl Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.iter().map(|(f, level)| format!("{f}={level}"));
        f.write_str(&crate::prose::join(words, ", "))
    }
}
