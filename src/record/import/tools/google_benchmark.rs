//! Google Benchmark's JSON, or its table where there is none. Each benchmark is a workload.

use crate::error::Result;
use crate::record::import::json;
use crate::record::import::number;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use serde::Deserialize;
use std::collections::HashSet;

const AGGREGATES: [&str; 6] = ["_mean", "_median", "_stddev", "_cv", "_BigO", "_RMS"];
const UNITS: [&str; 4] = ["ns", "us", "ms", "s"];

#[derive(Deserialize)]
struct Benchmarks {
    benchmarks: Vec<BenchmarkEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BenchmarkEntry {
    name: String,
    run_type: String,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: String,
    bytes_per_second: Option<f64>,
    error_message: Option<String>,
    skipped: bool,
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // It writes numbers that JSON does not have.
    let valid = text
        .replace("\": NaN", "\": null")
        .replace("\": Infinity", "\": null");
    let documents = json::documents::<Benchmarks>(&valid, "Google Benchmark", ["context", "date"])?;
    if documents.is_empty() {
        return tables(text)
            .into_iter()
            .try_for_each(|(start, entries)| add(start, &entries, runs));
    }
    documents
        .into_iter()
        .try_for_each(|(start, all)| add(start, &all.benchmarks, runs))
}

/// `BM_Read/64  275 ns  264 ns  260109`
fn tables(text: &str) -> Vec<(TextLine<'_>, Vec<BenchmarkEntry>)> {
    let mut tables: Vec<(TextLine, Vec<BenchmarkEntry>)> = Vec::new();
    for line in lines(text) {
        let words = Vec::from_iter(line.text.split_whitespace());
        let is_times = |five: &[&str]| {
            UNITS.contains(&five[1]) && five[1] == five[3] && five[4].parse::<u64>().is_ok()
        };
        if words.starts_with(&["Benchmark", "Time", "CPU", "Iterations"]) {
            tables.push((line, Vec::new()));
        } else if let Some((_, entries)) = tables.last_mut() {
            if let Some((name, message)) = line.text.split_once(" ERROR OCCURRED: ") {
                let error_message = Some(message.trim_matches('\'').to_owned());
                entries.push(BenchmarkEntry {
                    name: name.trim().to_owned(),
                    error_message,
                    ..BenchmarkEntry::default()
                });
            } else if let Some(at) = words.windows(5).position(is_times).filter(|at| *at > 0) {
                entries.push(BenchmarkEntry {
                    name: words[..at].join(" "),
                    real_time: number::printed(words[at]),
                    cpu_time: number::printed(words[at + 2]),
                    time_unit: words[at + 1].to_owned(),
                    ..BenchmarkEntry::default()
                });
            }
        }
    }
    tables
}

fn add(start: TextLine, entries: &[BenchmarkEntry], runs: &mut Runs) -> Result<()> {
    let mut seen = HashSet::new();
    runs.begin_invocation();
    for entry in entries.iter().filter(|entry| !entry.skipped) {
        let is_aggregate = match entry.run_type.as_str() {
            "" => AGGREGATES.iter().any(|end| entry.name.ends_with(end)),
            kind => kind == "aggregate",
        };
        // A mean stands in where the repetitions themselves were not reported.
        let name = match entry.name.strip_suffix("_mean") {
            _ if !is_aggregate => entry.name.as_str(),
            Some(name) if !seen.contains(name) => name,
            _ => continue,
        };
        seen.insert(entry.name.as_str());
        runs.start(name, start);
        if let Some(message) = &entry.error_message {
            runs.failure(start.part(message));
            continue;
        }
        let scale = start.part(&entry.time_unit).unit_of_time()?;
        let seconds = |time: Option<f64>| time.map(|time| number::scale(time, scale));
        runs.primary("time", "s", seconds(entry.real_time));
        runs.secondary("cpu", "s", seconds(entry.cpu_time));
        runs.secondary("throughput", "B/s", entry.bytes_per_second);
    }
    runs.end_invocation();
    Ok(())
}
