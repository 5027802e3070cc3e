//! The files of the machine that the agent runs on, or of a model of one.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::agent::process;
use crate::error::{Context, Result};

#[derive(Debug, Clone)]
pub struct Root(PathBuf);

impl Root {
    /// Names a folder that stands in for `/`.
    pub const VARIABLE: &str = "SPECTAX_ROOT";

    /// A program in a fake root that plays the kernel's part in each write: `MODEL FILE VALUE`.
    const MODEL: &str = "kernel-model";

    pub fn current() -> Self {
        let fake = std::env::var_os(Self::VARIABLE).filter(|folder| !folder.is_empty());
        Self::at(fake.unwrap_or_else(|| "/".into()))
    }

    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn is_fake(&self) -> bool {
        self.0 != Path::new("/")
    }

    /// Where the machine's absolute `path` is.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A file's text, trimmed.
    pub fn read(&self, file: &str) -> Result<String> {
        let bytes = std::fs::read(self.path(file)).cannot(format_args!("read {file}"))?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// Gives `value` to one of the kernel's files, in the single write that they expect.
    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        let action = format!("write {value} to {file}");
        let (path, model) = (self.path(file), self.path(Self::MODEL));
        if self.is_fake() && model.exists() {
            let modelled = process::run(process::command(model).arg(path).arg(value), None);
            return modelled.map(drop).cannot(action);
        }
        let opened = OpenOptions::new().write(true).truncate(true).open(path);
        opened
            .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
            .cannot(action)
    }

    pub fn boot_id(&self) -> Result<String> {
        self.read("/proc/sys/kernel/random/boot_id")
    }
}
