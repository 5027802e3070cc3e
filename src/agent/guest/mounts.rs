//! The guest's file systems: the host's root under an overlay, and the scratch disk.

use std::ffi::CString;
use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, chroot, symlink};
use std::path::Path;

use rustix::mount::{MountFlags, mount_bind, mount_move};

use super::initramfs::HOME;
use super::qemu::ROOT_TAG;
use super::settings::Share;
use crate::error::{Context, Result};

/// The guest's TMPDIR: on the scratch disk, with no overlay in between.
pub const TEMPORARY: &str = "/.scratch";

/// Mounts /proc, /sys and /dev under `root`.
pub fn kernel_files(root: &Path) -> Result<()> {
    mount("proc", "proc", root.join("proc"), "")?;
    mount("sysfs", "sysfs", root.join("sys"), "")?;
    mount("devtmpfs", "devtmpfs", root.join("dev"), "")
}

/// Leaves the initramfs for the host's files. What the guest writes over them goes to `disk`.
pub fn switch_root(share: Share, disk: &Path) -> Result<()> {
    let options = match share {
        Share::NineP => "trans=virtio,version=9p2000.L,msize=131072,cache=loose",
        Share::Virtiofs => "",
    };
    mount(&share.to_string(), ROOT_TAG, "/host", options)?;
    // Otherwise ext4 clears its inode tables in the background, while we measure.
    mount("ext4", disk, "/disk", "noinit_itable")?;
    overlay("/host", "/disk", "/new")?;

    kernel_files(Path::new("/new"))?;
    mount("devpts", "devpts", "/new/dev/pts", "mode=620,ptmxmode=666")?;
    mount("tmpfs", "tmpfs", "/memory", "")?;
    // In memory, as programs expect, but with what the host keeps there.
    if Path::new("/host/dev/shm").is_dir() {
        overlay("/host/dev/shm", "/memory", "/new/dev/shm")?;
    } else {
        mount("tmpfs", "tmpfs", "/new/dev/shm", "")?;
    }
    open_to_all("/new/dev/shm")?;
    for (name, target) in [
        ("fd", ""),
        ("stdin", "/0"),
        ("stdout", "/1"),
        ("stderr", "/2"),
    ] {
        symlink(format!("/proc/self/fd{target}"), format!("/new/dev/{name}"))
            .cannot(format_args!("link /dev/{name}"))?;
    }
    create("/disk/tmp")?;
    open_to_all("/disk/tmp")?;
    for (source, place) in [("/disk/tmp", TEMPORARY), (HOME, HOME)] {
        let target = format!("/new{place}");
        create(&target)?;
        mount_bind(source, target).cannot(format_args!("mount {place}"))?;
    }

    // After a bare chroot, the kernel would refuse user namespaces.
    std::env::set_current_dir("/new")
        .and_then(|()| Ok(mount_move(".", "/")?))
        .and_then(|()| chroot("."))
        .cannot("switch to the new root")
}

fn overlay(lower: &str, store: &str, target: &str) -> Result<()> {
    let (upper, work) = (format!("{store}/upper"), format!("{store}/work"));
    create(&upper)?;
    create(&work)?;
    let layers = format!("lowerdir={lower},upperdir={upper},workdir={work}");
    mount("overlay", "overlay", target, &layers)
}

fn mount(
    kind: &str,
    source: impl AsRef<Path>,
    target: impl AsRef<Path>,
    options: &str,
) -> Result<()> {
    let target = target.as_ref();
    let action = format!("mount {kind} on {}", target.display());
    create(target)?;
    let options = CString::new(options).cannot(&action)?;
    let mut flags = MountFlags::empty();
    flags.set(MountFlags::RDONLY, source.as_ref() == Path::new(ROOT_TAG));
    rustix::mount::mount(source.as_ref(), target, kind, flags, options.as_c_str()).cannot(&action)
}

fn create(folder: impl AsRef<Path>) -> Result<()> {
    let folder = folder.as_ref();
    std::fs::create_dir_all(folder).cannot(format_args!("create {}", folder.display()))
}

fn open_to_all(folder: &str) -> Result<()> {
    std::fs::set_permissions(folder, Permissions::from_mode(0o1777))
        .cannot(format_args!("open {folder} to all users"))
}
