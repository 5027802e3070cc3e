//! Where a run stands among its boots. It is on disk before each reboot, which on the local
//! machine ends the controller.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::agent::machine::boot::Survey;
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::record::Levels;
use crate::run::Saved;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Course {
    pub(super) survey: Survey,
    /// The state to return to.
    original: HostState,
    /// Trials so far.
    pub(super) boots: u32,
    /// The end of a hard budget, which runs on while no controller does.
    pub(super) ends: Option<SystemTime>,
    pub(super) phase: Phase,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Phase {
    /// Nothing is changed.
    AtRest,
    /// The boot with the id `from` is to give way to a trial.
    Leaving {
        from: String,
        levels: Levels,
        nonce: String,
        attempt: u32,
    },
    /// No reboot is under way, and no boot is waiting to be measured.
    Staying,
    /// The run is over, by `failure` if there is one, and the default entry is to boot.
    Returning {
        from: String,
        failure: Option<Error>,
    },
}

impl Course {
    pub(super) fn new(survey: Survey, original: HostState) -> Self {
        Self {
            survey,
            original,
            boots: 0,
            ends: None,
            phase: Phase::AtRest,
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::AtRest)
    }

    pub(super) fn enter(&mut self, phase: Phase, saved: &mut Saved) -> Result<()> {
        self.phase = phase;
        saved.course = Some(self.clone());
        saved.store()
    }

    /// How `now` compares with the state before the run. Fails if it is less protected.
    pub(super) fn compare(&self, now: &HostState) -> Result<String> {
        // A mitigated line can say so too, as in `SMT vulnerable`.
        let gaps = |text: &str| text.to_lowercase().matches("vulnerable").count();
        let exposed = self
            .original
            .vulnerabilities
            .iter()
            .filter_map(|(file, before)| {
                let text = now
                    .text(file)
                    .filter(|text| gaps(text) > gaps(&before.text))?;
                Some(format!("{file} now reads `{text}`"))
            });
        let exposed = Vec::from_iter(exposed);
        if !exposed.is_empty() {
            return Err(Error::failed(format!("it is LESS PROTECTED than before the run: {}", exposed.join(", ")))
                .hint("set again what was switched at run time, such as SMT; else look at /proc/cmdline and the loader's default entry"));
        }
        let differences = self.original.differences(now);
        let differences = Vec::from_iter(differences.iter().map(ToString::to_string));
        Ok(match differences.is_empty() {
            true => "with the kernel and the mitigations that it had before".to_owned(),
            false => format!("but {}", differences.join("; ")),
        })
    }
}
