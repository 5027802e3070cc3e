//! fio's text and JSON. The clones of a job ran together, so they add up.

use crate::error::Result;
use crate::record::import::json;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::{GIB, KIB, MIB};
use crate::record::import::work;
use indexmap::IndexMap;
use serde_json::Value;

const TOOL: &str = "fio";
const DIRECTIONS: [&str; 3] = ["read", "write", "trim"];
/// With their defaults. The text shows the first four.
const SETTINGS: [(&str, &str, &str); 7] = [
    ("rw", "--rw --readwrite", "read"),
    ("bs", "--bs --blocksize", "4096"),
    ("ioengine", "--ioengine", "psync"),
    ("iodepth", "--iodepth", "1"),
    ("direct", "--direct", "0"),
    ("rwmixread", "--rwmixread", "50"),
    ("fsync", "--fsync", "0"),
];
const COUNTS: &[(&str, f64)] = &[("k", 1e3), ("M", 1e6), ("", 1.0)];
const DECIMAL: &[(&str, f64)] = &[("kB/s", 1e3), ("MB/s", 1e6), ("GB/s", 1e9), ("B/s", 1.0)];
const BINARY: &[(&str, f64)] = &[("k", KIB), ("m", MIB), ("g", GIB), ("", 1.0)];

#[derive(Default)]
struct FioJob<'a> {
    start: Option<TextLine<'a>>,
    settings: Vec<(&'static str, String)>,
    clones: f64,
    /// How many blocks of the text report on it.
    blocks: usize,
    error: Option<String>,
    /// By direction, each clone's operations and bytes a second, and its latency.
    parts: [Vec<[Option<f64>; 3]>; 3],
}

/// The jobs of one call of fio, by name.
type FioJobs<'a> = IndexMap<&'a str, FioJob<'a>>;

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let documents = json::documents::<Value>(text, TOOL, ["fio version", "timestamp"])?;
    if documents.is_empty() {
        return from_text(text, runs);
    }
    documents
        .iter()
        .try_for_each(|(start, document)| add(&mut from_json(*start, document), None, runs))
}

fn from_json<'a>(start: TextLine<'a>, document: &'a Value) -> FioJobs<'a> {
    let mut jobs = FioJobs::new();
    for entry in document["jobs"].as_array().into_iter().flatten() {
        let job = jobs
            .entry(entry["jobname"].as_str().unwrap_or_default())
            .or_default();
        let option = |name: &str| {
            entry["job options"][name]
                .as_str()
                .or(document["global options"][name].as_str())
        };
        let setting = |(name, flags, default): (_, &str, _)| {
            (
                name,
                flags
                    .split(' ')
                    .find_map(|flag| option(&flag[2..]))
                    .unwrap_or(default)
                    .to_owned(),
            )
        };
        (job.start, job.settings) = (Some(start), SETTINGS.map(setting).to_vec());
        job.clones = option("numjobs")
            .and_then(|count| count.parse().ok())
            .unwrap_or(job.clones + 1.0);
        if let Some(error) = entry["error"].as_u64().filter(|error| *error != 0) {
            job.error = Some(format!("error {error}"));
        }
        for (parts, direction) in job.parts.iter_mut().zip(DIRECTIONS) {
            let figures = &entry[direction];
            let bytes = figures["bw_bytes"]
                .as_f64()
                .or(figures["bw"].as_f64().map(|kibibytes| kibibytes * KIB));
            let latency = figures["lat_ns"]["mean"]
                .as_f64()
                .map(|nanoseconds| nanoseconds / 1e9);
            // A direction that was not used is all zeros.
            parts.extend(
                Some([figures["iops"].as_f64(), bytes, latency]).filter(|_| bytes > Some(0.0)),
            );
        }
    }
    jobs
}

fn from_text<'a>(text: &'a str, runs: &mut Runs) -> Result<()> {
    let mut jobs = FioJobs::<'a>::new();
    let (mut name, mut direction) = ("", 0);
    // The call's `Starting 2 processes`, and whether its totals have come.
    let (mut started, mut has_totals) = (None, false);
    for line in lines(text) {
        let described = line.text.split_once(": (g=");
        let reported = line.text.split_once(": (groupid=");
        let (label, figures) = line
            .text
            .split_once(':')
            .map_or(("", line), |(label, rest)| (label.trim(), line.part(rest)));
        let used = DIRECTIONS
            .iter()
            .position(|known| known.eq_ignore_ascii_case(label));
        let used = used.filter(|_| figures.text.contains(", BW=") || figures.text.contains("bw="));
        let is_total = used.is_some() && label.starts_with(char::is_uppercase);
        // In a trimmed paste, whatever comes again is the next call.
        let has_results = || jobs.values().any(|job| job.start.is_some());
        let is_next = match (reported, used) {
            _ if described.is_some() => has_results(),
            (Some((name, _)), _) => has_totals || (started.is_none() && jobs.contains_key(name)),
            (_, Some(used)) => {
                name.is_empty()
                    && (has_totals || !is_total)
                    && jobs
                        .get(name)
                        .is_some_and(|job| !job.parts[used].is_empty())
            }
            _ => false,
        };
        if is_next {
            add(&mut jobs, started.take(), runs)?;
            (has_totals, name) = (false, "");
        }
        if let Some((job, _)) = described {
            let setting = |(name, ..): &(&'static str, _, _)| {
                Some((
                    *name,
                    line.between(&format!(" {name}="), ",")?.text.to_owned(),
                ))
            };
            jobs.entry(job).or_default().settings = SETTINGS.iter().filter_map(setting).collect();
        } else if let Some(count) = line
            .after("Starting ")
            .filter(|rest| !jobs.is_empty() && rest.count().is_ok())
        {
            started = Some(count);
        } else if let Some(error) = line
            .after("fio: pid=")
            .filter(|rest| rest.text.contains("err="))
        {
            // A job that cannot open its file gets no block of its own.
            runs.start(TOOL, line);
            runs.failure(error.between("error=", "\n").unwrap_or(line));
        } else if let Some((job, _)) = reported {
            name = job;
            let job = jobs.entry(job).or_default();
            job.start.get_or_insert(line);
            job.blocks += 1;
            job.clones += line
                .between("jobs=", ")")
                .map_or(Ok(1.0), TextLine::count)?;
            if let Some(error) = line
                .between("err=", ": pid")
                .filter(|error| error.word(0).text.trim_end_matches(':') != "0")
            {
                job.error = Some(format!("err={}", error.text));
            }
        } else if let Some(used) = used {
            let is_new = jobs.values().all(|job| job.parts[used].is_empty());
            has_totals |= is_total;
            if !is_total || is_new {
                let job = jobs.entry(name).or_default();
                job.start.get_or_insert(line);
                job.parts[used].push(rates(figures)?);
                direction = used;
            }
        } else if let Some(unit) = line.after("lat (").and_then(|rest| rest.between("", ")"))
            && let Some(mean) = line
                .between("avg=", ",")
                .filter(|_| line.text.contains("stdev"))
            && let Some([.., latency]) = jobs
                .get_mut(name)
                .and_then(|job| job.parts[direction].last_mut())
        {
            *latency = mean.scaled(unit.unit_of_time()?)?;
        }
    }
    add(&mut jobs, started, runs)
}

/// `IOPS=12.7k, BW=49.6MiB/s (52.0MB/s)(…)`, or before 3.0 `io=49MB, bw=50790KB/s, iops=12697, runt=…`
fn rates(figures: TextLine) -> Result<[Option<f64>; 3]> {
    let operations = figures.between("IOPS=", ",").or(figures
        .between("iops=", ",")
        .filter(|_| figures.text.contains("runt=")));
    let bytes = match (
        figures
            .between("B/s (", ")")
            .filter(|_| figures.text.contains("/s)")),
        figures.between("bw=", "/s,"),
    ) {
        (Some(decimal), _) => decimal.with_unit(DECIMAL)?,
        (_, Some(binary)) if figures.text.contains("/s, ") && figures.text.starts_with("io=") => {
            size(binary)
        }
        _ => return Err(figures.expected("fio's whole line of rates")),
    };
    Ok([
        operations.map_or(Ok(None), |count| count.with_unit(COUNTS))?,
        bytes,
        None,
    ])
}

/// `16k`, `16.0KiB` and `16384B` are one size.
fn size(text: TextLine) -> Option<f64> {
    text.part(text.text.to_lowercase().trim_end_matches(['b', 'i']))
        .with_unit(BINARY)
        .ok()?
}

fn add(jobs: &mut FioJobs, started: Option<TextLine>, runs: &mut Runs) -> Result<()> {
    let reported: f64 = jobs.values().map(|job| job.clones).sum();
    if let Some(started) = started.filter(|_| reported > 0.0)
        && reported < started.count()?
    {
        return Err(started.cut_off(TOOL, "result for some of its jobs"));
    }
    for (name, job) in jobs.drain(..) {
        // With group_reporting, the first job stands for its group.
        let Some(start) = job.start else { continue };
        runs.start(TOOL, start);
        for (setting, value) in &job.settings {
            let first = value
                .trim_start_matches("(R) ")
                .split(['-', '/'])
                .next()
                .unwrap_or_default();
            let bytes = size(start.part(first)).filter(|_| *setting == "bs");
            runs.set(
                setting,
                &bytes.map_or_else(
                    || value.replace("readwrite", "rw"),
                    |bytes| bytes.to_string(),
                ),
            );
        }
        if !name.is_empty() {
            runs.set("jobs", &job.clones.to_string());
            runs.set(work::JOB, name);
        }
        // A job file hides the options.
        if runs
            .arguments(TOOL)
            .is_some_and(|arguments| arguments.iter().any(|word| word.starts_with("--name")))
        {
            runs.options(TOOL, &SETTINGS);
        }
        if let Some(error) = &job.error {
            runs.failure(start.part(error));
            continue;
        } else if job
            .parts
            .iter()
            .all(|parts| parts.len() < job.blocks.max(1))
        {
            return Err(start.cut_off(TOOL, "line of rates"));
        }
        for (direction, parts) in DIRECTIONS
            .into_iter()
            .zip(job.parts)
            .filter(|(_, parts)| !parts.is_empty())
        {
            let sum = |of: fn(&[Option<f64>; 3]) -> Option<f64>| {
                parts.iter().map(of).sum::<Option<f64>>()
            };
            let operations = sum(|part| part[0]);
            let add_bytes = if operations.is_some() {
                Runs::secondary
            } else {
                Runs::primary
            };
            if operations.is_some() {
                runs.primary(direction, "1/s", operations);
            }
            add_bytes(
                runs,
                &format!("{direction} throughput"),
                "B/s",
                sum(|part| part[1]),
            );
            let latency = sum(|part| Some(part[0]? * part[2]?))
                .zip(operations)
                .map(|(sum, all)| sum / all);
            runs.secondary(&format!("{direction} latency"), "s", latency);
        }
    }
    Ok(())
}
