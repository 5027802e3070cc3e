//! Other tools' output and tables, as `report` and `compare` read them.

use serde_json::Value;

use crate::support::{Sandbox, comparison, warning};

pub fn fixture(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/import");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

pub fn report(contents: impl AsRef<[u8]>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("input", contents);
    sandbox.run("report input --format json").exits(0).json()
}

pub fn compare(before: &str, after: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("before", before);
    sandbox.write("after", after);
    sandbox
        .run("compare before after --format json")
        .exits(0)
        .json()
}

pub fn summary<'a>(report: &'a Value, workload: &str, metric: &str) -> Option<&'a Value> {
    let mut summaries = report["summaries"].as_array()?.iter();
    summaries.find(|row| row["workload"] == workload && row["metric"] == metric)
}

#[track_caller]
pub fn assert_near(found: &Value, expected: f64) {
    let near = found
        .as_f64()
        .is_some_and(|found| (found / expected - 1.0).abs() < 1e-6);
    assert!(near, "{found} is not {expected}");
}

#[test]
fn each_tool_gives_its_values_in_base_units() {
    for (file, workload, metric, value, has_errors) in [
        ("siege.json", "siege", "rate", 1333.33, false),
        ("siege-log.txt", "siege", "rate", 1333.33, true),
        ("wrk.txt", "wrk", "throughput", 272.43 * 1024.0, false),
        ("wrk2.txt", "wrk2", "p99", 1.9, true),
        ("ab.txt", "ab", "latency", 1.531e-3, false),
        ("redis-quiet.txt", "redis-benchmark", "SET", 38461.54, false),
        ("redis-long.txt", "redis-benchmark", "SET p99", 79e-6, false),
        ("redis.csv", "redis-benchmark", "GET p99", 95e-6, false),
        ("redis-old.txt", "redis-benchmark", "PING_MBULK", 1e5, false),
        ("memtier.txt", "memtier", "rate", 1000.0, false),
        ("bonnie-1.03.csv", "bonnie", "putc", 50000.0 * 1024.0, false),
        ("bonnie-2.00.txt", "bonnie", "seq-create", 5000.0, false),
        (
            "bonnie-2.00-table.txt",
            "bonnie",
            "rewrite",
            90.5 * 1048576.0,
            false,
        ),
        ("aim9.txt", "add_int", "rate", 6e9, false),
        ("aim9.txt", "sync_disk_rw", "rate", 5120.0 * 1024.0, false),
        ("aim9.txt", "fun_cal1", "rate", 256e6, false),
        (
            "sysbench-cpu.txt",
            "sysbench-cpu",
            "rate",
            3246.0 / 1.0002,
            false,
        ),
        ("sysbench-0.5.txt", "sysbench-oltp", "p99", 0.009, true),
        ("hyperfine.json", "hyperfine", "real", 0.021569847, true),
        ("hyperfine.txt", "hyperfine", "real", 0.0216, true),
        ("lebench.csv", "context switch", "average", 3.05e-6, true),
        ("pts.xml", "example-1.0.0", "Pipes", 0.021, true),
        ("time-verbose.txt", "time", "real", 0.10, true),
        ("hyperfine.csv", "hyperfine", "real", 0.0267877958, false),
        ("hyperfine.md", "hyperfine", "real", 0.0268, false),
        (
            "sysbench-three-tests.txt",
            "sysbench (test=mutex)",
            "rate",
            2.0 / 0.0053,
            false,
        ),
        (
            "unixbench.txt",
            "unixbench",
            "Shell Scripts (8 concurrent)",
            20.0,
            false,
        ),
        ("unixbench.txt", "unixbench partial", "score", 1414.2, false),
        ("perf-stat.txt", "perf-stat", "task-clock", 0.07963, false),
        ("perf-stat-r.txt", "perf-stat", "real", 0.00652, false),
        (
            "perf-bench.txt",
            "perf-bench sched/pipe",
            "time",
            2.518667e-6,
            false,
        ),
        (
            "perf-bench.txt",
            "perf-bench sched/messaging",
            "time",
            0.034,
            false,
        ),
        (
            "perf-bench.txt",
            "perf-bench mem/memset",
            "default",
            25.699013 * 1073741824.0,
            false,
        ),
        ("lmbench.txt", "lmbench", "intgr mul", 0.9e-9, false),
        ("lmbench.txt", "lmbench", "10K File Delete", 9.4e-6, false),
        ("lmbench.txt", "lmbench", "Mmap Latency", 0.0126, false),
        ("lmbench-lines.txt", "lmbench", "Pagefaults", 0.25e-6, false),
        (
            "lmbench-lines.txt",
            "lmbench",
            "Pipe bandwidth",
            2400.5e6,
            false,
        ),
        ("hackbench.txt", "hackbench", "time", 0.068, false),
        ("stress-ng.txt", "stress-ng pipe", "rate", 232722.72, false),
        ("fio-jobs.txt", "fio", "read", 26700.0, false),
        ("fio.json", "fio", "read throughput", 180224000.0, false),
        ("iperf3.txt", "iperf3", "throughput", 50e6, false),
        ("iperf3-udp.txt", "iperf3", "throughput", 2.525e6, false),
        ("iperf3.json", "iperf3", "throughput", 12581920.0, false),
        (
            "pgbench.txt",
            "pgbench (type=select only)",
            "rate",
            125.695252,
            false,
        ),
        ("go.txt", "Loud", "time", 180e-9, true),
        ("google-benchmark.json", "BM_Uid", "time", 1.044533e-7, true),
        ("google-benchmark.txt", "BM_Uid", "time", 0.104e-6, true),
    ] {
        let report = report(fixture(file));
        let row =
            summary(&report, workload, metric).unwrap_or_else(|| panic!("{file}: {report:#}"));
        assert_near(&row["value"], value);
        assert_eq!(warning(&report, "errors").is_some(), has_errors, "{file}");
    }
}

#[test]
fn every_shell_s_time_reads_the_same() {
    for text in [
        "real\t1m2,500s\nuser\t0m3,000s\nsys\t0m1,250s\n",
        "real 62.50\nuser 3.00\nsys 1.25\n",
        "real\t1m 2.50s\nuser\t0m 3.00s\nsys\t0m 1.25s\n",
        "done3.00user 1.25system 1:02.50elapsed 6%CPU (0avgtext+0avgdata 900maxresident)k\n",
        "make -j4  3,00s user 1,25s system 6% cpu 1:02,50 total\n",
        "       62.50 real         3.00 user         1.25 sys\n",
        "3.000u 1.250s 1:02.50 6.8%\t0+0k 0+0io 0pf+0w\n",
    ] {
        let report = report(text);
        for (metric, seconds) in [("real", 62.5), ("user", 3.0), ("sys", 1.25)] {
            assert_near(&summary(&report, "time", metric).unwrap()["value"], seconds);
        }
    }
}

#[test]
fn cells_that_are_no_measurement_give_no_sample() {
    assert!(
        summary(
            &report(fixture("bonnie-2.00-table.txt")),
            "bonnie",
            "seq-create"
        )
        .is_none()
    );
    assert!(summary(&report(fixture("lebench.csv")), "fork", "child kbest").is_none());
}

#[test]
fn a_run_printed_in_two_forms_counts_once() {
    let report = report(fixture("siege.json") + &fixture("siege-log.txt"));
    assert_eq!(summary(&report, "siege", "rate").unwrap()["n"], 1);
}

#[test]
fn error_replies_get_no_verdict_though_siege_counts_no_failure() {
    let report = compare(&fixture("siege.json"), &fixture("siege-404.txt"));
    assert_eq!(comparison(&report, "siege", "rate")["reason"], "errors");
}

#[test]
fn raw_suites_know_their_controls() {
    for (file, control, metric) in [
        ("aim9.txt", "add_int", "rate"),
        ("lebench.csv", "cpu", "kbest"),
    ] {
        let report = compare(&fixture(file), &fixture(file));
        assert_eq!(comparison(&report, control, metric)["control"], true);
    }
}

#[test]
fn sides_match_whatever_their_one_system_or_command_is_called() {
    let after = fixture("pts.xml")
        .replace("first", "second")
        .replace("20:21:22", "40:42:44");
    let report = compare(
        &fixture("pts.xml"),
        &after.replace("6.1.0-test", "6.2.0-test"),
    );
    assert_near(
        &comparison(&report, "example-1.0.0", "Pipes")["change"],
        1.0,
    );
    assert!(
        warning(&report, "host-differs")
            .unwrap()
            .contains("6.2.0-test")
    );

    let export = |command, time| {
        format!(r#"{{"results":[{{"command":"{command}","mean":{time},"times":[{time}]}}]}}"#)
    };
    let report = compare(&export("old", 2), &export("new", 3));
    assert_near(&comparison(&report, "hyperfine", "real")["change"], 0.5);
    assert!(warning(&report, "note").unwrap().contains("`new` in after"));
}

#[test]
fn a_folder_holds_repeats_and_changed_settings_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a/runs/1", fixture("wrk.txt").repeat(2));
    sandbox.write("a/runs/2", fixture("wrk.txt"));
    sandbox.write("a/runs/.hidden", "not read");
    sandbox.write(
        "b/runs/1",
        fixture("wrk.txt").replace("2 connections", "9 connections"),
    );
    let report = sandbox
        .run("compare a/runs b/runs --format json")
        .exits(0)
        .json();
    let baseline = &comparison(&report, "wrk", "rate")["baseline"];
    assert_eq!(
        (&baseline["n"], &baseline["levels"]["side"]),
        (&3.into(), &"a/runs".into())
    );
    let named = "connections (`2` in a/runs, `9` in b/runs)";
    assert!(warning(&report, "work-differs").unwrap().contains(named));
}

#[test]
fn rounds_of_different_files_are_not_paired() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "off",
        "pti,round,value,unit\noff,1,1,s\noff,2,2,s\noff,3,4,s\n",
    );
    sandbox.write(
        "on",
        "pti,round,value,unit\non,1,1.1,s\non,2,2.21,s\non,3,4.4,s\n",
    );
    let report = sandbox.run("report off on --format json").exits(0).json();
    assert_eq!(comparison(&report, "table", "value")["verdict"], "unclear");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let table = fixture("table.csv");
    let clean = report(&table);
    assert_near(
        &comparison(&clean, "build", "real")["baseline"]["value"],
        2.0005,
    );
    assert_eq!(comparison(&clean, "build", "sys")["primary"], false);
    let european = table.replace(',', ";").replace('.', ",");
    for copy in [
        table.replace(',', "\t").replace('\n', "\r\n"),
        table.replace(',', " , ").replace("value", "VALUE"),
        format!(
            "\u{feff}Build times,,\n\n{}",
            table.replace('\n', "\n,,,,,\n")
        ),
        european.replace("2000", "2.000").replace("2200", "2.200"),
    ] {
        assert_eq!(report(&copy), clean, "{copy}");
    }
    let utf16 = "\u{feff}".encode_utf16().chain(table.encode_utf16());
    assert_eq!(
        report(utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>()),
        clean
    );
    let grouped = report("value\n\"1,234\"\n\"1,234\"\n\"1,234,567\"\n");
    assert_near(&grouped["summaries"][0]["value"], 1234.0);
}

#[test]
fn a_tool_s_csv_survives_a_spreadsheet() {
    for file in [
        "redis.csv",
        "siege-log.txt",
        "bonnie-1.03.csv",
        "lebench.csv",
    ] {
        let text = fixture(file);
        let clean = report(&text);
        let european = text.replace(',', ";").replace('.', ",");
        for copy in [text.replace(',', "\t"), european] {
            assert_eq!(report(&copy)["summaries"], clean["summaries"], "{copy}");
        }
    }
}

#[test]
fn levels_that_differ_only_in_case_are_pointed_out() {
    let report = report("pti,value,unit\noff,1,s\nOff,2,s\n");
    assert!(warning(&report, "note").unwrap().contains("letter case"));
}

#[test]
fn an_exported_table_reads_back_and_runs_no_formula() {
    let sandbox = Sandbox::new();
    let line = |round: u32, level, cost: u32| {
        format!(
            "{level},@sum,{},ms,{round},emulated\n",
            cost + round * round
        )
    };
    let lines: String = (0..8)
        .map(|round| line(round, "=1+1", 100) + &line(round, "-O2", 150))
        .collect();
    sandbox.write(
        "in.csv",
        format!("flags,workload,value,unit,round,spectax.warnings\n{lines}"),
    );
    let table = sandbox
        .run("report in.csv --baseline flags=-O2 --format csv")
        .exits(0)
        .stdout;
    assert!(
        table.lines().nth(1).unwrap().starts_with("'-O2,'@sum,"),
        "{table}"
    );
    sandbox.write("out.csv", table);
    let first = sandbox
        .run("report in.csv --baseline flags=-O2 --format json")
        .json();
    let again = sandbox.run("report out.csv --format json").exits(0).json();
    assert_eq!(again["comparisons"], first["comparisons"]);
    assert!(warning(&again, "emulated").is_some());
}

#[test]
fn bad_input_names_file_line_and_cause() {
    let wrk = fixture("wrk.txt");
    let nested = format!(
        "<PhoronixTestSuite>{}</PhoronixTestSuite>",
        "<a>".repeat(100_000)
    );
    for (text, cause) in [
        (
            "test,p50_latency_ms,rps\nSET,0.1,9.5\n",
            "line 1: expected redis-benchmark's columns",
        ),
        (
            &fixture("time-gnu.txt")[..50],
            "line 1: expected a whole line of times",
        ),
        (" \n", "the file is empty"),
        ("\nDear diary\n", "line 2: unknown format"),
        ("PK\u{3}\u{4}\0\0", "line 1: this is binary"),
        (&wrk[..wrk.len() - 40], "line 1: this wrk run is cut off"),
        (
            &fixture("hyperfine.json")[..60],
            "line 5: cannot read hyperfine's JSON",
        ),
        (&nested, "line 1: the XML is nested too deeply"),
        (
            "pti,value\n",
            "line 1: the table has a header and no samples",
        ),
        (
            "pti,value\r\n\r\noff,NaN\r\n",
            "line 3: the value `NaN` is not a finite number",
        ),
        (
            "pti,value\noff,900\non,\"1,234\"\n",
            "line 3: the value `1,234` could be read two ways",
        ),
        (
            "pti;value\noff;1.234\n",
            "line 2: the value `1.234` could be read two ways",
        ),
        (
            "pti,value\noff,1,5\n",
            "line 2: the header has 2 cells, and this line has 3",
        ),
        (
            "pti,value,unit\noff,1,s\non,1",
            "line 3: the header has 3 cells",
        ),
        ("pti,value,unit\noff,1,s\non,1,1/s\n", "line 3: mixed units"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("bad", text);
        sandbox
            .run("report bad")
            .exits(2)
            .says(&format!("bad: {cause}"));
    }
}

#[test]
fn sides_that_cannot_be_compared_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("wrk", fixture("wrk.txt"));
    sandbox.write("wrk2", fixture("wrk2.txt"));
    sandbox.write("times", "workload,metric,value,unit\nwrk,rate,1,s\n");
    sandbox
        .run("compare wrk wrk2")
        .exits(2)
        .says("nothing in common");
    sandbox
        .run("compare wrk times")
        .exits(2)
        .says("times: mixed units");
    sandbox.run("report wrk wrk").exits(2).says("given twice");
}

#[test]
fn endless_and_huge_input_is_refused_unread() {
    let sandbox = Sandbox::new();
    let huge = std::fs::File::create(sandbox.path("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    sandbox.run("report huge").exits(2).says("limit of 256 MiB");
    sandbox.run("report /dev/zero").exits(2).says("a device");
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        sandbox.path("fifo"),
        rustix::fs::Mode::RWXU,
    )
    .unwrap();
    sandbox.run("report fifo").exits(2).says("empty");
}
