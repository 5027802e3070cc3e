//! Each row over time, with its levels and shifts. Places are percentages of the plot.

use std::fmt::Write;

use crate::answer::trend::{Series, Shift, Trend};
use crate::record::History;
use crate::report::figures::{change, values};
use crate::report::words::series_name;

const MOST_PLOTS: usize = 200;
/// A stray further than this many times the other points' range is drawn at the edge.
const ROOM_FOR_STRAYS: f64 = 0.6;
/// Labels closer than this would run into each other.
const LABEL_ROOM: f64 = 12.0;

#[derive(Default)]
pub struct Plots {
    pub plots: Vec<Plot>,
    /// How many rows have no room.
    pub left_out: usize,
}

pub struct Plot {
    pub title: String,
    /// The values at the bottom and the top, and the first and the last date.
    pub range: [String; 2],
    pub span: [String; 2],
    /// Paths of dots.
    pub points: String,
    pub strays: String,
    pub levels: String,
    pub marks: Vec<ShiftMark>,
}

pub struct ShiftMark {
    pub x: f64,
    /// Of a gradual change.
    pub width: f64,
    pub verdict: &'static str,
    /// Empty where there is no room.
    pub label: String,
    /// For the list under the plot.
    pub text: String,
}

impl Plots {
    pub fn new(trend: &Trend, history: &History) -> Self {
        let shifts = |index| {
            let all = trend.shifts.iter().chain(&trend.minor_shifts);
            Vec::from_iter(all.filter(|shift| shift.series == index))
        };
        let mut all = Vec::from_iter(
            (trend.series.iter().enumerate()).map(|(index, it)| (it, shifts(index))),
        );
        all.sort_by_key(|(series, shifts)| {
            (!series.row.primary, shifts.is_empty(), series.row.control)
        });
        // All share one axis, so that what happened together stands together.
        let time = |night: &crate::record::Night| {
            night
                .date
                .map_or(night.moment as f64, |it| it.seconds as f64)
        };
        let ends = [history.nights.first(), history.nights.last()].map(|it| it.map_or(0.0, time));
        let across = |series: &Series, point| {
            100.0 * (time(series.night(history, point)) - ends[0]) / (ends[1] - ends[0]).max(1.0)
        };
        let plot = |(series, shifts): &(&Series, Vec<&Shift>)| {
            plot(series, shifts, &trend.span, |point| across(series, point))
        };
        Self {
            plots: all.iter().take(MOST_PLOTS).map(plot).collect(),
            left_out: all.len().saturating_sub(MOST_PLOTS),
        }
    }
}

fn plot(
    series: &Series,
    shifts: &[&Shift],
    span: &[String; 2],
    across: impl Fn(usize) -> f64,
) -> Plot {
    let is_stray = |point: usize| series.shape.line.get(point) == Some(&None);
    let all = || series.points.iter().map(|it| it.value).enumerate();
    let range = |values: &mut dyn Iterator<Item = (usize, f64)>| {
        values.fold([f64::MAX, 0.0], |[low, high]: [f64; 2], (_, it)| {
            [low.min(it), high.max(it)]
        })
    };
    let ([low, high], whole) = (
        range(&mut all().filter(|it| !is_stray(it.0))),
        range(&mut all()),
    );
    // Less than a hundredth is not blown up to look like a change.
    let pad = (0.01 * high - (high - low)).max(0.0) / 2.0;
    let room = ROOM_FOR_STRAYS * (high - low);
    let [low, high] = [
        whole[0].max(low - room) - pad,
        whole[1].min(high + room) + pad,
    ];
    let up = |value: f64| (100.0 - 100.0 * (value - low) / (high - low)).clamp(0.0, 100.0);
    let (mut dots, mut levels) = ([String::new(), String::new()], String::new());
    for (point, value) in all() {
        let _ = write!(
            dots[usize::from(is_stray(point))],
            "M{:.2} {:.1}h0",
            across(point),
            up(value)
        );
    }
    let fits = series.shape.line.iter().enumerate();
    let fits = Vec::from_iter(fits.filter_map(|(point, fit)| Some((point, (*fit)?))));
    for level in fits.chunk_by(|a, b| a.1 == b.1) {
        for (point, log) in level.first().into_iter().chain(level.last()) {
            let _ = write!(levels, "{:.2},{:.1} ", across(*point), up(log.exp()));
        }
    }
    let mut free = f64::MIN;
    let mark = |shift: &&Shift| {
        let [x, end] = shift.points.map(&across);
        let has_room = x >= free;
        free = if has_room { x + LABEL_ROOM } else { free };
        let until = shift.until.as_ref().map(|it| format!(" to {it}"));
        let changed = shift.host_changes.iter().chain(&shift.other_changes);
        let machine = (shift.machine == Some(true)).then(|| "the controls too".to_owned());
        let words = [change(shift.change)]
            .into_iter()
            .chain(machine)
            .chain(changed.cloned());
        ShiftMark {
            x,
            width: end - x,
            verdict: shift.verdict.into(),
            label: if has_room {
                change(shift.change)
            } else {
                String::new()
            },
            text: format!(
                "{}{}: {}",
                shift.at,
                until.unwrap_or_default(),
                crate::prose::join(words, "; ")
            ),
        }
    };
    let [points, strays] = dots;
    Plot {
        title: series_name(series) + if series.row.control { " ◦" } else { "" },
        range: values([low, high], &series.row.unit),
        span: span.clone(),
        marks: shifts.iter().map(mark).collect(),
        points,
        strays,
        levels,
    }
}
