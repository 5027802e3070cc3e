//! `advise`. Every machine here but the guest is made up: only the kernel's wording is real.

use serde_json::json;

use crate::boot_model::{Loader, Model};
use crate::guest::kernel;
use crate::support::{Sandbox, warning};

const FILES: [(&str, &str); 4] = [
    ("meltdown", "Mitigation: PTI"),
    ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable"),
    ("spectre_v2", "Mitigation: IBRS; IBPB: conditional"),
    ("retbleed", "Mitigation: IBRS"),
];

fn machine(release: &str, line: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let cpu = "vendor_id: GenuineIntel\nmodel name: Made-up CPU\nflags: fpu pcid pti ibrs\n";
    sandbox.write("m/proc/cpuinfo", cpu);
    sandbox.write("m/proc/sys/kernel/osrelease", release);
    sandbox.write("m/proc/cmdline", line);
    for (file, text) in FILES {
        sandbox.write(
            &format!("m/sys/devices/system/cpu/vulnerabilities/{file}"),
            text,
        );
    }
    sandbox
}

#[test]
fn a_snapshot_gets_advice_whose_commands_run() {
    let sandbox = machine("6.12.9+deb13-amd64", "root=/dev/vda1 noibrs");
    let found = sandbox.run("advise --root m --format json").fits("advise");
    assert_eq!(found["cmdline"], json!({"add": [], "remove": ["noibrs"]}));
    let advice = found["advice"].as_array().unwrap();
    let kinds = Vec::from_iter(advice.iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(kinds, ["exposed", "lint", "trade"]);
    assert_eq!(advice[2]["add"], json!(["retbleed=stuff"]));
    let measure = advice[2]["measure"].as_str().unwrap();
    let in_guest = format!("--vm --kernel {} --dry-run", kernel());
    let measure = measure.strip_prefix("spectax ").unwrap();
    (sandbox
        .run(&measure.replace("--allow-reboot", &in_guest))
        .exits(0))
    .prints(" retbleed=stuff");
    for format in ["table", "markdown", "html"] {
        let ran = sandbox.run(&format!("advise --root m --format {format}"));
        let ran = ran.exits(0).prints("1 flaw is open").prints("update-grub");
        assert!(!ran.stdout.contains("vda1"));
    }
}

#[test]
fn a_paste_gets_advice_and_is_told_what_it_lacks() {
    let sandbox = Sandbox::new();
    let line = |(file, text)| format!("/sys/devices/system/cpu/vulnerabilities/{file}:{text}\r\n");
    sandbox.write("paste.txt", FILES.map(line).concat());
    let ran = sandbox.run("advise --root paste.txt --untrusted guests --format json");
    let found = ran.fits("advise");
    assert_eq!(found["cmdline"]["add"], json!(["pti=off"]));
    assert!(warning(&found, "not-known").unwrap().contains("uname"));
    sandbox.write("notes.txt", "nothing of a machine");
    sandbox.run("advise --root notes.txt").exits(2);
}

#[test]
fn an_unknown_kernel_is_said_to_be_so() {
    let sandbox = machine("12.0.1", "noibrs");
    let found = sandbox.run("advise --root m --format json").fits("advise");
    assert_eq!(found["advice"], json!([]));
    assert!(warning(&found, "not-known").unwrap().contains("12.0.1"));
}

#[test]
fn a_word_stays_text() {
    let sandbox = machine("6.12.9", "mds=<script>\x1b[2J`x`");
    for format in ["html", "markdown", "table"] {
        let ran = sandbox.run(&format!("advise --root m --format {format}"));
        let shown = ran.exits(0).prints("script").stdout;
        assert!(!shown.contains('\x1b'));
        assert!(format == "table" || !shown.contains("<script"), "{shown}");
    }
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    let sandbox = machine("6.12.9", "");
    for (flags, says) in [
        ("m", "goes after --root"),
        ("--root m -w redis", "--measure"),
        ("--root m --allow-reboot", "--measure"),
        ("--root m --format csv", "--measure"),
        ("--root m --measure", "cannot be used with"),
        ("--root m --untrusted guest", "did you mean `guests`"),
        ("--measure --vary pti", "chooses what to vary"),
        ("--measure --level cmdline=nopti", "--vm"),
        ("--measure --fail-above 5%", "spectax report"),
    ] {
        sandbox.run(&format!("advise {flags}")).exits(2).says(says);
    }
    let results = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/formats/results-v1.jsonl"
    );
    (sandbox.run(&format!("advise --results {results}")).exits(2)).says("spectax report");
}

#[test]
fn a_machine_is_rebooted_into_a_candidate_only_with_consent() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    let advise = "advise --on ssh://model --untrusted guests --measure -w syscall --rounds 1";
    model.run(advise).exits(2).says("--allow-reboot");
    assert!(model.boots().is_empty());
    let ran = model.run(&format!("{advise} --allow-reboot --format json"));
    let found = ran.fits("advise");
    assert_eq!(found["settings"][0]["name"], "pti=off", "{found:#}");
    assert_eq!(found["settings"][0]["proven"], true, "{found:#}");
    assert!(model.in_default_entry());
    assert_eq!(model.disk(), before);
}

#[test]
fn a_guests_candidates_are_booted_proven_and_drawn() {
    let sandbox = Sandbox::new();
    let guest = format!("--vm --accel tcg --kernel '{}'", kernel());
    let run = "--measure --untrusted none -w syscall --rounds 3 -o r.jsonl --format json";
    let found = sandbox.run(&format!("advise {guest} {run}")).fits("advise");
    let setting = &found["settings"][0];
    assert_eq!(setting["add"], json!(["mitigations=off"]), "{found:#}");
    assert_eq!(setting["proven"], true, "{found:#}");
    assert!(
        setting["savings"][0]["saving"].as_f64().unwrap() > 0.6,
        "{found:#}"
    );
    assert!(warning(&found, "emulated").is_some());

    let again = |format| sandbox.run(&format!("advise --results r.jsonl --format {format}"));
    assert_eq!(again("json").fits("advise")["settings"], found["settings"]);
    again("table").prints("gives up  every optional protection");
    again("markdown").prints("| mitigations=off | syscall |");
    again("csv").prints("as it is");
    let page = again("html").prints("gives up every optional").stdout;
    assert_eq!(
        (
            page.matches("<svg").count(),
            page.matches("<circle").count()
        ),
        (1, 1)
    );
}
