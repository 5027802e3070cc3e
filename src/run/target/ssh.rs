//! A machine behind the system's `ssh`. One connection carries the agent's files and then its
//! requests, so there is one login, and the files go when the connection does.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::pipe::Pipe;
use crate::agent::machine::Root;
use crate::agent::process::{self, Bundle};
use crate::error::{Context, Error, Result};
use crate::host::Arch;
use crate::plan::Ssh;
use crate::quantity;
use crate::run::ended::{Cancel, Ended, Flow};

pub const SUDO_ADVICE: &str = "changing a machine needs root, and sudo must not ask for a password: log in as root, or give this user a NOPASSWD rule; on this machine, `sudo -v` beforehand is enough";

const SCRIPT: &str = include_str!("ssh.sh");

/// ssh finds its configuration through the password file, so `HOME` cannot redirect it.
const CONFIG: &str = "SPECTAX_SSH_CONFIG";
/// How long either end waits on a silent link.
const TIMEOUT: &str = "SPECTAX_SSH_TIMEOUT";

/// What the user's configuration may set for logins, and a program's connection cannot use.
const OPTIONS: [&str; 7] = [
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveCountMax=3",
];

/// The user's login shell reads this, and may be csh or fish.
const AS_ROOT: &str = "exec sh -c 'test $(id -u) = 0 && exec sh; exec sudo -n sh'";

impl Ssh {
    pub(super) fn connect(
        &self,
        model: Option<&Path>,
        as_root: bool,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Flow<Pipe> {
        let timeout = quantity::timeout_in(TIMEOUT)?
            .clamp(Duration::from_secs(1), Duration::from_secs(86_400));
        let mut ssh = self.command(timeout, deadline.is_some())?;
        ssh.arg(if as_root { AS_ROOT } else { "exec sh" });
        let mut pipe = Pipe::spawn(ssh, cancel)?;
        if let Err(ended) = ship(&mut pipe, model, deadline).and_then(|()| pipe.greet(deadline)) {
            pipe.abandon();
            return Err(match ended {
                Ended::BudgetSpent => {
                    Error::failed(format!("{self} did not answer in time")).into()
                }
                ended => ended.explained(|error| self.explain(error)),
            });
        }
        pipe.place = Some(self.to_string());
        pipe.keep_alive(timeout)?;
        Ok(pipe)
    }

    fn command(&self, timeout: Duration, unattended: bool) -> Result<Command> {
        let mut ssh = Command::new(process::find("ssh", "openssh-client")?);
        if let Some(config) = std::env::var_os(CONFIG).filter(|config| !config.is_empty()) {
            ssh.arg("-F").arg(config);
        }
        let seconds = timeout.as_secs();
        let timing = [
            format!("ServerAliveInterval={}", seconds.div_ceil(4)),
            format!("ConnectTimeout={}", seconds.div_ceil(2).max(15)),
        ];
        let options = OPTIONS.into_iter().chain(timing.iter().map(String::as_str));
        for option in options.chain(unattended.then_some("BatchMode=yes")) {
            ssh.args(["-o", option]);
        }
        ssh.args(self.user.iter().flat_map(|user| ["-l", user]));
        ssh.args(self.port.map(|port| format!("-p{port}")));
        ssh.args(["--", &self.host]);
        // ssh stays in the terminal's process group, so that it can prompt. It must outlast
        // Ctrl-C, after which we still restore the machine and ask for proof.
        // SAFETY: `signal` is safe between fork and exec.
        unsafe {
            ssh.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_IGN);
                libc::signal(libc::SIGHUP, libc::SIG_IGN);
                Ok(())
            });
        }
        Ok(ssh)
    }

    fn explain(&self, mut error: Error) -> Error {
        if error.hint.is_some() {
            return error.at(self);
        }
        let said = error.message.split_once('\n').map_or("", |(_, said)| said);
        let hint = if said.contains("sudo") {
            SUDO_ADVICE
        } else if said.contains("Host key verification failed") {
            "log in once with plain ssh, and check the host's key there"
        } else if said.contains("Permission denied (") {
            "check that plain ssh can log in; without a terminal, it needs a key or an ssh agent"
        } else if said.contains("no folder has") {
            "free some space there, or set TMPDIR there to a folder that is not mounted noexec"
        } else {
            "check that plain ssh reaches that host and gives a shell"
        };
        error.message = format!("cannot start the agent on {self}\n{said}");
        error.message.truncate(error.message.trim_end().len());
        error.hint(hint)
    }
}

/// Has the remote shell receive the agent and start it. A shell reads ahead, so it gets each
/// command whole, and nothing more until it has answered.
fn ship(shell: &mut Pipe, model: Option<&Path>, deadline: Option<Instant>) -> Flow<()> {
    // The empty line ends whatever a login script left unfinished.
    shell.write(b"echo; echo \"spectax: $(uname -sm)\"\n");
    let (its, mine) = (answer(shell, deadline)?, rustix::system::uname());
    let mine = mine.machine().to_string_lossy();
    let arch = match its.strip_prefix("Linux ") {
        Some(machine) if machine == mine => Some(Arch::native()),
        // Not a 32-bit machine of this family.
        Some(machine) => Arch::named_in(machine).filter(|arch| *arch != Arch::native()),
        None => None,
    };
    let bundle = Bundle::of(arch.ok_or_else(|| {
        Error::failed(format!(
            "it runs {its}, and this spectax is for Linux {mine}"
        ))
        .hint("start spectax on a machine of that kind; it measures only Linux")
    })?)?;
    let read = |path: &PathBuf| std::fs::read(path).cannot(format_args!("read {}", path.display()));
    let contents = bundle.files.iter().map(|(_, path)| read(path));
    let contents = contents.collect::<Result<Vec<_>>>()?;
    let size: usize = contents.iter().map(Vec::len).sum();
    let mut steps = vec![format!("make_folder {}", size / 1024 + 1024)];
    for ((name, _), bytes) in bundle.files.iter().zip(&contents) {
        steps.push(format!("receive {} {}", quote(name)?, bytes.len()));
    }
    if let Some(folder) = model {
        steps.push(format!("export {}={}", Root::VARIABLE, quote(folder)?));
    }
    let in_folder = |word: &PathBuf| match word.strip_prefix("/") {
        Ok(name) => Ok(format!("\"$folder\"/{}", quote(name)?)),
        Err(_) => quote(word),
    };
    let words = bundle.invocation(Path::new("/"));
    let words = words.iter().map(in_folder).collect::<Result<Vec<_>>>()?;
    steps.push(format!("echo 'spectax: ready'; {} agent", words.join(" ")));
    shell.write(format!("{SCRIPT}\n{}; exit\n", steps.join("; ")).as_bytes());
    for bytes in &contents {
        answer(shell, deadline)?;
        shell.write(bytes);
    }
    answer(shell, deadline).map(drop)
}

fn answer(shell: &mut Pipe, deadline: Option<Instant>) -> Flow<String> {
    loop {
        if let Some(answer) = shell.read_line(deadline)?.strip_prefix(b"spectax:") {
            return Ok(String::from_utf8_lossy(answer).trim().to_owned());
        }
    }
}

fn quote(word: impl AsRef<Path>) -> Result<String> {
    let word = word.as_ref().to_string_lossy();
    let quoted = shlex::try_quote(&word).cannot(format_args!("pass `{word}` to a shell"))?;
    Ok(quoted.into_owned())
}
