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

pub const SUITES: &[Suite] = &[
    calls::SYSCALL,
    calls::SIGNAL,
    ipc::PIPE,
    tasks::CONTEXT_SWITCH,
    pages::PAGE_FAULT,
    pages::FILE_FAULT,
    pages::MMAP,
    pages::BRK,
    sweep::WORKING_SET,
    tasks::FORK,
    tasks::FORK_LARGE,
    tasks::THREAD,
    tasks::EXEC,
    tasks::SHELL,
    file::READ,
    file::WRITE,
    file::LARGE,
    file::RANDOM,
    file::NAMES,
    ipc::MESSAGE,
    ipc::SEND_RECEIVE,
    ipc::SHARED_MEMORY,
    waiting::SELECT,
    waiting::POLL,
    waiting::EPOLL,
    network::UDP,
    network::TCP,
    speculation::STORE_LOAD,
    speculation::INDIRECT_CALL,
    compute::CALL,
    compute::UNWIND,
    compute::MATHS,
    compute::MATRIX,
    compute::SIEVE,
    memory::SORT,
    memory::STRING,
    memory::MALLOC,
    memory::MEMCPY,
    registers::ARITHMETIC,
    registers::DIVIDE,
    registers::FLOAT,
];

pub fn kinds() -> Vec<WorkloadKind> {
    SUITES.iter().map(|suite| suite.kind(build)).collect()
}

fn build(options: &WorkloadOptions) -> Result<Box<dyn Workload>> {
    let suite = timed::find(SUITES, &options.spec.kind)?;
    Ok(Box::new(Timed::new(options.spec, suite)))
}
