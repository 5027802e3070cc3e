//! redis-benchmark and valkey-benchmark: the long, quiet and CSV forms, old and new.

use crate::error::Result;
use crate::record::import::prompts::CommandOption;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, excerpt, lines};

const TOOL: &str = "redis-benchmark";
const RATE: &str = " requests per second";

/// The latencies that are kept: the name in the long form's table, and the metric.
const LATENCIES: [(&str, &str); 4] = [
    ("avg", "latency"),
    ("p50", "p50"),
    ("p95", "p95"),
    ("p99", "p99"),
];
const CSV_COLUMNS: [&str; 6] = ["avg", "min", "p50", "p95", "p99", "max"];

/// What the long form prints of its settings, before or after their values.
const SETTINGS: [(&str, &str); 3] = [
    ("clients", "parallel clients"),
    ("payload", "bytes payload"),
    ("keep-alive", "keep alive:"),
];
const OPTIONS: [CommandOption; 6] = [
    ("clients", "-c", "50"),
    ("payload", "-d", "3"),
    ("keep-alive", "-k", "1"),
    ("pipeline", "-P", "1"),
    ("threads", "--threads", "0"),
    ("keys", "-r", "1"),
];

#[derive(Default)]
struct RedisReader<'a> {
    /// The test that the last `====== SET ======` named.
    test: &'a str,
    /// Where a test began that has no result yet.
    open: Option<TextLine<'a>>,
    /// An error reply since the last result.
    error: Option<TextLine<'a>>,
    /// How many cells the lines have, once one of the CSV form was seen.
    csv_width: Option<usize>,
    found: bool,
    /// In the order of `SETTINGS`.
    settings: [Option<TextLine<'a>>; 3],
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut reader = RedisReader::default();
    let mut lines = lines(text);
    while let Some(line) = lines.next() {
        if line.text == "latency summary (msec):" && reader.found {
            let table = lines.next().zip(lines.next());
            let whole = |(names, values): &(TextLine, TextLine)| {
                names.words().count() == values.words().count()
            };
            let (names, values) = table
                .filter(whole)
                .ok_or_else(|| line.cut_off(TOOL, "whole latency summary"))?;
            latencies(
                reader.test,
                names.words().map(|name| name.text).zip(values.words()),
                runs,
            )?;
        } else if !reader.csv(line, runs)? {
            reader.text(line, runs)?;
        }
    }
    match (reader.open, reader.error) {
        (Some(_), Some(error)) => Err(error
            .damaged(format_args!(
                "{TOOL} stopped at the error reply `{}`",
                excerpt(error.text)
            ))
            .hint("mend the command or the server, and run it again")),
        (Some(line), None) => Err(line.cut_off(TOOL, "result")),
        _ => Ok(()),
    }
}

impl<'a> RedisReader<'a> {
    fn text(&mut self, line: TextLine<'a>, runs: &mut Runs) -> Result<()> {
        let text = line.text;
        if let Some((before, after)) = text.split_once(RATE) {
            let (test, rate) = match before.rsplit_once(": ") {
                Some(("throughput summary", rate)) => (self.test, rate),
                Some(quiet) => quiet,
                None => (self.test, before),
            };
            let (rate, after) = (line.part(rate), line.part(after));
            let median = after.after(", p50=");
            if test.is_empty()
                || rate.value().is_err()
                || !(after.text.is_empty() || median.is_some())
            {
                return Ok(());
            }
            self.result(test, rate, runs)?;
            if let Some(median) = median {
                runs.secondary(
                    &format!("{} p50", name(test)),
                    "s",
                    median.with_unit(&[("msec", 1e-3)])?,
                );
            }
        } else if let Some(test) = text
            .strip_suffix(" ======")
            .and_then(|text| text.rsplit_once("====== "))
        {
            self.test = test.1;
        } else if let Some(error) = line.after("Error from server:") {
            self.error = Some(error);
        } else if self.is_progress(line) {
            self.open = Some(line);
        } else if let Some(index) = SETTINGS
            .iter()
            .position(|(_, sign)| text.starts_with(sign) || text.ends_with(sign))
        {
            self.settings[index] = Some(line.after(SETTINGS[index].1).unwrap_or(line.word(0)));
        }
        Ok(())
    }

    fn is_progress(&self, line: TextLine) -> bool {
        // `SET: 1234.56`, as old versions count, or a result that was cut short.
        let is_old = |(test, rest): (&str, &str)| {
            let (rate, words) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
            let is_test = !line.part(test).word(0).text.contains(char::is_lowercase);
            is_test && line.part(rate).value().is_ok() && RATE.starts_with(words)
        };
        line.text.contains(": rps=")
            || (!self.test.is_empty()
                && line.starts_with_digit()
                && line.text.contains(" requests completed in "))
            || (self.found && line.text.rsplit_once(": ").is_some_and(is_old))
    }

    /// Whether this is a line of the CSV form, which has no header in old versions.
    fn csv(&mut self, line: TextLine<'a>, runs: &mut Runs) -> Result<bool> {
        let quoted = line.text.starts_with('"');
        if !quoted && self.csv_width.is_none() && !line.text.starts_with("test") {
            return Ok(false);
        }
        // A test's name is its command line, and may hold a comma.
        let cells = if line.text.contains("\",\"") {
            line.text
                .split("\",\"")
                .map(|cell| line.part(cell.trim_matches('"')))
                .collect()
        } else {
            line.cells()
        };
        if cells.iter().all(|cell| cell.text.is_empty()) {
            return Ok(true);
        }
        if ["test", "rps"]
            .iter()
            .all(|name| cells.iter().any(|cell| cell.text == *name))
        {
            let names = cells
                .iter()
                .map(|cell| cell.text.trim_end_matches("_latency_ms"));
            let known = ["test", "rps"].into_iter().chain(CSV_COLUMNS);
            if names.zip(known).any(|(name, known)| name != known) {
                return Err(line.expected("redis-benchmark's columns in their own order"));
            }
            self.csv_width = Some(cells.len());
            return Ok(true);
        }
        let fits = self
            .csv_width
            .map_or([2, 2 + CSV_COLUMNS.len()].contains(&cells.len()), |width| {
                width == cells.len()
            });
        let whole = fits && (!quoted || line.text.ends_with('"'));
        let is_rate = |cell: &TextLine| {
            cell.value().is_ok() && (self.csv_width.is_some() || cell.text.contains('.'))
        };
        match cells.as_slice() {
            [test, rate, rest @ ..] if whole && is_rate(rate) => {
                self.csv_width = Some(cells.len());
                self.result(test.text, *rate, runs)?;
                latencies(
                    test.text,
                    CSV_COLUMNS.into_iter().zip(rest.iter().copied()),
                    runs,
                )?;
            }
            _ if quoted && self.csv_width.is_some() => {
                return Err(line.expected("a whole line of redis-benchmark's CSV"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn result(&mut self, test: &str, rate: TextLine, runs: &mut Runs) -> Result<()> {
        (self.open, self.found) = (None, true);
        runs.start(TOOL, rate);
        for ((name, _), value) in SETTINGS.into_iter().zip(std::mem::take(&mut self.settings)) {
            runs.setting(name, value);
        }
        runs.options("redis-benchmark valkey-benchmark", &OPTIONS);
        // Old versions go on after error replies, and never say how many there were.
        if self.error.take().is_some() {
            runs.failed(1.0, 1.0);
        }
        runs.primary(name(test), "1/s", rate.value()?);
        Ok(())
    }
}

fn name(test: &str) -> &str {
    if test == "PING_BULK" {
        "PING_MBULK"
    } else {
        test
    }
}

fn latencies<'a>(
    test: &str,
    cells: impl Iterator<Item = (&'a str, TextLine<'a>)>,
    runs: &mut Runs,
) -> Result<()> {
    for (column, value) in cells {
        if let Some((_, metric)) = LATENCIES.iter().find(|(known, _)| *known == column) {
            runs.secondary(
                &format!("{} {metric}", name(test)),
                "s",
                value.scaled(1e-3)?,
            );
        }
    }
    Ok(())
}
