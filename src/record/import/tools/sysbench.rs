//! sysbench 0.4, 0.5, 1.0 and 1.1. Each kind of test is a workload.

use crate::error::Result;
use crate::record::import::prompts::CommandOption;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Landmarks, Section, TextLine, labelled};

const OPENER: &str = "Running the test with following options";
const THREADS: &str = "Number of threads:";
const SQL: &str = "queries performed:";
const READS: &str = "read:";
const WRITES: &str = "write:";
const TRANSACTIONS: &str = "transactions:";
const QUERIES: &str = "queries:";
const ERRORS: [&str; 3] = ["ignored errors:", "deadlocks:", "reconnects:"];
const EVENTS: &str = "total number of events:";
const TIME: &str = "total time:";
const UNIT: &str = "Latency (";
const MEAN: &str = "avg:";
const MAX: &str = "max:";
const PERCENTILE: &str = "percentile:";

/// The options that it prints, old and new, by their names here.
const SETTINGS: [(&str, &str); 15] = [
    ("threads", THREADS),
    ("rate limit", "Target transaction rate:"),
    ("prime limit", "Prime numbers limit:"),
    ("prime limit", "Maximum prime number checked in CPU test:"),
    ("operation", "operation:"),
    ("operation", "Memory operations type:"),
    ("block size", "block size:"),
    ("block size", "Memory block size:"),
    ("block size", "Block size"),
    ("scope", "scope:"),
    ("scope", "Memory scope type:"),
    ("total size", "total size:"),
    ("open flags", "Extra file open flags:"),
    (
        "read/write ratio",
        "Read/Write ratio for combined random IO test:",
    ),
    ("fsync", "Periodic FSYNC enabled, calling fsync()"),
];
/// Those that it prints as phrases: a name, and the phrase's start and end.
const PHRASES: [(&str, &str, &str); 3] = [
    ("mode", "Doing ", " test"),
    ("I/O mode", "Using ", " I/O mode"),
    ("total size", "", " total file size"),
];
/// Those that only its command line shows.
const OPTIONS: [CommandOption; 7] = [
    ("tables", "--tables", "1"),
    ("table size", "--table-size --table_size", "10000"),
    ("access mode", "--memory-access-mode", "seq"),
    ("mutexes", "--mutex-num", "4096"),
    ("mutex locks", "--mutex-locks", "50000"),
    ("yields", "--thread-yields", "1000"),
    ("thread locks", "--thread-locks", "8"),
];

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
    let banners = Landmarks::find(text, |line| {
        line.after("sysbench ")
            .filter(|rest| rest.starts_with_digit())
    });
    let blocks = Section::all("sysbench", text, [OPENER; 2], field);
    let blocks = blocks.filter(|block| block.has_any(&[OPENER, SQL, EVENTS]));
    runs.each(blocks, &["FATAL: "], |block, runs| {
        let kind = KINDS.iter().find(|(_, signs)| block.has_any(signs));
        runs.start(kind.map_or("sysbench", |(kind, _)| kind), block.start);
        if let Some(banner) = banners.above(block.start.number) {
            runs.set("version", banner.word(0).text.trim_end_matches(':'));
        }
        settings(block, runs)?;
        add(block, runs)
    })
}

fn field(line: TextLine<'_>) -> Option<(&'static str, TextLine<'_>)> {
    if line.text.contains(PERCENTILE) {
        return Some((PERCENTILE, line.after("approx.").unwrap_or(line)));
    }
    let phrase = |(_, start, end): &(&str, &str, &'static str)| {
        Some((*end, line.part(line.after(start)?.text.strip_suffix(end)?)))
    };
    labelled(
        line,
        &[OPENER, QUERIES, READS, WRITES, TIME, UNIT, MEAN, MAX],
    )
    .or_else(|| Some((TIME, line.after("time elapsed:")?)))
    .or_else(|| labelled(line, &ERRORS))
    .or_else(|| KINDS.iter().find_map(|(_, signs)| labelled(line, signs)))
    .or_else(|| {
        SETTINGS
            .iter()
            .find_map(|(_, label)| labelled(line, &[label]))
    })
    .or_else(|| PHRASES.iter().find_map(phrase))
}

fn settings(block: &Section, runs: &mut Runs) -> Result<()> {
    // The test comes first: it is the best name for a row.
    if let Some(events) = block.get(EVENTS) {
        let is_nameless = !KINDS[..4].iter().any(|(_, signs)| block.has_any(signs));
        let arguments = runs.arguments("sysbench").unwrap_or_default();
        let mut words = arguments
            .iter()
            .map(|word| word.trim_start_matches("--test="));
        let called = words.find(|word| !word.starts_with('-') && *word != "run");
        let called = called.and_then(|path| path.trim_end_matches(".lua").rsplit('/').next());
        // Of the two tests that print no name, mutex has one event a thread.
        let is_mutex = block
            .get(THREADS)
            .is_some_and(|threads| threads.text == events.text);
        match called {
            Some(test) if !test.contains('$') => runs.set("test", test),
            _ if is_nameless && block.has(THREADS) => {
                runs.set("test", if is_mutex { "mutex" } else { "threads" })
            }
            _ => {}
        }
        if block.has(READS) && block.has(SQL) {
            let tried = events.count()? + block.count(ERRORS[0])? + block.count(ERRORS[1])?;
            let writes = if block.count(WRITES)? > 0.0 {
                "with"
            } else {
                "no"
            };
            runs.set(
                "transaction",
                &format!("{:.0} reads, {writes} writes", block.count(READS)? / tried),
            );
        }
    }
    let phrases = PHRASES.map(|(name, _, end)| (name, end));
    for (name, label) in phrases.into_iter().chain(SETTINGS) {
        runs.setting(name, block.get(label));
    }
    if block.has(THREADS) {
        runs.set("rate limit", "none");
    }
    runs.options("sysbench", &OPTIONS);
    Ok(())
}

fn add(block: &Section, runs: &mut Runs) -> Result<()> {
    let (events, time) = (block.need(EVENTS)?.count()?, block.need(TIME)?.seconds()?);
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
