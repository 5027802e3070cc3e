//! `inspect`. Every machine here is made up: only the kernel's wording is real.

use serde_json::{Value, json};

use crate::support::Sandbox;

const FILES: &str = "m/sys/devices/system/cpu/vulnerabilities";

fn machine(release: &str, flags: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m/proc/cpuinfo",
        format!(
            "processor\t: 0\nvendor_id\t: GenuineIntel\nmodel name\t: Made-up CPU\n\
             microcode\t: 0x21\nflags\t\t: fpu {flags}\n"
        ),
    );
    sandbox.write("m/proc/sys/kernel/osrelease", format!("{release}\n"));
    sandbox.write("m/proc/cmdline", "root=/dev/sda1 ro\n");
    for (file, text) in files {
        sandbox.write(&format!("{FILES}/{file}"), format!("{text}\n"));
    }
    sandbox
}

fn haswell() -> Sandbox {
    machine(
        "6.1.0",
        "pcid invpcid pti hypervisor",
        &[
            ("meltdown", "Mitigation: PTI"),
            (
                "mds",
                "Vulnerable: Clear CPU buffers attempted, no microcode; SMT Host state unknown",
            ),
            (
                "spec_store_bypass",
                "Mitigation: Speculative Store Bypass disabled via prctl",
            ),
            ("retbleed", "Not affected"),
            ("not_yet_named", "Mitigation: Something new"),
        ],
    )
}

fn inspect(sandbox: &Sandbox) -> Value {
    sandbox
        .run("inspect --root m --format json")
        .exits(0)
        .json()
}

fn entry<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|entry| entry[key] == name)
        .unwrap()
}

#[test]
fn json_has_the_state_the_activity_and_the_commands() {
    let found = inspect(&haswell());
    assert_eq!(found["schema"], 1);
    assert_eq!(found["cpu"]["vendor"], "GenuineIntel");
    assert_eq!(
        found["kernel"],
        json!({"release": "6.1.0", "cmdline": "root=/dev/sda1 ro"})
    );
    assert_eq!(
        (&found["hypervisor"], &found["pti_active"]),
        (&json!(true), &json!(true))
    );
    assert_eq!(
        found["vulnerabilities"]["not_yet_named"],
        json!({"state": "mitigated", "text": "Mitigation: Something new"})
    );
    assert_eq!(found["vulnerabilities"]["mds"]["state"], "vulnerable");
    assert_eq!(
        entry(&found["mitigations"], "name", "mds")["activity"],
        "running"
    );
    let command = |factor| &entry(&found["switches"], "factor", factor)["command"];
    assert_eq!(command("pti"), "spectax run --vary pti --allow-reboot");
    assert_eq!(command("ssbd"), "spectax run --vary ssbd");
    assert_eq!(command("retbleed"), &Value::Null);
}

#[test]
fn this_machine_fits_the_schema_and_eighty_columns() {
    let sandbox = Sandbox::new();
    let found = sandbox.run("inspect --format json").exits(0).json();
    let schema = serde_json::from_str(include_str!("../../docs/schema/inspect.json")).unwrap();
    jsonschema::validate(&schema, &found).unwrap();
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(found["kernel"]["release"], release.trim());
    let table = sandbox.run("inspect").exits(0).prints("seccomp").stdout;
    assert!(
        table.lines().all(|line| line.chars().count() <= 80),
        "{table}"
    );
}

#[test]
fn forced_pti_shows_although_the_cpu_is_not_affected() {
    let sandbox = machine("6.1.0", "pti", &[("meltdown", "Not affected")]);
    assert_eq!(inspect(&sandbox)["pti_active"], true);
    sandbox
        .run("inspect --root m")
        .exits(0)
        .prints("meltdown: not affected; code runs");
}

#[test]
fn on_rhel_7_debugfs_knows_best_and_a_missing_flag_says_nothing() {
    let sandbox = machine("3.10.0-1160.el7.x86_64", "pcid", &[]);
    assert_eq!(inspect(&sandbox)["pti_active"], Value::Null);
    sandbox.write("m/sys/kernel/debug/x86/pti_enabled", "1\n");
    let found = inspect(&sandbox);
    assert_eq!(found["pti_active"], true);
    assert_eq!(
        entry(&found["switches"], "factor", "rhel.pti")["command"],
        "spectax run --vary rhel.pti --allow-system-changes"
    );
}

#[test]
fn a_container_that_forced_ssbd_on_is_named() {
    let sandbox = haswell();
    sandbox.write(
        "m/proc/self/status",
        "Seccomp:\t2\nSpeculation_Store_Bypass:\tthread force mitigated\n",
    );
    sandbox
        .run("inspect --root m")
        .exits(0)
        .prints("SSBD forced on, a seccomp filter");
}

#[test]
fn prometheus_gets_one_sample_a_file() {
    haswell()
        .run("inspect --root m --format prometheus")
        .exits(0)
        .prints("# TYPE spectax_pti_active gauge\nspectax_pti_active 1\n")
        .prints(r#"spectax_vulnerability_info{name="meltdown",state="mitigated",activity="running",text="Mitigation: PTI"} 1"#)
        .prints("spectax_mitigation_running{name=\"retbleed\"} 0\n");
}

#[test]
fn odd_files_do_no_harm_and_text_stays_text() {
    let text = "Mitigation: \"a\\\" | <b>\x1b[2J\nevil 1";
    let sandbox = machine(
        "6.1.0",
        "",
        &[("odd", text), ("saved", "\u{feff}Not affected\r")],
    );
    sandbox.write(&format!("{FILES}/empty"), "");
    sandbox.write(&format!("{FILES}/binary"), [0, 159, 146, 150]);
    sandbox.write(&format!("{FILES}/huge"), "x".repeat(1 << 20));
    let fifo = sandbox.path(&format!("{FILES}/fifo"));
    rustix::fs::mkfifoat(rustix::fs::CWD, fifo, rustix::fs::Mode::RWXU).unwrap();
    let outside = sandbox.write("outside", "Vulnerable\n");
    std::os::unix::fs::symlink(outside, sandbox.path(&format!("{FILES}/link"))).unwrap();

    let found = inspect(&sandbox);
    for file in ["empty", "binary", "huge", "fifo", "link"] {
        assert_eq!(found["vulnerabilities"][file]["state"], "unknown", "{file}");
    }
    assert_eq!(found["vulnerabilities"]["saved"]["state"], "not_affected");
    let print = |format| {
        sandbox
            .run(&format!("inspect --root m --format {format}"))
            .exits(0)
    };
    print("prometheus").prints("text=\"Mitigation: \\\"a\\\\\\\" | <b>\\\\u{1b}[2J evil 1\"} 1\n");
    print("markdown").prints(r"\| &lt;b&gt;");
    let table = print("table").prints(r"\u{1b}[2J evil 1").stdout;
    assert!(table.len() < 20_000 && table.lines().all(|line| line.chars().count() <= 80));
}

#[test]
fn a_root_with_nothing_to_read_is_bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "text");
    sandbox
        .run("inspect --root missing")
        .exits(2)
        .says("missing");
    for root in ["tmp", "file"] {
        sandbox
            .run(&format!("inspect --root {root}"))
            .exits(2)
            .says("a copy of a machine's proc");
    }
}

#[test]
fn a_gap_is_shown_with_its_cause_and_the_vectors() {
    let sandbox = machine(
        "6.18.1",
        "pcid",
        &[
            ("meltdown", "Vulnerable"),
            ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable"),
        ],
    );
    sandbox.write("m/proc/cmdline", "ro mitigations=auto,no_user_kernel\n");
    let found = sandbox
        .run("inspect --root m --format json")
        .fits("inspect");
    assert_eq!(entry(&found["mitigations"], "name", "mds")["partial"], true);
    let vector = |name| &entry(&found["attack_vectors"], "name", name)["guarded"];
    assert_eq!([vector("user_kernel"), vector("guest_host")], [false, true]);
    let print = |format| sandbox.run(&format!("inspect --root m --format {format}"));
    print("table")
        .prints("booted with `mitigations=auto,no_user_kernel`")
        .prints("mds: partly mitigated");
    print("prometheus").prints(r#"SMT vulnerable",partial="true"} 1"#);
}

#[test]
fn a_copy_without_cpuinfo_is_not_taken_for_this_architecture() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("{FILES}/meltdown"), "Not affected\n");
    let found = inspect(&sandbox);
    assert_eq!(found["cpu"]["arch"], Value::Null);
    assert!(!found["switches"].to_string().contains("pti=off,force"));
    sandbox.write(&format!("{FILES}/spectre_v2"), "Mitigation: CSV2, BHB\n");
    let log = "[0.0] CPU features: kernel page table isolation forced ON by KASLR\n";
    sandbox.write("m/var/log/dmesg", log);
    let found = inspect(&sandbox);
    assert_eq!(found["cpu"]["arch"], "arm64");
    assert_eq!(found["pti_active"], true);
}
