//! `report` and `compare`, and the flags of every command that prints a report.

use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::fleet;
use super::limits::LimitFlag;
use super::output::{self, Exit};
use crate::answer::analysis::{self, Criteria, Report};
use crate::answer::bisect;
use crate::answer::explain::{Explained, Rerun, explain};
use crate::error::{Error, Result};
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
    /// A heading for the report
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    pub limits: LimitFlag,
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
            ("title", self.title.clone()),
        ];
        let word = |(flag, value): (_, Option<String>)| Some(format!("--{flag}={}", value?));
        let trusted = (self.trust.codes.iter()).map(|code| ("trust", Some(code.name().to_owned())));
        let limits = self.limits.words().map(|limit| ("fail-above", Some(limit)));
        (values.into_iter().chain(limits).chain(trusted))
            .filter_map(word)
            .collect()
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
                let mut found = bisect::conclude(data, trail, self.criteria());
                found.report.title.clone_from(&self.title);
                output::print(&report::bisect::render(self.format, &found, data, trail)?)?;
                found.report
            }
            None => {
                let report = self.analyse(data, baseline);
                output::print(&report::render(self.format, &report, data, baseline)?)?;
                report
            }
        };
        self.limits.check(data.rows.iter())?;
        Ok(self.limits.apply_to(&report))
    }

    fn analyse(&self, data: &Dataset, baseline: usize) -> Report {
        Report {
            title: self.title.clone(),
            ..analysis::analyse(data, baseline, self.criteria())
        }
    }

    /// The same with the causes of each change.
    pub fn print_explained(
        &self,
        data: &Dataset,
        rerun: Option<&Rerun>,
    ) -> Result<(Explained, Exit)> {
        let baseline = self.baseline(data)?;
        let report = self.analyse(data, baseline);
        let explained = explain(data, report, baseline, rerun);
        output::print(&report::explain::render(
            self.format,
            &explained,
            data,
            baseline,
        )?)?;
        self.limits.check(data.rows.iter())?;
        let exit = self.limits.apply_to(&explained.report);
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
        flags.title.clone(),
    )?;
    Ok(match flags.limits.fail_above[..] {
        [] => Exit::Done,
        _ => fleet::gate(&fleet, |report| flags.limits.apply_to(report)),
    })
}

pub fn compare(args: &CompareArgs) -> Result<Exit> {
    let sides = [std::slice::from_ref(&args.before), &args.after].concat();
    args.flags.print(&import::load_sides(&sides)?)
}
