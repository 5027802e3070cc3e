//! Tells what a text is by its content, and reads it.

use super::merge::Loaded;
use super::runs::Runs;
use super::tools::{TOOLS, Tool};
use super::{table, text, wide};
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::record::Dataset;
use crate::record::results::{Contents, is_results};
use crate::suggest;

/// Many tools' parsers look at every line, so their limit is lower than a table's.
const OUTPUT_LIMIT_MIB: usize = 32;

/// Known tools' other forms: a sign of each, its name, and how to get a form that is read.
#[rustfmt::skip]
const UNREAD: [(&str, &str, &str); 6] = [
    ("dispatching hogs", "stress-ng's output without metrics", "run it with --metrics-brief"),
    (";fio-", "fio's terse output", "run it with --output-format=json"),
    (",msec,task-clock", "perf stat's CSV, without the elapsed time", "run it without -x"),
    ("\"counter-value\"", "perf stat's JSON, without the elapsed time", "run it without -j"),
    ("name,iterations,real_time", "Google Benchmark's CSV", "run it with --benchmark_format=json"),
    (" vs base ", "benchstat's summary", "give the output of `go test -bench` to `spectax compare`"),
];

/// The names that `read_as` takes.
pub fn tools() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|tool| tool.names).copied()
}

/// Reads a results file, a table or any known tool's output, recognised by its content.
pub fn read(text: &str) -> Result<Dataset> {
    recognise(text)?.results()?.finish()
}

/// Reads the output of `tool`, whatever else stands around it.
pub fn read_as(tool: &str, text: &str) -> Result<Dataset> {
    let known = TOOLS.iter().find(|known| known.names.contains(&tool));
    let known = known.ok_or_else(|| suggest::unknown("importer", tool, tools()))?;
    let found = output(&plain(text)?, std::slice::from_ref(known), Some(tool))?;
    let none = || {
        Error::usage(format!("found no result of {tool} in the output"))
            .hint("run the command by hand, and check that it prints its summary")
    };
    found.ok_or_else(none)?.finish()
}

/// A machine's state, whatever else stands around it.
pub fn host(text: &str) -> Result<HostState> {
    let none = || {
        Error::usage("this shows no CPU and no vulnerability").hint(
            "paste the output of `lscpu` or of `grep . /sys/devices/system/cpu/vulnerabilities/*`, or give a folder with a copy of a machine's proc and sys",
        )
    };
    text::host(&plain(text)?, |_| true)?.ok_or_else(none)
}

pub enum Content {
    Results(Loaded),
    /// Notes and logs hold such tables too, so beside other results it is none.
    WideTable(Result<Loaded>),
    /// A machine's state, and no result.
    Host(Box<HostState>),
    /// Why it is none of these.
    Other(Error),
}

impl Content {
    pub fn results(self) -> Result<Loaded> {
        match self {
            Self::Results(results) => Ok(results),
            Self::WideTable(table) => table,
            Self::Host(_) => Err(Error::usage("this is a machine's state, with no benchmark's result")
                .hint("`spectax inspect --root FILE` reads it; beside a result, `spectax compare` does too")),
            Self::Other(error) => Err(error),
        }
    }
}

/// An error is for text that was recognised, and is damaged.
pub fn recognise(text: &str) -> Result<Content> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        let error = Error::usage("the file is empty").hint(
            "siege, perf stat and time print to stderr: save their output with `> FILE 2>&1`",
        );
        return Ok(Content::Other(error));
    }
    if is_results(text) {
        return Ok(Content::Results(Contents::parse(text)?.into()));
    }
    if let Some(offset) = text.find('\0') {
        let error = Error::usage("this is binary data, not text")
            .hint("unpack an archive first; save a spreadsheet as CSV UTF-8");
        return Ok(Content::Other(error.at(text::place(text, offset))));
    }
    match table::read(text) {
        Ok(Some(data)) => return Ok(Content::Results(data.into())),
        // The text around a tool's output may hold a small table of its own.
        Err(error) => {
            let found = plain(text).and_then(|text| output(&text, TOOLS, None));
            return found.ok().flatten().map(Content::Results).ok_or(error);
        }
        Ok(None) => {}
    }
    match plain(text) {
        Ok(text) => paste(&text),
        Err(error) => Ok(Content::Other(error)),
    }
}

fn paste(text: &str) -> Result<Content> {
    if let Some(results) = output(text, TOOLS, None)? {
        return Ok(Content::Results(results));
    }
    let table = match wide::read(text) {
        Ok(Some(table)) => return Ok(Content::WideTable(Ok(table))),
        other => other,
    };
    if let Some(host) = text::host(text, |_| true)? {
        return Ok(Content::Host(Box::new(host)));
    }
    if let Err(error) = table {
        return Ok(Content::WideTable(Err(error)));
    }
    if let Some((_, what, remedy)) = UNREAD.iter().find(|(sign, ..)| text.contains(sign)) {
        let error = Error::usage(format!("this is {what}, which is not read"));
        return Ok(Content::Other(error.hint(*remedy)));
    }
    let first = text.trim_start();
    let error = Error::usage(format!(
        "unknown format: no table and no tool's result, in text that begins `{}`",
        text::excerpt(first)
    ))
    .hint(format!(
        "spectax reads its own results files, tables with a `value` column or a column for each side, and the unedited output of {}",
        tools().collect::<Vec<_>>().join(", ")
    ));
    Ok(Content::Other(
        error.at(text::place(text, text.len() - first.len())),
    ))
}

fn plain(text: &str) -> Result<String> {
    if text.len() > OUTPUT_LIMIT_MIB << 20 {
        return Err(Error::usage(format!(
            "this is no table with a `value` column, and it is over the limit of {OUTPUT_LIMIT_MIB} MiB for a tool's output"
        ))
        .hint("cut out the progress or per-request lines, and keep the summaries"));
    }
    Ok(text::plain(text))
}

/// All that these tools printed in `text`, which may hold several, as after `time bonnie++`.
fn output(text: &str, tools: &[Tool], asked: Option<&str>) -> Result<Option<Loaded>> {
    let mut runs = Runs::new(text, asked);
    for tool in tools.iter().filter(|tool| tool.may_be_in(text)) {
        (tool.read)(text, &mut runs)?;
    }
    runs.finish()
}
