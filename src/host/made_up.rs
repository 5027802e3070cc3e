//! Made-up hosts for tests. The wording is the kernel's; no real machine was copied.

use super::kernel::Kernel;
use super::{HostState, Vulnerability, cpu};

/// `host` with these vulnerability files added or replaced.
pub fn with(mut host: HostState, files: &[(&str, &str)]) -> HostState {
    for (file, text) in files {
        host.vulnerabilities
            .insert((*file).to_owned(), Vulnerability::parse(text));
    }
    host.pti_active = host.find_pti();
    host
}

pub fn booted(mut host: HostState, line: &str) -> HostState {
    host.kernel.cmdline = Some(line.to_owned());
    host
}

pub fn released(mut host: HostState, release: &str) -> HostState {
    host.kernel.release = Some(release.to_owned());
    host
}

#[rustfmt::skip]
pub fn neoverse() -> HostState {
    let cpu = cpu::parse("Features: fp asimd ssbs\nCPU implementer: 0x41\nCPU part: 0xd0c\n");
    with(HostState { cpu, ..x86("", "", &[]) }, &[
        ("meltdown", "Not affected"),
        ("spectre_v1", "Mitigation: __user pointer sanitization"),
        ("spectre_v2", "Mitigation: CSV2, BHB"),
        ("spec_store_bypass", "Mitigation: Speculative Store Bypass disabled via prctl"),
    ])
}

pub fn x86(model: &str, flags: &str, files: &[(&str, &str)]) -> HostState {
    let host = HostState {
        cpu: cpu::parse(&format!(
            "processor: 0\nmodel name: {model}\nmicrocode: 0xf0\nflags: fpu {flags}\n"
        )),
        kernel: Kernel {
            release: Some("6.1.0-made-up".to_owned()),
            cmdline: Some("root=/dev/sda1 ro".to_owned()),
        },
        smt: Some("on".to_owned()),
        ..HostState::default()
    };
    with(host, files)
}

#[rustfmt::skip]
pub fn skylake() -> HostState {
    x86("Intel(R) Core(TM) i7-6700 CPU @ 3.40GHz", "pcid invpcid pti", &[
        ("meltdown", "Mitigation: PTI"),
        ("spectre_v1", "Mitigation: usercopy/swapgs barriers and __user pointer sanitization"),
        ("spectre_v2", "Mitigation: IBRS; IBPB: conditional; STIBP: conditional; RSB filling; BHI: Not affected"),
        ("spec_store_bypass", "Mitigation: Speculative Store Bypass disabled via prctl"),
        ("retbleed", "Mitigation: IBRS"),
        ("l1tf", "Mitigation: PTE Inversion; VMX: conditional cache flushes, SMT vulnerable"),
        ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable"),
        ("mmio_stale_data", "Mitigation: Clear CPU buffers; SMT vulnerable"),
        ("tsx_async_abort", "Mitigation: TSX disabled"),
        ("gather_data_sampling", "Vulnerable: No microcode"),
    ])
}

#[rustfmt::skip]
pub fn zen2() -> HostState {
    x86("AMD Ryzen 5 3600 6-Core Processor", "ibpb", &[
        ("meltdown", "Not affected"),
        ("mds", "Not affected"),
        ("spectre_v2", "Mitigation: Retpolines; IBPB: conditional; STIBP: always-on"),
        ("retbleed", "Mitigation: untrained return thunk; SMT enabled with STIBP protection"),
        ("spec_rstack_overflow", "Mitigation: Safe RET"),
    ])
}
