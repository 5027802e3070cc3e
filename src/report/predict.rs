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

pub fn view(forecast: &Forecast, host: &HostState) -> View {
    let [resident] = values([forecast.resident], &Unit::Bytes);
    let watched = format!(
        "Watched {} for {}: {} of a CPU, {resident} resident.",
        subject(forecast),
        about(Duration::try_from_secs_f64(forecast.seconds).unwrap_or_default()),
        rough(forecast.cpus_used),
    );
    let predictions = || forecast.predictions.iter();
    let sentences: Vec<String> = predictions().map(|p| sentences(forecast, p)).collect();
    View {
        title: None,
        date: None,
        hosts: vec![host.headline()],
        blocks: predictions().map(block).collect(),
        notes: vec![watched],
        warnings: forecast.warnings.iter().map(coded).collect(),
        conclusion: sentences.join(" "),
    }
}

/// To follow the view. Each command is one line however long, so that it can be copied; the
/// indent makes it code in Markdown.
pub fn checks(forecast: &Forecast) -> String {
    let line = |prediction: &Prediction| format!("    {}\n", printable(&prediction.check));
    let commands: String = forecast.predictions.iter().map(line).collect();
    let how = [
        (PLACEHOLDER, ", with a command that does this work and ends"),
        (
            EACH_SIDE,
            ", on each side of the change, for `spectax compare`",
        ),
    ];
    let how = how.iter().filter(|(word, _)| commands.contains(word));
    let how: String = how.map(|(_, clause)| *clause).collect();
    format!("\nTo measure it{how}:\n\n{commands}")
}

fn subject(forecast: &Forecast) -> &str {
    forecast.program.as_deref().unwrap_or("the system")
}

fn block(prediction: &Prediction) -> Block {
    let line = |label: &str, cells: [String; 4]| Line {
        label: label.to_owned(),
        cells: cells.into(),
        ..Line::default()
    };
    // Without a figure, a range is the noise of the unit costs.
    let range = |ends: Option<[f64; 2]>| cell(prediction.change.and(ends), interval);
    let part = |part: &Part| {
        let figure = |value: Option<f64>, unit| cell(value, |v| values([v], &unit).concat());
        let share = match (part.rate, part.cost) {
            (None, _) => String::new(),
            (_, None) => UNCLEAR.to_owned(),
            _ => change(part.change),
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
        prediction.change.map_or(UNCLEAR.to_owned(), change),
        range(prediction.interval),
    ];
    let lines = prediction
        .parts
        .iter()
        .filter(|part| part.rate.is_some() || prediction.change.is_some())
        .map(part)
        .chain([line("in all", total)]);
    let columns = ["rate", "added to each", "CPU time", "range"];
    let title = prediction.names.join(" → ");
    Block::new(title, "source", &columns, lines.collect())
}

fn label(source: Source) -> &'static str {
    match source {
        Source::Syscalls => "system calls",
        Source::ContextSwitches => "context switches",
        Source::PageFaults => "page faults",
        Source::Interrupts => "interrupts",
        Source::ColdCaches => "cold caches, at most",
        Source::WorkingSet => "TLB refills, at most",
        Source::Batching => "batching when slowed",
    }
}

fn sentences(forecast: &Forecast, prediction: &Prediction) -> String {
    let marks = Code::ARTIFICIAL
        .iter()
        .filter(|code| prediction.warnings.contains(code));
    let marks: String = marks.map(|code| format!(" ({})", code.name())).collect();
    let (name, subject, cpu) = (&prediction.names[1], subject(forecast), &prediction.cpu);
    let (Some(by), Some(cpu_after)) = (prediction.change, cpu.after) else {
        return format!(
            "The unit costs cannot tell what {name}{marks} does to the CPU time of {subject}. \
             Measure them again, with more rounds."
        );
    };
    let bound = if prediction.lower_bound {
        ", as a lower bound"
    } else {
        ""
    };
    let range = cell(prediction.interval, |ends| format!(" ({})", interval(ends)));
    let cost = change(by) + &range + bound;
    let whole = forecast.program.as_ref().map_or("all CPUs", |_| "a CPU");
    let (before, after) = (rough(cpu.before), rough(cpu_after));
    let range = |[low, high]: [f64; 2]| format!(" ({} … {})", rough(low), rough(high));
    let range = cell(cpu.interval, range);
    let mut effect = if prediction.already_paid {
        format!(
            "{name}{marks} is in force already, and changed the CPU time of {subject} by {cost}. Without it, {after} of {whole} would be {before}."
        )
    } else {
        format!(
            "{name}{marks} would change the CPU time of {subject} by {cost}. For the same work, {before} of {whole} becomes {after}{range}."
        )
    };
    // More than one CPU may be at hand for a process that uses more than one already.
    if cpu_after > 1.0 && cpu.before < 1.05 && !prediction.already_paid {
        let lost = rough(1.0 - cpu.before.max(1.0) / cpu_after);
        effect += &format!(" With no more than {whole}, it would do {lost} less work.");
    }
    let Some(limit) = forecast.limit else {
        return effect;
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
    format!("{effect} {}", verdict.replace("{}", &rough(limit)))
}
