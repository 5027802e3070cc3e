//! memtier_benchmark's tables.

use crate::error::Result;
use crate::record::Code;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::KIB;

const TOOL: &str = "memtier";
const SETTINGS: [&str; 2] = ["Threads", "Connections per thread"];

/// What a run printed before its table.
#[derive(Default)]
struct Preamble<'a> {
    start: Option<TextLine<'a>>,
    settings: [Option<TextLine<'a>>; 2],
    errors: f64,
    operations: f64,
    /// The best and the worst run are part of the average that follows them.
    is_extreme: bool,
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut run = Preamble::default();
    let mut lines = lines(text);
    while let Some(line) = lines.next() {
        let text = line.text;
        if text.starts_with("Type") && line.word(1).text == "Ops/sec" {
            let totals =
                lines.find(|row| row.text.starts_with("Totals") || row.text.starts_with("Type"));
            let totals = totals.filter(|row| row.text.starts_with("Totals"));
            let totals = totals.ok_or_else(|| line.cut_off(TOOL, "`Totals` line"))?;
            if !run.is_extreme {
                add(&std::mem::take(&mut run), line, totals, runs)?;
            }
        } else if text.starts_with("[RUN #") {
            run.start.get_or_insert(line);
            let count = text
                .split_once(" ops,")
                .and_then(|(before, _)| before.rsplit(' ').next());
            run.operations = count
                .and_then(|count| count.parse().ok())
                .unwrap_or(run.operations);
        } else if text.ends_with("RUN RESULTS") && ["BEST", "WORST"].contains(&line.word(0).text) {
            run.start.get_or_insert(line);
            run.is_extreme = true;
        } else if text.starts_with("AGGREGATED AVERAGE") || text == "ALL STATS" {
            run.is_extreme = false;
        } else if text.contains("error response:") {
            run.errors += 1.0;
        } else if let Some(index) = SETTINGS.iter().position(|name| text.ends_with(name)) {
            run.settings[index] = Some(line.word(0));
        }
    }
    run.start.map_or(Ok(()), |start| {
        Err(start.cut_off(TOOL, "table of all its runs"))
    })
}

fn add(run: &Preamble, header: TextLine, totals: TextLine, runs: &mut Runs) -> Result<()> {
    let mut columns: Vec<&str> = Vec::new();
    for word in header.words() {
        let qualified = columns
            .last()
            .is_some_and(|last| last.starts_with(['p', 'A', 'M']) && !last.contains('/'));
        if !(qualified && word.text == "Latency") {
            columns.push(word.text);
        }
    }
    if totals.words().count() != columns.len() {
        return Err(totals.expected("a cell under each heading"));
    }
    runs.start(TOOL, totals);
    for (name, value) in SETTINGS.into_iter().zip(run.settings) {
        runs.setting(&name.to_lowercase(), value);
    }
    let options = [
        ("pipeline", "--pipeline", "1"),
        ("ratio", "--ratio", "1:10"),
        ("payload", "-d --data-size", "32"),
    ];
    runs.options("memtier_benchmark", &options);
    if run.errors > 0.0 {
        runs.failed(run.errors, run.operations);
    }
    for (column, cell) in columns.into_iter().zip(totals.words()) {
        match column {
            "Ops/sec" if cell.value()? == Some(0.0) => {
                runs.gap(Code::Errors, "memtier counted no operations", "rate");
                break;
            }
            "Ops/sec" => runs.primary("rate", "1/s", cell.value()?),
            "KB/sec" => runs.secondary("throughput", "B/s", cell.scaled(KIB)?),
            "Latency" | "Avg." => runs.secondary("latency", "s", cell.scaled(1e-3)?),
            _ if column.starts_with('p') => runs.secondary(column, "s", cell.scaled(1e-3)?),
            _ => {}
        }
    }
    Ok(())
}
