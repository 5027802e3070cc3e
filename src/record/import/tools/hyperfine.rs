//! hyperfine: its JSON export, which has every run, its summary, and its CSV and Markdown exports.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::spread::Spread;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::{json, label, number};

const TOOL: &str = "hyperfine";

#[derive(Deserialize)]
struct Export {
    results: Vec<Benchmark>,
}

#[derive(Default, Deserialize)]
struct Benchmark {
    command: String,
    mean: f64,
    user: Option<f64>,
    system: Option<f64>,
    #[serde(default)]
    times: Vec<f64>,
    /// Null for a run that a signal ended. Old versions have none.
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
    #[serde(skip)]
    spread: Option<Spread>,
}

/// The commands of one call of hyperfine, and its first line.
type Call<'a> = (TextLine<'a>, Vec<Benchmark>);

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // A paste may show the same runs in several forms. The fullest counts.
    let exports = json::documents::<Export>(text, TOOL, ["results", "command"])?;
    let mut calls = Vec::from_iter(
        exports
            .into_iter()
            .map(|(start, export)| (start, export.results)),
    );
    if calls.is_empty() {
        calls = summaries(text, runs)?;
    }
    if calls.is_empty() {
        calls = tables(text)?;
    }
    calls.into_iter().try_for_each(|call| add(call, runs))
}

fn summaries<'a>(text: &'a str, runs: &mut Runs) -> Result<Vec<Call<'a>>> {
    let mut calls: Vec<Call> = Vec::new();
    let (mut title, mut deviation) = (None, None);
    for line in lines(text) {
        let rest = line.text.split_once("):").map(|(_, rest)| line.part(rest));
        let last = calls
            .last_mut()
            .and_then(|(_, commands)| commands.last_mut());
        let heading = line
            .text
            .split_once("Benchmark ")
            .and_then(|(_, rest)| rest.split_once(": "));
        if let Some((Ok(number), command)) = heading
            .map(|(number, command)| (number.trim_start_matches('#').parse::<u32>(), command))
        {
            title = Some((number, command));
        } else if let Some(times) = rest
            .filter(|_| line.text.starts_with("Time (mean ") || line.text.starts_with("Time (abs "))
        {
            if times.word(2).text.is_empty() {
                return Err(line.cut_off(TOOL, "whole line of times"));
            }
            let (number, command) = title.take().unwrap_or((1, ""));
            let cpu = |label| seconds(times.between(label, "]")?, 0).ok();
            let mean = seconds(times, 0)?;
            let step = number::step(times.word(0).text) * times.word(1).unit_of_time()?;
            deviation = seconds(times, 3).ok().map(|deviation| (deviation, step));
            if number == 1 || calls.is_empty() {
                calls.push((line, Vec::new()));
            }
            let command = Benchmark {
                command: command.to_owned(),
                mean,
                user: cpu("User:"),
                system: cpu("System:"),
                ..Benchmark::default()
            };
            if let Some((_, commands)) = calls.last_mut() {
                commands.push(command);
            }
        } else if line.text.starts_with("Error: Command terminated") && title.take().is_some() {
            runs.start(TOOL, line);
            runs.failure(line);
        } else if let Some(last) = last {
            if line
                .text
                .starts_with("Warning: Ignoring non-zero exit code")
            {
                last.exit_codes.push(None);
            }
            if let Some(range) = rest.filter(|range| {
                line.text.starts_with("Range (min ") && range.word(6).text == "runs"
            }) && let Some((deviation, step)) = deviation.take()
            {
                let (runs, range) = (
                    range.word(5).count()? as usize,
                    Some([seconds(range, 0)?, seconds(range, 3)?]),
                );
                last.spread = Some(Spread {
                    runs,
                    mean: last.mean,
                    deviation,
                    range,
                    step,
                });
            }
        }
    }
    Ok(calls)
}

/// The number at `word`, with the unit that follows it.
fn seconds(line: TextLine, word: usize) -> Result<f64> {
    let time = line
        .word(word)
        .scaled(line.word(word + 1).unit_of_time()?)?;
    time.ok_or_else(|| line.expected("a time"))
}

fn tables(text: &str) -> Result<Vec<Call<'_>>> {
    let mut calls: Vec<Call> = Vec::new();
    // The open table's separator, width and unit.
    let mut form = None;
    for line in lines(text) {
        let start = line.text.trim_start_matches(['|', ' ', '"']);
        let is_header = start
            .get(..7)
            .is_some_and(|word| word.eq_ignore_ascii_case("command"));
        if let Some(separator) = line
            .text
            .bytes()
            .find(|c| b"|,;\t".contains(c))
            .filter(|_| is_header)
        {
            let names = cells(line, separator);
            form = match &Vec::from_iter(names.iter().map(|name| name.to_lowercase())).join(" ") {
                csv if csv.starts_with("command mean stddev median user system") => {
                    Some((separator, names.len(), None))
                }
                markdown
                    if markdown.starts_with("command mean [") && markdown.contains("] min [") =>
                {
                    Some((
                        separator,
                        names.len(),
                        Some(line.between("[", "]").unwrap_or(line).unit_of_time()?),
                    ))
                }
                _ => None,
            };
            calls.extend(form.map(|_| (line, Vec::new())));
        } else if let Some(((separator, width, unit), (_, commands))) = form.zip(calls.last_mut()) {
            let cells = cells(line, separator);
            let cell = |index: usize| line.part(cells.get(index).map_or("", String::as_str));
            // A spreadsheet's own last row. `sum` is also a program.
            let is_total = !commands.is_empty() && label::among("total average mean", cell(0).text);
            if is_total || !line.text.contains(char::is_alphanumeric) {
                continue;
            } else if !cell(1).starts_with_digit() && !cell(3).starts_with_digit() {
                form = None;
                continue;
            } else if cells.len() != width {
                return Err(line.expected("a cell under each of hyperfine's headings"));
            }
            let cpu = |index| unit.map_or_else(|| cell(index).value(), |_| Ok(None));
            commands.push(Benchmark {
                command: cells[0].trim_matches('`').replace('\0', "|"),
                mean: cell(1)
                    .word(0)
                    .scaled(unit.unwrap_or(1.0))?
                    .ok_or_else(|| cell(1).expected("a time"))?,
                user: cpu(4)?,
                system: cpu(5)?,
                ..Benchmark::default()
            });
        }
    }
    Ok(calls)
}

/// A command's own `|` is escaped in Markdown, and comes back as NUL.
fn cells(line: TextLine, separator: u8) -> Vec<String> {
    let mut cells = line
        .part(line.text.replace("\\|", "\0").trim_matches('|'))
        .fields(separator);
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

fn add((start, commands): Call, runs: &mut Runs) -> Result<()> {
    let mut seen: HashMap<String, usize> = HashMap::new();
    runs.begin_invocation();
    for command in commands {
        runs.start(TOOL, start);
        // A command given twice is being compared with itself.
        let count = seen.entry(command.command.clone()).or_default();
        *count += 1;
        match count {
            _ if command.command.is_empty() => {}
            1 => runs.level("command", &command.command),
            _ => runs.level("command", &format!("{} ({count})", command.command)),
        }
        let failed = |code: &Option<i32>| *code != Some(0);
        for (index, time) in command.times.iter().enumerate() {
            if !(0.0..=number::LARGEST).contains(time) {
                return Err(start.damaged(format_args!("{time:e} is no time")));
            }
            runs.failed(
                f64::from(command.exit_codes.get(index).is_some_and(failed)),
                1.0,
            );
            runs.primary("real", "s", Some(*time));
        }
        runs.failed(f64::from(command.exit_codes.iter().any(failed)), 1.0);
        if let Some(spread) = &command.spread {
            runs.spread("real", spread);
        } else if command.times.is_empty() {
            runs.note("This output of hyperfine has no count of runs, so its mean counts as one run. --export-json keeps every run.");
            runs.primary("real", "s", Some(command.mean));
        }
        runs.secondary("user", "s", command.user);
        runs.secondary("sys", "s", command.system);
    }
    runs.end_invocation();
    Ok(())
}
