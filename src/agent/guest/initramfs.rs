//! The initramfs: this binary, the modules, and the settings for the init.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cpio::NewcBuilder;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::modules::Module;
use super::network::Forward;
use super::settings::Share;
use crate::agent::process::Bundle;
use crate::error::{Context, Result};

/// Where all that is, in the initramfs and later in the guest's root.
pub const HOME: &str = "/.spectax";
pub const INIT_SETTINGS: &str = "/.spectax/settings.json";

/// What the init must know, to run the agent as it would run on the host.
#[derive(Serialize, Deserialize)]
pub struct InitSettings {
    pub modules: Vec<PathBuf>,
    pub agent: Vec<PathBuf>,
    pub folder: OsString,
    pub environment: Vec<(OsString, OsString)>,
    pub share: Share,
    pub has_card: bool,
    pub host_name: Vec<u8>,
    /// The soft and the hard limit.
    pub open_files: (Option<u64>, Option<u64>),
}

/// A nameless file, as it holds the environment.
pub fn build(
    bundle: &Bundle,
    modules: &[Module],
    share: Share,
    forward: Option<Forward>,
) -> Result<File> {
    let home = Path::new(HOME);
    let open_files = getrlimit(Resource::Nofile);
    let settings = InitSettings {
        modules: modules
            .iter()
            .map(|module| home.join(&module.name).with_extension("ko"))
            .collect(),
        agent: bundle.invocation(home),
        folder: std::env::current_dir()
            .cannot("find the current folder")?
            .into(),
        environment: std::env::vars_os()
            .chain(forward.into_iter().flat_map(Forward::variables))
            .collect(),
        share,
        has_card: forward.is_some(),
        host_name: rustix::system::uname().nodename().to_bytes().into(),
        open_files: (open_files.current, open_files.maximum),
    };
    let read = |path: &Path| std::fs::read(path).cannot(format_args!("read {}", path.display()));

    let mut archive = Archive {
        file: tempfile::tempfile().cannot("create a temporary file")?,
        folders: BTreeSet::new(),
    };
    archive.add_console()?;
    // Unlike the kernel's command line, a script's first line puts our argument first.
    let script = format!("#!{HOME}/spectax guest-init\n");
    archive.add("/init".as_ref(), script.as_bytes())?;
    let encoded = serde_json::to_vec(&settings).cannot("encode the guest's settings")?;
    archive.add(INIT_SETTINGS.as_ref(), &encoded)?;
    for (name, source) in &bundle.files {
        let code = read(source)?;
        archive.add(&home.join(name), &code)?;
        if let Some(loader) = &bundle.loader
            && loader.file_name() == Some(name)
        {
            archive.add(loader, &code)?;
        }
    }
    for (module, path) in modules.iter().zip(&settings.modules) {
        archive.add(path, &module.code)?;
    }
    written(cpio::newc::trailer(archive.file))
}

struct Archive {
    file: File,
    folders: BTreeSet<PathBuf>,
}

impl Archive {
    fn add(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        self.add_parents(path)?;
        self.put(entry(path, libc::S_IFREG), contents)
    }

    /// The kernel opens it as the init's output.
    fn add_console(&mut self) -> Result<()> {
        let path = Path::new("/dev/console");
        self.add_parents(path)?;
        self.put(entry(path, libc::S_IFCHR).rdev_major(5).rdev_minor(1), &[])
    }

    fn add_parents(&mut self, path: &Path) -> Result<()> {
        match path.parent() {
            Some(folder) if folder.parent().is_some() && self.folders.insert(folder.into()) => {
                self.add_parents(folder)?;
                self.put(entry(folder, libc::S_IFDIR), &[])
            }
            _ => Ok(()),
        }
    }

    fn put(&mut self, entry: NewcBuilder, contents: &[u8]) -> Result<()> {
        let size = u32::try_from(contents.len()).cannot("fit a file into the initramfs")?;
        let mut writer = entry.write(&self.file, size);
        written(writer.write_all(contents))?;
        written(writer.finish()).map(drop)
    }
}

fn entry(path: &Path, kind: u32) -> NewcBuilder {
    NewcBuilder::new(path.to_string_lossy().trim_start_matches('/')).mode(kind | 0o755)
}

fn written<T>(result: io::Result<T>) -> Result<T> {
    result
        .cannot("write the guest's initramfs")
        .map_err(|error| error.hint("set TMPDIR to a folder with free space"))
}
