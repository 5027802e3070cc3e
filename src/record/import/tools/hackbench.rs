//! hackbench, from rt-tests and before.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{Section, TextLine, labelled};

const TOOL: &str = "hackbench";
/// `Running in process mode with 10 groups using 40 file descriptors each`, or `Running with 10*40`.
const OPENER: &str = "Running ";
const MESSAGES: &str = "Each sender will pass";
const TIME: &str = "Time:";

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let is_opener = |rest: &TextLine| rest.text.contains("(== ") && rest.text.contains(" tasks");
    let find = |line| {
        labelled(line, &[OPENER, MESSAGES, TIME]).filter(|(label, rest)| match *label {
            OPENER => is_opener(rest),
            TIME => rest.words().count() == 1 && rest.value().is_ok(),
            _ => true,
        })
    };
    // A time alone could be any program's.
    let is_named = runs.asked.is_some() || text.contains(TOOL);
    let blocks = Section::all(TOOL, text, [OPENER, TIME], find);
    let blocks = blocks.filter(|block| is_named || block.has_any(&[OPENER, MESSAGES]));
    runs.each(blocks, &["(error: "], |block, runs| {
        runs.start(TOOL, block.start);
        let part = |label, open, close| block.get(label)?.between(open, close);
        runs.setting("mode", part(OPENER, "in ", " mode"));
        runs.setting(
            "tasks",
            part(OPENER, "(== ", " ").map(|tasks| tasks.part(tasks.text.trim_end_matches(')'))),
        );
        runs.setting("file descriptors", part(OPENER, "using ", " "));
        runs.setting("messages", part(MESSAGES, "", " "));
        runs.setting("message size", part(MESSAGES, " of ", " "));
        runs.options(TOOL, &[("pipes", "-p --pipe -pipe", "no")]);
        if !block.has_any(&[OPENER, MESSAGES])
            && let Some(arguments) = runs.arguments(TOOL)
        {
            runs.set("arguments", &arguments.join(" "));
        }
        runs.primary("time", "s", block.need(TIME)?.with_decimals(3)?);
        Ok(())
    })
}
