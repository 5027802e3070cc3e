//! Boot factors on a real machine, against a model of one. `real_reboots` boots the real loaders.

use rustix::process::{Pid, Signal, kill_process};

use crate::boot_model::{GRUB_MENU, Loader, Model, RESUME};
use crate::support::Ran;

const REMOTE: &str = "run probe.toml --on ssh://model --allow-reboot -o r.jsonl";
const LOCAL: &str = "run probe.toml --allow-reboot -o r.jsonl";
const TIMER: &str = "etc/systemd/system/sysinit.target.wants/spectax-dead-man.timer";

fn signal(child: &std::process::Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn each_loader_boots_one_shot_trials_and_ends_as_it_began() {
    for loader in [Loader::Grub, Loader::Bls, Loader::SystemdBoot] {
        let model = Model::new(loader);
        if loader == Loader::Grub {
            (model.sandbox).write("root/boot/grub/custom.cfg", b"# caf\xe9, no newline");
        }
        let before = model.disk();
        let ran = model.run(&format!("{REMOTE} --rounds 1")).exits(0);
        let rehearsals = usize::from(loader != Loader::SystemdBoot);
        let ran = ran
            .says(&format!("{} times", 3 + rehearsals))
            .says("hard hang needs a power cycle");
        let ran = ran.says("the mitigations that it had before");
        assert_eq!(
            ran.stderr.contains("never been booted"),
            loader == Loader::Bls
        );
        model.filed_rightly("r.jsonl", ["off", "on"], 1);
        let boots = model.boots();
        assert_eq!(boots.len(), 3 + rehearsals);
        assert!(!boots[..rehearsals].iter().any(|it| it.contains("pti=")));
        for trial in &boots[..2 + rehearsals] {
            assert_eq!(trial.matches("spectax.trial=").count(), 1, "{trial}");
            assert!(trial.starts_with("/vmlinuz-6.2 root=/dev/model ro panic="));
        }
        assert!(model.in_default_entry());
        assert_eq!(model.disk(), before);
    }
}

#[test]
fn installed_kernels_are_levels_and_combine_with_mitigations() {
    let model = Model::new(Loader::Grub);
    let run = format!("{REMOTE} --rounds 1 --vary mitigations --vary kernel");
    model
        .run(&format!("{run}=6.1,5.4"))
        .exits(2)
        .says("installed: 6.2, 6.1");
    for (levels, refusal) in [
        (
            "/old/vmlinuz-6.1,/new/vmlinuz-6.1",
            "only installed kernels",
        ),
        ("6.1,/boot/vmlinuz-6.1", "are one kernel"),
    ] {
        model.run(&format!("{run}={levels}")).exits(2).says(refusal);
    }
    assert!(model.boots().is_empty());

    model.run(&format!("{run}=6.1,6.2")).exits(0);
    let kind = |line: &String| (line[9..12].to_owned(), line.contains("mitigations=off"));
    let mut trials = Vec::from_iter(model.boots()[1..5].iter().map(kind));
    trials.sort();
    let expected = [("6.1", false), ("6.1", true), ("6.2", false), ("6.2", true)];
    assert_eq!(trials, expected.map(|(name, off)| (name.to_owned(), off)));
}

#[test]
fn run_time_switches_change_inside_each_boot() {
    let model = Model::new(Loader::Grub);
    let both = "--rounds 1 --vary pti --vary thp=never,always --allow-system-changes";
    let before = model.disk();
    model.run(&format!("{REMOTE} {both}")).exits(0);
    model.filed_rightly("r.jsonl", ["off", "on"], 2);
    assert_eq!((model.boots().len(), model.disk()), (4, before));
}

#[test]
fn without_consent_or_in_a_dry_run_nothing_changes() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    model.run("run probe.toml").exits(2).says("--allow-reboot");
    let ran = model.run("run probe.toml --dry-run --allow-reboot --rounds 3");
    ran.exits(0)
        .prints("/boot/grub/custom.cfg")
        .prints("spectax-dead-man.timer")
        .prints("spectax-resume.service")
        .prints("reboot this machine 8 times")
        .prints("pti=off: kernel 6.2 with root=/dev/model ro panic=");
    assert_eq!((model.boots().len(), model.disk()), (0, before));
}

#[test]
fn an_entry_that_would_stick_or_be_ignored_is_refused_beforehand() {
    let no_custom = format!("{GRUB_MENU}menuentry 'a' {{\n}}");
    #[rustfmt::skip]
    let cases = [
        (Loader::Grub, "abstraction", "lvm", "on lvm, so a one-shot entry would stick"),
        (Loader::Bls, "file-system", "btrfs", "on btrfs"),
        (Loader::Grub, "boot/grub/grub.cfg", "menuentry 'a' {\n}", "would be ignored"),
        (Loader::Grub, "boot/grub/grub.cfg", &no_custom, "does not read custom.cfg"),
        (Loader::Grub, "boot/grub/grubenv", "next_entry=memtest", "`memtest` is chosen"),
        (Loader::Bls, "boot/grub2/grubenv", "saved_entry=0", "not saved by name"),
        (Loader::SystemdBoot, "etc/crypttab", "root UUID=1 none luks", "passphrase"),
        (Loader::SystemdBoot, "proc/mounts", "x /sys/firmware/efi/efivars efivarfs ro", "read-only"),
        (Loader::SystemdBoot, "StubInfo", "systemd-stub", "unified kernel image"),
        (Loader::SystemdBoot, "menu", "title: spectax trial boot (default)", "would stick"),
    ];
    for (loader, file, text, message) in cases {
        let model = Model::new(loader);
        match file {
            "StubInfo" => model.set_variable(file, text),
            _ => model.put(file, text),
        }
        let before = model.disk();
        model.run(LOCAL).exits(3).says(message);
        assert_eq!((model.boots().len(), model.disk()), (0, before), "{text}");
    }
}

#[test]
fn a_boot_that_is_not_the_trial_is_tried_again_and_never_measured() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "2 panics\n4 repeats");
    let ran = model.run(&format!("{REMOTE} --rounds 1")).exits(0);
    ran.says("came back on another entry")
        .says("an earlier trial's entry");
    model.filed_rightly("r.jsonl", ["off", "on"], 1);
    assert_eq!(model.boots().len(), 6);
}

#[test]
fn a_trial_that_keeps_failing_stops_the_run_and_loses_no_round() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "5 panics\n6 panics");
    let before = model.disk();
    let ran = model.run(&format!("{REMOTE} --rounds 2")).exits(3);
    ran.says("2 times running")
        .says("Back in the default entry");
    assert_eq!((model.boots().len(), model.disk()), (6, before));

    model.run("resume r.jsonl").exits(2).says("--allow-reboot");
    model.run("resume r.jsonl --allow-reboot").exits(0);
    model.filed_rightly("r.jsonl", ["off", "on"], 2);
    assert_eq!(model.boots().len(), 9);
}

#[test]
fn a_parameter_that_has_no_effect_ends_the_run_in_the_default_entry() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "2 ignores\n3 ignores");
    let ran = model.run(&format!("{REMOTE} --rounds 1")).exits(3);
    ran.says("pti=off did not hold");
    assert!(model.in_default_entry());
}

#[test]
fn a_machine_that_never_returns_is_reported_and_the_run_goes_on_after_a_power_cycle() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "3 hangs");
    let before = model.disk();
    let ran = model.run(&format!("{REMOTE} --rounds 1 --boot-timeout 1s"));
    ran.exits(3).says("UNKNOWN").says("power cycle");

    model.power_cycle();
    assert!(model.in_default_entry());
    let other = "run probe.toml --on ssh://model --allow-reboot -o other.jsonl";
    model.run(other).exits(3).says("another spectax run");
    model.run("resume r.jsonl --allow-reboot").exits(0);
    model.filed_rightly("r.jsonl", ["off", "on"], 1);
    assert_eq!(model.disk(), before);
}

#[test]
fn a_machine_that_does_not_go_down_is_left_with_no_entry_armed() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "1 refuses");
    let before = model.disk();
    let ran = model.run(&format!("{REMOTE} --rounds 1 --boot-timeout 1s"));
    ran.exits(3).says("still in the same boot");
    assert_eq!((model.boots().len(), model.disk()), (0, before));
}

#[test]
fn ctrl_c_in_a_trial_returns_to_the_default_entry() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    let run = model.start_and_hold(model.command(&format!("{REMOTE} --rounds 5")));
    assert!(model.has(TIMER) && model.has("run/spectax.present"));
    assert!(!model.has("boot/grub/custom.cfg"));
    signal(&run, Signal::INT);
    let ran = Ran::from(run.wait_with_output().unwrap()).exits(130);
    ran.says("Back in the default entry");
    assert!(model.in_default_entry());
    assert_eq!(model.disk(), before);
}

#[test]
fn restore_ends_the_trial_of_a_killed_run() {
    let model = Model::new(Loader::SystemdBoot);
    let before = model.disk();
    let mut run = model.start_and_hold(model.command(&format!("{REMOTE} --rounds 5")));
    signal(&run, Signal::KILL);
    run.wait().unwrap();
    let restore = "restore --on ssh://model";
    model.run(restore).exits(2).says("reboot into the default");
    assert!(!model.in_default_entry());
    model.run(&format!("{restore} --allow-reboot")).exits(0);
    assert!(model.in_default_entry());
    assert_eq!(model.disk(), before);
}

#[test]
fn a_local_run_goes_on_by_itself_and_removes_its_traces() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "3 panics");
    let before = model.disk();
    let ran = model
        .run(&format!("{LOCAL} --rounds 2 --format markdown"))
        .exits(130);
    ran.says("systemctl stop spectax-resume")
        .says("r.jsonl.log");
    assert_eq!(model.boot_until_done(), Some(0));
    model.filed_rightly("r.jsonl", ["off", "on"], 2);
    let log = model.sandbox.read("r.jsonl.log");
    assert!(
        log.contains("Back in the default entry") && log.contains("| pti=off |"),
        "{log}"
    );
    assert_eq!((model.boots().len(), model.disk()), (7, before));
}

#[test]
fn a_local_run_stops_when_its_service_is_stopped() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    model.run(&format!("{LOCAL} --rounds 5")).exits(130);
    while !model.get("proc/cmdline").contains("pti=off") {
        model.resumer().unwrap().status().unwrap();
    }
    let mut service = model.start_and_hold(model.resumer().unwrap());
    let busy = model.run("restore --allow-reboot").exits(3);
    busy.says("systemctl stop spectax-resume");
    signal(&service, Signal::TERM);
    service.wait().unwrap();
    assert!(model.in_default_entry());

    let boots = model.boots().len();
    assert_eq!(model.boot_until_done(), Some(130));
    assert_eq!((model.boots().len(), model.disk()), (boots, before));
}

#[test]
fn a_local_run_whose_program_is_gone_after_a_boot_returns_and_cleans_up() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    std::os::unix::fs::symlink("/bin/true", model.sandbox.path("fleeting")).unwrap();
    model
        .run("run --vary pti --allow-reboot --rounds 2 -o r.jsonl -- ./fleeting")
        .exits(130);
    std::fs::remove_file(model.sandbox.path("fleeting")).unwrap();
    assert_eq!(model.boot_until_done(), Some(3));
    assert!(
        model
            .sandbox
            .read("r.jsonl.log")
            .contains("cannot find the program")
    );
    assert!(model.in_default_entry() && !model.has(RESUME));
    assert_eq!(model.disk(), before);
}

#[test]
fn a_local_run_whose_input_is_gone_after_a_boot_returns_and_cleans_up() {
    let model = Model::new(Loader::Grub);
    let before = model.disk();
    let config = model.sandbox.write("own.conf", "@PORT@");
    let run = "run --vary pti --allow-reboot --rounds 1 -o r.jsonl -w nginx:config=own.conf";
    model.run(run).exits(130);
    std::fs::remove_file(config).unwrap();
    assert_eq!(model.boot_until_done(), Some(2));
    assert!(model.in_default_entry() && !model.has(RESUME));
    assert_eq!(model.disk(), before);
}

#[test]
fn a_local_run_cannot_reboot_for_ever() {
    let model = Model::new(Loader::Grub);
    model.run(&format!("{LOCAL} --rounds 1")).exits(130);
    // Each trial is reached, and the power fails before it is measured.
    model.sandbox.write("probe.sh", "kill -KILL $(cat pid)");
    while let Some(mut resumer) = model.resumer() {
        assert!(model.boots().len() < 20);
        let mut service = resumer.spawn().unwrap();
        model.sandbox.write("pid", service.id().to_string());
        service.wait().unwrap();
    }
    let log = model.sandbox.read("r.jsonl.log");
    assert!(log.contains("all of its 5 trial boots"), "{log}");
    assert!(model.in_default_entry() && !model.has(RESUME));
}

#[test]
fn with_no_loader_the_user_reboots_and_resume_checks() {
    let model = Model::new(Loader::Grub);
    std::fs::remove_dir_all(model.sandbox.path("root/boot/grub/")).unwrap();
    model.put("boot/grub/grubenv", "");
    let before = model.disk();
    let boot_with = |words: &str| {
        model.put(
            "default",
            &format!("/vmlinuz-6.2 {words}root=/dev/model ro"),
        );
        model.power_cycle();
    };
    let resume = || model.run("resume r.jsonl --allow-reboot");
    let mut ran = model
        .run(&format!("{LOCAL} --rounds 1"))
        .says("cannot reboot");
    resume().exits(3).says("needs a new boot");
    while ran.code == Some(3) {
        assert!(model.boots().len() < 8, "{}", ran.stderr);
        let add = ran.stderr.contains("add `pti=off`");
        if add {
            boot_with("");
            resume()
                .exits(3)
                .says("this boot is not the one for pti=off");
        }
        boot_with(if add { "pti=off " } else { "" });
        ran = resume();
    }
    ran.exits(0).says("parameters are gone");
    model.filed_rightly("r.jsonl", ["off", "on"], 1);
    assert_eq!(model.disk(), before);
}
