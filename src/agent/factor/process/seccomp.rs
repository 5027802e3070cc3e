//! A filter of the shape that container runtimes install. It denies nothing, so that a program
//! does the same work with and without it.

use libc::{BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, sock_filter};

use super::definition::{Assignment, ProcessFactor, SWITCH, Subject};
use super::filter::{self, ALLOW, CALL_NUMBER, FIRST_ARGUMENT, instruction, load};
use crate::error::Result;
use crate::host::{Seccomp, Traits};

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "seccomp",
    about: "a system-call filter like a container's",
    traits: Traits::protection("the filter that keeps a process from dangerous system calls")
        .paid_at_entry()
        .inherited(),
    obstacle: |host| {
        (host.process.seccomp == Some(Seccomp::Unsupported)).then_some("this kernel has no seccomp")
    },
    filters: Some(|setting| Ok(Vec::from_iter(setting.is_on().then(allow_list)))),
    read_back,
    ..SWITCH
};

/// About as many calls as Docker's default profile lists.
const LISTED: u32 = 340;

/// Runtimes look at these calls' arguments, so the kernel cannot cache the answer for them.
const INSPECTED: [libc::c_long; 3] = [libc::SYS_clone, libc::SYS_personality, libc::SYS_socket];

fn allow_list() -> Vec<sock_filter> {
    let unless = |number, skip| sock_filter {
        jf: skip,
        ..instruction(BPF_JMP | BPF_JEQ | BPF_K, number)
    };
    let mut filter = vec![load(CALL_NUMBER)];
    for number in 0..LISTED {
        if INSPECTED.contains(&number.into()) {
            filter.extend([
                unless(number, 3),
                load(FIRST_ARGUMENT),
                instruction(BPF_JMP | BPF_JSET | BPF_K, 1),
                ALLOW,
            ]);
        } else {
            filter.extend([unless(number, 1), ALLOW]);
        }
    }
    filter.push(ALLOW);
    filter
}

fn read_back(setting: Assignment, subject: &Subject) -> Result<String> {
    if !setting.is_on() {
        return Ok("no filter added".to_owned());
    }
    filter::prove_filtered(subject).map(|()| "filter added".to_owned())
}
