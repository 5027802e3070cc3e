//! `time`, as bash, zsh, csh, GNU, BSD and BusyBox print it.

use crate::error::Result;
use crate::record::import::label;
use crate::record::import::number::{self, clock};
use crate::record::import::runs::Runs;
use crate::record::import::text::{Landmarks, Section, TextLine, labelled, lines};
use crate::record::import::unit::KIB;

const METRICS: [&str; 3] = ["real", "user", "sys"];

const COMMAND: &str = "Command being timed:";
const VERBOSE: [&str; 3] = [
    "Elapsed (wall clock) time (h:mm:ss or m:ss):",
    "User time (seconds):",
    "System time (seconds):",
];
const MEMORY: &str = "Maximum resident set size (kbytes):";
const STATUS: &str = "Exit status:";

/// What a failed command leaves above its times. A shell's own `time` says nothing.
pub const FAILURES: [&str; 4] = [
    "Command exited with non-zero status",
    "Command terminated by signal",
    "command terminated abnormally",
    ": *** [",
];

struct TimeOutput<'a> {
    line: TextLine<'a>,
    /// In the order of `METRICS`.
    seconds: [Option<f64>; 3],
    kibibytes: Option<f64>,
    command: Option<TextLine<'a>>,
    failed: bool,
}

impl<'a> TimeOutput<'a> {
    fn new(line: TextLine<'a>, times: [&str; 3]) -> Option<Self> {
        let seconds = times.map(clock);
        seconds
            .iter()
            .all(Option::is_some)
            .then(|| Self::of(line, seconds))
    }

    fn of(line: TextLine<'a>, seconds: [Option<f64>; 3]) -> Self {
        Self {
            line,
            seconds,
            kibibytes: None,
            command: None,
            failed: false,
        }
    }
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut timings = on_three_lines(text)?;
    timings.extend(verbose(text)?);
    for line in lines(text) {
        timings.extend(on_one_line(line)?);
    }
    timings.sort_by_key(|timing| timing.line.number);

    let deaths = [
        "^C",
        ": command not found",
        "bash: ./",
        "Segmentation fault",
        "(core dumped)",
    ];
    let (failures, mut from) = (Landmarks::with(text, &[&FAILURES[..], &deaths].concat()), 0);
    for timing in timings {
        runs.start("time", timing.line);
        // What went wrong before the command was typed is not its fault.
        if let Some(prompt) = runs.prompt().filter(|_| runs.arguments("time").is_some()) {
            from = from.max(prompt.number);
        }
        if failures.within(from..timing.line.number + 1).is_some() || timing.failed {
            runs.failed(1.0, 1.0);
        }
        from = timing.line.number + 1;
        if let Some(command) = timing.command {
            runs.set("command", command.text.trim_matches('"'));
        } else if let Some(words) = runs.arguments("time") {
            let command = words.into_iter().skip_while(|word| word.starts_with('-'));
            runs.set("command", &Vec::from_iter(command).join(" "));
        }
        let [real, user, sys] = timing.seconds;
        runs.primary("real", "s", real);
        runs.secondary("user", "s", user);
        runs.secondary("sys", "s", sys);
        let memory = timing.kibibytes.filter(|size| *size > 0.0);
        runs.secondary("max-rss", "B", memory.map(|size| size * KIB));
    }
    Ok(())
}

/// bash, BusyBox and `time -p`.
fn on_three_lines<'a>(text: &'a str) -> Result<Vec<TimeOutput<'a>>> {
    let find = |line: TextLine<'a>| {
        // `Before: real 0m1.2s`
        let led = line
            .text
            .split_once(": ")
            .filter(|(lead, _)| label::side(lead).is_some());
        let line = led.map_or(line, |(_, rest)| line.part(rest));
        labelled(line, &METRICS)
            .filter(|(label, rest)| line.word(0).text == *label && clock(rest.text).is_some())
    };
    let blocks: Vec<Section> = Section::all("time", text, ["real"; 2], find).collect();
    // As `grep real` leaves them.
    let only_real = blocks.len() > 1
        && blocks
            .iter()
            .all(|block| !block.has("user") && !block.has("sys"));
    let mut timings = Vec::new();
    for block in blocks {
        if !only_real {
            METRICS
                .iter()
                .try_for_each(|label| block.need(label).map(drop))?;
        }
        let seconds = METRICS.map(|label| clock(block.get(label)?.text));
        timings.push(TimeOutput::of(block.start, seconds));
    }
    Ok(timings)
}

/// GNU `time -v`.
fn verbose(text: &str) -> Result<Vec<TimeOutput<'_>>> {
    let find =
        |line| labelled(line, &[COMMAND, MEMORY, STATUS]).or_else(|| labelled(line, &VERBOSE));
    let mut timings = Vec::new();
    for block in Section::all("time", text, [COMMAND; 2], find) {
        let mut seconds = [None; 3];
        for (seconds, label) in seconds.iter_mut().zip(VERBOSE) {
            let time = block.need(label)?;
            *seconds = Some(clock(time.text).ok_or_else(|| time.expected("a time"))?);
        }
        timings.push(TimeOutput {
            kibibytes: Some(block.count(MEMORY)?),
            command: block.get(COMMAND),
            failed: block.need(STATUS)?.count()? != 0.0,
            ..TimeOutput::of(block.start, seconds)
        });
    }
    Ok(timings)
}

fn on_one_line(line: TextLine<'_>) -> Result<Option<TimeOutput<'_>>> {
    if !["user", " real", "u "]
        .iter()
        .any(|sign| line.text.contains(sign))
    {
        return Ok(None);
    }
    let words: Vec<&str> = line.text.split_whitespace().collect();
    for start in 0..words.len() {
        // The command's own last line may run into the first number.
        let first = words[start].strip_suffix("user").map(|word| {
            let output = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            &word[output.len()..]
        });
        let timing = match (first, &words[start..]) {
            (Some(user), [_, rest @ ..]) if user.contains('.') => gnu(line, user, rest),
            (
                _,
                [real, "real", user, "user", sys, "sys", ..]
                | ["real", real, "user", user, "sys", sys, ..],
            ) if real.contains(char::is_numeric) => TimeOutput::new(line, [real, user, sys]),
            (_, [user, "user", sys, "system", _, "cpu", real, "total", ..]) => {
                let command = line
                    .text
                    .split_once("  ")
                    .map(|(command, _)| line.part(command));
                TimeOutput::new(line, [real, user, sys])
                    .map(|timing| TimeOutput { command, ..timing })
            }
            (_, [user, sys, real, share, ..])
                if user.ends_with('u') && real.contains(':') && share.ends_with('%') =>
            {
                TimeOutput::new(line, [real, user.trim_end_matches('u'), sys])
            }
            (_, [time, "real" | "user", rest @ ..]) if is_cut_off(time, rest) => None,
            _ => continue,
        };
        return timing
            .map(Some)
            .ok_or_else(|| line.expected("a whole line of times"));
    }
    Ok(None)
}

/// Tells the start of a line of times from prose such as `1.5 real users`.
fn is_cut_off(time: &str, rest: &[&str]) -> bool {
    time.contains(['.', ','])
        && clock(time).is_some()
        && rest.first().is_none_or(|next| clock(next).is_some())
}

/// `0.5user 0.1system 0:01.00elapsed 60%CPU (0avgtext+0avgdata 1824maxresident)k`
fn gnu<'a>(line: TextLine<'a>, user: &str, rest: &[&str]) -> Option<TimeOutput<'a>> {
    let before = |label| rest.iter().find_map(|word| word.strip_suffix(label));
    let memory = before("maxresident)k");
    if memory.is_none() && rest.iter().any(|word| word.starts_with('(')) {
        return None;
    }
    Some(TimeOutput {
        kibibytes: memory.and_then(number::printed),
        ..TimeOutput::new(line, [before("elapsed")?, user, before("system")?])?
    })
}
