//! Servers and generators do not run as root.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{
    Gid, Uid, geteuid, parent_process_death_signal, set_parent_process_death_signal,
};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

/// The user and group that root becomes: `nobody`. Others stay who they are.
pub fn stand_in_for_root() -> Option<u32> {
    geteuid().is_root().then_some(65534)
}

/// For a process that has one thread so far.
pub fn give_up_root() -> io::Result<()> {
    if let Some(nobody) = stand_in_for_root() {
        let signal = parent_process_death_signal()?;
        set_thread_groups(&[])?;
        set_thread_gid(Gid::from_raw(nobody))?;
        set_thread_uid(Uid::from_raw(nobody))?;
        // The change of user has cleared it.
        set_parent_process_death_signal(signal)?;
    }
    Ok(())
}

/// Makes `command` give up root, after the hooks that it has so far.
pub fn unprivileged(command: &mut Command) {
    // SAFETY: the hook makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(give_up_root);
    }
}
