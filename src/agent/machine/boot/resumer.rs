//! The service that lets a run on the local machine go on after each reboot.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, SystemdUnit};
use crate::agent::machine::Root;
use crate::error::{Context, Error, Result};

const SERVICE: SystemdUnit = SystemdUnit {
    name: "spectax-resume.service",
    wanted_by: Some("multi-user.target"),
};

/// A script, since a unit file has quoting rules of its own and anyone may read it.
const SCRIPT: &str = "/var/lib/spectax/resume.sh";

/// These point into a login session, which the reboot ends.
const OF_SESSION: [&str; 5] = ["SSH_", "DBUS_", "XDG_RUNTIME_", "XDG_SESSION_", "TERM"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resumer {
    pub command: Vec<OsString>,
    pub folder: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    /// Gets all that the command prints.
    pub log: PathBuf,
}

impl Resumer {
    pub const STOP: &str = "systemctl stop spectax-resume";

    pub fn files() -> String {
        format!("{} and {SCRIPT}", SERVICE.file())
    }

    pub fn install(&self, root: &Root) -> Result<()> {
        let has_selinux = root.path("/sys/fs/selinux/enforce").exists();
        let context = root.read("/proc/self/attr/current").ok();
        // With no policy loaded, it is the one word `kernel`.
        let context = (context.as_deref()).filter(|it| has_selinux && it.contains(':'));
        files::put(root, SCRIPT, 0o600, self.script(context)?)?;
        // On a stop, the signal goes to the controller alone, which needs its agents to clean up.
        // 1 and 4 are answers of --fail-above.
        let unit = format!(
            "[Unit]
Description=Go on with a spectax run after a reboot
After=network-online.target remote-fs.target

[Service]
ExecStart=/bin/sh {SCRIPT}
KillMode=mixed
TimeoutStopSec=300
SuccessExitStatus=1 4 130
"
        );
        SERVICE.install(root, &unit)
    }

    pub fn remove(root: &Root) -> Result<()> {
        SERVICE.remove(root)?;
        files::remove(root, SCRIPT)
    }

    /// Under a service's SELinux context, servers would be confined to their packages' folders and
    /// ports. So the command goes back into `context`, where the policy lets it.
    fn script(&self, context: Option<&str>) -> Result<Vec<u8>> {
        let quote = |text: &[u8]| {
            let quoted = shlex::bytes::try_quote(text).map(|quoted| quoted.into_owned());
            quoted.cannot("write the command that resumes the run")
        };
        let mut script = Vec::new();
        // Exported one by one, since any user can read a command's arguments.
        for (name, value) in &self.environment {
            if name.to_str().is_some_and(is_carried) {
                let value = quote(value.as_bytes())?;
                script.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
            }
        }
        let log = quote(self.log.as_os_str().as_bytes())?;
        let folder = quote(self.folder.as_os_str().as_bytes())?;
        script.extend([b"exec >>", &*log, b" 2>&1\nset --\n"].concat());
        if let Some(context) = context {
            let context = quote(context.trim_end_matches('\0').as_bytes())?;
            let enter = br#" /bin/sh -c 'exec "$@"' sh; "$@" true || set --"#;
            script.extend([b"set -- runcon ", &*context, enter, b"\n"].concat());
        }
        script.extend([b"cd ", &*folder, br#" && exec "$@""#].concat());
        for word in &self.command {
            script.push(b' ');
            script.extend(quote(word.as_bytes())?);
        }
        script.push(b'\n');
        Ok(script)
    }

    /// Fails if a reboot would take `path` away.
    pub fn check_lasting(root: &Root, what: &str, path: &Path) -> Result<()> {
        if path.starts_with(root.path("/tmp")) || root.is_in_memory(path) {
            let message = format!("{what}, {}, would not outlast a reboot", path.display());
            return Err(Error::failed(message).hint("use a folder on a disk, and not in /tmp"));
        }
        Ok(())
    }
}

fn is_carried(name: &str) -> bool {
    let shell_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // bash, as /bin/sh, stops at an assignment to one of its read-only variables.
    let read_only = ["SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID"].contains(&name);
    shell_name && !read_only && !OF_SESSION.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::process;

    #[test]
    fn words_and_variables_reach_the_command_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let odd = "a b'$(c)\n%d";
        let command = ["sh", "-c", r#"printf %s "$0|$ODD|$SSH_TTY""#, odd];
        let environment = [("ODD", odd), ("SSH_TTY", "gone"), ("not a name", "")];
        let resumer = Resumer {
            command: command.map(Into::into).into(),
            folder: folder.path().to_owned(),
            environment: environment.map(|(a, b)| (a.into(), b.into())).into(),
            log: folder.path().join("the log"),
        };
        let runcon = folder.path().join("runcon");
        let model = r#"printf '#!/bin/sh
[ $1 = allowed ] || exit 1; export SSH_TTY=$1; shift; exec "$@"' >runcon; chmod +x runcon"#;
        process::run(process::shell(model).current_dir(folder.path()), None).unwrap();
        let path = format!("{}:/usr/bin:/bin", runcon.with_file_name("").display());
        for (context, entered) in [(None, ""), (Some("allowed\0"), "allowed"), (Some("no"), "")] {
            let script = String::from_utf8(resumer.script(context).unwrap()).unwrap();
            let mut shell = process::shell(&script);
            process::run(shell.env_remove("SSH_TTY").env("PATH", &path), None).unwrap();
            let printed = std::fs::read_to_string(&resumer.log).unwrap();
            assert_eq!(printed, format!("{odd}|{odd}|{entered}"));
            std::fs::remove_file(&resumer.log).unwrap();
        }
    }
}
