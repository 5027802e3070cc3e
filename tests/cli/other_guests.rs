//! Guests of other kinds: on another CPU model, over virtiofs, under KVM and on arm64.

use serde_json::Value;

use crate::guest::{in_guest, kernel, made_by};
use crate::support::{Ran, Sandbox, comparison, warning};

const ONE_ROUND: &str = "-w syscall --rounds 1 --format json";

#[track_caller]
fn slows_a_call(report: &Value, by: f64) {
    let row = comparison(report, "syscall", "time");
    assert!(row["change"].as_f64().unwrap() > by, "{row:#}");
}

#[test]
fn a_study_on_an_unaffected_cpu_offers_force_and_what_does_cost() {
    let ran = Sandbox::new().run(&in_guest("--vm-model EPYC-Rome --study redis"));
    let ran = ran.exits(3).says("`--vary pti=off,force`");
    ran.says("spectre_v2").says("`--vary mitigations`");
}

#[test]
fn a_model_is_only_a_name() {
    let plan = |model: &str| {
        Sandbox::new().run(&in_guest(&format!(
            "--dry-run --vary pti -w syscall {model}"
        )))
    };
    plan("--vm-model Skylake-Server")
        .exits(0)
        .prints("Skylake-Server");
    plan("--vm-model 'max -drive file=x'").exits(2);
}

#[test]
fn a_cloud_kernel_proves_pti_over_virtiofs_and_cannot_write_to_the_host() {
    let (sandbox, image) = (
        Sandbox::new(),
        made_by("test-kernel", "bookworm cloud-amd64"),
    );
    let guest =
        format!("run --vm --accel tcg --kernel '{image}' --vm-cpus 2 --vary pti {ONE_ROUND}");
    let write = r#"set -e; cat large >/dev/null; host=$(mktemp -d)
        mount -t virtiofs spectax-root $host || mount -rt virtiofs spectax-root $host
        mount -o remount,rw $host; test -e $host$PWD/large
        ! touch $host$PWD/written 2>/dev/null"#;
    sandbox.write("write.sh", write);
    sandbox.write("large", vec![1; 64 << 20]);
    let report = sandbox
        .run(&format!("{guest} --warmup 0 -- sh write.sh"))
        .exits(0)
        .json();
    slows_a_call(&report, 2.0);
    assert!(
        warning(&report, "shared-files")
            .unwrap()
            .contains("virtiofs")
    );
    assert_eq!(report["hosts"][0]["cpu"]["count"], 2);
    assert!(!sandbox.path("written").exists());
}

/// An emulated AMD has SVM, so KVM works inside it.
#[test]
#[ignore = "slow tier"]
fn kvm_proves_pti_and_is_still_emulated_inside_an_emulator() {
    let (sandbox, spectax) = (Sandbox::new(), env!("CARGO_BIN_EXE_spectax"));
    let (tree, _) = kernel().rsplit_once("/boot/").unwrap();
    let inner = format!(
        "'{spectax}' run --vm --accel kvm --kernel '{}' --vm-memory 400M --boot-timeout 5m",
        kernel()
    );
    let script = format!(
        "set -e; /sbin/modprobe -d '{tree}' kvm_amd; {inner} --vary pti=off,force {ONE_ROUND} >report; \
         echo \"REPORT $(tr -d '\\n' <report)\""
    );
    sandbox.write("nested.sh", script);
    let outer =
        "--vm-model EPYC-Rome --vm-memory 3G --rounds 1 --warmup 0 --timeout 20m --show-output";
    let ran = sandbox
        .run(&in_guest(&format!("{outer} -- sh nested.sh")))
        .exits(0);
    let (_, report) = ran.stderr.split_once("REPORT ").unwrap();
    let report = serde_json::from_str(report.lines().next().unwrap()).unwrap();
    slows_a_call(&report, 1.0);
    assert!(
        warning(&report, "emulated")
            .unwrap()
            .contains("KVM ran on an emulated machine")
    );
}

fn on_arm64(arguments: &str) -> Value {
    let (sandbox, image) = (Sandbox::new(), made_by("test-kernel", "bookworm arm64"));
    let mut run = sandbox.command(&format!("run --vm --kernel '{image}' {arguments}"));
    run.env("SPECTAX_AGENT", made_by("build-static", "aarch64"));
    Ran::from(run.output().unwrap()).exits(0).json()
}

#[test]
#[ignore = "slow tier"]
fn kpti_is_proven_on_arm64() {
    let report = on_arm64(&format!("--vary kpti=off,force {ONE_ROUND}"));
    slows_a_call(&report, 0.5);
    let hosts = report["hosts"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(hosts.map(|it| it["pti_active"] == true)),
        [false, true]
    );
}

#[test]
#[ignore = "slow tier"]
fn process_factors_and_the_loops_work_on_arm64() {
    let loops = "-w quick -w indirect-call -w divide -w float -w working-set";
    let factors = "--vary ssbd --vary entry-cost=0ns,20us";
    let report = on_arm64(&format!("{factors} {loops} --rounds 1 --format json"));
    assert!(report["comparisons"].as_array().unwrap().len() > 50);
}

#[test]
#[ignore = "slow tier"]
fn a_breakdown_runs_to_its_end_on_each_kernel_and_vendor() {
    for suite in ["bullseye", "bookworm", "trixie", "sid"] {
        for model in ["Skylake-Client", "EPYC-Rome"] {
            let image = made_by("test-kernel", suite);
            let guest = format!("--vm --accel tcg --kernel '{image}' --vm-model {model}");
            let ran = Sandbox::new().run(&format!("run {guest} --breakdown {ONE_ROUND}"));
            let report = ran.exits(0).json();
            let items = report["bills"][0]["items"].as_array().unwrap().iter();
            let names = Vec::from_iter(items.map(|item| item["factor"].as_str().unwrap()));
            println!("{suite} on {model}: {names:?}");
            assert!(names.contains(&"spectre_v2"));
            assert_eq!(names.contains(&"pti"), model == "Skylake-Client");
            let rows = report["comparisons"].as_array().unwrap();
            assert!(
                rows.iter().all(|row| row["reason"] != "no-effect"),
                "{report:#}"
            );
        }
    }
}
