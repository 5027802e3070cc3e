//! Rounds that hang or fail are findings, and what a run keeps over an interruption.

use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, Sandbox, comparison, warning};
use crate::waiting::wait_until;

/// Does `$1` in its fifth run under `BUILD=b`.
const FIFTH: &str = r#"
echo >> "runs.$BUILD"
if [ "$BUILD" = b ] && [ "$(wc -l < runs.b)" = 5 ]; then eval "$1"; fi
"#;

fn fifth_run(flags: &str, does: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    sandbox.write("work.sh", FIFTH);
    let gate = "--format json --margin 500% --fail-above 500%";
    let run = format!("run --vary env.BUILD=a,b {flags} {gate} -o out -- sh work.sh '{does}'");
    let ran = sandbox.run(&run);
    (sandbox, ran)
}

#[track_caller]
fn gate_cannot_tell(ran: Ran, words: &str) {
    let report = ran.exits(4).json();
    assert_eq!(comparison(&report, "sh", "real")["verdict"], "unclear");
    let message = warning(&report, "lost-rounds").unwrap();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_hang_that_the_budget_cuts_off_keeps_the_gate_from_passing() {
    let (_, ran) = fifth_run("--budget 8s", "read -r line < \"$(mkfifo f; echo f)\"");
    gate_cannot_tell(ran, "sh hung under env.BUILD=b in round");
}

#[test]
fn a_hang_does_not_outlast_the_default_budget() {
    let (_, ran) = fifth_run("", "exec tail -f /dev/null");
    gate_cannot_tell(ran, "sh hung under env.BUILD=b in round");
}

#[test]
fn a_time_out_or_a_failure_stays_on_the_record_after_resume() {
    for does in ["exec sleep 600", "exit 9"] {
        let (sandbox, ran) = fifth_run("--rounds 12 --timeout 3s", does);
        ran.exits(3).says("under env.BUILD=b");
        let resume = "resume out --format json --margin 500% --fail-above 500%";
        gate_cannot_tell(sandbox.run(resume), "failed or timed out under env.BUILD=b");
        let trusted = sandbox.run("report out --format json --trust lost-rounds");
        assert_eq!(comparison(&trusted.json(), "sh", "real")["other"]["n"], 12);
    }
}

/// A run of six rounds that waits in its second for as long as the file `hold` exists.
fn held_run(sandbox: &Sandbox, mut spectax: Command) -> Child {
    let work = r#"echo "$SIZE/${EXTRA-unset}/$SSH_AUTH_SOCK" >> seen
        if [ "$(wc -l < seen)" = 3 ]; then
            echo $PPID > agent.new && mv agent.new agent
            while [ -e hold ]; do sleep 0.02; done
        fi"#;
    sandbox.write("work.sh", work);
    sandbox.write("hold", "");
    let run = "run --rounds 6 --timeout 5m -o out --format json -- sh work.sh";
    spectax.args(run.split(' ')).env("SIZE", "small");
    spectax.env("SSH_AUTH_SOCK", "first").stdout(Stdio::piped());
    let controller = spectax.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the command waits", || sandbox.path("agent").exists());
    controller
}

fn agent(sandbox: &Sandbox) -> Pid {
    Pid::from_raw(sandbox.read("agent").trim().parse().unwrap()).unwrap()
}

fn has_all_rounds(ran: Ran) {
    assert_eq!(ran.exits(0).json()["summaries"][0]["n"], 6);
}

#[test]
fn a_stopped_agent_ends_no_run_and_resume_keeps_the_environment() {
    let sandbox = Sandbox::new();
    let controller = held_run(&sandbox, sandbox.command(""));
    kill_process(agent(&sandbox), Signal::TERM).unwrap();
    Ran::from(controller.wait_with_output().unwrap()).exits(3);
    assert!(!sandbox.read("out").contains("\"done\""));

    let mut resume = sandbox.command("resume out --format json");
    resume.envs([("SIZE", "big"), ("EXTRA", "1"), ("SSH_AUTH_SOCK", "second")]);
    has_all_rounds(Ran::from(resume.output().unwrap()).says("differs in EXTRA and SIZE"));
    let seen = sandbox.read("seen");
    assert_eq!(seen.lines().last(), Some("small/unset/second"));
    assert!(!sandbox.read("out").contains("small"));
}

#[test]
fn a_run_under_nohup_outlives_the_login() {
    let sandbox = Sandbox::new();
    let (spectax, mut nohup) = (sandbox.command(""), Command::new("nohup"));
    let variables = spectax
        .get_envs()
        .map(|(name, value)| (name, value.unwrap()));
    nohup.arg(spectax.get_program()).envs(variables);
    nohup.current_dir(sandbox.path(""));
    let controller = held_run(&sandbox, nohup);
    for pid in [Pid::from_child(&controller), agent(&sandbox)] {
        kill_process(pid, Signal::HUP).unwrap();
    }
    std::fs::remove_file(sandbox.path("hold")).unwrap();
    has_all_rounds(Ran::from(controller.wait_with_output().unwrap()));
}
