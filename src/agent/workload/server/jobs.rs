//! The client's and the backend's work. It is the same on their own machines and on the server's.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::address::{Endpoint, Protocol, Whereabouts};
use super::clients::Client;
use super::cost::ClientRun;
use super::daemon::{Daemon, Ready, START_LIMIT};
use super::remote_control::RemoteControl;
use crate::agent::factor::process::Treatment;
use crate::agent::load::{LoadOrder, Task, Worked};
use crate::agent::process::{self, Capture, Network, Stat};
use crate::agent::workload::command;
use crate::error::{Error, Result};

/// What a server's workload asks of another machine.
#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// For the life of the treatment at this place in the visit.
    Job(usize, Job),
    /// Of a guest's host: a `Seed` for each of these, as far as it can make one.
    Seeds(Vec<Treatment>),
}

/// Each is answered by the type that is named, or by nothing.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// `Whereabouts`
    Locate,
    /// `ClientRun`. With how many CPUs the client can use, and its time limit.
    Run(Client, usize, Option<Duration>),
    /// Starts a built-in generator that can use so many CPUs, in place of the last.
    StartGenerator(Task, usize),
    /// With its time limit.
    Order(LoadOrder, Duration),
    /// `ClientRun`, whose output is the generator's result, for the slices since the last.
    Report(Duration),
    StopGenerator,
    /// `SocketAddr`
    StartBackend {
        address: IpAddr,
        size: usize,
    },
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
    /// With how many CPUs it can use.
    generator: Option<(RemoteControl, usize)>,
    /// The backend's CPU seconds at the start of the client's run.
    backend_before: f64,
}

impl JobRunner {
    pub fn beside_server(network: Option<Network>, cpus: Vec<usize>) -> Self {
        Self {
            network,
            cpus: Some(cpus),
            ..Self::default()
        }
    }

    pub fn work(&mut self, job: Job, scratch: &Path) -> Result<Value> {
        Ok(match job {
            Job::Locate => json!(Whereabouts::here()?),
            Job::Run(client, threads, limit) => {
                json!(self.run(client.command(scratch)?, threads, limit)?)
            }
            Job::StartGenerator(task, threads) => {
                let mut command = task.command()?;
                self.place(&mut command)?;
                self.generator = Some((RemoteControl::start(command)?, threads));
                Value::Null
            }
            Job::Order(order, limit) => self.generator()?.0.order(&order, limit)?,
            Job::Report(limit) => {
                let (generator, threads) = self.generator()?;
                let (Worked { result, real, cpu }, threads) =
                    (generator.order(&LoadOrder::Report, limit)?, *threads);
                json!(self.close_run(result.to_string(), real, cpu, threads)?)
            }
            Job::StopGenerator => {
                self.generator = None;
                Value::Null
            }
            Job::StartBackend { address, size } => json!(self.start_backend(address, size)?),
            Job::BackendTime => json!(self.backend_time()),
            Job::StopBackend => match self.backend.take() {
                Some(backend) => json!(backend.unless_dead(Ok(()))?),
                None => Value::Null,
            },
        })
    }

    fn generator(&mut self) -> Result<&mut (RemoteControl, usize)> {
        (self.generator.as_mut()).ok_or_else(|| Error::failed("no generator runs"))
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
        &mut self,
        mut command: Command,
        threads: usize,
        limit: Option<Duration>,
    ) -> Result<ClientRun> {
        self.place(&mut command)?;
        let output = Capture::of(&mut command)?;
        self.backend_before = self.backend_time();
        let timing =
            command::time(command, &Treatment::default(), limit).map_err(|mut error| {
                error.hint = None;
                output.explain(error.at("the client"))
            })?;
        self.close_run(
            output.text(),
            timing.real,
            timing.user + timing.sys,
            threads,
        )
    }

    fn close_run(
        &mut self,
        output: String,
        real: f64,
        cpu: f64,
        threads: usize,
    ) -> Result<ClientRun> {
        let now = self.backend_time();
        let backend = now - std::mem::replace(&mut self.backend_before, now);
        let cpus = self.cpus.clone();
        let cpus = cpus.map_or_else(process::allowed_cpus, Ok)?.len();
        let alone = cpu / threads.clamp(1, cpus) as f64;
        Ok(ClientRun {
            output,
            real,
            cpu,
            busy: alone.max((cpu + backend) / cpus as f64) / real,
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
        cpu_seconds(self.backend.as_ref().map(Daemon::id))
    }

    /// Of its generator and its backend so far.
    pub fn cpu_seconds(&self) -> f64 {
        self.backend_time() + cpu_seconds(self.generator.as_ref().map(|(it, _)| it.id()))
    }
}

pub fn cpu_seconds(process: Option<u32>) -> f64 {
    let stat = process.and_then(|pid| Stat::read(pid).ok());
    stat.map_or(0.0, |stat| stat.exact_cpu())
}
