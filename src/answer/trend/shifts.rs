//! From a history to its shifts.

use std::collections::HashSet;

use super::changes::{self, Changes};
use super::controls;
use super::findings::{Followed, RECENT, Shift, Trend};
use super::series::Series;
use super::shape::{Found, shape};
use crate::answer::analysis::{Caveat, Verdict, as_change, worse_sign};
use crate::error::{Error, Result};
use crate::estimate::median;
use crate::prose::distinct;
use crate::record::{Code, History};

const SCHEMA: u32 = 1;

/// The chance of a false alarm among all primary rows, and among all others. Strays that pass for
/// ordinary nights add to it, so the two together are well under the 5% that is promised.
const ALPHA_PRIMARY: f64 = 0.025;
const ALPHA_OTHERS: f64 = 0.005;
/// The search takes time with the square of this.
const MOST_POINTS: usize = 10_000;
/// What is left beside the controls' part, for a shift to be the machine's.
const MOST_LEFT: f64 = 1.0 / 3.0;
/// How far from a step's date a change in the host may always lie.
const NEAR: usize = 1;

/// A history that `grows`, as a folder does, may have only its first night so far.
pub fn trend(history: &History, margin: f64, grows: bool) -> Result<Trend> {
    let mut series = Series::all(history);
    check(&series, grows)?;
    let primary = series.iter().filter(|it| it.row.is_headline()).count();
    let alpha = |it: &Series| match it.row.is_headline() {
        true => ALPHA_PRIMARY / primary as f64,
        false => ALPHA_OTHERS / (series.len() - primary) as f64,
    };
    let shapes = crate::threads::map(&series, |it| shape(&it.logs(), alpha(it)))?;
    for (series, shape) in series.iter_mut().zip(shapes) {
        series.shape = shape;
    }
    let context = Surroundings {
        history,
        margin,
        controls: series.iter().filter(|it| it.row.control).collect(),
        workloads: history
            .rows
            .iter()
            .map(|row| row.workload.as_str())
            .collect(),
    };
    let mut all = Vec::new();
    for (index, own) in series.iter().enumerate() {
        all.extend((0..own.shape.shifts.len()).map(|shift| context.shift(own, index, shift)));
    }
    all.retain(|shift| shift.change.abs() > margin);
    all.sort_by_key(|shift| series[shift.series].points[shift.points[0]].moment);
    let (shifts, minor_shifts): (Vec<_>, _) = all.into_iter().partition(|it| it.row.is_headline());

    let recorded = history
        .warnings
        .iter()
        .map(|it| Caveat::new(it.code, &it.message));
    let mut warnings = Vec::from_iter(recorded);
    let shared = shifts.iter().filter(|shift| shift.net_change.is_some());
    let dates = crate::prose::list(distinct(shared.map(|shift| &shift.at)), 4);
    if !dates.is_empty() {
        let message = format!(
            "The controls moved too, at {dates}. No code or mitigation touches them, so the machine's own speed changed. The net changes have that taken out."
        );
        warnings.push(Caveat::new(Code::ControlDrift, message));
    }
    let rows = Vec::from_iter(series.iter().map(|it| followed(it, history)));
    let moments = |index: &usize| (series[*index].points.first(), series[*index].points.last());
    let first = (0..rows.len()).min_by_key(|index| moments(index).0.map(|it| it.moment));
    let last = (0..rows.len()).max_by_key(|index| moments(index).1.map(|it| it.moment));
    // Each track may have moments of its own.
    let tracks = HashSet::<_>::from_iter(series.iter().map(|it| it.track.key())).len();
    let now = history.nights.last().map_or(0, |night| night.moment + 1);
    Ok(Trend {
        recent: now.saturating_sub(RECENT * tracks),
        schema: SCHEMA,
        title: None,
        span: [(first, 0), (last, 1)].map(|(row, end)| rows[row.unwrap_or(0)].span[end].clone()),
        margin,
        shifts,
        minor_shifts,
        rows,
        warnings,
        series,
    })
}

fn check(series: &[Series], grows: bool) -> Result<()> {
    match series.iter().map(|it| it.points.len()).max() {
        Some(1) if grows => Ok(()),
        None | Some(..2) => Err(Error::usage("no row has a value above zero at two different times").hint(
            "give a folder with a file for each night, or a table with a `date` column; `spectax report` shows one night",
        )),
        Some(points) if points > MOST_POINTS => {
            let message = format!("a row has {points} points, and the limit is {MOST_POINTS}");
            Err(Error::usage(message).hint("give the latest of them, or one for each day"))
        }
        Some(_) => Ok(()),
    }
}

fn followed(series: &Series, history: &History) -> Followed {
    let (line, n) = (&series.shape.line, series.points.len());
    let level = line.iter().flatten().next_back().map(|log| log.exp());
    Followed {
        row: series.row.clone(),
        levels: series.track.clone(),
        n,
        span: [0, n - 1].map(|point| series.label(history, point)),
        value: level.unwrap_or_else(|| median(series.points.iter().map(|it| it.value))),
        scatter: level.map(|_| series.shape.scatter),
        failures: series.failures.len(),
        strays: line.iter().filter(|fit| fit.is_none()).count(),
    }
}

struct Surroundings<'a> {
    history: &'a History,
    margin: f64,
    controls: Vec<&'a Series>,
    workloads: Vec<&'a str>,
}

impl Surroundings<'_> {
    fn shift(&self, series: &Series, index: usize, shift: usize) -> Shift {
        let found = &series.shape.shifts[shift];
        let (label, log) = (
            |point| series.label(self.history, point),
            found.change.centre,
        );
        let gradual = found.edge.is_ramp();
        let ([start, end], changes) = match gradual {
            true => {
                let (start, end) = (found.edge.start, found.edge.end);
                // What changed on one night of it explains no drift, unless it began then.
                ([start, end], self.changes(series, start - 1, start + NEAR))
            }
            false => self.date(series, found),
        };
        let share = controls::share(series, shift, &self.controls);
        let is_all = |share: f64| 1.0 - share <= MOST_LEFT.max(self.margin / log.abs()).min(0.5);
        Shift {
            row: series.row.clone(),
            levels: series.track.clone(),
            at: label(start),
            at_range: (!gradual).then(|| {
                [
                    found.dates.start.min(start),
                    (found.dates.end - 1).max(start),
                ]
                .map(label)
            }),
            last_before: label(start - 1),
            follows_gap: series.follows_gap(self.history, start),
            gradual,
            until: gradual.then(|| label(end)),
            before: found.before.exp(),
            after: (found.before + log).exp(),
            change: as_change(log),
            interval: found.change.interval().map(as_change),
            verdict: if log * worse_sign(&series.row) > 0.0 {
                Verdict::Worse
            } else {
                Verdict::Better
            },
            machine: share.map(is_all),
            net_change: share
                .filter(|it| *it > 0.0)
                .map(|it| as_change(log * (1.0 - it))),
            host_changes: changes.host,
            other_changes: changes.other,
            series: index,
            points: [start, end],
        }
    }

    fn changes(&self, series: &Series, from: usize, to: usize) -> Changes {
        let [before, after] = [from, to].map(|point| series.night(self.history, point));
        changes::between(before, after, &series.row.workload, &self.workloads)
    }

    /// Of the dates that fit a step, one on which the host changed is the likeliest.
    fn date(&self, series: &Series, Found { edge, dates, .. }: &Found) -> ([usize; 2], Changes) {
        let host_changed = |point: &usize| !self.changes(series, point - 1, *point).host.is_empty();
        let nearest = dates
            .clone()
            .filter(host_changed)
            .min_by_key(|it| it.abs_diff(edge.start));
        let at = nearest.unwrap_or(edge.start);
        let last = (dates.end - 1).max(at + NEAR).min(series.points.len() - 1);
        let first = dates.start.min(at.saturating_sub(NEAR)).max(1);
        let around = self.changes(series, first - 1, last);
        let changes = Changes {
            host: if nearest.is_some() {
                self.changes(series, at - 1, at).host
            } else {
                around.host
            },
            other: self
                .changes(series, dates.start.min(at) - 1, (dates.end - 1).max(at))
                .other,
        };
        ([at, at], changes)
    }
}
