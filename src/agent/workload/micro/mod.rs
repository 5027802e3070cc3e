//! `micro`: one kernel path or one kind of computation at a time. `quick` is a part of it.

mod calls;
mod compute;
mod file;
mod ipc;
mod memory;
mod network;
mod pages;
mod registers;
mod speculation;
mod sweep;
mod tasks;
mod waiting;

pub use sweep::WORKING_SET_POINTS;

use super::timed::{self, Suite, Timed};
use super::{Workload, WorkloadKind, WorkloadOptions};
use crate::error::Result;

pub fn suites() -> impl Iterator<Item = &'static Suite> {
    const ALL: &[&[Suite]] = &[
        calls::SUITES,
        &[ipc::PIPE, tasks::CONTEXT_SWITCH],
        pages::SUITES,
        &[sweep::WORKING_SET],
        tasks::SUITES,
        file::SUITES,
        ipc::SUITES,
        waiting::SUITES,
        network::SUITES,
        speculation::SUITES,
        compute::SUITES,
        memory::SUITES,
        registers::SUITES,
    ];
    ALL.iter().copied().flatten()
}

pub fn kinds() -> Vec<WorkloadKind> {
    suites().map(|suite| suite.kind(build)).collect()
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let suite = timed::find(suites(), &options.spec.kind)?;
    Ok(Box::new(Timed::new(options.spec, suite)))
}
