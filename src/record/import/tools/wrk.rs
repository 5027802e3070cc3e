//! wrk and wrk2. Their latencies mean different things, so they are two workloads.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Section, TextLine, labelled};
use crate::record::import::unit::{GIB, KIB, MIB, TIB};
use crate::record::import::work;

const OPENER: &str = "Running";
const LOAD: &str = "threads and connections";
const CALIBRATION: &str = "Thread calibration:";
const STATS: &str = "Thread Stats";
const LATENCY: &str = "Latency";
const DISTRIBUTION: &str = "Latency Distribution";
const REQUESTS: &str = "requests in";
const SOCKET_ERRORS: &str = "Socket errors:";
const BAD_REPLIES: &str = "Non-2xx or 3xx responses:";
const RATE: &str = "Requests/sec:";
const TRANSFER: &str = "Transfer/sec:";

const PERCENTILES: [(&str, [&str; 2]); 4] = [
    ("p50", ["50%", "50.000%"]),
    ("p90", ["90%", "90.000%"]),
    ("p99", ["99%", "99.000%"]),
    ("p99.9", ["99.9%", "99.900%"]),
];

const BYTES: &[(&str, f64)] = &[
    ("KB", KIB),
    ("MB", MIB),
    ("GB", GIB),
    ("TB", TIB),
    ("B", 1.0),
];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut previous = "";
    let find = |line| {
        let field = field(line, previous)?;
        previous = field.0;
        Some(field).filter(|(label, _)| !label.is_empty())
    };
    let blocks = Section::all("wrk", text, [OPENER; 2], find);
    let blocks = blocks.filter(|block| block.has_any(&[OPENER, STATS, REQUESTS, TRANSFER]));
    runs.each(blocks, &["unable to connect to "], add)
}

/// An empty label ends a section and is no field.
fn field<'a>(line: TextLine<'a>, previous: &str) -> Option<(&'static str, TextLine<'a>)> {
    let text = line.text;
    let in_distribution =
        previous == DISTRIBUTION || PERCENTILES.iter().any(|(name, _)| *name == previous);
    if text.starts_with(OPENER) && text.contains(" test @ ") {
        Some((OPENER, line))
    } else if text.starts_with(DISTRIBUTION) && text.contains("Uncorrected") {
        Some(("", line))
    } else if text.starts_with(CALIBRATION) && previous == CALIBRATION {
        None
    } else if let Some(rest) = line.after(LATENCY).filter(|_| previous == STATS) {
        Some((LATENCY, rest))
    } else if !line.starts_with_digit() {
        labelled(
            line,
            &[
                CALIBRATION,
                STATS,
                DISTRIBUTION,
                SOCKET_ERRORS,
                BAD_REPLIES,
                RATE,
                TRANSFER,
            ],
        )
    } else if text.contains(" threads and ") {
        Some((LOAD, line))
    } else if text.contains(" requests in ") && text.ends_with(" read") {
        Some((REQUESTS, line))
    } else {
        let percentile = |(name, labels): &(&'static str, [&'static str; 2])| {
            Some((*name, labelled(line, labels)?.1))
        };
        PERCENTILES
            .iter()
            .filter(|_| in_distribution)
            .find_map(percentile)
    }
}

fn add(block: &Section, runs: &mut Runs) -> Result<()> {
    let histogram = block
        .get(DISTRIBUTION)
        .is_some_and(|rest| rest.text.contains("HdrHistogram"));
    let is_wrk2 = runs.asked == Some("wrk2") || histogram || block.has(CALIBRATION);
    runs.start(if is_wrk2 { "wrk2" } else { "wrk" }, block.start);
    runs.setting("connections", block.get(LOAD).map(|load| load.word(3)));
    runs.setting("threads", block.get(LOAD).map(|load| load.word(0)));
    if let Some(url) = block.get(OPENER).and_then(|line| line.between("://", " ")) {
        let (server, path) = url.text.split_once('/').unwrap_or((url.text, ""));
        runs.set("path", &format!("/{path}"));
        runs.set(work::JOB, server);
    }
    runs.options(
        "wrk wrk2",
        &[
            ("rate", "-R --rate", "unlimited"),
            ("script", "-s --script", "none"),
        ],
    );
    let (rate, transfer) = (block.need(RATE)?, block.need(TRANSFER)?);

    let counters = block
        .get(SOCKET_ERRORS)
        .into_iter()
        .flat_map(TextLine::cells);
    let broken: f64 = counters
        .map(|counter| counter.word(1).count())
        .sum::<Result<f64>>()?;
    runs.failed(
        broken + block.count(BAD_REPLIES)?,
        broken + block.need(REQUESTS)?.count()?,
    );

    runs.primary("rate", "1/s", rate.word(0).value()?);
    if let Some(latency) = block.get(LATENCY) {
        // Below saturation wrk2's rate is an input, and its latency is the result.
        let add = if is_wrk2 {
            Runs::primary
        } else {
            Runs::secondary
        };
        add(runs, "latency", "s", latency.word(0).seconds()?);
    }
    for (name, _) in PERCENTILES {
        if let Some(latency) = block.get(name) {
            runs.secondary(name, "s", latency.word(0).seconds()?);
        }
    }
    runs.secondary("throughput", "B/s", transfer.word(0).with_unit(BYTES)?);
    Ok(())
}
