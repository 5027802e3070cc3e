//! stress-ng's table of metrics. Each stressor is a workload.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Landmarks, TextLine, lines};

const TOOL: &str = "stress-ng";

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let hogs = Landmarks::find(text, |line| line.between("dispatching hogs:", "\n"));
    let versions = Landmarks::find(text, |line| {
        let line = message(line);
        line.after("stress-ng, version")
            .or(line.after("stress-ng "))
            .filter(|rest| rest.starts_with_digit())
    });
    let failures = Landmarks::with(text, &["unsuccessful run", "stress-ng: fail:"]);
    // The open table's header, and whether it has had a row.
    let mut table: Option<(TextLine, bool)> = None;
    for line in lines(text).map(message) {
        let is_row = line.words().count() >= 7
            && line
                .words()
                .skip(1)
                .take(6)
                .all(|word| word.value().is_ok());
        if line.word(0).text == "stressor" && line.word(1).text == "bogo" {
            table = Some((line, false));
        } else if let Some((_, has_row)) = table.as_mut().filter(|_| is_row) {
            *has_row = true;
            let (name, hogs_above) = (line.word(0).text, hogs.above(line.number));
            runs.start(&format!("{TOOL} {name}"), line);
            // Stressors that run together slow each other.
            runs.setting("hogs", hogs_above);
            runs.setting(
                "version",
                versions.above(line.number).map(|rest| rest.word(0)),
            );
            if let Some(arguments) = runs.arguments(TOOL) {
                let is_own =
                    |word: &str| word.starts_with(&format!("--{name}-")) && !word.contains("-ops");
                let own = arguments
                    .chunk_by(|_, next| !next.starts_with('-'))
                    .filter(|option| is_own(option[0]));
                runs.set(
                    "options",
                    &Vec::from_iter(own.flatten().copied())
                        .join(" ")
                        .replace('=', " "),
                );
            }
            let next = hogs
                .within(line.number..usize::MAX)
                .map_or(usize::MAX, |next| next.number);
            if failures
                .within(hogs_above.map_or(0, |hogs| hogs.number)..next)
                .is_some()
            {
                runs.failed(1.0, 1.0);
            }
            runs.primary("rate", "1/s", line.word(5).value()?);
        } else if table.is_some_and(|(_, has_row)| has_row) {
            table = None;
        }
    }
    match (table, hogs.above(usize::MAX)) {
        (Some((header, false)), _) => Err(header.cut_off(TOOL, "whole line of metrics")),
        (_, Some(last))
            if !text.contains("bogo ops")
                && text.contains("run completed")
                && runs.asked.is_some() =>
        {
            Err(last
                .cut_off(TOOL, "table of metrics")
                .hint("run it with --metrics-brief"))
        }
        _ => Ok(()),
    }
}

/// Without `stress-ng: metrc: [123]`.
fn message(line: TextLine<'_>) -> TextLine<'_> {
    let rest = line
        .between("stress-ng: ", "\n")
        .and_then(|rest| rest.between("] ", "\n"));
    rest.unwrap_or(line)
}
