use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Levels;

/// How a note begins that says in which setting pooled or compared files differ.
pub const OTHER_WORK: &str = "The runs did different work";

const SETTINGS_DIFFER: [&str; 2] = ["The sides differ in ", ". Run both with the same settings."];

/// A warning's code. More may be added, and none is ever renamed.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    /// A server's variants ran one after the other, and not side by side.
    Sequential,
    /// A workload or a level could not run on the target, and the rest went on.
    NotMeasured,
    /// spectax does not know this kernel or CPU, or was not shown enough of it.
    NotKnown,
    /// A boot with an advised setting did not show what the advice promised.
    NotAsPromised,
    /// An earlier run had left the machine changed.
    LeftChanged,
    /// Traffic was watched, not applied: nothing was randomised.
    Observed,
    /// Not all could be counted or priced, so the truth may be higher.
    LowerBound,
    /// A prediction gives bounds, and no figure.
    Estimated,
    /// Nothing in a table said which way is better, so lower was taken.
    GuessedDirection,
    /// The change is no more than one invocation can differ from the next.
    FewInvocations,
    /// The variants did other work: one has errors, a child that fails, or far less I/O.
    WorkDiffers,
    /// The work was done by a process that the factor did not reach.
    OutOfReach,
    /// The command returned while its children still worked.
    LeftRunning,
    /// A run's time depends on which variant ran before it.
    CarryOver,
    /// The arithmetic mean disagrees with the estimate.
    RareCost,
    /// Rounds hung, failed or are missing on one side.
    LostRounds,
    /// `explain` could not see everything.
    PartialProfile,
    /// Results of different days were pooled, which hides a shift between them.
    SeveralDays,
    /// No fault: how a workload ran (file system, cache), or what to try next.
    /// A later version's codes read as this.
    #[serde(other)]
    Note,
}

impl Code {
    /// They mark a cost that this hardware does not pay.
    pub const ARTIFICIAL: [Self; 3] = [Self::Emulated, Self::Simulated, Self::Forced];

    /// Each takes the verdict from the rows that it touches, unless it is trusted. The gravest first.
    pub const DOUBTS: [Self; 6] = [
        Self::OutOfReach,
        Self::WorkDiffers,
        Self::LeftRunning,
        Self::LostRounds,
        Self::CarryOver,
        Self::RareCost,
    ];

    /// The code as JSON spells it.
    pub fn name(self) -> &'static str {
        self.into()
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
    /// For a message whose figures change from round to round, words of it that do not. No file holds it.
    #[serde(skip)]
    pub subject: Option<String>,
}

impl Warning {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            workload: None,
            levels: None,
            subject: None,
        }
    }

    /// For sides whose settings show that they did different work.
    pub fn of_settings(differences: &str) -> Self {
        Self::new(Code::WorkDiffers, SETTINGS_DIFFER.join(differences))
    }

    /// What `of_settings` was given.
    pub fn settings(&self) -> Option<&str> {
        let [start, end] = SETTINGS_DIFFER;
        self.message.strip_prefix(start)?.strip_suffix(end)
    }

    /// Whether it is about this workload under these levels.
    pub fn touches(&self, workload: &str, levels: &Levels) -> bool {
        self.workload.as_ref().is_none_or(|own| own == workload)
            && self.levels.as_ref().is_none_or(|own| levels.includes(own))
    }

    /// Whether it adds nothing to `old`. One from a results file has its subject only in its message.
    pub fn repeats(&self, old: &Self) -> bool {
        let same_subject = |own: &String| old.subject == self.subject || old.message.contains(own);
        (self.code, &self.workload, &self.levels) == (old.code, &old.workload, &old.levels)
            && (self.message == old.message || self.subject.as_ref().is_some_and(same_subject))
    }

    pub fn about(mut self, subject: impl Into<String>) -> Self {
        self.subject = Some(subject.into());
        self
    }

    pub fn of_workload(mut self, workload: &str) -> Self {
        self.workload = Some(workload.to_owned());
        self
    }

    pub fn of_levels(mut self, levels: Levels) -> Self {
        self.levels = Some(levels);
        self
    }
}

/// Warnings as an agent sends them.
pub mod with_subjects {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Warning;

    pub fn serialize<S: Serializer>(warnings: &[Warning], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(warnings.iter().map(|warning| (warning, &warning.subject)))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Warning>, D::Error> {
        let join = |(warning, subject)| Warning { subject, ..warning };
        Ok(Vec::deserialize(from)?.into_iter().map(join).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::workload::Outcome;

    #[test]
    fn a_warning_is_known_by_its_subject_also_after_a_resume() {
        let noisy = |who, share| Warning::new(Code::Noisy, format!("{who} {share}%")).about(who);
        let line = serde_json::to_string(&noisy("Others used", 30)).unwrap();
        assert_eq!(line, r#"{"code":"noisy","message":"Others used 30%"}"#);
        let old = serde_json::from_str(&line).unwrap();
        let mut sent = Outcome::default();
        sent.warnings.push(noisy("Others used", 41));
        let received: Outcome = serde_json::from_value(serde_json::json!(sent)).unwrap();
        assert!(received.warnings[0].repeats(&old));
        assert!(!noisy("The hypervisor took", 30).repeats(&old));
        assert!(!noisy("Others used", 30).of_workload("udp").repeats(&old));
        let note = |message| Warning::new(Code::Note, message);
        assert!(note("on ext4").repeats(&note("on ext4")));
        assert!(!note("on ext4").repeats(&note("on ext2")));
    }
}
