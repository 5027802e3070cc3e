//! One trial boot: arming it, knowing it again, and taking its traces away.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::one_shot::MARK;
use super::{Loader, dead_man};
use crate::agent::machine::Root;
use crate::error::{Error, Result};
use crate::host::{cmdline, digest};

/// The boot that a machine is in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    pub id: String,
    pub release: String,
    pub line: String,
}

impl Boot {
    pub fn read(root: &Root) -> Result<Self> {
        Ok(Self {
            id: root.boot_id()?,
            release: root.read("/proc/sys/kernel/osrelease")?,
            line: root.read("/proc/cmdline")?,
        })
    }

    /// None outside a trial.
    pub fn nonce(&self) -> Option<&str> {
        let mut words = cmdline::split(&self.line).0.into_iter();
        let mark = words.find(|word| cmdline::key(word) == MARK);
        mark.map(cmdline::value)
    }

    /// For the boot that followed the removal of the trial entry.
    pub fn must_be_no_trial(&self) -> Result<()> {
        if self.nonce().is_none() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "STILL IN A TRIAL BOOT after a reboot without a trial entry: {}",
            self.line
        ))
        .hint("something else has kept these parameters; check the boot loader by hand"))
    }

    /// The words of `line` that this boot lacks. A loader may move a word's quotes.
    fn lacks<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let bare = |word: &str| word.replace('"', "");
        let own = Vec::from_iter(cmdline::split(&self.line).0.into_iter().map(bare));
        let mut words = cmdline::split(line).0;
        words.retain(|word| !own.contains(&bare(word)));
        words
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    pub(super) entry: String,
    pub(super) configuration: u32,
    pub(super) kernel: String,
    pub(super) line: String,
    pub default_line: String,
    /// None where a kernel's file name does not tell.
    pub(super) release: Option<String>,
}

impl Trial {
    /// Why `now` is not this trial, if it is not.
    pub fn fault(&self, nonce: &str, now: &Boot) -> Option<String> {
        let lacking = now.lacks(&self.line).join(" ");
        match (now.nonce(), &self.release) {
            (None, _) => Some(
                "the machine came back on another entry (after a panic, by the dead-man timer, \
                 or because the loader ignored the trial)"
                    .to_owned(),
            ),
            (Some(found), _) if found != nonce => {
                Some("the machine came back on an earlier trial's entry".to_owned())
            }
            (_, Some(release)) if *release != now.release => {
                Some(format!("it runs Linux {} and not {release}", now.release))
            }
            _ if !lacking.is_empty() => Some(format!("the kernel did not get `{lacking}`")),
            _ => None,
        }
    }
}

impl Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {} with {}", self.kernel, self.line)
    }
}

/// The trial entry and the dead-man timer, as the undo record holds them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trials(pub Loader);

impl Trials {
    pub fn timer_file() -> String {
        dead_man::TIMER.file()
    }

    /// Makes `trial` the next boot, and that one alone.
    pub fn arm(&self, root: &Root, trial: &Trial, boot_timeout: Duration) -> Result<()> {
        self.0.disarm(root)?;
        if digest(&self.0.configuration(root)?) != trial.configuration {
            return Err(Error::failed(format!(
                "the configuration of {} has changed since the run began, maybe by a kernel update",
                self.0.name()
            ))
            .hint("the rounds so far can be reported; start a new run for more"));
        }
        self.0.check(root)?;
        dead_man::install(root, boot_timeout)?;
        self.0.arm(root, &trial.entry).inspect_err(|_| {
            // The first error says more. The undo record still holds the entry.
            let _ = self.0.disarm(root);
        })
    }

    /// Makes the default entry the next boot. Whether it was not that before.
    pub fn disarm(&self, root: &Root) -> Result<bool> {
        let was_chosen = self.0.is_chosen(root);
        self.0.disarm(root).map(|()| was_chosen)
    }

    pub fn remove(&self, root: &Root) -> Result<()> {
        self.0.disarm(root)?;
        dead_man::remove(root)
    }
}

impl Display for Trials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.0.entry_file();
        write!(f, "remove the trial entry ({file}) and the dead-man timer")
    }
}
