//! `--on ssh://`, against a real sshd on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::fake_root::{FakeRoot, PTI};
use crate::sshd::Sshd;
use crate::support::{Sandbox, comparison};

const LOOK: &str = "restore --dry-run --on ssh://target";

/// Puts a script in the place of one of the remote machine's programs.
fn replace_program(sshd: &Sshd, name: &str, script: &str) {
    let path = sshd.path("bin").join(name);
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_work_runs_there_and_nothing_is_left() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let crashed = sshd.path("tmp/spectax-agent.an-earlier-boot.abcdef");
    fs::create_dir(crashed).unwrap();
    let run = "run --on ssh://target --vary seccomp --rounds 2 --format json -w syscall \
               --metric 'port:count:lower= (\\d+)\\s*$' -- printenv SSH_CONNECTION";
    let report = sshd.run(&sandbox, run).exits(0).json();
    let port = &comparison(&report, "printenv", "port")["other"]["value"];
    assert_eq!(*port, f64::from(sshd.port));
    // A built-in workload starts the shipped binary again, through its loader.
    assert_eq!(comparison(&report, "syscall", "time")["other"]["n"], 2);
    assert!(sshd.is_clean());
}

#[test]
fn inspect_sees_the_same_machine_past_a_chatty_login() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    replace_program(&sshd, "sh", "printf '{ welcome'; exec /bin/sh \"$@\"");
    let there = sshd.run(&sandbox, "inspect --on ssh://target --format json");
    let (there, here) = (
        there.exits(0).json(),
        sandbox.run("inspect --format json").json(),
    );
    for key in ["cpu", "kernel", "vulnerabilities"] {
        assert_eq!(there[key], here[key]);
    }
}

#[test]
fn a_folder_where_programs_cannot_run_is_passed_over() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let noexec = r#"case $2 in "$TMPDIR"/*) ;; *) exec /bin/chmod "$@" ;; esac"#;
    replace_program(&sshd, "chmod", noexec);
    sshd.run(&sandbox, LOOK).exits(0);
    replace_program(&sshd, "df", "echo title; echo disk 9 9 0 100% /");
    sshd.run(&sandbox, LOOK).exits(3).says("no folder has");
    assert!(sshd.is_clean());
}

#[test]
fn only_the_switching_goes_through_sudo() {
    let (machine, sshd) = (FakeRoot::new(), Sshd::start());
    // Injected there, since a controller that knows of a fake root leaves sudo out.
    let root = machine.sandbox.path("root");
    let inject = format!("SPECTAX_ROOT={} exec /bin/sh \"$@\"", root.display());
    replace_program(&sshd, "sh", &inject);
    replace_program(&sshd, "id", "echo 1000");
    let run = "run --on ssh://target --vary rhel.pti --rounds 1 --allow-system-changes \
               -- /bin/sh -c 'test -z \"$SUDO_USER\"'";

    replace_program(
        &sshd,
        "sudo",
        "echo 'sudo: a password is required' >&2; exit 1",
    );
    sshd.run(&machine.sandbox, run).exits(3).says("NOPASSWD");
    assert_eq!(machine.get("writes"), "");

    replace_program(
        &sshd,
        "sudo",
        "[ \"$1\" = -n ] && shift && SUDO_USER=ann exec \"$@\"",
    );
    sshd.run(&machine.sandbox, run).exits(0);
    assert!(machine.get("writes").contains("pti_enabled=0"));
    assert_eq!(machine.get(PTI), "1");
}

#[test]
fn an_unknown_host_key_is_refused_with_advice() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    fs::write(sshd.path("known_hosts"), "").unwrap();
    let ran = sshd.run(&sandbox, LOOK).exits(3);
    ran.says("Host key verification failed").says("plain ssh");
    assert_eq!(sshd.read("known_hosts"), "");
}

#[test]
fn a_refused_login_is_explained() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    fs::copy(sshd.path("host_key.pub"), sshd.path("user_key.pub")).unwrap();
    let ran = sshd.run(&sandbox, LOOK).exits(3);
    ran.says("Permission denied").says("needs a key");
}

#[test]
fn another_architecture_is_refused_before_anything_is_copied() {
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    replace_program(&sshd, "uname", "echo Linux s390x");
    sshd.run(&sandbox, LOOK).exits(3).says("it is s390x");
    assert!(sshd.is_clean());
}

#[test]
fn a_host_that_looks_like_an_option_is_bad_usage() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("restore --on ssh://-V").exits(2);
    ran.says("not a host's name");
    let ran = sandbox.run("restore --on ann@proxy1").exits(2);
    ran.says("did you mean `ssh://ann@proxy1`?");
}
