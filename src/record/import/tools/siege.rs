//! siege: its summary as text or JSON, and the lines of `siege.log`.

use std::collections::HashMap;

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Landmarks, Section, TextLine, labelled, line_end, lines};
use crate::record::import::unit::MIB;

/// Transactions, successes, failures, rate, response time, throughput and longest transaction.
type Labels = [&'static str; 7];

const TEXT: Labels = [
    "Transactions:",
    "Successful transactions:",
    "Failed transactions:",
    "Transaction rate:",
    "Response time:",
    "Throughput:",
    "Longest transaction:",
];

const JSON: Labels = [
    "\"transactions\":",
    "\"successful_transactions\":",
    "\"failed_transactions\":",
    "\"transaction_rate\":",
    "\"response_time\":",
    "\"throughput\":",
    "\"longest_transaction\":",
];

const LOG_CELLS: usize = 10;

struct SiegeSummary<'a> {
    start: TextLine<'a>,
    /// In the order of `Labels`.
    values: [TextLine<'a>; 6],
    longest: Option<TextLine<'a>>,
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // One line for each key, however the JSON was laid out.
    let json = text.contains(JSON[0]).then(|| {
        text.replace(line_end(text), "\n")
            .replace(['{', ',', '}'], "\r")
            + "\n"
    });
    let forms = [
        summaries(text, &TEXT, "hits")?,
        summaries(json.as_deref().unwrap_or_default(), &JSON, "")?,
        log(text)?,
    ];
    if let Some(banner) = lines(text).find(|line| line.text.starts_with("** SIEGE"))
        && forms.iter().all(Vec::is_empty)
    {
        let error = banner.cut_off("siege", "summary");
        return Err(
            error.hint("siege prints to stdout and to stderr: save both with `> FILE 2>&1`")
        );
    }
    if forms.iter().all(Vec::is_empty) {
        return Ok(());
    }
    // One run may stand in several forms, and counts once.
    let users = Landmarks::find(text, |line| {
        line.between("** Preparing ", " concurrent users")
    });
    let mut seen: HashMap<_, [usize; 3]> = HashMap::new();
    for (form, summaries) in forms.iter().enumerate() {
        for summary in summaries {
            let counts = seen
                .entry([0, 3].map(|at| summary.values[at].word(0).text))
                .or_default();
            counts[form] += 1;
            if counts[..form].iter().all(|earlier| *earlier < counts[form]) {
                runs.start("siege", summary.start);
                runs.setting("users", users.above(summary.start.number));
                runs.options(
                    "siege",
                    &[
                        ("users", "-c --concurrent", "default"),
                        ("benchmark mode", "-b --benchmark", "no"),
                    ],
                );
                add(summary, runs)?;
            }
        }
    }
    Ok(())
}

fn summaries<'a>(
    text: &'a str,
    labels: &'static Labels,
    unit: &str,
) -> Result<Vec<SiegeSummary<'a>>> {
    let blocks = Section::all("siege", text, [labels[0]; 2], |line| labelled(line, labels));
    let is_siege = |block: &Section| {
        let counted = |count: TextLine| count.starts_with_digit() && count.word(1).text == unit;
        block.get(labels[0]).is_some_and(counted) || block.has(labels[3])
    };
    let summary = |block: Section<'a>| {
        let mut values = [block.start; 6];
        for (value, label) in values.iter_mut().zip(labels) {
            *value = block.need(label)?;
        }
        Ok(SiegeSummary {
            start: block.start,
            values,
            longest: block.get(labels[6]),
        })
    };
    blocks.filter(is_siege).map(summary).collect()
}

fn log(text: &str) -> Result<Vec<SiegeSummary<'_>>> {
    let mut summaries = Vec::new();
    let mut in_log = false;
    for line in lines(text) {
        let start = line.part(line.text.trim_start_matches('"'));
        in_log |= start.text.starts_with("Date & Time");
        if !start.starts_with_digit() {
            continue;
        }
        let mut cells = line.cells();
        cells.pop_if(|cell| cell.text.is_empty());
        let is_stamp = |cell: &TextLine| cell.text.contains(':') && cell.words().count() == 2;
        if !cells.first().is_some_and(is_stamp) {
            continue;
        }
        if cells.len() == LOG_CELLS
            && (in_log || cells.iter().skip(1).all(|cell| cell.value().is_ok()))
        {
            summaries.push(SiegeSummary {
                start: line,
                values: [1, 8, 9, 5, 4, 6].map(|index| cells[index]),
                longest: None,
            });
        } else if in_log {
            return Err(line.expected("the ten cells of a line of siege.log"));
        }
    }
    Ok(summaries)
}

/// From 4.1.7 the text has milliseconds.
fn seconds(time: TextLine) -> Result<Option<f64>> {
    time.with_unit(&[("ms", 1e-3), ("secs", 1.0), ("", 1.0)])
}

fn add(summary: &SiegeSummary, runs: &mut Runs) -> Result<()> {
    let [transactions, successes, failures, rate, latency, throughput] = summary.values;
    let (transactions, failures) = (transactions.count()?, failures.count()?);
    // A 4xx reply is a transaction, and neither a success nor a failure.
    let refused = (transactions - successes.count()?).max(0.0);
    runs.failed(failures + refused, transactions + failures);
    runs.primary("rate", "1/s", rate.word(0).value()?);
    runs.secondary("latency", "s", seconds(latency)?);
    if let Some(longest) = summary.longest {
        runs.secondary("max", "s", seconds(longest)?);
    }
    let scale = if throughput.text.ends_with("bytes/sec") {
        1.0
    } else {
        MIB
    };
    runs.secondary("throughput", "B/s", throughput.word(0).scaled(scale)?);
    Ok(())
}
