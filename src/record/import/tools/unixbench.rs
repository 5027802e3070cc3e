//! UnixBench. It prints each test twice: as a result, and in the table of its index.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::KIB;
use crate::record::{Better, Row};

const TOOL: &str = "unixbench";
const SCORE: &str = "System Benchmarks Index Score";

/// How its units convert, and the start of the names that have them in the index.
const UNITS: [(&str, &str, f64, &str); 4] = [
    ("KBps", "B/s", KIB, "File "),
    ("lpm", "1/s", 1.0 / 60.0, "Shell Scripts"),
    ("MWIPS", "1/s", 1e6, "Double-Precision"),
    ("lps", "1/s", 1.0, ""),
];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let (mut copies, mut in_index) = (None, false);
    // The tests since the last score, and the line that announced them if none has come yet.
    let (mut tests, mut open) = (Vec::new(), None);
    for line in lines(text) {
        let (name, figures) = line
            .text
            .split_once("  ")
            .or(line.text.split_once('\t'))
            .unwrap_or((line.text, ""));
        let figures = line.part(figures);
        let printed = UNITS
            .iter()
            .find(|unit| unit.0 == figures.word(1).text && line.text.ends_with("samples)"));
        // The baseline, the result and the index, of which only the result is always there.
        let is_indexed =
            in_index && figures.words().count() == 3 && figures.word(1).starts_with_digit();
        let mut start = |workload| {
            runs.start(workload, line);
            runs.setting("copies", copies);
        };
        if let Some(count) = line
            .between("; running ", " parallel cop")
            .filter(|_| line.text.contains(" parallel cop"))
        {
            (copies, open, in_index) = (Some(count), Some(line), false);
            tests.clear();
        } else if line.text.contains("BASELINE") && line.text.ends_with("INDEX") {
            in_index = true;
        } else if let Some(rest) = line.after(SCORE) {
            let partial = rest.after("(Partial Only)");
            start(partial.map_or(TOOL, |_| "unixbench partial"));
            if partial.is_some() {
                runs.set("tests", &tests.join(", "));
            }
            let row = Row {
                better: Better::Higher,
                ..runs.row("score", "").primary()
            };
            partial
                .unwrap_or(rest)
                .with_decimals(1)?
                .into_iter()
                .for_each(|score| runs.add(row.clone(), score));
            (in_index, open) = (false, None);
            tests.clear();
        } else if printed.is_some()
            || (is_indexed && !tests.iter().rev().take(64).any(|test| *test == name))
        {
            let known = printed.or(UNITS.iter().find(|unit| name.starts_with(unit.3)));
            let (_, unit, scale, _) = known.unwrap_or(&UNITS[3]);
            start(TOOL);
            runs.primary(
                name,
                unit,
                figures
                    .word(usize::from(printed.is_none()))
                    .scaled(*scale)?,
            );
            tests.push(name);
            open = None;
        }
    }
    open.map_or(Ok(()), |line: TextLine| {
        Err(line.cut_off("UnixBench", "results"))
    })
}
