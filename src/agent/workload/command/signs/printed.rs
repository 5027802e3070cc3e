//! Which lines of a program's output read as errors.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};

use crate::agent::process::Capture;
use crate::error::{Context, Result};
use crate::record::Printed;

/// Bytes that are looked at.
const LOOKED_AT: usize = 16 << 10;

/// In lower case. A line that starts with one of the first two is an error wherever it stands.
#[rustfmt::skip]
const PHRASES: &[&str] = &[
    "error", "fatal", "errors", "err", "fail", "fails", "failed", "failure", "failures", "cannot", "can't",
    "could not", "couldn't", "unable", "unknown", "invalid", "illegal", "bad", "unrecognized",
    "unrecognised", "unsupported", "not supported", "unavailable", "not available", "not found", "no such",
    "does not exist", "missing", "denied", "not permitted", "refused", "timed out", "out of memory",
    "no space", "exception", "traceback", "panic", "panicked", "segmentation fault", "aborted",
    "aborting", "giving up", "killed", "usage",
];

/// For a stream of messages.
pub fn printed(output: &Capture) -> Printed {
    match output.bytes() {
        0 => Printed::default(),
        bytes => of_messages(bytes, &output.last(LOOKED_AT as u64)),
    }
}

pub fn of_messages(bytes: u64, text: &str) -> Printed {
    let text = anstream::adapter::strip_str(text).to_string();
    tally(
        bytes,
        text.lines().filter_map(|line| Some(complaint(line)?.1)),
    )
}

/// For a stream that may be data, which may hold any word. Messages come first or last.
fn of_data(bytes: u64, text: &str) -> Printed {
    let text = anstream::adapter::strip_str(text).to_string();
    let lines = Vec::from_iter(text.lines());
    let is_error = |(index, line): (usize, &&str)| {
        let (at, phrase) = complaint(line)?;
        let leads = at == 0 && PHRASES[..2].contains(&phrase);
        (leads || index < 2 || index + 5 >= lines.len()).then_some(phrase)
    };
    tally(bytes, lines.iter().enumerate().filter_map(is_error))
}

fn tally(bytes: u64, phrases: impl Iterator<Item = &'static str>) -> Printed {
    let (errors, phrase) = phrases.fold((0, ""), |(count, _), phrase| (count + 1, phrase));
    Printed {
        bytes,
        errors,
        phrase: phrase.to_owned(),
    }
}

/// The first phrase in `line` that is not counted as zero, and the word at which it stands.
fn complaint(line: &str) -> Option<(usize, &'static str)> {
    let line = line.to_lowercase();
    // File names and flags stay whole.
    let words = line.split(|c: char| !c.is_alphanumeric() && !"'_./-".contains(c));
    let words = words.map(|word| word.trim_end_matches('.').trim_matches('\''));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let number = |word: &&str| word.parse::<f64>().ok();
    (0..words.len()).find_map(|at| {
        let is_here = |phrase: &&str| match phrase.split_once(' ') {
            Some((first, second)) => words[at..].starts_with(&[first, second]),
            // As in `ValueError`.
            None if ["error", "exception"].contains(phrase) => {
                words[at].ends_with(phrase) && !words[at].contains(['-', '_', '/'])
            }
            None => words[at] == *phrase,
        };
        let phrase = PHRASES.iter().copied().find(is_here)?;
        let before = words[..at].last();
        let count = before
            .and_then(number)
            .or_else(|| words[at..].iter().take(3).find_map(number));
        let denied = before.is_some_and(|word| ["no", "without"].contains(word));
        (!denied && count != Some(0.0)).then_some((at, phrase))
    })
}

/// Takes output of any length, and keeps both its ends.
pub struct Tap(Arc<(PipeReader, Mutex<Ends>)>);

#[derive(Default)]
struct Ends {
    bytes: u64,
    kept: Vec<u8>,
}

impl Tap {
    pub fn new() -> Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe().cannot("create a pipe")?;
        rustix::io::ioctl_fionbio(&reader, true).cannot("set up a pipe")?;
        let tap = Self(Arc::new((reader, Mutex::default())));
        // It outlives the run if a daemon keeps the pipe, which must not break under that.
        let drain = Self(Arc::clone(&tap.0));
        let drain = move || {
            while drain.take(&mut drain.ends()) != Some(0) {
                let _ = poll(&mut [PollFd::new(&drain.0.0, PollFlags::IN)], None);
            }
        };
        let thread = std::thread::Builder::new().spawn(drain);
        thread.cannot("start a thread")?;
        Ok((tap, writer))
    }

    pub fn printed(&self) -> Printed {
        let mut ends = self.ends();
        self.take(&mut ends);
        let is_text = !ends.kept.contains(&0);
        of_data(
            ends.bytes,
            &String::from_utf8_lossy(if is_text { &ends.kept } else { &[] }),
        )
    }

    /// The last of what has come.
    pub fn end(&self) -> String {
        let mut ends = self.ends();
        self.take(&mut ends);
        let start = ends.kept.len().saturating_sub(LOOKED_AT);
        String::from_utf8_lossy(&ends.kept[start..]).into_owned()
    }

    fn ends(&self) -> std::sync::MutexGuard<'_, Ends> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As much as a pipe holds. None if it is empty, and 0 at its end.
    fn take(&self, ends: &mut Ends) -> Option<usize> {
        let mut buffer = [0; 64 << 10];
        let length = (&self.0.0).read(&mut buffer).ok()?;
        ends.bytes += length as u64;
        ends.kept.extend(&buffer[..length]);
        if ends.kept.len() > 2 * LOOKED_AT {
            ends.kept.drain(LOOKED_AT..ends.kept.len() - LOOKED_AT);
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn errors_are_told_from_counts_of_none_and_from_names() {
        for (line, phrase) in [
            ("gzip: in.txt: No such file or directory", "no such"),
            ("KeyError: 'mode'", "error"),
            ("\x1b[31mERROR\x1b[0m at step 3", "error"),
            ("Failed requests:        17", "failed"),
            ("12 passed, 0 failed, 2 errors", "errors"),
            ("Could not connect to Redis", "could not"),
            ("Failed requests:        0", ""),
            ("ignored errors: 0 (0.00 per sec.)", ""),
            ("0 errors in 12 files", ""),
            ("finished without errors.", ""),
            ("cc -Werror -c src/error.c -o on_error", ""),
            ("200+0 records in", ""),
        ] {
            assert_eq!(of_messages(0, line).phrase, phrase, "{line}");
        }
    }

    #[test]
    fn a_tap_finds_an_error_after_much_data_but_none_in_it() {
        let data = "a\nb\nthis line is invalid\nc\nd\ne\nf\ng\n".repeat(20_000);
        for (end, errors) in [("", 0), ("giving up\n", 1)] {
            let (tap, mut writer) = Tap::new().unwrap();
            write!(writer, "{data}{end}").unwrap();
            let printed = tap.printed();
            let bytes = (data.len() + end.len()) as u64;
            assert_eq!((printed.bytes, printed.errors), (bytes, errors));
        }
    }
}
