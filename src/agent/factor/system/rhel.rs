//! The switches that RHEL and CentOS 6 and 7 keep in debugfs. A write to one may move the others.

use super::definition::SystemFactor;
use crate::host::Traits;

pub const PTI: SystemFactor = SystemFactor {
    name: "rhel.pti",
    about: "page-table isolation, by RHEL 7's debugfs switch",
    default_levels: &["off", "on"],
    traits: Traits::protection("any process can read kernel memory on a CPU with Meltdown")
        .paid_at_entry(),
    obstacle: None,
    insisting: None,
    irreversible: None,
    file: "/sys/kernel/debug/x86/pti_enabled",
    values: &[("off", "0"), ("on", "1")],
    advice: "only RHEL and CentOS 6 and 7 have this switch, with debugfs mounted, and not under Xen PV; elsewhere vary `pti`, with --vm or --allow-reboot",
};

pub const IBRS: SystemFactor = SystemFactor {
    name: "rhel.ibrs",
    about: "restricted indirect-branch speculation, by RHEL 7's debugfs switch",
    traits: Traits::protection(
        "without retpolines, a process can steer the kernel's speculation (Spectre v2)",
    ),
    file: "/sys/kernel/debug/x86/ibrs_enabled",
    values: &[
        ("off", "0"),
        ("on", "1"),
        ("always", "2"),
        ("user", "3"),
        ("enhanced", "4"),
    ],
    advice: "it needs RHEL or CentOS 6 or 7, debugfs and updated microcode; a CPU with enhanced IBRS takes only `off` and `enhanced`; `on`, `always` and `enhanced` exclude rhel.retp=on",
    ..PTI
};

pub const RETP: SystemFactor = SystemFactor {
    name: "rhel.retp",
    about: "retpolines, by RHEL 7's debugfs switch",
    traits: Traits::protection(
        "without IBRS, a process can steer the kernel's speculation (Spectre v2)",
    ),
    file: "/sys/kernel/debug/x86/retp_enabled",
    values: &[("off", "0"), ("on", "1"), ("force", "2")],
    insisting: Some(("1", "2")),
    advice: "only late RHEL and CentOS 7 kernels can switch it; on an Intel CPU with Retbleed they keep IBRS unless the level is `force`",
    ..PTI
};

pub const IBPB: SystemFactor = SystemFactor {
    name: "rhel.ibpb",
    about: "the branch-predictor barrier between processes, by RHEL 7's debugfs switch",
    traits: Traits::protection("one process or guest can steer another's speculation (Spectre v2)"),
    file: "/sys/kernel/debug/x86/ibpb_enabled",
    values: &[("off", "0"), ("on", "1"), ("instead-of-ibrs", "2")],
    advice: "only the RHEL and CentOS kernels of January 2018 can switch it; later it follows rhel.ibrs and rhel.retp, so vary those",
    ..PTI
};

pub const SSBD: SystemFactor = SystemFactor {
    name: "rhel.ssbd",
    about: "store-bypass protection for every process, by RHEL 7's debugfs switch",
    traits: Traits::protection(
        "sandboxed code can read stale data of its own process (Spectre v4)",
    ),
    file: "/sys/kernel/debug/x86/ssbd_enabled",
    values: &[("off", "0"), ("on", "1"), ("prctl", "2"), ("seccomp", "3")],
    advice: "it needs a late RHEL or CentOS 7 kernel, debugfs and updated microcode; the factor `ssbd` switches one process and needs no root",
    ..PTI
};
