//! System factors. Outside a guest they always switch a fake root.

use crate::fake_root::{FakeRoot, IBRS, ONLINE, PTI, RETP, SMT, THP};
use crate::support::{Ran, Sandbox, comparison, warning};

const RUN: &str = "run probe.toml --rounds 3 -o r.jsonl --format json --allow-system-changes";

const GOVERNOR: &str = r#"name = 'governor'
levels = ['performance', '$(touch injected); slow']
set = 'echo "$LEVEL" >root/governor'
get = 'echo a warning >&2; cat root/governor'"#;

/// Runs the probe, and checks that the machine is afterwards as it was.
#[track_caller]
fn run_and_restore(machine: &FakeRoot, arguments: &str, code: i32) -> Ran {
    let before = machine.state();
    let ran = machine.run(arguments).exits(code);
    assert_eq!(machine.state(), before, "{}", ran.stderr);
    ran
}

#[test]
fn a_level_that_is_a_path_stays_out_of_the_results() {
    let machine = FakeRoot::new();
    let factor = GOVERNOR.replace("$(touch injected); slow", "/home/ann/slow");
    assert_ne!(factor, GOVERNOR);
    machine.probe(&factor, "governor", "performance");
    run_and_restore(&machine, RUN, 0);
    let results = machine.sandbox.read("r.jsonl");
    assert!(results.contains("governor: slow") && !results.contains("ann"));
}

#[test]
fn rhels_pti_switch_is_warned_of_on_a_cpu_without_pcid() {
    let machine = FakeRoot::new();
    machine.put(
        "proc/cpuinfo",
        "processor : 0\nvendor_id : GenuineIntel\nflags : fpu\n",
    );
    machine.probe("name = 'rhel.pti'", PTI, "0");
    assert!(warning(&run_and_restore(&machine, RUN, 0).json(), "no-pcid").is_some());
}

#[test]
fn each_kind_of_switch_is_set_for_its_own_samples_and_then_restored() {
    for (factor, file, first, levels) in [
        ("name = 'rhel.pti'", PTI, "0", ["off", "on"]),
        ("name = 'thp'", THP, "[never]", ["never", "always"]),
        ("name = 'smt'", SMT, "on", ["on", "off"]),
        (
            GOVERNOR,
            "governor",
            "performance",
            ["performance", "$(touch injected); slow"],
        ),
    ] {
        let machine = FakeRoot::new();
        machine.probe(factor, file, first);
        let ran = run_and_restore(&machine, RUN, 0).says("Restored this machine");
        assert_eq!(warning(&ran.json(), "host-differs"), None);
        assert!(warning(&ran.json(), "simulated").is_some());
        machine.filed_rightly("r.jsonl", levels, 3);
        assert!(!machine.sandbox.path("injected").exists());
        assert!(!machine.sandbox.read("r.jsonl").contains("root/governor"));
    }
}

#[test]
fn without_consent_or_in_a_dry_run_nothing_is_written() {
    let machine = FakeRoot::new();
    machine.probe(GOVERNOR, "governor", "performance");
    let run = "run probe.toml --vary governor --vary rhel.pti --drop-caches";
    run_and_restore(&machine, &format!("{run} -- true"), 2).says("--allow-system-changes");
    let dry = format!("{run} --dry-run --allow-system-changes -- true");
    run_and_restore(&machine, &dry, 0)
        .prints("writing to /sys/kernel/debug/x86/pti_enabled")
        .prints(">root/governor")
        .prints("drop the kernel's caches before each run of true")
        .prints("/var/lib/spectax");
    assert_eq!(machine.get("writes"), "");
}

#[test]
fn a_side_effect_is_named_and_does_not_linger_into_the_next_variant() {
    let machine = FakeRoot::new();
    machine.probe("name = 'rhel.ibrs'", RETP, "1");
    let report = run_and_restore(&machine, RUN, 0).json();
    let moved = warning(&report, "side-effect").unwrap();
    assert!(moved.contains("rhel.retp from 1 to 0"), "{moved}");
    machine.filed_rightly("r.jsonl", ["off", "on"], 3);
}

#[test]
fn every_value_of_ibrs_and_ssbd_can_be_set() {
    for (levels, file) in [
        ("rhel.ibrs=0,1,always,user,4", "ibrs_enabled"),
        ("rhel.ssbd=off,on,2,seccomp", "ssbd_enabled"),
    ] {
        let machine = FakeRoot::new();
        let run = format!(
            "run --vary {levels} --rounds 1 --format json --allow-system-changes \
             --metric 'value:count:lower=(\\d)' -- cat root/sys/kernel/debug/x86/{file}"
        );
        let report = run_and_restore(&machine, &run, 0).json();
        let read: Vec<f64> = (report["summaries"].as_array().unwrap().iter())
            .filter(|row| row["metric"] == "value")
            .map(|row| row["value"].as_f64().unwrap())
            .collect();
        assert_eq!(read, [0.0, 1.0, 2.0, 3.0, 4.0][..levels.split(',').count()]);
    }
}

#[test]
fn a_write_that_is_refused_or_has_no_effect_stops_the_run() {
    for (quirk, factor, message, advice) in [
        ("deaf", "rhel.pti", "did not hold", "reads 1, not 0"),
        ("deaf", "thp", "did not hold", "reads madvise"),
        ("eibrs", "rhel.ibrs", "Invalid argument", "`enhanced`"),
        ("retbleed", "rhel.retp", "did not hold", "`force`"),
        ("", "rhel.ibpb", "Permission denied", "vary those"),
    ] {
        let machine = FakeRoot::new();
        machine.put("quirks", quirk);
        if quirk == "retbleed" {
            machine.put(IBRS, "1");
            machine.put(RETP, "0");
        }
        machine.probe(&format!("name = '{factor}'"), PTI, "0");
        let ran = run_and_restore(&machine, RUN, 3);
        ran.says(message).says(advice).says("Restored this machine");
    }
}

#[test]
fn retpolines_that_had_been_forced_are_forced_again() {
    let machine = FakeRoot::new();
    machine.put("quirks", "retbleed");
    machine.probe("name = 'rhel.retp'\nlevels = ['off', 'force']", RETP, "0");
    run_and_restore(&machine, RUN, 0);
    machine.filed_rightly("r.jsonl", ["off", "force"], 3);
}

#[test]
fn a_set_line_that_does_nothing_stops_the_run() {
    let machine = FakeRoot::new();
    let idle = "name = 'idle'\nlevels = ['a', 'b']\nset = 'true'\nget = 'echo a'";
    machine.probe(idle, PTI, "0");
    run_and_restore(&machine, RUN, 3).says("idle=b did not hold");
}

#[test]
fn a_switch_that_slips_during_a_measurement_loses_only_that_round() {
    let machine = FakeRoot::new();
    machine.probe("name = 'rhel.pti'", PTI, "0");
    let before = machine.state();
    let run = machine.start_and_hold(machine.command(&RUN.replace('3', "5")));
    machine.put(PTI, "1");
    machine.release();
    let ran = Ran::from(run.wait_with_output().unwrap());
    ran.exits(3).says("a switch moved").says("Restored");
    assert_eq!(machine.state(), before);
    machine.run("resume r.jsonl").exits(2);
    run_and_restore(&machine, "resume r.jsonl --allow-system-changes", 0);
    machine.filed_rightly("r.jsonl", ["off", "on"], 5);
}

#[test]
fn smt_leaves_offline_cpus_offline_and_reports_what_moved() {
    let machine = FakeRoot::new();
    machine.put(ONLINE, "0-2");
    machine.probe("name = 'smt'", SMT, "on");
    let report = run_and_restore(&machine, RUN, 0).json();
    let moved = warning(&report, "side-effect").unwrap();
    assert!(moved.contains("mds from"), "{moved}");
}

#[test]
fn a_switch_that_is_absent_or_stuck_is_refused_before_any_write() {
    let machine = FakeRoot::new();
    machine.put(SMT, "forceoff");
    std::fs::remove_file(machine.sandbox.path("root").join(PTI)).unwrap();
    for (factor, code, why) in [
        ("smt", 3, "reads forceoff"),
        ("smt=on,forceoff", 2, "until the next reboot"),
        ("rhel.pti", 3, "only RHEL and CentOS"),
    ] {
        let run = format!("run --vary {factor} --allow-system-changes -- true");
        machine.run(&run).exits(code).says(why);
    }
    assert_eq!(machine.get("writes"), "");
}

#[test]
fn a_study_takes_the_run_time_switch_where_there_is_one() {
    let run = "run --study redis --dry-run --allow-system-changes -- true";
    FakeRoot::new().run(run).exits(0).prints("rhel.pti=off");
}

#[test]
fn caches_are_dropped_between_prepare_and_each_run() {
    let machine = FakeRoot::new();
    let run = "run --vary placebo --rounds 2 --drop-caches --allow-system-changes \
               --prepare 'echo prepare >>root/writes' -- sh -c 'echo run >>root/writes'";
    machine.run(run).exits(0);
    let writes = machine.get("writes") + "\n";
    assert!(writes.matches("run").count() >= 4);
    assert_eq!(writes.replace("prepare\ndrop_caches=3\nrun\n", ""), "");
}

fn in_guest(arguments: &str) -> String {
    let kernel = crate::guest::kernel();
    format!("run --vm --accel tcg --kernel {kernel} --rounds 1 --format json {arguments}")
}

#[test]
fn a_guests_thp_and_caches_need_no_consent() {
    let run = in_guest(&format!(
        "--vary thp --drop-caches --metric 'at:count:lower=(\\d+):' -- grep -bo '\\[' /{THP}"
    ));
    let report = Sandbox::new().run(&run).exits(0).json();
    // The bracket's place in "always madvise [never]", and in "[always] madvise never".
    let row = comparison(&report, "grep", "at");
    assert_eq!(row["baseline"]["value"], 15.0);
    assert_eq!(row["other"]["value"], 0.0);
}

#[test]
fn a_real_kernels_thp_is_switched_and_restored() {
    let sandbox = Sandbox::new();
    // To the inner spectax the guest is a real machine. Nothing here runs outside it.
    let script = format!(
        "set -e; grep -q QEMU /sys/class/dmi/id/sys_vendor; echo madvise >/{THP}\n\
         cd \"$(mktemp -d)\"; export XDG_STATE_HOME=$PWD\n\
         {} run --vary thp --rounds 1 --allow-system-changes -- sh -c 'cat /{THP} >>seen'\n\
         grep -F '[never]' seen; grep -F '[always]' seen; grep -F '[madvise]' /{THP}\n\
         test ! -e /var/lib/spectax",
        env!("CARGO_BIN_EXE_spectax")
    );
    let script = sandbox.write("inside.sh", script);
    let run = in_guest(&format!("--setup 'sh {}' -- true", script.display()));
    sandbox.run(&run).exits(0);
}
