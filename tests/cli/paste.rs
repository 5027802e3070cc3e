//! Pastes and folders as they come: sides, different work, failed runs and machines' states.

use serde_json::{Value, json};

use crate::import::{assert_near, compare, fixture, report, summary};
use crate::support::{Sandbox, comparison, warning};

/// Each primary comparison, with both sides' names, values and counts.
pub fn rows(report: &Value) -> Vec<String> {
    let side = |side: &Value| {
        let name = side["levels"].as_object().unwrap().values().next().unwrap();
        let value = (side["value"].as_f64().unwrap() * 1e9).round() / 1e9;
        format!(
            "{} {value} ×{}",
            name.as_str().unwrap().to_lowercase(),
            side["n"]
        )
    };
    let row = |row: &Value| {
        let [workload, metric] = ["workload", "metric"].map(|key| row[key].as_str().unwrap());
        format!(
            "{workload} {metric}: {}, {}",
            side(&row["baseline"]),
            side(&row["other"])
        )
    };
    let all = report["comparisons"].as_array().unwrap().iter();
    all.filter(|row| row["primary"] == true).map(row).collect()
}

fn timed(real: f64, user: f64, sys: f64) -> String {
    format!("\nreal\t0m{real:.3}s\nuser\t0m{user:.3}s\nsys\t0m{sys:.3}s\n")
}

fn twice(real: f64) -> String {
    timed(real - 0.1, 4.0, 1.0) + &timed(real + 0.1, 4.0, 1.0)
}

fn paste(first: &str, second: &str) -> String {
    let (a, b) = (twice(10.0), twice(13.0));
    format!("It got slower after the update.\n\n{first}\n```{a}```\n{second}\n```{b}```\nIdeas?\n")
}

fn workloads(report: &Value) -> Vec<&str> {
    let rows = report["summaries"].as_array().unwrap().iter();
    let primary = rows.filter(|row| row["primary"] == true);
    primary
        .map(|row| row["workload"].as_str().unwrap())
        .collect()
}

#[test]
fn headings_name_the_sides_of_a_paste() {
    for (first, second, names) in [
        (
            "## Old kernel",
            "## New kernel",
            ["old kernel", "new kernel"],
        ),
        ("**retbleed=off**", "default", ["retbleed=off", "default"]),
        (
            "$ uname -r\n5.4.0-42",
            "$ uname -r\n5.4.0-45",
            ["5.4.0-42", "5.4.0-45"],
        ),
        (
            "Linux box 5.15.1 #1 SMP",
            "Linux box 6.1.2 #1 SMP",
            ["5.15.1", "6.1.2"],
        ),
        (
            "BOOT_IMAGE=/vmlinuz ro nopti",
            "BOOT_IMAGE=/vmlinuz ro",
            ["nopti", "default"],
        ),
        ("Debian 11:", "Debian 12:", ["debian 11", "debian 12"]),
        (
            "On 5.10.0 I got",
            "and on 6.1.0",
            ["on 5.10.0 i got", "and on 6.1.0"],
        ),
        (
            "<summary>Without PTI</summary>",
            "<summary>With PTI</summary>",
            ["without pti", "with pti"],
        ),
    ] {
        let wanted = format!("time real: {} 10 ×2, {} 13 ×2", names[0], names[1]);
        assert_eq!(rows(&report(paste(first, second))), [wanted]);
    }
    let implied = report(twice(10.0) + "After:\n" + &twice(13.0));
    assert_eq!(rows(&implied), ["time real: before 10 ×2, after 13 ×2"]);
    let third = paste("Before:", "After:") + "With Ann's retbleed patch:\n" + &twice(11.0);
    assert_eq!(
        rows(&report(third))[1],
        "time real: before 10 ×2, with ann's retbleed patch 11 ×2"
    );
    assert_eq!(
        rows(&report(paste("AFTER", "BEFORE"))),
        ["time real: before 13 ×2, after 10 ×2"]
    );
}

#[test]
fn other_headings_pool_or_part_the_runs_or_are_refused() {
    let pooled = report(paste("Run 1:", "Second try:"));
    assert_eq!(summary(&pooled, "time", "real").unwrap()["n"], 4);
    assert_eq!(
        workloads(&report(paste("### Compile", "Link"))),
        ["time (Compile)", "time (Link)"]
    );
    let later = report(twice(10.0) + "Two disks:\n" + &twice(13.0));
    assert_eq!(workloads(&later), ["time", "time (Two disks)"]);
    let commands = report(paste("$ time make -j4", "me@box:~$ time make -j8"));
    assert_eq!(
        workloads(&commands),
        ["time (command=make -j4)", "time (command=make -j8)"]
    );
    let sandbox = Sandbox::new();
    sandbox.write("paste", twice(10.0) + "pti=on\n" + &twice(13.0));
    sandbox
        .run("report paste")
        .exits(2)
        .says("line 9: `pti=on` seems to head a side");
}

#[test]
fn sides_that_come_round_again_keep_to_their_topics() {
    let round = |head: &str, lead: &str, real: f64| {
        format!(
            "{head}{lead}Before:\n{}{lead}After:\n{}\n",
            twice(real),
            twice(real + 3.0)
        )
    };
    for (heads, leads, names) in [
        (["## Build\n", "## Link\n"], ["", ""], ["Build", "Link"]),
        (["Test 1\n", "Test 2\n"], ["", ""], ["Test 1", "Test 2"]),
        (["", ""], ["Box A, ", "Box B, "], ["Box A", "Box B"]),
    ] {
        let text = round(heads[0], leads[0], 10.0) + &round(heads[1], leads[1], 50.0);
        assert_eq!(
            rows(&report(text)),
            [
                format!("time ({}) real: before 10 ×2, after 13 ×2", names[0]),
                format!("time ({}) real: before 50 ×2, after 53 ×2", names[1])
            ]
        );
    }
    let reply = round("", "", 10.0) + &round("I see the same on my laptop.\n\n", "", 50.0);
    assert_eq!(rows(&report(reply)).len(), 2);
    let interleaved = round("Numbers:\n", "", 10.0) + &round("", "", 10.0);
    assert_eq!(
        rows(&report(interleaved)),
        ["time real: before 10 ×4, after 13 ×4"]
    );
}

#[test]
fn what_happened_between_two_runs_keeps_them_from_being_repeats() {
    let sandbox = Sandbox::new();
    for between in [
        "vs",
        "$ sudo reboot",
        "$ echo off | sudo tee /sys/devices/system/cpu/smt/control",
    ] {
        sandbox.write(
            "paste",
            format!("{}\n{between}\n{}", twice(10.0), twice(13.0)),
        );
        sandbox
            .run("report paste")
            .exits(2)
            .says("seems to head a side");
    }
    let cat = "$ cat /sys/devices/system/cpu/vulnerabilities/meltdown";
    sandbox.write(
        "paste",
        paste(
            &format!("{cat}\nVulnerable"),
            &format!("{cat}\nMitigation: PTI"),
        ),
    );
    sandbox
        .run("report paste")
        .exits(2)
        .says("was `Vulnerable` above");
    let machines = report(paste("ann@one:~$ time make", "[ann@two ~]$ time make"));
    assert_eq!(workloads(&machines), ["time (one)", "time (two)"]);
    let run = fixture("hackbench.txt");
    let pinned = report(format!(
        "$ hackbench\n{run}$ taskset -c 0 hackbench | tee log\n{run}"
    ));
    assert_eq!(
        workloads(&pinned),
        ["hackbench", "hackbench (taskset -c 0 hackbench)"]
    );
    let loads = report(paste("Old kernel, 4 threads:", "New kernel, 8 threads:"));
    assert_eq!(comparison(&loads, "time", "real")["reason"], "work-differs");
    let stopped = report(format!(
        "$ time make\n^C{}$ top\n^C\n$ time make{}",
        timed(2.0, 1.0, 1.0),
        twice(10.0)
    ));
    assert_near(&summary(&stopped, "time", "real").unwrap()["value"], 10.0);
}

#[test]
fn a_tool_s_other_forms_are_read_once_or_named() {
    let client = fixture("iperf3.txt");
    let server = client.replace("Connecting to host", "Accepted connection from");
    for text in [
        format!("{client}Server output:\n{server}"),
        client.replace("\n[", "\nTue 10:00 a:  ["),
    ] {
        assert_eq!(report(text)["summaries"], report(&client)["summaries"]);
    }
    let switches = report("\"size=0k ovr=1.71\n2 2.13\n4 4.52\n");
    assert_near(
        &summary(&switches, "lmbench", "Context switch 4p/0k").unwrap()["value"],
        4.52e-6,
    );
    let sandbox = Sandbox::new();
    for (text, cause) in [
        (
            "iperf3: error - unable to connect to server\n",
            "unable to connect",
        ),
        (
            "fio: pid=7, err=2/file:filesetup.c:805, func=open(x), error=No such file\n",
            "No such file",
        ),
        (
            "stress-ng: info:  [7] dispatching hogs: 1 null\n",
            "--metrics-brief",
        ),
    ] {
        sandbox.write("out", text);
        sandbox.run("report out").exits(2).says(cause);
    }
}

#[test]
fn a_result_may_be_glued_to_the_line_before() {
    let time = report("no real news, 5 files".to_owned() + timed(2.5, 1.0, 1.0).trim_start());
    assert_near(&summary(&time, "time", "real").unwrap()["value"], 2.5);
    for file in [
        "wrk.txt",
        "hackbench.txt",
        "hyperfine.txt",
        "time-verbose.txt",
    ] {
        let glued = report("done.".to_owned() + fixture(file).trim_start());
        assert_eq!(
            glued["summaries"],
            report(fixture(file))["summaries"],
            "{file}"
        );
    }
}

#[test]
fn different_work_is_neither_pooled_nor_judged() {
    let redis = "$ redis-benchmark -q -P 1\n".to_owned() + &fixture("redis-quiet.txt");
    for (text, from, to, setting) in [
        (
            fixture("wrk.txt"),
            "2 connections",
            "64 connections",
            "connections",
        ),
        (
            fixture("ab.txt"),
            "Concurrency Level:      ",
            "Concurrency Level:      1",
            "concurrency",
        ),
        (redis, "-P 1", "-P 16", "pipeline"),
        (fixture("redis-long.txt"), "3 bytes", "512 bytes", "payload"),
        (
            fixture("sysbench-cpu.txt"),
            "limit: 10000",
            "limit: 500",
            "prime limit",
        ),
        (
            fixture("sysbench-fileio.txt"),
            "random r/w",
            "random read",
            "mode",
        ),
        (
            fixture("sysbench-fileio.txt"),
            "(none)",
            "directio",
            "open flags",
        ),
        (
            fixture("hackbench.txt"),
            "process mode",
            "threaded mode",
            "mode",
        ),
        (fixture("fio-jobs.txt"), "iodepth=1", "iodepth=8", "iodepth"),
        (fixture("fio.json"), "\"8k\"", "\"1m\"", "bs"),
        (
            fixture("iperf3.json"),
            "\"num_streams\": 1",
            "\"num_streams\": 4",
            "streams",
        ),
        (fixture("stress-ng.txt"), "1 pipe\n", "8 pipe\n", "hogs"),
        (fixture("perf-stat.txt"), "gzip -c", "gzip -9c", "command"),
        (
            fixture("perf-bench.txt"),
            "two threads",
            "two processes",
            "mode",
        ),
        (
            fixture("unixbench.txt"),
            "1 parallel copy",
            "2 parallel copies",
            "copies",
        ),
        (fixture("go.txt"), "Getwd-2", "Getwd-8", "GOMAXPROCS"),
        (fixture("pgbench.txt"), "factor: 1", "factor: 50", "scale"),
    ] {
        let other = text.replace(from, to);
        let both = report(format!("{text}\n{other}"));
        assert!(
            workloads(&both)
                .iter()
                .any(|name| name.contains(&format!("{setting}="))),
            "{setting}: {:?}",
            workloads(&both)
        );
        let sides = compare(&text.repeat(3), &other.repeat(3));
        assert!(
            warning(&sides, "work-differs").unwrap().contains(setting),
            "{sides:#}"
        );
        let mut rows = sides["comparisons"].as_array().unwrap().iter();
        assert!(rows.any(|row| {
            row["warnings"]
                .as_array()
                .unwrap()
                .contains(&json!("work-differs"))
        }));
    }
}

#[test]
fn the_closing_sentence_and_the_gate_heed_other_work() {
    let sandbox = Sandbox::new();
    let run = |threads, events| {
        let text = fixture("sysbench-cpu.txt").replace("3246", events);
        text.replace("threads: 1", threads)
    };
    sandbox.write("a", run("threads: 4", "4000") + &run("threads: 4", "4010"));
    sandbox.write("b", run("threads: 2", "2000") + &run("threads: 2", "2010"));
    let gated = sandbox.run("compare a b --fail-above 5% --format markdown");
    gated
        .exits(4)
        .prints("the same work. The sides differ in threads (`4` in a, `2` in b).");
    sandbox
        .run("compare a b --fail-above 5% --trust work-differs")
        .exits(1);
}

#[test]
fn a_failed_run_is_quoted_and_takes_the_verdict() {
    let sysbench = fixture("sysbench-fileio.txt");
    let cut = &sysbench[..sysbench.find("Initializing worker").unwrap()];
    for (good, failed, workload, quoted) in [
        (
            sysbench.as_str(),
            format!("{cut}FATAL: disk full\n"),
            "sysbench-fileio",
            "FATAL: disk full",
        ),
        (
            &fixture("wrk.txt"),
            "unable to connect to localhost:80\n".to_owned(),
            "wrk",
            "unable to connect",
        ),
    ] {
        let report = compare(&good.repeat(3), &(good.repeat(3) + &failed));
        assert_eq!(comparison(&report, workload, "rate")["reason"], "errors");
        assert!(warning(&report, "errors").unwrap().contains(quoted));
    }
}

#[test]
fn a_folder_may_hold_a_folder_for_each_run_and_strays() {
    let sandbox = Sandbox::new();
    for (side, real) in [("pti-off", 10.0), ("pti-on", 12.0)] {
        for (run, noise) in [("run1", -0.1), ("run2", 0.0), ("run3", 0.1)] {
            sandbox.write(
                &format!("all/{side}/{run}/out"),
                timed(real + noise, 1.0, 1.0),
            );
        }
        sandbox.write(&format!("all/{side}/chart.png"), b"\x89PNG\0\0");
        sandbox.write(
            &format!("all/{side}/notes.md"),
            "test | old | new\nx (s) | 1 | 2\n",
        );
    }
    for command in ["compare all/pti-off all/pti-on", "report all"] {
        let report = sandbox
            .run(&format!("{command} --format json"))
            .exits(0)
            .json();
        assert_eq!(rows(&report), ["time real: pti-off 10 ×3, pti-on 12 ×3"]);
        assert!(
            warning(&report, "note")
                .unwrap()
                .contains("chart.png and notes.md")
        );
    }
    sandbox.write("jobs/j8/out", twice(10.0));
    sandbox.write("jobs/j16/out", twice(6.0));
    assert_eq!(
        workloads(&sandbox.run("report jobs --format json").json()),
        ["time (j16)", "time (j8)"]
    );
    sandbox.write("jobs/j8/cut", "real\t0m1.000s\nuser\t0m1.000s\n");
    sandbox.run("report jobs").exits(2).says("cut off");
    sandbox.write("none/README", "Nothing yet.");
    sandbox.run("report none").exits(2).says("holds no results");
}

#[test]
fn siege_s_milliseconds_are_no_seconds() {
    let siege = |time| {
        format!(
            "Transactions: 9 hits\nResponse time: {time}\nTransaction rate: 3.00 trans/sec\nThroughput: 1.00 MB/sec\nSuccessful transactions: 9\nFailed transactions: 0\n"
        )
    };
    let report = compare(&siege("0.20 secs"), &siege("250.00 ms"));
    assert_near(&comparison(&report, "siege", "latency")["change"], 0.25);
}

#[test]
fn hyperfine_s_summary_keeps_its_count_and_spread() {
    let summary = |mean: f64| {
        let (min, max) = (mean - 4.0, mean + 4.0);
        format!(
            "Benchmark 1: ls\n  Time (mean ± σ):  {mean:.1} ms ±  2.0 ms  [User: 20.0 ms, System: {:.1} ms]\n  Range (min … max):  {min:.1} ms … {max:.1} ms  16 runs\n",
            mean - 25.0
        )
    };
    let report = compare(&summary(100.0), &summary(150.0));
    assert_eq!(
        rows(&report),
        ["hyperfine real: before 0.1 ×16, after 0.15 ×16"]
    );
    // Welch by hand: 1.5 × (1 ± 2.06 × 0.006).
    let interval = &comparison(&report, "hyperfine", "real")["interval"];
    assert!(
        (interval[0].as_f64().unwrap() - 0.4816).abs() < 1e-3,
        "{interval}"
    );
    assert_eq!(warning(&report, "single-run"), None);
}

#[test]
fn the_closing_sentence_places_the_loss() {
    for (after, words) in [
        (
            timed(13.0, 6.2, 5.8),
            "The loss is mostly in system time (user +200 ms, system +2.80 s).",
        ),
        (timed(13.0, 8.9, 3.1), "mostly in user time"),
        (timed(13.0, 7.5, 4.5), "in user and system time alike"),
        (timed(13.0, 6.1, 3.1), "mostly in waiting"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a", timed(10.0, 6.0, 3.0));
        sandbox.write("b", after);
        sandbox.run("compare a b --format markdown").prints(words);
        assert!(!sandbox.run("compare b a").stdout.contains("The loss"));
    }
}

const LSCPU: &str = include_str!("../fixtures/import/typed/paste-lscpu.txt");

#[test]
fn a_machine_reads_the_same_from_each_kind_of_paste() {
    let files = "l1tf:Not affected\nmeltdown:Mitigation: PTI\nspectre_v2:Mitigation: Retpolines; IBPB: conditional; STIBP: disabled\n";
    let sandbox = Sandbox::new();
    let folder = "sys/devices/system/cpu/vulnerabilities";
    for (name, text) in files.lines().filter_map(|line| line.split_once(':')) {
        sandbox.write(&format!("root/{folder}/{name}"), text);
    }
    let inspect = |root| {
        sandbox
            .run(&format!("inspect --root {root} --format json"))
            .fits("inspect")
    };
    let copy = inspect("root");
    let with_paths = String::from_iter(
        files
            .lines()
            .map(|line| format!("> \u{1b}[35m/{folder}/{line}\r\n")),
    );
    for paste in [files, &with_paths, LSCPU] {
        sandbox.write("paste", format!("Here is mine:\n{paste}Thanks\n"));
        let found = inspect("paste");
        assert_eq!(
            (&found["vulnerabilities"], &found["pti_active"]),
            (&copy["vulnerabilities"], &json!(true)),
            "{paste}"
        );
    }
    let cpu = &inspect("paste")["cpu"];
    assert_eq!(
        (&cpu["pcid"], &cpu["invpcid"]),
        (&json!(true), &json!(false))
    );
    sandbox.run("report paste").exits(2).says("inspect --root");
    sandbox.write("paste", "Hello");
    sandbox
        .run("inspect --root paste")
        .exits(2)
        .says("no CPU and no vulnerability");
}

#[test]
fn a_state_beside_a_result_says_which_mitigation_changed() {
    let off = LSCPU.replace("Mitigation; PTI", "Vulnerable");
    let (before, after) = (off.clone() + &twice(10.0), LSCPU.to_owned() + &twice(13.0));
    for report in [
        compare(&before, &after),
        report(format!("Before:\n{before}\nAfter:\n{after}")),
    ] {
        assert!(
            warning(&report, "host-differs")
                .unwrap()
                .contains("meltdown (Vulnerable → Mitigation: PTI)")
        );
        assert_eq!(comparison(&report, "time", "real")["reason"], "single-boot");
    }
    let sandbox = Sandbox::new();
    sandbox.write("both", before + &after);
    sandbox
        .run("report both")
        .exits(2)
        .says("was `Vulnerable` above");
    for (side, state, real) in [("a", off.as_str(), 10.0), ("b", LSCPU, 13.0)] {
        for boot in 0..3 {
            let id = format!("/proc/sys/kernel/random/boot_id:{side}{boot}\n");
            sandbox.write(
                &format!("{side}/{boot}"),
                id + state + &twice(real + 0.1 * f64::from(boot)),
            );
        }
    }
    let boots = sandbox.run("compare a b --format json").json();
    assert_eq!(rows(&boots), ["time real: a 10.1 ×3, b 13.1 ×3"]);
}
