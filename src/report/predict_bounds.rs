//! Bounds on the running mitigations' cost, as a table and sentences.

use super::predict::{label, subject, watched};
use crate::answer::predict::{Forecast, Part, Prediction, WORTH_MEASURING};
use crate::host::HostState;
use crate::host::mitigation::Burden;
use crate::prose::list;
use crate::record::{Code, Unit};
use crate::report::figures::{cell, change, rough, values};
use crate::report::{Block, Line, View, coded};

pub fn view(forecast: &Forecast, host: &HostState, burden: &Burden) -> View {
    let predictions = || forecast.predictions.iter();
    View {
        title: None,
        date: None,
        hosts: vec![host.headline()],
        blocks: (predictions().filter(|it| !it.parts.is_empty()))
            .map(block)
            .collect(),
        notes: vec![watched(forecast)],
        warnings: forecast.warnings.iter().map(coded).collect(),
        conclusion: predictions()
            .flat_map(|it| {
                sentences(forecast, it, burden)
                    .into_iter()
                    .chain(limit(forecast, it))
            })
            .collect(),
    }
}

fn block(prediction: &Prediction) -> Block {
    let line = |label: &str, rate: Option<f64>, ends: Option<[f64; 2]>| {
        let [low, high] = ends.unwrap_or_default();
        let rate = cell(rate, |rate| values([rate], &Unit::PerSecond).concat());
        Line {
            label: label.trim_end_matches(", at most").to_owned(),
            cells: vec![rate, change(low), change(high)],
            ..Line::default()
        }
    };
    let part = |part: &Part| line(label(part.source), part.rate, part.interval);
    let lines = (prediction.parts.iter().map(part)).chain([line(
        "CPU time in all",
        None,
        prediction.interval,
    )]);
    let (title, columns) = (
        prediction.names.join(" → "),
        ["rate", "at least", "at most"],
    );
    Block::new(title, "source", &columns, lines.collect())
}

fn sentences(forecast: &Forecast, prediction: &Prediction, burden: &Burden) -> Vec<String> {
    let subject = subject(forecast);
    if burden.is_none() {
        let rest = match prediction.check {
            Some(_) => "Only a measurement can tell what turning them on would cost.",
            None => "There is nothing to measure.",
        };
        return vec![
            format!("No mitigation runs here, so {subject} pays nothing for them."),
            rest.to_owned(),
        ];
    }
    let [low, high] = prediction.interval.unwrap_or_default();
    // A bound is rounded outwards.
    let (least, most) = ((low * 1e3).floor() / 1e3, (high * 1e3).ceil() / 1e3);
    let size = match (least > 0.0, most < 1.0) {
        (true, true) => format!("add between {} and {} to", rough(least), rough(most)),
        (false, true) => format!("add at most {} to", rough(most)),
        (true, false) => format!("add at least {} to, and may be most of,", rough(least)),
        (false, false) => "may take anything from none to most of".to_owned(),
    };
    let mark = match prediction.warnings.contains(&Code::Emulated) {
        true => " (emulated)",
        false => "",
    };
    let outside = list(burden.unbounded.iter().map(|one| one.about), 9);
    let verdict = match prediction.worth_measuring {
        Some(true) if low >= WORTH_MEASURING => {
            "That matters, and a measurement is worth the reboots."
        }
        Some(true) if high >= WORTH_MEASURING => {
            "That may matter, so a measurement is worth the reboots."
        }
        Some(true) => "That part is small, but a measurement is worth the reboots.",
        _ if outside.is_empty() => {
            "That cannot matter here, so a measurement is not worth the reboots."
        }
        _ => "A measurement is not worth the reboots, unless the program leans on what follows.",
    };
    let lead = format!("Mitigations{mark} {size} the CPU time of {subject}.");
    let on_top = format!("What slows the program's own code comes on top: {outside}.");
    let on_top = (!outside.is_empty()).then_some(on_top);
    Vec::from_iter([lead, verdict.to_owned()].into_iter().chain(on_top))
}

fn limit(forecast: &Forecast, prediction: &Prediction) -> Option<String> {
    forecast.limit.map(|limit| {
        let side = match prediction.over_limit {
            Some(true) => "over",
            _ => "within",
        };
        format!(
            "As it runs now, it is {side} the limit of {}.",
            rough(limit)
        )
    })
}
