//! The doubts that the samples themselves raise, and `--trust`.

use serde_json::{Value, json};

use crate::report::valid;
use crate::support::{Sandbox, comparison, warning};

/// `t.csv`, with `values` in milliseconds for each round and for the old and the new build.
fn table(rounds: u32, values: impl Fn(u32, bool) -> Vec<f64>) -> Sandbox {
    let mut table = "build,round,value,unit\n".to_owned();
    for round in 0..rounds {
        for (build, new, pace) in [("old", false, 2.4), ("new", true, 3.7)] {
            for value in values(round, new) {
                let value = value * (1.0 + 0.004 * (f64::from(round) * pace).sin());
                table += &format!("{build},{round},{value},ms\n");
            }
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", table);
    sandbox
}

/// The doubt stands in every format and after the trip through CSV, until it is trusted.
#[track_caller]
fn assert_doubt(sandbox: &Sandbox, file: &str, code: &str) -> Value {
    let run = |flags: &str| sandbox.run(&format!("report {file} {flags}"));
    let report = valid(run("--format json"));
    assert_eq!(report["comparisons"][0]["verdict"], "unclear", "{report:#}");
    assert_eq!(report["comparisons"][0]["rounds_needed"], Value::Null);
    assert!(warning(&report, code).is_some(), "{report:#}");
    for format in ["table", "markdown", "html"] {
        let gated = run(&format!("--format {format} --fail-above 9000%"));
        gated.exits(4).prints(code).says(&format!("--trust {code}"));
    }
    run("--fleet --fail-above 9000%").exits(4).prints(code);
    sandbox.write("again.csv", run("--format csv").stdout);
    let again = valid(sandbox.run("report again.csv --format json"));
    assert_eq!(warning(&again, code), warning(&report, code));
    let waived = run(&format!("--trust {code} --fail-above 9000%"));
    waived.exits(0).prints("Waived");
    assert_eq!(
        valid(run(&format!("--trust {code} --format json")))["trusted"],
        json!([code])
    );
    report
}

#[test]
fn rare_stalls_are_neither_same_nor_better_nor_a_small_cost() {
    for (usual, typical, mean) in [
        (10.0, "0.0%", "+40.0%"),
        (9.0, "−10.0%", "+26.0%"),
        (10.4, "+4.0%", "+45.6%"),
    ] {
        let sandbox = table(400, |round, new| match new {
            true if round % 40 == 7 => vec![usual * 17.0],
            true => vec![usual],
            false => vec![10.0],
        });
        let report = assert_doubt(&sandbox, "t.csv", "rare-cost");
        let message = warning(&report, "rare-cost").unwrap();
        assert!(
            message.contains(typical) && message.contains(&mean[..4]),
            "{message}"
        );
    }
}

#[test]
fn rare_stalls_show_without_rounds_too() {
    let sandbox = Sandbox::new();
    let line = |run: u32| match run % 2 {
        0 => format!("old,{}\n", 1000 + run % 7),
        _ if run % 100 == 1 => "new,30000\n".to_owned(),
        _ => format!("new,{}\n", 850 + run % 7),
    };
    let lines = String::from_iter((0..2000).map(line));
    sandbox.write("t.csv", format!("build,value (us)\n{lines}"));
    assert_doubt(&sandbox, "t.csv", "rare-cost");
}

#[test]
fn a_round_costs_the_mean_of_its_values() {
    let sandbox = table(12, |_, new| {
        vec![5.0, 5.0, 5.0, if new { 25.0 } else { 5.0 }]
    });
    let report = valid(sandbox.run("report t.csv --format json"));
    let row = &report["comparisons"][0];
    assert_eq!(row["verdict"], "worse");
    assert!(
        (row["change"].as_f64().unwrap() - 1.0).abs() < 0.01,
        "{row}"
    );
}

#[test]
fn a_round_that_either_side_lacks_is_a_doubt() {
    for (lossy, said) in [
        (true, "build=new in 3 of 30"),
        (false, "build=old in 3 of 30"),
    ] {
        let lost = |round, new| new == lossy && round % 10 == 9;
        let sandbox = table(30, |round, new| vec![8.0; usize::from(!lost(round, new))]);
        let report = assert_doubt(&sandbox, "t.csv", "lost-rounds");
        assert!(warning(&report, "lost-rounds").unwrap().contains(said));
    }
}

#[test]
fn files_with_other_variants_have_lost_no_rounds() {
    let sandbox = table(10, |_, _| vec![8.0]);
    sandbox.write("u.csv", sandbox.read("t.csv").replace("new", "newer"));
    sandbox.run("report t.csv u.csv --fail-above 5%").exits(0);
}

#[test]
fn a_stamp_that_one_variant_spoils_is_carry_over_until_it_is_prepared() {
    let sandbox = Sandbox::new();
    let build = r#"-- sh -c 'read built < stamp; echo $FLAGS > stamp; [ "$built$FLAGS" != ba ] || sleep 0.06; sleep 0.004'"#;
    let run = "run --vary env.FLAGS=a,b --rounds 40 --seed 3 --name build --format json";
    sandbox.write("stamp", "a\n");
    sandbox.run(&format!("{run} -o r.jsonl {build}")).exits(0);
    let report = assert_doubt(&sandbox, "r.jsonl", "carry-over");
    let message = warning(&report, "carry-over").unwrap();
    let evidence = "higher after a run of env.FLAGS=b than after one of env.FLAGS=a";
    assert!(
        message.contains(evidence) && message.contains("--prepare"),
        "{message}"
    );
    assert_eq!(
        comparison(&report, "build", "max-rss")["reason"],
        "carry-over"
    );
    let prepared = valid(sandbox.run(&format!("{run} --prepare 'echo > stamp' {build}")));
    assert_eq!(warning(&prepared, "carry-over"), None);
}

#[test]
fn only_a_doubt_can_be_trusted() {
    let sandbox = table(3, |_, _| vec![1.0]);
    sandbox
        .run("report t.csv --trust emulated")
        .exits(2)
        .says("rare-cost");
    sandbox
        .run("run --trust rare-costs -- true")
        .exits(2)
        .says("rare-cost");
    let unneeded = sandbox.run("report t.csv --trust Rare-Cost,carry-over --format json");
    assert_eq!(valid(unneeded)["trusted"], json!([]));
}

#[test]
fn a_wide_table_of_many_variants_is_refused() {
    let sandbox = Sandbox::new();
    let header = String::from_iter((0..64).map(|factor| format!("f{factor},")));
    let lines = String::from_iter((0..20_000).map(|line| format!("{line},").repeat(64) + "1\n"));
    sandbox.write("t.csv", format!("{header}value\n{lines}"));
    sandbox
        .run("report t.csv")
        .exits(2)
        .says("limit of 2000")
        .says("64 factors");
}

#[test]
fn too_many_variants_to_count_are_not_counted() {
    let factors = String::from_iter((0..70).map(|factor| format!("--vary env.V{factor}=a,b ")));
    let ran = Sandbox::new().run(&format!("run {factors} -- true"));
    ran.exits(2).says("over a million variants");
}
