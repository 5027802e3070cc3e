//! An agent's hold on the machine that it changes, and the undoing when the connection ends.

use crate::agent::machine::boot::{LineForUpdates, refuse_copied_words};
use crate::agent::machine::{Change, Journal, Root, SwitchLevels, Switchboard, Switched};
use crate::agent::protocol::Arm;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Custody {
    journal: Option<Journal>,
    board: Switchboard,
}

impl Custody {
    pub fn hold(&mut self, open: impl FnOnce() -> Result<Journal>) -> Result<()> {
        if self.journal.is_none() {
            self.journal = Some(open()?);
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.journal = None;
    }

    pub fn journal(&mut self) -> Result<&mut Journal> {
        held(&mut self.journal)
    }

    /// The machine, if this agent may change it.
    pub fn root(&mut self) -> Result<&Root> {
        Ok(self.journal()?.root())
    }

    pub fn set(&mut self, switches: &SwitchLevels) -> Result<Switched> {
        self.board.set(held(&mut self.journal)?, switches)
    }

    pub fn prove(&mut self, switches: &SwitchLevels) -> Result<()> {
        self.board.still_holds(held(&mut self.journal)?, switches)
    }

    pub fn arm(&mut self, call: &Arm) -> Result<()> {
        self.record_once(Change::Trials(call.trials.clone()))?;
        if let Some(line) = LineForUpdates::needed(self.root()?, &call.trial.default_line) {
            self.record_once(Change::LineForUpdates(line.clone()))?;
            line.install(self.root()?)?;
        }
        if let Some(resumer) = &call.resumer {
            self.record_once(Change::Resumer)?;
            resumer.install(self.root()?)?;
        }
        (call.trials).arm(self.root()?, &call.trial, call.boot_timeout)
    }

    /// What was undone and proven.
    pub fn restore(&mut self, only_switches: bool) -> Result<Vec<String>> {
        let undone = (self.journal()?).undo(|change| change.is_switch() || !only_switches)?;
        if !only_switches {
            refuse_copied_words(self.root()?)?;
        }
        Ok(undone)
    }

    fn record_once(&mut self, change: Change) -> Result<()> {
        let journal = self.journal()?;
        if journal.changes().any(|recorded| *recorded == change) {
            return Ok(());
        }
        journal.will(change)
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
