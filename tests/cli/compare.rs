//! `spectax compare` on results files and tables.

use serde_json::json;

use crate::report::{changes, valid};
use crate::support::{Sandbox, comparison, warning};

/// A baseline run of twelve rounds in one boot, as version 1 of the format writes it.
fn results(release: &str, boot: u32, nanoseconds: f64) -> String {
    let experiment = json!({"design": "matrix", "factors": [], "variants": [{}],
        "workloads": ["syscall"], "rounds": 12, "budget_seconds": null, "precision": 0.01});
    let mut lines = vec![
        json!({"spectax": {"version": 1, "tool": "0.1.0", "id": format!("{boot}"), "seed": 1,
            "started": "2026-01-01T00:00:00Z", "linkage": "static", "experiment": experiment}}),
        json!({"host": {"variant": 0, "state": {"kernel": {"release": release}, "boot": boot}}}),
        json!({"row": {"workload": "syscall", "metric": "time", "unit": "s", "better": "lower",
            "primary": true, "control": false}}),
    ];
    lines.extend((0..12).map(|round| {
        let value = nanoseconds * 1e-9 * (1.0 + 0.001 * f64::from(round % 3));
        let reading = json!({"variant": 0, "boot": boot, "values": [[0, value]]});
        json!({"round": {"number": round, "seconds": 0.1, "readings": [reading]}})
    }));
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn three_boots_a_side() -> Sandbox {
    let sandbox = Sandbox::new();
    for (boot, offset) in [(1, 0.0), (2, 3.0), (3, -2.0)] {
        sandbox.write(
            &format!("before/{boot}"),
            results("4.14.8", boot, 100.0 + offset),
        );
        sandbox.write(
            &format!("after/{boot}"),
            results("4.14.11", 10 + boot, 150.0 - offset),
        );
    }
    sandbox
}

#[test]
fn sides_that_did_different_work_are_pointed_out() {
    let sandbox = Sandbox::new();
    for (side, flags) in [
        ("a", "-- true secret"),
        ("again", "-- true secret"),
        ("b", "--pin 0 -- true other"),
    ] {
        let time = if side == "b" { "20ms" } else { "10ms" };
        let run = format!("run --rounds 1 -w nginx:time={time} -o {side} {flags}");
        sandbox.run(&run).exits(0);
    }
    let notes = |sides: &str| {
        let report = valid(sandbox.run(&format!("compare {sides} --format json")));
        let warnings = report["warnings"].as_array().unwrap().iter();
        let messages = warnings.map(|warning| warning["message"].as_str().unwrap());
        let notes = messages.filter_map(|text| text.strip_prefix("The runs did different work: "));
        Vec::from_iter(notes.map(str::to_owned))
    };
    assert_eq!(notes("a again"), [""; 0]);
    let found = notes("a b");
    assert_eq!(
        found[..2],
        [
            "--pin was unset and 1 CPU.",
            "nginx time was 10ms and 20ms."
        ]
    );
    assert!(found[2].starts_with("true command was #"), "{found:?}");
    assert!(!sandbox.read("a").contains("secret"));
}

#[test]
fn repeats_within_a_round_count_once() {
    let sandbox = Sandbox::new();
    for (side, rounds) in [("a", [100, 110, 120]), ("b", [104, 116, 125])] {
        let lines = (0..300).map(|line| format!("{},{}.{line},us\n", line % 3, rounds[line % 3]));
        sandbox.write(
            side,
            format!("round,value,unit\n{}", String::from_iter(lines)),
        );
    }
    let report = valid(sandbox.run("compare a b --format json"));
    let row = &report["comparisons"][0];
    assert_eq!(
        (&row["other"]["n"], &row["verdict"]),
        (&json!(3), &json!("unclear"))
    );
}

#[test]
fn one_boot_a_side_proves_nothing() {
    let sandbox = three_boots_a_side();
    let report = valid(sandbox.run("compare before/1 after/1 --format json"));
    let row = comparison(&report, "syscall", "time");
    assert_eq!(
        (&row["verdict"], &row["reason"]),
        (&json!("unclear"), &json!("single-boot"))
    );
    assert_eq!(changes(&report), [50.0]);
    assert!(
        warning(&report, "host-differs")
            .unwrap()
            .contains("4.14.8 → 4.14.11")
    );
    let gated = sandbox.run("compare before/1 after/1 --fail-above 5%");
    gated.exits(4).prints("in this boot");
}

#[test]
fn several_boots_a_side_give_a_verdict_on_the_update() {
    let sandbox = three_boots_a_side();
    let report = valid(sandbox.run("compare before after --format json"));
    let row = comparison(&report, "syscall", "time");
    assert_eq!(
        (&row["verdict"], &row["other"]["n"]),
        (&json!("worse"), &json!(3))
    );
    assert_eq!(row["other"]["levels"], json!({"side": "after"}));
    assert_eq!(report["hosts"][1]["differences"][0]["what"], "kernel");
    let gated = sandbox.run("compare before after --fail-above 5% --format markdown");
    gated.exits(1).prints("not of one mitigation");
    sandbox
        .run("compare before after --format html")
        .exits(0)
        .prints("How the hosts differ");
}

#[test]
fn boots_still_count_after_the_trip_through_csv() {
    let sandbox = three_boots_a_side();
    for sides in ["before after", "before/1 after/1"] {
        let direct = valid(sandbox.run(&format!("compare {sides} --format json")));
        sandbox.write(
            "t.csv",
            sandbox.run(&format!("compare {sides} --format csv")).stdout,
        );
        let again = valid(sandbox.run("report t.csv --format json"));
        for key in ["change", "interval", "verdict", "reason"] {
            assert_eq!(
                again["comparisons"][0][key], direct["comparisons"][0][key],
                "{key}"
            );
        }
    }
}

#[test]
fn three_sides_a_chosen_baseline_and_a_lone_row() {
    let sandbox = Sandbox::new();
    let table = |a, b| format!("workload,value,unit\nwork,{a},s\nwork,{b},s\n");
    sandbox.write("a.csv", table(10.0, 10.1) + "gone,1,s\n");
    sandbox.write("b.csv", table(20.0, 20.2));
    sandbox.write("c.csv", table(30.0, 30.3));
    let report = valid(sandbox.run("compare a.csv b.csv c.csv --format json"));
    assert_eq!(changes(&report), [100.0, 200.0]);
    assert!(warning(&report, "unpaired").is_some());
    assert_eq!(report["unmatched"].as_array().unwrap().len(), 1);
    assert_eq!(report["unmatched"][0]["workload"], "gone");
    let second = report["comparisons"][0]["other"]["levels"]["side"]
        .as_str()
        .unwrap();
    let chosen = format!("compare a.csv b.csv c.csv --baseline side={second} --format json");
    assert_eq!(changes(&valid(sandbox.run(&chosen))), [-50.0, 50.0]);
    sandbox
        .run("compare a.csv b.csv")
        .exits(0)
        .prints("not compared: gone");
    sandbox.run("compare a.csv").exits(2);
}

#[test]
fn a_small_change_needs_several_invocations_a_side() {
    let sandbox = Sandbox::new();
    for (side, time) in [("old", 1.0), ("new", 1.05)] {
        for number in 0..4 {
            let time = time * (1.0 + 0.004 * f64::from(number));
            let times = Vec::from_iter((0..20).map(|run| time + 1e-4 * f64::from(run)));
            let export = json!({"results": [{"command": "job", "mean": time, "times": times}]});
            sandbox.write(&format!("hyperfine-{side}/{number}"), export.to_string());
            sandbox.write(&format!("spectax-{side}/{number}"), results("6.1", 1, time));
        }
    }
    for tool in ["hyperfine", "spectax"] {
        let one = format!("compare {tool}-old/0 {tool}-new/0");
        sandbox.write("t.csv", sandbox.run(&format!("{one} --format csv")).stdout);
        for command in [one.as_str(), "report t.csv"] {
            let report = valid(sandbox.run(&format!("{command} --format json")));
            assert_eq!(report["comparisons"][0]["reason"], "few-invocations");
            assert!(
                warning(&report, "few-invocations")
                    .unwrap()
                    .contains("Alternate")
            );
        }
        sandbox.run(&format!("{one} --fail-above 2%")).exits(4);
        sandbox.run(&format!("{one} --fail-above 8%")).exits(0);
        sandbox
            .run(&format!("compare {tool}-old {tool}-new --fail-above 2%"))
            .exits(1);
    }
}

#[test]
fn another_hook_is_pointed_out_in_the_answer() {
    let sandbox = Sandbox::new();
    sandbox.run("run --rounds 2 -o a -- true").exits(0);
    sandbox
        .run("run --rounds 2 -o b --prepare : -- true")
        .exits(0);
    let compared = sandbox.run("compare a b --format markdown");
    compared
        .prints("true --prepare was unset and")
        .prints("not set up alike");
}

#[test]
fn another_method_or_client_gets_no_verdict() {
    let sandbox = Sandbox::new();
    for (key, values) in [
        ("method", ["sequential", "side-by-side"]),
        ("client", ["wrk", "ab"]),
    ] {
        for (side, value, time) in [("a", values[0], 100.0), ("b", values[1], 150.0)] {
            let settings = format!(r#""settings":{{"syscall {key}":"{value}"}},"workloads""#);
            sandbox.write(
                side,
                results("6.1", 1, time).replace(r#""workloads""#, &settings),
            );
        }
        let gated = sandbox.run("compare a b --fail-above 5%");
        gated.exits(4).prints("[work-differs]").prints(values[0]);
        sandbox
            .run("compare a b --fail-above 5% --trust work-differs")
            .exits(1);
    }
}

#[test]
fn noise_is_told_once_for_a_side_however_many_of_its_files_have_it() {
    let sandbox = Sandbox::new();
    for (file, share) in [("v1/1", 48), ("v1/2", 5), ("v2/1", 7)] {
        let message = format!("Other processes used {share}% of the CPU time.");
        let noisy = json!({"warning": {"code": "noisy", "message": message}});
        sandbox.write(file, format!("{}{noisy}\n", results("6.1", share, 100.0)));
    }
    let report = sandbox.run("compare v1 v2").exits(0).stdout;
    assert_eq!(report.matches("[noisy]").count(), 2, "{report}");
}
