use super::definition::{NO_SWITCH, SystemFactor};
use crate::host::Traits;

pub const FACTOR: SystemFactor = SystemFactor {
    name: "thp",
    about: "transparent huge pages, which spare the TLB that PTI flushes",
    default_levels: &["never", "always"],
    traits: Traits::NONE,
    obstacle: Some(|host| host.thp.is_none().then_some(NO_SWITCH)),
    file: "/sys/kernel/mm/transparent_hugepage/enabled",
    values: &[("off", "never"), ("madvise", "madvise"), ("on", "always")],
    insisting: None,
    irreversible: None,
    advice: "it needs a kernel built with CONFIG_TRANSPARENT_HUGEPAGE and a writable /sys, which most containers lack",
};
