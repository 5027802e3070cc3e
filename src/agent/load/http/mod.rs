//! A load of HTTP/1.1 requests, shared out among threads.

mod generator;
mod settings;

use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

pub use settings::Http;

use super::orders::{FixedRate, Progress, Sliced};
use super::tally::{RequestTally, Served};
use crate::error::{Context, Error, Result};
use generator::Generator;

pub struct HttpLoad<'a> {
    generators: Vec<Generator<'a>>,
    took: Duration,
}

impl Http {
    pub fn open(&self) -> Result<HttpLoad<'_>> {
        let find = format!("find {}", self.server);
        let address = self.server.to_socket_addrs().cannot(&find)?.next();
        let address = address.ok_or("it has no address").cannot(&find)?;
        let threads = self.threads.clamp(1, self.connections.max(1));
        let generators = (0..threads)
            .map(|index| Generator::new(self, address, index, threads))
            .collect::<Result<Vec<_>>>()?;
        let took = Duration::ZERO;
        Ok(HttpLoad { generators, took })
    }
}

impl Sliced for HttpLoad<'_> {
    type Result = Served;

    fn slice(&mut self, time: Duration, _part: usize) -> Result<()> {
        let start = Instant::now();
        std::thread::scope(|scope| {
            let Some((first, others)) = self.generators.split_first_mut() else {
                return Ok(());
            };
            let others: Vec<_> = others
                .iter_mut()
                .map(|other| {
                    std::thread::Builder::new().spawn_scoped(scope, || other.run(start, time))
                })
                .collect();
            first.run(start, time)?;
            others.into_iter().try_for_each(|thread| {
                let ended = thread.cannot("start a thread")?.join();
                ended.unwrap_or_else(|_| Err(Error::failed("a generator thread failed")))
            })
        })?;
        self.took += start.elapsed().max(time);
        Ok(())
    }

    fn hold_rate(&mut self, fixed: FixedRate) -> Result<()> {
        (self.generators.iter_mut()).for_each(|it| it.fixed = Some(fixed));
        Ok(())
    }

    fn progress(&self) -> Option<Progress> {
        Some(Progress {
            good: self
                .generators
                .iter()
                .map(|it| it.tally.good_so_far())
                .sum(),
            seconds: self.took.as_secs_f64(),
        })
    }

    fn report(&mut self) -> Result<Served> {
        let mut tally = RequestTally::new()?;
        for generator in &mut self.generators {
            tally.add(std::mem::replace(
                &mut generator.tally,
                RequestTally::new()?,
            ))?;
        }
        tally.finish(std::mem::take(&mut self.took))
    }
}

#[cfg(test)]
mod tests;
