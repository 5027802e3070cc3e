//! A real machine: this one, or one behind ssh.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use super::Agent;
use crate::agent::machine::Root;
use crate::agent::process;
use crate::error::{ErrorKind, Result};
use crate::plan::Machine;

pub const SUDO_ADVICE: &str = "changing a machine needs root, and sudo must not ask for a password: log in as root, or give this user a NOPASSWD rule; on this machine, `sudo -v` beforehand is enough";

impl Machine {
    /// Starts a new agent there, as the user.
    pub fn connect(&self) -> Result<Agent> {
        self.connect_with(false, None)
    }

    /// Starts a new agent there that may change the machine. Workloads are not for it.
    pub fn connect_as_root(&self) -> Result<Agent> {
        self.connect_with(true, None)
    }

    /// With a `deadline` the attempt is unattended: ssh asks nothing, and fails by then.
    pub fn connect_with(&self, as_root: bool, deadline: Option<Instant>) -> Result<Agent> {
        // A fake root needs no privilege, and sudo would drop the variable that names it.
        let as_root = as_root && !Root::current().is_fake();
        match self {
            Self::Local => start_here(as_root && !rustix::process::geteuid().is_root()),
            Self::Ssh(ssh) => ssh.connect(as_root, deadline),
        }
    }
}

fn start_here(sudo: bool) -> Result<Agent> {
    let (program, arguments) = process::own_invocation()?;
    // Not `process::command`: the agent must outlive a killed controller, to clean up.
    // Its own group keeps the terminal's Ctrl-C from it.
    let mut agent = Command::new(if sudo { "sudo".as_ref() } else { &*program });
    if sudo {
        agent.args(["-n", "--"]).arg(program);
    }
    agent.args(arguments).arg("agent").process_group(0);
    Agent::start(agent).map_err(|error| {
        if sudo && error.kind != ErrorKind::Interrupted {
            error.at("cannot become root").hint(SUDO_ADVICE)
        } else {
            error
        }
    })
}
