//! What other runs are doing, or have done, to a machine.

use super::agent::Agent;
use super::controller::Controller;
use super::ended::{Ended, Flow};
use crate::agent::machine::Pending;
use crate::agent::protocol::{ClearLeftovers, IsBusy, ListLeftovers, ListPending};
use crate::error::Error;
use crate::plan::Machine;
use crate::record::{Code, Warning};

/// Refuses a machine that another run is changing, and warns of what one has left changed.
/// `run` is the id of the run that is being resumed.
pub fn look(
    machine: &Machine,
    agent: &mut Agent,
    run: Option<&str>,
    controller: &Controller,
) -> Flow<Option<Warning>> {
    let pending = match agent.call(ListPending {}) {
        Err(Ended::Failed(error)) => {
            controller.notice(format!("warning: {machine} may be left changed: {error}"));
            return Ok(None);
        }
        pending => pending?,
    };
    if pending.busy {
        return Err(Pending::busy_error(machine).into());
    }
    leftovers(machine, agent, run.is_some(), controller)?;
    if pending.changes.is_empty() || run == Some(&pending.run) {
        return Ok(None);
    }
    let or_going = match pending.needs_reboot {
        true => " That run may still be going, and reboot it under this one.",
        false => "",
    };
    controller.notice(format!(
        "warning: an earlier run has left {machine} changed, and maybe less protected.{or_going} `{}` will:\n  {}",
        machine.restore_command(&pending),
        pending.changes.join("\n  ")
    ));
    // The results file gets no hosts and no commands.
    Ok(Some(Warning::new(
        Code::LeftChanged,
        "An earlier run had left a machine changed, so these are not the figures of its usual state. `spectax restore` undoes that.",
    )))
}

/// A daemon of a killed run may hold a port, or take the CPU from this one.
fn leftovers(machine: &Machine, agent: &mut Agent, clear: bool, to: &Controller) -> Flow<()> {
    let command = machine.restore_command(&Pending::default());
    let (lines, heading) = match clear {
        true => (
            agent.call(ClearLeftovers {})?,
            format!("Cleared what a killed run had left on {machine}"),
        ),
        false => (
            agent.call(ListLeftovers {})?,
            format!("warning: a killed run has left things on {machine}. `{command}` will"),
        ),
    };
    if !lines.is_empty() {
        to.notice(format!("{heading}:\n  {}", lines.join("\n  ")));
    }
    Ok(())
}

/// A run that changes nothing holds no lock, so it looks after each workload.
pub fn still_alone(agent: &mut Agent) -> Flow<()> {
    if agent.call(IsBusy {}).is_ok_and(|busy| busy) {
        return Err(Error::failed(
            "another spectax run has begun to change the machine, so this round was not recorded",
        )
        .hint("go on when that run has ended")
        .into());
    }
    Ok(())
}
