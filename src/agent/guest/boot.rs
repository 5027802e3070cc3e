//! From an order to a guest whose agent answers.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_setfd};

use super::kernel::KernelImage;
use super::modules::{Module, ModuleTree};
use super::monitor::Monitor;
use super::network::{Forward, NetworkCard};
use super::qemu::{self, MadeForBoot};
use super::race::race;
use super::virtiofs::{self, FileServer};
use super::{Accel, Guest, GuestBoot, Launch, Share, initramfs, unpack};
use crate::agent::arch;
use crate::agent::process::{self, Bundle};
use crate::error::{Context, Error, Result};
use crate::host::Arch;

/// The RHEL family's only QEMU. It has no 9p.
const RHEL_QEMU: &str = "/usr/libexec/qemu-kvm";

/// Scratch space beyond the workloads' needs. The file is sparse, so only its use costs.
const SPARE_DISK: u64 = 16 << 30;

/// QEMU's command line, with capital words for what each boot makes anew.
pub fn describe(order: &GuestBoot) -> Result<String> {
    let host = HostFiles::gather(order)?;
    let accel = match order.settings.accel {
        Some(accel) => accel,
        None => open_kvm(&host.kernel).map_or(Accel::Tcg, |()| Accel::Kvm),
    };
    let made = MadeForBoot {
        initramfs: "INITRAMFS",
        disk: "SCRATCH",
        agent_socket: "AGENT",
        heartbeat_socket: "PULSE",
        monitor_socket: "MONITOR",
        virtiofs_socket: host.virtiofsd.as_ref().map(|_| "VIRTIOFSD"),
        nonce: &nonce("NONCE"),
        forward: host.forward()?,
    };
    let mut words = vec![host.qemu.into_os_string()];
    let KernelImage { board, image, .. } = &host.kernel;
    words.extend(qemu::arguments(order, board, accel, image, &made)?);
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).bad_input("write QEMU's command line")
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
    let (guest, accel, no_kvm) = match (order.settings.accel, open_kvm(&host.kernel)) {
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
            host_is_emulated: arch::is_emulated(),
            share: host.share,
            config,
        },
    ))
}

/// Why KVM cannot be used, in words fit for a results file.
fn open_kvm(kernel: &KernelImage) -> Result<(), String> {
    if kernel.board.arch != Arch::native() {
        return Err(format!("the kernel is for {}", kernel.board.arch));
    }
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
pub struct HostFiles<'a> {
    order: &'a GuestBoot,
    qemu: PathBuf,
    mke2fs: PathBuf,
    share: Share,
    virtiofsd: Option<PathBuf>,
    kernel: KernelImage,
    modules: Vec<Module>,
    bundle: Bundle,
}

impl<'a> HostFiles<'a> {
    fn gather(order: &'a GuestBoot) -> Result<Self> {
        let GuestBoot { settings, plan, .. } = order;
        let varied = plan.kernel.as_ref().map(PathBuf::from);
        let kernel = KernelImage::find(varied.as_deref().or(settings.kernel.as_deref()))?;
        let board = kernel.board;
        let bundle = Bundle::of(board.arch).map_err(|error| error.at(kernel.image.display()))?;
        let of_rhel = Some(PathBuf::from(RHEL_QEMU));
        let of_rhel = of_rhel.filter(|it| it.exists() && board.arch == Arch::native());
        let qemu = process::find(board.qemu, board.package).or_else(|it| of_rhel.ok_or(it))?;
        let mke2fs = process::find("mke2fs", "e2fsprogs")?;
        if let (Some(Accel::Kvm), Err(why)) = (settings.accel, open_kvm(&kernel)) {
            return Err(Error::failed(format!("cannot open /dev/kvm: {why}"))
                .hint("with --accel tcg the guest is emulated"));
        }
        let folder = kernel.modules(settings.modules.as_deref())?;
        let lacks_9p = qemu.canonicalize().is_ok_and(|it| it.ends_with("qemu-kvm"));
        let wanted = lacks_9p.then_some(Share::Virtiofs).or(order.share);
        let mut tree = ModuleTree::read(&folder, &kernel.release);
        let share = wanted.unwrap_or(tree.share());
        let modules = tree.needed(share, order.card.is_some())?;
        Ok(Self {
            order,
            qemu,
            mke2fs,
            share,
            virtiofsd: (share == Share::Virtiofs)
                .then(virtiofs::find)
                .transpose()?,
            kernel,
            modules,
            bundle,
        })
    }

    /// What this kernel would use by itself.
    pub fn share_of(order: &GuestBoot, kernel: &Path) -> Result<Share> {
        let kernel = KernelImage::find(Some(kernel))?;
        let folder = kernel.modules(order.settings.modules.as_deref())?;
        Ok(ModuleTree::read(&folder, &kernel.release).share())
    }

    fn forward(&self) -> Result<Option<Forward>> {
        let card = self.order.card.as_ref();
        card.map(NetworkCard::forward).transpose()
    }

    /// Its files have no names, so that nothing is left behind however we end.
    fn start(&self, accel: Accel) -> Result<Guest> {
        let KernelImage {
            image,
            release,
            board,
        } = &self.kernel;
        let image = match accel {
            Accel::Kvm if board.arch == Arch::X86 => image.clone(),
            _ => unpack::quickest_image(image, release, board.arch),
        };
        // First, so that it inherits none of what is meant for QEMU.
        let files = self.virtiofsd.as_deref().map(FileServer::start);
        let (files, its_files) = files.transpose()?.unzip();
        let (disk, forward) = (self.scratch_disk()?, self.forward()?);
        let initramfs = initramfs::build(&self.bundle, &self.modules, self.share, forward)?;
        let (agent, its_agent) = UnixStream::pair().cannot("create a socket")?;
        let (heartbeat, its_heartbeat) = UnixStream::pair().cannot("create a socket")?;
        let (monitor, its_monitor) = UnixStream::pair().cannot("create a socket")?;
        let nonce = nonce(&format!("{:016x}", crate::random::number()));
        let virtiofs_socket = its_files.as_ref().map(inherited).transpose()?;
        let made = MadeForBoot {
            initramfs: &inherited_path(&initramfs)?,
            disk: &inherited_path(&disk)?,
            agent_socket: &inherited(&its_agent)?,
            heartbeat_socket: &inherited(&its_heartbeat)?,
            monitor_socket: &inherited(&its_monitor)?,
            virtiofs_socket: virtiofs_socket.as_deref(),
            nonce: &nonce,
            forward,
        };
        let mut qemu = process::command(&self.qemu);
        qemu.args(qemu::arguments(self.order, board, accel, &image, &made)?);
        let timeout = self.order.boot_timeout;
        let mut guest = Guest::start(qemu, accel, agent, heartbeat, nonce, forward, timeout)?;
        guest.monitor = self.order.side_by_side.then(|| Monitor::new(monitor));
        guest.files = files;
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
