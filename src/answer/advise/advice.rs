//! One piece of advice, and the change to the command line that several come to.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Serialize;

use crate::host::mitigation::Vector;
use crate::host::{HostState, cmdline};
use crate::prose::distinct;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A protection is missing against what is untrusted.
    Exposed,
    /// A word is inert, misspelt, redundant, overridden or harmful.
    Lint,
    /// Faster, with nothing given up.
    Free,
    /// It guards only a boundary that the user trusts.
    Unneeded,
    /// Cheaper and somewhat weaker.
    Trade,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Advice {
    pub kind: Kind,
    #[serde(flatten)]
    pub change: Change,
    /// A vulnerability file or a boot factor. For `lint`, the word.
    pub about: String,
    pub text: String,
    /// For `exposed`, who can use the gap: `programs`, `guests` or both.
    pub open_to: Vec<&'static str>,
    pub gives_up: Option<String>,
    /// The command that measures the change.
    pub measure: Option<String>,
    /// What the vulnerability files should show after a boot with the change.
    pub expect: Vec<Promise>,
    /// The boundaries at which it may leave the machine less protected.
    #[serde(skip)]
    pub opens: Vec<Vector>,
    /// The kernel does the same with the change as without.
    #[serde(skip)]
    pub inert: bool,
}

/// Words for the kernel's command line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Change {
    pub add: Vec<String>,
    pub remove: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Promise {
    pub file: String,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The file has these words.
    Has(String),
    /// It does not have them.
    Lacks(String),
    /// It no longer reads just this.
    IsNot(String),
}

impl Advice {
    pub fn new(kind: Kind, about: &str, text: impl Into<String>) -> Self {
        Self {
            kind,
            change: Change::default(),
            about: about.to_owned(),
            text: text.into(),
            open_to: Vec::new(),
            gives_up: None,
            measure: None,
            expect: Vec::new(),
            opens: Vec::new(),
            inert: false,
        }
    }

    /// Adds these words, in place of whatever else the host gives their parameters.
    pub fn sets(mut self, words: &str, host: &HostState) -> Self {
        for word in words.split_whitespace() {
            let key = cmdline::key(word);
            let (same, others): (Vec<_>, Vec<_>) =
                (host.words_with(&key)).partition(|own| cmdline::same(own, word));
            self = self.removes(others);
            if same.is_empty() {
                self.change.add.push(word.to_owned());
            }
        }
        self
    }

    pub fn removes<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Self {
        let words = words.into_iter().map(str::to_owned);
        self.change.remove = distinct(self.change.remove.into_iter().chain(words));
        self
    }

    pub fn gives_up(mut self, protection: impl Into<String>) -> Self {
        self.gives_up = Some(protection.into());
        self
    }

    pub fn opens(mut self, vectors: &[Vector]) -> Self {
        self.opens.extend(vectors);
        self
    }

    pub fn expects(mut self, file: &str, reading: fn(String) -> Reading, words: &str) -> Self {
        let (file, reading) = (file.to_owned(), reading(words.to_owned()));
        self.expect.push(Promise { file, reading });
        self
    }

    /// Whatever gives something up is the user's to decide, unless `--untrusted` has decided it.
    pub fn is_in_line(&self) -> bool {
        !self.change.is_empty() && (self.kind == Kind::Unneeded || self.gives_up.is_none())
    }
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.add.is_empty() && self.remove.is_empty()
    }

    /// As a level of the factor `cmdline`, in place of the level `start`.
    pub fn level(&self, start: &str) -> String {
        let (start, _) = cmdline::split(start);
        let kept = (start.iter()).filter(|word| !self.remove.iter().any(|own| own == *word));
        // A level can take away only a word that bears on speed. No other is worth a boot.
        let can_go =
            |word: &&String| !start.contains(&word.as_str()) && cmdline::public(word) == **word;
        let removed = self
            .remove
            .iter()
            .filter(can_go)
            .map(|word| format!("-{word}"));
        let words = kept.map(|word| (*word).to_owned()).chain(removed);
        Vec::from_iter(words.chain(self.add.iter().cloned())).join(" ")
    }

    /// Where two replace the same word or set the same parameter, the graver counts: the linter
    /// only respells, and what is unneeded builds on what closes a gap.
    pub fn of_all<'a>(advice: impl IntoIterator<Item = &'a Advice>) -> Self {
        let mut advice = Vec::from_iter(advice);
        advice.sort_by_key(|advice| (advice.kind != Kind::Lint, advice.kind));
        let mut all = Self::default();
        for Advice { change, .. } in advice {
            let touched = Vec::from_iter(change.add.iter().chain(&change.remove));
            let replaced = |word: &String| {
                let key = cmdline::key(word);
                let sets_it = |words: &[&String]| words.iter().any(|w| cmdline::key(w) == key);
                match key == "mitigations" {
                    true => sets_it(&touched),
                    false => sets_it(&touched[..change.add.len()]),
                }
            };
            all.add.retain(|word| !replaced(word));
            all.add.extend(change.add.iter().cloned());
            all.remove.extend(change.remove.iter().cloned());
        }
        let (add, remove) = (all.add.clone(), distinct(all.remove));
        all.add.retain(|word| !remove.contains(word));
        all.remove = remove.into_iter().filter(|w| !add.contains(w)).collect();
        all
    }
}

/// `tsx=off in place of tsx=on`
impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match [&self.add, &self.remove].map(|words| words.join(" ")) {
            [add, remove] if remove.is_empty() => f.write_str(&add),
            [add, remove] if add.is_empty() => write!(f, "without {remove}"),
            [add, remove] => write!(f, "{add} in place of {remove}"),
        }
    }
}

impl Promise {
    pub fn holds(&self, host: &HostState) -> bool {
        let Some(text) = host.text(&self.file) else {
            return false;
        };
        match &self.reading {
            Reading::Has(words) => text.contains(words),
            Reading::Lacks(words) => !text.contains(words),
            Reading::IsNot(before) => text != before,
        }
    }
}

impl Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = &self.file;
        match &self.reading {
            Reading::Has(words) => write!(f, "{file} says `{words}`"),
            Reading::Lacks(words) => write!(f, "{file} no longer says `{words}`"),
            Reading::IsNot(_) => write!(f, "{file} changes"),
        }
    }
}
