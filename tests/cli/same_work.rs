//! A verdict needs the same work on both sides, with the factor in the processes that did it.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::{Ran, Sandbox, comparison, warning};

const DOUBTS: [&str; 3] = ["work-differs", "out-of-reach", "left-running"];

/// Some tens of milliseconds of a shell's own.
const SPIN: &str = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";

/// A shell test that holds under `seccomp=on` alone.
fn filtered() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let ours = status.lines().find(|l| l.starts_with("Seccomp_filters"));
    format!(
        r#"[ "$(grep Seccomp_filters /proc/self/status)" != '{}' ]"#,
        ours.unwrap()
    )
}

/// Runs the shell script `job` as an ordinary user.
fn run_job(sandbox: &Sandbox, flags: &str, job: &str) -> Ran {
    sandbox.write("job", job);
    let plain = sandbox.command(&format!("run --format json {flags} -- sh job"));
    let mut command = Command::new(plain.get_program());
    if rustix::process::geteuid().is_root() {
        // The build may be where only root can go.
        let mut copy = Command::new("cp");
        copy.arg("-n")
            .arg(plain.get_program())
            .arg(sandbox.path("spectax"));
        copy.status().unwrap();
        for folder in ["", "tmp"] {
            let open = std::fs::Permissions::from_mode(0o777);
            std::fs::set_permissions(sandbox.path(folder), open).unwrap();
        }
        command = Command::new("setpriv");
        command.args([
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
            "./spectax",
        ]);
    }
    let variables = plain.get_envs().map(|(name, value)| (name, value.unwrap()));
    command.args(plain.get_args()).envs(variables);
    command
        .env("PATH", "/usr/bin:/bin")
        .current_dir(sandbox.path(""));
    Ran::from(command.output().unwrap())
}

fn job(flags: &str, job: &str) -> Value {
    run_job(&Sandbox::new(), flags, job).exits(0).json()
}

#[track_caller]
fn doubts(report: &Value, code: &str, evidence: &str) {
    let message =
        warning(report, code).unwrap_or_else(|| panic!("no {code} in {:#}", report["warnings"]));
    assert!(message.contains(evidence), "{message}");
    let rows = report["comparisons"].as_array().unwrap();
    let row = rows.iter().find(|row| row["workload"] == "sh").unwrap();
    assert_eq!(
        (&row["verdict"], &row["reason"]),
        (&"unclear".into(), &code.into())
    );
}

#[track_caller]
fn trusts(report: &Value) {
    for code in DOUBTS {
        assert_eq!(warning(report, code), None);
    }
}

fn compile(sandbox: &Sandbox, name: &str, flags: &[&str], source: &str) {
    let source = sandbox.write(&format!("{name}.c"), source);
    let mut cc = Command::new("cc");
    cc.args(flags).arg("-o").arg(sandbox.path(name)).arg(source);
    assert!(cc.status().unwrap().success());
}

#[test]
fn an_error_or_a_failing_child_on_one_side_takes_the_verdict() {
    for (wrong, evidence) in [
        (
            "ls /nowhere-hush; true",
            r#"on stderr (1 line with "cannot")"#,
        ),
        (
            "seq 50000; echo 'Fatal: hush'",
            r#"in its output (1 line with "fatal")"#,
        ),
        (
            "awk 'BEGIN { exit 3 }' | cat",
            "child `awk` fails (exit code 3)",
        ),
        (
            "{ perl -e 'kill KILL => $$' | cat; } 2>/dev/null",
            "child `perl` fails (signal 9)",
        ),
        ("echo 'Datei fehlt' >&2", "nothing but a message"),
    ] {
        let sandbox = Sandbox::new();
        let job = format!("if [ $MODE = a ]; then echo done; else {wrong}; fi");
        let ran = run_job(
            &sandbox,
            "--vary env.MODE=a,b --rounds 3 -o out --fail-above 5%",
            &job,
        );
        doubts(&ran.exits(4).json(), "work-differs", evidence);
        assert!(!sandbox.read("out").contains("hush"));
        // The results file alone gives the same, and a user who knows better has the last word.
        doubts(
            &sandbox.run("report out --format json").json(),
            "work-differs",
            "env.MODE=b",
        );
        let trusted = sandbox.run("report out --trust work-differs --format json");
        assert_ne!(
            comparison(&trusted.json(), "sh", "real")["reason"],
            "work-differs"
        );
    }
}

#[test]
fn a_command_whose_output_is_read_is_checked_too() {
    let job = r#"[ $N = 1 ] || echo "could not open shard 2"; echo "took ${N}234.567 ms""#;
    let report = self::job(
        r"--vary env.N=1,2 --rounds 3 --metric 't:ms=took ([\d.]+)'",
        job,
    );
    doubts(&report, "work-differs", "could not");
}

#[test]
fn fewer_bytes_count_unless_the_factor_is_meant_to_change_the_work() {
    let on = filtered();
    for (less, evidence) in [
        ("head -c $n /dev/zero", "it writes 977 KiB"),
        (
            "perl -e 'open F, q(/dev/zero); sysread F, $_, shift' $n",
            "the command reads",
        ),
    ] {
        let job = format!("n=1000000; {on} && n=300000; {less}");
        doubts(
            &self::job("--vary seccomp --rounds 3", &job),
            "work-differs",
            evidence,
        );
    }
    let job = "echo $N | grep -q 9; [ $N = 10 ] || echo 'starting with a large input' >&2; head -c $N /dev/zero";
    trusts(&self::job("--vary env.N=10,900000 --rounds 4", job));
}

#[test]
fn a_child_that_fails_only_under_a_protection_is_found_in_a_later_audit() {
    let job = format!(
        "code=0; {} && code=2; sh -c \"exit $code\" | cat",
        filtered()
    );
    doubts(
        &self::job("--vary seccomp --rounds 7", &job),
        "work-differs",
        "exit code 2",
    );
}

#[test]
fn what_both_sides_do_is_no_doubt() {
    let job = "date +%N; ps ax; ls /nowhere; false | cat; yes | head -1; sleep 600 & sleep 0.01";
    trusts(&self::job("--vary seccomp --rounds 6", job));
    // Each process reads the headers of more libraries.
    let report = self::job(
        "--vary allocator --rounds 3",
        "for i in $(seq 20); do /bin/true; done",
    );
    trusts(&report);
}

#[test]
fn children_that_drop_the_factor_are_found_however_short_they_live() {
    let sandbox = Sandbox::new();
    let spin = "int main(void) { for (volatile long i = 0; i < 30000000; i++); }";
    compile(&sandbox, "rigid", &["-static"], spin);
    compile(&sandbox, "plain", &[], spin);
    for (factor, job, evidence) in [
        ("allocator", "./rigid; true", "`rigid`"),
        ("allocator", "unset LD_PRELOAD; nice ./plain", "`plain`"),
        ("env.N=1,2", "N=8 ./plain | cat", "`plain`"),
        (
            "env.N=1,2",
            "exec env -i sh -c 'for i in $(seq 40); do /bin/echo; done'",
            "env.N did not hold",
        ),
    ] {
        let ran = run_job(&sandbox, &format!("--vary {factor} --rounds 2"), job);
        doubts(&ran.exits(0).json(), "out-of-reach", evidence);
    }
    // A small part of the work, a title written over the environment, and a filter, which cannot be dropped.
    for (factor, job) in [
        ("allocator", "env -i /bin/true; ./plain"),
        (
            "env.N=1,2",
            "perl -e '$0 = q(x) x 500; fork; 1 for 1..2e6; wait'",
        ),
        ("seccomp", "env -i ./rigid"),
    ] {
        trusts(
            &run_job(&sandbox, &format!("--vary {factor} --rounds 2"), job)
                .exits(0)
                .json(),
        );
    }
    if rustix::process::geteuid().is_root() {
        let set_uid = std::fs::Permissions::from_mode(0o4755);
        std::fs::set_permissions(sandbox.path("plain"), set_uid).unwrap();
        let ran = run_job(&sandbox, "--vary allocator --rounds 2", "./plain; true");
        doubts(&ran.exits(0).json(), "out-of-reach", "`plain`");
    }
}

#[test]
fn a_wrappers_loading_of_the_allocator_is_not_billed() {
    let report = job("--vary allocator --rounds 2", "exec env nice /bin/true");
    let mut notes = report["warnings"].as_array().unwrap().iter();
    let names = |note: &Value| {
        note["message"]
            .as_str()
            .unwrap()
            .ends_with("`sh`, `env` and `nice`.")
    };
    assert!(notes.any(names), "{:#}", report["warnings"]);
}

/// It serves on the Unix socket `socket`, or on a port that it writes to `port`.
const SERVER: &str = r#"
use IO::Socket; my ($kind, $how) = @ARGV;
my $listener = $kind eq "unix" ? IO::Socket::UNIX->new(Local => "socket", Listen => 8)
                               : IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 8);
open my $file, ">", "port"; print $file $kind eq "unix" ? "-U socket" : "127.0.0.1 " . $listener->sockport; close $file;
$| = 1; print "up\n";
while (my $peer = $listener->accept) { if ($how eq "works") { 1 for 1..4e6 } elsif ($how eq "waits") { select undef, undef, undef, 0.3 } }
continue { close $peer }
"#;

fn with_server(start: &str, factor: &str, client: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("server", SERVER);
    let setup = format!("{start} & until [ -s port ]; do sleep 0.01; done");
    let flags = format!(
        "--vary {factor} --rounds 2 --setup {}",
        shlex::try_quote(&setup).unwrap()
    );
    run_job(&sandbox, &flags, client).exits(0).json()
}

const CLIENT: &str = "nc $(cat port)";

#[test]
fn a_server_outside_the_run_is_found_behind_any_channel() {
    let fifo = format!(
        "mkfifo ask reply; echo > port; while read x < ask; do {SPIN}; {SPIN}; {SPIN}; echo > reply; done"
    );
    for (start, client, evidence) in [
        (
            "perl server unix works",
            CLIENT,
            "`perl`, a server that spectax did not start, behind a Unix socket",
        ),
        (
            "perl server tcp works",
            CLIENT,
            "`perl`, a server that spectax did not start, behind a port",
        ),
        ("perl server tcp waits", CLIENT, "spent waiting for `perl`"),
        (&fifo, "echo > ask; read x < reply", "behind a FIFO"),
    ] {
        let report = with_server(start, "seccomp", client);
        doubts(&report, "out-of-reach", evidence);
        doubts(&report, "out-of-reach", "server.start");
    }
}

#[test]
fn a_server_is_no_doubt_if_it_does_little_or_is_the_commands_own() {
    trusts(&with_server(
        "perl server unix idles",
        "seccomp",
        &format!("{CLIENT}; sleep 0.2"),
    ));
    trusts(&with_server("perl server tcp works", "placebo", CLIENT));
    for kind in ["unix", "tcp"] {
        let own = format!(
            "rm -f port socket; perl server {kind} waits & until [ -s port ]; do sleep 0.01; done; {CLIENT}; kill $!; wait"
        );
        trusts(&with_server("echo > port", "seccomp", &own));
    }
}

#[test]
fn a_users_own_server_must_keep_the_factor_and_take_the_load() {
    let served = |start: &str, setup: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("server", SERVER);
        let flags = format!(
            "--vary env.N=1,2 --rounds 2 --name sh --server '{start}' --ready log:up {setup}"
        );
        run_job(&sandbox, &flags, CLIENT).exits(0).json()
    };
    trusts(&served("perl server tcp works", ""));
    doubts(
        &served("env -i perl server tcp works; true", ""),
        "out-of-reach",
        "`perl`",
    );
    let other = "--setup 'perl server tcp works & until [ -s port ]; do sleep 0.01; done'";
    doubts(
        &served("echo up; sleep 600", other),
        "out-of-reach",
        "did not start",
    );
}

#[test]
fn children_that_work_on_are_found_even_as_daemons() {
    for job in [
        format!("({SPIN}) &"),
        format!("setsid -f sh -c 'sleep 0.05; {SPIN}'"),
        "[ $N = 1 ] || { sleep 0.2 & }".to_owned(),
    ] {
        let report = self::job("--vary env.N=1,2 --rounds 3", &job);
        doubts(&report, "left-running", "wait for its children");
    }
    trusts(&job(
        "--vary env.N=1,2 --rounds 3",
        &format!("({SPIN}) & wait"),
    ));
}

#[test]
fn a_command_that_cannot_be_followed_is_measured_all_the_same() {
    let report = job(
        "--vary seccomp --rounds 2",
        "grep -q 'TracerPid:.0' /proc/self/status",
    );
    assert!(
        report["warnings"]
            .to_string()
            .contains("could not be followed")
    );
    // A failure that has another cause is not passed over.
    run_job(
        &Sandbox::new(),
        "--vary seccomp --rounds 2",
        "[ -e ran ] || { touch ran; exit 9; }",
    )
    .exits(3)
    .says("exit status: 9");
}

#[test]
fn signals_and_stops_reach_a_followed_command() {
    let job = "trap 'got=1' USR1; kill -USR1 $$; sleep 600 & kill -STOP $!; sleep 0.05
               grep -q 'State:.[Tt]' /proc/$!/status; stopped=$?; kill -KILL $!; wait; [ $got$stopped = 10 ]";
    let report = self::job("--vary env.N=1,2 --rounds 2", job);
    assert!(!report["warnings"].to_string().contains("followed"));
}
