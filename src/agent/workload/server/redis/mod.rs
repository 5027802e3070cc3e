mod control;

use std::time::Duration;

use super::address::{Endpoint, Protocol};
use super::clients::{LoadTool, count_for};
use super::cost::ClientRun;
use super::database;
use super::installed::{Installed, Package, installed_settings, password};
use super::options::{BRIEF, Grain, LoadTimes, Placement};
use super::service::Service;
use super::side_by_side::as_workload;
use super::testbed::{Bottleneck, Testbed};
use crate::agent::load::{GETS, Keys, SETS, Task};
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::{Error, Result};
use crate::record::{Code, Row};
use control::{ControlSocket, ServerCounts};

pub const KIND: WorkloadKind = WorkloadKind {
    name: "redis",
    groups: &["servers"],
    about: "Redis: SET and GET on random keys, with an append-only file",
    moved_by: crate::agent::workload::moved_by::SERVING,
    settings: installed_settings![
        setting("client", "built-in", "built-in, redis-benchmark or memtier"),
        setting("pipeline", "1", "requests sent at once on each connection"),
        setting("connections", "50", "how many the client holds at once"),
        setting(
            "keys",
            "1000000",
            "how many keys the requests are spread over"
        ),
        setting(
            "rewrite",
            "16K",
            "the append-only file's size from which it is rewritten"
        ),
    ],
    build,
};

const PACKAGE: Package = Package {
    programs: &["redis-server", "valkey-server"],
    name: "redis-server",
    config: r#"
bind @ADDRESS@
port @PORT@
save ""
appendonly yes
appendfsync everysec
auto-aof-rewrite-percentage @GROWTH@
auto-aof-rewrite-min-size @REWRITE@
"#,
};

const BENCHMARK: LoadTool = LoadTool {
    program: "redis-benchmark",
    aliases: &["valkey-benchmark"],
    package: Ok("redis-tools"),
    importer: "redis-benchmark",
    completed: None,
};

const MEMTIER: LoadTool = LoadTool {
    program: "memtier_benchmark",
    aliases: &[],
    package: Err("github.com/RedisLabs/memtier_benchmark"),
    importer: "memtier",
    completed: None,
};

const CLIENTS: &[(&str, Option<LoadTool>)] = &[
    ("built-in", None),
    ("builtin", None),
    ("redis-benchmark", Some(BENCHMARK)),
    ("memtier", Some(MEMTIER)),
    ("memtier-benchmark", Some(MEMTIER)),
];

const SLICE: Duration = Duration::from_millis(10);
const SHORT_LIFE: Duration = Duration::from_secs(2);

struct Redis {
    installed: Installed,
    times: LoadTimes,
    tool: Option<LoadTool>,
    pipeline: u64,
    connections: u64,
    keys: u64,
    rewrite: u64,
    /// The requests in each of redis-benchmark's tests, kept from run to run.
    count: Option<u64>,
}

struct RedisLife {
    control: ControlSocket,
    before: ServerCounts,
    /// An external client's arguments.
    load: String,
    outcome: Outcome,
    ran: ClientRun,
    requests: u64,
    /// The seconds that a rewrite between two slices kept from the SETs.
    rewriting: Option<f64>,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let (times, tool) = (
        LoadTimes::read(options, SLICE)?,
        options.choice("client", CLIENTS)?,
    );
    let redis = Redis {
        installed: Installed::new(&PACKAGE, options),
        times: tool.map_or(times, |_| times.whole()),
        tool,
        pipeline: options.number("pipeline", 1..=1024)?,
        connections: options.number("connections", 1..=1000)?,
        keys: options.number("keys", 1..=1_000_000_000)?,
        rewrite: options.bytes("rewrite", 1 << 40)?,
        count: None,
    };
    as_workload(options.spec, Placement::read(options)?, redis)
}

impl Service for Redis {
    type Life = RedisLife;

    fn needs(&self) -> Needs {
        // No machine sets over a million keys a second. A rewrite's fork can double them.
        let keys = self.keys.min(1_000_000 * self.times.whole_seconds());
        Needs {
            memory: (64 << 20) + 200 * keys,
            disk: (64 << 20) + 200 * keys + 2 * self.rewrite.min(1 << 30),
        }
    }

    fn seconds(&self) -> Option<f64> {
        Some(match self.tool {
            Some(MEMTIER) => self.times.whole_seconds() as f64 + 0.5,
            Some(_) => self.times.seconds() + 0.3,
            None => self.times.seconds() + 0.1,
        })
    }

    fn suited_time(&self, boots: bool) -> Option<&'static str> {
        self.times.brief(BRIEF, boots)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        self.tool.map_or(Ok(()), LoadTool::check)
    }

    fn in_one_piece(&self) -> Option<String> {
        self.tool
            .map(LoadTool::runs_long)
            .or(self.times.in_one_piece())
    }

    fn start(&mut self, testbed: &mut Testbed) -> Result<RedisLife> {
        let folder = &testbed.new_folder()?;
        let (endpoint, password) = (testbed.endpoint(Protocol::Tcp)?, password()?);
        let growth = if self.starts_rewrite() { 0 } else { 100 };
        let words = [("REWRITE", self.rewrite), ("GROWTH", growth)]
            .map(|(word, it)| (word, it.to_string()));
        let config = self.installed.configure(folder, endpoint, &words)?;
        let mut redis = self.installed.command(testbed.treatment)?;
        redis.arg(config).arg("--dir").arg(folder.data());
        redis.args(["--daemonize", "no", "--unixsocket", "control"]);
        // Since 7.2 it exits if the locale is not installed, as often over ssh.
        redis.args(["--requirepass", &password]).env("LC_ALL", "C");
        testbed.start(redis, endpoint)?;
        let mut control = ControlSocket::open(folder, &password, self.times.timeout)?;
        let load = match self.tool {
            Some(tool) => self.warm_up_with(tool, endpoint, &password, testbed)?,
            None => {
                let callers = database::callers(endpoint, self.connections, self.times, testbed);
                let (count, pipeline) = (self.keys, self.pipeline as usize);
                testbed.connect(Task::Redis(callers, Keys { count, pipeline }), &password, 1)?;
                for _ in 0..self.first_waves() {
                    testbed.generate(Duration::ZERO, SETS, self.times.timeout)?;
                }
                testbed.warm_up(self.times, GETS)?;
                String::new()
            }
        };
        let before = control.counts()?;
        testbed.open_accounts()?;
        Ok(RedisLife {
            control,
            before,
            load,
            outcome: Outcome::default(),
            ran: ClientRun::default(),
            requests: 0,
            rewriting: None,
        })
    }

    /// The built-in client has as many of SET as of GET.
    fn slices(&self, grain: Grain) -> usize {
        self.tool
            .map_or(self.times.slices(grain).next_multiple_of(2), |_| 1)
    }

    fn slice(&mut self, life: &mut RedisLife, testbed: &mut Testbed, nth: usize) -> Result<()> {
        if let Some(tool) = self.tool {
            let limit = self.times.limit() + self.times.time;
            life.ran = testbed.run_tool(tool.with(&life.load), 1, limit)?;
            life.outcome = tool.read(testbed.workload, &life.ran.output)?;
            // Each test's mean and p95 add nothing to its p50 and p99.
            let adds_nothing = |row: &Row| {
                [" latency", " p95"]
                    .iter()
                    .any(|it| row.metric.ends_with(it))
            };
            life.outcome.values.retain(|(row, _)| !adds_nothing(row));
            return testbed.await_latecomers(self.times.timeout);
        }
        let count = self.slices(testbed.grain());
        let (part, test) = if nth < count / 2 {
            (SETS, "SET")
        } else {
            (GETS, "GET")
        };
        if (count / 4..count / 2).contains(&nth)
            && life.rewriting.is_none()
            && self.starts_rewrite()
            && life.control.settle()? >= self.rewrite
        {
            // In so short a life, one wait for the disk would outweigh all the work.
            let before = testbed.server_cpu()?;
            life.control.say("BGREWRITEAOF")?;
            testbed.await_latecomers(self.times.timeout)?;
            life.control.settle()?;
            life.rewriting = Some((testbed.server_cpu()? - before) / testbed.workers() as f64);
        }
        testbed.one_of(count, self.times, part)?;
        if !(nth + 1).is_multiple_of(count / 2) {
            return Ok(());
        }
        // A rewrite belongs to the requests that caused it.
        testbed.await_latecomers(self.times.timeout)?;
        life.control.settle()?;
        let (mut served, ran) = testbed.served()?;
        served.seconds += life.rewriting.take().unwrap_or_default();
        let row = |end, unit| Row::new(testbed.workload, &format!("{test}{end}"), unit);
        life.outcome.values.extend([
            (row("", "1/s").primary(), served.rate()),
            (row(" p50", "s"), served.p50),
            (row(" p99", "s"), served.p99),
        ]);
        life.ran = std::mem::take(&mut life.ran).and(ran);
        life.requests += served.good;
        Ok(())
    }

    fn outcome(&mut self, mut life: RedisLife, testbed: &mut Testbed) -> Result<Outcome> {
        let (before, after) = (life.before, life.control.counts()?);
        if let errors @ 1.. = after.errors.saturating_sub(before.errors) {
            return Err(Error::failed(format!("Redis gave {errors} error replies")));
        }
        let counted = after.requests.saturating_sub(before.requests).max(1);
        if counted < life.requests {
            let sent = life.requests;
            return Err(Error::failed(format!(
                "Redis counted {counted} of {sent} requests"
            )));
        }
        let mut outcome = life.outcome;
        testbed.account(&life.ran, counted as f64, Bottleneck::Busier, &mut outcome)?;
        if !self.installed.has_own_config() && after.forks == before.forks {
            let message = "no rewrite of the append-only file fired in some runs; lower `rewrite` or raise `time`";
            outcome.warn(Code::Note, message);
        }
        Ok(outcome)
    }
}

impl Redis {
    /// Redis looks for a rewrite that is due ten times a second, so in a short life chance would
    /// decide which variant pays for how many. There, each gets one, halfway through its SETs.
    fn starts_rewrite(&self) -> bool {
        let is_sliced = self.times.in_one_piece().is_none();
        is_sliced && self.times.time <= SHORT_LIFE && !self.installed.has_own_config()
    }

    /// How often each connection sends its SETs beforehand. A small `rewrite` is reached by then,
    /// or in an emulator only the faster variant would get that far, and pay for one.
    fn first_waves(&self) -> u64 {
        const SET_BYTES: u64 = 45;
        match self.starts_rewrite() && self.rewrite <= 64 << 10 {
            true => 1 + self.rewrite / (SET_BYTES * self.connections * self.pipeline),
            false => 1,
        }
    }

    /// Returns the tool's arguments for the measured run.
    fn warm_up_with(
        &mut self,
        tool: LoadTool,
        endpoint: Endpoint,
        password: &str,
        testbed: &mut Testbed,
    ) -> Result<String> {
        let (pipeline, connections, keys) = (self.pipeline, self.connections, self.keys);
        let (host, port) = (endpoint.reach.ip(), endpoint.reach.port());
        let limit = self.times.limit() + self.times.time;
        let common = format!("-p {port} -a {password} -c {connections}");
        Ok(if tool == MEMTIER {
            let words = format!(
                "-s {host} {common} -t 1 --pipeline={pipeline} --ratio=1:1 --key-maximum={keys} --hide-histogram"
            );
            testbed.run_tool(tool.with(&format!("{words} -n {}", 4 * pipeline)), 1, limit)?;
            let seconds = self.times.whole_seconds();
            format!("{words} --distinct-client-seed --test-time={seconds}")
        } else {
            let words = format!("-h {host} {common} -P {pipeline} -r {keys} -t set,get --csv -n");
            let count = count_for(self.times.time, 2 * connections * pipeline, |count| {
                let ran = testbed.run_tool(tool.with(&format!("{words} {count}")), 1, limit)?;
                Ok(pairs_a_second(&ran.output).unwrap_or(count as f64 / ran.real))
            })?;
            // The count sets how many keys there are, so all variants get the same unless it would take too long.
            let kept = self.count.filter(|kept| *kept <= 2 * count);
            format!("{words} {}", self.count.insert(kept.unwrap_or(count)))
        })
    }
}

/// How often redis-benchmark did a SET and a GET, by its CSV. Too short a run has no finite rate.
fn pairs_a_second(output: &str) -> Option<f64> {
    let rate = |test| {
        let mut rests = output.lines().filter_map(|line| line.strip_prefix(test));
        rests.find_map(|rest| rest.split('"').next()?.parse::<f64>().ok())
    };
    Some(1.0 / (1.0 / rate(r#""SET",""#)? + 1.0 / rate(r#""GET",""#)?)).filter(|rate| *rate > 0.0)
}
