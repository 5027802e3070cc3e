//! Finding programs, this one included, and making commands of them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Signal, getrlimit, set_parent_process_death_signal, setrlimit};

use super::packages::install_advice;
use crate::error::{Context, Error, ErrorKind, Result};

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

/// Lets this process, and those that it starts, open as many files as the hard limit allows.
pub fn raise_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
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
    if !program.exists() {
        let error = Error::failed("the spectax binary was replaced or removed while it ran");
        return Err(error.hint("`spectax resume RESULTS` goes on with the new one"));
    }
    let line = std::fs::read("/proc/self/cmdline").cannot("read /proc/self/cmdline")?;
    let line = line.strip_suffix(&[0]).unwrap_or(&line);
    let words = Vec::from_iter(line.split(|byte| *byte == 0).map(OsStr::from_bytes));
    let hidden = words.len().saturating_sub(std::env::args_os().len());
    let arguments = words.into_iter().skip(1).take(hidden);
    Ok((program, arguments.map(OsStr::to_owned).collect()))
}

/// Finds an installed program, also in the `sbin` folders that ordinary users' paths lack.
pub fn find(program: &str, package: &str) -> Result<PathBuf> {
    which::which(program)
        .or_else(|_| which::which_in(program, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/"))
        .map_err(|_| {
            let message = format!("`{program}` is not installed, or not on the PATH");
            Error::failed(message).hint(install_advice(package))
        })
}

/// The same for a program without which one workload cannot run, while the others can.
pub fn find_optional(program: &str, package: &str) -> Result<PathBuf> {
    let kind = ErrorKind::Unsupported;
    find(program, package).map_err(|error| Error { kind, ..error })
}
