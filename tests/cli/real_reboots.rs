//! Real boot loaders, systemd and ssh, on an emulated machine. Run these with a release build.

use serde_json::Value;

use crate::support::{Ran, comparison};
use crate::test_machine::TestMachine;

const ONE_ROUND: &str = "-w syscall --rounds 1 --format json -o r.jsonl";

/// Under emulation, PTI makes a null call many times slower.
#[track_caller]
fn shows_pti(report: &Value) {
    let row = comparison(report, "syscall", "time");
    assert_eq!(row["other"]["levels"]["pti"], "on");
    assert!(row["change"].as_f64().unwrap() > 2.0, "{row:#}");
}

#[test]
#[ignore = "slow tier"]
fn grub_boots_pti_off_and_on_through_ssh() {
    let machine = TestMachine::start("bios");
    let ran = machine.run(&format!("--vary pti {ONE_ROUND}")).exits(0);
    shows_pti(&ran.says("entries of GRUB").json());
    machine.is_as_before();
}

#[test]
#[ignore = "slow tier"]
fn a_local_run_goes_on_by_itself() {
    let machine = TestMachine::start("bios");
    machine.install();
    let start = format!("./spectax run --allow-reboot --vary pti {ONE_ROUND}");
    machine.shell(&start).says("Rebooting this machine");
    machine.wait_for("test ! -e /var/lib/spectax && ! systemctl is-active spectax-resume");
    let log = machine.shell("cat r.jsonl.log");
    eprint!("{}", log.prints("Back in the default entry").stdout);
    shows_pti(
        &machine
            .shell("./spectax report r.jsonl --format json")
            .json(),
    );
    machine.is_as_before();
}

#[test]
#[ignore = "slow tier"]
fn systemd_boot_boots_another_kernel_without_pti() {
    let machine = TestMachine::start("uefi");
    let installed = machine.shell("ls -v /lib/modules").stdout;
    let [old, new] = Vec::from_iter(installed.lines()).try_into().unwrap();
    let variants = format!(
        "version = 1\nvariants = [{{ kernel = '{old}', pti = 'off' }}, {{ kernel = '{new}', pti = 'on' }}]\n\
         [[factor]]\nname = 'kernel'\nlevels = ['{old}', '{new}']\n[[factor]]\nname = 'pti'\n"
    );
    machine.sandbox.write("two.toml", variants);
    let ran = machine.run(&format!("two.toml {ONE_ROUND}")).exits(0);
    shows_pti(&ran.says("entries of systemd-boot").json());
    let results = machine.sandbox.read("r.jsonl");
    assert!(
        results.contains(&format!("Linux {old}, no PTI")),
        "{results}"
    );
    machine.is_as_before();
}

#[test]
#[ignore = "slow tier"]
fn grub_on_uefi_boots_trials_beside_a_stale_menu() {
    let mut machine = TestMachine::start("uefi");
    machine.reboot_after(
        "cp /efi/EFI/grub/grubx64.efi /efi/EFI/BOOT/BOOTX64.EFI && mkdir /efi/EFI/old && \
         cp /boot/grub/grubenv /efi/EFI/old && sed s/6.1.0/4.9.0/g /boot/grub/grub.cfg >/efi/EFI/old/grub.cfg",
    );
    let ran = machine.run(&format!("--vary pti {ONE_ROUND}")).exits(0);
    shows_pti(&ran.says("entries of GRUB").json());
    machine.is_as_before();
}

#[test]
#[ignore = "slow tier"]
fn a_kernel_that_is_installed_in_a_trial_gets_the_default_words() {
    let machine = TestMachine::start("uefi");
    let words = "sed 's/^initrd=[^ ]* //' /proc/cmdline";
    let before = machine.shell(words).stdout;
    let install = "grep -q pti=off /proc/cmdline || exit 0; mkdir -p /efi/$(cat /etc/machine-id); \
                   kernel-install add $(uname -r) /boot/vmlinuz-$(uname -r) /boot/initrd.img-$(uname -r)";
    let run = format!("--vary pti --rounds 1 --setup '{install}' -- true");
    machine.run(&run).says("Back in the default entry");
    let entry = machine.shell("cat /efi/loader/entries/$(cat /etc/machine-id)-*");
    let entry = entry.exits(0).prints(before.trim()).stdout;
    assert!(
        !entry.contains("pti=") && !entry.contains("spectax"),
        "{entry}"
    );
    let now = machine.shell(&format!("test ! -e /etc/kernel/cmdline && {words}"));
    assert!(!now.prints(before.trim()).stdout.contains("spectax"));
}

/// Both levels are broken, so that no boot is spent on a sound one.
fn broken_trials(machine: &TestMachine, words: &str, more: &str) -> Ran {
    let levels = format!("--level 'cmdline={words}' --level 'cmdline={words} nopti'");
    let ran = machine.run(&format!("{levels} {ONE_ROUND} {more}"));
    let ran = ran.exits(3).says("came back on another entry");
    machine.is_as_before();
    ran.says("Back in the default entry")
}

#[test]
#[ignore = "slow tier"]
fn a_trial_that_panics_returns_by_itself() {
    let machine = TestMachine::start("bios");
    // Without its disk's driver the kernel finds no root.
    broken_trials(&machine, "initcall_blacklist=nvme_init", "");
    assert_eq!(machine.console().matches("Kernel panic").count(), 2);
}

#[test]
#[ignore = "slow tier"]
fn the_dead_man_timer_ends_a_trial_that_the_controller_never_reaches() {
    let machine = TestMachine::start("bios");
    // It boots, but has no network.
    broken_trials(
        &machine,
        "module_blacklist=virtio_net",
        "--boot-timeout 45s",
    );
    assert!(!machine.console().contains("Kernel panic"));
}

#[test]
#[ignore = "slow tier"]
fn the_dead_man_timer_spares_a_trial_until_its_controller_is_killed() {
    let machine = TestMachine::start("bios");
    let arguments =
        "--vary pti --boot-timeout 60s --setup 'sleep 130; touch /run/spared; sleep 600' -- true";
    let mut run = machine.command("run", arguments).spawn().unwrap();
    machine.wait_for("test -e /run/spared && grep spectax.trial /proc/cmdline");
    run.kill().unwrap();
    run.wait().unwrap();
    machine.wait_for("! grep spectax.trial /proc/cmdline");
    Ran::from(machine.command("restore", "").output().unwrap()).exits(0);
    machine.is_as_before();
}

#[test]
#[ignore = "slow tier"]
fn one_round_of_host_by_guest() {
    let machine = TestMachine::start("amd");
    let kernel = machine.shell("ls /opt/guest/boot/vmlinuz-*").stdout;
    let with_kvm =
        "sed -i 's/modprobe -a/& kvm_amd/' /etc/systemd/system/devices.service && modprobe kvm_amd";
    machine.shell(with_kvm).exits(0);
    let guest = format!(
        "--vm --accel kvm --vm-memory 400M --boot-timeout 5m --kernel {}",
        kernel.trim()
    );
    let factors = "--vary host.pti=off,force --vary place --vary pti=off,force";
    let report = machine
        .run(&format!("{factors} {guest} {ONE_ROUND}"))
        .exits(0)
        .json();
    let rows = report["summaries"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["workload"] == "syscall");
    let (on_host, in_guest): (Vec<_>, Vec<_>) =
        rows.partition(|row| row["levels"]["place"] == "host");
    let [off, on] = on_host.try_into().unwrap();
    assert!(on["value"].as_f64().unwrap() > 3.0 * off["value"].as_f64().unwrap());
    assert_eq!(in_guest.len(), 4);
    let results = machine.sandbox.read("r.jsonl");
    let both = |line: &str| {
        let states = line.split_once("; guest: ");
        states.is_some_and(|(host, guest)| host.contains(", PTI,") && guest.contains(", no PTI,"))
    };
    assert!(results.lines().any(both), "{results}");
    machine.is_as_before();
}
