//! A load of HTTP/1.1 requests, shared out among threads.

mod generator;
mod settings;

use std::net::ToSocketAddrs;
use std::time::Instant;

pub use settings::Http;

use super::tally::{RequestTally, Served};
use crate::error::{Context, Error, Result};
use generator::Generator;

impl Http {
    pub fn run(&self) -> Result<Served> {
        let find = format!("find {}", self.server);
        let address = self.server.to_socket_addrs().cannot(&find)?.next();
        let address = address.ok_or("it has no address").cannot(&find)?;
        let threads = self.threads.clamp(1, self.connections.max(1));
        let mut generators = (0..threads)
            .map(|index| Generator::new(self, address, index, threads))
            .collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        std::thread::scope(|scope| {
            let Some((first, others)) = generators.split_first_mut() else {
                return Ok(());
            };
            let others: Vec<_> = others
                .iter_mut()
                .map(|other| std::thread::Builder::new().spawn_scoped(scope, || other.run(start)))
                .collect();
            first.run(start)?;
            others.into_iter().try_for_each(|thread| {
                let ended = thread.cannot("start a thread")?.join();
                ended.unwrap_or_else(|_| Err(Error::failed("a generator thread failed")))
            })
        })?;
        let took = start.elapsed().max(self.time);
        let mut tally = RequestTally::new()?;
        for generator in generators {
            tally.add(generator.tally)?;
        }
        tally.finish(took)
    }
}

#[cfg(test)]
mod tests;
