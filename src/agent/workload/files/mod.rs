//! `files`: bonnie++'s tests as timed loops. `bonnie`: the program itself.

mod bonnie;
mod data;
mod folder;
mod names;

pub use folder::{DIR, DirOption};

use super::timed::{Loop, Suite, Timed};
use super::{Needs, Outcome, Site, Visit, Workload, WorkloadKind, WorkloadOptions, moved_by};
use crate::error::Result;
use data::{BLOCK, FILE_BYTES};
use names::NameOrder::{Random, Sequential};

pub const SUITE: Suite = Suite::new(
    "files",
    moved_by::ENTRY,
    &[
        Loop::throughput("byte-write", 1, || data::append(1)),
        Loop::throughput("block-write", BLOCK, || data::append(BLOCK)),
        Loop::throughput("rewrite", BLOCK, data::rewrite),
        Loop::throughput("byte-read", 1, || data::read(1)),
        Loop::throughput("block-read", BLOCK, || data::read(BLOCK)),
        Loop::rate("seeks", data::seek),
        Loop::rate("seq-create", || names::create(Sequential)),
        Loop::rate("seq-stat", || names::stat(Sequential)),
        Loop::rate("seq-delete", || names::delete(Sequential)),
        Loop::rate("random-create", || names::create(Random)),
        Loop::rate("random-stat", || names::stat(Random)),
        Loop::rate("random-delete", || names::delete(Random)),
        Loop::rate("sync-write", data::sync_write),
    ],
)
.about("bonnie++'s tests and synchronous writes, in a moment")
.disk(2 * FILE_BYTES)
.set_up(0.15);

pub const KINDS: &[WorkloadKind] = &[
    WorkloadKind {
        groups: &[],
        settings: &[DIR],
        ..SUITE.kind(build)
    },
    bonnie::KIND,
];

struct Files {
    timed: Timed,
    folder: DirOption,
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    Ok(Box::new(Files {
        timed: Timed::new(options.spec, &SUITE),
        folder: DirOption::of(options),
    }))
}

impl Workload for Files {
    fn needs(&self) -> Needs {
        self.timed.needs()
    }

    fn seconds(&self, effort: f64) -> Option<f64> {
        self.timed.seconds(effort)
    }

    fn check(&self) -> Result<()> {
        self.folder.check(SUITE.needs.disk)
    }

    fn takes_turns(&self) -> bool {
        self.timed.takes_turns()
    }

    fn measure(&mut self, visit: &Visit, site: &mut Site) -> Result<Vec<Outcome>> {
        let scratch = self.folder.scratch(site)?;
        let site = &mut Site {
            scratch: scratch.path(),
            peers: site.peers,
        };
        let mut outcomes = self.timed.measure(visit, site)?;
        let cache = "through the page cache: only sync-write waits for the device";
        folder::describe(scratch.path(), "files", cache, &mut outcomes);
        Ok(outcomes)
    }
}
