use super::SystemFactor;

pub const FACTOR: SystemFactor = SystemFactor {
    name: "thp",
    about: "transparent huge pages, which spare the TLB that PTI flushes",
    default_levels: &["never", "always"],
    gives_up: None,
    moves_controls: false,
    file: "/sys/kernel/mm/transparent_hugepage/enabled",
    values: &[("off", "never"), ("madvise", "madvise"), ("on", "always")],
    advice: "it needs a kernel built with CONFIG_TRANSPARENT_HUGEPAGE and a writable /sys, which most containers lack",
};
