//! What `explain` finds. These types are its JSON, and their comments its schema's text.

use schemars::JsonSchema;
use serde::Serialize;

use crate::answer::analysis::{Pair, Report};
use crate::host::Difference;
use crate::record::Levels;
use crate::record::profile::{Frame, Per};

/// What `spectax explain` prints with `--format json`, and `report` for a file with profiles.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Explained {
    #[serde(flatten)]
    pub report: Report,
    /// Those that hold up, largest first for each explanation. The three kinds are three views of
    /// the same time.
    pub causes: Vec<Cause>,
    pub explanations: Vec<Explanation>,
    /// Where two kernels were crossed with `mitigations`.
    pub crossings: Vec<Crossing>,
    /// What would prove the best lead.
    pub next: Option<Lead>,
}

/// One workload's time under two variants.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Contest {
    pub workload: String,
    pub metric: String,
    /// What times and calls are for.
    pub per: Per,
    pub baseline: Levels,
    pub other: Levels,
}

/// Seconds that the other variant takes more than the baseline.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Added {
    pub added: f64,
    /// Its 95% interval, over rounds.
    pub interval: [f64; 2],
}

impl Added {
    pub fn excludes_zero(self) -> bool {
        self.interval[0] > 0.0 || self.interval[1] < 0.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CauseKind {
    /// `user`, `system` or `waiting`.
    Time,
    /// The CPU time in it, with its entry and exit.
    Syscall,
    /// Its own time, without its callees.
    Function,
}

impl CauseKind {
    pub const ALL: [Self; 3] = [Self::Time, Self::Syscall, Self::Function];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Privilege {
    User,
    Kernel,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Cause {
    #[serde(flatten)]
    pub contest: Contest,
    pub kind: CauseKind,
    pub name: String,
    /// Null for `waiting`.
    pub place: Option<Privilege>,
    /// The boot factor that this code belongs to.
    pub mitigation: Option<&'static str>,
    #[serde(flatten)]
    pub time: Added,
    /// Of the whole added time, where that is clearly not zero.
    pub share: Option<f64>,
    /// For a system call that was counted: the baseline's and the other's.
    pub calls: Option<[f64; 2]>,
    /// Whether those clearly differ.
    pub calls_differ: bool,
    /// The seconds of one call on each side, where both make it.
    pub each: Option<[f64; 2]>,
    /// Whether those clearly differ.
    pub each_differs: bool,
    /// The function was never sampled on one side: it is new or gone, or was renamed or inlined.
    pub one_sided: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Explanation {
    #[serde(flatten)]
    pub contest: Contest,
    pub rounds: usize,
    /// On both sides together.
    pub samples: u64,
    /// The whole added time, from the rounds that nothing watched.
    pub whole: Added,
    /// The same as a share of the baseline's time.
    pub change: f64,
    pub change_interval: [f64; 2],
    /// Whether the change itself holds up.
    pub changed: bool,
    /// `user`, `system` and `waiting`, whether or not they hold up as causes.
    pub times: Vec<TimePart>,
    /// What the causes of each kind leave, for the kinds that could be looked at.
    pub not_attributed: Vec<Remainder>,
    /// The system calls whose number clearly differs, whatever they cost.
    pub calls: Vec<CallCount>,
    /// All else that differs between the sides: mitigations, command line, `CONFIG_` options...
    pub differences: Vec<Difference>,
    /// The work used several CPUs at once, so its CPU times can add up to more than the whole.
    pub parallel: bool,
    /// The machine was busy, and the added waiting may be only the added work's wait for a CPU.
    pub queued: bool,
    #[serde(skip)]
    pub pair: Pair,
    /// Each stack with its mean seconds on both sides.
    #[serde(skip)]
    pub stacks: Vec<(Vec<Frame>, [f64; 2])>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TimePart {
    pub name: String,
    #[serde(flatten)]
    pub time: Added,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Remainder {
    pub kind: CauseKind,
    #[serde(flatten)]
    pub time: Added,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CallCount {
    pub name: String,
    pub calls: [f64; 2],
}

/// What a kernel adds with its mitigations on, in two parts.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Crossing {
    #[serde(flatten)]
    pub contest: Contest,
    pub whole: Added,
    /// How much more its mitigations cost than the baseline's.
    pub mitigations: Added,
    /// What it adds with mitigations off on both.
    pub rest: Added,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Lead {
    pub text: String,
    /// Capital words stand for what a results file does not hold.
    pub command: String,
}

impl Explained {
    pub fn causes_of<'a>(
        &'a self,
        explanation: &'a Explanation,
    ) -> impl Iterator<Item = &'a Cause> {
        (self.causes.iter()).filter(|cause| cause.contest == explanation.contest)
    }

    /// The one with most to say: a change that holds, then one with causes, then the largest.
    pub fn foremost(&self) -> Option<&Explanation> {
        let rank = |own: &Explanation| {
            let is_crossed = self.crossings.iter().any(|it| it.contest == own.contest);
            let has_causes = self.causes_of(own).next().is_some();
            (
                own.changed,
                is_crossed,
                has_causes,
                own.change.ln_1p().abs(),
            )
        };
        let order = |a: &&Explanation, b: &&Explanation| rank(a).partial_cmp(&rank(b));
        (self.explanations.iter()).max_by(|a, b| order(a, b).unwrap_or(std::cmp::Ordering::Equal))
    }

    /// Its largest cause of one kind, in the direction of the whole.
    pub fn largest<'a>(
        &'a self,
        explanation: &'a Explanation,
        kind: CauseKind,
    ) -> Option<&'a Cause> {
        let first = self.causes_of(explanation).find(|cause| cause.kind == kind);
        first.filter(|cause| cause.share.is_none_or(|share| share > 0.0))
    }
}
