//! A forecast as tables and sentences.

use std::time::Duration;

use crate::answer::predict::{EACH_SIDE, Forecast, PLACEHOLDER, Part, Prediction, Source};
use crate::host::HostState;
use crate::prose::printable;
use crate::quantity::about;
use crate::record::{Code, Unit};
use crate::report::figures::{cell, change, interval, rough, values};
use crate::report::{Block, Line, View, coded};

const UNCLEAR: &str = "unclear";
const REBOOT: &str = "--allow-reboot";

pub fn view(forecast: &Forecast, host: &HostState) -> View {
    let predictions = || forecast.predictions.iter();
    View {
        title: None,
        date: None,
        hosts: vec![host.headline()],
        blocks: predictions().map(block).collect(),
        notes: vec![watched(forecast)],
        warnings: forecast.warnings.iter().map(coded).collect(),
        conclusion: predictions()
            .flat_map(|it| sentences(forecast, it))
            .collect(),
    }
}

pub(super) fn watched(forecast: &Forecast) -> String {
    let [resident] = values([forecast.resident], &Unit::Bytes);
    format!(
        "Watched {} for {}: {} of a CPU, {resident} resident.",
        subject(forecast),
        about(Duration::try_from_secs_f64(forecast.seconds).unwrap_or_default()),
        rough(forecast.cpus_used),
    )
}

/// To follow the view. Each command is one line however long, so that it can be copied; the
/// indent makes it code in Markdown.
pub fn checks(forecast: &Forecast) -> String {
    let checks = forecast.predictions.iter().flat_map(|it| &it.check);
    let commands: String = checks
        .map(|line| format!("    {}\n", printable(line)))
        .collect();
    if commands.is_empty() {
        return commands;
    }
    let how = [
        (PLACEHOLDER, ", with a command that does this work and ends"),
        (
            EACH_SIDE,
            ", on each side of the change, for `spectax compare`",
        ),
    ];
    let how = how.iter().filter(|(word, _)| commands.contains(word));
    let how: String = how.map(|(_, clause)| *clause).collect();
    let is_bounds = |it: &Prediction| it.worth_measuring.is_some();
    let spared = match forecast.predictions.iter().any(is_bounds) && commands.contains(REBOOT) {
        true => format!(
            "\nThat reboots this machine. With --vm in place of {REBOOT}, it boots guests.\n"
        ),
        false => String::new(),
    };
    format!("\nTo measure it{how}:\n\n{commands}{spared}")
}

pub(super) fn subject(forecast: &Forecast) -> &str {
    forecast.program.as_deref().unwrap_or("the system")
}

fn block(prediction: &Prediction) -> Block {
    let line = |label: &str, cells: [String; 4]| Line {
        label: label.to_owned(),
        cells: cells.into(),
        ..Line::default()
    };
    // Otherwise a range is the noise of the unit costs.
    let has_range = prediction.change.is_some() || prediction.warnings.contains(&Code::Estimated);
    let range = |ends: Option<[f64; 2]>| cell(ends.filter(|_| has_range), interval);
    let part = |part: &Part| {
        let figure = |value: Option<f64>, unit| cell(value, |v| values([v], &unit).concat());
        let share = match (part.rate, part.cost) {
            (None, _) => String::new(),
            (_, None) => UNCLEAR.to_owned(),
            _ => cell(part.change, change),
        };
        let cost = figure(part.cost, Unit::Seconds).replace('-', "−");
        let rate = figure(part.rate, Unit::PerSecond);
        line(
            label(part.source),
            [rate, cost, share, range(part.interval)],
        )
    };
    let total = [
        String::new(),
        String::new(),
        match has_range {
            true => cell(prediction.change, change),
            false => UNCLEAR.to_owned(),
        },
        range(prediction.interval),
    ];
    let lines = prediction
        .parts
        .iter()
        .filter(|part| part.rate.is_some() || has_range)
        .map(part)
        .chain([line("in all", total)]);
    let columns = ["rate", "added to each", "CPU time", "range"];
    let title = prediction.names.join(" → ");
    Block::new(title, "source", &columns, lines.collect())
}

pub(super) fn label(source: Source) -> &'static str {
    match source {
        Source::Syscalls => "system calls",
        Source::ContextSwitches => "context switches",
        Source::PageFaults => "page faults",
        Source::Interrupts => "interrupts",
        Source::ColdCaches => "cold caches, at most",
        Source::WorkingSet => "TLB refills, at most",
        Source::Batching => "batching when slowed",
        Source::KernelTime => "kernel time",
    }
}

fn sentences(forecast: &Forecast, prediction: &Prediction) -> Vec<String> {
    let marks = Code::ARTIFICIAL
        .iter()
        .filter(|code| prediction.warnings.contains(code));
    let marks: String = marks.map(|code| format!(" ({})", code.name())).collect();
    let (name, subject, cpu) = (&prediction.names[1], subject(forecast), &prediction.cpu);
    let bound = match prediction.lower_bound {
        true => ", as a lower bound",
        false => "",
    };
    let cost = match (prediction.change, prediction.interval) {
        (Some(by), ends) => change(by) + &cell(ends, |ends| format!(" ({})", interval(ends))),
        (None, Some(ends)) if prediction.warnings.contains(&Code::Estimated) => interval(ends),
        _ => {
            return vec![
                format!(
                    "The unit costs cannot tell what {name}{marks} does to the CPU time of {subject}."
                ),
                "Measure them again, with more rounds.".to_owned(),
            ];
        }
    };
    let does = match prediction.already_paid {
        true => "is in force already, and changed",
        false => "would change",
    };
    let mut sentences = vec![format!(
        "{name}{marks} {does} the CPU time of {subject} by {cost}{bound}."
    )];
    sentences.extend(use_of_cpu(forecast, prediction));
    let Some(limit) = forecast.limit else {
        return sentences;
    };
    let verdict = match prediction.over_limit {
        Some(true) if cpu.before > limit => "It is over the limit of {} either way.",
        Some(true) => "That is over the limit of {}.",
        Some(false) => "That stays within the limit of {}.",
        None => match cpu.interval {
            None => "Costs that were measured once cannot tell whether that is within {}.",
            Some([_, high]) if high > limit => "That may go over the limit of {}.",
            Some(_) => "That is within the limit of {}, but the true cost may be higher.",
        },
    };
    sentences.push(verdict.replace("{}", &rough(limit)));
    sentences
}

/// From a share of a CPU without the change to one with it.
fn use_of_cpu(forecast: &Forecast, prediction: &Prediction) -> Vec<String> {
    let cpu = &prediction.cpu;
    let whole = forecast.program.as_ref().map_or("all CPUs", |_| "a CPU");
    let before = rough(cpu.before);
    let range = |[low, high]: [f64; 2]| format!("{} … {}", rough(low), rough(high));
    let becomes = |after| format!("For the same work, {before} of {whole} becomes {after}.");
    let Some(after) = cpu.after else {
        return Vec::from_iter(cpu.interval.map(|ends| becomes(range(ends))));
    };
    if prediction.already_paid {
        return vec![format!(
            "Without it, {} of {whole} would be {before}.",
            rough(after)
        )];
    }
    let ends = cell(cpu.interval, |ends| format!(" ({})", range(ends)));
    let mut sentences = vec![becomes(rough(after) + &ends)];
    // More than one CPU may be at hand for a process that uses more than one already.
    if after > 1.0 && cpu.before < 1.05 {
        let lost = rough(1.0 - cpu.before.max(1.0) / after);
        sentences.push(format!(
            "With no more than {whole}, it would do {lost} less work."
        ));
    }
    sentences
}
