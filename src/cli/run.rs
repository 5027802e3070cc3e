//! `run` and `resume`.

use std::path::PathBuf;
use std::time::SystemTime;

use super::flags::ExperimentFlags;
use super::output::{self, Exit};
use super::plan;
use super::progress::Progress;
use super::report::ReportFlags;
use crate::agent::process;
use crate::error::{Context, Result};
use crate::plan::{Draft, Experiment};
use crate::prose::{count, printable_lines};
use crate::random;
use crate::record::results::Writer;
use crate::record::{Dataset, Design};
use crate::report::{inspect::Inspection, inspect_text};
use crate::run::{Consent, Controller, Ended, Flow, Run, check_study, survey};

pub const ABOUT: &str = "Measure workloads under each level of some factors, and report the cost";
pub const EXAMPLES: &str = "\
Examples:
  spectax run                                        # what one process can switch here
  spectax run --vary seccomp -- tar cf /dev/null .   # a command of your own
  spectax run -c 'gzip -1 <log' -c 'gzip -9 <log'    # two lines, one against the other
  spectax run --vary param.N=1..8 -- make -B -j{N}   # a sweep
  spectax run --vm --vary mitigations -w redis       # all off and on, over boots of a guest
  spectax run -w quick -o before.jsonl               # a baseline, to compare after an update
  spectax run --breakdown --on ssh://db1 --allow-reboot   # a bill for each mitigation";

#[derive(clap::Args)]
pub struct RunArgs {
    /// The results file, which must be new [default: a name from the time]
    #[arg(short, long, value_name = "RESULTS")]
    output: Option<PathBuf>,
    /// Show the variants, every change and boot, and the expected time; measure nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub experiment: ExperimentFlags,
    #[command(flatten, next_help_heading = "Changing the machine")]
    consent: Consent,
    #[command(flatten, next_help_heading = "Report")]
    pub report: ReportFlags,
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

pub fn run(args: &RunArgs) -> Result<Exit> {
    measure(args, args.experiment.draft()?)
}

/// Runs `draft` as these flags say.
pub fn measure(args: &RunArgs, draft: Draft) -> Result<Exit> {
    measure_for(args, draft, |data, _| args.report.print(data))
}

/// The same, with `print` to report it.
pub fn measure_for(
    args: &RunArgs,
    mut draft: Draft,
    print: impl Fn(&Dataset, &Experiment) -> Result<Exit>,
) -> Result<Exit> {
    let path = args.output.clone().unwrap_or_else(fresh_name);
    if path.symlink_metadata().is_ok() {
        return Err(Writer::exists(&path));
    }
    let (flags, consent) = (&args.experiment, args.consent);
    let varies_pti = draft.factors.iter().any(|factor| factor.name == "pti");
    let study = flags.study.is_some() && flags.vary.is_empty() && varies_pti;
    let plan = |controller: &Controller| {
        let on_machine = draft.targets.vm.is_none();
        if study && (on_machine || !args.dry_run) {
            let host = survey(&draft, controller)?;
            if on_machine {
                let reboots = consent.allow_reboot || args.dry_run;
                draft.choose_pti_switch(&host, consent.allow_system_changes, reboots)?;
            }
            if !args.dry_run {
                check_study(&draft, &host)?.inspect(|hint| output::log(hint));
            }
        }
        Run::plan(draft, controller, |experiment, host| {
            if experiment.design == Design::OneAtATime && !args.dry_run {
                output::log(&inspect_text::summary(&Inspection::of(host)));
            }
            let outline = experiment.outline();
            args.report.limits.check_workloads(&outline.workloads)?;
            args.report.check(&Dataset::from(&outline))
        })
    };
    if args.dry_run {
        let (experiment, changes) =
            supervised(consent, |controller| plan(controller)?.preview()).map_err(Ended::error)?;
        output::print(&printable_lines(&plan::render(&experiment, &changes)))?;
        return Ok(Exit::Done);
    }
    drive(consent, print, |controller| {
        plan(controller)?.start(&path, args.report.words())
    })
}

pub fn resume(args: &ResumeArgs) -> Result<Exit> {
    let path = std::path::absolute(&args.results).bad_input("find the results file")?;
    let results = Writer::reopen(&path)?;
    let so_far = results.contents();
    args.report.check(&so_far.data)?;
    if so_far.done {
        output::log("This run is complete.");
        return args.report.print(&so_far.data);
    }
    let print = |data: &Dataset, _: &Experiment| args.report.print(data);
    drive(args.consent, print, |controller| {
        Run::resume(results, args.report.words(), controller)
    })
}

/// Ends whatever `work` leaves running below us.
pub fn supervised<T>(consent: Consent, work: impl FnOnce(&Controller) -> Flow<T>) -> Flow<T> {
    process::adopt_orphans();
    let done = work(&Progress::controller(consent)?);
    process::end_descendants();
    done
}

fn drive(
    consent: Consent,
    print: impl Fn(&Dataset, &Experiment) -> Result<Exit>,
    start: impl FnOnce(&Controller) -> Flow<Run>,
) -> Result<Exit> {
    let driven = supervised(consent, |controller| {
        let run = start(controller)?;
        let experiment = run.experiment().clone();
        let (ended, results) = run.drive();
        Ok((ended, results, experiment))
    });
    match driven {
        Ok((Ended::Rebooting(next), ..)) | Err(Ended::Rebooting(next)) => {
            output::log(&printable_lines(&next));
            Ok(Exit::Interrupted)
        }
        Ok((Ended::Interrupted, results, experiment)) => {
            let (so_far, resume) = (results.contents(), consent.resume_command(results.path()));
            if so_far.rounds > 0 {
                print(&so_far.data, &experiment)?;
            }
            let complete = count(so_far.rounds, "complete round");
            output::log(&format!(
                "Interrupted after {complete}. `{resume}` goes on."
            ));
            Ok(Exit::Interrupted)
        }
        Ok((ended @ Ended::Failed(_), ..)) | Err(ended) => Err(ended.error()),
        Ok((_, results, experiment)) => print(&results.contents().data, &experiment),
    }
}

impl RunArgs {
    /// Whether a flag is given that means nothing unless something is measured.
    pub fn is_for_a_run(&self) -> bool {
        self.output.is_some() || self.dry_run || self.consent.flags().next().is_some()
    }
}

/// The last part keeps apart two runs that start in one second.
fn fresh_name() -> PathBuf {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = now.replace(['-', ':', 'Z'], "").replace('T', "-");
    loop {
        let name = PathBuf::from(format!(
            "spectax-{time}-{:03x}.jsonl",
            random::number() % 0x1000
        ));
        if name.symlink_metadata().is_err() {
            return name;
        }
    }
}
