//! A sample of each released format, which every later release must open whole. Never edit one.

use serde_json::{Value, json};

use crate::boot_model::{Loader, Model};
use crate::fake_root::{BOOT_ID, RECORD, THP};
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

/// A model as version 1 left it when it was killed in its second trial, with a switch set.
fn killed_under_version_1() -> Model {
    let sample = |name: &str| std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap();
    let model = Model::new(Loader::Grub);
    let at = |name: &str| model.sandbox.path(name).into_os_string();
    let mut saved: Value = serde_json::from_str(&sample("saved-run-v1.json")).unwrap();
    (saved["folder"], saved["path"]) = (json!(at("")), Value::Null);
    saved["experiment"]["workloads"][0]["custom"]["command"][1] = json!(at("probe.sh").to_str());
    let private = format!(".local/state/spectax/runs/{}.json", saved["id"]).replace('"', "");
    model.sandbox.write(&private, saved.to_string());
    (model.sandbox).write("r.jsonl", sample("interrupted-v1.jsonl"));
    model.put(RECORD, &sample("undo-v1.json"));
    model.put("etc/systemd/system/spectax-dead-man.timer", "");
    model.put("proc/cmdline", "root=/dev/model ro spectax.trial=1 pti=off");
    model.put(BOOT_ID, "boot-2");
    model.put("boots", "one\ntwo");
    model.put(THP, "always madvise [never]");
    model
}

#[test]
fn a_saved_run_of_version_1_goes_on() {
    let model = killed_under_version_1();
    let resume = "resume r.jsonl --allow-reboot --allow-system-changes";
    model.run(resume).exits(0).says("Back in the default entry");
    model.filed_rightly("r.jsonl", ["off", "on"], 6);
    assert!(model.in_default_entry() && !model.has(RECORD));
}

#[test]
fn an_undo_record_of_version_1_is_restored() {
    let model = killed_under_version_1();
    let restore = "restore --on ssh://model --allow-reboot --allow-system-changes";
    let ran = model.run(restore).exits(0);
    ran.prints("set thp back to madvise").prints("trial entry");
    assert!(model.in_default_entry() && model.get(THP).contains("[madvise]"));
    assert!(!model.has(RECORD) && !model.has("etc/systemd/system/spectax-dead-man.timer"));
}
