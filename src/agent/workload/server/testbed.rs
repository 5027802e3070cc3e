//! One life of a server: its network, its CPUs, its client and its backend.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::address::{Endpoint, LOOPBACK, Protocol, Whereabouts, beyond_guest};
use super::care::Care;
use super::clients::{Client, ToolRun};
use super::cost::{ClientRun, CpuUse, softirq};
use super::daemon::{Daemon, Ready, START_LIMIT};
use super::footprint::Footprint;
use super::installed::ServerFolder;
use super::jobs::{Errand, Job, JobRunner, cpu_seconds};
use super::options::{Grain, LoadTimes, Placement};
use super::tree::{ProcessTree, census};
use super::vigil::Retries;
use crate::agent::factor::process::{PARAMETER, Subject, Treatment};
use crate::agent::load::{FixedRate, LoadOrder, Progress, Served, Task};
use crate::agent::process::{self, Network};
use crate::agent::profile::WorkDone;
use crate::agent::workload::{Outcome, Role, Site, Visit};
use crate::error::{Context, Error, Result};
use crate::record::profile::Per;
use crate::record::{Code, Proof, Row};

pub struct Testbed<'a, 'b> {
    pub workload: &'a str,
    placement: Placement,
    pub visit: &'a Visit,
    /// Of the treatment in the visit.
    index: usize,
    pub treatment: &'a Treatment,
    site: &'a RefCell<&'a mut Site<'b>>,
    network: Option<Network>,
    cpus: Vec<usize>,
    /// Those of a client on this machine.
    client_cpus: Vec<usize>,
    /// Plays the roles that have no machine of their own.
    jobs: JobRunner,
    /// For the user's own server.
    pub care: Option<Care>,
    server: Option<Daemon>,
    tree: Option<ProcessTree>,
    /// After those, so that they are removed when nothing writes to them any more.
    folders: Vec<Rc<ServerFolder>>,
    has_backend: bool,
    has_generator: bool,
    /// Another server could not listen where this one does.
    pub has_fixed_port: bool,
    /// What the accounts count.
    pub per: Per,
    /// It may have to make way for others. One that is measured in one piece is never stopped.
    pub is_sliced: bool,
    was_stopped: bool,
    /// The CPUs that a `Vigil` keeps awake.
    pub awake: Vec<usize>,
    retries: Retries,
    footprint: Option<Footprint>,
    /// The accounts at the start of the measured time, and soft interrupts while it was stopped.
    before: Accounts,
    softirq_at_stop: Option<f64>,
    state: Proof,
}

#[derive(Default)]
struct Accounts {
    server: CpuUse,
    backend: f64,
}

/// Who is taken for the limit, beyond what the CPU times say.
#[derive(Clone, Copy)]
pub enum Bottleneck {
    Busier,
    /// At a fixed rate, both sides may have time to spare.
    Saturated,
    Client,
    NotClient,
}

impl<'a, 'b> Testbed<'a, 'b> {
    pub fn new(
        workload: &'a str,
        placement: Placement,
        visit: &'a Visit,
        index: usize,
        site: &'a RefCell<&'a mut Site<'b>>,
    ) -> Result<Self> {
        let remote = [Role::Client, Role::Backend].map(|role| site.borrow().peers.is_remote(role));
        let network = (placement.fresh_network && remote == [false; 2])
            .then(Network::fresh)
            .flatten();
        let allowed = process::allowed_cpus()?;
        let most = placement.workers.or(remote[0].then_some(allowed.len()));
        let (cpus, others) = share_out(&allowed, most, visit.pin.as_deref());
        Ok(Self {
            workload,
            placement,
            visit,
            index,
            treatment: &visit.treatments[index],
            site,
            client_cpus: if remote[0] {
                Vec::new()
            } else {
                others.clone()
            },
            jobs: JobRunner::beside_server(network.clone(), others),
            network,
            cpus,
            care: None,
            server: None,
            tree: None,
            folders: Vec::new(),
            has_backend: false,
            has_generator: false,
            has_fixed_port: false,
            per: Per::Request,
            is_sliced: false,
            was_stopped: false,
            awake: Vec::new(),
            retries: Retries::default(),
            footprint: None,
            before: Accounts::default(),
            softirq_at_stop: None,
            state: Proof::default(),
        })
    }

    /// It lasts at least until the server has stopped.
    pub fn new_folder(&mut self) -> Result<Rc<ServerFolder>> {
        let folder = Rc::new(ServerFolder::new(self.scratch())?);
        self.folders.push(Rc::clone(&folder));
        Ok(folder)
    }

    pub fn show(&self, text: &str) -> Result<()> {
        self.site.borrow_mut().peers.show(text)
    }

    pub fn grain(&self) -> Grain {
        Grain::of(self.visit, self.site.borrow().peers.turns())
    }

    /// The workload's own folder.
    pub fn scratch(&self) -> &'b Path {
        self.site.borrow().scratch
    }

    pub fn is_isolated(&self) -> bool {
        self.network.is_some()
    }

    pub fn workers(&self) -> usize {
        self.placement.workers.unwrap_or(self.cpus.len())
    }

    fn shares_cpus(&self) -> bool {
        self.client_cpus.iter().any(|cpu| self.cpus.contains(cpu))
    }

    /// The CPUs on which server and client wait for each other, and a `Vigil` would add no cost.
    pub fn waiting_cpus(&self) -> Vec<usize> {
        let mut treatments = self.visit.treatments.iter();
        let pays = treatments.any(|it| it.any(|factor| factor.paid_at_switch));
        let server = self.cpus.iter().filter(|_| !pays);
        let client = self.client_cpus.iter().take(self.cpus.len() + 2);
        Vec::from_iter(
            server
                .chain(client)
                .copied()
                .filter(|_| !self.shares_cpus()),
        )
    }

    pub fn server_id(&self) -> Option<u32> {
        self.server.as_ref().map(Daemon::id)
    }

    /// The bytes of memory that the server has.
    pub fn resident(&self) -> u64 {
        self.tree.as_ref().map_or(0, ProcessTree::resident)
    }

    /// Why no second server can run beside this one.
    pub fn clash(&self) -> Option<String> {
        if self.has_fixed_port {
            return Some("their servers would need the same port".to_owned());
        }
        let pids = Vec::from_iter(self.tree.as_ref()?.pids());
        let own = Vec::from_iter(self.folders.iter().map(|folder| folder.path()));
        let sign = self.footprint.as_ref()?.clash(&pids, &own)?;
        Some(format!(
            "{sign}, and each needs a folder of its own (`@FOLDER@`)"
        ))
    }

    /// The server runs for `work` alone. After a failure it is left running, to show what happened.
    pub fn run_for<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.thaw();
        let done = work(self)?;
        if let Some(tree) = self.tree.as_mut().filter(|_| self.is_sliced) {
            tree.stop()?;
            self.was_stopped = true;
            self.softirq_at_stop = Some(softirq(&self.cpus));
        }
        Ok(done)
    }

    pub fn thaw(&mut self) {
        if let Some(at_stop) = self.softirq_at_stop.take() {
            self.before.server.softirq += softirq(&self.cpus) - at_stop;
        }
        self.tree.iter_mut().for_each(ProcessTree::go_on);
    }

    fn is_remote(&self, role: Role) -> bool {
        self.site.borrow().peers.is_remote(role)
    }

    fn ask<T: DeserializeOwned>(&mut self, role: Role, job: Job) -> Result<T> {
        let answer = if self.is_remote(role) {
            (self.site.borrow_mut().peers).ask(role, json!(Errand::Job(self.index, job)))?
        } else {
            // Our own generators notice a dead server.
            let is_tool = matches!(job, Job::Run(..));
            let work = || self.jobs.work(job, self.site.borrow().scratch);
            match self.server.as_ref().filter(|_| is_tool) {
                Some(server) => server.watch_during(work),
                None => work(),
            }?
        };
        serde_json::from_value(answer).cannot("read the answer to a job")
    }

    /// Where the server is to listen.
    pub fn endpoint(&mut self, protocol: Protocol) -> Result<Endpoint> {
        let Placement { address, port, .. } = self.placement;
        self.has_fixed_port = port.is_some() && !self.is_isolated();
        if !self.is_remote(Role::Client) {
            let address = address.filter(|_| self.network.is_none());
            // A port that is free on the machine may be the one that the backend took in here.
            let port = port.or(self.is_isolated().then_some(8080));
            return Endpoint::on(address.unwrap_or(LOOPBACK), port, protocol);
        }
        let address = match address {
            Some(address) => address,
            None => Whereabouts::here()?.as_seen_by(&self.ask(Role::Client, Job::Locate)?),
        };
        let forwarded = Endpoint::forwarded(address)?;
        self.has_fixed_port |= forwarded.is_some();
        forwarded.map_or_else(|| Endpoint::on(address, port, protocol), Ok)
    }

    /// Starts a backend whose replies have `size` bytes.
    pub fn backend(&mut self, address: Option<IpAddr>, size: usize) -> Result<SocketAddr> {
        let address = match address {
            _ if !self.is_remote(Role::Backend) => LOOPBACK,
            Some(address) => address,
            None => self
                .ask::<Whereabouts>(Role::Backend, Job::Locate)?
                .as_seen_by(&Whereabouts::here()?),
        };
        self.has_backend = true;
        let backend = self.ask(Role::Backend, Job::StartBackend { address, size })?;
        match self.is_remote(Role::Backend) {
            true => Ok(beyond_guest(backend)),
            false => Ok(backend),
        }
    }

    /// Starts an installed server, unprivileged.
    pub fn start(&mut self, command: Command, endpoint: Endpoint) -> Result<()> {
        let ready = Ready::Port(Protocol::Tcp, endpoint.listen.port());
        self.launch(command, &ready, START_LIMIT, process::unprivileged)
    }

    /// Starts the server under the treatment. `last` has the last word on its command.
    pub fn launch(
        &mut self,
        mut command: Command,
        ready: &Ready,
        limit: Duration,
        last: fn(&mut Command),
    ) -> Result<()> {
        match &self.network {
            Some(network) => network.admit(&mut command),
            None => ready.refuse_if_taken()?,
        }
        process::pin(&mut command, &self.cpus)?;
        self.treatment.apply(&mut command)?;
        last(&mut command);
        let program = PathBuf::from(command.get_program());
        self.footprint = self.placement.is_users.then(Footprint::before_start);
        let earlier = census();
        let server = Daemon::start_with(
            command,
            ready,
            limit,
            self.care.as_ref(),
            self.network.as_ref(),
        )?;
        self.tree = Some(ProcessTree::new(server.id(), earlier)?);
        self.state = self.treatment.prove(&Subject {
            pid: server.id(),
            program: &program,
        })?;
        self.server = Some(server);
        Ok(())
    }

    /// For a server that someone else started. No factor but the placebo can be applied to it.
    pub fn do_without_server(&mut self) -> Result<()> {
        let levels = json!(self.treatment);
        let mut factors = levels
            .as_object()
            .into_iter()
            .flat_map(|levels| levels.keys());
        let needs_server = |name: &&String| {
            !(crate::agent::factor::traits(name).inert || name.starts_with(PARAMETER))
        };
        if let Some(factor) = factors.find(needs_server) {
            return Err(Error::unsupported(format!("{factor} cannot be applied to a server that spectax did not start"))
                .hint("leave `url` out, or give the server's command as `server.start` in an experiment file"));
        }
        self.state = Proof(levels.to_string());
        Ok(())
    }

    /// Runs a client that can use `threads` CPUs to its end.
    pub fn run(
        &mut self,
        client: Client,
        threads: usize,
        limit: Option<Duration>,
    ) -> Result<ClientRun> {
        self.ask(Role::Client, Job::Run(client, threads, limit))
    }

    pub fn run_tool(&mut self, run: ToolRun, threads: usize, limit: Duration) -> Result<ClientRun> {
        self.run(Client::Tool(run), threads, Some(limit))
    }

    /// Starts one of our own generators, which can use `threads` CPUs.
    pub fn connect(&mut self, task: Task, password: &str, threads: usize) -> Result<()> {
        self.has_generator = true;
        self.ask::<()>(Role::Client, Job::StartGenerator(task, threads))?;
        let password = password.to_owned();
        self.ask(
            Role::Client,
            Job::Order(LoadOrder::Connect { password }, 2 * START_LIMIT),
        )
    }

    /// For the generator's next slices.
    pub fn hold_rate(&mut self, fixed: FixedRate) -> Result<()> {
        self.ask(
            Role::Client,
            Job::Order(LoadOrder::FixedRate(fixed), START_LIMIT),
        )
    }

    /// Has the generator work for `time`.
    pub fn generate(
        &mut self,
        time: Duration,
        part: usize,
        timeout: Duration,
    ) -> Result<Option<Progress>> {
        let limit = 2 * (time + timeout) + Duration::from_secs(30);
        self.ask(
            Role::Client,
            Job::Order(LoadOrder::Slice { time, part }, limit),
        )
    }

    /// One of the slices that `times` has.
    pub fn slice(&mut self, times: LoadTimes, part: usize) -> Result<()> {
        self.one_of(times.slices(self.grain()), times, part)
    }

    /// One of `count` slices.
    pub fn one_of(&mut self, count: usize, times: LoadTimes, part: usize) -> Result<()> {
        let (time, origin) = (times.time.div_f64(count as f64), Instant::now());
        let mut retries = std::mem::take(&mut self.retries);
        retries.slice(|| {
            let before = self.taken_by_others(origin)?;
            let done = self.generate(time, part, times.timeout)?;
            let lost = self.taken_by_others(origin)?.zip(before);
            Ok(done.zip(lost.map(|(after, before)| after - before)))
        })?;
        self.retries = retries;
        Ok(())
    }

    /// Seconds of the CPUs that are kept awake. Only differences mean anything.
    fn taken_by_others(&mut self, origin: Instant) -> Result<Option<f64>> {
        if self.awake.is_empty() {
            return Ok(None);
        }
        let is_awake = self.cpus.iter().all(|cpu| self.awake.contains(cpu));
        let server = if is_awake { self.server_cpu()? } else { 0.0 };
        let ours = server + self.jobs.cpu_seconds() + cpu_seconds(Some(std::process::id()));
        Ok(Some(
            self.awake.len() as f64 * origin.elapsed().as_secs_f64() - ours,
        ))
    }

    /// Seconds since its start.
    pub fn server_cpu(&mut self) -> Result<f64> {
        (self.tree.as_mut()).map_or(Ok(0.0), |tree| Ok(tree.cpu_use()?.total))
    }

    /// The `report` of a generator of requests.
    pub fn served(&mut self) -> Result<(Served, ClientRun)> {
        let (mut served, ran) = self.report::<Served>()?;
        served.spoilt = std::mem::take(&mut self.retries.spoilt);
        Ok((served, ran))
    }

    /// What came of the generator's work since the last report.
    pub fn report<T: DeserializeOwned>(&mut self) -> Result<(T, ClientRun)> {
        let ran: ClientRun = self.ask(Role::Client, Job::Report(START_LIMIT))?;
        let result = serde_json::from_str(&ran.output).cannot("read the generator's result")?;
        Ok((result, ran))
    }

    /// Has the generator warm the server up, and opens the accounts.
    pub fn warm_up(&mut self, times: LoadTimes, part: usize) -> Result<()> {
        self.generate(times.warm_up(), part, times.timeout)?;
        self.report::<serde_json::Value>()?;
        self.open_accounts()
    }

    /// Waits for the processes that the load made the server start, so that it pays for them.
    pub fn await_latecomers(&mut self, limit: Duration) -> Result<()> {
        (self.tree.as_mut()).map_or(Ok(()), |tree| tree.await_latecomers(limit))
    }

    /// The measured time begins.
    pub fn open_accounts(&mut self) -> Result<()> {
        self.treatment.watch().open();
        self.before = self.meter()?;
        Ok(())
    }

    fn meter(&mut self) -> Result<Accounts> {
        let server = self.tree.as_mut().map(ProcessTree::cpu_use).transpose()?;
        Ok(Accounts {
            server: CpuUse {
                softirq: softirq(&self.cpus),
                ..server.unwrap_or_default()
            },
            backend: if self.has_backend {
                self.ask(Role::Backend, Job::BackendTime)?
            } else {
                0.0
            },
        })
    }

    /// Adds to `outcome` what each of the `requests` in the accounts cost, and who was the limit.
    pub fn account(
        &mut self,
        ran: &ClientRun,
        requests: f64,
        limit: Bottleneck,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (now, before) = (self.meter()?, &self.before);
        let used = now.server.since(before.server);
        if self.server.is_some() {
            let costs = used.per_request(self.workload, requests);
            outcome.values.extend(costs);
            (self.treatment.watch()).close(|| WorkDone::served(self.per, requests, used.total));
        }
        let client_cpu = Row::new(self.workload, "client-cpu", "s");
        outcome.values.push((client_cpu, ran.cpu / requests));
        let server_busy = match self.server {
            Some(_) => used.total / self.cpus.len() as f64 / ran.real,
            // Nothing is known of a server elsewhere, so only a saturated client is blamed.
            None => 0.9,
        };
        let busy = ran.busy.max((now.backend - before.backend) / ran.real);
        let side = if self.has_backend {
            "The client or the backend"
        } else {
            "The client"
        };
        let cause = match limit {
            _ if self.shares_cpus() && self.server.is_some() => {
                format!("{side} shared the server's CPU")
            }
            // The busier side is the limit, unless both all but idle.
            Bottleneck::Busier if busy > server_busy.max(0.1) => {
                format!("{side} was busier than the server")
            }
            Bottleneck::Saturated if busy > 0.9 => format!("{side} had no time to spare"),
            Bottleneck::Client => format!("{side} was the limit"),
            _ => return Ok(()),
        };
        let effect = "so the rate is not the server's alone; `cpu`, its time per request, still shows the cost.";
        outcome.warn(Code::ClientBound, format!("{cause}, {effect}"));
        Ok(())
    }

    /// Stops everything. What was measured stands only if the server and the backend still lived.
    pub fn finish(mut self, mut measured: Result<Outcome>) -> Result<Outcome> {
        if self.has_generator {
            let stopped = self.ask::<()>(Role::Client, Job::StopGenerator);
            measured = measured.and_then(|outcome| stopped.map(|()| outcome));
        }
        if self.has_backend {
            measured = self
                .ask::<()>(Role::Backend, Job::StopBackend)
                .map_err(|error| error.at("the backend"))
                .and(measured);
        }
        if let Some(server) = &mut self.server {
            measured = server.unless_dead(measured);
            if self.care.is_some() && self.was_stopped && server.has_died() {
                let hint =
                    "it was stopped and continued between its turns; `--sequential` spares it that";
                measured = measured.map_err(|error| error.hint(hint));
            }
            if let (Some(fault), Ok(outcome)) = (server.end(), &mut measured) {
                outcome.warn(Code::Note, fault);
            }
        }
        Ok(Outcome {
            state: self.state,
            ..measured?
        })
    }
}

/// The server's CPUs, and the rest. The server takes the last ones, as interrupts favour the first.
fn share_out(
    allowed: &[usize],
    most: Option<usize>,
    pin: Option<&[usize]>,
) -> (Vec<usize>, Vec<usize>) {
    let count = most.unwrap_or(allowed.len() / 2).max(1);
    let server = pin.unwrap_or(&allowed[allowed.len().saturating_sub(count)..]);
    let mut rest = allowed.to_vec();
    rest.retain(|cpu| !server.contains(cpu));
    if rest.is_empty() {
        rest = allowed.to_vec();
    }
    (server.to_vec(), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn server_and_client_get_separate_cpus_where_there_are_two() {
        assert_eq!(share_out(&[0, 1], Some(1), None), (vec![1], vec![0]));
        assert_eq!(
            share_out(&[2, 3, 4, 5], None, None),
            (vec![4, 5], vec![2, 3])
        );
        assert_eq!(
            share_out(&[0, 1, 2], Some(1), Some(&[0])),
            (vec![0], vec![1, 2])
        );
        assert_eq!(share_out(&[7], Some(4), None), (vec![7], vec![7]));
    }
}
