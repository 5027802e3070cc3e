//! A history's shifts, in words and tables.

use super::conclusion::effect;
use super::figures::{cell, change, interval, rough, values};
use super::view::{Block, Line, View, coded, grouped};
use super::words::{apart_name, series_name};
use super::{Format, html, json, markdown, table};
use crate::answer::analysis::{Judgement, Verdict};
use crate::answer::trend::{FEWEST, Followed, Series, Shift, Trend};
use crate::error::{Context, Result};
use crate::prose::{count, distinct, list};
use crate::record::import::table::spelling::{heading, protect};
use crate::record::{Better, History};

/// How many dates get a sentence of their own.
const MOST: usize = 3;
/// Steps within so many points are told as one event.
const TOGETHER: usize = 2;

pub fn render(format: Format, trend: &Trend, history: &History) -> Result<String> {
    match format {
        Format::Table => Ok(table::render(&view(trend, history))),
        Format::Markdown => Ok(markdown::render(&view(trend, history))),
        Format::Json => json::render(trend),
        Format::Csv => csv(trend, history).cannot("write the table"),
        Format::Html => html::trend(view(trend, history), trend, history),
    }
}

fn view(trend: &Trend, history: &History) -> View {
    let [first, last] = &trend.span;
    let longest = trend.rows.iter().map(|row| row.n).max().unwrap_or(0);
    let latest = |series: &Series| series.night(history, series.points.len() - 1).host.as_ref();
    let machines = distinct(
        trend
            .series
            .iter()
            .filter_map(|it| Some(latest(it)?.headline())),
    );
    let events = events(trend);
    let told = |event: &Vec<&Shift>| {
        let all = event
            .iter()
            .flat_map(|it| it.host_changes.iter().chain(&it.other_changes));
        let all = crate::prose::join(distinct(all), "; ");
        (!all.is_empty()).then(|| format!("{}: {all}.", when(event[0])))
    };
    let is_untold = |(place, event): &(usize, &Vec<&Shift>)| {
        let changes = event[0].host_changes.len() + event[0].other_changes.len();
        *place >= MOST || changes > MOST + 1
    };
    let untold = events.iter().enumerate().filter(is_untold);
    let mut notes = Vec::from_iter(untold.filter_map(|(_, event)| told(event)));
    notes.extend(coming_and_going(trend));
    View {
        title: trend.title.clone(),
        date: Some(format!("{first} to {last}, {}", count(longest, "point"))),
        hosts: machines
            .into_iter()
            .filter(|it| !it.is_empty())
            .take(MOST)
            .collect(),
        blocks: Vec::from_iter(shifts(trend)),
        notes,
        warnings: trend.warnings.iter().map(coded).collect(),
        conclusion: Vec::from_iter(failing(trend).into_iter().chain(conclusion(trend, &events))),
    }
}

fn when(shift: &Shift) -> String {
    match &shift.until {
        Some(until) => format!("From {} to {until}", shift.at),
        None => format!("On {}", shift.at),
    }
}

fn name(trend: &Trend, shift: &Shift) -> String {
    series_name(&trend.series[shift.series])
}

/// The shifts of primary rows that came together. Losses come before gains, and then the latest first.
fn events(trend: &Trend) -> Vec<Vec<&Shift>> {
    let mut events: Vec<Vec<&Shift>> = Vec::new();
    for shift in &trend.shifts {
        let series = &trend.series[shift.series];
        let earliest = series.points[shift.points[0].saturating_sub(TOGETHER)].moment;
        let is_with = |event: &&mut Vec<&Shift>| {
            let first = event[0];
            trend.series[first.series].points[first.points[0]].moment >= earliest
                && (first.gradual, first.verdict) == (shift.gradual, shift.verdict)
                && (first.machine == Some(true)) == (shift.machine == Some(true))
                && first.host_changes == shift.host_changes
        };
        match events.iter_mut().rfind(is_with) {
            Some(event) => event.push(shift),
            None => events.push(vec![shift]),
        }
    }
    for event in &mut events {
        event.sort_by(|a, b| b.change.abs().total_cmp(&a.change.abs()));
    }
    events.reverse();
    events.sort_by_key(|event| event[0].verdict != Verdict::Worse);
    events
}

fn shifts(trend: &Trend) -> Option<Block> {
    let line = |shift: &Shift| {
        let [before, after] = values([shift.before, shift.after], &shift.row.unit);
        let mark = match (shift.row.control, shift.gradual) {
            (true, _) => " ◦",
            (_, true) => ", gradually",
            _ => "",
        };
        Line {
            label: name(trend, shift) + mark,
            minor: !shift.row.is_headline(),
            cells: vec![
                shift.at.clone(),
                format!("{before} → {after}"),
                change(shift.change),
                cell(shift.net_change, change),
                interval(shift.interval),
            ],
            outcome: Some(Judgement {
                change: Some(shift.change),
                interval: Some(shift.interval),
                verdict: shift.verdict,
                ..Judgement::default()
            }),
            remark: String::new(),
        }
    };
    let mut all = Vec::from_iter(trend.shifts.iter().chain(&trend.minor_shifts));
    all.sort_by_key(|it| trend.series[it.series].points[it.points[0]].moment);
    let columns = ["since", "level", "change", "net", "95% interval"];
    let lines = Vec::from_iter(all.into_iter().map(line));
    (!lines.is_empty()).then(|| Block::new(String::new(), "row", &columns, lines))
}

fn coming_and_going(trend: &Trend) -> Vec<String> {
    let primary = || {
        trend
            .series
            .iter()
            .zip(&trend.rows)
            .filter(|(it, _)| it.row.is_headline())
    };
    let short = primary().filter(|(_, row)| row.scatter.is_none());
    let short = list(short.map(|(series, _)| series_name(series)), 5);
    let mut notes = Vec::new();
    if !short.is_empty() && primary().any(|(_, row)| row.scatter.is_some()) {
        notes.push(format!(
            "Too few points to show a shift, which takes {}: {short}.",
            2 * FEWEST
        ));
    }
    let failed = primary().filter(|(_, row)| row.failures > 0);
    let failed =
        failed.map(|(it, row)| format!("{} of {}", count(row.failures, "point"), series_name(it)));
    let failed = list(failed, 5);
    notes.extend(
        (!failed.is_empty()).then(|| format!("Left out, as failed or not above zero: {failed}.")),
    );
    let gone = primary().filter(|(series, _)| !trend.is_current(series));
    let gone = grouped(gone.map(|(series, row)| (&row.span[1], series_name(series))));
    let gone = gone
        .into_iter()
        .map(|(last, names)| format!("{} after {last}", list(names, 3)));
    let gone = list(gone, 3);
    notes.extend((!gone.is_empty()).then(|| format!("No longer measured: {gone}.")));
    notes
}

fn failing(trend: &Trend) -> Option<String> {
    let primary = trend.failing().filter(|(it, _)| it.row.is_headline());
    let since =
        |(series, row): (_, &Followed)| format!("{} after {}", series_name(series), row.span[1]);
    let names = list(primary.map(since), MOST);
    (!names.is_empty()).then(|| format!("There is no value above zero for {names}."))
}

fn conclusion(trend: &Trend, events: &[Vec<&Shift>]) -> Vec<String> {
    let primary = trend.rows.iter().filter(|it| it.row.is_headline());
    let scatters = Vec::from_iter(primary.filter_map(|row| row.scatter));
    if scatters.is_empty() {
        return vec![format!(
            "There are too few points to show a shift: a row needs {}.",
            2 * FEWEST
        )];
    }
    if events.is_empty() {
        let rows = count(scatters.len(), "primary row");
        let scatter = rough(crate::estimate::median(scatters));
        return vec![
            format!("No shift was found in {rows}."),
            format!(
                "From one point to the next they scatter by about {scatter}, which can hide a smaller one."
            ),
        ];
    }
    let mut sentences =
        Vec::from_iter(events.iter().take(MOST).flat_map(|it| sentences(trend, it)));
    let more: usize = events.iter().skip(MOST).map(|event| event.len()).sum();
    sentences.extend((more > 0).then(|| format!("The table has {}.", count(more, "more shift"))));
    sentences
}

fn sentences(trend: &Trend, event: &[&Shift]) -> Vec<String> {
    let (largest, series) = (event[0], &trend.series[event[0].series]);
    let verdict = <&str>::from(largest.verdict);
    let mut text = match largest.gradual {
        true => format!(
            "{}, {} got gradually {} {verdict}",
            when(largest),
            name(trend, largest),
            rough(largest.change)
        ),
        false => {
            let place = apart_name(&series.apart);
            format!(
                "Since {}, {}{place}",
                largest.at,
                effect(&largest.row, largest.change)
            )
        }
    };
    if event.len() > 1 {
        let others = list(event[1..].iter().map(|shift| name(trend, shift)), 2);
        text += &format!(", and {others} got {verdict} too");
    }
    let slower = if largest.verdict == Verdict::Worse {
        "slower"
    } else {
        "faster"
    };
    let changed = largest.host_changes.iter().chain(&largest.other_changes);
    if largest.machine == Some(true) {
        text += &format!(": the machine got {slower}, not your code");
    }
    let mut sentences = vec![text + "."];
    if largest.follows_gap && !largest.gradual {
        let last = &largest.last_before;
        sentences.push(format!(
            "That follows a gap, so it came at some time after {last}."
        ));
    }
    let changed = list(changed, MOST);
    sentences.extend((!changed.is_empty()).then(|| format!("What changed with it: {changed}.")));
    sentences
}

/// One line for each point, as a table that `trend` reads back.
fn csv(trend: &Trend, history: &History) -> csv::Result<String> {
    let keys = distinct(trend.series.iter().flat_map(|it| it.track.0.keys()));
    let mut table = csv::Writer::from_writer(Vec::new());
    let own = [
        "date",
        "workload",
        "metric",
        "value",
        "unit",
        "better",
        "control",
        "spectax.primary",
    ];
    let further = keys.iter().map(|key| heading(key).into_owned());
    table.write_record(own.map(str::to_owned).into_iter().chain(further))?;
    let yes = |flag: bool| if flag { "yes" } else { "no" };
    for series in &trend.series {
        let row = &series.row;
        let better = if row.better == Better::Higher {
            "higher"
        } else {
            "lower"
        };
        for (index, point) in series.points.iter().enumerate() {
            let (date, value) = (series.label(history, index), point.value.to_string());
            let own = [
                &date,
                &row.workload,
                &row.metric,
                &value,
                row.unit.as_str(),
                better,
                yes(row.control),
                yes(row.primary),
            ];
            let levels = keys
                .iter()
                .map(|key| series.track.get(key).unwrap_or("none"));
            table.write_record(
                own.into_iter()
                    .chain(levels)
                    .map(|it| protect(it).into_owned()),
            )?;
        }
    }
    let bytes = table.into_inner().map_err(|error| error.into_error())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
