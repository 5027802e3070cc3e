//! The requests that change the machine, and the undoing when the connection ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::encode;
use crate::agent::machine::{Change, Journal, Pending, Root, SwitchLevels, Switchboard};
use crate::error::{Error, Result};

/// Each is answered with the type that is named. All but `Pending` need root.
#[derive(Debug, Serialize, Deserialize)]
pub enum SystemRequest {
    /// `Pending`
    Pending,
    /// Nothing, once this agent holds the machine for the run with this id.
    Claim { run: String },
    /// Nothing, once this agent holds the machine, whichever run left it changed.
    TakeOver,
    /// Nothing, once this agent knows that it is in a guest that will be thrown away.
    Throwaway,
    /// Nothing, once another agent can take the lock. The undo record stays.
    Release,
    /// Nothing, if the machine has these switches.
    Check(SwitchLevels),
    /// `Switched`
    Set(SwitchLevels),
    /// Nothing, if the switches are as `Set` left them.
    Prove(SwitchLevels),
    /// Nothing.
    DropCaches,
    /// `Vec<String>`: what was undone and proven.
    Restore { only_switches: bool },
}

#[derive(Default)]
pub struct Custody {
    journal: Option<Journal>,
    board: Switchboard,
}

impl Custody {
    pub fn answer(&mut self, request: SystemRequest) -> Result<Value> {
        let root = Root::current();
        match request {
            SystemRequest::Pending => encode(Pending::read(&root)?),
            SystemRequest::Claim { run } => self.hold(|| Journal::claim(&root, &run)),
            SystemRequest::TakeOver => self.hold(|| Journal::take_over(&root)),
            SystemRequest::Throwaway => self.hold(|| Ok(Journal::in_memory(&root))),
            SystemRequest::Release => {
                self.journal = None;
                encode(())
            }
            SystemRequest::Check(setting) => encode(setting.check(&root)?),
            SystemRequest::Set(setting) => {
                encode(self.board.set(held(&mut self.journal)?, &setting)?)
            }
            SystemRequest::Prove(setting) => {
                encode(self.board.still_holds(held(&mut self.journal)?, &setting)?)
            }
            SystemRequest::DropCaches => encode(self.journal()?.root().drop_caches()?),
            SystemRequest::Restore { only_switches } => {
                let chosen = |change: &Change| change.is_switch() || !only_switches;
                encode(self.journal()?.undo(chosen)?)
            }
        }
    }

    fn hold(&mut self, open: impl FnOnce() -> Result<Journal>) -> Result<Value> {
        if self.journal.is_none() {
            self.journal = Some(open()?);
        }
        encode(())
    }

    pub fn journal(&mut self) -> Result<&mut Journal> {
        held(&mut self.journal)
    }
}

fn held(journal: &mut Option<Journal>) -> Result<&mut Journal> {
    let journal = journal.as_mut();
    journal.ok_or_else(|| Error::failed("the agent does not hold the machine's lock"))
}

impl Drop for Custody {
    fn drop(&mut self) {
        // Nobody may be left to tell. What fails stays in the record, and the next run warns.
        if let Some(journal) = &mut self.journal {
            let _ = journal.undo(Change::is_switch);
        }
    }
}
