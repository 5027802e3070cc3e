//! `trend`.

use std::path::PathBuf;

use super::limits::LimitFlag;
use super::output::{self, Exit};
use crate::answer::trend::{self, FEWEST, RECENT, Shift, Trend, TrendGate};
use crate::error::Result;
use crate::prose::list;
use crate::quantity;
use crate::record::import;
use crate::report::{self, Format, series_name};

const EXAMPLES: &str = "\
Examples:
  spectax trend nightly/                          # a folder with a file for each night
  spectax trend times.csv --format html > t.html  # a table with a column of dates
  spectax trend nightly/ --fail-above 5%          # fail on a recent shift";

/// Find when nightly results shifted, and what changed with them
#[derive(clap::Args)]
#[command(
    before_help = EXAMPLES,
    mut_arg("fail_above", |flag| flag.help("Exit with 1 if one shift among a row's last 7 points is worse than this, and with 4 if the data cannot tell. With ROW=, for that workload or metric")),
)]
pub struct TrendArgs {
    /// Results files, other tools' output or tables with dates; or folders of them
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
    /// A shift within this much either way is not listed. A lower --fail-above lowers it
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = output::flag(quantity::percent))]
    margin: f64,
    /// A heading for the report
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    limits: LimitFlag,
}

pub fn run(args: &TrendArgs) -> Result<Exit> {
    let history = import::load_history(&args.paths)?;
    args.limits.check(history.rows.iter())?;
    let grows = args.paths.iter().any(|path| path.is_dir());
    let limits = args.limits.fail_above.iter().map(|limit| limit.share);
    let mut trend = trend::trend(&history, limits.fold(args.margin, f64::min), grows)?;
    trend.title.clone_from(&args.title);
    output::print(&report::trend::render(args.format, &trend, &history)?)?;
    Ok(args
        .limits
        .apply(|limits| finding(&trend, trend::gate(&trend, limits))))
}

fn finding(trend: &Trend, gate: TrendGate) -> (Exit, String) {
    let names = |shifts: Vec<&Shift>| {
        let named =
            |it: &&Shift| format!("{} since {}", series_name(&trend.series[it.series]), it.at);
        list(shifts.iter().map(named), 5)
    };
    match gate {
        TrendGate::Passed => (
            Exit::Done,
            format!("no shift past the limit among the last {RECENT} points"),
        ),
        TrendGate::Above(shifts) => (
            Exit::AboveLimit,
            format!("past the limit in {}", names(shifts)),
        ),
        TrendGate::Undecided(shifts) => (
            Exit::CouldNotTell,
            format!("the data allow either answer for {}", names(shifts)),
        ),
        TrendGate::TooNew(series) => {
            let names = list(series.into_iter().map(series_name), 5);
            (
                Exit::CouldNotTell,
                format!(
                    "the latest of {names} is past the limit, and it takes {FEWEST} points to tell a shift from a stray"
                ),
            )
        }
        TrendGate::Failing(series) => {
            let names = list(series.into_iter().map(series_name), 5);
            (
                Exit::CouldNotTell,
                format!("the last night gave no value above zero for {names}"),
            )
        }
        TrendGate::TooFew => (
            Exit::CouldNotTell,
            format!("no current row with a limit has {} points", 2 * FEWEST),
        ),
    }
}
