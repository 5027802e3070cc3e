//! A sample of each released format, which every later release must open whole. Never edit one.

use crate::support::{Sandbox, comparison, warning};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats");

#[test]
fn results_of_version_1() {
    let report = Sandbox::new()
        .run(&format!("report '{FOLDER}/results-v1.jsonl' --format json"))
        .exits(0)
        .json();
    let set = comparison(&report, "redis", "SET");
    assert_eq!(
        (&set["verdict"], &set["other"]["n"]),
        (&"worse".into(), &10.into())
    );
    assert_eq!(set["other"]["levels"]["pti"], "on");
    assert_eq!(report["comparisons"].as_array().unwrap().len(), 23);
    assert_eq!(report["hosts"].as_array().unwrap().len(), 2);
    assert!(warning(&report, "emulated").is_some() && warning(&report, "no-pcid").is_some());
}

#[test]
fn an_experiment_of_version_1() {
    let arguments = format!(
        "run '{FOLDER}/experiment-v1.toml' --dry-run --kernel '{}'",
        crate::guest::kernel()
    );
    Sandbox::new()
        .run(&arguments)
        .exits(0)
        .prints("pti=off, allocator=glibc, knob=low\n  pti=on, allocator=jemalloc, knob=high\n")
        .prints("pipelined, count, load, arithmetic")
        .prints("4 rounds")
        .prints("-smp 2");
}
