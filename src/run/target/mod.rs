//! The real way to agents: a child process here, or one behind ssh.

mod pipe;
mod ssh;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use super::agent::Line;
use super::controller::World;
use super::ended::{Cancel, Flow};
use crate::agent::process;
use crate::plan::Machine;
use pipe::Pipe;

pub struct RealWorld {
    /// The folder that stands in for `/` on every machine, if one does.
    pub model: Option<PathBuf>,
}

impl World for RealWorld {
    fn connect(
        &self,
        machine: &Machine,
        as_root: bool,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Flow<Box<dyn Line>> {
        let model = self.model.as_deref();
        // A fake root needs no privilege, and sudo would drop the variable that names it.
        let as_root = as_root && model.is_none();
        Ok(Box::new(match machine {
            Machine::Local => start_here(as_root && !rustix::process::geteuid().is_root(), cancel)?,
            Machine::Ssh(ssh) => ssh.connect(model, as_root, deadline, cancel)?,
        }))
    }
}

fn start_here(sudo: bool, cancel: &Cancel) -> Flow<Pipe> {
    let (program, arguments) = process::own_invocation()?;
    // Not `process::command`: the agent must outlive a killed controller, to clean up.
    // Its own group keeps the terminal's Ctrl-C from it.
    let mut agent = Command::new(if sudo { "sudo".as_ref() } else { &*program });
    if sudo {
        agent.args(["-n", "--"]).arg(program);
    }
    agent.args(arguments).arg("agent").process_group(0);
    let started = Pipe::spawn(agent, cancel).and_then(|mut pipe| pipe.greet(None).map(|()| pipe));
    started.map_err(|ended| match sudo {
        true => ended.explained(|error| error.at("cannot become root").hint(ssh::SUDO_ADVICE)),
        false => ended,
    })
}
