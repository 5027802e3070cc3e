//! The host's root through virtiofs, for a QEMU or a kernel that has no 9p.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::mount::{MountFlags, MountPropagationFlags, mount_change, mount_remount};
use rustix::thread::UnshareFlags;

use crate::agent::process::{self, Capture, Child};
use crate::error::{Context, Result};

/// Newer versions show each of the host's mounts as one of its own, which overlayfs refuses.
const ONE_MOUNT: &str = "--no-announce-submounts";

pub fn find() -> Result<PathBuf> {
    let places = ["/usr/libexec", "/usr/lib", "/usr/lib/qemu"];
    let mut elsewhere = places.iter().map(|at| Path::new(at).join("virtiofsd"));
    process::find("virtiofsd", "virtiofsd")
        .or_else(|missing| elsewhere.find(|it| it.is_file()).ok_or(missing))
}

/// Serves one guest, and ends with it.
pub struct FileServer {
    _daemon: Child,
    pub log: Capture,
}

impl FileServer {
    /// Also returns QEMU's end of the connection.
    pub fn start(program: &Path) -> Result<(Self, UnixStream)> {
        let (listener, connection) = connected().cannot("create a socket for virtiofsd")?;
        let help = process::run(process::command(program).arg("--help"), None);
        let mut daemon = process::command(program);
        daemon.args([
            "-o",
            "source=/",
            "-o",
            "cache=always",
            "-o",
            "sandbox=chroot",
        ]);
        daemon.args([
            "--rlimit-nofile=0",
            &format!("--fd={}", listener.as_raw_fd()),
        ]);
        daemon.args(
            help.is_ok_and(|help| help.contains(ONE_MOUNT))
                .then_some(ONE_MOUNT),
        );
        fcntl_setfd(&listener, FdFlags::empty()).cannot("pass on a file descriptor")?;
        make_read_only(&mut daemon)?;
        let log = Capture::of(&mut daemon)?;
        let daemon = Child::start(&mut daemon).map_err(|error| {
            error.hint("it needs root or a user namespace, in which the host's files are read-only")
        })?;
        let server = Self {
            _daemon: daemon,
            log,
        };
        Ok((server, connection))
    }
}

/// The socket has a name only for a moment, in a private folder, so nobody else can be served.
fn connected() -> std::io::Result<(UnixListener, UnixStream)> {
    let folder = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    // A socket's path is short, and the folder's may be long.
    let open = File::open(&folder)?;
    let path = format!("/proc/self/fd/{}/socket", open.as_raw_fd());
    Ok((UnixListener::bind(&path)?, UnixStream::connect(&path)?))
}

/// A guest's root could mount the share for writing, and only the newest virtiofsd can refuse that.
/// So it gets mounts of its own, all read-only. One call could do that, but not on RHEL 8.
fn make_read_only(daemon: &mut Command) -> Result<()> {
    let table = std::fs::read("/proc/self/mounts").cannot("read the list of mounts")?;
    let mounts = Vec::from_iter(table.split(|byte| *byte == b'\n').filter_map(mount));
    let enter = process::unshare(UnshareFlags::NEWNS, true);
    // SAFETY: the hook makes only system calls, which are safe between fork and exec.
    unsafe {
        daemon.pre_exec(move || {
            enter()?;
            // It keeps a descriptor for each file that the guest knows.
            process::raise_file_limit();
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            mount_change(c"/", private)?;
            for (place, flags) in &mounts {
                match mount_remount(place.as_c_str(), *flags, c"") {
                    // Closed to this user, or hidden under another mount.
                    Err(Errno::ACCESS | Errno::NOENT | Errno::INVAL) if place.count_bytes() > 1 => {
                    }
                    remounted => remounted?,
                }
            }
            Ok(())
        });
    }
    Ok(())
}

/// A line of `/proc/self/mounts`: the place, and the flags that make it read-only and nothing else.
fn mount(line: &[u8]) -> Option<(CString, MountFlags)> {
    let fields = Vec::from_iter(line.split(|byte| *byte == b' '));
    let mut parts = fields.get(1)?.split(|byte| *byte == b'\\');
    let mut place = parts.next()?.to_vec();
    for part in parts {
        let (octal, rest) = part.split_at_checked(3)?;
        place.push(u8::from_str_radix(str::from_utf8(octal).ok()?, 8).ok()?);
        place.extend(rest);
    }
    let kept = |option: &[u8]| match option {
        b"nosuid" => MountFlags::NOSUID,
        b"nodev" => MountFlags::NODEV,
        b"noexec" => MountFlags::NOEXEC,
        _ => MountFlags::empty(),
    };
    let kept = MountFlags::from_iter(fields.get(3)?.split(|byte| *byte == b',').map(kept));
    Some((
        CString::new(place).ok()?,
        kept | MountFlags::BIND | MountFlags::RDONLY,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_writable_for_the_daemon() {
        for parent in [std::env::temp_dir(), "/dev/shm".into()] {
            let folder = tempfile::tempdir_in(parent).unwrap();
            let mut touch = process::command("touch");
            make_read_only(touch.arg(folder.path().join("new")).env("LC_ALL", "C")).unwrap();
            let error = process::run(&mut touch, None).unwrap_err();
            assert!(error.message.contains("Read-only"), "{error}");
        }
        let (place, flags) = mount(br"tmpfs /a\040b tmpfs rw,nosuid 0 0").unwrap();
        assert_eq!(place.as_bytes(), b"/a b");
        assert!(flags.contains(MountFlags::NOSUID | MountFlags::RDONLY));
    }
}
