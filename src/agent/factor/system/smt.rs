use super::SystemFactor;
use crate::error::{Error, Result};

pub const FACTOR: SystemFactor = SystemFactor {
    name: "smt",
    about: "simultaneous multithreading; `off` is the protection",
    // The protection comes second, so that its cost shows as `worse`.
    default_levels: &["on", "off"],
    gives_up: None,
    moves_controls: true,
    file: "/sys/devices/system/cpu/smt/control",
    values: &[("on", "on"), ("off", "off")],
    advice: "it needs cores with several threads, SMT enabled in the firmware, and a boot without nosmt=force; a guest sees only its virtual cores",
};

pub fn refuse_irreversible(level: &str) -> Result<()> {
    if level == "forceoff" {
        return Err(Error::usage(
            "smt=forceoff lasts until the next reboot, so it could not be restored",
        )
        .hint("use `off`, which takes the same threads offline"));
    }
    Ok(())
}
