//! What a command gives back: reports on stdout, everything else on stderr, and an exit code.

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};

use crate::error::{Context, Error, Result};
use crate::prose::printable_lines;

/// The exit codes are part of the contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    AboveLimit = 1,
    BadInput = 2,
    CouldNotRun = 3,
    CouldNotTell = 4,
    Interrupted = 130,
}

/// Colour is dropped where stdout is no terminal. A reader that has left (`| head`) is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to standard output"),
    }
}

pub fn log(line: &str) {
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn error(error: &Error) {
    let (red, bold) = (AnsiColor::Red.on_default().bold(), Style::new().bold());
    log(&format!(
        "{red}error:{red:#} {}",
        printable_lines(&error.message)
    ));
    if let Some(hint) = &error.hint {
        log(&format!("{bold}hint:{bold:#} {}", printable_lines(hint)));
    }
}

/// Lets a clap value parser show our error and its hint.
pub fn flag<T>(parse: fn(&str) -> Result<T>) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        parse(text).map_err(|error| match error.hint {
            Some(hint) => format!("{}; {hint}", error.message),
            None => error.message,
        })
    }
}
