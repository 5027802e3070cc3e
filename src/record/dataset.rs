use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::date::Date;
use super::profile::{Profiled, StackTree};
use super::{Code, Levels, Point, Proof, Row, Trail, Warning, Work};
use crate::host::{HostState, mitigation};

/// The factor of `compare`.
pub const SIDE: &str = "side";

/// A run in which more than this share failed did other work than was asked of it.
pub const MOST_FAILED: f32 = 0.01;

/// Everything that analysis needs, whether it came from a run or from another tool's output.
#[derive(Debug, Clone, Default)]
pub struct Dataset {
    pub design: Design,
    pub factors: Vec<FactorInfo>,
    /// The first is the baseline unless the user picks another.
    pub variants: Vec<Variant>,
    pub rows: IndexSet<Row>,
    /// In the order they were taken.
    pub samples: Vec<Sample>,
    pub warnings: Vec<Warning>,
    /// When its first and its last file were measured, where that is known.
    pub dates: Option<[Date; 2]>,
    /// From `bisect`.
    pub trail: Option<Trail>,
    /// From `explain`.
    pub profiles: Vec<Profiled>,
    pub stacks: StackTree,
}

/// Which variants are compared with which.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Design {
    /// Every variant against the baseline.
    #[default]
    Matrix,
    /// As `Matrix`, but each variant turns one protection on, so there are no interactions.
    OneAtATime,
    /// The first variant is the default boot. Each of the others turns one factor `off` and is
    /// the baseline of its own comparison with it. The factor `mitigations` turns all off.
    Breakdown,
    /// `compare`: each variant against the first side's variant with the same other levels.
    Sides,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FactorInfo {
    pub name: String,
    /// For a protection, whose levels are `off` and something stronger: what `off` gives up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gives_up: Option<String>,
    /// The boot parameters that turn it off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    /// Controls may rightly move under this factor.
    #[serde(default)]
    pub moves_controls: bool,
    /// Changing it takes a boot, so each round is a boot of its own.
    #[serde(default)]
    pub boots: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub levels: Levels,
    /// Where it was measured, if known.
    pub host: Option<HostState>,
    /// By workload, the state that was read back.
    pub states: IndexMap<String, Proof>,
    /// By workload, the signs of what it did in each round. Only a user's own programs give them.
    pub work: IndexMap<String, Vec<Work>>,
}

/// One number for one variant and row: a round's, or an imported run's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    /// Index into `Dataset::rows`.
    pub row: u32,
    /// Index into `Dataset::variants`.
    pub variant: u32,
    /// Finite, in the row's unit.
    pub value: f64,
    /// Samples of one row with the same round are paired.
    pub round: Option<u32>,
    /// Tells boots apart, where that is known.
    pub boot: Option<u32>,
    /// The share of this run's requests or repeats that failed, 0 to 1.
    pub failed: f32,
    pub origin: Origin,
}

impl Sample {
    /// A run that gave no value.
    pub fn failure(row: u32, variant: u32) -> Self {
        Self {
            row,
            variant,
            value: 0.0,
            round: None,
            boot: None,
            failed: 1.0,
            origin: Origin::default(),
        }
    }
}

/// Which of several pooled sources a sample is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A file that may have been put together in any way.
    File(u16),
    /// One invocation of spectax or hyperfine, which took its runs in one go.
    Invocation(u16),
}

impl Default for Origin {
    fn default() -> Self {
        Self::File(0)
    }
}

impl Origin {
    /// Moves its number past those of `earlier` sources, and returns how many there are with it.
    pub fn follow(&mut self, earlier: u16) -> u16 {
        let (Self::File(number) | Self::Invocation(number)) = self;
        *number = number.saturating_add(earlier);
        number.saturating_add(1)
    }
}

impl Dataset {
    /// Whether spectax measured it. One round of that is a short sample, and more can be had,
    /// while a pasted figure is all there is.
    pub fn is_own_run(&self) -> bool {
        self.design != Design::Sides && self.variants.iter().any(|it| !it.states.is_empty())
    }

    /// The words that turn a factor off. The header has those of the controller's architecture.
    pub fn off_words(&self, factor: &FactorInfo) -> Option<String> {
        let recorded = factor.parameter.as_deref()?;
        let host = self.variants.iter().find_map(|it| it.host.as_ref());
        let own = host.and_then(|host| mitigation::find(&factor.name)?.spelling(host.cpu.arch?));
        Some(own.map_or(recorded, |spelling| spelling.off).to_owned())
    }

    /// `2026-03-14`, or `2026-03-02 to 2026-03-14`.
    pub fn date(&self) -> Option<String> {
        let days = crate::prose::distinct(self.dates?.map(|date| date.to_string()));
        Some(days.join(" to "))
    }

    /// Whether the variants were measured apart, and not in rounds that they shared.
    pub fn is_apart(&self) -> bool {
        self.design == Design::Sides || self.samples.first().is_some_and(|s| s.round.is_none())
    }

    /// The codes of the warnings that touch this workload under any of these variants.
    pub fn codes(&self, workload: &str, variants: &[&Levels]) -> Vec<Code> {
        let touches = |warning: &&Warning| variants.iter().any(|v| warning.touches(workload, v));
        let codes = self.warnings.iter().filter(touches).map(|w| w.code);
        IndexSet::<Code>::from_iter(codes).into_iter().collect()
    }

    /// The workloads that a load generator measured.
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        let loaded = self.rows.iter().filter(|row| row.metric == "client-cpu");
        loaded.map(|row| row.workload.as_str())
    }

    /// Whether a warning says that this server's variants could not take turns.
    pub fn ran_sequentially(&self, server: &str) -> bool {
        let mut warnings = self.warnings.iter();
        warnings.any(|it| it.code == Code::Sequential && it.workload.as_deref() == Some(server))
    }

    /// The level of the searched factor at this point of the trail.
    pub fn level_at(&self, point: Point) -> Option<&str> {
        let trail = self.trail.as_ref()?;
        let variant = self.variants.get(trail.variant(point)?)?;
        variant.levels.get(&trail.search.factor)
    }

    /// The index of `row`, which is added if it is new.
    pub fn row(&mut self, row: Row) -> u32 {
        self.rows.insert_full(row).0 as u32
    }
}
