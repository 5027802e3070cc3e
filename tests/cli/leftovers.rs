//! What a run leaves behind: nothing on the machine, and nothing private in its results file.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::Sandbox;
use crate::waiting::{eventually, wait_until};

/// With no parent, session, files or environment in common with spectax.
const DAEMON: &str = "[ -e daemon ] || \
    { setsid env -i sh -c 'echo $$ > daemon; exec sleep 600' <&- >&- 2>&- & }";

fn is_alive(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

fn entries(sandbox: &Sandbox, folder: &str) -> usize {
    sandbox.path(folder).read_dir().unwrap().count()
}

/// Kills a run's controller and agent at once, and returns the pid of its daemon.
fn killed_run(sandbox: &Sandbox) -> i32 {
    let work = "[ -e agent ] || { echo $PPID > agent; exec sleep 600; }";
    let mut run = sandbox.command("run --rounds 2 -o out --setup");
    run.args([DAEMON, "--", "sh", "-c", work])
        .stdout(Stdio::null());
    let mut controller = run.stderr(Stdio::null()).spawn().unwrap();
    let [daemon, agent] = ["daemon", "agent"].map(|name| {
        let read = || std::fs::read_to_string(sandbox.path(name)).ok();
        eventually("it has started", || read()?.trim().parse().ok())
    });
    // A run that lives is left alone.
    sandbox.run("restore").exits(0).prints("Nothing is left");
    for signal in [Signal::STOP, Signal::KILL] {
        kill_process(Pid::from_child(&controller), signal).unwrap();
        kill_process(Pid::from_raw(agent).unwrap(), signal).unwrap();
    }
    controller.wait().unwrap();
    wait_until("the agent has gone", || !is_alive(agent));
    assert!(is_alive(daemon) && entries(sandbox, "tmp") > 0);
    daemon
}

#[test]
fn restore_clears_the_daemon_and_the_folders_of_a_killed_run() {
    let sandbox = Sandbox::new();
    let daemon = killed_run(&sandbox);
    let line = format!("end sleep (process {daemon})");
    sandbox.run("restore --dry-run").exits(0).prints(&line);
    sandbox.run("run --rounds 1 -- true").exits(0).says(&line);
    assert!(is_alive(daemon));
    sandbox.run("restore").exits(0).prints(&line);
    assert!(!is_alive(daemon) && entries(&sandbox, "tmp") == 0);
}

#[test]
fn resume_clears_them_too() {
    let sandbox = Sandbox::new();
    let daemon = killed_run(&sandbox);
    sandbox.run("resume out").exits(0).says("Cleared what");
    assert!(!is_alive(daemon) && entries(&sandbox, "tmp") == 0);
}

#[test]
fn paths_and_secrets_stay_out_of_the_results_file() {
    let sandbox = Sandbox::new();
    for disk in ["big-bank/a/data", "big-bank/b/data"] {
        std::fs::create_dir_all(sandbox.path(disk)).unwrap();
    }
    let disks = "-w files:dir=big-bank/a/data -w files:dir=big-bank/b/data --dry-run";
    let ran = sandbox.run(&format!("run {disks}")).exits(0);
    ran.prints("files:dir=data #2");

    let levels = "--vary env.DB_PASSWORD=swordfish,marlin --vary env.THREADS=1,4 \
        --level env.ARGS=-q --level 'env.ARGS=-f big-bank/a.conf'";
    let run = format!("run {levels} --rounds 2 -o out -- true");
    sandbox.run(&run).exits(0);
    let results = sandbox.read("out");
    for private in ["swordfish", "marlin", "big-bank"] {
        assert!(!results.contains(private), "{results}");
    }
    assert!(results.contains(r#""env.DB_PASSWORD":"secret #2","env.THREADS":"4""#));
    let report = "report out --baseline 'env.ARGS=-f big-bank/a.conf'";
    sandbox.run(report).exits(0).prints("-f a.conf");
}
