//! From an order to a guest whose agent answers.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, fcntl_setfd};

use super::kernel::KernelImage;
use super::modules::{self, Module};
use super::monitor::Monitor;
use super::network::{Forward, NetworkCard};
use super::qemu::{self, MadeForBoot};
use super::{Accel, Guest, GuestBoot, Launch, initramfs, unpack};
use crate::agent::process;
use crate::error::{Context, Error, ErrorKind, Result};

/// `/dev/kvm` may open and then hang a guest. No deadline tells that from a slow machine both
/// soon and surely, so after this long an emulated guest starts too, and the first to answer stays.
const HEAD_START: Duration = Duration::from_secs(3);

/// Scratch space beyond the workloads' needs. The file is sparse, so only its use costs.
const SPARE_DISK: u64 = 16 << 30;

/// QEMU's command line, with capital words for what each boot makes anew.
pub fn describe(order: &GuestBoot) -> Result<String> {
    let host = HostFiles::gather(order)?;
    let accel = match order.settings.accel {
        Some(accel) => accel,
        None => open_kvm().map_or(Accel::Tcg, |()| Accel::Kvm),
    };
    let made = MadeForBoot {
        initramfs: "INITRAMFS",
        disk: "SCRATCH",
        agent_socket: "AGENT",
        heartbeat_socket: "PULSE",
        monitor_socket: "MONITOR",
        nonce: &nonce("NONCE"),
        forward: host.forward()?,
    };
    let mut words = vec![host.qemu.into_os_string()];
    words.extend(qemu::arguments(order, accel, &host.kernel.image, &made)?);
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).bad_input("write QEMU's command line")
}

/// How many such guests fit at once, if each used all that it may.
pub fn room(order: &GuestBoot) -> usize {
    // QEMU itself, and the code that it has translated.
    const EMULATOR: u64 = 256 << 20;
    let disk = rustix::fs::statvfs(std::env::temp_dir());
    let disk = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let by_memory = process::available_memory() / qemu::memory(order).saturating_add(EMULATOR);
    by_memory.min(disk / order.needs.disk.max(1)) as usize
}

/// Returns once the guest's agent has answered the line `greeting`.
pub fn boot(order: &GuestBoot, greeting: &[u8]) -> Result<(Guest, Launch)> {
    let host = HostFiles::gather(order)?;
    let start = |accel| {
        let guest = host.start(accel)?;
        guest.requests()?.send(greeting);
        Ok(guest)
    };
    let alone = |accel, no_kvm| {
        let mut guest: Guest = start(accel)?;
        while !guest.is_ready()? {}
        Ok((guest, accel, no_kvm))
    };
    let (guest, accel, no_kvm) = match (order.settings.accel, open_kvm()) {
        (Some(accel), _) => alone(accel, None),
        (None, Err(why)) => alone(Accel::Tcg, Some(why)),
        (None, Ok(())) => race(start),
    }?;
    let config = host.kernel.config(order.settings.modules.as_deref());
    Ok((
        guest,
        Launch {
            accel,
            no_kvm,
            config,
        },
    ))
}

/// The guest that answered first, and why that is not KVM's.
fn race(start: impl Fn(Accel) -> Result<Guest>) -> Result<(Guest, Accel, Option<String>)> {
    let (mut native, mut emulated) = (Some(start(Accel::Kvm)?), None);
    let started = Instant::now();
    loop {
        if let Some(mut guest) = native.take() {
            match guest.is_ready() {
                Ok(true) => return Ok((guest, Accel::Kvm, None)),
                Ok(false) => native = Some(guest),
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                // If the fault is not KVM's, the emulated guest meets it too, and reports it.
                Err(_) => {}
            }
        }
        if native.is_some() && started.elapsed() < HEAD_START {
            continue;
        }
        let mut guest = emulated.take().map_or_else(|| start(Accel::Tcg), Ok)?;
        if guest.is_ready()? {
            let why = match native {
                Some(_) => "a guest under KVM gave no answer",
                None => "a guest under KVM failed to boot",
            };
            return Ok((guest, Accel::Tcg, Some(why.to_owned())));
        }
        emulated = Some(guest);
    }
}

/// Why KVM cannot be used, in words fit for a results file.
fn open_kvm() -> Result<(), String> {
    match File::options().read(true).write(true).open("/dev/kvm") {
        Ok(_) => Ok(()),
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            Err("this user may not use KVM; joining the group `kvm` usually allows it".into())
        }
        Err(_) => Err("the host offers no KVM".into()),
    }
}

fn nonce(value: &str) -> String {
    format!("spectax.nonce={value}")
}

/// All that a boot takes from this machine.
struct HostFiles<'a> {
    order: &'a GuestBoot,
    qemu: PathBuf,
    mke2fs: PathBuf,
    kernel: KernelImage,
    modules: Vec<Module>,
}

impl<'a> HostFiles<'a> {
    fn gather(order: &'a GuestBoot) -> Result<Self> {
        let GuestBoot { settings, plan, .. } = order;
        if std::env::consts::ARCH != "x86_64" {
            return Err(Error::failed("guests run on x86-64 machines only"));
        }
        let qemu = process::find("qemu-system-x86_64", "qemu-system-x86")?;
        let mke2fs = process::find("mke2fs", "e2fsprogs")?;
        if let (Some(Accel::Kvm), Err(why)) = (settings.accel, open_kvm()) {
            return Err(Error::failed(format!("cannot open /dev/kvm: {why}"))
                .hint("with --accel tcg the guest is emulated"));
        }
        let varied = plan.kernel.as_ref().map(PathBuf::from);
        let kernel = KernelImage::find(varied.as_deref().or(settings.kernel.as_deref()))?;
        let folder = kernel.modules(settings.modules.as_deref())?;
        Ok(Self {
            order,
            qemu,
            mke2fs,
            modules: modules::needed(&folder, &kernel.release, order.card.is_some())?,
            kernel,
        })
    }

    fn forward(&self) -> Result<Option<Forward>> {
        let card = self.order.card.as_ref();
        card.map(NetworkCard::forward).transpose()
    }

    /// Its files have no names, so that nothing is left behind however we end.
    fn start(&self, accel: Accel) -> Result<Guest> {
        let image = match accel {
            Accel::Kvm => self.kernel.image.clone(),
            Accel::Tcg => unpack::quickest_image(&self.kernel),
        };
        let (disk, forward) = (self.scratch_disk()?, self.forward()?);
        let initramfs = initramfs::build(&self.modules, forward)?;
        let (agent, its_agent) = UnixStream::pair().cannot("create a socket")?;
        let (heartbeat, its_heartbeat) = UnixStream::pair().cannot("create a socket")?;
        let (monitor, its_monitor) = UnixStream::pair().cannot("create a socket")?;
        let nonce = nonce(&format!("{:016x}", crate::random::number()));
        let made = MadeForBoot {
            initramfs: &inherited_path(&initramfs)?,
            disk: &inherited_path(&disk)?,
            agent_socket: &inherited(&its_agent)?,
            heartbeat_socket: &inherited(&its_heartbeat)?,
            monitor_socket: &inherited(&its_monitor)?,
            nonce: &nonce,
            forward,
        };
        let mut qemu = process::command(&self.qemu);
        qemu.args(qemu::arguments(self.order, accel, &image, &made)?);
        let timeout = self.order.boot_timeout;
        let mut guest = Guest::start(qemu, accel, agent, heartbeat, nonce, forward, timeout)?;
        guest.monitor = self.order.side_by_side.then(|| Monitor::new(monitor));
        Ok(guest)
    }

    fn scratch_disk(&self) -> Result<File> {
        let needed = self.order.needs.disk;
        let size = needed.saturating_add(needed / 8).saturating_add(SPARE_DISK);
        let disk = tempfile::tempfile()
            .and_then(|disk| disk.set_len(size).map(|()| disk))
            .cannot("create the guest's scratch disk")
            .map_err(|error| error.hint("set TMPDIR to a folder with free space"))?;
        // A new file reads as zeros, so nothing needs clearing.
        let lazy = "lazy_itable_init=1,lazy_journal_init=1,nodiscard";
        let mut format = process::command(&self.mke2fs);
        format.args(["-qF", "-t", "ext4", "-b", "4096", "-m", "0", "-E", lazy]);
        process::run(format.arg(inherited_path(&disk)?), None)?;
        Ok(disk)
    }
}

/// The number of `file` in the programs that start while it is open.
fn inherited(file: &impl AsFd) -> Result<String> {
    fcntl_setfd(file, FdFlags::empty()).cannot("pass on a file descriptor")?;
    Ok(file.as_fd().as_raw_fd().to_string())
}

fn inherited_path(file: &File) -> Result<String> {
    Ok(format!("/proc/self/fd/{}", inherited(file)?))
}
