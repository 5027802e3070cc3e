//! lmbench: the lines that its programs print, and the tables of its summary.

use crate::error::Result;
use crate::record::import::number;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, line_end, lines};
use std::collections::HashMap;
use std::ops::Range;

const TOOL: &str = "lmbench";
/// It has no banner, so only its own labels count.
const LABELS: [&str; 20] = [
    "Simple ",
    "Select on ",
    "Signal handler ",
    "Protection fault",
    "Process fork",
    "Procedure call",
    "Pipe ",
    "FIFO ",
    "AF_UNIX ",
    "UNIX connection",
    "TCP latency",
    "TCP/IP connection",
    "UDP latency",
    "RPC/",
    "Pagefaults on ",
    "Fcntl lock",
    "Semaphore ",
    "File ",
    "Socket bandwidth",
    "STREAM",
];
const PROGRAMS: &str = "lat_syscall lat_ctx lat_pipe lat_unix lat_proc lat_sig lat_select lat_tcp \
    lat_udp lat_pagefault bw_pipe bw_unix";
/// Its MB is a million bytes.
const UNITS: [(&str, &str, f64); 5] = [
    ("microseconds", "s", 1e-6),
    ("usecs", "s", 1e-6),
    ("nanoseconds", "s", 1e-9),
    ("MB/s", "B/s", 1e6),
    ("KB/s", "B/s", 1e3),
];

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    // lat_ctx's size, while its lines of processes and microseconds follow.
    let mut size = None;
    for line in lines(text) {
        let is_switch = line.word(0).count().is_ok() && line.words().count() == 2;
        if let Some(size) = size.filter(|_| is_switch) {
            start(line, runs);
            let seconds = line
                .word(1)
                .with_decimals(2)?
                .map(|micros| number::scale(micros, 1e-6));
            runs.primary(
                &format!("Context switch {}p/{size}", line.word(0).text),
                "s",
                seconds,
            );
            continue;
        }
        size = line
            .after("\"size=")
            .filter(|rest| rest.text.contains(" ovr="))
            .map(|rest| rest.word(0).text);
        if let Some((label, rest)) = line
            .text
            .rsplit_once(": ")
            .map(|(label, rest)| (label, line.part(rest)))
            && LABELS.iter().any(|known| label.starts_with(known))
            && let Some((_, unit, scale)) = UNITS
                .iter()
                .find(|unit| rest.word(1).text.trim_end_matches("ec") == unit.0)
            && let Ok(value) = rest.word(0).scaled(*scale)
        {
            start(line, runs);
            // A path in a label differs from machine to machine.
            let label =
                Vec::from_iter(label.split(' ').filter(|word| !word.starts_with('/'))).join(" ");
            runs.primary(label.trim_end_matches(" on"), unit, value);
        }
    }
    summary(text, runs)
}

fn start(line: TextLine, runs: &mut Runs) {
    runs.start(TOOL, line);
    runs.options(PROGRAMS, &[("parallelism", "-P", "1")]);
}

/// Each word's columns.
fn spans(line: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut start = 0;
    let words = line.split(' ').map(move |word| {
        start += word.len() + 1;
        (start - word.len() - 1..start - 1, word)
    });
    words.filter(|(_, word)| !word.trim_matches('>').is_empty())
}

/// A line's words, each under the rule that it overlaps most.
fn cells(line: &str, rules: &[Range<usize>]) -> Vec<String> {
    let mut cells = vec![String::new(); rules.len()];
    for (span, word) in spans(line).take(64) {
        let overlap = |at: &usize| {
            span.end.min(rules[*at].end) as isize - span.start.max(rules[*at].start) as isize
        };
        let cell = &mut cells[(0..rules.len()).max_by_key(overlap).unwrap_or(0)];
        *cell = format!("{cell} {word}").trim().to_owned();
    }
    cells
}

fn summary(text: &str, runs: &mut Runs) -> Result<()> {
    let mut lines = text
        .split(line_end(text))
        .map(str::trim_end)
        .zip(1..)
        .peekable();
    let mut titles: HashMap<String, &str> = HashMap::new();
    let mut title = None;
    while let Some((line, _)) = lines.next() {
        if line.ends_with(" is better") {
            title = UNITS
                .iter()
                .find(|unit| line.contains(unit.0))
                .map(|unit| (line.trim_start_matches(['>', ' ']), unit));
        }
        let is_header = spans(line).map(|(_, word)| word).take(2).eq(["Host", "OS"]);
        let Some((title, (_, unit, scale))) = title.take_if(|_| is_header) else {
            continue;
        };
        let second = lines
            .next_if(|(line, _)| !line.contains("----"))
            .map_or("", |(line, _)| line);
        let rules = Vec::from_iter(
            spans(lines.next().map_or("", |(line, _)| line))
                .map(|(span, _)| span)
                .take(64),
        );
        if rules.len() < 3 {
            continue;
        }
        let names = cells(line, &rules).into_iter().zip(cells(second, &rules));
        let kind = if *unit == "B/s" { " bandwidth" } else { "" };
        let mut names = Vec::from_iter(
            names.map(|(top, bottom)| format!("{top} {bottom}").trim().to_owned() + kind),
        );
        // `0K File` stands over both `Create` and `Delete`.
        for at in (1..names.len()).rev() {
            if names[at].ends_with("Delete") {
                let size = names[at - 1]
                    .split(' ')
                    .next()
                    .unwrap_or_default()
                    .to_owned();
                (names[at - 1], names[at]) =
                    (format!("{size} File Create"), format!("{size} File Delete"));
            }
        }
        let is_row = |(row, _): &(&str, usize)| {
            row.get(rules[1].clone())
                .is_some_and(|system| system.contains("Linux"))
        };
        while let Some((row, number)) = lines.next_if(is_row) {
            let (line, cells) = (TextLine { number, text: row }, cells(row, &rules));
            if lines.peek().is_none() && rules.iter().all(|rule| rule.end != row.len()) {
                return Err(line.cut_off(TOOL, "whole line of results"));
            }
            runs.start(TOOL, line);
            runs.level("system", &cells[..2].join(" "));
            // One figure stands in two tables.
            let columns = names
                .iter()
                .zip(&cells)
                .skip(2)
                .filter(|(name, _)| *titles.entry((*name).clone()).or_insert(title) == title);
            for (name, cell) in
                columns.filter(|(name, cell)| *name != "Mhz" && line.part(cell).starts_with_digit())
            {
                let value = line.part(cell).with_unit(&[
                    ("K", 1e3 * scale),
                    ("M", 1e6 * scale),
                    ("", *scale),
                ])?;
                runs.primary(name, unit, value);
            }
        }
    }
    Ok(())
}
