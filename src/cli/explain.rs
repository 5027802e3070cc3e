//! `explain`: a run with profiles, or the results of one.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use clap::parser::ValueSource;

use super::output::{self, Exit};
use super::run::{self, RunArgs};
use crate::answer::explain::{Explained, Rerun};
use crate::error::{Context, Error, Result};
use crate::prose::count;
use crate::record::{Dataset, import, results};
use crate::report::explain::folded;

const EXAMPLES: &str = "\
Examples:
  spectax explain --vary seccomp -- tar cf /dev/null .     # by system call and by function
  spectax explain --vm --vary mitigations -w redis         # in a guest's kernel
  spectax explain --vm --vary kernel=./old,./new --vary mitigations -w fork   # mitigations, or the rest?
  spectax explain results.jsonl --format html > why.html   # again, with a flame graph";

/// Find where the added time goes. Takes the flags of `run`, or a results file
#[derive(clap::Args)]
#[command(before_help = EXAMPLES, mut_args = may_be_results)]
pub struct ExplainArgs {
    /// Also write each variant's folded stacks into this folder, for other viewers
    #[arg(long, value_name = "DIR")]
    folded: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

/// `mut_arg` would move it behind the command.
fn may_be_results(argument: clap::Arg) -> clap::Arg {
    match argument.get_id() == "file" {
        true => (argument.value_name("EXPERIMENT.toml|RESULTS"))
            .help("An experiment file, or results to explain without a machine"),
        false => argument,
    }
}

pub fn run(args: &ExplainArgs) -> Result<Exit> {
    let (typed, flags) = (Typed::arguments(), &args.run.report);
    if let Some(folder) = &args.folded {
        check_folder(folder)?;
    }
    let print = |data: &Dataset, rerun: Option<&Rerun>| {
        let (explained, exit) = flags.print_explained(data, rerun)?;
        let write = |folder| write_folded(folder, &explained, data);
        args.folded.as_deref().map_or(Ok(()), write).map(|()| exit)
    };
    if let Some(path) = args
        .run
        .experiment
        .file
        .as_ref()
        .filter(|path| is_results(path))
    {
        if let Some(flag) = typed.iter().find(|flag| flag.is_for_measuring()) {
            let message = format!(
                "{} holds results, so {} has nothing to act on",
                path.display(),
                flag.words[0]
            );
            return Err(
                Error::usage(message).hint("leave out the flag, or the file to measure anew")
            );
        }
        return print(&import::load(std::slice::from_ref(path))?, None);
    }
    let mut draft = args.run.experiment.draft()?;
    if !draft.depends_on_host() && draft.factors.iter().all(|factor| factor.levels.len() < 2) {
        return Err(
            Error::usage("there is only one variant, so no change to explain")
                .hint("give two levels, as with --vary seccomp or --vary env.NAME=a,b"),
        );
    }
    draft.options.profile = true;
    run::measure_for(&args.run, draft, |data, experiment| {
        let words = |wanted: Decides| {
            let own = typed.iter().filter(|flag| flag.decides() == wanted);
            own.flat_map(|flag| flag.words.clone()).collect()
        };
        let rerun = Rerun {
            place: words(Decides::Place),
            factors: words(Decides::Factors),
            work: words(Decides::Work),
            variants: experiment.variants.clone(),
            in_guest: Some(experiment.targets.vm.is_some()),
        };
        print(data, Some(&rerun))
    })
}

/// A pipe is left unread, for whoever reads it whole.
fn is_results(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = |file: File| file.take(64).read_to_end(&mut start);
    path.is_file()
        && File::open(path).and_then(read).is_ok()
        && results::is_results(&encoding_rs::UTF_8.decode(&start).0)
}

/// Before any time is spent measuring.
fn check_folder(folder: &Path) -> Result<()> {
    let is_folded = |path: PathBuf| path.extension().is_some_and(|end| end == "folded");
    let mut files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    if folder.is_file() || files.any(|file| is_folded(file.path())) {
        let message = format!(
            "{} is a file or has folded stacks, and spectax never overwrites",
            folder.display()
        );
        return Err(Error::usage(message).hint("give --folded a new folder"));
    }
    Ok(())
}

fn write_folded(folder: &Path, explained: &Explained, data: &Dataset) -> Result<()> {
    let files = folded(explained, data);
    std::fs::create_dir_all(folder).bad_input(format_args!("create {}", folder.display()))?;
    for (name, text) in &files {
        let path = folder.join(name);
        let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.cannot(format_args!("write {}", path.display()))?;
    }
    output::log(&format!(
        "Folded stacks: {} in {}",
        count(files.len(), "file"),
        folder.display()
    ));
    Ok(())
}

/// One argument of this command line.
struct Typed {
    id: String,
    heading: String,
    words: Vec<String>,
}

#[derive(PartialEq)]
enum Decides {
    Place,
    Factors,
    Work,
    Nothing,
}

impl Typed {
    fn arguments() -> Vec<Self> {
        let parser = ExplainArgs::augment_args(clap::Command::new("explain"));
        let Ok(given) = parser
            .clone()
            .try_get_matches_from(std::env::args_os().skip(1))
        else {
            return Vec::new();
        };
        let typed = |argument: &clap::Arg| {
            let id = argument.get_id().as_str();
            let values = given
                .get_raw(id)
                .filter(|_| given.value_source(id) == Some(ValueSource::CommandLine))?;
            let values = values.map(|value| value.to_string_lossy().into_owned());
            let flag = (argument.get_short().map(|short| format!("-{short}")))
                .or(argument.get_long().map(|long| format!("--{long}")));
            Some(Self {
                id: id.to_owned(),
                heading: argument.get_help_heading().unwrap_or_default().to_owned(),
                words: match flag {
                    Some(flag) if argument.get_action().takes_values() => {
                        values.flat_map(|value| [flag.clone(), value]).collect()
                    }
                    Some(flag) => vec![flag],
                    None if argument.is_last_set() => {
                        ["--".to_owned()].into_iter().chain(values).collect()
                    }
                    None => values.collect(),
                },
            })
        };
        let mut all = Vec::from_iter(parser.get_arguments().filter_map(typed));
        all.sort_by_key(|own| own.words.first().is_some_and(|first| first == "--"));
        all
    }

    fn decides(&self) -> Decides {
        match (self.id.as_str(), self.heading.as_str()) {
            ("output" | "folded" | "dry_run", _) | (_, "Report" | "How long") => Decides::Nothing,
            ("file" | "study", _) | (_, "Where" | "Changing the machine") => Decides::Place,
            ("vary" | "level" | "breakdown", _) => Decides::Factors,
            _ => Decides::Work,
        }
    }

    fn is_for_measuring(&self) -> bool {
        self.heading != "Report" && !["file", "folded"].contains(&self.id.as_str())
    }
}
