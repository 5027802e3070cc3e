//! Every boot factor. A breakdown takes them in this order, so a mitigation stands before those
//! that go off with it.

use super::factor::{BootFactor, BootKind, Sign, Spelling};
use super::vectors::Vector::{self, CrossThread, GuestGuest, GuestHost, UserKernel, UserUser};
use crate::host::Arch::{self, Arm64, Ppc64, S390x, X86};
use crate::host::Fact::{CpuCount, Invpcid, Microcode, Pcid, Smt, Thp};
use crate::host::{HostState, Traits};

/// The factor that turns every mitigation off.
pub const ALL_MITIGATIONS: &str = "mitigations";

/// RHEL 6 and 7's run-time switches, each with the boot factor for the same protection.
pub const RHEL_SWITCHES: [(&str, &str); 5] = [
    ("pti", "pti"),
    ("ibrs", "spectre_v2"),
    ("ibpb", "spectre_v2_user"),
    ("retp", "spectre_v2"),
    ("ssbd", "ssb"),
];

pub fn all() -> &'static [BootFactor] {
    FACTORS
}

/// By its name, its vulnerability file's or its parameter's.
pub fn find(name: &str) -> Option<&'static BootFactor> {
    let name = name.replace('-', "_");
    all()
        .iter()
        .find(|factor| factor.name == name || factor.aliases.contains(&name.as_str()))
}

/// The factor that switches the mitigation shown in a vulnerability file.
pub fn for_file(file: &str, host: &HostState) -> Option<&'static BootFactor> {
    all().iter().find(|factor| {
        factor.kind == BootKind::Mitigation
            && factor.signs.first().is_some_and(|own| own.file == file)
            && factor.spelling(host.arch()).is_some()
    })
}

/// A mitigation with the levels `off` and `on`, until told otherwise.
const fn factor(name: &'static str, about: &'static str) -> BootFactor {
    BootFactor {
        name,
        about,
        default_levels: &["off", "on"],
        traits: Traits::NONE,
        kind: BootKind::Mitigation,
        aliases: &[],
        spellings: &[],
        signs: &[],
        parent: None,
        vectors: &[],
        forced_anywhere: false,
    }
}

/// The four share one instruction, and the kernel keeps it while any of them is on.
const BUFFERS_OFF: &str =
    "mds=off tsx_async_abort=off mmio_stale_data=off reg_file_data_sampling=off";
const BUFFERS: Traits = Traits::protection(
    "protection against MDS, TAA, MMIO Stale Data and RFDS: a program or guest can sample \
     data that others left in the CPU's buffers",
)
.paid_at_entry();
const MDS: Sign = file("mds");
const TAA: Sign = file("tsx_async_abort");
const MMIO: Sign = file("mmio_stale_data");
const RFDS: Sign = file("reg_file_data_sampling");

const fn file(file: &'static str) -> Sign {
    part(file, &[])
}

const fn part(file: &'static str, words: &'static [&'static str]) -> Sign {
    Sign {
        file,
        words,
        is_field: false,
        when_off: &["Vulnerable", "vulnerable"],
    }
}

const fn field(words: &'static [&'static str], when_off: &'static [&'static str]) -> Sign {
    Sign {
        is_field: true,
        ..part("spectre_v2", words).when_off(when_off)
    }
}

/// As `should_mitigate_vuln` has them, in x86's `bugs.c`.
const KERNEL: &[Vector] = &[UserKernel, GuestHost];
const EVERYONE: &[Vector] = &[UserKernel, UserUser, GuestHost, GuestGuest];

const fn on(arch: Arch, key: &'static str, off: &'static str) -> Spelling {
    Spelling {
        arch: Some(arch),
        key,
        off,
        force: "",
        also: "",
        of_vendors: "",
    }
}

impl BootFactor {
    const fn traits(self, traits: Traits) -> Self {
        Self { traits, ..self }
    }

    const fn kind(self, kind: BootKind) -> Self {
        Self { kind, ..self }
    }

    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn spellings(self, spellings: &'static [Spelling]) -> Self {
        Self { spellings, ..self }
    }

    const fn signs(self, signs: &'static [Sign]) -> Self {
        Self { signs, ..self }
    }

    const fn parent(mut self, name: &'static str) -> Self {
        self.parent = Some(name);
        self
    }

    const fn vectors(self, vectors: &'static [Vector]) -> Self {
        Self { vectors, ..self }
    }

    const fn forced_anywhere(mut self) -> Self {
        self.forced_anywhere = true;
        self
    }

    const fn no_default_levels(mut self) -> Self {
        self.default_levels = &[];
        self
    }
}

impl Sign {
    const fn when_off(self, when_off: &'static [&'static str]) -> Self {
        Self { when_off, ..self }
    }
}

impl Spelling {
    const fn force(self, force: &'static str) -> Self {
        Self { force, ..self }
    }

    const fn of_vendors(self, of_vendors: &'static str) -> Self {
        Self { of_vendors, ..self }
    }

    const fn also(self, also: &'static str) -> Self {
        Self { also, ..self }
    }
}

#[rustfmt::skip]
const FACTORS: &[BootFactor] = &[
    factor(ALL_MITIGATIONS, "every mitigation that a boot can turn off")
        .traits(Traits::protection("every optional protection against CPU flaws: programs and guests can read the kernel's and each other's memory").explains(&[Smt, CpuCount]))
        .kind(BootKind::AllMitigations)
        .spellings(&[
            // KASLR's wish for PTI beats `mitigations=off`.
            on(Arm64, "mitigations", "mitigations=off kpti=0"),
            Spelling { arch: None, ..on(X86, "mitigations", "mitigations=off") },
        ]),
    factor("pti", "page-table isolation, against Meltdown")
        .vectors(&[UserKernel])
        .traits(Traits::protection("protection against Meltdown: on an affected CPU, any program can read the kernel's memory").paid_at_entry())
        .aliases(&["meltdown", "kpti"])
        .spellings(&[
            on(X86, "pti", "pti=off").force("pti=on").also("nopti"),
            on(Arm64, "kpti", "kpti=0").force("kpti=1").also("kpti=off"),
            on(Ppc64, "", "nopti").also("no_rfi_flush"),
        ])
        .signs(&[file("meltdown")])
        .forced_anywhere(),
    factor("spectre_v1", "the barriers at kernel entry, against Spectre v1")
        .vectors(&[UserKernel])
        .traits(Traits::protection("protection against the SWAPGS form of Spectre v1: a program can leak kernel memory"))
        .spellings(&[on(X86, "", "nospectre_v1"), on(Ppc64, "", "nospectre_v1")])
        .signs(&[file("spectre_v1")]),
    factor("spectre_v2", "retpolines or IBRS, and all that builds on them")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against Spectre v2, with BHI, ITS and Intel's Retbleed: a program or guest can steer the kernel or another process into leaking memory"))
        .spellings(&[
            on(X86, "spectre_v2", "spectre_v2=off").force("spectre_v2=on").also("nospectre_v2").of_vendors("noibrs noibpb"),
            on(Arm64, "", "nospectre_v2 nospectre_bhb"),
            on(Ppc64, "", "nospectre_v2"),
            on(S390x, "", "nospectre_v2 nobp=0"),
        ])
        .signs(&[file("spectre_v2").when_off(&["Vulnerable", "but not BHB"]), file("indirect_target_selection"), part("retbleed", &["IBRS", "Stuffing"])])
        .forced_anywhere(),
    factor("spectre_v2_user", "IBPB and STIBP, against Spectre v2 between processes")
        .vectors(&[UserUser, GuestGuest])
        .traits(Traits::protection("protection against Spectre v2 between processes: one can steer another into leaking memory"))
        .spellings(&[on(X86, "spectre_v2_user", "spectre_v2_user=off").force("spectre_v2_user=on")])
        .signs(&[field(&["IBPB: conditional", "IBPB: always-on", "STIBP: conditional", "STIBP: always-on", "STIBP: forced"], &["IBPB: disabled"])])
        .parent("spectre_v2"),
    factor("bhi", "clearing branch history, against Branch History Injection")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against Branch History Injection: a program or guest can leak kernel memory"))
        .aliases(&["spectre_bhi", "spectre_bhb", "bhb"])
        .spellings(&[on(X86, "spectre_bhi", "spectre_bhi=off"), on(Arm64, "", "nospectre_bhb")])
        .signs(&[field(&["BHI: BHI_DIS_S", "BHI: SW loop", ", BHB", "Unprivileged eBPF enabled"], &["BHI: Vulnerable", "but not BHB"])])
        .parent("spectre_v2"),
    factor("ssb", "SSBD for the whole machine, against Speculative Store Bypass")
        .vectors(&[UserUser])
        .traits(Traits::protection("protection against Speculative Store Bypass: sandboxed code can read its host process's memory"))
        .aliases(&["spec_store_bypass", "spec_store_bypass_disable"])
        .spellings(&[
            on(X86, "spec_store_bypass_disable", "spec_store_bypass_disable=off").force("spec_store_bypass_disable=on").also("nospec_store_bypass_disable"),
            on(Arm64, "ssbd", "ssbd=force-off").force("ssbd=force-on"),
            on(Ppc64, "", "no_stf_barrier").also("spec_store_bypass_disable=off nospec_store_bypass_disable"),
        ])
        .signs(&[file("spec_store_bypass")]),
    factor("mds", "clearing CPU buffers, against MDS (with taa, mmio and rfds)")
        .vectors(EVERYONE)
        .traits(BUFFERS)
        .spellings(&[on(X86, "mds", BUFFERS_OFF)])
        .signs(&[MDS, TAA, MMIO, RFDS]),
    factor("taa", "as mds, for TSX Asynchronous Abort")
        .vectors(EVERYONE)
        .traits(BUFFERS)
        .aliases(&["tsx_async_abort"])
        .spellings(&[on(X86, "tsx_async_abort", BUFFERS_OFF)])
        .signs(&[TAA, MDS, MMIO, RFDS]),
    factor("mmio", "as mds, for MMIO Stale Data")
        .vectors(EVERYONE)
        .traits(BUFFERS)
        .aliases(&["mmio_stale_data"])
        .spellings(&[on(X86, "mmio_stale_data", BUFFERS_OFF)])
        .signs(&[MMIO, MDS, TAA, RFDS]),
    factor("rfds", "as mds, for Register File Data Sampling")
        .vectors(EVERYONE)
        .traits(BUFFERS)
        .aliases(&["reg_file_data_sampling"])
        .spellings(&[on(X86, "reg_file_data_sampling", BUFFERS_OFF)])
        .signs(&[RFDS, MDS, TAA, MMIO]),
    factor("return_thunk", "retbleed and srso together, which share a thunk on Zen 1 and 2")
        .traits(Traits::protection("protection against Retbleed and Inception: a program or guest can leak kernel memory"))
        .kind(BootKind::Joint)
        .spellings(&[on(X86, "", "retbleed=off spec_rstack_overflow=off")])
        .signs(&[file("retbleed"), file("spec_rstack_overflow")]),
    factor("retbleed", "a return thunk (AMD) or IBRS (Intel), against Retbleed")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against Retbleed: a program or guest can leak kernel memory"))
        .spellings(&[on(X86, "retbleed", "retbleed=off").force("retbleed=force")])
        .signs(&[file("retbleed")])
        .parent("spectre_v2")
        .forced_anywhere(),
    factor("srso", "Safe RET, against Inception on AMD")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against Inception (SRSO): a program or guest can leak kernel memory"))
        .aliases(&["spec_rstack_overflow", "inception"])
        .spellings(&[on(X86, "spec_rstack_overflow", "spec_rstack_overflow=off")])
        .signs(&[file("spec_rstack_overflow")]),
    factor("its", "aligned thunks, against Indirect Target Selection")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against Indirect Target Selection: a program or guest can leak kernel memory"))
        .aliases(&["indirect_target_selection"])
        .spellings(&[on(X86, "indirect_target_selection", "indirect_target_selection=off").force("indirect_target_selection=force")])
        .signs(&[file("indirect_target_selection")])
        .parent("spectre_v2")
        .forced_anywhere(),
    factor("tsa", "clearing CPU buffers, against Transient Scheduler Attacks on AMD")
        .vectors(EVERYONE)
        .traits(Traits::protection("protection against Transient Scheduler Attacks: a program or guest can infer data of the kernel and of others"))
        .spellings(&[on(X86, "tsa", "tsa=off")])
        .signs(&[file("tsa")]),
    factor("gds", "slower gather instructions, against Downfall")
        .vectors(&[UserKernel, UserUser, GuestHost, GuestGuest, CrossThread])
        .traits(Traits::protection("protection against Downfall: a program or guest can sample others' vector registers, keys included"))
        .aliases(&["gather_data_sampling", "downfall"])
        .spellings(&[on(X86, "gather_data_sampling", "gather_data_sampling=off").force("gather_data_sampling=force")])
        .signs(&[file("gather_data_sampling")]),
    factor("srbds", "slower RDRAND and RDSEED, against SRBDS")
        .vectors(EVERYONE)
        .traits(Traits::protection("protection against SRBDS: a program can read the random numbers drawn on any core"))
        .spellings(&[on(X86, "srbds", "srbds=off")])
        .signs(&[file("srbds")]),
    factor("l1tf", "flushing the L1 cache on VM entry, against L1 Terminal Fault")
        .vectors(KERNEL)
        .traits(Traits::protection("protection against L1 Terminal Fault: a guest can read the host's and other guests' memory"))
        .spellings(&[on(X86, "l1tf", "l1tf=off").also("kvm-intel.vmentry_l1d_flush=never")])
        .signs(&[file("l1tf")]),
    factor("itlb_multihit", "splitting guests' executable huge pages")
        .vectors(&[GuestHost])
        .traits(Traits::protection("protection against iTLB Multihit: a guest can hang the host"))
        .aliases(&["kvm.nx_huge_pages", "nx_huge_pages"])
        .spellings(&[on(X86, "kvm.nx_huge_pages", "kvm.nx_huge_pages=off").force("kvm.nx_huge_pages=force")])
        .signs(&[file("itlb_multihit")]),
    factor("vmscape", "IBPB after a guest has run, against VMSCAPE")
        .vectors(&[GuestHost])
        .traits(Traits::protection("protection against VMSCAPE: a guest can leak its monitor's memory"))
        .spellings(&[on(X86, "vmscape", "vmscape=off").force("vmscape=force")])
        .signs(&[file("vmscape")])
        .forced_anywhere(),
    factor("user_kernel", "the attack vector from programs to the kernel (Linux 6.17)")
        .traits(Traits::protection("the mitigations that guard only against programs that attack the kernel: they can read its memory"))
        .kind(BootKind::Vector(UserKernel))
        .spellings(&[on(X86, "", "mitigations=auto,no_user_kernel")]),
    factor("user_user", "the attack vector from one program to another (Linux 6.17)")
        .traits(Traits::protection("the mitigations that guard only against programs that attack each other"))
        .kind(BootKind::Vector(UserUser))
        .spellings(&[on(X86, "", "mitigations=auto,no_user_user")]),
    factor("guest_host", "the attack vector from guests to their host (Linux 6.17)")
        .traits(Traits::protection("the mitigations that guard only against guests that attack their host, and BHI's against programs too"))
        .kind(BootKind::Vector(GuestHost))
        .spellings(&[on(X86, "", "mitigations=auto,no_guest_host")]),
    factor("guest_guest", "the attack vector from one guest to another (Linux 6.17)")
        .traits(Traits::protection("the mitigations that guard only against guests that attack each other"))
        .kind(BootKind::Vector(GuestGuest))
        .spellings(&[on(X86, "", "mitigations=auto,no_guest_guest")]),
    factor("cross_thread", "the attack vector between a core's threads (Linux 6.17)")
        .traits(Traits::protection("STIBP: a program or guest can steer the one on its core's other thread into leaking memory").explains(&[Smt, CpuCount]))
        .kind(BootKind::Vector(CrossThread))
        .spellings(&[on(X86, "", "mitigations=auto,no_cross_thread")]),
    factor("pcid", "address-space tags in the TLB, which make PTI cheaper")
        .traits(Traits::NONE.paid_at_entry().explains(&[Invpcid]))
        .kind(BootKind::Pcid)
        .spellings(&[on(X86, "", "nopcid").also("noinvpcid")]),
    factor("cmdline", "words added to the kernel command line")
        .no_default_levels()
        .traits(Traits::NONE.explains(&[Pcid, Invpcid, Smt, Thp, CpuCount]))
        .kind(BootKind::Cmdline),
    factor("kernel", "the kernel to boot")
        .no_default_levels()
        .kind(BootKind::Kernel),
    factor("cpu", "a guest's CPU model, as QEMU names it")
        .no_default_levels()
        .traits(Traits { needs_guest: true, ..Traits::NONE.moves_controls().explains(&[Microcode, Pcid, Invpcid, Smt, CpuCount]) })
        .kind(BootKind::Cpu),
];
