//! `explain`, on a program with planted causes, on real servers and in real guests.

use std::process::Command;

use serde_json::Value;

use crate::guest::{in_guest, kernel};
use crate::sshd::Sshd;
use crate::support::{Ran, Sandbox, comparison};

const GROWS: &str = "explain --vary env.GROW=0,200 --rounds 8 --format json";

fn shell(sandbox: &Sandbox, line: &str) {
    let mut shell = Command::new("sh");
    let ran = shell.args(["-ec", line]).current_dir(sandbox.path(""));
    Ran::from(ran.output().unwrap()).exits(0);
}

/// With the program `planted`.
fn planted(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("planted.c", include_str!("../fixtures/planted.c"));
    shell(&sandbox, &format!("cc -O1 {flags} -o planted planted.c"));
    sandbox
}

fn causes<'a>(report: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = report["causes"].as_array().unwrap().iter();
    all.filter(move |cause| cause["kind"] == kind)
}

#[track_caller]
fn first<'a>(report: &'a Value, kind: &'a str) -> &'a Value {
    (causes(report, kind).next()).unwrap_or_else(|| panic!("no {kind} in {report:#}"))
}

fn gaps(report: &Value) -> String {
    let all = report["warnings"].as_array().unwrap().iter();
    let own = all.filter(|warning| warning["code"] == "partial-profile");
    own.map(|warning| warning["message"].to_string()).collect()
}

/// Sampling the kernel and counting calls take root on most machines.
fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        eprintln!("skipped: only root may sample the kernel");
    }
    is_root
}

#[test]
fn a_function_that_grows_is_named_and_its_results_explain_it_again() {
    let sandbox = planted("-fno-omit-frame-pointer");
    let report = sandbox.run(&format!("{GROWS} -o r.jsonl -- ./planted"));
    let report = report.fits("explain");
    let cause = first(&report, "function");
    assert_eq!([&cause["name"], &cause["place"]], ["smaller", "user"]);
    let user = comparison(&report, "planted", "user")["baseline"]["value"].as_f64();
    let grown = cause["added"].as_f64().unwrap() / user.unwrap();
    assert!((1.4..2.8).contains(&grown), "{cause:#}");
    assert_eq!(comparison(&report, "planted", "real")["other"]["n"], 8);
    // The symbols that spectax holds are not the command's memory.
    let memory = &comparison(&report, "planted", "max-rss")["other"]["value"];
    assert!(memory.as_f64().unwrap() < 12e6, "{memory}");
    let next = "spectax run --vary env.GROW=0,200 -- ./planted";
    assert_eq!(report["next"]["command"], next);

    let results = sandbox.read("r.jsonl");
    let folder = sandbox.path("").display().to_string();
    for private in [folder.trim_end_matches('/'), "/lib", "0x7f", "ffffffff"] {
        assert!(!results.contains(private), "{private}");
    }
    shell(&sandbox, "rm -r planted state");
    for command in ["explain", "report"] {
        let again = sandbox.run(&format!("{command} r.jsonl --format json"));
        assert_eq!(again.exits(0).json()["causes"], report["causes"]);
    }
    let page = sandbox.run("explain r.jsonl --format html --folded stacks");
    page.exits(0).prints("title=\"smaller: ");
    let stacks = sandbox.read("stacks/planted-real-2-env.GROW=200.folded");
    assert!(stacks.contains("main;smaller "), "{stacks}");
    (sandbox.run("explain r.jsonl --folded stacks").exits(2)).says("never overwrites");
    (sandbox.run("explain r.jsonl --rounds 3").exits(2)).says("--rounds");
}

#[test]
fn extra_calls_are_named_and_counted_through_a_shell() {
    if !is_root() {
        return;
    }
    let run = "explain --vary env.CALLS=1000,101000 --rounds 8 --format json \
               -c 'STEPS=2000000 ./planted; true'";
    let report = planted("").run(run).fits("explain");
    let cause = first(&report, "syscall");
    assert_eq!(cause["name"], "getppid");
    for (side, planted) in [1000.0, 101_000.0].into_iter().enumerate() {
        let counted = cause["calls"][side].as_f64().unwrap();
        assert!((counted / planted - 1.0).abs() < 0.05, "{cause:#}");
    }
}

#[test]
fn a_dearer_call_is_told_in_a_built_in_workload() {
    if !is_root() {
        return;
    }
    let run = "explain --vary entry-cost=0ns,2000ns -w syscall --rounds 8 --format json";
    let report = Sandbox::new().run(run).fits("explain");
    let cause = first(&report, "syscall");
    assert_eq!([&cause["name"], &cause["per"]], ["getppid", "operation"]);
    assert_eq!(
        [&cause["calls_differ"], &cause["each_differs"]],
        [false, true]
    );
    assert!((cause["calls"][1].as_f64().unwrap() - 1.0).abs() < 0.05);
}

#[test]
fn a_sleep_is_waiting() {
    let run = "explain --vary env.SLEEP=0,100 --rounds 6 --format json -- env STEPS=100 ./planted";
    let report = planted("").run(run).fits("explain");
    assert_eq!(first(&report, "time")["name"], "waiting");
    let added = first(&report, "time")["added"].as_f64().unwrap();
    assert!((0.07..0.15).contains(&added), "{added}");
}

#[test]
fn a_stripped_program_counts_as_a_whole_until_its_symbols_are_found() {
    let sandbox = planted("");
    let strip = "objcopy --only-keep-debug planted planted.debug; strip planted
        objcopy --add-gnu-debuglink=planted.debug planted";
    shell(&sandbox, strip);
    let explain = || {
        sandbox
            .run(&format!("{GROWS} -- ./planted"))
            .fits("explain")
    };
    let report = explain();
    assert_eq!(first(&report, "function")["name"], "smaller");
    assert!(gaps(&report).contains("frame pointers"), "{report:#}");
    shell(&sandbox, "rm planted.debug");
    let report = explain();
    assert_eq!(first(&report, "function")["name"], "[planted]");
    assert!(gaps(&report).contains("without symbols"));
}

#[test]
fn another_program_at_the_same_path_lends_no_names() {
    let sandbox = planted("");
    shell(&sandbox, "cc -O1 -Dsmaller=other -o other planted.c");
    let line = "cp planted app; ./app; cp other app";
    let report = sandbox.run(&format!("{GROWS} -c '{line}'")).fits("explain");
    assert_eq!(first(&report, "function")["name"], "[app]");
}

#[test]
fn a_command_too_short_to_sample_still_has_its_times() {
    let sandbox = Sandbox::new();
    let exit = "void _start(void) { _exit(0); }";
    shell(
        &sandbox,
        &format!("echo '{exit}' | cc -w -static -nostartfiles -o brief -xc -"),
    );
    let run = "explain --vary placebo --rounds 5 --format json -- ./brief";
    let report = sandbox.run(run).fits("explain");
    assert!(gaps(&report).contains("too short"), "{report:#}");
    assert!(report["explanations"][0]["times"][0]["interval"].is_array());
}

/// `explain` with these `arguments`, started by the words of `wrapper`.
fn through(sandbox: &Sandbox, wrapper: &[&str], arguments: &str) -> Value {
    // Another user may not reach the build folder.
    let copy = format!(
        "cp '{}' spectax; chmod 777 . tmp",
        env!("CARGO_BIN_EXE_spectax")
    );
    shell(sandbox, &copy);
    let plain = sandbox.command(arguments);
    let mut command = Command::new(wrapper[0]);
    command
        .args(&wrapper[1..])
        .arg("./spectax")
        .args(plain.get_args());
    command.envs(
        plain
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    Ran::from(command.current_dir(sandbox.path("")).output().unwrap()).fits("explain")
}

#[test]
fn an_ordinary_user_gets_user_functions_and_the_way_to_more() {
    if !is_root() {
        return;
    }
    let nobody = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ];
    let report = through(&planted(""), &nobody, &format!("{GROWS} -- ./planted"));
    assert!(causes(&report, "time").any(|cause| cause["name"] == "user"));
    assert!(gaps(&report).contains("perf_event_paranoid"), "{report:#}");
    // Debian's own setting allows nothing.
    if !gaps(&report).contains("Nothing could be sampled") {
        assert_eq!(first(&report, "function")["name"], "smaller");
    }
}

#[test]
fn without_perf_events_the_time_is_still_split() {
    let sandbox = planted("");
    sandbox.write("deny.c", include_str!("../fixtures/without-perf.c"));
    shell(&sandbox, "cc -o deny deny.c");
    let report = through(&sandbox, &["./deny"], &format!("{GROWS} -- ./planted"));
    assert!(gaps(&report).contains("Nothing could be sampled"));
    assert!(causes(&report, "time").any(|cause| cause["name"] == "user"));
    assert_eq!(causes(&report, "function").count(), 0);
    assert!(
        report["next"]["command"]
            .to_string()
            .contains("spectax explain")
    );
}

#[test]
fn hidden_kernel_addresses_leave_the_calls() {
    if !is_root() {
        return;
    }
    let sandbox = planted("");
    sandbox.write(
        "hidden",
        "0000000000000000 T _stext\n0000000000000000 T vfs_read\n",
    );
    let hide = "mount --bind hidden /proc/kallsyms && exec \"$@\"";
    let run =
        "explain --vary env.CALLS=0,100000 --rounds 8 --format json -- env STEPS=100 ./planted";
    let report = through(
        &sandbox,
        &["unshare", "--mount", "sh", "-c", hide, "sh"],
        run,
    );
    assert!(gaps(&report).contains("kptr_restrict"), "{report:#}");
    assert_eq!(first(&report, "syscall")["name"], "getppid");
}

#[test]
fn lost_records_are_told_and_the_calls_still_add_up() {
    if !is_root() {
        return;
    }
    // The agent cannot empty the buffers while it is stopped. An audit would wait for it.
    let line = "grep -q \"TracerPid:.0\" /proc/self/status && kill -STOP $PPID; \
                STEPS=100 CALLS=1000000 ./planted; kill -CONT $PPID";
    let run = format!(
        "explain --vary placebo --rounds 1 --warmup 0 -o r.jsonl --format json -c '{line}'"
    );
    let sandbox = planted("");
    let report = sandbox.run(&run).fits("explain");
    assert!(
        gaps(&report).contains("too fast to be told apart"),
        "{report:#}"
    );
    let results = sandbox.read("r.jsonl");
    let (_, counted) = results.split_once("\"getppid\":").unwrap();
    let counted: f64 = counted.split([',', '}']).next().unwrap().parse().unwrap();
    assert!((counted / 1e6 - 1.0).abs() < 0.05, "{counted}");
}

#[test]
fn a_released_file_and_a_lone_variant_say_what_they_lack() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "old.jsonl",
        include_str!("../fixtures/formats/results-v1.jsonl"),
    );
    let report = sandbox.run("explain old.jsonl --format json");
    assert!(gaps(&report.fits("explain")).contains("no profile"));
    (sandbox.run("explain --vary env.A=1 -- true").exits(2)).says("one variant");
}

#[test]
fn it_samples_over_ssh() {
    let (sandbox, sshd) = (planted(""), Sshd::start());
    let program = sandbox.path("planted");
    let run = format!("{GROWS} --on ssh://target -- {}", program.display());
    let report = sshd.run(&sandbox, &run).fits("explain");
    assert_eq!(first(&report, "function")["name"], "smaller");
    assert!(sshd.is_clean());
}

#[test]
fn a_servers_time_is_explained_for_a_request() {
    if !is_root() {
        return;
    }
    let run = "explain --vary entry-cost=0ns,10us -w nginx:time=100ms --rounds 7 --format json";
    let report = Sandbox::new().run(run).fits("explain");
    let cause = first(&report, "function");
    assert_eq!([&cause["per"], &cause["place"]], ["request", "kernel"]);
    assert_eq!(first(&report, "time")["name"], "system");
    let calls = first(&report, "syscall")["calls"][1].as_f64().unwrap();
    assert!((0.5..4.0).contains(&calls), "{report:#}");
}

#[test]
#[ignore = "minutes of guests"]
fn pti_shows_at_the_kernels_entry_or_exit() {
    let run = in_guest("--vary pti --rounds 6 --format json -- ./planted");
    let sandbox = planted("-static -DUSUAL_CALLS=10000");
    let report = sandbox
        .run(&run.replacen("run", "explain", 1))
        .fits("explain");
    let cause = first(&report, "function");
    assert!(
        cause["name"].as_str().unwrap().starts_with("[kernel e"),
        "{report:#}"
    );
    assert_eq!(cause["mitigation"], "pti");
    assert_eq!(first(&report, "syscall")["calls"][1], 10_000.0);
}

#[test]
fn inspect_shows_a_guests_kernel() {
    let inspect = format!(
        "inspect --vm --accel tcg --kernel '{}' --format json",
        kernel()
    );
    let state = Sandbox::new().run(&inspect).fits("inspect");
    assert!(kernel().ends_with(state["kernel"]["release"].as_str().unwrap()));
    assert_eq!(state["pti_active"], true);
    assert_eq!(state["settings"]["config"]["PAGE_TABLE_ISOLATION"], "y");
    (Sandbox::new().run("inspect --vm --root .").exits(2)).says("one of them");
}
