use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::address::Protocol;
use super::clients::{LoadTool, count_for};
use super::installed::{Installed, Package, ServerFolder, installed_settings, password};
use super::options::{LoadTimes, Placement, bytes, choice};
use super::testbed::{Limit, Testbed};
use super::{Service, rig};
use crate::agent::workload::{Needs, Outcome, Spec, Workload, WorkloadKind};
use crate::error::{Context, Error, Result};
use crate::record::{Code, Warning};

pub const KIND: WorkloadKind = WorkloadKind {
    name: "redis",
    groups: &["servers"],
    about: "Redis: SET and GET on random keys, with an append-only file",
    moved_by: "pti, spectre_v2, retbleed, mds, srso",
    settings: installed_settings![
        setting("client", "redis-benchmark", "redis-benchmark or memtier"),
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
auto-aof-rewrite-percentage 100
auto-aof-rewrite-min-size @REWRITE@
"#,
};

const CLIENTS: &[(&str, LoadTool)] = &[
    ("redis-benchmark", LoadTool::RedisBenchmark),
    ("memtier", LoadTool::Memtier),
    ("memtier-benchmark", LoadTool::Memtier),
];

struct Redis {
    installed: Installed,
    pace: LoadTimes,
    tool: LoadTool,
    pipeline: u64,
    connections: u64,
    keys: u64,
    rewrite: u64,
    /// Kept until the server has stopped.
    folder: Option<ServerFolder>,
    /// The requests in each test, kept from run to run.
    count: Option<u64>,
}

fn build(spec: &Spec) -> Result<Box<dyn Workload>> {
    let redis = Redis {
        installed: Installed::new(&PACKAGE, spec),
        pace: LoadTimes::read(spec)?,
        tool: choice(spec, "client", CLIENTS)?,
        pipeline: spec.number("pipeline", 1..=1024)?,
        connections: spec.number("connections", 1..=1000)?,
        keys: spec.number("keys", 1..=1_000_000_000)?,
        rewrite: bytes(spec, "rewrite", 1 << 40)?,
        folder: None,
        count: None,
    };
    Ok(rig(spec, Placement::read(spec)?, redis))
}

impl Service for Redis {
    fn needs(&self) -> Needs {
        // No machine sets over a million keys a second. A rewrite's fork can double them.
        let keys = self.keys.min(1_000_000 * self.pace.whole_seconds());
        Needs {
            memory: (64 << 20) + 200 * keys,
            disk: (64 << 20) + 200 * keys + 2 * self.rewrite.min(1 << 30),
        }
    }

    fn seconds(&self) -> Option<f64> {
        let measured = match self.tool {
            LoadTool::Memtier => self.pace.whole_seconds() as f64,
            _ => self.pace.time.as_secs_f64(),
        };
        Some(measured + self.pace.warm_up().as_secs_f64() + 0.3)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        self.tool.find().map(drop)
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let folder = self.folder.insert(ServerFolder::new(testbed.scratch())?);
        let (endpoint, password) = (testbed.endpoint(Protocol::Tcp)?, password()?);
        let config =
            self.installed
                .configure(folder, endpoint, &[("REWRITE", self.rewrite.to_string())])?;
        let mut redis = self.installed.command(testbed.treatment)?;
        redis.arg(config).arg("--dir").arg(folder.data());
        redis.args([
            "--daemonize",
            "no",
            "--unixsocket",
            "control",
            "--requirepass",
            &password,
        ]);
        testbed.start(redis, endpoint)?;
        let mut control = Control::open(folder, &password, self.pace.timeout)?;

        let Self {
            tool,
            pipeline,
            connections,
            keys,
            ..
        } = *self;
        let (host, port, limit) = (
            endpoint.reach.ip(),
            endpoint.reach.port(),
            Some(self.pace.limit() + self.pace.time),
        );
        let common = format!("-p {port} -a {password} -c {connections}");
        let load = if tool == LoadTool::Memtier {
            let words = format!(
                "-s {host} {common} -t 1 --pipeline={pipeline} --ratio=1:1 --key-maximum={keys} --hide-histogram"
            );
            testbed.run(tool.with(&format!("{words} -n {}", 4 * pipeline)), 1, limit)?;
            format!(
                "{words} --distinct-client-seed --test-time={}",
                self.pace.whole_seconds()
            )
        } else {
            let words = format!("-h {host} {common} -P {pipeline} -r {keys} -t set,get --csv -n");
            let count = count_for(self.pace.time, 2 * connections * pipeline, |count| {
                let ran = testbed.run(tool.with(&format!("{words} {count}")), 1, limit)?;
                Ok(pairs_a_second(&ran.output).unwrap_or(count as f64 / ran.real))
            })?;
            // The count sets how many keys there are, so all variants get the same unless it would take too long.
            let count = self
                .count
                .filter(|kept| *kept <= 2 * count)
                .unwrap_or(count);
            self.count = Some(count);
            format!("{words} {count}")
        };

        let (before, meter) = (control.settle()?, testbed.meter()?);
        let ran = testbed.run(tool.with(&load), 1, limit)?;
        let mut outcome = tool.read(testbed.workload, &ran.output)?;
        let after = control.settle()?;
        if after.errors > before.errors {
            return Err(Error::failed(format!(
                "Redis gave {} error replies",
                after.errors - before.errors
            )));
        }
        // Each test's mean and p95 add nothing to its p50 and p99.
        outcome
            .values
            .retain(|(row, _)| !row.metric.ends_with(" latency") && !row.metric.ends_with(" p95"));
        let requests = after.requests.saturating_sub(before.requests).max(1);
        testbed.account(&meter, &ran, requests as f64, Limit::Busier, &mut outcome)?;
        if !self.installed.has_own_config() && after.forks == before.forks {
            let message = "no rewrite of the append-only file fired in some runs; lower `rewrite` or raise `time`";
            outcome.warnings.push(Warning::new(Code::Note, message));
        }
        Ok(outcome)
    }
}

/// How often redis-benchmark did a SET and a GET, by its CSV. Too short a run has no finite rate.
fn pairs_a_second(output: &str) -> Option<f64> {
    let rate = |test| {
        output.lines().find_map(|line| {
            line.strip_prefix(test)?
                .split('"')
                .next()?
                .parse::<f64>()
                .ok()
        })
    };
    Some(1.0 / (1.0 / rate(r#""SET",""#)? + 1.0 / rate(r#""GET",""#)?)).filter(|rate| *rate > 0.0)
}

/// Redis's own counts.
struct ServerCounts {
    requests: u64,
    errors: u64,
    forks: u64,
}

/// A line to Redis from outside its network.
struct Control {
    socket: BufReader<UnixStream>,
    timeout: Duration,
}

impl Control {
    fn open(folder: &ServerFolder, password: &str, timeout: Duration) -> Result<Self> {
        // A socket's path is short, and the folder's may be long.
        let data = std::fs::File::open(folder.data()).cannot("open Redis's folder")?;
        let path = format!("/proc/self/fd/{}/control", data.as_raw_fd());
        let start = Instant::now();
        let socket = loop {
            match UnixStream::connect(&path) {
                // It opens its port a moment earlier.
                Err(_) if start.elapsed() < timeout && !crate::agent::process::stopping() => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                connected => break connected.cannot("reach Redis")?,
            }
        };
        socket
            .set_read_timeout(Some(timeout))
            .cannot("reach Redis")?;
        let mut control = Self {
            socket: BufReader::new(socket),
            timeout,
        };
        control.say(&format!("AUTH {password}"))?;
        Ok(control)
    }

    /// The lines of the reply, whose end is known by the PING that follows.
    fn say(&mut self, command: &str) -> Result<Vec<String>> {
        let request = format!("{command}\r\nPING\r\n");
        self.socket
            .get_mut()
            .write_all(request.as_bytes())
            .cannot("write to Redis")?;
        let mut lines = Vec::new();
        for line in (&mut self.socket).lines() {
            match line.cannot("get an answer from Redis")? {
                line if line == "+PONG" => return Ok(lines),
                line if line.starts_with('-') => {
                    return Err(Error::failed(format!("Redis answered `{line}`")));
                }
                line => lines.push(line),
            }
        }
        Err(Error::failed("Redis closed the connection"))
    }

    /// Waits for a rewrite to end, so that its CPU time is counted with the requests that caused it.
    fn settle(&mut self) -> Result<ServerCounts> {
        let start = Instant::now();
        loop {
            let info = self.say("INFO")?;
            let field = |name: &str| {
                let value = info
                    .iter()
                    .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
                value
                    .and_then(|value| value.parse::<u64>().ok())
                    .unwrap_or(0)
            };
            if field("aof_rewrite_in_progress") == 0 || start.elapsed() > self.timeout {
                return Ok(ServerCounts {
                    requests: field("total_commands_processed"),
                    errors: field("total_error_replies"),
                    forks: field("total_forks"),
                });
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
