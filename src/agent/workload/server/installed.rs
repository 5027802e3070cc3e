//! An installed server program, with a folder and a configuration made for one run of it.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rand::TryRng;
use rand::rngs::SysRng;
use tempfile::TempDir;

use super::address::Endpoint;
use super::daemon::START_LIMIT;
use crate::agent::factor::process::Treatment;
use crate::agent::process::{self, Account};
use crate::agent::workload::WorkloadOptions;
use crate::agent::workload::command::locate_under;
use crate::error::{Context, Error, Result};

/// `settings!` for a server that is an installed program.
macro_rules! installed_settings {
    ($($own:expr),* $(,)?) => {
        $crate::agent::workload::server::options::settings![
            $($own,)*
            setting("program", "", "another build of the server"),
            setting("config", "", "a configuration file of your own, with @PORT@ in it"),
        ]
    };
}
pub(super) use installed_settings;

pub struct Package {
    /// Debian's name for the program, then other distributions'. In a path, `*` is a version.
    pub programs: &'static [&'static str],
    pub name: &'static str,
    pub config: &'static str,
}

pub struct Installed {
    package: &'static Package,
    program: Option<String>,
    config: Option<String>,
}

impl Installed {
    pub fn new(package: &'static Package, options: &WorkloadOptions) -> Self {
        let option = |key| Some(options.path(key)?.to_string_lossy().into_owned());
        Self {
            package,
            program: option("program"),
            config: option("config"),
        }
    }

    pub fn has_own_config(&self) -> bool {
        self.config.is_some()
    }

    pub fn check(&self) -> Result<()> {
        let program = self.command(&Treatment::default());
        program.and(self.template()).map(drop)
    }

    pub fn command(&self, treatment: &Treatment) -> Result<Command> {
        let on_path = |program: &str| locate_under(&[program.to_owned()], treatment);
        // A PATH that is varied must choose the program, or it would be compared with itself.
        let find = |program: &str| match treatment.search_path() {
            Some(_) => on_path(program),
            None => process::find(&newest(program), self.package.name),
        };
        let mut found = self.package.programs.iter().map(|program| find(program));
        let program = match &self.program {
            Some(program) => on_path(program),
            None => (found.next().unwrap_or_else(|| find(self.package.name)))
                .or_else(|missing| found.flatten().next().ok_or(missing)),
        };
        Ok(process::command(program?))
    }

    fn template(&self) -> Result<String> {
        let Some(path) = &self.config else {
            return Ok(self.package.config.to_owned());
        };
        let text = std::fs::read_to_string(path).bad_input(format_args!("read {path}"))?;
        if !text.contains("@PORT@") {
            return Err(Error::usage(format!("{path} has no @PORT@"))
                .hint("write @ADDRESS@ and @PORT@ where it says what to listen on, so that the load reaches this server and no other"));
        }
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// Writes the configuration into `folder`, with each `@WORD@` filled in.
    pub fn configure(
        &self,
        folder: &ServerFolder,
        endpoint: Endpoint,
        more: &[(&str, String)],
    ) -> Result<PathBuf> {
        let common = [
            ("ADDRESS", endpoint.listen.ip().to_string()),
            ("PORT", endpoint.listen.port().to_string()),
            ("LISTEN", endpoint.listen.to_string()),
            ("FOLDER", folder.path().display().to_string()),
        ];
        let mut text = self.template()?;
        // An IPv6 address needs brackets before a port.
        text = text.replace("@ADDRESS@:@PORT@", "@LISTEN@");
        for (word, value) in common.iter().chain(more) {
            text = text.replace(&format!("@{word}@"), value);
        }
        folder.write("server.conf", text)
    }
}

/// `program` with the highest installed version in place of its `*`.
fn newest(program: &str) -> String {
    let mut paths = (9..=40)
        .rev()
        .map(|version| program.replace('*', &version.to_string()));
    let found = paths.find(|path| program.contains('*') && Path::new(path).exists());
    found.unwrap_or_else(|| program.to_owned())
}

/// The server may read what is in it, and write only to its subfolder `data`.
pub struct ServerFolder(TempDir);

impl ServerFolder {
    pub fn new(scratch: &Path) -> Result<Self> {
        Self::create(scratch).cannot("create the server's folder")
    }

    fn create(scratch: &Path) -> io::Result<Self> {
        let nobody = process::stand_in_for_root();
        let is_open = |folder: &Path| folder.metadata().is_ok_and(|folder| folder.mode() & 1 != 0);
        let mut parent = scratch;
        if nobody.is_some() {
            std::fs::set_permissions(scratch, Permissions::from_mode(0o711))?;
            if !scratch.ancestors().all(is_open) {
                parent = Path::new("/tmp");
            }
        }
        let folder = Self(process::folder_in(parent)?);
        std::fs::create_dir(folder.data())?;
        chown(folder.data(), nobody, nobody)?;
        // It holds passwords: root's group `nobody` may enter, and no other user.
        chown(folder.path(), None, nobody)?;
        let mode = if nobody.is_some() { 0o750 } else { 0o700 };
        std::fs::set_permissions(folder.path(), Permissions::from_mode(mode))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn data(&self) -> PathBuf {
        self.path().join("data")
    }

    /// For a server that runs as another user than `nobody`.
    pub fn hand_to(&self, account: &Account) -> Result<()> {
        let give = |path: &Path| chown(path, Some(account.user), None);
        (give(self.path()).and_then(|()| give(&self.data()))).cannot("give the server its folder")
    }

    /// Runs a program that makes a database of `rows` rows, here and as the server's user.
    pub fn set_up(&self, mut command: Command, input: &str, rows: u64) -> Result<()> {
        let input = File::open(self.write("input", input)?).cannot("open the set-up's input")?;
        command.stdin(input).current_dir(self.path());
        process::unprivileged(command.env("TMPDIR", self.data()));
        // An emulated guest loads some hundreds of rows a second.
        let limit = 4 * START_LIMIT + Duration::from_millis(10 * rows);
        process::run(&mut command, Some(limit)).map(drop)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        let open = |path: &Path, mode| std::fs::set_permissions(path, Permissions::from_mode(mode));
        let write = || {
            if let Some(parent) = path.parent().filter(|parent| *parent != self.path()) {
                std::fs::create_dir_all(parent)?;
                open(parent, 0o755)?;
            }
            std::fs::write(&path, contents)?;
            open(&path, 0o644)
        };
        write().cannot(format_args!("write {}", path.display()))?;
        Ok(path)
    }
}

/// Outside a namespace, others can reach the server's port too.
pub fn password() -> Result<String> {
    let number = SysRng.try_next_u64().cannot("make up a password")?;
    Ok(format!("p{number:016x}"))
}
