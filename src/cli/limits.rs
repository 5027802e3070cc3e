//! `--fail-above`.

use super::output::{self, Exit};
use crate::answer::analysis::{self, Comparison, Gate, Limit, Report};
use crate::error::Result;
use crate::prose::{distinct, list, printable};
use crate::record::Row;
use crate::{report, suggest};

#[derive(clap::Args)]
pub struct LimitFlag {
    /// Exit with 1 if a primary metric is worse by more than this, and with 4 if the data cannot tell. With ROW=, for that workload or metric; may be repeated
    #[arg(long, value_name = "[ROW=]PERCENT", value_parser = output::flag(Limit::parse))]
    pub fail_above: Vec<Limit>,
}

impl LimitFlag {
    /// A misspelt row would pass for ever.
    pub fn check<'a>(&self, rows: impl Iterator<Item = &'a Row> + Clone) -> Result<()> {
        let names = || {
            let both = |row: &Row| {
                [
                    row.workload.clone(),
                    format!("{} {}", row.workload, row.metric),
                ]
            };
            distinct(rows.clone().flat_map(both))
        };
        self.refuse(
            |limit| rows.clone().any(|row| limit.fit(row).is_some()),
            names,
        )
    }

    /// Before any time is spent measuring.
    pub fn check_workloads(&self, workloads: &[String]) -> Result<()> {
        let is_known = |limit: &Limit| workloads.iter().any(|name| limit.metric_of(name).is_some());
        self.refuse(is_known, || workloads.to_vec())
    }

    fn refuse(
        &self,
        is_known: impl Fn(&Limit) -> bool,
        names: impl Fn() -> Vec<String>,
    ) -> Result<()> {
        let mut unknown = self.fail_above.iter().filter(|limit| !is_known(limit));
        match unknown.find_map(|limit| limit.name.as_ref()) {
            Some(name) => Err(
                suggest::unknown("row", name, names().iter().map(String::as_str))
                    .at("--fail-above"),
            ),
            None => Ok(()),
        }
    }

    /// As values for another spectax.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.fail_above.iter().map(|Limit { name, share }| {
            let name = name.as_ref().map(|name| format!("{name}="));
            format!("{}{}%", name.unwrap_or_default(), share * 100.0)
        })
    }

    /// Says on stderr what `judge` finds, if there are limits.
    pub fn apply(&self, judge: impl FnOnce(&[Limit]) -> (Exit, String)) -> Exit {
        if self.fail_above.is_empty() {
            return Exit::Done;
        }
        let (exit, finding) = judge(&self.fail_above);
        let word = match exit {
            Exit::Done => "passed",
            Exit::AboveLimit => "failed",
            _ => "cannot tell",
        };
        output::log(&format!("--fail-above {word}: {}", printable(&finding)));
        exit
    }

    pub fn apply_to(&self, report: &Report) -> Exit {
        self.apply(|limits| finding(analysis::gate(report, limits)))
    }
}

fn finding(gate: Gate) -> (Exit, String) {
    let names = |rows: Vec<&Comparison>| {
        let named = |c: &&Comparison| {
            let variant = c.other.levels.apart_from(&c.baseline.levels);
            format!("{} ({variant})", report::name(&c.row))
        };
        list(rows.iter().map(named), 5)
    };
    let why = match gate {
        Gate::Passed => {
            return (
                Exit::Done,
                "every primary row is within the limit".to_owned(),
            );
        }
        Gate::Above(rows) => {
            return (
                Exit::AboveLimit,
                format!("past the limit in {}", names(rows)),
            );
        }
        Gate::Doubted(code, rows) => format!(
            "{} is in doubt; mend what its warning names, or waive it with `--trust {}`",
            names(rows),
            code.name()
        ),
        Gate::Undecided(rows) => format!("the data allow either answer for {}", names(rows)),
        Gate::Unmatched => "a primary row was found on one side only".to_owned(),
        Gate::NotMeasured(name) => format!("{name} did not run"),
        Gate::NothingCompared => "no primary row was compared".to_owned(),
    };
    (Exit::CouldNotTell, why)
}
