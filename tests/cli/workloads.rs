//! The built-in workloads: `micro`, `files`, `bonnie` and `build`.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use serde_json::Value;

use crate::support::{Ran, Sandbox, comparison, warning};
use crate::waiting::wait_until;

const ONCE: &str = "run --format json --vary placebo --rounds 1";

fn rows<'a>(report: &'a Value, workload: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = report["comparisons"].as_array().unwrap().iter();
    all.filter(move |row| workload.is_empty() || row["workload"] == workload)
}

fn names<'a>(rows: impl Iterator<Item = &'a Value>, key: &str) -> BTreeSet<&'a str> {
    rows.map(|row| row[key].as_str().unwrap()).collect()
}

fn value(report: &Value, workload: &str, metric: &str) -> f64 {
    comparison(report, workload, metric)["baseline"]["value"]
        .as_f64()
        .unwrap()
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().unwrap().next().is_none()
}

fn limited(sandbox: &Sandbox, arguments: &str, resource: Resource, most: u64) -> Ran {
    let limit = Rlimit {
        current: Some(most),
        maximum: Some(most),
    };
    let mut command = sandbox.command(arguments);
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) };
    command.output().unwrap().into()
}

/// Every name, size, mode and time under `folder`.
fn listing(folder: &Path) -> String {
    let mut find = Command::new("find");
    find.arg(folder).args(["-printf", "%p %s %m %T@\n"]);
    Ran::from(find.output().unwrap()).exits(0).stdout
}

#[test]
fn every_loop_does_its_work_and_only_register_loops_are_controls() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&format!("{ONCE} -w micro")).exits(0).json();
    assert_eq!(warning(&report, "not-measured"), None);
    for row in rows(&report, "") {
        assert!(row["other"]["value"].as_f64().unwrap() > 0.0, "{row}");
    }
    let controls = rows(&report, "").filter(|row| row["control"] == true);
    assert_eq!(
        names(controls, "workload"),
        ["arithmetic", "divide", "float"].into()
    );
    let time = |workload| value(&report, workload, "time");
    assert!(time("arithmetic") < time("syscall"));
    assert!(time("syscall") < time("pipe"));
    assert!(time("page-fault") < time("shell"));
    assert!(value(&report, "working-set", "64K/64") < value(&report, "working-set", "16M/512"));
    assert!(is_empty(&sandbox.path("tmp")));

    let manual = include_str!("../../docs/workloads.md");
    for workload in names(rows(&report, ""), "workload") {
        assert!(
            manual.contains(&format!("`{workload}`")),
            "{workload} is undocumented"
        );
    }
}

#[test]
fn a_cost_on_system_calls_reaches_the_loops_that_make_them() {
    let run = "run --format json --vary entry-cost=0ns,10us --rounds 5 -w quick";
    let report = Sandbox::new().run(run).exits(0).json();
    assert_eq!(names(rows(&report, ""), "workload").len(), 8);
    let change = |workload| {
        comparison(&report, workload, "time")["change"]
            .as_f64()
            .unwrap()
    };
    assert!(change("syscall") > 2.0 && change("file-read") > 1.0);
    assert!(change("arithmetic").abs() < 0.5 && change("store-load").abs() < 0.5);
}

#[test]
fn a_low_descriptor_limit_costs_only_the_workloads_that_need_more() {
    let run = format!("{ONCE} -w select -w syscall");
    let report = limited(&Sandbox::new(), &run, Resource::Nofile, 100)
        .exits(0)
        .json();
    assert!(
        warning(&report, "not-measured")
            .unwrap()
            .contains("ulimit -n")
    );
    assert!(value(&report, "syscall", "time") > 0.0);
}

#[test]
fn files_works_in_the_chosen_folder_and_says_what_it_lies_on() {
    let sandbox = Sandbox::new();
    let kept = sandbox.write("my disk/mine", "kept");
    let report = sandbox
        .run(&format!("{ONCE} -w 'files:dir=my disk'"))
        .exits(0)
        .json();
    assert_eq!(names(rows(&report, "files"), "metric").len(), 13);
    assert!(value(&report, "files", "block-read") > 10.0 * value(&report, "files", "byte-read"));
    let note = warning(&report, "note").unwrap();
    assert!(note.contains("ran on") && note.contains("cache"), "{note}");
    assert!(
        !note.contains("unknown") && !note.contains("my disk"),
        "{note}"
    );
    std::fs::remove_file(kept).unwrap();
    assert!(is_empty(&sandbox.path("my disk")));

    sandbox
        .run(&format!("{ONCE} -w files:dir=absent"))
        .exits(2)
        .says("absent is not a folder");
}

#[test]
fn too_little_room_for_files_is_named() {
    let sandbox = Sandbox::new();
    limited(
        &sandbox,
        &format!("{ONCE} -w files"),
        Resource::Fsize,
        1 << 20,
    )
    .exits(3)
    .says("File too large")
    .says("free some space");
    sandbox
        .run(&format!("{ONCE} -w bonnie:size=900T"))
        .exits(3)
        .says("MiB free");
    assert!(is_empty(&sandbox.path("tmp")));
}

#[test]
fn scratch_files_go_when_the_controller_is_stopped() {
    for (workload, signal) in [
        ("files", Signal::INT),
        ("files", Signal::KILL),
        ("build", Signal::KILL),
    ] {
        let sandbox = Sandbox::new();
        let disk = sandbox.path("disk");
        std::fs::create_dir(&disk).unwrap();
        let mut run = sandbox.command(&format!(
            "run --vary placebo --rounds 500 -w {workload}:dir=disk"
        ));
        let mut run = run
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("it works in the folder", || !is_empty(&disk));
        kill_process(Pid::from_child(&run), signal).unwrap();
        run.wait().unwrap();
        wait_until("the scratch files are gone", || {
            is_empty(&disk) && is_empty(&sandbox.path("tmp"))
        });
    }
}

#[test]
#[ignore = "slow tier"]
fn bonnie_runs_the_real_program() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .run(&format!("{ONCE} -w bonnie:size=16M,files=1"))
        .exits(0)
        .json();
    assert!(value(&report, "bonnie", "byte-write") > 1000.0);
    assert!(
        report["warnings"]
            .to_string()
            .contains("page cache in play")
    );
    assert!(is_empty(&sandbox.path("tmp")));
}

#[test]
fn the_default_project_builds() {
    let report = Sandbox::new()
        .run(&format!("{ONCE} -w build"))
        .exits(0)
        .json();
    assert_eq!(names(rows(&report, "build"), "metric").len(), 6);
    let primary = rows(&report, "build").filter(|row| row["primary"] == true);
    assert_eq!(
        names(primary, "metric"),
        ["configure-real", "make-real"].into()
    );
    assert!(value(&report, "build", "make-user") > 0.01);
    let small = Sandbox::new().run(&format!("{ONCE} -w build:files=1"));
    let make = |report| value(report, "build", "make-user");
    assert!(make(&small.exits(0).json()) < make(&report) / 1.5);
}

#[test]
fn a_source_tree_is_built_afresh_and_never_changed() {
    let sandbox = Sandbox::new();
    let log = sandbox.path("log");
    let rules = format!(
        "out:\n\techo built >>{}\n\techo changed >>link\n\ttouch out\nclean:\n\trm -f out\n",
        log.display()
    );
    sandbox.write("source/Makefile", rules);
    sandbox.write("source/out", "from an earlier build");
    symlink(
        sandbox.write("source/data", "mine"),
        sandbox.path("source/link"),
    )
    .unwrap();
    let before = listing(&sandbox.path("source"));

    let report = sandbox
        .run(&format!("{ONCE} -w build:source=source"))
        .exits(0)
        .json();
    assert!(
        names(rows(&report, "build"), "metric")
            .iter()
            .all(|name| name.starts_with("make-"))
    );
    assert!(sandbox.read("log").lines().count() >= 2);
    assert_eq!(listing(&sandbox.path("source")), before);
    assert!(is_empty(&sandbox.path("tmp")));
}

#[test]
fn a_tarball_is_configured_with_the_given_arguments() {
    let sandbox = Sandbox::new();
    let script = "test \"$2\" = 'a b' && printf 'all:\\n\\ttest $(GOAL) = met\\n' >Makefile";
    sandbox.write("thing-1.0/configure", script);
    let mut tar = Command::new("tar");
    tar.args(["czf", "thing.tgz", "thing-1.0"])
        .current_dir(sandbox.path(""));
    assert!(tar.status().unwrap().success());
    let options = "source=thing.tgz,configure=--with 'a b',make=GOAL=met,jobs=2";
    let report = sandbox
        .run(&format!("{ONCE} -w \"build:{options}\""))
        .exits(0)
        .json();
    assert!(value(&report, "build", "configure-real") > 0.0);
}

#[test]
fn a_build_that_cannot_be_timed_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "broken/Makefile",
        "all:\n\t@echo no such header >&2; false\n",
    );
    sandbox.write("built/Makefile", "out:\n\ttouch out\n");
    sandbox.write("built/out", "");
    sandbox.write(
        "tied/Makefile",
        format!("all:\n\ttouch {}/out\n", sandbox.path("tied").display()),
    );
    sandbox.write("plain/notes.txt", "no archive");
    for (source, code, message) in [
        ("broken", 3, "no such header"),
        ("built", 2, "built already"),
        ("tied", 2, "could change the original"),
        ("plain", 2, "neither a `configure` script nor a Makefile"),
        ("plain/notes.txt", 3, "an archive that `tar -xf` can unpack"),
        ("absent", 2, "cannot read the source absent"),
    ] {
        sandbox
            .run(&format!("{ONCE} -w build:source={source}"))
            .exits(code)
            .says(message);
    }
    assert!(is_empty(&sandbox.path("tmp")));
}

#[test]
fn without_a_compiler_the_other_workloads_go_on() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("{ONCE} -w build -w syscall"));
    let report = Ran::from(command.env("CC", "no-such-cc").output().unwrap())
        .exits(0)
        .json();
    assert!(
        warning(&report, "not-measured")
            .unwrap()
            .contains("`no-such-cc` is not installed")
    );
    assert!(value(&report, "syscall", "time") > 0.0);
}

#[test]
fn the_workstation_study_is_an_experiment_file() {
    let plan = Sandbox::new()
        .run("run --study workstation --vary placebo --dry-run")
        .exits(0);
    plan.prints("working-set").prints("files").prints("build");
}

#[test]
fn a_tree_that_leads_back_to_itself_or_cannot_be_cleaned_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tied/config.mk",
        format!("TOP = {}\n", sandbox.path("tied").display()),
    );
    sandbox.write(
        "tied/Makefile",
        "include config.mk\nall:\n\ttouch $(TOP)/prog\nclean:\n\trm $(TOP)/old.o\n",
    );
    sandbox.write("tied/old.o", "");
    let before = listing(&sandbox.path("tied"));
    sandbox
        .run(&format!("{ONCE} -w build:source=tied"))
        .exits(2)
        .says("config.mk names");
    assert_eq!(listing(&sandbox.path("tied")), before);

    sandbox.write("built/Makefile", "all: a.o\n\t@true\na.o:\n\ttouch a.o\n");
    sandbox.write("built/a.o", "");
    sandbox
        .run(&format!("{ONCE} -w build:source=built"))
        .exits(2)
        .says("built already");
}
