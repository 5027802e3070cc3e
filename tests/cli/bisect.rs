//! `bisect`, and `run` under `git bisect run`. The searches' statistics are tested on seeded data.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::boot_model::{Loader, Model};
use crate::guest::kernel;
use crate::support::{Ran, Sandbox, warning};
use crate::waiting::wait_until;

/// Writes `probe.toml`, whose workload has the cost that this shell text prints.
fn probe(sandbox: &Sandbox, cost: &str) {
    let at = sandbox.path("");
    sandbox.write("probe.sh", format!("cd {}\n{cost}", at.display()));
    let experiment = format!(
        "version = 1\n[[workload]]\nname = 'probe'\ncommand = ['sh', '{}probe.sh', '{{N}}']\n\
         metrics = [{{ name = 'cost', pattern = 'cost (\\d+)', unit = 'count', better = 'lower' }}]",
        at.display()
    );
    sandbox.write("probe.toml", experiment);
}

fn culprits(report: &Value) -> Value {
    let culprits = report["bisect"]["culprits"].as_array().unwrap().iter();
    culprits
        .map(|it| json!([it["before"], it["level"]]))
        .collect()
}

#[test]
fn a_slower_build_is_found_in_real_time_and_reported_again() {
    let sandbox = Sandbox::new();
    let line = "test {N} -lt 6 || sleep 0.1; sleep 0.01";
    let search = format!("bisect --vary param.N=1..8 -c '{line}' -o r.jsonl --format json");
    let report = sandbox.run(&search).fits("bisect");
    assert_eq!(culprits(&report), json!([["5", "6"]]), "{report:#}");
    assert!(
        report["bisect"]["culprits"][0]["interval"][0]
            .as_f64()
            .unwrap()
            > 0.5
    );
    assert_eq!(sandbox.run("report r.jsonl --format json").json(), report);
    let again = |format| {
        sandbox
            .run(&format!("report r.jsonl --format {format}"))
            .exits(0)
    };
    for format in ["table", "markdown", "html"] {
        again(format).prints("param.N=6 brings the cost");
    }
    sandbox.run("resume r.jsonl --fail-above 20%").exits(1);
}

#[test]
fn two_steps_a_slope_and_no_change_are_each_told() {
    for (cost, told) in [
        ("100 + ($1 > 3) * 20 + ($1 > 12) * 30", "comes in two steps"),
        ("100 + $1 * 3", "It comes gradually"),
        ("100", "the ends do not differ"),
    ] {
        let sandbox = Sandbox::new();
        probe(&sandbox, &format!("echo cost $(({cost}))"));
        let ran = sandbox.run("bisect probe.toml --vary param.N=1..16 --rounds 3 --format md");
        ran.exits(0).prints(told);
    }
}

#[test]
fn levels_that_fail_are_skipped_and_named() {
    let sandbox = Sandbox::new();
    let fails = "case $1 in 16 | 8 | 11) exit 1 ;; esac; echo cost $((100 + ($1 >= 11) * 50))";
    probe(&sandbox, fails);
    let search = "bisect probe.toml --vary param.N=1..16 --rounds 3 --format json";
    let report = sandbox.run(search).says("Skipping `16`").fits("bisect");
    assert_eq!(culprits(&report), json!([["10", "12"]]));
    assert_eq!(report["bisect"]["culprits"][0]["untested"], json!(["11"]));
    assert!(
        warning(&report, "not-measured")
            .unwrap()
            .contains("`16`, `8` and `11`")
    );

    probe(&sandbox, "echo broken >&2; exit 1");
    sandbox.run(search).exits(3).says("broken");
}

#[test]
fn an_interrupted_search_names_nobody_and_goes_on() {
    let sandbox = Sandbox::new();
    let holds = "while [ $1 = 12 ] && [ ! -e free ]; do touch held; sleep 0.05; done";
    probe(
        &sandbox,
        &format!("{holds}; echo cost $((100 + ($1 >= 11) * 50))"),
    );
    let mut search =
        sandbox.command("bisect probe.toml --vary param.N=1..16 --rounds 3 -o r.jsonl");
    let search = search
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the probe holds", || sandbox.path("held").exists());
    kill_process(Pid::from_child(&search), Signal::INT).unwrap();
    let ran = Ran::from(search.wait_with_output().unwrap());
    ran.exits(130)
        .prints("has not ended")
        .says("spectax resume");
    sandbox.write("free", "");
    let report = sandbox.run("resume r.jsonl --format json").fits("bisect");
    assert_eq!(culprits(&report), json!([["10", "11"]]));
    assert_eq!(report["bisect"]["steps"].as_array().unwrap().len(), 6);
}

#[test]
fn what_cannot_be_searched_is_refused() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("empty")).unwrap();
    for (flags, refusal) in [
        ("", "nothing to bisect"),
        ("--vary env.A=1,2 --vary env.B=1,2", "one factor"),
        ("--vary env.A=1,2 --rounds 1", "one round"),
        ("--vary env.A=1,2 --baseline env.A=2", "--baseline"),
        ("--vm --vary kernel=empty", "no kernel image"),
    ] {
        sandbox
            .run(&format!("bisect {flags} -- true"))
            .exits(2)
            .says(refusal);
    }
}

/// A model whose probe has the cost that this shell text prints.
fn machine(cost: &str) -> Model {
    let model = Model::new(Loader::Grub);
    probe(&model.sandbox, cost);
    model
}

#[test]
fn the_controllers_own_machine_is_searched_across_its_reboots() {
    let model = machine("echo cost $((100 + 50 * $(grep -c ' c=1' root/proc/cmdline)))");
    let before = model.disk();
    let lines = "--level cmdline= --level 'cmdline=a=1 b=1 c=1 d=1'";
    let search = format!("bisect probe.toml {lines} --rounds 2 --allow-reboot -o r.jsonl");
    model.run(&search).exits(130).says("at most");
    for _ in 0..40 {
        model.resumer().map(|mut resumer| resumer.status());
    }
    assert!(model.resumer().is_none() && model.in_default_entry());
    assert_eq!(model.disk(), before);
    assert!(
        model
            .sandbox
            .read("r.jsonl.log")
            .contains("Adding `c=1` brings the cost")
    );
    // A harmless trial, two rounds of the ends, of two steps and of the confirmation, and the way back.
    assert_eq!(model.boots().len(), 1 + 2 * (2 + 3 + 3 + 3) + 1);
}

#[test]
fn a_trial_that_does_not_boot_is_skipped() {
    let model = machine("echo cost $((100 + 50 * $(grep -c ' n=[4-9]' root/proc/cmdline)))");
    let script = model.sandbox.read("root/usr/bin/systemctl");
    let panics = "case $line in *' n=3'*) line= ;; esac\n    case $fault in";
    model.sandbox.write(
        "root/usr/bin/systemctl",
        script.replacen("case $fault in", panics, 1),
    );
    let levels = "--vary cmdline=n=1,n=2,n=3,n=4,n=5 --rounds 2 --format json";
    let ran = model.run(&format!(
        "bisect probe.toml {levels} --on ssh://model --allow-reboot"
    ));
    let report = ran.fits("bisect");
    assert_eq!(culprits(&report), json!([["n=2", "n=4"]]));
    assert_eq!(
        report["bisect"]["skipped"],
        json!([{"level": "n=3", "reason": "did not boot"}])
    );
    assert!(model.in_default_entry());
}

#[test]
#[ignore = "minutes of guests"]
fn nopti_is_found_among_eight_words_in_a_guest() {
    let words =
        "audit=0 nowatchdog loglevel=3 nosoftlockup ipv6.disable=1 nopti printk.time=0 nomodeset";
    let lines = format!("--level cmdline= --level 'cmdline={words}'");
    let guest = format!("--vm --accel tcg --kernel '{}'", kernel());
    let report = Sandbox::new().run(&format!("bisect {guest} {lines} -w syscall --format json"));
    let report = report.fits("bisect");
    assert_eq!(
        report["bisect"]["culprits"][0]["words"],
        json!(["nopti"]),
        "{report:#}"
    );
}

#[test]
#[ignore = "minutes of guests"]
fn a_folder_of_kernels_is_searched_in_version_order_past_one_that_is_damaged() {
    let sandbox = Sandbox::new();
    let (tree, _) = kernel().rsplit_once("/boot/").unwrap();
    let image = std::fs::read(kernel()).unwrap();
    for (name, length) in [
        ("6.1.9", image.len()),
        ("6.1.10", image.len()),
        ("6.1.11", 1 << 20),
    ] {
        sandbox.write(&format!("kernels/vmlinuz-{name}"), &image[..length]);
    }
    let guest = format!("--vm --accel tcg --modules '{tree}' --boot-timeout 1m");
    let search = format!("bisect {guest} --vary kernel=kernels -w syscall --rounds 2 --margin 90%");
    let ran = sandbox.run(&search).exits(0);
    let ran = ran.says("vmlinuz-6.1.9, vmlinuz-6.1.10 and vmlinuz-6.1.11");
    ran.prints("`vmlinuz-6.1.11`, which did not boot")
        .prints("No level is named");
}

#[test]
fn git_bisect_run_finds_the_commit_past_one_that_is_broken() {
    let sandbox = Sandbox::new();
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.org"]);
        git.args(shlex::split(arguments).unwrap())
            .current_dir(sandbox.path(""));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("LC_ALL", "C");
        Ran::from(
            git.env("XDG_STATE_HOME", sandbox.path("state"))
                .output()
                .unwrap(),
        )
    };
    git("init").exits(0);
    sandbox.write("good.sh", "echo cost 100");
    for commit in 1..=9 {
        let work = match commit {
            5 => "exit 1",
            ..7 => "echo cost 101",
            _ => "echo cost 120",
        };
        sandbox.write("work.sh", format!("{work} # {commit}"));
        git("add work.sh").exits(0);
        git(&format!("commit -m 'Change {commit}'")).exits(0);
    }
    probe(&sandbox, "sh $1");
    let spectax = env!("CARGO_BIN_EXE_spectax");
    let run = format!("'{spectax}' run probe.toml --vary param.N=good.sh,work.sh --rounds 3");
    let bisect = |flags: &str| {
        git("bisect start HEAD HEAD~8").exits(0);
        let ran = git(&format!("bisect run {run} {flags}"));
        let log = git("bisect log").stdout;
        git("bisect reset").exits(0);
        (ran, log)
    };
    let (ran, log) = bisect("--fail-above 5% --git-bisect");
    ran.exits(0)
        .prints("is the first bad commit")
        .prints("    Change 7");
    assert!(log.contains("git bisect skip"), "{log}");
    for mistake in [
        "--git-bisect",
        "--git-bisect --fail-abov 5%",
        "--git-bisect --fail-above 5% -w x",
    ] {
        let (ran, log) = bisect(mistake);
        ran.says("128");
        assert!(!log.contains("git bisect bad"), "{log}");
    }
}
