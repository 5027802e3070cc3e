//! What a report says, before any format lays it out. Its text is raw: each format escapes it.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::answer::analysis::{Caveat, Judgement};
use crate::prose::printable;

#[derive(Default)]
pub struct View {
    /// The user's own.
    pub title: Option<String>,
    /// When it was measured.
    pub date: Option<String>,
    /// The machine or machines.
    pub hosts: Vec<String>,
    pub blocks: Vec<Block>,
    /// The key to the tables' marks, and what each protection that costs is for.
    pub notes: Vec<String>,
    /// Code and message.
    pub warnings: Vec<(&'static str, String)>,
    /// The answer, in plain sentences. The first is the finding that matters most.
    pub conclusion: Vec<String>,
}

/// One table.
pub struct Block {
    pub title: String,
    /// The labels' heading.
    pub subject: String,
    pub columns: Vec<String>,
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Line {
    pub label: String,
    /// A secondary metric, which stands under its workload's primary one.
    pub minor: bool,
    pub cells: Vec<String>,
    pub outcome: Option<Judgement>,
    /// A word or two after the verdict.
    pub remark: String,
}

/// The items of each key, in the order in which both came.
pub fn grouped<K: Hash + Eq, T>(items: impl IntoIterator<Item = (K, T)>) -> IndexMap<K, Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    for (key, item) in items {
        groups.entry(key).or_default().push(item);
    }
    groups
}

pub fn coded(warning: &Caveat) -> (&'static str, String) {
    (warning.code.name(), warning.message.clone())
}

impl View {
    /// The conclusion's first sentence, and the rest.
    pub fn answer(&self) -> (&str, String) {
        let parts = self.conclusion.split_first();
        parts.map_or(("", String::new()), |(lead, rest)| (lead, rest.join(" ")))
    }

    /// Whether a reader may wonder what to do about a verdict or a warning.
    pub fn leaves_questions(&self) -> bool {
        let mut lines = self.blocks.iter().flat_map(|block| &block.lines);
        lines.any(|line| !line.minor && line.verdict() == "unclear")
            || self.warnings.iter().any(|(code, _)| *code != "note")
    }

    /// Whether a user's name holds a backtick. In a sentence it could not be told from ours.
    pub fn has_backticks(&self) -> bool {
        let tables = self.blocks.iter().flat_map(|block| {
            let labels = block.lines.iter().map(|line| &line.label);
            labels.chain(&block.columns).chain([&block.title])
        });
        tables.chain(&self.hosts).any(|name| name.contains('`'))
    }
}

/// Printable prose in pieces, of which those that stood between backticks are marked as code.
/// With `verbatim`, or where the backticks are not set as we set them, all of it is text.
pub fn spans(prose: &str, verbatim: bool) -> Vec<(bool, String)> {
    let prose = printable(&prose.replace('\n', " "));
    let pieces = Vec::from_iter(prose.split('`'));
    let in_word = |pair: &[&str]| pair.len() == 2 && pair[0].ends_with(|c| !" (".contains(c));
    if verbatim || pieces.len() % 2 == 0 || prose.contains("``") || pieces.chunks(2).any(in_word) {
        return vec![(false, prose)];
    }
    let marked = pieces.iter().enumerate();
    marked
        .map(|(index, piece)| (index % 2 == 1, (*piece).to_owned()))
        .collect()
}

impl Block {
    /// Leaves out the columns that are empty throughout, and a remark that every line would repeat:
    /// the closing sentence gives that one.
    pub fn new(title: String, subject: &str, columns: &[&str], mut lines: Vec<Line>) -> Self {
        let filled = |column: usize| lines.iter().any(|line| !line.cells[column].is_empty());
        let filled: Vec<bool> = (0..columns.len()).map(filled).collect();
        let keep = |cells: Vec<String>| {
            let marked = cells.into_iter().zip(&filled);
            marked
                .filter_map(|(cell, filled)| filled.then_some(cell))
                .collect()
        };
        let repeated = lines.len() > 3
            && lines.iter().all(|line| {
                line.remark == lines[0].remark
                    && line.outcome.as_ref().is_some_and(|o| o.interval.is_none())
            });
        for line in &mut lines {
            line.cells = keep(std::mem::take(&mut line.cells));
            if repeated {
                line.remark.clear();
            }
        }
        Self {
            title,
            subject: subject.to_owned(),
            columns: keep(columns.iter().map(|&column| column.to_owned()).collect()),
            lines,
        }
    }

    pub fn has_verdicts(&self) -> bool {
        self.lines.iter().any(|line| line.outcome.is_some())
    }
}

impl Line {
    pub fn verdict(&self) -> &'static str {
        (self.outcome.as_ref()).map_or("", |outcome| outcome.verdict.into())
    }

    /// The remark as it follows the verdict.
    pub fn aside(&self) -> String {
        match (self.remark.as_str(), &self.outcome) {
            ("", _) => String::new(),
            (remark, Some(_)) => format!(" ({remark})"),
            (remark, None) => format!("({remark})"),
        }
    }
}
