//! `build`: configure and make, from a clean tree every time.

mod project;
mod tree;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use super::command::{self, Timing};
use super::files::{DIR, DirOption};
use super::{Needs, Outcome, Site, Visit, Workload, WorkloadKind, WorkloadOptions, setting};
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Capture};
use crate::agent::profile::WorkDone;
use crate::error::{Error, Result};
use crate::record::Row;
use project::Project;
use tree::Tree;

pub const KINDS: &[WorkloadKind] = &[WorkloadKind {
    name: "build",
    groups: &[],
    about: "configure and make, of your source or a small C project",
    moved_by: "pti, mds, spectre_v2, retbleed, srso, ssbd",
    settings: &[
        setting(
            "source",
            "",
            "a source tree or tarball, which is copied and never changed",
        ),
        setting(
            "files",
            "8",
            "without `source`: the small project's C files, from 1 to 8",
        ),
        setting("configure", "", "arguments for configure"),
        setting("make", "", "arguments for make"),
        setting("jobs", "", "make's -j, if not one for each CPU"),
        DIR,
    ],
    build,
}];

const MIB: u64 = 1 << 20;

struct Build {
    name: String,
    source: Option<PathBuf>,
    project: Project,
    configure: Vec<String>,
    make: Vec<String>,
    jobs: Option<u64>,
    folder: DirOption,
    /// From the first visit on.
    tree: Option<Tree>,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let words = |key| {
        shlex::split(options.get(key).unwrap_or_default())
            .ok_or_else(|| Error::usage(format!("option {key}: a quote is not closed")))
    };
    let jobs = options.optional("jobs", |key| options.number(key, 1..=4096));
    if options.path("source").is_some() && options.spec.options.contains_key("files") {
        return Err(Error::usage("`files` has no effect beside `source`").hint("keep one of them"));
    }
    Ok(Box::new(Build {
        name: options.spec.name.clone(),
        source: options.path("source"),
        project: Project(options.number("files", 1..=project::MOST_UNITS.into())? as u32),
        configure: words("configure")?,
        make: words("make")?,
        jobs: jobs?,
        folder: DirOption::of(options),
        tree: None,
    }))
}

impl Workload for Build {
    fn needs(&self) -> Needs {
        // The source may be on another machine, so its size is unknown: enough for GCC.
        let (memory, disk) = if self.source.is_some() {
            (1536, 12 << 10)
        } else {
            (192, 16)
        };
        Needs {
            memory: memory * MIB,
            disk: disk * MIB,
        }
    }

    fn seconds(&self, _effort: f64) -> Option<f64> {
        self.source.is_none().then_some(self.project.seconds())
    }

    fn check(&self) -> Result<()> {
        match &self.source {
            Some(source) => tree::check(source)?,
            // The user's own source may be in any language.
            None => drop(process::find_optional(
                &project::compiler(),
                "gcc libc6-dev",
            )?),
        }
        process::find_optional("make", "make")?;
        self.folder.check(8 * MIB)
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let mut cold = self.tree.is_none();
        let tree = match self.tree.take() {
            Some(tree) => tree,
            None => Tree::new(
                self.source.as_deref(),
                self.project,
                self.folder.scratch(site)?,
            )?,
        };
        let outcomes = visit.treatments.iter().map(|treatment| {
            let start = Instant::now();
            let outcome = self.run(&tree, treatment, visit)?;
            if std::mem::take(&mut cold) && start.elapsed().as_secs_f64() < command::WARM_UP_SECONDS
            {
                return self.run(&tree, treatment, visit);
            }
            Ok(outcome)
        });
        let outcomes = outcomes.collect();
        self.tree = Some(tree);
        outcomes
    }
}

impl Build {
    fn run(&self, tree: &Tree, treatment: &Treatment, visit: &Visit) -> Result<Outcome> {
        let copy = tree.fresh_copy()?;
        let mut outcome = Outcome::default();
        let mut time = |step: &str, mut command: Command| -> Result<()> {
            if let Some(cpus) = &visit.pin {
                process::pin(&mut command, cpus)?;
            }
            let output = Capture::of(&mut command)?;
            let timing = command::time(command, treatment, None).map_err(|error| {
                output.explain(error).hint(
                    "a failed build has no time worth comparing: make it succeed by hand first",
                )
            })?;
            (treatment.watch()).close(|| WorkDone::run(&format!("{step}-real"), timing.real));
            outcome.values.extend(self.values(step, &timing));
            outcome.state = timing.state;
            Ok(())
        };
        if let Some(mut configure) = copy.configure() {
            configure.args(&self.configure);
            time("configure", configure)?;
        }
        copy.clean(&self.make)?;
        let cpus = || match &visit.pin {
            Some(cpus) => cpus.len(),
            None => std::thread::available_parallelism().map_or(1, NonZero::get),
        };
        let mut make = copy.make()?;
        make.arg(format!("-j{}", self.jobs.unwrap_or_else(|| cpus() as u64)));
        make.args(&self.make);
        time("make", make)?;
        if self.source.is_none() {
            self.project.verify(copy.path())?;
        }
        Ok(outcome)
    }

    fn values(&self, step: &str, timing: &Timing) -> [(Row, f64); 3] {
        let row = |clock| Row::new(&self.name, &format!("{step}-{clock}"), "s");
        [
            (row("real").primary(), timing.real),
            (row("user"), timing.user),
            (row("sys"), timing.sys),
        ]
    }
}
