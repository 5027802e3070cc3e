//! The command line. Only this module prints reports and picks exit codes.

mod advise;
mod bisect;
mod explain;
mod flags;
mod fleet;
mod hyperfine;
mod inspect;
mod limits;
mod list;
mod manual;
mod output;
mod own_flags;
mod plan;
mod predict;
mod progress;
mod report;
mod restore;
mod run;
mod trend;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::agent;
use crate::error::{ErrorKind, Result};
use output::Exit;

const EXAMPLES: &str = "\
Examples:
  spectax run                                        # a first answer, with no root
  spectax run --vary seccomp -- tar cf /dev/null .   # a switch, on a command of your own
  spectax run --vm --vary mitigations -w redis       # all off and on, over boots of a guest
  spectax compare before/ after/                     # output that you already have
  spectax advise                                     # what the kernel's command line should say
  spectax inspect                                    # what runs here, and what can be switched";

const EXIT_CODES: &str = "\
Exit codes: 0 done, 1 --fail-above tripped, 2 bad usage or input, 3 could not be run or a switch
did not hold, 4 --fail-above could not tell, 130 interrupted.";

/// Measure what CPU-vulnerability mitigations, or a kernel update, cost on your machine and your workload
#[derive(Parser)]
#[command(name = "spectax", version, max_term_width = 100, before_help = EXAMPLES, after_help = EXIT_CODES)]
#[command(mut_subcommand("advise", advise::hide_flags))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Inspect(inspect::InspectArgs),
    Advise(Box<advise::AdviseArgs>),
    Restore(restore::RestoreArgs),
    Run(Box<bisect::GitArgs>),
    Explain(Box<explain::ExplainArgs>),
    Bisect(Box<bisect::BisectArgs>),
    Resume(run::ResumeArgs),
    Report(report::ReportArgs),
    Compare(report::CompareArgs),
    Trend(trend::TrendArgs),
    Predict(predict::PredictArgs),
    List(list::ListArgs),
    Warnings(manual::WarningsArgs),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    #[command(hide = true)]
    Agent,
    #[command(hide = true)]
    Namer,
    #[command(hide = true, disable_help_flag = true)]
    GuestInit {
        /// What the kernel did not know on its command line.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _words: Vec<std::ffi::OsString>,
    },
    #[command(hide = true)]
    Load {
        task: String,
    },
    #[command(hide = true)]
    Worker {
        workload: String,
        folder: std::path::PathBuf,
    },
}

pub fn main() -> ExitCode {
    let code = |exit| match bisect::is_for_git() {
        true => ExitCode::from(bisect::code_for_git(exit)),
        false => ExitCode::from(exit as u8),
    };
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            let command = std::env::args_os().nth(1).unwrap_or_default();
            match hyperfine::translate(&error, &command.to_string_lossy()) {
                Some(translated) => output::error(&translated),
                None => drop(error.print()),
            }
            return code(Exit::BadInput);
        }
        Err(help) => help.exit(),
    };
    let exit = dispatch(command).unwrap_or_else(|error| {
        output::error(&error);
        match error.kind {
            ErrorKind::Usage => Exit::BadInput,
            ErrorKind::Failed | ErrorKind::Unsupported => Exit::CouldNotRun,
            ErrorKind::Interrupted => Exit::Interrupted,
        }
    });
    code(exit)
}

fn dispatch(command: Command) -> Result<Exit> {
    let done = match command {
        Command::Inspect(args) => inspect::run(&args),
        Command::Advise(args) => return advise::run(&args),
        Command::Restore(args) => restore::run(&args),
        Command::Run(args) => return run::run(&args.run),
        Command::Explain(args) => return explain::run(&args),
        Command::Bisect(args) => return bisect::run(&args),
        Command::Resume(args) => return run::resume(&args),
        Command::List(args) => list::run(&args),
        Command::Warnings(args) => manual::warnings(&args),
        Command::Completions(args) => manual::completions(&args, Cli::command()),
        Command::Man(args) => manual::man(&args, Cli::command()),
        Command::Report(args) => return report::report(&args),
        Command::Compare(args) => return report::compare(&args),
        Command::Trend(args) => return trend::run(&args),
        Command::Predict(args) => predict::run(&args),
        Command::Worker { workload, folder } => agent::workload::serve_worker(&workload, &folder),
        Command::Load { task } => agent::load::run(&task),
        Command::GuestInit { .. } => Err(agent::guest::init(output::error)),
        Command::Namer => agent::serve_names(),
        Command::Agent => agent::serve(),
    };
    done.map(|()| Exit::Done)
}
