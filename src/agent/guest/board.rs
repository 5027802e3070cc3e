//! What differs between the architectures that a guest can have.

use crate::host::Arch;

pub struct Board {
    pub arch: Arch,
    pub qemu: &'static str,
    /// Debian's, which has that program.
    pub package: &'static str,
    pub machine: &'static str,
    /// A model on which the kernel's default is PTI.
    pub emulated_cpu: &'static str,
    /// This machine's own CPU, under KVM.
    pub host_cpu: &'static str,
    /// For any model.
    pub cpu_options: &'static str,
    pub kernel_arguments: &'static str,
}

pub const X86: Board = Board {
    arch: Arch::X86,
    qemu: "qemu-system-x86_64",
    package: "qemu-system-x86",
    // `microvm` boots sooner, but hangs now and then.
    machine: "pc",
    emulated_cpu: "Haswell",
    // Else QEMU hides the bits that it does not know, and a new one may say "not affected".
    host_cpu: "host,migratable=off",
    // Else each feature that the emulator lacks is a line on the console.
    cpu_options: ",check=off",
    // On a busy host, the kernel's check would take a late timer for a broken one.
    kernel_arguments: "console=ttyS0 reboot=t no_timer_check",
};

pub const ARM64: Board = Board {
    arch: Arch::Arm64,
    qemu: "qemu-system-aarch64",
    package: "qemu-system-arm",
    machine: "virt,gic-version=max",
    // The core of Graviton 2 and Ampere Altra. It is KASLR that asks for PTI there.
    emulated_cpu: "neoverse-n1",
    host_cpu: "host",
    cpu_options: "",
    kernel_arguments: "console=ttyAMA0",
};
