//! The client's and the backend's work. It is the same on their own machines and on the server's.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::address::{Endpoint, Protocol, Whereabouts};
use super::clients::LoadTool;
use super::cost::{CpuUse, Ran};
use super::daemon::{Daemon, Ready, START_LIMIT};
use crate::agent::factor::process::Treatment;
use crate::agent::load::Task;
use crate::agent::process::{self, Capture, Network};
use crate::agent::workload::command;
use crate::error::{Context, Result};

/// Each is answered by the type that is named.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// `Whereabouts`
    Locate,
    /// `Ran`
    Run {
        client: Client,
        /// How many CPUs it can use.
        threads: usize,
        limit: Option<Duration>,
    },
    /// `SocketAddr`
    StartBackend { address: IpAddr, size: usize },
    /// Its CPU seconds so far.
    BackendTime,
    /// Nothing, if it lived until now.
    StopBackend,
}

#[derive(Serialize, Deserialize)]
pub enum Client {
    BuiltIn(Task),
    /// It gets a HOME of its own, which holds `files`.
    Tool {
        tool: LoadTool,
        arguments: Vec<String>,
        files: Vec<(String, String)>,
    },
    Own(Vec<String>),
}

#[derive(Default)]
pub struct Assistant {
    network: Option<Network>,
    /// Without a list, all.
    cpus: Option<Vec<usize>>,
    backend: Option<Daemon>,
}

impl Assistant {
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
            Job::Run {
                client,
                threads,
                limit,
            } => json!(self.run(client.command(scratch)?, threads, limit)?),
            Job::StartBackend { address, size } => json!(self.start_backend(address, size)?),
            Job::BackendTime => json!(self.backend_time()),
            Job::StopBackend => json!(
                self.backend
                    .take()
                    .map(|backend| backend.vouch(Ok(())))
                    .transpose()?
            ),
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

    fn run(&self, mut command: Command, threads: usize, limit: Option<Duration>) -> Result<Ran> {
        self.place(&mut command)?;
        let output = Capture::new()?;
        command.stdout(output.stdio()?).stderr(output.stdio()?);
        let before = self.backend_time();
        let timing =
            command::time(command, &Treatment::default(), limit).map_err(|mut error| {
                error.hint = None;
                output.explain(error.at("the client"))
            })?;
        let (cpu, backend) = (timing.user + timing.sys, self.backend_time() - before);
        let cpus = self
            .cpus
            .clone()
            .map_or_else(process::allowed_cpus, Ok)?
            .len();
        let alone = cpu / threads.clamp(1, cpus) as f64;
        Ok(Ran {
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

impl Client {
    fn command(self, scratch: &Path) -> Result<Command> {
        match self {
            Self::BuiltIn(task) => task.command(),
            Self::Tool {
                tool,
                arguments,
                files,
            } => {
                let home = scratch.join("client");
                for (name, text) in files {
                    let path = home.join(name);
                    let folder = std::fs::create_dir_all(path.parent().unwrap_or(&home));
                    folder
                        .and_then(|()| std::fs::write(&path, text))
                        .cannot(format_args!("write {}", path.display()))?;
                }
                let mut command = process::command(tool.find()?);
                command
                    .args(arguments)
                    .env("HOME", home)
                    .env_remove("SIEGERC")
                    .env("LC_ALL", "C");
                Ok(command)
            }
            Self::Own(words) => own_command(&words, &Treatment::default()),
        }
    }
}

/// The user's own words, as they were given.
pub fn own_command(words: &[String], treatment: &Treatment) -> Result<Command> {
    let mut command = process::command(command::locate_under(words, treatment)?);
    command.arg0(&words[0]).args(&words[1..]);
    Ok(command)
}
