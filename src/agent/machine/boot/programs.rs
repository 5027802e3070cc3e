//! The machine's own programs. Under a fake root, only those inside it can run.

use std::path::PathBuf;
use std::time::Duration;

use crate::agent::machine::Root;
use crate::agent::process;
use crate::error::{Error, Result};

/// Not the `PATH`, which a fake root does not confine and root should not take from a user.
const FOLDERS: [&str; 5] = [
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/run/current-system/sw/bin",
];

const TIMEOUT: Duration = Duration::from_secs(120);

fn find(root: &Root, name: &str) -> Result<PathBuf> {
    let mut places = FOLDERS.iter().map(|folder| root.path(folder).join(name));
    places
        .find(|program| program.is_file() && root.may_run(program))
        .ok_or_else(|| Error::failed(format!("`{name}` is not installed on the machine")))
}

/// What the program printed on stdout.
pub fn run(root: &Root, name: &str, arguments: &[&str]) -> Result<String> {
    let mut command = process::command(find(root, name)?);
    command.env("LC_ALL", "C").env("SYSTEMD_COLORS", "0");
    let name = format!("`{name} {}`", arguments.join(" "));
    let output = process::run_for_stdout(command.args(arguments), &name, TIMEOUT)?;
    Ok(output.trim().to_owned())
}

/// Starts a clean shutdown and a boot through the firmware. A plain `systemctl reboot` would take
/// a loaded kexec kernel or a soft reboot where it can, and both carry CPU state along.
pub fn reboot(root: &Root) -> Result<()> {
    let arguments = [
        "start",
        "--no-block",
        "--job-mode=replace-irreversibly",
        "reboot.target",
    ];
    run(root, "systemctl", &arguments).map(drop)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_program_outside_a_fake_root_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        assert!(find(&root, "true").is_err());

        std::fs::create_dir(root.path("/bin")).unwrap();
        symlink("/bin/true", root.path("/bin/true")).unwrap();
        assert!(find(&root, "true").is_err());
        symlink("/", root.path("/real")).unwrap();
        assert!(find(&Root::at(root.path("/real")), "true").is_err());

        std::fs::write(root.path("/bin/own"), "").unwrap();
        assert_eq!(find(&root, "own").unwrap(), root.path("/bin/own"));
    }
}
