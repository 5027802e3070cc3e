//! The requests that boot a real machine into trials and back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::encode;
use super::switches::Custody;
use crate::agent::machine::boot::{self, Boot, Resumer, Survey, Trial, Trials};
use crate::agent::machine::{Change, Journal, Root};
use crate::error::Result;

/// Each is answered with the type that is named. Those that change the machine need its lock.
#[derive(Debug, Serialize, Deserialize)]
pub enum BootRequest {
    /// `Boot`
    Now,
    /// `Survey`
    Survey { by_hand: bool },
    /// Nothing, once the next boot will be this trial.
    Arm {
        trials: Trials,
        trial: Box<Trial>,
        boot_timeout: Duration,
        resumer: Option<Resumer>,
    },
    /// Nothing, once the next boot will be the default one.
    Disarm(Trials),
    /// Nothing. The dead-man timer is held off for as long as this agent lives.
    Attend { boot_timeout: Duration },
    /// `bool`: whether the machine went quiet in time.
    Settle { limit: Duration },
    /// `Result<()>`, to tell a refusal from a connection that the reboot has ended.
    Reboot,
}

pub fn answer(request: BootRequest, switches: &mut Custody) -> Result<Value> {
    let root = &Root::current();
    match request {
        BootRequest::Now => encode(Boot::read(root)?),
        BootRequest::Survey { by_hand } => encode(Survey::take(root, by_hand)?),
        BootRequest::Arm {
            trials,
            trial,
            boot_timeout,
            resumer,
        } => {
            let journal = switches.journal()?;
            record(journal, Change::Trials(trials.clone()))?;
            if let Some(resumer) = resumer {
                record(journal, Change::Resumer)?;
                resumer.install(root)?;
            }
            encode(trials.arm(root, &trial, boot_timeout)?)
        }
        BootRequest::Disarm(trials) => encode(trials.0.disarm(switches.journal()?.root())?),
        BootRequest::Attend { boot_timeout } => encode(boot::attend(root, boot_timeout)?),
        BootRequest::Settle { limit } => encode(boot::settle(root, limit)?),
        BootRequest::Reboot => {
            encode((switches.journal()).and_then(|journal| boot::reboot(journal.root())))
        }
    }
}

/// Once for the whole run.
fn record(journal: &mut Journal, change: Change) -> Result<()> {
    if journal.changes().any(|recorded| *recorded == change) {
        return Ok(());
    }
    journal.will(change)
}
