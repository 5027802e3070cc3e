//! Failing commands, interruptions and full disks: no round is lost and nothing is left running.

use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, comparison};
use crate::waiting::wait_until;

/// While the file `hold` exists, the seventh and later runs hang, with a daemon beside them.
const HANGING: &str = r#"
echo >> runs
if [ -e hold ] && [ "$(wc -l < runs)" -gt 7 ]; then
    setsid sleep 600 &
    echo "$PPID $$ $!" > pids.new && mv pids.new pids
    exec sleep 600
fi
"#;

/// A run that hangs in its fourth round, and the pids of its agent, command and daemon.
fn hanging_run(sandbox: &Sandbox) -> (Child, Vec<i32>) {
    sandbox.write("work.sh", HANGING);
    sandbox.write("hold", "");
    let mut command =
        sandbox.command("run --vary seccomp --rounds 6 -o out --format json -- sh work.sh");
    let controller = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the command hangs", || sandbox.path("pids").exists());
    (
        controller,
        sandbox
            .read("pids")
            .split_whitespace()
            .map(|pid| pid.parse().unwrap())
            .collect(),
    )
}

fn ended(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

fn rounds(ran: &Ran) -> u64 {
    comparison(&ran.json(), "sh", "real")["other"]["n"]
        .as_u64()
        .unwrap()
}

fn resumes_to_the_end(sandbox: &Sandbox) {
    assert_eq!(rounds(&sandbox.run("report out --format json").exits(0)), 3);
    std::fs::remove_file(sandbox.path("hold")).unwrap();
    // From another folder: the command still runs where it was started.
    let mut resume = sandbox.command("resume ../out --format json");
    assert_eq!(
        rounds(&Ran::from(resume.current_dir(sandbox.path("tmp")).output().unwrap()).exits(0)),
        6
    );
    assert_eq!(
        rounds(
            &sandbox
                .run("resume out --format json")
                .exits(0)
                .says("complete")
        ),
        6
    );
    assert!(is_empty(&sandbox.path("state/spectax/runs")));
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().unwrap().next().is_none()
}

#[test]
fn ctrl_c_reports_the_completed_rounds_and_resume_finishes() {
    let sandbox = Sandbox::new();
    let (controller, pids) = hanging_run(&sandbox);
    sandbox
        .run("resume out")
        .exits(3)
        .says("another spectax is writing");
    kill_process(Pid::from_child(&controller), Signal::INT).unwrap();
    let ran = Ran::from(controller.wait_with_output().unwrap())
        .exits(130)
        .says("spectax resume out");
    assert_eq!(rounds(&ran), 3);
    assert!(pids.into_iter().all(ended) && is_empty(&sandbox.path("tmp")));
    resumes_to_the_end(&sandbox);
}

#[test]
fn a_killed_controller_leaves_nothing_running_and_a_torn_line_does_no_harm() {
    let sandbox = Sandbox::new();
    let (mut controller, pids) = hanging_run(&sandbox);
    controller.kill().unwrap();
    controller.wait().unwrap();
    wait_until("the agent and its children end", || {
        pids.iter().copied().all(ended)
    });
    assert!(is_empty(&sandbox.path("tmp")));
    sandbox.write("out", sandbox.read("out") + r#"{"round":{"number":3,"seco"#);
    resumes_to_the_end(&sandbox);
}

#[test]
fn a_killed_agent_leaves_nothing_running() {
    let sandbox = Sandbox::new();
    let (controller, pids) = hanging_run(&sandbox);
    kill_process(Pid::from_raw(pids[0]).unwrap(), Signal::KILL).unwrap();
    Ran::from(controller.wait_with_output().unwrap())
        .exits(3)
        .says("connection to the agent ended");
    assert!(pids.into_iter().all(ended));
    resumes_to_the_end(&sandbox);
}

#[test]
fn someone_elses_results_run_nothing() {
    let sandbox = Sandbox::new();
    let (mut controller, _) = hanging_run(&sandbox);
    controller.kill().unwrap();
    controller.wait().unwrap();
    let other = Sandbox::new();
    other.write("out", sandbox.read("out"));
    other
        .run("resume out")
        .exits(2)
        .says("not started by this user");
    assert_eq!(rounds(&other.run("report out --format json").exits(0)), 3);
}

#[test]
fn damage_in_the_middle_is_named_by_its_line() {
    let sandbox = Sandbox::new();
    sandbox.run("run --rounds 2 -o out -- true").exits(0);
    sandbox.write("out", sandbox.read("out").replacen("{\"host\"", "{\"ho", 1));
    sandbox.run("report out").exits(2).says("line 2");
    sandbox.run("resume out").exits(2).says("line 2");
}

#[test]
fn a_full_disk_keeps_the_completed_rounds() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("small")).unwrap();
    let script = r#"
        mount -t tmpfs -o size=16k tmpfs small
        "$0" run --vary seccomp --rounds 80 -o small/out -- sh -c :
        status=$?
        cp small/out out
        exit $status"#;
    let mut command = std::process::Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_spectax"),
    ]);
    command
        .current_dir(sandbox.path(""))
        .env("XDG_STATE_HOME", sandbox.path("state"));
    Ran::from(command.output().unwrap())
        .exits(3)
        .says("No space left")
        .says("spectax resume");
    assert!((10..80).contains(&rounds(&sandbox.run("report out --format json").exits(0))));
    assert_eq!(
        rounds(&sandbox.run("resume out --format json").exits(0)),
        80
    );
}

#[test]
fn a_failing_command_stops_the_run_and_shows_its_stderr() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --vary seccomp -o out -- sh -c 'echo no luck >&2; exit 7'")
        .exits(3)
        .says("exit status: 7")
        .says("| no luck");
    assert!(!sandbox.path("out").exists());
    sandbox
        .run("run --timeout 100ms -- sleep 600")
        .exits(3)
        .says("timed out after 100ms");
    sandbox
        .run("run --setup 'echo nope; false' -- true")
        .exits(3)
        .says("setup line")
        .says("| nope");
    sandbox.run("run -- 'sleep 1'").exits(3).says("no shell");
    sandbox
        .run("run -- no-such-program")
        .exits(3)
        .says("cannot find the program");
}

#[test]
fn a_hook_that_turns_to_the_terminal_stops_the_run() {
    // As the kernel does to a background process that reads it.
    let run = "run --rounds 1 --prepare 'kill -TTIN $$' -- true";
    let ran = Sandbox::new().run(run);
    ran.exits(3).says("asked for input at the terminal");
}

#[test]
fn two_metrics_of_one_name_are_refused() {
    let run = r"run --metric 't:ms=a (\d+)' --metric 't:ms=b (\d+)' -- echo a 1 b 2";
    Sandbox::new()
        .run(run)
        .exits(2)
        .says("two metrics are named");
}
