//! Rows by workload and metric, each with one unit and one direction.

use indexmap::{IndexMap, IndexSet};

use super::text::excerpt;
use crate::error::{Error, Result};
use crate::record::Row;

#[derive(Default)]
pub struct Rows(IndexMap<(String, String), Row>);

impl Rows {
    pub fn add(&mut self, row: Row) -> Result<u32> {
        let entry = self.0.entry((row.workload.clone(), row.metric.clone()));
        let index = entry.index();
        let known = entry.or_insert_with(|| row.clone());
        let name = || excerpt(&format!("{} {}", row.workload, row.metric));
        if known.unit != row.unit {
            let (here, before) = (excerpt(row.unit.as_str()), excerpt(known.unit.as_str()));
            let message = format!(
                "mixed units: `{}` is in `{here}` here, and was in `{before}` before",
                name()
            );
            return Err(Error::usage(message)
                .hint("give it one unit, or give the two their own `metric` names"));
        }
        if known.better != row.better {
            let message = format!(
                "`{}` is better higher in one place and lower in another",
                name()
            );
            return Err(Error::usage(message).hint("give it the same `better` everywhere"));
        }
        known.primary |= row.primary;
        known.control |= row.control;
        Ok(index as u32)
    }

    pub fn finish(self) -> IndexSet<Row> {
        self.0.into_values().collect()
    }
}
