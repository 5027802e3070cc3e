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

use super::WorkloadKind;
use super::timed::{self, Suite};

/// What taxes every entry to the kernel.
const ENTRY: &str = "pti, mds, spectre_v2, retbleed, srso, seccomp";
/// What taxes a change of process as well.
const SWITCH: &str = "pti, mds, spectre_v2, retbleed, srso, indirect-branch";
/// What taxes page faults and changes to page tables.
const PAGING: &str = "pti, pcid, mds, retbleed, srso";
/// What taxes long paths through the kernel, full of indirect calls and returns.
const DEEP: &str = "spectre_v2, retbleed, srso, pti, mds, ssbd";
/// What taxes code that stays out of the kernel.
const USER: &str = "ssbd";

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

pub const KINDS: &[WorkloadKind] = &timed::kinds::<{ SUITES.len() }>(SUITES);
