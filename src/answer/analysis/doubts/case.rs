//! What a check is given.

use crate::answer::analysis::cells::Cell;
use crate::answer::analysis::contrast::Contrast;
use crate::answer::analysis::pairs::Pair;
use crate::record::{Dataset, Row, Work};

/// One row under two variants, before it has a verdict.
pub struct Case<'a> {
    pub data: &'a Dataset,
    pub pair: Pair,
    pub row: &'a Row,
    /// The baseline's values, and the other variant's.
    pub sides: [&'a Cell; 2],
    pub contrast: &'a Contrast,
    pub margin: f64,
}

impl Case<'_> {
    /// The baseline and the other variant, as a message names them.
    pub fn names(&self) -> [String; 2] {
        self.pair.names(self.data)
    }

    /// The signs of what the row's workload did on each side, round by round.
    pub fn work(&self) -> [&[Work]; 2] {
        let of = |variant: usize| self.data.variants[variant].work.get(&self.row.workload);
        [self.pair.baseline, self.pair.other]
            .map(|variant| of(variant).map_or(&[][..], Vec::as_slice))
    }

    /// The row, as a message names it.
    pub fn subject(&self) -> String {
        match self.row.metric.as_str() {
            "" | "value" => self.row.workload.clone(),
            metric => format!("{} {metric}", self.row.workload),
        }
    }
}
