//! The real bonnie++.

use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::folder::{self, DIR, DirOption};
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Capture};
use crate::agent::profile::WorkDone;
use crate::agent::workload::command::{self, OutputReader};
use crate::agent::workload::{
    Needs, Outcome, Site, Visit, Workload, WorkloadKind, WorkloadOptions, moved_by, setting,
};
use crate::error::{Error, Result};
use crate::quantity;
use crate::record::Code;

pub const KIND: WorkloadKind = WorkloadKind {
    name: "bonnie",
    groups: &[],
    about: "the real bonnie++, half a minute a run",
    moved_by: moved_by::ENTRY,
    settings: &[
        DIR,
        setting(
            "size",
            "1G",
            "data to write and read; twice the memory defeats the cache; 0 skips it",
        ),
        setting(
            "files",
            "128",
            "files to create, in units of 1,024; 0 skips them",
        ),
    ],
    build,
};

const MIB: u64 = 1 << 20;

struct Bonnie {
    name: String,
    folder: DirOption,
    mebibytes: u64,
    /// In units of 1,024.
    files: u64,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let size = options.parsed("size", |text| quantity::size(text, MIB))?;
    let files = options.number("files", 0..=65_536)?;
    if size == 0 && files == 0 {
        return Err(Error::usage(
            "`size` and `files` are both 0, so no test is left",
        ));
    }
    Ok(Box::new(Bonnie {
        name: options.spec.name.clone(),
        folder: DirOption::of(options),
        mebibytes: size.div_ceil(MIB),
        files,
    }))
}

fn program() -> Result<PathBuf> {
    process::find_optional("bonnie++", "bonnie++")
}

impl Workload for Bonnie {
    fn needs(&self) -> Needs {
        // A file takes about a kibibyte of the kernel's memory, and less of disk.
        Needs {
            memory: (128 + self.files) * MIB,
            disk: (32 + self.mebibytes + self.files) * MIB,
        }
    }

    fn seconds(&self, _effort: f64) -> Option<f64> {
        None
    }

    fn check(&self) -> Result<()> {
        program()?;
        self.folder.check(self.mebibytes * MIB)
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let scratch = self.folder.scratch(site)?;
        let run = |treatment| self.run(treatment, visit, scratch.path());
        let runs = visit.treatments.iter().map(run);
        let mut outcomes = runs.collect::<Result<Vec<_>>>()?;
        keep_common_rows(&mut outcomes);
        let memory = rustix::system::sysinfo();
        let memory = memory.totalram as f64 * f64::from(memory.mem_unit);
        let cache = if (self.mebibytes * MIB) as f64 >= 2.0 * memory {
            "with twice as much data as the page cache can hold"
        } else {
            "with the page cache in play: its data is less than twice the memory"
        };
        folder::describe(scratch.path(), "bonnie++", cache, &mut outcomes);
        Ok(outcomes)
    }
}

impl Bonnie {
    fn run(&self, treatment: &Treatment, visit: &Visit, folder: &Path) -> Result<Outcome> {
        let mut bonnie = process::command(program()?);
        // `-r 0` lifts its rule on the size, and `-m` keeps the host's name out.
        bonnie
            .args(["-q", "-r", "0", "-m", "spectax", "-z", "1", "-d"])
            .arg(folder);
        bonnie.args(["-s", &self.mebibytes.to_string()]);
        bonnie.args(["-n", &self.files.to_string()]);
        if geteuid().is_root() {
            bonnie.args(["-u", &format!("0:{}", getegid().as_raw())]);
        }
        if let Some(cpus) = &visit.pin {
            process::pin(&mut bonnie, cpus)?;
        }
        let (report, complaints) = (Capture::new()?, Capture::new()?);
        bonnie.stdout(report.stdio()?).stderr(complaints.stdio()?);
        let timing =
            command::time(bonnie, treatment, None).map_err(|error| complaints.explain(error))?;
        treatment
            .watch()
            .close(|| WorkDone::run("real", timing.real));
        let report = report.text();
        let mut outcome = OutputReader::tool("bonnie", &self.name)?
            .read(&report)
            .map_err(|error| complaints.explain(error))?;
        if report.contains("+++") {
            // The importer's own note speaks of lines and flags that this user never saw.
            outcome
                .warnings
                .retain(|note| !note.message.contains("+++"));
            let note = "bonnie++ gives no figure for a test that takes under half a second; raise the options `size` and `files`";
            outcome.warn(Code::Note, note);
        }
        outcome.state = timing.state;
        Ok(outcome)
    }
}

/// A test that was too quick for a figure on one side has no pair on the others.
fn keep_common_rows(outcomes: &mut [Outcome]) {
    let all = outcomes.to_vec();
    for outcome in outcomes {
        outcome.values.retain(|(row, _)| {
            let has_row = |other: &Outcome| other.values.iter().any(|(found, _)| found == row);
            all.iter().all(has_row)
        });
    }
}
