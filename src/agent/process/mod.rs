//! Starting processes so that none outlives spectax.
//!
//! Three things see to that. Each child dies with its parent. Each has a process group that its
//! `Child` ends when dropped. And the agent and the controller adopt orphans, and end all their
//! descendants when they stop.

mod accounts;
mod bundle;
mod child;
mod cpus;
mod family;
mod kill_on_drop;
mod load;
mod loader;
mod namespace;
mod user;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Signal, set_parent_process_death_signal};

pub use accounts::{Identity, Spent, Stat, rusage, tick_seconds};
pub use bundle::Bundle;
pub use child::{Capture, Child, quote_end, run};
pub use cpus::{Launchpad, allowed_cpus, parse_cpus, pin};
pub use family::{
    adopt_orphans, descendants, end_descendants, stop, stop_on_signals, stopping, undisturbed,
};
pub use kill_on_drop::KillOnDrop;
pub use load::Load;
pub use loader::loader;
pub use namespace::{Network, raise_loopback};
pub use user::{give_up_root, stand_in_for_root, unprivileged};

use crate::error::{Context, Error, Result};

/// A command with no input that dies with the thread that starts it.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).process_group(0);
    // SAFETY: the hook makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    command
}

pub fn shell(line: &str) -> Command {
    let mut shell = command("/bin/sh");
    shell.arg("-c").arg(line);
    shell
}

/// This binary again, running the hidden `subcommand`.
pub fn myself(subcommand: &str) -> Result<Command> {
    let (program, arguments) = own_invocation()?;
    let mut myself = command(program);
    myself.args(arguments).arg(subcommand);
    Ok(myself)
}

/// The program and the leading arguments that start this binary. A shipped agent is started by
/// its own loader, which is then the executable, and hides its arguments from ours.
pub fn own_invocation() -> Result<(PathBuf, Vec<OsString>)> {
    let program = std::env::current_exe().cannot("find the spectax binary")?;
    let line = std::fs::read("/proc/self/cmdline").cannot("read /proc/self/cmdline")?;
    let words: Vec<&[u8]> = line
        .strip_suffix(&[0])
        .unwrap_or(&line)
        .split(|byte| *byte == 0)
        .collect();
    let hidden = words.len().saturating_sub(std::env::args_os().len());
    Ok((
        program,
        words
            .iter()
            .skip(1)
            .take(hidden)
            .map(|word| OsStr::from_bytes(word).to_owned())
            .collect(),
    ))
}

/// Finds an installed program, also in the `sbin` folders that ordinary users' paths lack.
pub fn find(program: &str, package: &str) -> Result<PathBuf> {
    which::which(program)
        .or_else(|_| which::which_in(program, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/"))
        .map_err(|_| {
            Error::failed(format!("`{program}` is not installed, or not on the PATH")).hint(
                format!("install it; on Debian and Ubuntu: apt install {package}"),
            )
        })
}
