use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::address::Protocol;
use super::clients::{LoadTool, count_for};
use super::installed::{Installed, Package, ServerFolder, installed_settings, password};
use super::options::{LoadTimes, Placement};
use super::service::{Service, as_workload};
use super::testbed::{Bottleneck, Testbed};
use crate::agent::workload::{Needs, Outcome, Workload, WorkloadKind, WorkloadOptions};
use crate::error::{Context, Error, Result};
use crate::record::Code;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "redis",
    groups: &["servers"],
    about: "Redis: SET and GET on random keys, with an append-only file",
    moved_by: crate::agent::workload::moved_by::SERVING,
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

const BENCHMARK: LoadTool = LoadTool {
    program: "redis-benchmark",
    package: Ok("redis-tools"),
    importer: "redis-benchmark",
    completed: None,
};

const MEMTIER: LoadTool = LoadTool {
    program: "memtier_benchmark",
    package: Err("github.com/RedisLabs/memtier_benchmark"),
    importer: "memtier",
    completed: None,
};

const CLIENTS: &[(&str, LoadTool)] = &[
    ("redis-benchmark", BENCHMARK),
    ("memtier", MEMTIER),
    ("memtier-benchmark", MEMTIER),
];

struct Redis {
    installed: Installed,
    times: LoadTimes,
    tool: LoadTool,
    pipeline: u64,
    connections: u64,
    keys: u64,
    rewrite: u64,

    /// The requests in each test, kept from run to run.
    count: Option<u64>,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let redis = Redis {
        installed: Installed::new(&PACKAGE, options),
        times: LoadTimes::read(options)?,
        tool: options.choice("client", CLIENTS)?,
        pipeline: options.number("pipeline", 1..=1024)?,
        connections: options.number("connections", 1..=1000)?,
        keys: options.number("keys", 1..=1_000_000_000)?,
        rewrite: options.bytes("rewrite", 1 << 40)?,

        count: None,
    };
    as_workload(options.spec, Placement::read(options)?, redis)
}

impl Service for Redis {
    fn needs(&self) -> Needs {
        // No machine sets over a million keys a second. A rewrite's fork can double them.
        let keys = self.keys.min(1_000_000 * self.times.whole_seconds());
        Needs {
            memory: (64 << 20) + 200 * keys,
            disk: (64 << 20) + 200 * keys + 2 * self.rewrite.min(1 << 30),
        }
    }

    fn seconds(&self) -> Option<f64> {
        let measured = match self.tool {
            MEMTIER => self.times.whole_seconds() as f64,
            _ => self.times.time.as_secs_f64(),
        };
        Some(measured + self.times.warm_up().as_secs_f64() + 0.3)
    }

    fn check(&self) -> Result<()> {
        self.installed.check()?;
        self.tool.check()
    }

    fn measure(&mut self, testbed: &mut Testbed) -> Result<Outcome> {
        let folder = &testbed.new_folder()?;
        let (endpoint, password) = (testbed.endpoint(Protocol::Tcp)?, password()?);
        let rewrite = ("REWRITE", self.rewrite.to_string());
        let config = self.installed.configure(folder, endpoint, &[rewrite])?;
        let mut redis = self.installed.command(testbed.treatment)?;
        redis.arg(config).arg("--dir").arg(folder.data());
        redis.args(["--daemonize", "no", "--unixsocket", "control"]);
        redis.args(["--requirepass", &password]);
        testbed.start(redis, endpoint)?;
        let mut control = ControlSocket::open(folder, &password, self.times.timeout)?;

        let (tool, pipeline, connections, keys) =
            (self.tool, self.pipeline, self.connections, self.keys);
        let (host, port) = (endpoint.reach.ip(), endpoint.reach.port());
        let limit = self.times.limit() + self.times.time;
        let common = format!("-p {port} -a {password} -c {connections}");
        let load = if tool == MEMTIER {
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
        };

        let (before, meter) = (control.settle()?, testbed.meter()?);
        let ran = testbed.run_tool(tool.with(&load), 1, limit)?;
        let mut outcome = tool.read(testbed.workload, &ran.output)?;
        let after = control.settle()?;
        if let errors @ 1.. = after.errors.saturating_sub(before.errors) {
            return Err(Error::failed(format!("Redis gave {errors} error replies")));
        }
        // Each test's mean and p95 add nothing to its p50 and p99.
        outcome
            .values
            .retain(|(row, _)| !row.metric.ends_with(" latency") && !row.metric.ends_with(" p95"));
        let requests = after.requests.saturating_sub(before.requests).max(1);
        testbed.account(
            &meter,
            &ran,
            requests as f64,
            Bottleneck::Busier,
            &mut outcome,
        )?;
        if !self.installed.has_own_config() && after.forks == before.forks {
            let message = "no rewrite of the append-only file fired in some runs; lower `rewrite` or raise `time`";
            outcome.warn(Code::Note, message);
        }
        Ok(outcome)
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

/// Redis's own counts.
struct ServerCounts {
    requests: u64,
    errors: u64,
    forks: u64,
}

/// A line to Redis from outside its network.
struct ControlSocket {
    socket: BufReader<UnixStream>,
    timeout: Duration,
}

impl ControlSocket {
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
                let value =
                    |line: &String| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok();
                info.iter().find_map(value).unwrap_or(0_u64)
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
