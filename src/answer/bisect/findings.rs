//! What a search has found. These types are the JSON report, and their comments its schema's text.

use schemars::JsonSchema;
use serde::Serialize;

use super::measured::Measured;
use super::search::next;
use crate::answer::analysis::{
    self, Comparison, Criteria, Pair, Reason, Report, Verdict, as_change,
};
use crate::prose::{distinct, list};
use crate::record::{Code, Dataset, Edit, Point, Purpose, Row, Taken, Trail, Warning};

/// What `spectax bisect` prints with `--format json`. The comparisons are from the fresh rounds of
/// the confirmation, or else from those of the ends.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Bisected {
    #[serde(flatten)]
    pub report: Report,
    pub bisect: Answer,
    /// The rounds behind `report`.
    #[serde(skip)]
    pub data: Dataset,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Answer {
    pub outcome: Outcome,
    pub factor: String,
    /// The row that the search followed.
    pub row: Option<Row>,
    /// From the first level that could be measured to the last.
    pub ends: Option<Change>,
    /// The levels, or the words, that bring a change at once. In the levels' order.
    pub culprits: Vec<Change>,
    /// The spans over which the change grows, with no level standing out.
    pub gradual: Vec<Change>,
    /// The other spans that hold some of it.
    pub rest: Vec<Change>,
    /// Would be culprits, but for a doubt among the warnings.
    pub doubted: Vec<Change>,
    /// The levels that could not be measured.
    pub skipped: Vec<Skipped>,
    /// How many distinct levels were measured.
    pub tried: usize,
    /// Their figures are from rounds that stopped when they could tell, and may be too large.
    pub steps: Vec<StepTaken>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// There are culprits.
    Found,
    /// There are none, and the change grows over several levels.
    Gradual,
    /// The ends are within the margin.
    Same,
    /// The ends cannot be told apart, or no culprit held up.
    Unclear,
    /// The run was interrupted, or its budget ran out.
    #[default]
    Unfinished,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Change {
    pub before: String,
    pub level: String,
    /// Over boot words: those that `level` has and `before` lacks, or the other way round.
    pub words: Option<Vec<String>>,
    /// Skipped levels just before a culprit's `level`. Any of them may be the first instead.
    pub untested: Vec<String>,
    /// The estimate of level / before - 1.
    pub change: Option<f64>,
    /// The 95% interval of `change`.
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    #[serde(skip)]
    pub edits: Vec<Edit>,
    /// Into `Report::comparisons`.
    #[serde(skip)]
    pub comparison: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Skipped {
    pub level: String,
    pub reason: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StepTaken {
    pub purpose: Purpose,
    pub levels: Vec<String>,
    pub rounds: u32,
    /// From each level to the next.
    pub changes: Vec<Option<f64>>,
}

struct Reader<'a> {
    data: &'a Dataset,
    trail: &'a Trail,
}

pub fn conclude(data: &Dataset, trail: &Trail, criteria: Criteria) -> Bisected {
    let reader = Reader { data, trail };
    let is_finished = trail.ending.as_deref() == Some("precision") || next(data, trail).is_none();
    let is_sound = |taken: &&Taken| {
        !taken.rounds.is_empty() && !taken.step.points.iter().any(|at| trail.is_skipped(*at))
    };
    let sound = Vec::from_iter(trail.steps.iter().filter(is_sound));
    let tells = |taken: &&&Taken| match taken.step.purpose {
        Purpose::Confirm => is_finished,
        purpose => purpose == Purpose::Ends,
    };
    let last = sound.iter().rfind(tells).copied();
    let shown = reader.only(last);
    let pairs = last.map_or_else(Vec::new, |last| reader.pairs(last));
    let report = analysis::analyse_pairs(&shown, &pairs, 0, criteria);
    let row = sound.iter().rev().find_map(|taken| taken.step.row);
    let skipped = trail.skipped.iter().map(|skip| Skipped {
        level: reader.level(skip.point),
        reason: skip.reason.clone(),
    });
    let mut answer = Answer {
        factor: trail.search.factor.clone(),
        row: row.and_then(|row| data.rows.get_index(row as usize).cloned()),
        skipped: skipped.collect(),
        tried: distinct(data.samples.iter().map(|sample| sample.variant)).len(),
        steps: sound.iter().map(|taken| reader.step(taken, row)).collect(),
        ..Answer::default()
    };
    if let Some(last) = last {
        reader.sort(&report, last, row, &mut answer);
    }
    let mut primary = report.comparisons.iter().filter(|c| c.row.is_headline());
    answer.outcome = match &answer.ends {
        _ if !is_finished => Outcome::Unfinished,
        _ if !answer.culprits.is_empty() => Outcome::Found,
        _ if !answer.gradual.is_empty() => Outcome::Gradual,
        Some(_) if primary.all(|c| c.outcome.verdict == Verdict::Same) => Outcome::Same,
        _ => Outcome::Unclear,
    };
    Bisected {
        report,
        bisect: answer,
        data: shown,
    }
}

impl Reader<'_> {
    fn level(&self, point: Point) -> String {
        self.data.level_at(point).unwrap_or_default().to_owned()
    }

    fn pair(&self, [from, to]: [Point; 2]) -> Option<Pair> {
        let variant = |at| (self.trail.variant(at)).filter(|it| *it < self.data.variants.len());
        let (baseline, other) = (variant(from)?, variant(to)?);
        Some(Pair { baseline, other })
    }

    /// The ends, and each point with the next.
    fn pairs(&self, taken: &Taken) -> Vec<Pair> {
        let points = &taken.step.points;
        let ends = points.first().zip(points.last()).map(|(a, b)| [*a, *b]);
        let each = points.windows(2).map(|pair| [pair[0], pair[1]]);
        distinct(ends.into_iter().chain(each).filter_map(|it| self.pair(it)))
    }

    /// The data as if this step had been the whole run.
    fn only(&self, taken: Option<&Taken>) -> Dataset {
        let mut data = self.data.clone();
        let samples = taken.map(|taken| Measured::new(self.data, self.trail, taken).samples);
        data.samples = samples.unwrap_or_default().to_vec();
        let mut visited = Vec::new();
        for (variant, point) in data.variants.iter_mut().zip(&self.trail.points) {
            match taken.is_some_and(|taken| taken.step.points.contains(point)) {
                true => visited.push(variant.levels.clone()),
                false => variant.host = None,
            }
        }
        data.warnings.retain(|warning| {
            let workload = warning.workload.as_deref().unwrap_or_default();
            visited
                .iter()
                .any(|levels| warning.touches(workload, levels))
        });
        for reason in distinct(self.trail.skipped.iter().map(|skip| &skip.reason)) {
            let skips = self.trail.skipped.iter().filter(|it| it.reason == *reason);
            let levels = list(skips.map(|it| format!("`{}`", self.level(it.point))), 8);
            let message = format!(
                "Skipped {}={levels}, which {reason}.",
                self.trail.search.factor
            );
            data.warnings.push(Warning::new(Code::NotMeasured, message));
        }
        data
    }

    fn step(&self, taken: &Taken, row: Option<u32>) -> StepTaken {
        let (measured, points) = (
            Measured::new(self.data, self.trail, taken),
            &taken.step.points,
        );
        let change = |pair: &[Point]| Some(measured.change(row?, [pair[0], pair[1]])?.centre);
        StepTaken {
            purpose: taken.step.purpose,
            levels: points.iter().map(|at| self.level(*at)).collect(),
            rounds: taken.rounds.len() as u32,
            changes: (points.windows(2).map(|it| change(it).map(as_change))).collect(),
        }
    }

    /// Without a `row`, of the first that is primary.
    fn change(&self, report: &Report, row: Option<u32>, span: [Point; 2]) -> Option<Change> {
        let pair = self.pair(span)?;
        let is_row =
            |c: &Comparison| row.map_or(c.row.is_headline(), |row| c.row_index == row as usize);
        let comparison = (report.comparisons.iter()).position(|c| c.pair == pair && is_row(c))?;
        let found = &report.comparisons[comparison].outcome;
        let edits = Vec::from_iter(self.trail.search.edits_at(span[0] ^ span[1]).cloned());
        let word = |edit: &Edit| edit.added.clone().or(edit.removed.clone());
        Some(Change {
            before: self.level(span[0]),
            level: self.level(span[1]),
            words: (!edits.is_empty()).then(|| edits.iter().filter_map(word).collect()),
            untested: Vec::new(),
            change: found.change,
            interval: found.interval,
            verdict: found.verdict,
            edits,
            comparison,
        })
    }

    /// Puts each span of the last step where its verdict says.
    fn sort(
        &self,
        report: &Report,
        Taken { step, .. }: &Taken,
        row: Option<u32>,
        answer: &mut Answer,
    ) {
        let ends = step.points.first().zip(step.points.last());
        answer.ends = ends.and_then(|(a, b)| self.change(report, row, [*a, *b]));
        let whole = answer.ends.as_ref().and_then(|ends| ends.change);
        let Some(whole) = whole.filter(|_| step.purpose == Purpose::Confirm) else {
            return;
        };
        for span in step.points.windows(2).map(|pair| [pair[0], pair[1]]) {
            let Some(mut found) = self.change(report, row, span) else {
                continue;
            };
            // With the ends, and not against them.
            let beyond = |least: f64| {
                let is_beyond = |end: &f64| end * whole.signum() > least;
                found
                    .interval
                    .is_some_and(|ends| ends.iter().all(is_beyond))
            };
            let (is_clear, matters) = (beyond(0.0), beyond(report.margin / 2.0));
            let reason = report.comparisons[found.comparison].outcome.reason;
            let has_verdict = matches!(found.verdict, Verdict::Worse | Verdict::Better);
            if step.suspects.contains(&span) && found.words.is_none() {
                let inside =
                    (self.trail.points.iter()).filter(|at| span[0] < **at && **at < span[1]);
                found.untested = inside.map(|at| self.level(*at)).collect();
            }
            match (step.suspects.contains(&span), has_verdict && is_clear) {
                (true, true) => answer.culprits.push(found),
                (true, false) if is_clear && reason.is_some_and(Reason::is_doubt) => {
                    answer.doubted.push(found);
                }
                (false, true) if step.gradual.contains(&span) => answer.gradual.push(found),
                (false, true) if matters => answer.rest.push(found),
                _ => {}
            }
        }
    }
}
