//! `bisect`, and what `git bisect run` makes of `run`.

use super::output::Exit;
use super::run::{self, RunArgs};
use crate::error::Result;

const EXAMPLES: &str = "\
Examples:
  spectax bisect --vm --vary kernel=./kernels -w redis         # a folder, in version order
  spectax bisect --vary param.B=1..40 -- ./build-{B}/import    # builds, or anything in order
  spectax bisect --vm --level cmdline= --level 'cmdline=audit=0 nopti nosmt' -w syscall   # words";

/// Find the first level, or the fewest boot words, that bring a cost. Takes the flags of `run`
#[derive(clap::Args)]
#[command(
    before_help = EXAMPLES,
    mut_arg("vary", |flag| flag.help("The factor to search, with its levels in their order; kernel= also takes a folder")),
    mut_arg("rounds", |flag| flag.help("Give every step exactly this many rounds [default: as many as it needs]")),
    mut_arg("precision", |flag| flag.help("The half-width that the confirmation is to reach [default: a fifth of the change]")),
    mut_arg("breakdown", |flag| flag.hide(true)),
    mut_arg("baseline", |flag| flag.hide(true)),
)]
pub struct BisectArgs {
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: &BisectArgs) -> Result<Exit> {
    let mut draft = args.run.experiment.draft()?;
    draft.bisect = Some(args.run.report.margin);
    run::measure(&args.run, draft)
}

/// `run` with the flag that only it has.
#[derive(clap::Args)]
#[command(about = run::ABOUT, long_about = None, before_help = run::EXAMPLES)]
pub struct GitArgs {
    #[command(flatten)]
    pub run: RunArgs,
    /// Exit as `git bisect run` expects: 125 (skip) in place of 3 and 4, and 128 (abort) in place of 2
    #[arg(long, requires = "fail_above", help_heading = "Report")]
    git_bisect: bool,
}

/// From the raw arguments, since a mistyped flag must abort too: git takes 2 for a bad commit.
pub fn is_for_git() -> bool {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    own.any(|word| word == "--git-bisect")
}

pub fn code_for_git(exit: Exit) -> u8 {
    match exit {
        Exit::CouldNotRun | Exit::CouldNotTell => 125,
        Exit::BadInput => 128,
        exit => exit as u8,
    }
}
