//! The real servers and their real clients, briefly.

mod faults;
mod guests;
mod own;
mod side_by_side;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;

use crate::support::{Ran, Sandbox, comparison, warning};
use crate::waiting::wait_until;

const ONCE: &str = "run --vary placebo --rounds 1 --format json";

fn once(arguments: &str) -> Ran {
    Sandbox::new().run(&format!("{ONCE} {arguments}"))
}

#[track_caller]
fn value(report: &Value, workload: &str, metric: &str) -> f64 {
    comparison(report, workload, metric)["baseline"]["value"]
        .as_f64()
        .unwrap()
}

/// The workload has this headline, and the CPU times that every server records.
#[track_caller]
fn assert_measured(report: &Value, workload: &str, metric: &str) {
    for headline in [metric, "cpu"] {
        assert_eq!(comparison(report, workload, headline)["primary"], true);
        assert!(
            value(report, workload, headline) > 0.0,
            "{workload} {headline}"
        );
    }
    for time in ["cpu", "user", "system", "softirq", "client-cpu"] {
        assert!(value(report, workload, time) < 0.1, "{workload} {time}");
    }
}

/// A run in the background.
struct Running {
    controller: Option<Child>,
    _sandbox: Sandbox,
}

impl Running {
    fn new(sandbox: Sandbox, arguments: &str) -> Self {
        let mut command = sandbox.command(&format!("{ONCE} {arguments}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self {
            controller: Some(command.spawn().unwrap()),
            _sandbox: sandbox,
        }
    }

    fn id(&self) -> u32 {
        self.controller.as_ref().unwrap().id()
    }

    /// Its descendants whose command line holds `text`, parents first.
    fn find(&self, text: &str) -> Vec<u32> {
        let mut family = descendants(self.id());
        let line = |pid| std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        family.retain(|pid| {
            String::from_utf8_lossy(&line(*pid))
                .replace('\0', " ")
                .contains(text)
        });
        family
    }

    fn await_process(&self, text: &str) -> u32 {
        let mut found = Vec::new();
        wait_until(&format!("`{text}` runs"), || {
            found = self.find(text);
            !found.is_empty()
        });
        found[0]
    }

    fn has_ended(&mut self) -> bool {
        self.controller
            .as_mut()
            .unwrap()
            .try_wait()
            .unwrap()
            .is_some()
    }

    fn finish(mut self) -> Ran {
        self.controller
            .take()
            .unwrap()
            .wait_with_output()
            .unwrap()
            .into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(controller) = &mut self.controller {
            let _ = controller.kill();
            let _ = controller.wait();
        }
    }
}

fn descendants(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

fn status(pid: u32, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Some(value?.trim().to_owned())
}

fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// An experiment whose server is Python's, with `rest` as the other keys of its workload.
fn own_server(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let text = format!(
        r#"version = 1
        [[workload]]
        name = "api"
        server = {{ start = ["python3", "-m", "http.server", "-b", "127.0.0.1", "PORT"], ready = "tcp:PORT" }}
        {rest}"#
    );
    sandbox.write("api.toml", text.replace("PORT", &port.to_string()));
    sandbox
}

#[test]
fn the_web_study_runs_nginx_apache_and_mariadb() {
    let report = once("--study web").exits(0).json();
    for workload in [
        "nginx",
        "nginx siege",
        "apache ab",
        "mariadb read-only",
        "mariadb read-write",
    ] {
        assert_measured(&report, workload, "rate");
    }
    let latencies = ["p50", "p99", "max"].map(|metric| value(&report, "nginx", metric));
    assert!(latencies[0] > 0.0 && latencies.is_sorted(), "{latencies:?}");
    // siege takes several times nginx's CPU time for a request.
    let warnings = comparison(&report, "nginx siege", "rate")["warnings"].to_string();
    assert!(warnings.contains("client-bound"), "{warnings}");
}

#[test]
fn the_proxy_study_measures_connections_latency_capacity_and_datagrams() {
    let report = once("--study proxy").exits(0).json();
    assert_measured(&report, "haproxy conn", "rate");
    assert_measured(&report, "haproxy latency", "p99");
    assert_measured(&report, "udp-stream", "rate");
    assert!((100.0..=200.0).contains(&value(&report, "haproxy latency", "rate")));
    let [capacity, flat_out] =
        ["capacity", "rate"].map(|metric| value(&report, "haproxy capacity", metric));
    assert!(capacity < flat_out);
}

#[test]
fn the_redis_study_pipelines_and_its_rewrites_fire() {
    let report = once("--study redis").exits(0).json();
    for workload in ["redis", "redis -P 32"] {
        assert_measured(&report, workload, "SET");
        assert_measured(&report, workload, "GET");
    }
    assert!(value(&report, "redis", "cpu") > 2.0 * value(&report, "redis -P 32", "cpu"));
    assert!(!report["warnings"].to_string().contains("no rewrite"));
    once("-w redis:time=50ms,rewrite=1G")
        .exits(0)
        .prints("no rewrite");
}

#[test]
fn the_databases_have_external_clients_too() {
    let report = once(
        "-w redis:client=redis-benchmark,time=100ms -w mariadb:client=sysbench,mode=read-write",
    );
    let report = report.exits(0).json();
    for (workload, metric) in [("redis", "SET"), ("redis", "GET"), ("mariadb", "rate")] {
        assert_measured(&report, workload, metric);
    }
    assert!(
        warning(&report, "sequential")
            .unwrap()
            .contains("redis-benchmark is an external client")
    );
}

#[test]
fn postgresql_reads_and_writes() {
    let short = "postgresql:time=100ms,rows=1000";
    let report = once(&format!(
        "-w {short},name=reads -w {short},name=writes,mode=read-write"
    ));
    let report = report.exits(0).json();
    for workload in ["reads", "writes"] {
        assert_measured(&report, workload, "rate");
    }
    assert!(value(&report, "writes", "cpu") > 2.0 * value(&report, "reads", "cpu"));
    assert!(warning(&report, "errors").is_none() && warning(&report, "sequential").is_none());
}

#[test]
fn wrk_and_large_pages_and_several_workers() {
    let report = once(
        "-w nginx:client=wrk -w apache:time=100ms,workers=2,threads=2 \
         -w haproxy:time=100ms,size=1M,keep-alive=yes,connections=4",
    );
    let report = report.exits(0).json();
    for workload in ["nginx", "apache", "haproxy"] {
        assert_measured(&report, workload, "rate");
    }
}

#[test]
fn a_client_on_the_servers_cpu_is_flagged() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("{ONCE} -w nginx:time=50ms"));
    let mut one = rustix::thread::CpuSet::new();
    one.set(rustix::thread::sched_getcpu());
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(rustix::thread::sched_setaffinity(None, &one)?)) };
    let report = Ran::from(command.output().unwrap()).exits(0).json();
    assert!(
        warning(&report, "client-bound")
            .unwrap()
            .contains("shared the server's CPU")
    );
}

#[test]
fn a_server_is_unprivileged_and_has_its_own_network_and_cpu() {
    let running = Running::new(Sandbox::new(), "-w nginx:time=60s,rate=10");
    let (server, client) = (
        running.await_process("nginx: worker"),
        running.await_process(" load {"),
    );
    assert!(
        status(server, "Uid")
            .unwrap()
            .split_whitespace()
            .all(|user| user != "0")
    );
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_ne!(
            status(server, "Cpus_allowed"),
            status(client, "Cpus_allowed")
        );
    }
    let allowed = Command::new("unshare")
        .args(["-rn", "true"])
        .output()
        .unwrap()
        .status
        .success();
    let network = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
    assert!(!allowed || network(&server.to_string()) != network("self"));
}

#[test]
fn an_ordinary_user_can_run_them() {
    let sandbox = Sandbox::new();
    let arguments = "-w apache:time=50ms -w redis:time=50ms -w haproxy:time=50ms,network=shared \
        -w postgresql:time=50ms,rows=1000";
    let mut command = sandbox.command(&format!("{ONCE} {arguments}"));
    if geteuid().is_root() {
        // The build may be in a folder that only root can enter.
        std::fs::copy(command.get_program(), sandbox.path("spectax")).unwrap();
        for folder in ["", "tmp"] {
            std::fs::set_permissions(sandbox.path(folder), PermissionsExt::from_mode(0o777))
                .unwrap();
        }
        let mut user = Command::new("setpriv");
        user.args([
            // initdb needs a user that has a name.
            "--reuid=daemon",
            "--regid=daemon",
            "--clear-groups",
            "./spectax",
        ])
        .args(command.get_args());
        user.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        user.current_dir(sandbox.path(""));
        command = user;
    }
    let report = Ran::from(command.output().unwrap()).exits(0).json();
    for (workload, metric) in [
        ("apache", "rate"),
        ("redis", "SET"),
        ("haproxy", "rate"),
        ("postgresql", "rate"),
    ] {
        assert_measured(&report, workload, metric);
    }
}

#[test]
fn a_paused_server_shows_in_the_tail_at_a_fixed_rate() {
    // With two connections, a client that waited for replies would see four slow ones in 1000.
    let mut running = Running::new(Sandbox::new(), "-w nginx:rate=1000,connections=2");
    while !running.has_ended() {
        let workers = running.find("nginx: worker");
        for (next, milliseconds) in [(Signal::STOP, 200), (Signal::CONT, 300)] {
            workers.iter().for_each(|worker| signal(*worker, next));
            std::thread::sleep(Duration::from_millis(milliseconds));
        }
    }
    let report = running.finish().exits(0).json();
    assert!(value(&report, "nginx", "p99") > 0.15);
}

#[test]
fn the_allocator_is_switched_unless_the_server_is_linked_to_its_own() {
    let run = |workload| {
        Sandbox::new().run(&format!(
            "run --vary allocator --rounds 1 --format json -w {workload}:time=50ms"
        ))
    };
    let report = run("nginx").exits(0).json();
    assert_ne!(comparison(&report, "nginx", "rate")["reason"], "no-effect");
    run("redis").exits(3).says("linked to jemalloc");
}

#[test]
fn the_users_own_server_is_read_by_an_importer() {
    let sandbox = own_server(
        r#"command = ["ab", "-n20", "http://127.0.0.1:PORT/api.toml"]
        read = "ab""#,
    );
    assert_measured(
        &sandbox.run(&format!("{ONCE} api.toml")).exits(0).json(),
        "api",
        "rate",
    );
}

#[test]
fn factors_reach_the_server_and_never_its_client() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.toml",
        r#"version = 1
        [[workload]]
        name = "own"
        server = { start = ["sh", "-c", "echo $SIZE > size; echo up; sleep 60"], ready = "log:up" }
        command = ["sh", "-c", "echo server $(cat size) client ${SIZE:-5}"]
        metrics = [
            { name = "server", pattern = 'server (\d+)', unit = "B" },
            { name = "client", pattern = 'client (\d+)', unit = "B" },
        ]"#,
    );
    let report = sandbox
        .run("run own.toml --vary env.SIZE=1,3 --rounds 1 --format json")
        .exits(0)
        .json();
    let other = |metric| comparison(&report, "own", metric)["other"]["value"].as_f64();
    assert_eq!((other("server"), other("client")), (Some(3.0), Some(5.0)));
}

#[test]
fn a_named_address_is_loaded_and_no_server_is_started() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello");
        }
    });
    let report = once(&format!(
        "-w nginx:url=http://{address}/,time=100ms,rate=100,connections=2"
    ));
    let report = report.exits(0).json();
    assert!(value(&report, "nginx", "p50") > 0.0);
    assert!(!report["comparisons"].to_string().contains(r#""softirq""#));
    let treated = format!("run --vary seccomp -w nginx:url=http://{address}/");
    Sandbox::new()
        .run(&treated)
        .exits(3)
        .says("that spectax did not start");
}

#[test]
fn a_varied_path_chooses_the_servers_program() {
    let sandbox = Sandbox::new();
    let line = "#!/bin/sh\necho the other nginx >&2; exit 1\n";
    let other = sandbox.write("bin/nginx", line);
    for path in [&sandbox.path(""), &other] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let paths = format!("env.PATH=/usr/sbin,{}", sandbox.path("bin").display());
    let ran = sandbox.run(&format!("run --vary {paths} --rounds 1 -w nginx:time=50ms"));
    ran.exits(3).says("the other nginx");
}
