//! sysbench 0.4, 0.5, 1.0 and 1.1. Each kind of test is a workload.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Section, TextLine, labelled, lines};

const OPENER: &str = "Running the test with following options";
const THREADS: &str = "Number of threads:";
const SQL: &str = "queries performed:";
const TRANSACTIONS: &str = "transactions:";
const QUERIES: &str = "queries:";
const ERRORS: [&str; 3] = ["ignored errors:", "deadlocks:", "reconnects:"];
const EVENTS: &str = "total number of events:";
const TIME: &str = "total time:";
const UNIT: &str = "Latency (";
const MEAN: &str = "avg:";
const MAX: &str = "max:";
const PERCENTILE: &str = "percentile:";

/// The lines that show a kind of test, old and new.
const KINDS: [(&str, &[&str]); 5] = [
    ("sysbench-cpu", &["CPU speed:", "Doing CPU"]),
    ("sysbench-memory", &["Total operations:", "Doing memory"]),
    (
        "sysbench-fileio",
        &["Extra file open flags:", "File operations:"],
    ),
    ("sysbench-oltp", &[SQL, TRANSACTIONS]),
    ("sysbench", &[EVENTS]),
];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let blocks = Section::all("sysbench", text, OPENER, field);
    let mut found = false;
    for block in blocks.filter(|block| [OPENER, SQL, EVENTS].iter().any(|label| block.has(label))) {
        add(&block, runs)?;
        found = true;
    }
    let banners = lines(text).filter_map(|line| line.after("sysbench "));
    for banner in banners.filter(|banner| found && banner.starts_with_digit()) {
        runs.start("sysbench", banner);
        runs.setting(
            "version",
            Some(banner.part(banner.word(0).text.trim_end_matches(':'))),
        );
    }
    Ok(())
}

fn field(line: TextLine<'_>) -> Option<(&'static str, TextLine<'_>)> {
    if line.text.contains(PERCENTILE) {
        return Some((PERCENTILE, line.after("approx.").unwrap_or(line)));
    }
    labelled(line, &[OPENER, THREADS, QUERIES, TIME, UNIT, MEAN, MAX])
        .or_else(|| Some((TIME, line.after("time elapsed:")?)))
        .or_else(|| labelled(line, &ERRORS))
        .or_else(|| KINDS.iter().find_map(|(_, signs)| labelled(line, signs)))
}

fn add(block: &Section, runs: &mut Runs) -> Result<()> {
    let (events, time) = (block.need(EVENTS)?.count()?, block.need(TIME)?.seconds()?);
    let kind = KINDS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| block.has(sign)));
    runs.start(kind.map_or("sysbench", |(kind, _)| kind), block.start);
    runs.setting("threads", block.get(THREADS));
    let errors: f64 = ERRORS
        .iter()
        .map(|label| block.count(label))
        .sum::<Result<f64>>()?;
    runs.failed(errors, events + errors);

    // A run ends at a fixed time or a fixed count, so only the rate is a result.
    let rate = match block.get(TRANSACTIONS).or(block.get("Total operations:")) {
        Some(line) => bracketed(line)?,
        None => time.filter(|time| *time > 0.0).map(|time| events / time),
    };
    runs.primary("rate", "1/s", rate);
    if let Some(queries) = block.get(QUERIES) {
        runs.secondary("queries", "1/s", bracketed(queries)?);
    }

    // From 1.0 the unit stands in the heading alone.
    let unit = block
        .get(UNIT)
        .map_or("", |unit| unit.text.trim_end_matches([')', ':']));
    let seconds = |time: TextLine| time.part(&format!("{}{unit}", time.text)).seconds();
    runs.secondary("latency", "s", seconds(block.need(MEAN)?)?);
    if let Some(line) = block.get(PERCENTILE) {
        let rank = line.word(0).text.trim_end_matches(char::is_alphabetic);
        runs.secondary(&format!("p{rank}"), "s", seconds(line.word(2))?);
    }
    runs.secondary("max", "s", seconds(block.need(MAX)?)?);
    Ok(())
}

/// `224975 (374.61 per sec.)`
fn bracketed(line: TextLine) -> Result<Option<f64>> {
    let (_, rate) = line
        .text
        .split_once('(')
        .ok_or_else(|| line.expected("a rate in brackets"))?;
    line.part(rate).word(0).value()
}
