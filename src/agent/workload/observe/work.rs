//! The user's count of the work that a machine has done.

use std::time::{Duration, Instant};

use crate::agent::process::{self, quote_end};
use crate::error::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Work {
    units: f64,
    at: Instant,
}

impl Work {
    pub fn read(line: &str) -> Result<Self> {
        let start = Instant::now();
        let output = process::run_for_stdout(&mut process::shell(line), "the counter", TIMEOUT)?;
        let units = number(&output).ok_or_else(|| {
            let error = Error::failed("the counter did not print exactly one number");
            quote_end(&output, error)
                .hint("make it print the running total alone, as with grep or awk")
        })?;
        Ok(Self {
            units,
            at: start + start.elapsed() / 2,
        })
    }

    pub fn rate_since(&self, before: &Self) -> f64 {
        (self.units - before.units) / (self.at - before.at).as_secs_f64()
    }
}

/// The one number in `text`, which may have a label, as in `total_commands_processed:1234`.
fn number(text: &str) -> Option<f64> {
    let words = text.split(|c: char| c.is_whitespace() || c == ':' || c == '=');
    let mut numbers = words.filter_map(|word| word.parse().ok().filter(|n: &f64| n.is_finite()));
    numbers.next().filter(|_| numbers.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_have_a_label_but_no_rival() {
        for text in [
            "1200\n",
            "total_commands_processed:1200\r\n",
            "http2_total{code=\"200\"} 1.2e3",
            "Queries\t1200",
        ] {
            assert_eq!(number(text), Some(1200.0), "{text}");
        }
        for text in ["", "nan", "1,200", "1 200", "12\n13\n"] {
            assert_eq!(number(text), None, "{text}");
        }
    }
}
