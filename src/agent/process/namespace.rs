//! A network of its own for a server and its client: no taken ports, no sockets left in
//! TIME_WAIT by the last run, and no way in or out.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::{Child, shell};

/// The namespaces to enter, in order. They last as long as these files or a process in them.
#[derive(Clone)]
pub struct Network(Arc<Vec<File>>);

impl Network {
    /// None where the kernel or a container does not allow it.
    pub fn fresh() -> Option<Self> {
        let enter = unshare(UnshareFlags::NEWNET, false);
        let kinds: &[&str] = match geteuid().is_root() {
            true => &["net"],
            false => &["user", "net"],
        };
        // Only a process with one thread can make a user namespace, and the agent has several.
        let mut founder = shell("read line");
        // SAFETY: the hook makes only system calls, which are safe between fork and exec.
        unsafe {
            (founder.stdin(Stdio::piped()))
                .pre_exec(move || enter().and_then(|()| raise_loopback()));
        }
        let founder = Child::start(&mut founder).ok()?;
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", founder.id())).ok();
        let files = kinds.iter().map(open).collect::<Option<_>>()?;
        Some(Self(Arc::new(files)))
    }

    /// Makes `command` start in this network.
    pub fn admit(&self, command: &mut Command) {
        let namespaces = Arc::clone(&self.0);
        // SAFETY: the hook makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                for namespace in namespaces.iter() {
                    move_into_link_name_space(namespace.as_fd(), None)?;
                }
                Ok(())
            });
        }
    }
}

/// A hook for between fork and exec, which makes a new network or mount namespace. An ordinary user
/// needs a user namespace too, and is the same user in it unless `as_root` is set.
pub fn unshare(kind: UnshareFlags, as_root: bool) -> impl Fn() -> io::Result<()> + Send + Sync {
    let map = |own: u32| format!("{} {own} 1", if as_root { 0 } else { own });
    let maps = (!geteuid().is_root()).then(|| {
        [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", map(geteuid().as_raw())),
            (c"/proc/self/gid_map", map(getegid().as_raw())),
        ]
    });
    let mut flags = kind & (UnshareFlags::NEWNET | UnshareFlags::NEWNS);
    flags.set(UnshareFlags::NEWUSER, maps.is_some());
    move || {
        // SAFETY: none of these flags unshares file descriptors.
        unsafe { unshare_unsafe(flags)? };
        (maps.iter().flatten()).try_for_each(|(path, text)| write(path, text))
    }
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    let (socket, set_flags) = (socket.as_raw_fd(), libc::SIOCSIFFLAGS as _);
    // SAFETY: this request reads one `ifreq`, which is alive.
    match unsafe { libc::ioctl(socket, set_flags, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
