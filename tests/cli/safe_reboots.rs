//! What could strand or weaken a machine that reboots, against the model of one.

use std::process::{Command, Stdio};

use rustix::fs::{FlockOperation, fcntl_lock};

use crate::boot_model::{GRUB_MENU, Loader, Model};
use crate::support::Ran;
use crate::waiting::eventually;

const RUN: &str = "run probe.toml --on ssh://model --allow-reboot --rounds 1 -o r.jsonl";

#[test]
fn a_grub_that_does_not_forget_its_choice_gets_no_weakened_trial() {
    let model = Model::new(Loader::Grub);
    model.put("faults", "1 sticks");
    let before = model.disk();
    model.run(RUN).exits(3).says("did not clear its choice");
    assert!(!model.get("boots").contains("pti=off") && model.in_default_entry());
    assert_eq!(model.disk(), before);
}

/// The header is cryptsetup's own, with a token as systemd-cryptenroll writes it.
fn sealed(fields: &str) -> Model {
    let model = Model::new(Loader::SystemdBoot);
    model.put("etc/crypttab", "root UUID=1 none tpm2-device=auto");
    let token = format!(r#"{{"type": "systemd-tpm2", "keyslots": ["0"], {fields}}}"#);
    model.sandbox.write("token", token);
    let make = "mkdir -p ${0%/*}; truncate -s 20M $0; PATH=$PATH:/usr/sbin:/sbin
        cryptsetup luksFormat -q --disable-locks --pbkdf pbkdf2 --pbkdf-force-iterations 1000 $0 token
        cryptsetup token import --disable-locks --disable-external-tokens $0 <token";
    let mut shell = Command::new("sh");
    shell.args(["-ec", make, "root/dev/disk/by-uuid/1"]);
    Ran::from(shell.current_dir(model.sandbox.path("")).output().unwrap()).exits(0);
    model
}

#[test]
fn a_tpm_that_would_not_unlock_a_trial_is_refused() {
    for (fields, flags, refusal) in [
        (r#""tpm2-pcrs": [7, 8]"#, "", "PCR 8"),
        (r#""tpm2-pcrs": [12]"#, "", "PCR 12"),
        (r#""tpm2-pcrs": [7], "tpm2-pin": true"#, "", "a PIN"),
        (r#""tpm2-pcrs": [4, 7]"#, "--vary kernel=6.1,6.2", "PCR 4"),
    ] {
        let model = sealed(fields);
        model.run(&format!("{RUN} {flags}")).exits(3).says(refusal);
        assert!(model.boots().is_empty());
    }
    sealed(r#""tpm2-pcrs": [7]"#).run(RUN).exits(0);
}

#[test]
fn a_kernel_update_in_a_trial_finds_the_default_words() {
    let model = Model::new(Loader::SystemdBoot);
    let before = model.disk();
    let update = "--setup 'cat root/etc/kernel/cmdline >>seen' -- true";
    model.run(&format!("{RUN} {update}")).exits(0);
    assert_eq!(model.sandbox.read("seen"), "root=/dev/model ro\n".repeat(2));
    assert_eq!(model.disk(), before);
}

#[test]
fn restore_names_an_entry_that_has_copied_a_trial() {
    let model = Model::new(Loader::SystemdBoot);
    let entry = "efi/loader/entries/os-6.3.conf";
    let copy = format!("--setup 'echo options $(cat root/proc/cmdline) >root/{entry}' -- true");
    let ran = model.run(&format!("{RUN} {copy}")).exits(3);
    ran.says("LESS PROTECTED").says(entry);
    assert!(model.in_default_entry());
    let restore = || model.run("restore --on ssh://model --allow-reboot");
    restore().exits(3).says("spectax.trial=").says(entry);
    model.put(entry, "options root=/dev/model ro");
    restore().exits(0);
}

#[test]
fn no_reboot_cuts_a_package_manager_off() {
    let model = Model::new(Loader::SystemdBoot);
    let lock = model.sandbox.write("root/var/lib/dpkg/lock-frontend", "");
    std::os::unix::fs::symlink("/proc/locks", model.sandbox.path("root/proc/locks")).unwrap();
    let lock = std::fs::File::create(lock).unwrap();
    fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();
    let log = std::fs::File::create(model.sandbox.path("log")).unwrap();
    let mut run = model.command(RUN);
    let mut run = run.stdout(Stdio::null()).stderr(log).spawn().unwrap();
    eventually("it waits", || {
        (model
            .sandbox
            .read("log")
            .contains("A package manager is at work"))
        .then_some(())
    });
    assert!(model.boots().is_empty());
    drop(lock);
    assert!(run.wait().unwrap().success());
}

#[test]
fn suses_block_outside_btrfs_is_writable() {
    let model = Model::new(Loader::Grub);
    let menu = model.get("boot/grub/grub.cfg");
    model.put(
        "boot/grub/grub.cfg",
        &format!("load_env -f \"${{env_block}}\"\n{menu}"),
    );
    model.put("boot/grub/grubenv", "env_block=512+1");
    model.put("file-system", "btrfs");
    model.run(RUN).exits(0);
}

#[test]
fn a_stale_menu_on_the_efi_partition_is_left_alone() {
    let model = Model::new(Loader::Grub);
    model.set_variable("Other", "");
    let stale =
        format!("{GRUB_MENU}menuentry 'old' {{\n\tlinux /vmlinuz-4.9\n}}\nsource custom.cfg");
    model.put("boot/efi/EFI/old/grub.cfg", &stale);
    model.put("boot/efi/EFI/old/grubenv", "");
    let ran = model.run(&format!("{RUN} --dry-run")).exits(0);
    ran.prints("/boot/grub/custom.cfg");
}
