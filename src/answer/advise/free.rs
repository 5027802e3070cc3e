//! What makes a machine faster and gives up nothing: microcode, and a guest's CPU flags.

use super::advice::{Advice, Kind, Reading};
use super::distribution::Distribution;
use crate::host::{Activity, HostState, cmdline};

/// In the names of virtual CPUs that do not show which real one runs them.
#[rustfmt::skip]
const MODELS: [&str; 6] = [
    "QEMU", "Common KVM", "Intel Core Processor", "Intel Xeon Processor", "AMD EPYC Processor", "AMD EPYC-",
];

pub fn free(host: &HostState) -> Vec<Advice> {
    let mut found = match host.is_guest() {
        true => guest_flags(host),
        false => microcode(host),
    };
    let plain_ibrs = (host.last_word("spectre_v2")).filter(|word| cmdline::value(word) == "ibrs");
    if plain_ibrs.is_some()
        && host.says("spectre_v2", "Mitigation: IBRS")
        && host.cpu.has("ibrs_enhanced") == Some(true)
    {
        let text = "This CPU has enhanced IBRS, which does the same without a write at each \
                    kernel entry.";
        let advice = Advice::new(Kind::Free, "spectre_v2", text);
        let advice = advice.removes(host.words_with("spectre_v2"));
        found.push(advice.expects("spectre_v2", Reading::Lacks, "Mitigation: IBRS"));
    }
    found
}

/// Only the CPUs from Alder Lake and Sapphire Rapids on have this instruction.
pub fn is_new_intel(host: &HostState) -> bool {
    host.cpu.is_intel() && host.cpu.has("serialize") == Some(true)
}

fn lacks_pcid(host: &HostState) -> bool {
    host.cpu.pcid == Some(false) && host.last_word("nopcid").is_none()
}

fn microcode(host: &HostState) -> Vec<Advice> {
    let gains = [
        (
            "pcid",
            lacks_pcid(host) && is_new_intel(host),
            "With a recent kernel, that gives back PCID, which is off for a flaw of the old microcode",
        ),
        (
            "bhi",
            host.says("spectre_v2", "BHI: SW loop") && is_new_intel(host),
            "A control in the CPU then replaces the loop that clears branch history at each system call",
        ),
        (
            "gather_data_sampling",
            host.says("gather_data_sampling", "AVX disabled"),
            "That gives back AVX",
        ),
    ];
    let update = Distribution::of(host).update_microcode(host);
    let advice = |(about, _, gain)| Advice::new(Kind::Free, about, format!("{update}. {gain}."));
    let gains = gains.into_iter().filter(|(_, holds, _)| *holds);
    gains.map(advice).collect()
}

fn guest_flags(host: &HostState) -> Vec<Advice> {
    let (cpu, runs) = (&host.cpu, |file| host.activity(file) == Activity::Running);
    let model = cpu.model.as_deref().unwrap_or_default();
    // A real CPU's name shows that it has the flaws that the kernel found.
    let hidden = MODELS.iter().any(|name| model.contains(name));
    let (intel, amd) = (hidden && cpu.is_intel(), hidden && cpu.is_amd());
    let lacks = |flag| cpu.has(flag) == Some(false);
    let no_eibrs = lacks("ibrs_enhanced") && runs("spectre_v2");
    let zen_5 = amd || cpu.is_since_zen_5();
    #[rustfmt::skip]
    let wants = [
        ("pcid", lacks_pcid(host) && host.pti_active == Some(true),
         "flushes its TLB at each of PTI's switches", "`pcid` and `invpcid`"),
        ("meltdown", intel && (runs("meltdown") || runs("mds")),
         "runs PTI or clears buffers, which CPUs from Cascade Lake on do not need", "`arch-capabilities` with `rdctl-no`, `mds-no` and `taa-no`"),
        ("spectre_v2", intel && no_eibrs, "has no enhanced IBRS", "`arch-capabilities` with `ibrs-all`"),
        ("spectre_v2", amd && no_eibrs, "has no automatic IBRS, which came with Zen 4", "`auto-ibrs`"),
        ("bhi", (intel || is_new_intel(host)) && host.says("spectre_v2", "BHI: SW loop"),
         "clears branch history at each system call", "`bhi-ctrl` or `bhi-no`"),
        ("indirect_target_selection", (intel || is_new_intel(host)) && runs("indirect_target_selection"),
         "runs thunks against ITS", "`its-no`"),
        ("spec_rstack_overflow", zen_5 && runs("spec_rstack_overflow"),
         "runs Safe RET, which Zen 5 does not need", "`srso-user-kernel-no` or `srso-no`"),
        ("tsa", (zen_5 || cpu.family == Some(0x17)) && runs("tsa"),
         "clears buffers against TSA, which only Zen 3 and 4 have", "`tsa-sq-no` with `tsa-l1-no`"),
    ];
    let advice = |(about, _, pays, flags)| {
        let text = format!(
            "This guest {pays}. Have the hypervisor pass {flags}, but only if that is true of \
             every host that the guest can move to."
        );
        Advice::new(Kind::Free, about, text)
    };
    let wants = wants.into_iter().filter(|(_, holds, ..)| *holds);
    wants.map(advice).collect()
}
