//! bonnie++ 1.03, 1.9x and 2.00: its CSV lines, or its tables where there are none.

use crate::error::Result;
use crate::record::Code;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::{GIB, KIB, MIB};

const TOOL: &str = "bonnie";

/// Each part has six tests, and each test a rate and its share of the CPU.
type Tests = [&'static str; 6];
const IO: Tests = [
    "byte-write",
    "block-write",
    "rewrite",
    "byte-read",
    "block-read",
    "seeks",
];
/// 1.03 goes through stdio, where later versions make a system call for each byte.
const OLD_IO: Tests = [
    "putc",
    "block-write",
    "rewrite",
    "getc",
    "block-read",
    "seeks",
];
const FILES: Tests = [
    "seq-create",
    "seq-stat",
    "seq-delete",
    "random-create",
    "random-stat",
    "random-delete",
];

/// Without a letter, a rate is in KiB.
const BYTES: &[(&str, f64)] = &[("k", KIB), ("m", MIB), ("g", GIB), ("", KIB)];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut found = 0;
    for line in lines(text).filter(|line| line.text.contains([',', ';', '\t'])) {
        found += usize::from(csv(line, runs)?);
    }
    // A table repeats the CSV line under it, with fewer digits.
    let tables = lines(text)
        .filter(|line| line.text.contains("-Sequential Output-"))
        .count();
    if found == 0 {
        return table(text, runs);
    }
    if tables > found {
        runs.note("Only bonnie++'s CSV lines were read, and some of its tables here have none.");
    }
    Ok(())
}

/// Whether this is a CSV line of bonnie++.
fn csv(line: TextLine, runs: &mut Runs) -> Result<bool> {
    let cells = line.cells();
    let count = cells.len();
    let is_format = |cell: TextLine| cell.text.starts_with("1.9") && cell.text.len() <= 5;
    let is_new = is_format(cells[0]) && (is_format(cells[1]) || cells[1].text.starts_with("2.0"));
    let is_cell = |cell: &TextLine| {
        cell.text
            .chars()
            .all(|c| c.is_ascii_digit() || "+.,:/".contains(c))
    };
    let is_size = cells[1].starts_with_digit() && cells[1].text.contains(['M', 'G']);
    let is_old = (is_size || (count == 27 && cells[1].text.is_empty()))
        && count > 6
        && cells[2..].iter().all(is_cell);
    // Where the file size and the first rate stand.
    let (size, first) = match (cells[0].text, count) {
        ("1.98", 50) => (5, 9),
        ("1.95" | "1.96" | "1.97", 48) => (5, 7),
        (format, 45 | 46) if is_new && format < "1.95" => (3, 5),
        (_, 27) if is_old => (1, 2),
        _ if count > 6 && (is_new || is_old) => {
            return Err(line.expected("a whole CSV line of bonnie++"));
        }
        _ => return Ok(false),
    };
    runs.start(TOOL, line);
    runs.setting("file size", Some(cells[size]));
    runs.setting("concurrency", Some(cells[3]).filter(|_| count >= 48));
    let (rates, latencies) = cells.split_at(if count == 27 { count } else { count - 12 });
    add_rates(if count == 27 { OLD_IO } else { IO }, &rates[first..], runs)?;
    add_rates(FILES, &rates[rates.len() - 12..], runs)?;
    add_latencies(IO.into_iter().chain(FILES), latencies, runs)?;
    Ok(true)
}

fn table(text: &str, runs: &mut Runs) -> Result<()> {
    let (mut io, mut size) = (IO, None);
    let mut lines = lines(text).peekable();
    while let Some(title) = lines.next() {
        let tests = if title.text.contains("-Sequential Output-") {
            io = if title.word(1).text.starts_with("1.0") {
                OLD_IO
            } else {
                IO
            };
            io
        } else if title.text.contains("-Sequential Create-") {
            FILES
        } else {
            continue;
        };
        // Two lines of headings come first, and a long name has a line of its own.
        let row = lines
            .by_ref()
            .take(4)
            .find(|line| line.words().last().is_some_and(is_rate) && line.words().count() > 2);
        let row = row.ok_or_else(|| title.cut_off("bonnie++", "line of results"))?;
        let words: Vec<TextLine> = row.words().collect();
        let rates = words
            .iter()
            .rev()
            .take_while(|word| is_rate(**word))
            .count();
        let blank = row.part("");
        // A line that was cut short must not pass for one with its cells further left.
        let has_file_count = words
            .iter()
            .nth_back(12)
            .is_some_and(|word| word.starts_with_digit());
        // Only the two tests by the byte can be skipped, and they are skipped together.
        let (cells, ran) = match (rates, &words[words.len() - rates.min(8)..]) {
            (12.., _) if tests == io || has_file_count => {
                (words[words.len() - 12..].to_vec(), tests.to_vec())
            }
            (8 | 9, last) if tests == io && lines.peek().is_some() => {
                let cells = [&[blank; 2], &last[..4], &[blank; 2], &last[4..]].concat();
                (cells, [1, 2, 4, 5].map(|test| io[test]).to_vec())
            }
            _ => return Err(row.expected("a rate and a CPU share for each test of bonnie++")),
        };
        runs.start(TOOL, row);
        if tests == io {
            size = words.iter().nth_back(2 * ran.len()).copied();
        }
        runs.setting("file size", size);
        if tests == FILES && shows_file_count(words[0], &cells) {
            runs.gap(
                Code::Note,
                "this table shows the number of files where its CSV line has the rates",
                "file tests",
            );
        } else {
            add_rates(tests, &cells, runs)?;
        }
        if let Some(line) = lines.next_if(|line| line.text.starts_with("Latency")) {
            let latencies: Vec<TextLine> = line.words().skip(1).collect();
            if latencies.len() != ran.len() {
                return Err(line.expected("a latency for each test of bonnie++"));
            }
            add_latencies(ran.into_iter(), &latencies, runs)?;
        }
    }
    Ok(())
}

fn is_rate(word: TextLine) -> bool {
    word.with_unit(BYTES).is_ok()
}

/// A fault of 2.00. The number of files is given in 1024s.
fn shows_file_count(files: TextLine, cells: &[TextLine]) -> bool {
    let files = files.part(files.text.split([':', '/']).next().unwrap_or_default());
    let count = files.scaled(KIB).ok().flatten();
    count.is_some()
        && cells
            .iter()
            .step_by(2)
            .any(|cell| cell.value() == Ok(count))
}

fn add_rates(tests: Tests, cells: &[TextLine], runs: &mut Runs) -> Result<()> {
    let rates = tests.into_iter().zip(cells.iter().step_by(2));
    for (test, cell) in rates.filter(|(_, cell)| !cell.text.is_empty()) {
        let (unit, rate) = if tests == FILES || test == "seeks" {
            ("1/s", cell.value()?)
        } else {
            ("B/s", cell.with_unit(BYTES)?)
        };
        match rate {
            Some(_) => runs.primary(test, unit, rate),
            None => runs.gap(
                Code::Note,
                "bonnie++ printed +++++ for a test too short to time (raise -s or -n)",
                test,
            ),
        }
    }
    Ok(())
}

fn add_latencies(
    tests: impl Iterator<Item = &'static str>,
    cells: &[TextLine],
    runs: &mut Runs,
) -> Result<()> {
    for (test, cell) in tests.zip(cells).filter(|(_, cell)| !cell.text.is_empty()) {
        runs.secondary(&format!("{test} max"), "s", cell.seconds()?);
    }
    Ok(())
}
