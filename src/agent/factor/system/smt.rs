use super::definition::{NO_SWITCH, SystemFactor};
use crate::host::{Fact, Traits};

pub const FACTOR: SystemFactor = SystemFactor {
    name: "smt",
    about: "simultaneous multithreading; `off` is the protection",
    // The protection comes second, so that its cost shows as `worse`.
    default_levels: &["on", "off"],
    traits: Traits::NONE.moves_controls().explains(&[Fact::CpuCount]),
    obstacle: Some(|host| match host.smt.as_deref() {
        Some("forceoff") => Some("it is off until the next boot"),
        Some("notsupported") => Some("the kernel sees one thread on each core"),
        Some("notimplemented") | None => Some(NO_SWITCH),
        Some(_) => None,
    }),
    file: "/sys/devices/system/cpu/smt/control",
    values: &[("on", "on"), ("off", "off")],
    insisting: None,
    irreversible: Some((
        "forceoff",
        "use `off`, which takes the same threads offline",
    )),
    advice: "it needs cores with several threads, SMT enabled in the firmware, and a boot without nosmt=force; a guest sees only its virtual cores",
};
