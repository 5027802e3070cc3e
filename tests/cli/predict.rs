//! `predict` and `-w observe`, on real processes whose calls are known.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};

use crate::guest::in_guest;
use crate::support::{Ran, Sandbox, comparison, warning};

const NOBODY: u32 = 65534;

/// Two threads of a child of the shell. Each turn is one write, and three calls that `/proc` misses.
const CALLER: &str = "python3 -c '
import os, threading
def work():
    null = os.open(os.devnull, os.O_WRONLY)
    while True:
        os.getppid(); os.getppid(); os.getppid(); os.write(null, b\"x\")
threading.Thread(target=work).start()
print(flush=True)
'; true";

struct Running(Child);

impl Running {
    fn start(line: &str) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", line])
            .process_group(0)
            .stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        Self(child)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// With `costs.csv`, in which PTI adds a microsecond to a system call.
fn priced() -> Sandbox {
    let sandbox = Sandbox::new();
    let round = |round| {
        format!(
            "off,syscall,{round},100,ns\non,syscall,{round},{},ns\n",
            1098 + round
        )
    };
    let rounds: String = (0..5).map(round).collect();
    sandbox.write(
        "costs.csv",
        format!("pti,workload,round,value,unit\n{rounds}"),
    );
    sandbox
}

/// As a user with no privilege, whoever runs the tests.
fn unprivileged(sandbox: &Sandbox, arguments: &str) -> Ran {
    if !geteuid().is_root() {
        return sandbox.run(arguments);
    }
    let copy = sandbox.path("spectax");
    if !copy.exists() {
        // A copy made in this process could still be open in another test's fork.
        let mut install = Command::new("cp");
        assert!(
            install
                .arg(env!("CARGO_BIN_EXE_spectax"))
                .arg(&copy)
                .status()
                .unwrap()
                .success()
        );
    }
    std::fs::set_permissions(sandbox.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new(copy);
    command
        .args(shlex::split(arguments).unwrap())
        .current_dir(sandbox.path(""));
    Ran::from(
        command
            .env("TMPDIR", "/tmp")
            .uid(NOBODY)
            .gid(NOBODY)
            .output()
            .unwrap(),
    )
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

fn counted_all(forecast: &Value) -> bool {
    let partial = forecast["warnings"]
        .to_string()
        .contains("that read or write");
    assert!(
        !(partial && geteuid().is_root()),
        "root could not count: {forecast:#}"
    );
    !partial
}

#[test]
fn counts_the_threads_of_a_process_s_children() {
    let (sandbox, caller) = (priced(), Running::start(CALLER));
    let arguments = format!(
        "predict costs.csv --pid {} --time 2s --limit 0.1% --format json",
        caller.0.id()
    );
    let forecast = sandbox.run(&arguments).fits("predict");
    let prediction = &forecast["predictions"][0];
    let calls_a_cpu_second =
        number(&forecast["rates"]["syscalls"]) / number(&forecast["cpus_used"]);
    let least = if counted_all(&forecast) { 2e5 } else { 5e4 };
    assert!(calls_a_cpu_second > least, "{forecast:#}");
    assert!((number(&prediction["change"]) / (calls_a_cpu_second * 1e-6) - 1.0).abs() < 0.01);
    assert_eq!(
        (&prediction["levels"], &prediction["over_limit"]),
        (&json!({"pti": "on"}), &json!(true))
    );
}

#[test]
fn calls_in_bursts_are_counted_or_warned_of() {
    let bursts = "python3 -c '
import os, time
print(flush=True)
while True:
    until = time.monotonic() + 0.9
    while time.monotonic() < until: pass
    for _ in range(30000): os.getppid()
'";
    let (sandbox, caller) = (priced(), Running::start(bursts));
    let pid = caller.0.id();
    let arguments = format!("predict costs.csv --pid {pid} --time 2s --format json");
    let forecast = sandbox.run(&arguments).fits("predict");
    let warned = !counted_all(&forecast) || forecast["warnings"].to_string().contains("bursts");
    let calls = number(&forecast["rates"]["syscalls"]);
    assert!(warned || (10e3..50e3).contains(&calls), "{forecast:#}");
}

#[test]
fn a_command_that_had_to_be_ended_is_not_given_to_run() {
    let ran = priced().run("predict costs.csv --time 300ms -- sha1sum /dev/zero");
    ran.exits(0)
        .prints("does this work and ends")
        .prints("-- YOUR-BENCHMARK");
}

#[test]
fn counts_a_command_and_carries_the_simulation_through() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --vary entry-cost=0ns,4us -w quick --rounds 5 -o costs.jsonl")
        .exits(0);
    let predict = |flags: &str| {
        sandbox
            .run(&format!("predict costs.jsonl {flags}"))
            .exits(0)
    };
    let copying = predict("--format json -- dd if=/dev/zero of=/dev/null bs=1 count=1M").json();
    assert!(
        number(&copying["predictions"][0]["change"]) > 2.0,
        "{copying:#}"
    );
    assert!(
        warning(&copying, "simulated").is_some() && warning(&copying, "host-differs").is_none()
    );
    let computing = "-- awk 'BEGIN { for (i = 0; i < 5e6; i++) sum += i }'";
    let forecast = predict(&format!("--format json {computing}")).json();
    assert!(
        number(&forecast["predictions"][0]["change"]) < 0.1,
        "{forecast:#}"
    );
    predict(computing)
        .prints("(simulated)")
        .prints("SSBD")
        .prints("-w working-set")
        .prints("spectax run --vary entry-cost=0ns,4us");
}

#[test]
fn counts_the_system() {
    let (sandbox, _caller) = (priced(), Running::start(CALLER));
    let forecast = sandbox
        .run("predict costs.csv --system --time 1s --format json")
        .exits(0)
        .json();
    counted_all(&forecast);
    for rate in ["syscalls", "context_switches", "interrupts"] {
        assert!(number(&forecast["rates"][rate]) > 10.0, "{forecast:#}");
    }
    assert!(number(&forecast["predictions"][0]["cpu"]["before"]) < 1.2);
}

#[test]
fn without_privilege_gives_a_lower_bound_and_names_the_setting() {
    let sandbox = priced();
    let arguments =
        "predict costs.csv --format json -- dd if=/dev/zero of=/dev/null bs=1 count=200K";
    let forecast = unprivileged(&sandbox, arguments).exits(0).json();
    if geteuid().is_root() {
        assert!(
            warning(&forecast, "lower-bound")
                .unwrap()
                .contains("perf_event_paranoid")
        );
    }
    let calls = number(&forecast["rates"]["syscalls"]) * number(&forecast["seconds"]);
    assert!((3e5..3e6).contains(&calls), "{forecast:#}");
    unprivileged(&sandbox, "predict costs.csv --pid 1")
        .exits(2)
        .says("not permitted to watch process 1");
}

/// The settings are changed in a guest, which needs the tracefs that guests boot without.
#[test]
fn the_settings_that_it_names_let_a_user_count() {
    let sandbox = priced();
    let qemu =
        "#!/bin/bash\nPATH=${PATH#*:} exec qemu-system-x86_64 \"${@//tracer_init_tracefs,/}\"";
    let qemu = sandbox.write("bin/qemu-system-x86_64", qemu);
    std::fs::set_permissions(qemu, PermissionsExt::from_mode(0o755)).unwrap();
    let script = r#"
        test -e /open && exit # The first run is the warm-up.
        install -d -m 755 /open && install "$1" costs.csv /open && cd /open
        count() {
            TMPDIR=/tmp setpriv --reuid 65534 --regid 65534 --clear-groups \
                ./spectax predict costs.csv --format json "$@" >forecast
        }
        dd='-- dd if=/dev/zero of=/dev/null bs=1 count=5000'
        mount -t tracefs tracefs /sys/kernel/tracing
        count $dd
        sh -ec "$(grep -o 'mount -o [^`]*' forecast | sed s/GROUP/65534/)"
        echo 1 >/proc/sys/kernel/perf_event_paranoid
        count $dd
        test "$(grep -c 'that read or write' forecast)" = 0"#;
    sandbox.write("inside.sh", script);
    let program = env!("CARGO_BIN_EXE_spectax");
    let mut run = sandbox.command(&in_guest(&format!(
        "--rounds 1 -- sh -ex inside.sh '{program}'"
    )));
    let path = std::env::var("PATH").unwrap();
    run.env("PATH", format!("{}:{path}", sandbox.path("bin").display()));
    Ran::from(run.output().unwrap()).exits(0);
}

/// The ends of the one prediction, which has no figure.
fn bounds(forecast: &Value) -> [f64; 2] {
    let prediction = &forecast["predictions"][0];
    assert!(prediction["change"].is_null() && prediction["unbounded"].is_array());
    assert!(warning(forecast, "estimated").is_some(), "{forecast:#}");
    let [low, high] = [0, 1].map(|end| number(&prediction["interval"][end]));
    assert!(0.0 <= low && low <= high, "{forecast:#}");
    [low, high]
}

#[test]
fn without_results_bounds_tell_computing_from_calling() {
    let sandbox = Sandbox::new();
    let computing = Running::start("echo; exec awk 'BEGIN { for (;;) sum += i++ }'");
    let watch = format!("predict --pid {} --time 2s", computing.0.id());
    let computing = sandbox.run(&format!("{watch} --format json"));
    let copy = "predict --format json -- dd if=/dev/zero of=/dev/null bs=1 count=200K";
    let copying = unprivileged(&sandbox, copy).fits("predict");
    let [little, much] = [&computing.fits("predict"), &copying].map(|it| bounds(it)[1]);
    if much == 0.0 {
        return assert!(
            warning(&copying, "estimated")
                .unwrap()
                .contains("No mitigation")
        );
    }
    assert!(little < 0.3 && much > 0.5, "{little} {much}");
    let prediction = &copying["predictions"][0];
    assert_eq!(prediction["worth_measuring"], true);
    let check = prediction["check"].as_str().unwrap();
    let (flags, work) = check.split_once(" --allow-reboot ").unwrap();
    assert_eq!(flags, "spectax run --vary mitigations");
    let planned = in_guest(&format!("--vary mitigations --dry-run {work}"));
    sandbox.run(&planned).exits(0);
    let system = sandbox.run("predict --system --time 500ms").exits(0);
    system.prints("[estimated]").prints("YOUR-BENCHMARK");
}

#[test]
fn in_a_guest_the_bounds_follow_the_mitigations() {
    let sandbox = Sandbox::new();
    let script = r#"
        "$1" predict -- dd if=/dev/zero of=/dev/null bs=1 count=3000 | tr '\n' ' ' >said
        case $(cat /proc/cmdline) in
            *mitigations=off*) words='pays nothing.*turning' ;;
            *) words='under.*pti.*(emulated).*is.worth.the.reboots' ;;
        esac
        grep "$words.*--vary mitigations --vm -- dd" said || { cat said >&2; exit 1; }"#;
    sandbox.write("inside.sh", script);
    let program = env!("CARGO_BIN_EXE_spectax");
    let run = format!("--vary mitigations --rounds 1 --warmup 0 -- sh -e inside.sh '{program}'");
    sandbox.run(&in_guest(&run)).exits(0);
}

#[test]
fn says_what_is_wrong_with_the_subject() {
    let sandbox = priced();
    let watch =
        |pid: u32, time| sandbox.run(&format!("predict costs.csv --pid {pid} --time {time}"));
    watch(u32::MAX, "1s").exits(2).says("there is no process");
    let idle = Running::start("echo; exec sleep 100");
    watch(idle.0.id(), "1s").exits(2).says("was idle");
    // It ends once spectax has been seen to run for a while.
    let leaving = Running::start("echo; exec sleep 100");
    let mut watcher = sandbox.command(&format!(
        "predict costs.csv --pid {} --time 100s",
        leaving.0.id()
    ));
    let watcher = watcher.stderr(Stdio::piped()).spawn().unwrap();
    let status = format!("/proc/{}/io", watcher.id());
    let reads = || {
        let io = std::fs::read_to_string(&status).unwrap();
        io.lines()
            .find_map(|line| line.strip_prefix("syscr: ")?.parse::<u32>().ok())
            .unwrap()
    };
    crate::waiting::wait_until("the watch has begun", || reads() > 1000);
    drop(leaving);
    Ran::from(watcher.wait_with_output().unwrap())
        .exits(3)
        .says("exited after");
    sandbox
        .run("predict costs.csv -- sh -c 'echo broken >&2; exit 7'")
        .exits(3)
        .says("broken");
    sandbox.run("predict costs.csv").exits(2).says("--system");
}

#[test]
fn refuses_results_without_unit_costs() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "other.csv",
        "pti,workload,value,unit\noff,make,1,s\non,make,2,s\n",
    );
    sandbox.write("before.csv", "workload,value,unit\nsyscall,100,ns\n");
    sandbox.write("after.csv", "workload,value,unit\nsyscall,300,ns\n");
    sandbox
        .run("predict other.csv --system")
        .exits(2)
        .says("no unit costs")
        .says("-w quick");
    sandbox
        .run("predict before.csv --system")
        .exits(2)
        .says("nothing was varied");
    let across = "predict before.csv after.csv -- dd if=/dev/zero of=/dev/null bs=1 count=200K";
    sandbox.run(across).exits(0).prints("single-run");
}

#[test]
fn observations_are_per_unit_of_work_and_support_no_verdict() {
    let (sandbox, _caller) = (Sandbox::new(), Running::start(CALLER));
    // A thousand units a second.
    let observe = "run -w 'observe:time=400ms,counter=date +%s%3N' --rounds 3 --format json -o";
    let before = sandbox
        .run(&format!("{observe} before.jsonl"))
        .exits(0)
        .json();
    assert!(
        before["summaries"]
            .as_array()
            .unwrap()
            .iter()
            .all(|row| row["workload"] == "observe")
    );
    assert!(!sandbox.read("before.jsonl").contains("date +"));
    sandbox.run(&format!("{observe} after.jsonl")).exits(0);
    let report = sandbox
        .run("compare before.jsonl after.jsonl --format json")
        .exits(0)
        .json();
    let value = |metric| number(&comparison(&report, "observe", metric)["other"]["value"]);
    assert!(
        (500.0..2000.0).contains(&value("work")) && value("cpu") > 1e-5,
        "{report:#}"
    );
    assert_eq!(comparison(&report, "observe", "cpu")["reason"], "observed");
    assert!(
        warning(&report, "observed")
            .unwrap()
            .contains("not independent")
    );
}

#[test]
fn observe_refuses_a_wordy_counter_and_a_process_factor() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run -w 'observe:counter=echo 1 of 2' --rounds 1")
        .exits(3)
        .says("exactly one number");
    sandbox
        .run("run -w observe --vary seccomp --rounds 1")
        .exits(2)
        .says("starts no process");
}
