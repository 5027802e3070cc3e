//! What a loop's failure means to the user.

use std::io;

use rustix::io::Errno;

use crate::error::Error;

/// What this machine lacks or forbids is `Unsupported`, so that other workloads go on.
pub fn explain(action: &str, cause: &io::Error) -> Error {
    let message = format!("cannot {action}: {cause}");
    match Errno::from_io_error(cause) {
        Some(Errno::MFILE | Errno::NFILE) => Error::unsupported(message)
            .hint("raise the limit on open files to 1024 or more: ulimit -n 1024"),
        Some(Errno::NOSYS | Errno::OPNOTSUPP | Errno::AFNOSUPPORT | Errno::PERM) => {
            Error::unsupported(message)
                .hint("this kernel, file system or container does not offer it")
        }
        Some(Errno::NETUNREACH | Errno::ADDRNOTAVAIL) => {
            Error::unsupported(message).hint("it needs the loopback interface: ip link set lo up")
        }
        Some(Errno::NOSPC | Errno::DQUOT | Errno::FBIG) => Error::failed(message).hint(
            "free some space, check `ulimit -f`, or name another folder with TMPDIR or the option `dir`",
        ),
        Some(Errno::ROFS) => Error::failed(message)
            .hint("a guest sees the host's files read-only: leave `dir` out to use its scratch disk"),
        Some(Errno::NOMEM) => Error::failed(message)
            .hint("free some memory, check `ulimit -v`, or give a guest more with --vm-memory"),
        _ => Error::failed(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn only_what_the_machine_lacks_lets_the_others_go_on() {
        let kind = |cause: io::Error| explain("run it", &cause).kind;
        assert_eq!(kind(Errno::NOSYS.into()), ErrorKind::Unsupported);
        assert_eq!(kind(Errno::MFILE.into()), ErrorKind::Unsupported);
        assert_eq!(kind(Errno::NOSPC.into()), ErrorKind::Failed);
        assert_eq!(kind(io::Error::other("wrong sum")), ErrorKind::Failed);
    }
}
