//! Servers and generators do not run as root, and a user's own server may have a user of its own.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{
    Gid, Uid, geteuid, parent_process_death_signal, set_parent_process_death_signal,
};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::{command, find, run_for_stdout};
use crate::error::{Context, Error, Result};

/// The user and group that root becomes: `nobody`. Others stay who they are.
pub fn stand_in_for_root() -> Option<u32> {
    geteuid().is_root().then_some(65534)
}

/// For a process that has one thread so far.
pub fn give_up_root() -> io::Result<()> {
    stand_in_for_root().map_or(Ok(()), |nobody| change_user(nobody, nobody, &[]))
}

fn change_user(user: u32, group: u32, groups: &[Gid]) -> io::Result<()> {
    let signal = parent_process_death_signal()?;
    set_thread_groups(groups)?;
    set_thread_gid(Gid::from_raw(group))?;
    set_thread_uid(Uid::from_raw(user))?;
    // The change of user has cleared it.
    Ok(set_parent_process_death_signal(signal)?)
}

/// Makes `command` give up root, after the hooks that it has so far.
pub fn unprivileged(command: &mut Command) {
    // SAFETY: the hook makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(give_up_root);
    }
}

/// A user of this machine.
#[derive(Clone)]
pub struct Account {
    name: String,
    home: String,
    pub user: u32,
    group: u32,
    groups: Vec<Gid>,
}

impl Account {
    /// By name or number. `getent` knows a directory's users too, which a static build would not.
    pub fn find(name: &str) -> Result<Self> {
        let ask = |program, package, arguments: [&str; 3]| {
            let mut command = command(find(program, package)?);
            let answer = run_for_stdout(command.args(arguments), program, Duration::from_secs(30));
            answer.map_err(|_| {
                Error::failed(format!("there is no user `{name}` on the server's machine"))
                    .hint("`getent passwd` lists them")
            })
        };
        let entry = ask("getent", "libc-bin", ["passwd", "--", name])?;
        let [name, _, user, group, _, home, ..] = Vec::from_iter(entry.split(':'))[..] else {
            return Err(Error::failed(format!("cannot read the user `{name}`")));
        };
        let number = |text: &str| text.parse::<u32>().cannot("read a user's ids");
        if !geteuid().is_root() && number(user)? != geteuid().as_raw() {
            return Err(
                Error::failed(format!("only root can start a server as `{name}`"))
                    .hint("run spectax as root, or as that user"),
            );
        }
        let groups = ask("id", "coreutils", ["-G", "--", name])?;
        let groups = groups.split_whitespace().map(number);
        Ok(Self {
            name: name.to_owned(),
            home: home.to_owned(),
            user: number(user)?,
            group: number(group)?,
            groups: groups
                .map(|id| id.map(Gid::from_raw))
                .collect::<Result<_>>()?,
        })
    }

    /// Makes `command` run as this user, after the hooks that it has so far.
    pub fn assume(&self, command: &mut Command) {
        if self.user == geteuid().as_raw() {
            return;
        }
        for (variable, value) in [
            ("HOME", &self.home),
            ("USER", &self.name),
            ("LOGNAME", &self.name),
        ] {
            // It may be what is varied.
            if command.get_envs().all(|(set, _)| set != variable) {
                command.env(variable, value);
            }
        }
        let Self {
            user,
            group,
            groups,
            ..
        } = self.clone();
        // SAFETY: the hook makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || change_user(user, group, &groups));
        }
    }
}
