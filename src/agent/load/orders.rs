//! A generator's life: it connects once, and then works in the slices that it is told to.

use std::io::Write;
use std::time::{Duration, Instant};

use rustix::time::ClockId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::agent::process::seconds;
use crate::error::{Context, Error, Result};

/// A line on the generator's input. Each is answered by a line with a `Result`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum LoadOrder {
    /// The first. Any user could read the password on a command line.
    Connect { password: String },
    /// Sends requests of the kind `part` for `time`, and waits for the last replies. Answered by
    /// its `Progress`, if the generator knows it.
    Slice { time: Duration, part: usize },
    /// For the slices from now on.
    FixedRate(FixedRate),
    /// Answered by `Worked`, for the slices since the last such order.
    Report,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct FixedRate {
    /// Requests a second.
    pub rate: f64,
    /// How long after a slice's end requests that are behind their plan may still be sent.
    pub overtime: Duration,
}

/// Times are in seconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Worked {
    pub result: Value,
    pub real: f64,
    pub cpu: f64,
}

/// Requests whose replies were right, and the time that they took.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub good: u64,
    pub seconds: f64,
}

impl Progress {
    pub fn add(&mut self, more: Self) {
        self.good += more.good;
        self.seconds += more.seconds;
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            good: self.good.saturating_sub(before.good),
            seconds: self.seconds - before.seconds,
        }
    }
}

pub trait Sliced {
    type Result: Serialize;

    /// Nothing is under way when it returns, so the server can be stopped.
    fn slice(&mut self, time: Duration, part: usize) -> Result<()>;

    fn hold_rate(&mut self, _fixed: FixedRate) -> Result<()> {
        Err(Error::failed("this generator cannot hold a rate"))
    }

    /// Since the last report.
    fn progress(&self) -> Option<Progress> {
        None
    }

    /// What came of the slices since the last report.
    fn report(&mut self) -> Result<Self::Result>;
}

pub fn obey<G: Sliced>(connect: impl Fn(&str) -> Result<G>) -> Result<()> {
    let (mut generator, mut worked) = (None, Worked::default());
    let mut answer = |order| match (order, &mut generator) {
        (LoadOrder::Connect { password }, generator) => {
            *generator = Some(connect(&password)?);
            Ok(Value::Null)
        }
        (_, None) => Err(Error::failed("the generator is not connected")),
        (LoadOrder::Slice { time, part }, Some(generator)) => {
            let before = generator.progress().unwrap_or_default();
            let (start, cpu) = (Instant::now(), seconds(ClockId::ProcessCPUTime));
            generator.slice(time, part)?;
            worked.real += start.elapsed().as_secs_f64();
            worked.cpu += seconds(ClockId::ProcessCPUTime) - cpu;
            Ok(json!(generator.progress().map(|now| now.since(before))))
        }
        (LoadOrder::FixedRate(fixed), Some(generator)) => {
            generator.hold_rate(fixed).map(|()| Value::Null)
        }
        (LoadOrder::Report, Some(generator)) => {
            worked.result = json!(generator.report()?);
            Ok(json!(std::mem::take(&mut worked)))
        }
    };
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let order = serde_json::from_str(&line).cannot("read an order")?;
        let line = format!("{}\n", json!(answer(order)));
        (std::io::stdout().write_all(line.as_bytes())).cannot("answer an order")?;
    }
    Ok(())
}
