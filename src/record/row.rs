use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Unit;

/// The direction in which a metric improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Lower,
    Higher,
}

/// One metric of one workload: a line of a report.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub workload: String,
    pub metric: String,
    /// `s`, `1/s`, `B/s`, `B`, `count`, or the source's own.
    #[schemars(with = "String")]
    pub unit: Unit,
    pub better: Better,
    /// One of the workload's headline metrics.
    pub primary: bool,
    /// Register-only work that no mitigation should move.
    pub control: bool,
}

impl Row {
    /// A row that is neither primary nor a control. Rates are better higher, all else lower.
    pub fn new(workload: &str, metric: &str, unit: &str) -> Self {
        let unit = Unit::from(unit.to_owned());
        Self {
            workload: workload.to_owned(),
            metric: metric.to_owned(),
            better: if unit.is_rate() {
                Better::Higher
            } else {
                Better::Lower
            },
            unit,
            primary: false,
            control: false,
        }
    }

    /// Primary and no control: what the user came to learn about.
    pub fn is_headline(&self) -> bool {
        self.primary && !self.control
    }

    pub fn primary(self) -> Self {
        Self {
            primary: true,
            ..self
        }
    }
}
