//! The client's and the backend's work. It is the same on their own machines and on the server's.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::address::{Endpoint, Protocol, Whereabouts};
use super::clients::Client;
use super::cost::{ClientRun, CpuUse};
use super::daemon::{Daemon, Ready, START_LIMIT};
use crate::agent::factor::process::Treatment;
use crate::agent::load::Task;
use crate::agent::process::{self, Capture, Network};
use crate::agent::workload::command;
use crate::error::Result;

/// Each is answered by the type that is named.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// `Whereabouts`
    Locate,
    /// `ClientRun`. With how many CPUs the client can use, and its time limit.
    Run(Client, usize, Option<Duration>),
    /// `SocketAddr`
    StartBackend { address: IpAddr, size: usize },
    /// Its CPU seconds so far.
    BackendTime,
    /// Nothing, if it lived until now.
    StopBackend,
}

#[derive(Default)]
pub struct JobRunner {
    network: Option<Network>,
    /// Without a list, all.
    cpus: Option<Vec<usize>>,
    backend: Option<Daemon>,
}

impl JobRunner {
    pub fn beside_server(network: Option<Network>, cpus: Vec<usize>) -> Self {
        Self {
            network,
            cpus: Some(cpus),
            backend: None,
        }
    }

    pub fn work(&mut self, job: Job, scratch: &Path) -> Result<Value> {
        Ok(match job {
            Job::Locate => json!(Whereabouts::here()?),
            Job::Run(client, threads, limit) => {
                json!(self.run(client.command(scratch)?, threads, limit)?)
            }
            Job::StartBackend { address, size } => json!(self.start_backend(address, size)?),
            Job::BackendTime => json!(self.backend_time()),
            Job::StopBackend => match self.backend.take() {
                Some(backend) => json!(backend.unless_dead(Ok(()))?),
                None => Value::Null,
            },
        })
    }

    fn place(&self, command: &mut Command) -> Result<()> {
        if let Some(network) = &self.network {
            network.admit(command);
        }
        self.cpus
            .as_ref()
            .map_or(Ok(()), |cpus| process::pin(command, cpus))
    }

    fn run(
        &self,
        mut command: Command,
        threads: usize,
        limit: Option<Duration>,
    ) -> Result<ClientRun> {
        self.place(&mut command)?;
        let output = Capture::of(&mut command)?;
        let before = self.backend_time();
        let timing =
            command::time(command, &Treatment::default(), limit).map_err(|mut error| {
                error.hint = None;
                output.explain(error.at("the client"))
            })?;
        let (cpu, backend) = (timing.user + timing.sys, self.backend_time() - before);
        let cpus = self.cpus.clone();
        let cpus = cpus.map_or_else(process::allowed_cpus, Ok)?.len();
        let alone = cpu / threads.clamp(1, cpus) as f64;
        Ok(ClientRun {
            output: output.text(),
            real: timing.real,
            cpu,
            busy: alone.max((cpu + backend) / cpus as f64) / timing.real,
        })
    }

    fn start_backend(&mut self, address: IpAddr, size: usize) -> Result<SocketAddr> {
        let listen = Endpoint::on(address, None, Protocol::Tcp)?.listen;
        let mut command = Task::Backend { listen, size }.command()?;
        self.place(&mut command)?;
        let ready = Ready::Port(Protocol::Tcp, listen.port());
        let backend = Daemon::start(command, &ready, START_LIMIT);
        self.backend = Some(backend.map_err(|error| error.at("the backend"))?);
        Ok(listen)
    }

    fn backend_time(&self) -> f64 {
        self.backend
            .as_ref()
            .map_or(0.0, |backend| CpuUse::of(backend.id(), &[]).total)
    }
}
