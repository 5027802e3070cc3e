//! Load generators, and the two small servers that stand opposite them. Each runs in a process
//! of its own, so that it has its own CPU and no factor reaches it by accident.

mod backend;
mod dialogue;
mod http;
mod mariadb;
mod orders;
mod postgresql;
mod redis;
mod reply;
mod tally;
mod udp;

use std::net::SocketAddr;
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use dialogue::Callers;
pub use http::Http;
pub use mariadb::Oltp;
pub use orders::{FixedRate, LoadOrder, Progress, Worked};
pub use postgresql::Bank;
pub use redis::{GETS, Keys, SETS};
pub use tally::Served;
pub use udp::{Delivered, Flood};

use crate::agent::process;
use crate::error::{Context, Result};
use dialogue::Dialogues;
use orders::obey;

/// A generator obeys `LoadOrder`s, and its result is `Served` unless another is named.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Task {
    Http(Http),
    Redis(Callers, Keys),
    MariaDb(Callers, Oltp),
    PostgreSql(Callers, Bank),
    /// `Delivered`
    Flood(Flood),
    /// Answers every HTTP request with `size` bytes, until it is killed.
    Backend {
        listen: SocketAddr,
        size: usize,
    },
    /// Counts datagrams, until it is killed.
    Sink {
        listen: SocketAddr,
    },
}

impl Task {
    pub fn command(&self) -> Result<Command> {
        let mut command = process::myself("load")?;
        command.arg(serde_json::to_string(self).cannot("encode the load")?);
        Ok(command)
    }
}

/// The hidden subcommand: does the task that `Task::command` encoded.
pub fn run(task: &str) -> Result<()> {
    let task = serde_json::from_str(task).bad_input("read the load")?;
    // The usual soft limit is 1024 files. Where it stays, a connection too many is an error.
    process::raise_file_limit();
    // It talks to the network and needs no privilege. Where root is the only user, it stays root.
    let _ = process::give_up_root();
    match task {
        Task::Http(load) => obey(|_| load.open()),
        Task::Redis(callers, keys) => obey(|password| Dialogues::open(&callers, password, &keys)),
        Task::MariaDb(callers, oltp) => obey(|password| Dialogues::open(&callers, password, &oltp)),
        Task::PostgreSql(callers, bank) => {
            obey(|password| Dialogues::open(&callers, password, &bank))
        }
        Task::Flood(flood) => obey(|_| flood.open()),
        Task::Backend { listen, size } => match backend::serve(listen, size)? {},
        Task::Sink { listen } => match udp::sink(listen)? {},
    }
}
