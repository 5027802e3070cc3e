//! What a search found, in words and tables.

use super::blocks::{by_workload, compared};
use super::conclusion::{clause, tag};
use super::figures::{cell, change, interval, rough, share};
use super::view::{Block, Line, View, coded};
use super::words::{name, reason};
use super::{Format, compose, csv, html, json, markdown, notes, table};
use crate::answer::analysis::{Comparison, Verdict};
use crate::answer::bisect::{Bisected, Change, Outcome, StepTaken};
use crate::error::Result;
use crate::prose::{count, list};
use crate::record::{Code, Dataset, Purpose, Trail};

/// `all` is the whole run.
pub fn render(format: Format, found: &Bisected, all: &Dataset, trail: &Trail) -> Result<String> {
    let view = || Telling { found, trail }.view();
    match format {
        Format::Table => Ok(table::render(&view())),
        Format::Markdown => Ok(markdown::render(&view())),
        Format::Json => json::render(found),
        Format::Csv => csv::render(all, 0),
        Format::Html => html::page(view(), &found.report, &found.data),
    }
}

struct Telling<'a> {
    found: &'a Bisected,
    trail: &'a Trail,
}

/// A level in a sentence. A command line may be several words, or none.
fn quoted(level: &str) -> String {
    match level {
        "" => "no added word".to_owned(),
        level if level.contains(' ') => format!("`{level}`"),
        level => level.to_owned(),
    }
}

fn span(change: &Change) -> String {
    format!(
        "from {} to {}",
        quoted(&change.before),
        quoted(&change.level)
    )
}

fn capital(text: &str) -> String {
    let mut letters = text.chars();
    String::from_iter(
        letters
            .next()
            .map(|it| it.to_ascii_uppercase())
            .into_iter()
            .chain(letters),
    )
}

impl Telling<'_> {
    fn view(&self) -> View {
        let Bisected { report, data, .. } = self.found;
        let mut blocks = vec![self.steps(), self.comparisons()];
        blocks.retain(|block| !block.lines.is_empty());
        let mut warnings = Vec::from_iter(&report.warnings);
        warnings.sort_by_key(|warning| warning.code == Code::Note);
        View {
            title: report.title.clone(),
            date: report.date.clone(),
            hosts: compose::hosts(report),
            notes: notes::notes(report, data, &blocks),
            warnings: warnings.into_iter().map(coded).collect(),
            conclusion: self.conclusion(),
            blocks,
        }
    }

    fn is_words(&self) -> bool {
        !self.trail.search.edits.is_empty()
    }

    fn steps(&self) -> Block {
        let line = |step: &StepTaken| match (&step.levels[..], &step.changes[..]) {
            ([low, middle, high], &[before, after]) if step.purpose != Purpose::Confirm => {
                Some(Line {
                    label: match self.is_words() {
                        true => quoted(middle),
                        false => format!("{middle}, between {low} and {high}"),
                    },
                    cells: vec![
                        cell(before, change),
                        cell(after, change),
                        step.rounds.to_string(),
                    ],
                    ..Line::default()
                })
            }
            _ => None,
        };
        let lines = self.found.bisect.steps.iter().filter_map(line).collect();
        let columns = ["up to it", "after it", "rounds"];
        Block::new("The search".to_owned(), "level", &columns, lines)
    }

    fn comparisons(&self) -> Block {
        let Bisected { report, bisect, .. } = self.found;
        let line = |comparison: &Comparison| {
            let [before, after] = [&comparison.baseline, &comparison.other].map(|side| {
                let level = side.levels.get(&bisect.factor).unwrap_or_default();
                if level.is_empty() { "(none)" } else { level }
            });
            Line {
                label: format!("{before} → {after}"),
                ..compared(comparison)
            }
        };
        let confirms = |step: &StepTaken| step.purpose == Purpose::Confirm;
        let is_confirmed =
            bisect.outcome != Outcome::Unfinished && bisect.steps.iter().any(confirms);
        let rounds = report
            .comparisons
            .iter()
            .map(|c| c.other.n)
            .max()
            .unwrap_or(0);
        let (title, subject, lines) = match &bisect.row {
            Some(row) if is_confirmed => {
                let mut own = Vec::from_iter(report.comparisons.iter().filter(|c| c.row == *row));
                // The ends are the sum of the others.
                own.rotate_left(1.min(report.comparisons.len()));
                let title = format!("{}, in {}", name(row), count(rounds, "fresh round"));
                (title, "level", own.into_iter().map(line).collect())
            }
            _ => {
                let primary = report.comparisons.iter().filter(|c| c.row.primary);
                let ends = report
                    .comparisons
                    .first()
                    .map(line)
                    .unwrap_or_default()
                    .label;
                let title = format!("The ends, {ends}, in {}", count(rounds, "round"));
                (
                    title,
                    "workload",
                    by_workload(primary, |c| &c.row, compared),
                )
            }
        };
        let columns = ["before", "after", "change", "net", "95% interval", ""];
        Block::new(title, subject, &columns, lines)
    }

    fn comparison(&self, change: &Change) -> &Comparison {
        &self.found.report.comparisons[change.comparison]
    }

    /// `make takes 5% longer (+4.1 … +5.9%)`
    fn effect(&self, change: &Change) -> String {
        let comparison = self.comparison(change);
        let within = cell(change.interval, |ends| format!(" ({})", interval(ends)));
        format!("{}{within}{}", clause(comparison), tag(&[comparison]))
    }

    fn conclusion(&self) -> Vec<String> {
        let answer = &self.found.bisect;
        let mut sentences = match answer.outcome {
            Outcome::Unfinished => return self.unfinished(),
            Outcome::Found if self.is_words() => self.words(),
            Outcome::Found => self.culprits(),
            Outcome::Gradual => vec!["No single level brings it.".to_owned()],
            Outcome::Same | Outcome::Unclear => self.nobody(),
        };
        let besides = if answer.culprits.is_empty() {
            "It"
        } else {
            "More"
        };
        sentences.extend(answer.gradual.iter().map(|it| {
            format!(
                "{besides} comes gradually: {}, {}.",
                span(it),
                self.effect(it)
            )
        }));
        let rest = answer
            .rest
            .iter()
            .filter(|_| answer.outcome != Outcome::Unclear);
        sentences.extend(rest.map(|it| match self.is_words() {
            true => format!("With the other words as well, {}.", self.effect(it)),
            false => format!("Besides, {}, {}.", span(it), self.effect(it)),
        }));
        if answer.row.is_some() && !self.is_words() {
            let all = count(self.trail.points.len(), "level");
            sentences.push(format!("Measured {} of {all}.", answer.tried));
        }
        sentences
    }

    fn noun(&self) -> &'static str {
        match self.found.bisect.culprits.first().map(|it| it.verdict) {
            Some(Verdict::Better) => "gain",
            _ => "cost",
        }
    }

    fn culprits(&self) -> Vec<String> {
        let (answer, noun) = (&self.found.bisect, self.noun());
        let at = |it: &Change| format!("{}={}", answer.factor, quoted(&it.level));
        let mut sentences = match &answer.culprits[..] {
            [one] if one.untested.is_empty() => {
                let before = quoted(&one.before);
                vec![format!(
                    "{} brings the {noun}: against {before}, {}.",
                    at(one),
                    self.effect(one)
                )]
            }
            [one] => vec![format!(
                "The {noun} comes {}: {}.",
                span(one),
                self.effect(one)
            )],
            many => {
                let each = many
                    .iter()
                    .map(|it| format!("At {}, {}.", at(it), self.effect(it)));
                let steps = if many.len() == 2 {
                    "two".to_owned()
                } else {
                    many.len().to_string()
                };
                let lead = format!("The {noun} comes in {steps} steps.");
                [lead].into_iter().chain(each).collect()
            }
        };
        for culprit in answer.culprits.iter().filter(|it| !it.untested.is_empty()) {
            sentences.push(format!(
                "The first to have it may be {}, or {}, which could not be measured.",
                quoted(&culprit.level),
                list(culprit.untested.iter().map(|it| quoted(it)), 6).replace(" and ", " or ")
            ));
        }
        sentences
    }

    fn words(&self) -> Vec<String> {
        let answer = &self.found.bisect;
        let sentence = |culprit: &Change| {
            let edits = culprit
                .edits
                .iter()
                .map(|edit| match (&edit.removed, &edit.added) {
                    (Some(old), Some(new)) => format!("changing `{old}` to `{new}`"),
                    (Some(old), None) => format!("removing `{old}`"),
                    (None, new) => format!("adding `{}`", new.as_deref().unwrap_or_default()),
                });
            // Of the time that is added, also where the row is a rate.
            let time = |change: &Change| Some(self.comparison(change).harm()?.exp_m1());
            let whole = answer.ends.as_ref().and_then(time);
            let part = time(culprit).zip(whole).map(|(own, whole)| own / whole);
            let part = part
                .filter(|part| *part < 0.995)
                .map(|it| format!("{} of ", share(it)));
            let verb = if culprit.edits.len() > 1 {
                "together bring"
            } else {
                "brings"
            };
            let (edits, part) = (capital(&list(edits, 12)), part.unwrap_or_default());
            format!(
                "{edits} {verb} {part}the {}: {}.",
                self.noun(),
                self.effect(culprit)
            )
        };
        answer.culprits.iter().map(sentence).collect()
    }

    fn nobody(&self) -> Vec<String> {
        let Bisected { report, bisect, .. } = self.found;
        let Some(ends) = &bisect.ends else {
            return vec![
                "No level is named: nothing could be compared between the ends.".to_owned(),
            ];
        };
        if let Some(doubted) = bisect.doubted.first() {
            let why = reason(&self.comparison(doubted).outcome).map_or("", |(_, why)| why);
            let figures = format!(
                "The figures change {}, but {why}: see the warning.",
                span(doubted)
            );
            return vec!["No level is named.".to_owned(), figures];
        }
        let why = reason(&self.comparison(ends).outcome).map(|(_, why)| format!(": {why}"));
        match (bisect.outcome, ends.verdict) {
            (Outcome::Same, _) => vec![
                "No level is named: the ends do not differ.".to_owned(),
                format!(
                    "{}, any change is within ±{}.",
                    capital(&span(ends)),
                    rough(report.margin)
                ),
            ],
            (_, Verdict::Worse | Verdict::Better) => vec![
                "No level is named.".to_owned(),
                format!(
                    "{}, {}, but no single level held up in fresh rounds.",
                    capital(&span(ends)),
                    self.effect(ends)
                ),
                "A quieter machine, or more --rounds, may find one.".to_owned(),
            ],
            _ => {
                let needed = self.comparison(ends).outcome.rounds_needed;
                let remedy = needed.map(|rounds| format!("`--rounds {rounds}` should tell."));
                let why = why.unwrap_or_default();
                let lead =
                    format!("No level is named, since the ends could not be shown to differ{why}.");
                Vec::from_iter([lead].into_iter().chain(remedy))
            }
        }
    }

    fn unfinished(&self) -> Vec<String> {
        let answer = &self.found.bisect;
        let mut sentences = vec![
            match self.trail.ending {
                Some(_) => "The budget ran out before the search ended, so no level is named.",
                None => "The search has not ended, so no level is named.",
            }
            .to_owned(),
        ];
        if let (Some(ends), Some(_)) = (&answer.ends, &answer.row) {
            sentences.push(format!("{}, {}.", capital(&span(ends)), self.effect(ends)));
        }
        let last = answer
            .steps
            .iter()
            .rfind(|step| step.purpose == Purpose::Split);
        if let Some([low, _, high]) = last.map(|step| &step.levels[..]) {
            let (low, high) = (quoted(low), quoted(high));
            sentences.push(format!("It last looked between {low} and {high}."));
        }
        sentences
    }
}
