//! What becomes of a timed command's stdout. It explains a failure, but a file is slower to write to
//! than `/dev/null`. So it is kept only while that costs next to nothing, and for all variants alike.

use crate::agent::process::quote_end;
use crate::error::Error;
use crate::record::Transfers;

/// Generous guesses at what a file costs.
const SECONDS_PER_WRITE: f64 = 5e-6;
const SECONDS_PER_BYTE: f64 = 2e-9;

/// What that may come to: a share of the run, or a few lines.
const MOST_SHARE: f64 = 0.001;
const FEW_LINES: f64 = 4.5 * SECONDS_PER_WRITE;
const MOST_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct StdoutCost {
    /// Unknown until a run has been looked at.
    is_negligible: Option<bool>,
}

impl StdoutCost {
    pub fn is_negligible(&self) -> bool {
        self.is_negligible == Some(true)
    }

    /// A run of `seconds` has printed `bytes`, with some of the calls in `io`.
    pub fn note(&mut self, bytes: u64, io: Option<Transfers>, seconds: f64) {
        let writes = io.map_or(bytes, |io| io.writes.min(bytes));
        let cost = writes as f64 * SECONDS_PER_WRITE + bytes as f64 * SECONDS_PER_BYTE;
        let is_low = bytes <= MOST_BYTES && cost <= FEW_LINES.max(MOST_SHARE * seconds);
        *self.is_negligible.get_or_insert(true) &= is_low;
    }
}

/// `error` followed by the last lines of both streams.
pub fn explain(mut error: Error, stdout: &str, stderr: &str) -> Error {
    let is_text = !stdout.trim().is_empty() && !stdout.contains('\0');
    if is_text {
        error.message += "\n  its stdout ends:";
        error = quote_end(stdout, error);
        if !stderr.trim().is_empty() {
            error.message += "\n  its stderr ends:";
        }
    }
    quote_end(stderr, error)
}
