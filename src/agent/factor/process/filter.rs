//! Seccomp filters: their instructions, installing one, and counting a process's.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

use super::definition::{Filters, Subject, status};
use crate::error::{Error, Result};

/// Offsets into `struct seccomp_data`.
pub const CALL_NUMBER: u32 = 0;
pub const FIRST_ARGUMENT: u32 = 16;

pub const ALLOW: sock_filter = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);

pub const fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

pub const fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Filters the calling thread from now on. It allocates nothing, so it may follow a fork.
pub fn install_all(filters: &Filters) -> io::Result<()> {
    filters.iter().try_for_each(|filter| install(filter))
}

fn install(filter: &[sock_filter]) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let program = sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    // Without SPEC_ALLOW, kernels in `seccomp` mitigation mode would turn SSBD and STIBP on too.
    // Kernels that do not know the flag do not have that mode.
    let installed = [libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0]
        .into_iter()
        .any(|flags| {
            // SAFETY: `program` describes `filter`, which the kernel only reads, during the call.
            unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &raw const program,
                ) == 0
            }
        });
    if installed {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

pub fn install_before_exec(command: &mut Command, filters: Filters) {
    // SAFETY: `install_all` makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || install_all(&filters));
    }
}

/// Fails unless `subject` runs under more filters than we do ourselves.
pub fn prove_filtered(subject: &Subject) -> Result<()> {
    // Before Linux 5.9 there is no count, only the mode.
    let field = if status("self", "Seccomp_filters")?.is_some() {
        "Seccomp_filters"
    } else {
        "Seccomp"
    };
    let number = |text: Option<String>| text.and_then(|text| text.parse::<u32>().ok()).unwrap_or(0);
    let (ours, its) = (
        number(status("self", field)?),
        number(subject.status(field)?),
    );
    if its > ours {
        return Ok(());
    }
    Err(Error::failed(format!("cannot prove that the seccomp filter took hold: `{field}` reads {its} with it and {ours} without"))
        .hint("run spectax outside the container or sandbox that already filters it"))
}
