//! Undoing what a killed run left changed.

use super::controller::Controller;
use super::ended::Flow;
use super::reboots::Rebooter;
use crate::agent::machine::Pending;
use crate::agent::machine::boot::Resumer;
use crate::agent::protocol::{
    ClearLeftovers, ListLeftovers, ListPending, Restore, TakeOver, WhichBoot,
};
use crate::plan::Machine;

/// What killed runs have left on a machine.
pub struct Remains {
    pub pending: Pending,
    /// The processes and folders that are gone now, and those that are not.
    pub cleared: Vec<String>,
    pub uncleared: Vec<String>,
}

/// Asked as the user: most machines need nothing, and then no root either. A run's own processes
/// and folders need no consent, so they go at once if `clear` is set.
pub fn look(machine: &Machine, clear: bool, controller: &Controller) -> Flow<Remains> {
    let mut agent = controller.connect(machine)?;
    let pending = agent.call(ListPending {})?;
    let (busy, stop) = (Pending::busy_error(machine), Resumer::STOP);
    match (pending.busy, pending.resumes) {
        (false, _) => Ok(Remains {
            pending,
            cleared: match clear {
                true => agent.call(ClearLeftovers {})?,
                false => Vec::new(),
            },
            uncleared: agent.call(ListLeftovers {})?,
        }),
        (true, false) => Err(busy.into()),
        (true, true) => Err(busy
            .hint(format!(
                "`sudo {stop}` there ends it, and restores the machine"
            ))
            .into()),
    }
}

/// What was undone and proven. None where this machine itself is going down.
pub fn undo(machine: &Machine, controller: &Controller) -> Flow<Option<Vec<String>>> {
    let mut rebooter = Rebooter::new(machine, Rebooter::BOOT_TIMEOUT, controller);
    rebooter.call(TakeOver {})?;
    // Switches alone take no reboot, and should not wait.
    let now = rebooter.call(WhichBoot {})?;
    if now.nonce().is_some() {
        rebooter.await_updates()?;
    }
    let only_switches = false;
    let mut undone = (controller.cancel).shielded(|| rebooter.call(Restore { only_switches }))?;
    if now.nonce().is_some() {
        controller.notice(format!("Rebooting {machine} into its default entry."));
        rebooter.reboot(&now)?;
        if *machine == Machine::Local {
            return Ok(None);
        }
        (rebooter.reach()?.must_be_no_trial()).map_err(|error| error.at(machine))?;
        undone.push("reboot into the default entry".to_owned());
    }
    Ok(Some(undone))
}
