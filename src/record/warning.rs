use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Levels;

/// A warning's code. More may be added, and none is ever renamed.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(with = "String")]
pub enum Code {
    Emulated,
    Simulated,
    Forced,
    NoPcid,
    HostDiffers,
    SideEffect,
    ControlDrift,
    SingleRun,
    SingleBoot,
    Unpaired,
    ImplausibleGain,
    Errors,
    ClientBound,
    Noisy,
    SharedFiles,
    /// A workload or a level could not run on the target, and the rest went on.
    NotMeasured,
    /// An earlier run had left the machine changed.
    LeftChanged,
    /// Traffic was watched, not applied: nothing was randomised.
    Observed,
    /// Not all could be counted or priced, so the truth may be higher.
    LowerBound,
    /// Nothing in a table said which way is better, so lower was taken.
    GuessedDirection,
    /// No fault: how a workload ran (file system, cache), or what to try next.
    /// A later version's codes read as this.
    #[serde(other)]
    Note,
}

impl Code {
    /// They mark a cost that this hardware does not pay.
    pub const ARTIFICIAL: [Self; 3] = [Self::Emulated, Self::Simulated, Self::Forced];

    /// The code as JSON spells it.
    pub fn name(self) -> String {
        serde_json::to_value(self)
            .ok()
            .and_then(|code| code.as_str().map(str::to_owned))
            .unwrap_or_default()
    }
}

/// A caveat on the data, and the part of the data that it is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub code: Code,
    pub message: String,
    /// Only this workload's rows, if given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// Only comparisons in which a side has all these levels, if given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub levels: Option<Levels>,
}

impl Warning {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            workload: None,
            levels: None,
        }
    }

    /// Whether it is about this workload under these levels.
    pub fn touches(&self, workload: &str, levels: &Levels) -> bool {
        let mut wanted = self.levels.iter().flat_map(Levels::iter);
        self.workload.as_ref().is_none_or(|own| own == workload)
            && wanted.all(|(factor, level)| levels.get(factor) == Some(level))
    }

    pub fn of_workload(self, workload: &str) -> Self {
        Self {
            workload: Some(workload.to_owned()),
            ..self
        }
    }

    pub fn of_levels(self, levels: Levels) -> Self {
        Self {
            levels: Some(levels),
            ..self
        }
    }
}
