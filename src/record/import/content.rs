//! Tells what a text is by its content, and reads it.

use super::merge::Loaded;
use super::runs::Runs;
use super::tools::{TOOLS, Tool};
use super::{table, text};
use crate::error::{Error, Result};
use crate::record::Dataset;
use crate::record::results::{Contents, is_results};
use crate::suggest;

/// Every tool's parser looks at every line, so their limit is lower than a table's.
const OUTPUT_LIMIT_MIB: usize = 32;

/// The names that `read_as` takes.
pub fn tools() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|tool| tool.names).copied()
}

/// Reads a results file, a table or any known tool's output, recognised by its content.
pub fn read(text: &str) -> Result<Dataset> {
    source(text).map(Loaded::finish)
}

/// Reads the output of `tool`, whatever else stands around it.
pub fn read_as(tool: &str, text: &str) -> Result<Dataset> {
    let known = TOOLS.iter().find(|known| known.names.contains(&tool));
    let known = known.ok_or_else(|| suggest::unknown("importer", tool, tools()))?;
    let found = output(text, std::slice::from_ref(known), Some(tool))?;
    found.map(Loaded::finish).ok_or_else(|| {
        Error::usage(format!("found no result of {tool} in the output"))
            .hint("run the command by hand, and check that it prints its summary")
    })
}

pub fn source(text: &str) -> Result<Loaded> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Error::usage("the file is empty")
            .hint("siege and time print to stderr: save their output with `> FILE 2>&1`"));
    }
    if is_results(text) {
        return Ok(Contents::parse(text)?.into());
    }
    if let Some(offset) = text.find('\0') {
        return Err(Error::usage("this is binary data, not text")
            .hint("unpack an archive first; save a spreadsheet as CSV UTF-8")
            .at(text::place(text, offset)));
    }
    match table::read(text) {
        Ok(Some(data)) => return Ok(data.into()),
        // The text around a tool's output may hold a small table of its own.
        Err(error) => return output(text, TOOLS, None).ok().flatten().ok_or(error),
        Ok(None) => {}
    }
    output(text, TOOLS, None)?.ok_or_else(|| {
        let first = text.trim_start();
        Error::usage(format!(
            "unknown format: no table with a `value` column and no tool's result, in text that begins `{}`",
            text::excerpt(first)
        ))
        .hint(format!(
            "spectax reads its own results files, CSV with a header, and the unedited output of {}",
            tools().collect::<Vec<_>>().join(", ")
        ))
        .at(text::place(text, text.len() - first.len()))
    })
}

/// All that these tools printed in `text`, which may hold several, as after `time bonnie++`.
fn output(text: &str, tools: &[Tool], asked: Option<&str>) -> Result<Option<Loaded>> {
    if text.len() > OUTPUT_LIMIT_MIB << 20 {
        return Err(Error::usage(format!(
            "this is no table with a `value` column, and it is over the limit of {OUTPUT_LIMIT_MIB} MiB for a tool's output"
        ))
        .hint("cut out the progress or per-request lines, and keep the summaries"));
    }
    let text = text::plain(text);
    let mut runs = Runs::new(asked);
    for tool in tools {
        (tool.read)(&text, &mut runs)?;
    }
    runs.finish()
}
