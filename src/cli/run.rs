//! `run` and `resume`.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::flags::ExperimentFlags;
use super::progress::Progress;
use super::report::ReportFlags;
use super::{Exit, output, plan};
use crate::agent::process;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::host::HostState;
use crate::plan::schedule::Budget;
use crate::plan::{Draft, Experiment};
use crate::prose::count;
use crate::prose::printable_lines;
use crate::random;
use crate::record::Dataset;
use crate::record::results::{Contents, Writer};
use crate::report::{inspect::Inspection, inspect_text};
use crate::run::{self, Consent, Observer, Saved, Stage};

const EXAMPLES: &str = "\
Examples:
  spectax run                                        # what one process can switch here
  spectax run --vary seccomp -- tar cf /dev/null .   # a command of your own
  spectax run --vm --vary pti -w redis               # PTI off and on, over boots of a guest
  spectax run -w quick -o before.jsonl               # a baseline, to compare after an update
  spectax run --breakdown --on ssh://db1 --allow-reboot   # a bill for each mitigation";

/// Measure workloads under each level of some factors, and report the cost
#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct RunArgs {
    /// The results file, which must be new [default: a name from the time]
    #[arg(short, long, value_name = "RESULTS")]
    output: Option<PathBuf>,
    /// Show the variants, every change and boot, and the expected time; measure nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    experiment: ExperimentFlags,
    #[command(flatten, next_help_heading = "Changing the machine")]
    consent: Consent,
    #[command(flatten, next_help_heading = "Report")]
    report: ReportFlags,
}

/// Go on with a run after an interruption or a reboot
#[derive(clap::Args)]
pub struct ResumeArgs {
    /// The run's results file
    results: PathBuf,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten, next_help_heading = "Report")]
    report: ReportFlags,
}

/// Ends whatever is still running below us when the command ends, however it ends.
struct Supervision;

impl Supervision {
    fn start() -> Result<Self> {
        process::adopt_orphans();
        process::stop_on_signals().map(|()| Self)
    }
}

impl Drop for Supervision {
    fn drop(&mut self) {
        process::end_descendants();
    }
}

pub fn run(args: &RunArgs) -> Result<Exit> {
    let started = Instant::now();
    let draft = args.experiment.draft()?;
    let path = args.output.clone().unwrap_or_else(fresh_name);
    if path.symlink_metadata().is_ok() {
        return Err(Writer::exists(&path));
    }
    let _supervision = Supervision::start()?;
    let experiment = complete(draft, args)?;
    args.report.check(&Dataset::from(&experiment.outline()))?;
    let mut stage = Stage::new(&experiment)?;
    let mut progress = Progress::new();
    stage.look_for_other_runs(&experiment.targets, None, &mut progress)?;
    if !args.dry_run {
        stage.check_effect(&experiment)?;
        stage.check(args.consent, &mut progress)?;
    }
    let changes = stage.describe(&experiment)?;
    if args.dry_run {
        if let Err(Error { message, hint, .. }) = stage.check_effect(&experiment) {
            progress.log(&format!(
                "This run would be refused. {message}: {}",
                hint.unwrap_or_default()
            ));
        }
        return output::print(&printable_lines(&plan::render(&experiment, &changes)))
            .map(|()| Exit::Done);
    }
    let (writer, saved) = run::create(&path, &experiment, &mut progress)?;
    progress.log(&format!(
        "Budget: {}. Results: {}",
        Budget::of(&experiment),
        path.display()
    ));
    go(
        stage,
        saved,
        writer,
        progress,
        started,
        args.consent,
        &args.report,
    )
}

pub fn resume(args: &ResumeArgs) -> Result<Exit> {
    let started = Instant::now();
    let path = std::path::absolute(&args.results).bad_input("find the results file")?;
    let mut writer = Writer::reopen(&path)?;
    let so_far = writer.contents();
    args.report.check(&so_far.data)?;
    if so_far.done {
        output::log("This run is complete.");
        return args.report.print(&so_far.data);
    }
    let mut saved =
        Saved::load(&so_far.header).map_err(|error| error.at(args.results.display()))?;
    let folder = Path::new(&saved.folder);
    std::env::set_current_dir(folder).cannot(format_args!(
        "enter {}, where the run was started",
        folder.display()
    ))?;
    if let Some(path) = &saved.path {
        // SAFETY: no other thread has been started yet.
        unsafe { std::env::set_var("PATH", path) };
    }
    let _supervision = Supervision::start()?;
    let mut progress = Progress::new();
    let rounds = so_far.rounds;
    let mut take_up = || {
        let mut stage = Stage::new(&saved.experiment)?;
        stage.look_for_other_runs(&saved.experiment.targets, Some(&saved.id), &mut progress)?;
        stage.recall(&saved);
        stage.check(args.consent, &mut progress).map(|()| stage)
    };
    let stage = match take_up() {
        Ok(stage) => stage,
        Err(failure) => {
            let (saved, writer) = (&mut saved, &mut writer);
            return stopped(run::abandon(
                failure,
                args.consent,
                saved,
                writer,
                &mut progress,
            ));
        }
    };
    progress.log(&format!(
        "Going on after {}. Budget for the whole run: {}.",
        count(rounds, "complete round"),
        Budget::of(&saved.experiment)
    ));
    go(
        stage,
        saved,
        writer,
        progress,
        started,
        args.consent,
        &args.report,
    )
}

fn complete(mut draft: Draft, args: &RunArgs) -> Result<Experiment> {
    let study =
        args.experiment.study.is_some() && args.experiment.vary.is_empty() && !draft.breakdown;
    if study && draft.targets.vm.is_none() {
        let host = Stage::survey(&draft, false)?;
        draft.choose_pti_switch(
            &host,
            args.consent.allow_system_changes,
            args.consent.allow_reboot || args.dry_run,
        )?;
    }
    let host = if draft.depends_on_host() {
        Stage::survey(&draft, true)?
    } else {
        HostState::default()
    };
    if draft.is_bare() && !args.dry_run {
        output::log(&inspect_text::summary(&Inspection::of(&host)));
    }
    draft.complete(&host)
}

fn go(
    stage: Stage,
    mut saved: Saved,
    mut writer: Writer,
    mut progress: Progress,
    started: Instant,
    consent: Consent,
    report: &ReportFlags,
) -> Result<Exit> {
    saved.report_flags = report.words();
    let ran = run::run(stage, &mut saved, &mut writer, &mut progress, started);
    drop(progress);
    let (Contents { data, rounds, .. }, path) = (writer.contents(), writer.path().display());
    let complete = count(rounds, "complete round");
    let resume = consent.resume_command(writer.path());
    match ran {
        Ok(()) => report.print(data),
        Err(error) if error.kind == ErrorKind::Rebooting => stopped(error),
        Err(error) if error.kind == ErrorKind::Interrupted => {
            if *rounds > 0 {
                report.print(data)?;
            }
            output::log(&format!(
                "Interrupted after {complete}. `{resume}` goes on."
            ));
            Ok(Exit::Interrupted)
        }
        Err(error) if error.resumable => Err(error),
        Err(error) if *rounds > 0 || saved.experiment.reboots() => {
            output::log(&format!(
                "{path} holds {complete}: `spectax report` shows what there is, and `{resume}` goes on."
            ));
            Err(error)
        }
        Err(error) => {
            // A file with no round in it would only block the next try.
            let _ = std::fs::remove_file(writer.path());
            saved.remove();
            Err(error)
        }
    }
}

/// A reboot of this machine stops the run, but is no failure.
fn stopped(error: Error) -> Result<Exit> {
    if error.kind != ErrorKind::Rebooting {
        return Err(error);
    }
    output::log(&printable_lines(&error.message));
    Ok(Exit::Interrupted)
}

/// The last part keeps apart two runs that start in one second.
fn fresh_name() -> PathBuf {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = now.replace(['-', ':', 'Z'], "").replace('T', "-");
    format!("spectax-{time}-{:03x}.jsonl", random::number() % 0x1000).into()
}
