//! QEMU's command line.

use std::ffi::OsString;
use std::path::Path;

use super::board::Board;
use super::initramfs::HOME;
use super::network::Forward;
use super::{Accel, GuestBoot};
use crate::agent::factor::boot::Basis;
use crate::error::{Error, Result};
use crate::host::Arch;

/// The name under which the guest finds the host's root.
pub const ROOT_TAG: &str = "spectax-root";
/// The numbers of the virtio ports: the agent's lines, and the init's heartbeats.
pub const AGENT_PORT: u32 = 1;
pub const HEARTBEAT_PORT: u32 = 2;

/// For the guest itself and a command of ordinary size.
const MEMORY: u64 = 1 << 30;
/// With less, a kernel fails before it has a console to say so on.
const LEAST_MEMORY: u64 = 192 << 20;

/// A panic ends QEMU. The rest saves an emulated boot seconds: self-tests and tracefs.
const KERNEL_ARGUMENTS: &str = "quiet panic=-1 cryptomgr.notests \
    initcall_blacklist=tracer_init_tracefs,trace_eval_init,ftrace_check_for_weak_functions,\
    crypto_kdf108_init";
const NO_TRACEFS: &str = "tracer_init_tracefs,";

/// A guest that is held between its turns must not take that for a fault: it would print traces,
/// or give up its fast clock.
const HELD_ARGUMENTS: &str = " nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 tsc=nowatchdog";

/// ACPI's routing of interrupt pins takes an emulated boot a second, and virtio devices do not use
/// them. But a cloud kernel, which is one without 9p, finds its APICs in no other way.
const NO_ROUTING: &str = " acpi=noirq";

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
    /// Without it, QEMU serves the host's files itself, by 9p.
    pub virtiofs_socket: Option<&'a str>,
    pub nonce: &'a str,
    pub forward: Option<Forward>,
}

pub fn arguments(
    order: &GuestBoot,
    board: &Board,
    accel: Accel,
    image: &Path,
    made: &MadeForBoot,
) -> Result<Vec<OsString>> {
    let GuestBoot { settings, plan, .. } = order;
    let skips_routing =
        board.arch == Arch::X86 && accel == Accel::Tcg && made.virtiofs_socket.is_none();
    let routing = if skips_routing { NO_ROUTING } else { "" };
    let (accel, cpu) = match (accel, order.model()) {
        (Accel::Kvm, None | Some("host")) => ("kvm", board.host_cpu),
        (Accel::Kvm, Some(model)) => ("kvm", model),
        (Accel::Tcg, model) => ("tcg", model.unwrap_or(board.emulated_cpu)),
    };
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
    let (first, nonce) = (board.kernel_arguments, made.nonce);
    let cmdline = format!("{first}{routing} {own}{held} LD_LIBRARY_PATH={HOME} {nonce}");
    let cmdline = plan.cmdline_on(board.arch, Basis::default(), &cmdline)?;

    let mut arguments: Vec<OsString> = ["-nodefaults", "-no-user-config", "-no-reboot"]
        .map(OsString::from)
        .into();
    let mut add = |option: &str, value: &str| arguments.extend([option.into(), value.into()]);
    add("-accel", accel);
    // The threads' names tell which are the guest's CPUs.
    add("-name", "spectax,debug-threads=on");
    add("-machine", board.machine);
    add("-cpu", &format!("{cpu}{}{hidden}", board.cpu_options));
    add("-smp", &cpus.to_string());
    add("-m", &format!("{}M", memory >> 20));
    add("-display", "none");
    add("-nic", "none");
    if let Some(forward) = made.forward {
        add("-netdev", &forward.netdev());
        add("-device", "virtio-net-pci,netdev=card,romfile=");
    }
    add("-serial", "stdio");
    if let Some(socket) = made.virtiofs_socket {
        // Its daemon reads and writes the guest's memory.
        let shared = format!(
            "memory-backend-memfd,id=ram,share=on,size={}M",
            memory >> 20
        );
        add("-object", &shared);
        add("-numa", "node,memdev=ram");
        add("-chardev", &format!("socket,id=root,fd={socket}"));
        add(
            "-device",
            &format!("vhost-user-fs-pci,chardev=root,tag={ROOT_TAG}"),
        );
    } else {
        let root = "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap";
        add("-fsdev", root);
        add(
            "-device",
            &format!("virtio-9p-pci,fsdev=root,mount_tag={ROOT_TAG}"),
        );
    }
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
