//! Shell lines, parameters, and the flags around a command.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Sandbox, comparison, warning};
use crate::waiting::wait_until;

const COUNT: &str = r"--format json --metric 'n:count:higher=(\d+)'";

/// Each variant's level of `factor` with its value of `metric`.
fn values(report: &Value, factor: &str, metric: &str) -> Vec<(String, f64)> {
    let summaries = report["summaries"].as_array().unwrap().iter();
    let pair = |row: &Value| {
        let level = row["levels"][factor].as_str().unwrap();
        (level.to_owned(), row["value"].as_f64().unwrap())
    };
    (summaries.filter(|row| row["metric"] == metric).map(pair)).collect()
}

fn pairs<const N: usize>(pairs: [(&str, u32); N]) -> Vec<(String, f64)> {
    Vec::from(pairs.map(|(level, value)| (level.to_owned(), f64::from(value))))
}

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    let path = sandbox.write(name, format!("#!/bin/sh\n{text}\n"));
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(path, mode).unwrap();
}

#[test]
fn one_line_is_a_workload_and_its_shell_shows() {
    let run = |lines: &str| {
        let line = format!("run --rounds 2 --format json {lines}");
        Sandbox::new().run(&line).fits("report")
    };
    let piped = run("--vary placebo -c 'seq 3 | wc -l'");
    assert_eq!(comparison(&piped, "seq", "real")["primary"], true);
    assert_eq!(comparison(&piped, "seq", "shell")["primary"], false);
    // Plain commands need none, and if one line needs a shell, all get one.
    let plain = run("-c 'seq 3' -c 'seq 4'");
    assert!(values(&plain, "command", "shell").is_empty());
    let mixed = run("-c 'seq 3' -c 'seq 3 | cat'");
    assert_eq!(values(&mixed, "command", "shell").len(), 2);
}

#[test]
fn two_builds_are_compared_under_labels_that_give_nothing_away() {
    let sandbox = Sandbox::new();
    script(&sandbox, "big-bank/old/app", "echo 5");
    script(&sandbox, "big-bank/new/app", "echo 7");
    let [old, new] = ["old", "new"].map(|build| {
        let app = sandbox.path(&format!("big-bank/{build}/app"));
        format!("-c '{} -phunter2 db1.example'", app.display())
    });
    let run = |more: &str| sandbox.run(&format!("run --rounds 2 {COUNT} {old} {new} {more}"));
    let report = run("-o r.jsonl --cleanup 'ls big-bank/absent'")
        .exits(0)
        .json();
    assert_eq!(
        values(&report, "command", "n"),
        pairs([("old/app", 5), ("new/app", 7)])
    );
    assert!(warning(&report, "note").is_some());
    let results = sandbox.read("r.jsonl");
    for private in ["big-bank", "hunter2", "db1.example"] {
        assert!(!results.contains(private), "{results}");
    }
    let named = run("--name before --name after").exits(0).json();
    assert_eq!(
        values(&named, "command", "n"),
        pairs([("before", 5), ("after", 7)])
    );
    run("-n a -n b -n c").exits(2).says("3 names");

    let by_path =
        format!("run --rounds 2 {COUNT} --vary env.PATH=./big-bank/old,./big-bank/new -- app");
    let report = sandbox.run(&by_path).exits(0).json();
    assert_eq!(
        values(&report, "env.PATH", "n"),
        pairs([("old", 5), ("new", 7)])
    );
}

#[test]
fn a_parameter_fills_words_lines_and_hooks() {
    let sandbox = Sandbox::new();
    for work in [
        "-- expr {N} + 0",
        "-c 'echo {N} | cat'",
        "--prepare 'echo {N} > n' -- cat n",
        // As a build would, each level's setup overwrites the last one's work.
        "--setup 'echo {N} > n' -- cat n",
        "--server 'echo {N} > n; echo up{N}; exec sleep 60' --ready log:up{N} -- cat n",
    ] {
        let line = format!("run --rounds 3 {COUNT} --vary param.N=2..8:x2,11 {work}");
        let report = sandbox.run(&line).exits(0).json();
        let expected = pairs([("2", 2), ("4", 4), ("8", 8), ("11", 11)]);
        assert_eq!(values(&report, "param.N", "n"), expected, "{work}");
    }
}

#[test]
fn a_value_stays_text() {
    let sandbox = Sandbox::new();
    let levels = "--level param.v=ab --level 'param.v=$(touch made); \"*'";
    for work in [
        "-c 'printf %s {v} | wc -c'",
        "-- sh -c 'printf %s \"{v}\" | wc -c'",
    ] {
        let report = sandbox.run(&format!("run --rounds 1 {COUNT} {levels} {work}"));
        let values = values(&report.exits(0).json(), "param.v", "n");
        assert_eq!([values[0].1, values[1].1], [2.0, 17.0]);
    }
    assert!(!sandbox.path("made").exists());
}

#[test]
fn a_parameter_fills_a_workloads_option_and_gets_a_curve() {
    let sandbox = Sandbox::new();
    let sweep = "--vary param.rate=100,400 -w nginx:rate={rate},time=200ms";
    sandbox
        .run(&format!("run --rounds 1 -o r.jsonl {sweep}"))
        .exits(0);
    let report = sandbox.run("report r.jsonl --format json").exits(0).json();
    for (level, rate) in values(&report, "param.rate", "rate") {
        assert!(
            (0.5..1.5).contains(&(rate / level.parse::<f64>().unwrap())),
            "{level}: {rate}"
        );
    }
    let page = sandbox
        .run("report r.jsonl --format html")
        .prints("<h2>By param.rate</h2>");
    page.prints("<title>400: ");
    sandbox
        .run("run --vary param.n=1,0 -w redis:pipeline={n}")
        .exits(2)
        .says("`0` is not a whole number");
}

#[test]
fn braces_that_are_no_placeholder_are_passed_on() {
    let sandbox = Sandbox::new();
    let check = "sh -c 'test \"$0\" = \"$(printf \"\\173N}\")\"' {N}";
    let ran = sandbox.run(&format!("run --rounds 1 --vary env.N=1,2 -- {check}"));
    ran.exits(0)
        .says("`{N}` is passed on as it stands")
        .says("param.N");
    let ran = sandbox
        .run("run --rounds 1 --vary env.N=1,2 -- sh -c 'test -n ${N}' {} {M}")
        .exits(0);
    assert!(!ran.stderr.contains("hint"), "{}", ran.stderr);
    let unused = sandbox.run("run --vary param.N=1,2 -- sleep {n}").exits(2);
    unused.says("stands nowhere").says("`{n}` is passed on");
}

#[test]
fn each_variant_gets_its_warm_up_and_the_cleanup_comes_last() {
    let runs = |warmup: u32| {
        let sandbox = Sandbox::new();
        let hooks = "--setup 'echo setup >> log' --cleanup 'echo cleanup >> log'";
        let line = "-c 'echo run >> log; grep -c run log'";
        let flags = format!("run --rounds 1 {COUNT} --warmup {warmup} {hooks} {line}");
        let report = sandbox.run(&flags).exits(0).json();
        let log = sandbox.read("log").replace("run\n", "");
        assert_eq!(log, "setup\ncleanup\n");
        report["summaries"][0]["value"].as_f64().unwrap()
    };
    assert_eq!([runs(0), runs(1), runs(4)], [1.0, 2.0, 5.0]);
}

#[test]
fn the_cleanup_runs_however_the_run_ends_and_finds_what_the_setup_started() {
    let hooks = "--setup 'sleep 606 & echo $! > pid' --cleanup 'grep -c State:.S /proc/$(cat pid)/status > cleaned'";
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run {hooks} -- false")).exits(3);
    assert_eq!(sandbox.read("cleaned"), "1\n");
    for ending in [Signal::INT, Signal::KILL] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.command(&format!("run {hooks} -c 'touch began; sleep 607'"));
        let mut run = run.stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until("the command runs", || sandbox.path("began").exists());
        kill_process(Pid::from_child(&run), ending).unwrap();
        run.wait().unwrap();
        wait_until("the cleanup has run", || {
            std::fs::read(sandbox.path("cleaned")).is_ok_and(|text| text == b"1\n")
        });
        let daemon = format!("/proc/{}/cwd", sandbox.read("pid").trim());
        wait_until("the daemon has ended", || {
            std::fs::metadata(&daemon).is_err()
        });
    }
}

#[test]
fn output_is_shown_on_request_and_after_a_failure() {
    let sandbox = Sandbox::new();
    let shown = "run --rounds 1 --format json --show-output -c 'echo $((6*7)); echo $((7*7)) >&2'";
    sandbox.run(shown).exits(0).says("42\n49\n").json();
    for failing in [
        "echo why $((6*7)); exit 1",
        "seq 200000; echo why $((6*7)); exit 1",
        "echo >> runs; test $(wc -l < runs) != 4 || { echo why $((6*7)); exit 1; }",
    ] {
        let ran = sandbox.run(&format!("run --rounds 5 -c '{failing}'"));
        ran.exits(3).says("its stdout ends:").says("| why 42");
    }
}

#[test]
fn a_failure_can_be_ignored_but_not_on_one_side_only() {
    let run = |codes: &str| {
        let flags = "--rounds 12 --format json --ignore-failure";
        let line = format!("run {flags} --vary param.n=0,1 -c 'sleep 0.0{{n}}; exit $(({codes}))'");
        Sandbox::new().run(&line).exits(0).json()
    };
    let alike = run("1");
    assert_eq!(warning(&alike, "work-differs"), None);
    assert!(
        comparison(&alike, "sleep", "real")["change"]
            .as_f64()
            .unwrap()
            > 0.0
    );
}

#[test]
fn a_file_says_the_same_and_flags_add_to_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "lines.toml",
        r#"rounds = 1
        [[factor]]
        name = "command"
        levels = ["echo {n}; false", "expr {n} '*' 10"]
        labels = ["once", "tenfold"]
        [[factor]]
        name = "param.n"
        levels = ["1..2", 5]
        [[workload]]
        warmup = 0
        ignore_failure = true
        cleanup = "touch cleaned-{n}"
        metrics = [{ name = "n", pattern = '(\d+)', better = "higher" }]
        [[workload]]
        line = "seq 2 | cat""#,
    );
    let report = sandbox.run("run lines.toml --format json").exits(0).json();
    let expected = [1, 2, 5, 10, 20, 50].map(|n| (if n < 10 { "once" } else { "tenfold" }, n));
    assert_eq!(values(&report, "command", "n"), pairs(expected));
    assert!(sandbox.path("cleaned-1").exists() && sandbox.path("cleaned-5").exists());
    let flagged = sandbox.run("run lines.toml --vary param.n=77 --show-output");
    flagged.exits(0).says("770");
}

#[test]
fn what_hyperfines_users_type_is_pointed_to_its_place() {
    let sandbox = Sandbox::new();
    for (typed, hint) in [
        ("'sleep 1' 'sleep 2'", "-c before each line"),
        ("'sleep 1'", "after -c"),
        ("-L N 1,2 -c true", "--vary param.NAME=a,b"),
        ("--runs=5 -c true", "--rounds"),
        ("--shell bash -c true", "bash -c"),
        ("--export-json a.json -c true", "--format json"),
        ("-w 3 -c true", "--warmup 3"),
        ("--vary N=1,2 -c 'sleep {N}'", "param.N"),
    ] {
        sandbox.run(&format!("run {typed}")).exits(2).says(hint);
    }
}

#[test]
fn a_whole_path_is_labelled_by_its_own_folder() {
    let paths = "env.PATH=old/bin:/usr/bin:/bin,./new:/usr/bin:/bin";
    let ran = Sandbox::new().run(&format!("run --rounds 2 --vary {paths} -- true"));
    ran.exits(0).prints("env.PATH=old → env.PATH=new");
}
