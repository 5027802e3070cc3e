//! QEMU's command line.

use std::ffi::OsString;
use std::path::Path;

use super::initramfs::HOME;
use super::network::Forward;
use super::{Accel, GuestBoot};
use crate::error::{Error, Result};

/// The name under which the guest finds the host's root.
pub const ROOT_TAG: &str = "spectax-root";
/// The numbers of the virtio ports: the agent's lines, and the init's heartbeats.
pub const AGENT_PORT: u32 = 1;
pub const HEARTBEAT_PORT: u32 = 2;

/// An Intel model that Meltdown affects, so that the kernel's default there is PTI.
const EMULATED_CPU: &str = "Haswell";

/// For the guest itself and a command of ordinary size.
const MEMORY: u64 = 1 << 30;
/// With less, a kernel fails before it has a console to say so on.
const LEAST_MEMORY: u64 = 192 << 20;

/// A panic ends QEMU. On a busy host, the kernel's check would take a late timer for a broken one.
/// The rest saves an emulated boot seconds: self-tests, ACPI's routing of interrupt pins that
/// virtio devices do not use, and tracefs.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 quiet panic=-1 reboot=t no_timer_check \
    cryptomgr.notests acpi=noirq \
    initcall_blacklist=tracer_init_tracefs,trace_eval_init,ftrace_check_for_weak_functions,\
    crypto_kdf108_init";
const NO_TRACEFS: &str = "tracer_init_tracefs,";

/// A guest that is held between its turns must not take that for a fault: it would print traces,
/// or give up its fast clock.
const HELD_ARGUMENTS: &str = " nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 tsc=nowatchdog";

/// In bytes.
pub fn memory(order: &GuestBoot) -> u64 {
    (order.settings.memory).unwrap_or(MEMORY.saturating_add(order.needs.memory))
}

/// What is made for one boot, as QEMU is told of it. None has a path that needs escaping.
pub struct MadeForBoot<'a> {
    pub initramfs: &'a str,
    pub disk: &'a str,
    pub agent_socket: &'a str,
    pub heartbeat_socket: &'a str,
    pub monitor_socket: &'a str,
    pub nonce: &'a str,
    pub forward: Option<Forward>,
}

pub fn arguments(
    order: &GuestBoot,
    accel: Accel,
    image: &Path,
    made: &MadeForBoot,
) -> Result<Vec<OsString>> {
    let GuestBoot { settings, plan, .. } = order;
    let (accel, default_cpu) = match accel {
        Accel::Kvm => ("kvm", "host"),
        Accel::Tcg => ("tcg", EMULATED_CPU),
    };
    let cpu = plan.cpu.as_deref().unwrap_or(default_cpu);
    let hidden = if plan.hide_pcid {
        ",pcid=off,invpcid=off"
    } else {
        ""
    };
    let cpus = settings.cpus.unwrap_or(1);
    let memory = memory(order);
    if memory < LEAST_MEMORY {
        return Err(
            Error::usage(format!("a guest cannot boot in {} MiB", memory >> 20))
                .hint(format!("give --vm-memory {}M or more", LEAST_MEMORY >> 20)),
        );
    }
    let own = KERNEL_ARGUMENTS.replace(if order.traces { NO_TRACEFS } else { "" }, "");
    let held = if order.side_by_side {
        HELD_ARGUMENTS
    } else {
        ""
    };
    // The kernel hands a word that it does not know to the init, as a variable.
    let cmdline = plan.cmdline(&format!(
        "{own}{held} LD_LIBRARY_PATH={HOME} {}",
        made.nonce
    ))?;

    let mut arguments: Vec<OsString> = ["-nodefaults", "-no-user-config", "-no-reboot"]
        .map(OsString::from)
        .into();
    let mut add = |option: &str, value: &str| arguments.extend([option.into(), value.into()]);
    add("-accel", accel);
    // `microvm` boots sooner, but hangs now and then.
    add("-machine", "pc");
    // Without `check=off`, each feature that the emulator lacks is a line on the console.
    add("-cpu", &format!("{cpu},check=off{hidden}"));
    add("-smp", &cpus.to_string());
    add("-m", &format!("{}M", memory >> 20));
    add("-display", "none");
    add("-nic", "none");
    if let Some(forward) = made.forward {
        add("-netdev", &forward.netdev());
        add("-device", "virtio-net-pci,netdev=card,romfile=");
    }
    add("-serial", "stdio");
    let root = "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap";
    add("-fsdev", root);
    let root_device = format!("virtio-9p-pci,fsdev=root,mount_tag={ROOT_TAG}");
    add("-device", &root_device);
    let scratch = format!("if=none,id=scratch,format=raw,file={}", made.disk);
    add("-drive", &scratch);
    add("-device", "virtio-blk-pci,drive=scratch");
    add("-device", "virtio-serial-pci,max_ports=3");
    for (port, socket) in [
        (AGENT_PORT, made.agent_socket),
        (HEARTBEAT_PORT, made.heartbeat_socket),
    ] {
        add("-chardev", &format!("socket,id=port{port},fd={socket}"));
        let device = format!("virtserialport,chardev=port{port},nr={port}");
        add("-device", &device);
    }
    if order.side_by_side {
        add(
            "-chardev",
            &format!("socket,id=monitor,fd={}", made.monitor_socket),
        );
        add("-mon", "chardev=monitor,mode=control");
    }
    add("-initrd", made.initramfs);
    add("-append", &cmdline);
    arguments.extend(["-kernel".into(), image.into()]);
    Ok(arguments)
}
