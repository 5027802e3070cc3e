//! hyperfine's JSON export, which has every run, and its summary, which has only the mean.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::Result;
use crate::record::import::number;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Places, TextLine, lines};

const TOOL: &str = "hyperfine";

#[derive(Deserialize)]
struct Export {
    results: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    command: String,
    mean: f64,
    #[serde(default)]
    times: Vec<f64>,
    /// Null for a run that a signal ended. Old versions have none.
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut places = Places::new(text);
    let mut end = 0;
    for (key, _) in text.match_indices("\"results\"") {
        let Some(before) = text[..key]
            .trim_end()
            .strip_suffix('{')
            .filter(|_| key > end)
        else {
            continue;
        };
        let json = &text[before.len()..];
        if !json.split('"').take(4).any(|key| key == "command") {
            continue;
        }
        let start = places.line(before.len());
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<Export>();
        let export = values.next().transpose().map_err(|cause| {
            let message = cause.to_string();
            let message = message.split(" at line ").next().unwrap_or_default();
            start
                .below(cause.line())
                .damaged(format_args!("cannot read hyperfine's JSON: {message}"))
        })?;
        end = before.len() + values.byte_offset();
        add(
            export.into_iter().flat_map(|export| export.results),
            start,
            runs,
        )?;
    }
    if end == 0 {
        summaries(text, runs)
    } else {
        Ok(())
    }
}

fn summaries(text: &str, runs: &mut Runs) -> Result<()> {
    let mut commands: Vec<(TextLine, Benchmark)> = Vec::new();
    let mut title = None;
    for line in lines(text) {
        let time = line
            .after("Time (mean ± σ):")
            .or(line.after("Time (abs ≡):"));
        if let Some((number, command)) = line
            .after("Benchmark ")
            .and_then(|rest| rest.text.split_once(": "))
        {
            title = Some((number.trim_start_matches('#') == "1", command));
        } else if let Some((time, (is_first, command))) = time.zip(title) {
            if time.word(2).text.is_empty() {
                return Err(line.cut_off(TOOL, "whole line of times"));
            }
            if is_first {
                flush(&mut commands, runs)?;
            }
            let mean = time
                .part(&format!("{}{}", time.word(0).text, time.word(1).text))
                .seconds()?;
            let command = Benchmark {
                command: command.to_owned(),
                mean: mean.ok_or_else(|| time.expected("a time"))?,
                times: Vec::new(),
                exit_codes: Vec::new(),
            };
            commands.push((line, command));
        } else if let Some((_, command)) = commands.last_mut()
            && line
                .text
                .starts_with("Warning: Ignoring non-zero exit code")
        {
            command.exit_codes.push(None);
        }
    }
    flush(&mut commands, runs)
}

fn flush(commands: &mut Vec<(TextLine, Benchmark)>, runs: &mut Runs) -> Result<()> {
    match commands.first() {
        Some(&(start, _)) => add(commands.drain(..).map(|(_, command)| command), start, runs),
        None => Ok(()),
    }
}

fn add(commands: impl Iterator<Item = Benchmark>, start: TextLine, runs: &mut Runs) -> Result<()> {
    let mut seen: HashMap<String, usize> = HashMap::new();
    runs.begin_invocation();
    for mut command in commands {
        runs.start(TOOL, start);
        // A command given twice is being compared with itself.
        let count = seen.entry(command.command.clone()).or_default();
        *count += 1;
        match count {
            1 => runs.level("command", &command.command),
            _ => runs.level("command", &format!("{} ({count})", command.command)),
        }
        if command.times.is_empty() {
            runs.note("hyperfine's summary has only the mean, which counts as one run. --export-json keeps every run.");
            command.times.push(command.mean);
        }
        for (index, time) in command.times.into_iter().enumerate() {
            if !(0.0..=number::LARGEST).contains(&time) {
                return Err(start.damaged(format_args!("{time:e} is no time")));
            }
            let failed = command
                .exit_codes
                .get(index)
                .is_some_and(|code| *code != Some(0));
            runs.failed(f64::from(failed), 1.0);
            runs.primary("real", "s", Some(time));
        }
    }
    runs.end_invocation();
    Ok(())
}
