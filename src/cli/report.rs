//! `report` and `compare`, and the flags of every command that prints a report.

use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::fleet;
use super::output::{self, Exit};
use crate::answer::analysis::{self, Comparison, Criteria, Gate, Report};
use crate::answer::bisect;
use crate::answer::explain::{Explained, Rerun, explain};
use crate::error::{Error, Result};
use crate::prose::{list, printable};
use crate::quantity;
use crate::record::{Code, Dataset, import};
use crate::report::{self, Format};

/// Report a results file, a table, or another tool's output
#[derive(clap::Args)]
pub struct ReportArgs {
    /// Files, or folders of them. Several runs of the same thing are repeats
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    /// Take each file as the host it is named after: group the hosts, and name those that stand out
    #[arg(long)]
    fleet: bool,
    #[command(flatten)]
    flags: ReportFlags,
}

/// Compare results from before and after a change
#[derive(clap::Args)]
pub struct CompareArgs {
    /// The baseline: a file, or a folder of repeats
    before: PathBuf,
    /// Each side to compare with it
    #[arg(required = true)]
    after: Vec<PathBuf>,
    #[command(flatten)]
    flags: ReportFlags,
}

// The flags of every command that prints a report.
#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportFlags {
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
    /// The variant to compare the others with. Factors left out take their first level
    #[arg(long, value_name = "FACTOR=LEVEL[,...]")]
    pub baseline: Option<String>,
    /// A change within this much either way counts as the same
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = output::flag(quantity::percent))]
    pub margin: f64,
    /// Exit with 1 if a primary metric is worse by more than this, and with 4 if the data cannot tell
    #[arg(long, value_name = "PERCENT", value_parser = output::flag(quantity::percent))]
    pub fail_above: Option<f64>,
    #[command(flatten)]
    trust: TrustFlag,
}

#[derive(clap::Args)]
pub struct TrustFlag {
    /// Give a verdict in spite of this doubt; the report says that it was waived
    #[arg(long = "trust", value_name = "CODE", value_delimiter = ',', ignore_case = true, value_parser = doubt())]
    pub codes: Vec<Code>,
}

fn doubt() -> impl TypedValueParser<Value = Code> {
    PossibleValuesParser::new(Code::DOUBTS.map(Code::name)).try_map(|name| {
        let named = |code: &Code| code.name().eq_ignore_ascii_case(&name);
        Code::DOUBTS.into_iter().find(named).ok_or("no such doubt")
    })
}

impl ReportFlags {
    /// Refuses flags that do not fit these factors and variants, before any time is spent measuring.
    pub fn check(&self, data: &Dataset) -> Result<()> {
        self.baseline(data).map(drop)
    }

    /// As arguments for another spectax.
    pub fn words(&self) -> Vec<String> {
        let percent = |share: f64| format!("{}%", share * 100.0);
        let format = self.format.to_possible_value();
        let values = [
            ("format", format.map(|format| format.get_name().to_owned())),
            ("baseline", self.baseline.clone()),
            ("margin", Some(percent(self.margin))),
            ("fail-above", self.fail_above.map(percent)),
        ];
        let word = |(flag, value): (_, Option<String>)| Some(format!("--{flag}={}", value?));
        let trusted = (self.trust.codes.iter()).map(|code| ("trust", Some(code.name().to_owned())));
        values.into_iter().chain(trusted).filter_map(word).collect()
    }

    pub fn criteria(&self) -> Criteria<'_> {
        Criteria {
            margin: self.margin,
            trusted: &self.trust.codes,
        }
    }

    /// Analyses, prints, and applies `--fail-above`.
    pub fn print(&self, data: &Dataset) -> Result<Exit> {
        if !data.profiles.is_empty() && !data.is_apart() {
            return self.print_explained(data, None).map(|(_, exit)| exit);
        }
        let baseline = self.baseline(data)?;
        let report = match &data.trail {
            Some(trail) => {
                let found = bisect::conclude(data, trail, self.criteria());
                output::print(&report::bisect::render(self.format, &found, data, trail)?)?;
                found.report
            }
            None => {
                let report = analysis::analyse(data, baseline, self.criteria());
                output::print(&report::render(self.format, &report, data, baseline)?)?;
                report
            }
        };
        let gate = |limit| apply_limit(&report, limit);
        Ok(self.fail_above.map_or(Exit::Done, gate))
    }

    /// The same with the causes of each change.
    pub fn print_explained(
        &self,
        data: &Dataset,
        rerun: Option<&Rerun>,
    ) -> Result<(Explained, Exit)> {
        let baseline = self.baseline(data)?;
        let report = analysis::analyse(data, baseline, self.criteria());
        let explained = explain(data, report, baseline, rerun);
        output::print(&report::explain::render(
            self.format,
            &explained,
            data,
            baseline,
        )?)?;
        let gate = |limit| apply_limit(&explained.report, limit);
        let exit = self.fail_above.map_or(Exit::Done, gate);
        Ok((explained, exit))
    }

    fn baseline(&self, data: &Dataset) -> Result<usize> {
        let wanted = self.baseline.as_deref();
        if wanted.is_some() && data.trail.is_some() {
            return Err(
                Error::usage("a search compares each level with the one before it")
                    .hint("leave out --baseline"),
            );
        }
        wanted.map_or(Ok(0), |wanted| analysis::find_baseline(data, wanted))
    }
}

fn apply_limit(report: &Report, limit: f64) -> Exit {
    let names = |rows: Vec<&Comparison>| {
        let named = |c: &&Comparison| {
            let variant = c.other.levels.apart_from(&c.baseline.levels);
            format!("{} ({variant})", report::name(&c.row))
        };
        printable(&list(rows.iter().map(named), 5))
    };
    let cannot_tell = |why: &str| (Exit::CouldNotTell, format!("cannot tell: {why}"));
    let (exit, finding) = match analysis::gate(report, limit) {
        Gate::Passed => (
            Exit::Done,
            "passed: every primary row is within the limit".to_owned(),
        ),
        Gate::Above(rows) => (
            Exit::AboveLimit,
            format!("failed: past the limit in {}", names(rows)),
        ),
        Gate::Doubted(code, rows) => cannot_tell(&format!(
            "{} is in doubt; mend what its warning names, or waive it with `--trust {}`",
            names(rows),
            code.name()
        )),
        Gate::Undecided(rows) => {
            cannot_tell(&format!("the data allow either answer for {}", names(rows)))
        }
        Gate::Unmatched => cannot_tell("a primary row was found on one side only"),
        Gate::NotMeasured(name) => cannot_tell(&format!("{} did not run", printable(name))),
        Gate::NothingCompared => cannot_tell("no primary row was compared"),
    };
    output::log(&format!("--fail-above {finding}"));
    exit
}

pub fn report(args: &ReportArgs) -> Result<Exit> {
    let flags = &args.flags;
    if !args.fleet {
        return flags.print(&import::load(&args.paths)?);
    }
    let fleet = fleet::print(
        &args.paths,
        flags.format,
        flags.baseline.as_deref(),
        flags.criteria(),
    )?;
    Ok(flags.fail_above.map_or(Exit::Done, |limit| {
        fleet::gate(&fleet, |report| apply_limit(report, limit))
    }))
}

pub fn compare(args: &CompareArgs) -> Result<Exit> {
    let sides = [std::slice::from_ref(&args.before), &args.after].concat();
    args.flags.print(&import::load_sides(&sides)?)
}
