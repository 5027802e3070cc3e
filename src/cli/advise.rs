//! `advise`, and its run over the candidates.

use std::path::{Path, PathBuf};

use super::inspect::host_state;
use super::output::{self, Exit};
use super::run::{self, RunArgs};
use crate::agent::factor::{Factor, Scope};
use crate::answer::advise::{
    self, AS_IT_IS, Advisory, CMDLINE, Measured, Untrusted, candidates, origin_note, untrusted_of,
};
use crate::answer::analysis;
use crate::error::{Error, Result};
use crate::host::HostState;
use crate::plan::{Draft, Machine};
use crate::record::{Dataset, import};
use crate::report::{self, Format};

const EXAMPLES: &str = "\
Examples:
  spectax advise                                     # this machine; nothing is changed
  spectax advise --root lscpu.txt                    # a paste, or a folder such as a sosreport
  spectax advise --untrusted guests --on ssh://kvm1  # a host whose own programs are trusted
  spectax advise --measure --allow-reboot -w redis   # boot each candidate, and rank them";

/// Say what is exposed, lint the kernel's command line, and name cheaper settings
#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct AdviseArgs {
    /// Read a copy of a machine's /proc and /sys in this folder, or a file with a paste of `lscpu` or of `grep .` over the vulnerabilities
    #[arg(long, value_name = "PATH", conflicts_with_all = ["on", "vm", "measure"])]
    root: Option<PathBuf>,
    /// What runs there that you do not trust: programs, guests, both or none [default: both]
    #[arg(long, value_name = "LIST", value_parser = output::flag(Untrusted::parse))]
    untrusted: Option<Untrusted>,
    /// Boot each candidate setting and measure what it saves. Takes the flags of `run`
    #[arg(long)]
    measure: bool,
    /// Print the table of an earlier --measure, from its results file
    #[arg(long, value_name = "RESULTS", conflicts_with_all = ["root", "on", "vm", "measure", "untrusted"])]
    results: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

/// `advise` takes these of `run`'s flags only to refuse them by name.
pub fn hide_flags(command: clap::Command) -> clap::Command {
    let hidden = ["breakdown", "baseline", "fail_above"].into_iter();
    hidden.fold(command, |it, id| it.mut_arg(id, |flag| flag.hide(true)))
}

pub fn run(args: &AdviseArgs) -> Result<Exit> {
    if let Some(file) = args.run.experiment.file.as_ref().filter(|_| !args.measure) {
        let message = format!("{} would be an experiment file", file.display());
        return Err(Error::usage(message).hint(
            "a paste or a copy of a machine goes after --root; an experiment needs --measure",
        ));
    }
    let mut draft = args.run.experiment.draft()?;
    check(args, &mut draft)?;
    if let Some(path) = &args.results {
        return from_results(path, args);
    }
    let host = host_state(args.root.as_deref(), &draft)?;
    // What a guest is given to start from, as a machine has its own line.
    let given = draft.factors.extract_if(.., |it| it.name == CMDLINE).next();
    let start = given.map(|it| it.levels.concat()).unwrap_or_default();
    let (untrusted, target) = (args.untrusted.unwrap_or(Untrusted::BOTH), target(&draft));
    let advisory = || {
        let mut advisory = advise::advise(&host, untrusted);
        advisory.say_how_to_measure(&target, &start);
        advisory
    };
    let candidates = candidates(&advisory());
    if !args.measure || candidates.is_empty() {
        let mut found = Measured::from(advisory());
        found.settings = args.measure.then(Vec::new);
        return print(&found, &host, args.run.report.format);
    }
    let (mut levels, mut names) = (vec![start.clone()], vec![AS_IT_IS.to_owned()]);
    for candidate in candidates {
        levels.push(candidate.change.level(&start));
        names.push(candidate.name);
    }
    draft.vary(CMDLINE, Some(&levels), None)?;
    draft.label(CMDLINE, &names)?;
    draft.notes.push(origin_note(untrusted));
    run::measure_for(&args.run, draft, |data, _| {
        print_measured(advisory(), &host, data, args)
    })
}

fn check(args: &AdviseArgs, draft: &mut Draft) -> Result<()> {
    let refuse = |why: &str, hint: &str| Err(Error::usage(why).hint(hint));
    let (options, report) = (&draft.options, &args.run.report);
    let is_timed =
        options.rounds.is_some() || options.budget.is_some() || options.precision.is_some();
    if !args.measure && (is_timed || !draft.workloads.is_empty() || args.run.is_for_a_run()) {
        return refuse("those flags are for a measurement", "add --measure");
    }
    if !args.measure && args.results.is_none() && report.format == Format::Csv {
        let hint = "add --measure, or use --format json";
        return refuse("CSV holds the samples of a measurement", hint);
    }
    if args.run.experiment.study.is_some() {
        // Of a study, only the work is wanted.
        draft.factors.retain(|factor| factor.levels.len() == 1);
        draft.variants.clear();
    }
    if draft.breakdown || draft.factors.iter().any(|it| it.levels.len() != 1) {
        let hint = "give any other factor one level, or use `spectax run`";
        return refuse("advise chooses what to vary itself", hint);
    }
    if report.baseline.is_some() || !report.limits.fail_above.is_empty() {
        let hint = "`spectax report` takes them, with the results file";
        return refuse("advise takes neither --baseline nor --fail-above", hint);
    }
    let boots = |factor: &Factor| factor.kind().scope() == Scope::Boot;
    if draft.targets.vm.is_none() && draft.factors.iter().any(boots) {
        let hint = "leave it out, or add --vm to describe a guest with it";
        return refuse(
            "advise starts from the machine's own boot, so it takes no boot factor",
            hint,
        );
    }
    Ok(())
}

/// The flags with which `run` would boot the same machine or guest.
fn target(draft: &Draft) -> String {
    let mut words = Vec::new();
    if draft.targets.on != Machine::Local {
        words.extend(["--on".to_owned(), draft.targets.on.to_string()]);
    }
    let Some(vm) = &draft.targets.vm else {
        words.push("--allow-reboot".to_owned());
        return words.join(" ");
    };
    words.push("--vm".to_owned());
    for (flag, path) in [("--kernel", &vm.kernel), ("--modules", &vm.modules)] {
        words.extend(
            path.iter()
                .flat_map(|path| [flag.to_owned(), path.display().to_string()]),
        );
    }
    for factor in &draft.factors {
        let level = format!("{}={}", factor.name, factor.levels.concat());
        words.extend(["--level".to_owned(), level]);
    }
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

fn from_results(path: &Path, args: &AdviseArgs) -> Result<Exit> {
    let data = import::load(&[path.to_owned()])?;
    let host = data.variants.first().and_then(|first| first.host.as_ref());
    let Some((untrusted, host)) = untrusted_of(&data).zip(host) else {
        let message = format!("{} holds no boot of `advise --measure`", path.display());
        return Err(Error::usage(message).hint("`spectax report` shows any other results"));
    };
    print_measured(advise::advise(host, untrusted), host, &data, args)
}

fn print_measured(
    advisory: Advisory,
    host: &HostState,
    data: &Dataset,
    args: &AdviseArgs,
) -> Result<Exit> {
    let flags = &args.run.report;
    if flags.format == Format::Csv {
        return flags.print(data);
    }
    let report = analysis::analyse(data, 0, flags.criteria());
    print(&Measured::new(advisory, data, report), host, flags.format)
}

fn print(found: &Measured, host: &HostState, format: Format) -> Result<Exit> {
    output::print(&report::advise::render(format, found, host)?).map(|()| Exit::Done)
}
