//! Variants' servers live at once and take turns, or the report says why they did not.

use super::*;

fn is_stopped(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| state.starts_with('T'))
}

/// Its worker is an orphan in a session of its own, and never rests.
const RESTLESS: &str = r#"--ready log:up --server '(setsid sh -c "while :; do :; done" spinner &); echo up; exec sleep 606'"#;

#[test]
fn an_idle_variant_is_stopped_with_all_its_processes() {
    // Each run of the client counts the spinners below the agent, and those that are not stopped.
    let sandbox = Sandbox::new();
    sandbox.write(
        "count.sh",
        "ps -o stat=,args= --ppid $PPID | grep 'spinner$' > \"$TMPDIR/states\"
         echo all $(grep -c . \"$TMPDIR/states\") awake $(grep -vc ^T \"$TMPDIR/states\")",
    );
    let metrics = r"--metric 'all:count:lower=all (\d+)' --metric 'awake:count:lower=awake (\d+)'";
    let report = sandbox.run(&format!(
        "{ONCE} {RESTLESS} --name s {metrics} -- sh count.sh"
    ));
    let report = report.exits(0).json();
    assert_eq!(warning(&report, "sequential"), None);
    for (metric, count) in [("all", 2.0), ("awake", 1.0)] {
        let row = comparison(&report, "s", metric);
        assert_eq!(
            [&row["baseline"]["value"], &row["other"]["value"]],
            [count; 2]
        );
    }
}

#[test]
fn stopped_servers_do_not_outlive_a_kill() {
    let segments = |pid: &u32| {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        (table.lines()).any(|line| line.split_whitespace().nth(4) == Some(&pid.to_string()))
    };
    // Each of PostgreSQL's processes has a session of its own.
    let running = Running::new(
        Sandbox::new(),
        "-w postgresql:time=10s,rows=1000,connections=2",
    );
    wait_until("both serve, and one is stopped", || {
        let backends = running.find("postgres: spectax");
        backends.len() == 4 && backends[2..].iter().all(|pid| is_stopped(*pid))
    });
    let everyone = running.find("");
    for next in [Signal::STOP, Signal::KILL] {
        signal(running.id(), next);
        signal(everyone[0], next);
    }
    let is_gone = |pid: &u32| status(*pid, "State").is_none_or(|state| state.starts_with('Z'));
    wait_until("all have ended", || everyone.iter().all(is_gone));
    wait_until("their shared memory is gone", || {
        !everyone.iter().any(segments)
    });
}

#[test]
fn servers_that_cannot_coexist_run_one_after_the_other() {
    let own =
        |line: &str| format!("--ready log:up --server '{line}; echo up; exec sleep 607' -- true");
    let free = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    for (arguments, cause) in [
        (
            format!("-w nginx:time=20ms,network=shared,port={free}"),
            "the same port",
        ),
        (
            "-w nginx:time=20ms,rate=1000".into(),
            "latency at a fixed rate",
        ),
        ("-w nginx:time=20ms,method=sequential".into(), "`method`"),
        (
            "--vary param.C=1,2 -w nginx:time=20ms,connections={C}".into(),
            "a parameter",
        ),
        (own("exec 3>> tmp/journal"), "open for writing"),
        (own("date > saved"), "a folder of its own"),
        (
            own("exec 3< /proc/$PPID/fd; flock -n 3 || exit"),
            "did not start beside",
        ),
        (format!("--sequential {}", own("true")), "`sequential`"),
        (
            format!("--stop 'kill $(echo)' {}", own("true")),
            "might end any",
        ),
    ] {
        let report = once(&arguments).exits(0).json();
        let said = warning(&report, "sequential").unwrap_or_default();
        assert!(said.contains(cause), "{arguments}: {said}");
    }
}

#[test]
fn a_server_that_is_measured_in_one_piece_is_never_stopped() {
    let frail =
        r#"--ready log:up --server 'trap "exit 1" CONT; echo up; while :; do sleep 0.01; done'"#;
    once(&format!("{frail} -- sleep 0.1"))
        .exits(3)
        .says("--sequential");
    once(&format!("{frail} --sequential -- sleep 0.1")).exits(0);
}

#[test]
fn each_instance_can_have_a_folder_of_its_own() {
    let server =
        "--ready 'cmd:test -s @FOLDER@/size' --server 'echo $SIZE > @FOLDER@/size; exec sleep 608'";
    let report = Sandbox::new().run(&format!(
        r"run --vary env.SIZE=1,3 --rounds 1 --format json {server} --name s --metric 'size:B=(\d+)' -- cat @FOLDER@/size"
    ));
    let report = report.exits(0).json();
    assert_eq!(
        comparison(&report, "s", "size")["change"]
            .as_f64()
            .map(f64::round),
        Some(2.0)
    );
    assert_eq!(warning(&report, "sequential"), None);
}

#[test]
fn a_rewrite_is_billed_to_the_variant_that_caused_it() {
    // A Redis whose every rewrite starts a process that burns half a second, under one level only.
    let sandbox = Sandbox::new();
    sandbox.write(
        "burn.c",
        "#include <pthread.h>\n#include <stdlib.h>\n#include <time.h>\n\
         static void burn(void) { if (*getenv(\"BURN\") == 'y') while (clock() < CLOCKS_PER_SEC / 2); }\n\
         __attribute__((constructor)) static void hook(void) { pthread_atfork(0, 0, burn); }",
    );
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o", "burn.so", "burn.c"]);
    Ran::from(cc.current_dir(sandbox.path("")).output().unwrap()).exits(0);
    let library = sandbox.path("burn.so");
    let line = format!(
        "#!/bin/sh\nLD_PRELOAD={} exec redis-server \"$@\"\n",
        library.display()
    );
    for path in [sandbox.path(""), library, sandbox.write("slow-redis", line)] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let run = "run --vary env.BURN=no,yes --rounds 1 --format json -w redis:program=./slow-redis";
    let report = sandbox.run(run).exits(0).json();
    assert!(
        comparison(&report, "redis", "cpu")["change"]
            .as_f64()
            .unwrap()
            > 1.0
    );
}

#[test]
fn the_results_file_has_the_client_and_the_method() {
    let sandbox = Sandbox::new();
    for (file, options) in [("new", ""), ("old", ",client=redis-benchmark")] {
        let run = format!("run --rounds 3 -w redis:time=20ms{options} -o {file}.jsonl");
        sandbox.run(&run).exits(0);
    }
    let settings = r#""redis client":"built-in""#;
    assert!(sandbox.read("new.jsonl").contains(settings));
    assert!(
        sandbox
            .read("new.jsonl")
            .contains(r#""redis method":"side-by-side""#)
    );
    // As the first release wrote it.
    let old = sandbox.read("old.jsonl");
    sandbox.write(
        "older.jsonl",
        old.replace(r#""redis method":"sequential","#, ""),
    );
    assert!(!sandbox.read("older.jsonl").contains("method"));
    let ran = sandbox.run("compare older.jsonl old.jsonl").exits(0);
    assert!(!ran.stdout.contains("method"), "{}", ran.stdout);
    let report = sandbox
        .run("compare older.jsonl new.jsonl --format json")
        .exits(0);
    let report = report.prints("redis method was sequential").json();
    assert_eq!(comparison(&report, "redis", "SET")["verdict"], "unclear");
}

#[test]
fn a_run_of_the_first_release_goes_on_with_its_client_and_method() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command("run --vary placebo --rounds 2 -w redis:time=2s -o r.jsonl");
    let mut run = run.stderr(Stdio::null()).spawn().unwrap();
    let private = || {
        let mut files = std::fs::read_dir(sandbox.path("state/spectax/runs"))
            .ok()?
            .flatten();
        files.find(|file| file.path().extension().is_some_and(|it| it == "json"))
    };
    wait_until("it has begun", || {
        let results = std::fs::read_to_string(sandbox.path("r.jsonl"));
        results.is_ok_and(|text| text.contains('\n')) && private().is_some()
    });
    run.kill().and_then(|()| run.wait()).unwrap();
    let private = private().unwrap().path();
    let saved = std::fs::read_to_string(&private).unwrap();
    std::fs::write(private, saved.replace(r#""2s""#, r#""20ms""#)).unwrap();
    let header = sandbox
        .read("r.jsonl")
        .replace(r#""redis method":"side-by-side","#, "");
    sandbox.write("r.jsonl", header.replace("built-in", "redis-benchmark"));
    let report = sandbox.run("resume r.jsonl --format json").exits(0).json();
    assert!(
        warning(&report, "sequential")
            .unwrap()
            .contains("redis-benchmark")
    );
}
