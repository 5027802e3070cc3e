//! How much worse each row may get.

use crate::error::{Error, Result};
use crate::quantity;
use crate::record::Row;

/// One `--fail-above`: `5%` for every primary row, or `redis SET=10%` for those of one name.
#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub name: Option<String>,
    pub share: f64,
}

/// Between a workload and its metric.
const JOINTS: [char; 4] = [' ', ':', '/', '.'];

impl Limit {
    pub fn parse(text: &str) -> Result<Self> {
        // A workload's name may hold its options.
        let (name, share) = text
            .rsplit_once('=')
            .map_or((None, text), |(name, share)| (Some(name.trim()), share));
        if name == Some("") {
            return Err(Error::usage("no row is named before the `=`")
                .hint("write it like 5%, redis=10% or 'make max-rss=20%'"));
        }
        let (name, share) = (name.map(str::to_owned), quantity::percent(share)?);
        Ok(Self { name, share })
    }

    /// What is left of its name after `workload`: nothing, or a metric.
    pub fn metric_of(&self, workload: &str) -> Option<&str> {
        let (own, rest) = self.name.as_ref()?.split_at_checked(workload.len())?;
        let metric = if rest.is_empty() {
            rest
        } else {
            rest.strip_prefix(JOINTS)?.trim()
        };
        own.eq_ignore_ascii_case(workload).then_some(metric)
    }

    /// How closely it names `row`, if it applies to it.
    pub fn fit(&self, row: &Row) -> Option<u8> {
        match (&self.name, self.metric_of(&row.workload)) {
            (None, _) => row.is_headline().then_some(0),
            (_, Some("")) => row.primary.then_some(1),
            (_, metric) => metric?.eq_ignore_ascii_case(&row.metric).then_some(2),
        }
    }
}

/// The limit that names `row` most closely. A row without one is not looked at.
pub fn limit_of(limits: &[Limit], row: &Row) -> Option<f64> {
    let fitting = limits
        .iter()
        .filter_map(|limit| Some((limit.fit(row)?, limit.share)));
    fitting.max_by_key(|(fit, _)| *fit).map(|(_, share)| share)
}

#[cfg(test)]
impl From<f64> for Limit {
    fn from(share: f64) -> Self {
        Self { name: None, share }
    }
}
