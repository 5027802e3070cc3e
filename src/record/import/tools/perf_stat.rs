//! `perf stat`.

use super::time::FAILURES;
use crate::error::Result;
use crate::record::import::number;
use crate::record::import::runs::Runs;
use crate::record::import::spread::Spread;
use crate::record::import::text::{Landmarks, TextLine, lines};

const TOOL: &str = "perf-stat";

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let deaths = [
        ": Segmentation fault",
        ": Killed",
        ": Aborted",
        ": Interrupt",
        "Workload failed",
    ];
    let (failures, mut from) = (Landmarks::with(text, &[&FAILURES[..], &deaths].concat()), 0);
    // The header of a run that has no elapsed time yet.
    let mut open: Option<TextLine> = None;
    let mut has_run = false;
    for line in lines(text) {
        let header = line.between("Performance counter stats for ", "\n");
        let elapsed = line.text.contains(" seconds time elapsed") && line.starts_with_digit();
        if let Some(earlier) = open.filter(|_| header.is_some()) {
            return Err(earlier.cut_off("perf stat", "elapsed time"));
        } else if header.is_some() || (elapsed && open.is_none()) {
            (open, has_run) = (header, true);
            runs.start(TOOL, line);
            let command =
                header.and_then(|header| header.text.strip_prefix('\'')?.rsplit_once('\''));
            runs.setting("command", command.map(|(command, _)| line.part(command)));
            if failures
                .within(std::mem::replace(&mut from, line.number)..line.number)
                .is_some()
            {
                runs.failed(1.0, 1.0);
            }
        }
        if elapsed {
            let header = open
                .take()
                .and_then(|header| header.text.strip_suffix(" runs):")?.rsplit_once('('));
            add_elapsed(line, header.and_then(|(_, count)| count.parse().ok()), runs)?;
        } else if open.is_some() && line.starts_with_digit() {
            counter(line, runs)?;
        } else if let (true, "seconds", metric @ ("user" | "sys")) =
            (has_run, line.word(1).text, line.word(2).text)
        {
            runs.secondary(metric, "s", line.word(0).value()?);
        }
    }
    open.map_or(Ok(()), |header| {
        Err(header.cut_off("perf stat", "elapsed time"))
    })
}

fn add_elapsed(line: TextLine, count: Option<usize>, runs: &mut Runs) -> Result<()> {
    let mean = line.word(0).value()?;
    // `+-` is the standard error of the mean: in seconds, or in old versions only as a share.
    let error = match line.word(1).text {
        "+-" => line.word(2).value()?,
        _ => line
            .between("+-", "%")
            .and_then(|share| Some(number::printed(share.text)? * mean? / 100.0)),
    };
    match (mean, error, count) {
        (Some(mean), Some(error), Some(count)) => {
            let (deviation, step) = (
                error * (count as f64).sqrt(),
                number::step(line.word(0).text),
            );
            runs.begin_invocation();
            runs.spread(
                "real",
                &Spread {
                    runs: count,
                    mean,
                    deviation,
                    range: None,
                    step,
                },
            );
            runs.end_invocation();
        }
        _ => runs.primary("real", "s", mean),
    }
    Ok(())
}

/// `1,234.56 msec task-clock # 0.9 CPUs utilized`, with the locale's marks.
fn counter(line: TextLine, runs: &mut Runs) -> Result<()> {
    let (figure, rest) = line
        .text
        .split_at(line.text.find(char::is_alphabetic).unwrap_or(0));
    let words = Vec::from_iter(
        rest.split(['#', '(', '['])
            .next()
            .unwrap_or_default()
            .split_whitespace(),
    );
    let digits = String::from_iter(figure.matches(|c: char| c.is_ascii_digit()));
    let decimals = figure
        .trim_end()
        .rsplit_once(['.', ','])
        .map_or(0, |(_, fraction)| fraction.len());
    let scaled = |scale| line.part(&digits).scaled(scale);
    match words[..] {
        _ if !figure.ends_with([' ', '\t']) => {}
        // A clock has two decimals, or six in old versions. Three are a group of digits.
        ["msec", name] | [name] if name.contains("-clock") && [2, 6].contains(&decimals) => {
            runs.secondary(name, "s", scaled(1e-3 * 0.1_f64.powi(decimals as i32))?);
        }
        [name] if !name.contains("-clock") && [0, 3].contains(&decimals) => {
            runs.secondary(name, "count", scaled(1.0)?)
        }
        _ => {}
    }
    Ok(())
}
