//! The timer that ends a trial boot when the controller stays away. It needs neither spectax nor
//! the network: at each tick it takes away a file that only an attending agent puts back.

use std::time::Duration;

use super::files::SystemdUnit;
use super::one_shot::MARK;
use super::updates::{AT_WORK, LONGEST_UPDATE};
use crate::agent::machine::Root;
use crate::error::{Context, Result};

const PRESENT: &str = "/run/spectax.present";

pub const TIMER: SystemdUnit = SystemdUnit {
    name: "spectax-dead-man.timer",
    // Started this early, it also ends a boot that stalls or drops to an emergency shell.
    wanted_by: Some("sysinit.target"),
};

const SERVICE: SystemdUnit = SystemdUnit {
    name: "spectax-dead-man.service",
    wanted_by: None,
};

/// What each tick does, from the root folder. The timer disables itself before it reboots, so that
/// it cannot do so for ever if the trial's words have got into the default entry.
fn tick() -> String {
    let attended = format!("rm .{PRESENT} && exit");
    let (waits, link) = (
        LONGEST_UPDATE.as_secs() / 5,
        TIMER.link().unwrap_or_default(),
    );
    format!(
        "{attended}; for wait in $(seq {waits}); do {AT_WORK} || break; sleep 5; done; {attended}; \
         rm -f .{link}; systemctl start --no-block --job-mode=replace-irreversibly reboot.target"
    )
}

pub fn install(root: &Root, boot_timeout: Duration) -> Result<()> {
    let seconds = boot_timeout.as_secs().max(1);
    let head = format!(
        "[Unit]
Description=Return from a spectax trial boot if its controller stays away
ConditionKernelCommandLine={MARK}
DefaultDependencies=no
IgnoreOnIsolate=yes
"
    );
    let service = format!(
        "{head}
[Service]
Type=oneshot
ExecStart=/bin/sh -c '{}'
",
        tick().replace('$', "$$").replace('%', "%%")
    );
    let timer = format!(
        "{head}
[Timer]
OnActiveSec={seconds}
OnUnitActiveSec={seconds}
AccuracySec=1
"
    );
    SERVICE.install(root, &service)?;
    TIMER.install(root, &timer)
}

/// A timer that runs goes on running: systemd is not told, and keeps what it has loaded.
pub fn remove(root: &Root) -> Result<()> {
    TIMER.remove(root)?;
    SERVICE.remove(root)
}

/// Holds the timer off for as long as this agent lives, which is as long as its controller does.
pub fn attend(root: &Root, boot_timeout: Duration) -> Result<()> {
    let file = root.path(PRESENT);
    std::fs::write(&file, "").cannot(format_args!("write {PRESENT}"))?;
    let renew = move || {
        loop {
            std::thread::sleep(boot_timeout / 4);
            // If this fails, the timer does what it is for.
            let _ = std::fs::write(&file, "");
        }
    };
    let thread = std::thread::Builder::new().spawn(renew);
    thread.map(drop).cannot("start a thread")
}
