//! What to type in place of hyperfine's flags.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::error::Error;

#[rustfmt::skip]
const FLAGS: [(&str, &str); 10] = [
    ("-L --parameter-list", "give a list as --vary param.NAME=a,b"),
    ("-P --parameter-scan -D --parameter-step-size", "give a range as --vary param.NAME=1..8, or 0..100:25 with a step"),
    ("-r --runs -m --min-runs -M --max-runs", "give --rounds N, or a time as --budget"),
    ("-p", "write --prepare"),
    ("-s", "write --setup"),
    ("--command-name", "write --name"),
    ("-N -S --shell", "a plain -c line gets no shell, and any other /bin/sh; for bash, end with -- bash -c LINE"),
    ("--export-json", "give --format json, and send the output to a file"),
    ("--export-csv", "give --format csv, and send the output to a file"),
    ("--export-markdown", "give --format markdown, and send the output to a file"),
];

/// For an argument that a command which measures does not know, and hyperfine does.
pub fn translate(error: &clap::Error, command: &str) -> Option<Error> {
    let measures = ["run", "explain", "bisect"].contains(&command);
    (measures && error.kind() == ErrorKind::UnknownArgument).then_some(())?;
    let Some(ContextValue::String(typed)) = error.get(ContextKind::InvalidArg) else {
        return None;
    };
    let has_it = |(flags, _): &&(&str, &str)| flags.split(' ').any(|flag| flag == typed);
    let hint = match FLAGS.iter().find(has_it) {
        Some((_, hint)) => hint,
        None if typed.starts_with('-') => return None,
        None => "put -c before each line to measure, or `--` before one command's words",
    };
    Some(Error::usage(format!("unexpected argument `{typed}`")).hint(hint))
}
