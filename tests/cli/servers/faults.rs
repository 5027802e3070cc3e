//! Nothing that went wrong yields a rate, and nothing is left running.

use super::*;

#[track_caller]
fn refused(ran: Ran, cause: &str) -> Ran {
    assert!(!ran.stdout.contains("1/s"), "{}", ran.stdout);
    ran.exits(3).says(cause)
}

#[test]
fn a_missing_program_names_its_package() {
    for (workload, advice) in [
        ("redis", "apt install redis-server"),
        ("nginx:client=ab", "apt install apache2-utils"),
        ("nginx:client=wrk2,rate=10", "github.com/giltene/wrk2"),
    ] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&format!("{ONCE} -w {workload}"));
        refused(
            command
                .env("PATH", sandbox.path("tmp"))
                .output()
                .unwrap()
                .into(),
            advice,
        );
    }
}

#[test]
fn options_that_cannot_work_are_bad_usage() {
    for (workload, cause) in [
        ("nginx:client=wrk,rate=100", "cannot hold a rate"),
        ("haproxy:rate=100,capacity=5ms", "both given"),
        ("apache:client=seige", "siege"),
        ("nginx:url=https://127.0.0.1/", "not a plain http://"),
        ("redis:pipeline=0", "from 1 to 1024"),
        ("udp-stream:time=0", "longer than zero"),
    ] {
        once(&format!("-w {workload}")).exits(2).says(cause);
    }
}

#[test]
fn a_server_that_will_not_start_shows_its_log() {
    let sandbox = Sandbox::new();
    sandbox.write("broken.conf", "# @PORT@\nNonsenseWord on;\n");
    for (server, log) in [
        ("nginx", "NonsenseWord"),
        ("apache", "No MPM loaded"),
        ("haproxy", "NonsenseWord"),
        ("redis", "NonsenseWord"),
    ] {
        let ran = sandbox.run(&format!("{ONCE} -w {server}:config=broken.conf"));
        refused(ran, "ended before it was ready").says(log);
    }
}

#[test]
fn a_server_that_never_listens_or_goes_into_the_background_is_told_apart() {
    for (start, cause) in [
        (r#""sleep", "60""#, "did not listen on port 1 within 2s"),
        (r#""true""#, "foreground"),
    ] {
        let sandbox = Sandbox::new();
        let workload = format!(
            "command = ['true']\ntimeout = '2s'\nserver = {{ start = [{start}], ready = 'tcp:1' }}"
        );
        sandbox.write("own.toml", format!("version = 1\n[[workload]]\n{workload}"));
        refused(sandbox.run(&format!("{ONCE} own.toml")), cause);
    }
}

#[test]
fn error_replies_give_no_rate() {
    refused(once("-w nginx:path=/absent"), "status 404").says("the log of `nginx`");

    // wrk itself counts them, and exits with 0.
    let sandbox = own_server(
        r#"command = ["wrk", "-t1", "-c1", "-d1s", "http://127.0.0.1:PORT/absent"]
        read = "wrk""#,
    );
    refused(sandbox.run(&format!("{ONCE} api.toml")), "requests failed");

    sandbox.write("full.conf", "bind @ADDRESS@\nport @PORT@\nmaxmemory 1\n");
    refused(
        sandbox.run(&format!("{ONCE} -w redis:config=full.conf")),
        "OOM",
    );
}

#[test]
fn a_server_that_dies_mid_run_gives_no_rate() {
    for (workload, client, server) in [
        ("haproxy:time=60s,rate=50", r#" load {"Http"#, "haproxy -db"),
        (
            "haproxy:time=3s,client=wrk,keep-alive=yes",
            "wrk --latency",
            "haproxy -db",
        ),
        (
            "redis:time=1h,client=redis-benchmark",
            "redis-benchmark",
            "redis-server",
        ),
        ("redis:time=1h", r#" load {"Redis"#, "redis-server"),
        ("nginx:time=2s,client=wrk", "wrk --latency", "nginx: worker"),
    ] {
        let running = Running::new(Sandbox::new(), &format!("-w {workload}"));
        let server = running.await_process(server);
        running.await_process(client);
        signal(server, Signal::KILL);
        refused(running.finish(), "died during the run");
    }
}

#[test]
fn a_hung_server_or_client_is_ended() {
    let running = Running::new(Sandbox::new(), "-w nginx:time=60s,rate=50,timeout=1s");
    signal(running.await_process("nginx: worker"), Signal::STOP);
    refused(running.finish(), "sent nothing for 1s");

    let running = Running::new(Sandbox::new(), "-w nginx:client=wrk,time=2s,timeout=2s");
    signal(running.await_process("wrk --latency"), Signal::STOP);
    refused(running.finish(), "timed out");
}

#[test]
fn a_taken_port_gets_no_load() {
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stranger.local_addr().unwrap().port();
    refused(
        once(&format!("-w haproxy:network=shared,port={port}")),
        &format!("port {port} is taken"),
    );
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());
}

#[test]
fn no_server_outlives_a_kill() {
    let detached = "server = { start = ['sh', '-c', 'setsid sh -c \"echo up; sleep 601\" & wait'], ready = 'log:up' }";
    for (arguments, client, server, victims) in [
        (
            "-w nginx:time=60s,rate=10",
            " load {",
            "nginx: ",
            "controller",
        ),
        ("-w nginx:time=60s,rate=10", " load {", "nginx: ", "agent"),
        (
            "-w nginx:time=60s,rate=10,network=shared",
            " load {",
            "nginx: ",
            "both",
        ),
        (
            "-w apache:time=60s,rate=10",
            " load {",
            "-DFOREGROUND",
            "both",
        ),
        ("own.toml", "sleep 602", "sleep 601", "both"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "own.toml",
            format!("version = 1\n[[workload]]\ncommand = ['sleep', '602']\n{detached}"),
        );
        let running = Running::new(sandbox, arguments);
        running.await_process(client);
        wait_until("the server has a worker", || running.find(server).len() > 1);
        let (everyone, agent) = (running.find(""), running.await_process(" agent"));
        let victims = match victims {
            "controller" => vec![running.id()],
            "agent" => vec![agent],
            _ => vec![running.id(), agent],
        };
        // Stopped first, so that neither can clean up after the other.
        for next in [Signal::STOP, Signal::KILL] {
            victims.iter().for_each(|victim| signal(*victim, next));
        }
        let is_gone = |pid: &u32| status(*pid, "State").is_none_or(|state| state.starts_with('Z'));
        wait_until(&format!("all of `{arguments}` have ended"), || {
            everyone.iter().all(is_gone)
        });
    }
}
