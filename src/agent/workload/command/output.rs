//! Metrics from what a command prints.

use std::collections::HashSet;

use regex_lite::Regex;

use crate::agent::workload::{Custom, Outcome, Pattern};
use crate::error::{Context, Error, Result};
use crate::record::Row;
use crate::record::import;
use crate::suggest;

pub enum OutputReader {
    /// An importer, and the workload's name.
    Tool(String, String),
    Patterns(Vec<(Row, f64, Regex)>),
}

impl OutputReader {
    /// None if the command is to be timed.
    pub fn new(workload: &str, custom: &Custom) -> Result<Option<Self>> {
        let mut names = HashSet::new();
        if let Some(again) = custom.metrics.iter().find(|m| !names.insert(&m.name)) {
            let message = format!("two metrics are named `{}`", again.name);
            return Err(Error::usage(message).hint("give each its own name"));
        }
        match (&custom.read, custom.metrics.as_slice()) {
            (None, []) => Ok(None),
            (Some(tool), []) => Self::tool(tool, workload).map(Some),
            (None, patterns) => {
                let compiled = patterns.iter().map(|pattern| compile(workload, pattern));
                Ok(Some(Self::Patterns(compiled.collect::<Result<_>>()?)))
            }
            (Some(_), _) => {
                Err(Error::usage("`read` and `metrics` are both given").hint("keep one of them"))
            }
        }
    }

    pub fn tool(tool: &str, workload: &str) -> Result<Self> {
        if !import::tools().any(|known| known == tool) {
            return Err(suggest::unknown("importer", tool, import::tools()));
        }
        Ok(Self::Tool(tool.to_owned(), workload.to_owned()))
    }

    /// The values, failures and warnings in one run's output.
    pub fn read(&self, output: &str) -> Result<Outcome> {
        match self {
            // The user's input was fine: it is the run that went wrong.
            Self::Tool(tool, workload) => imported(tool, workload, output).map_err(|error| {
                Error::failed(format!("cannot read the output as {tool}'s: {error}"))
            }),
            Self::Patterns(patterns) => {
                let output = anstream::adapter::strip_str(output).to_string();
                let value = |(row, scale, regex): &(Row, f64, Regex)| {
                    Ok((row.clone(), scale * matched(&row.metric, regex, &output)?))
                };
                let values: Result<Vec<_>> = patterns.iter().map(value).collect();
                values.map(Outcome::of)
            }
        }
    }
}

fn imported(tool: &str, workload: &str, output: &str) -> Result<Outcome> {
    let data = import::read_as(tool, output)?;
    let first = data.rows.first().map(|first| &first.workload);
    let one_test = data.rows.iter().all(|row| Some(&row.workload) == first);
    let mut outcome = Outcome {
        warnings: data.warnings,
        ..Outcome::default()
    };
    for sample in data.samples {
        let Some(row) = data.rows.get_index(sample.row as usize) else {
            continue;
        };
        let mut row = row.clone();
        if !one_test {
            row.metric = format!("{} {}", row.workload, row.metric);
        }
        row.workload = workload.to_owned();
        outcome.values.push((row, sample.value));
        outcome.failed = outcome.failed.max(sample.failed);
    }
    Ok(outcome)
}

fn compile(workload: &str, pattern: &Pattern) -> Result<(Row, f64, Regex)> {
    let name = &pattern.name;
    let regex = Regex::new(&format!("(?m){}", pattern.pattern))
        .bad_input(format_args!("use the pattern of metric {name}"))?;
    if regex.captures_len() < 2 {
        let error = Error::usage(format!("the pattern of metric {name} has no group"));
        return Err(error.hint(r"put the number in brackets, like `took ([\d.]+) ms`"));
    }
    let unit = import::base_unit(pattern.unit.as_deref().unwrap_or("count"));
    let row = Row::new(workload, &pattern.name, &unit.name).primary();
    let better = pattern.better.or(unit.better_for(name)).ok_or_else(|| {
        let message = format!("the unit of metric {name} does not say which way is better");
        Error::usage(message).hint("give it a unit such as ms or 1/s, or say `higher` or `lower`")
    })?;
    Ok((Row { better, ..row }, unit.scale, regex))
}

/// The last match counts: progress lines come before a summary.
fn matched(metric: &str, regex: &Regex, output: &str) -> Result<f64> {
    let fault = |what: &str| Error::failed(format!("the pattern of metric {metric} {what}"));
    let last = regex.captures_iter(output).last();
    let Some((text, groups)) = last.and_then(|groups| Some((groups.get(1)?, groups))) else {
        return Err(fault("matches nothing in the output"));
    };
    let before = &output.as_bytes()[..text.start()];
    let after = &output.as_bytes()[text.end()..];
    let found = text.as_str();
    let cut_before = matches!(before, [.., b'0'..=b'9', b'.' | b','] | [.., b'0'..=b'9']);
    let cut_after = matches!(
        after,
        [b'.' | b',', b'0'..=b'9', ..]
            | [b'0'..=b'9', ..]
            | [b'e' | b'E', b'-' | b'+', b'0'..=b'9', ..]
    );
    // In `1,2,3` the pattern itself has a comma beside its group, and so knows of it.
    let whole = groups.get(0);
    let loose = |end| whole.is_some_and(|whole| whole.start() == end || whole.end() == end);
    if (cut_before && loose(text.start())) || (cut_after && loose(text.end())) {
        return Err(fault(&format!("matched `{found}`, which is only a part of a number"))
            .hint("make the group take the whole number, and have the program print it without separators (LC_ALL=C)"));
    }
    let value = found
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|value| value.is_finite());
    value.ok_or_else(|| fault(&format!("matched `{found}`, which is not a number")))
}
