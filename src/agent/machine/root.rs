//! The files of the machine that the agent runs on, or of a model of one.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{FsWord, statfs};
use rustix::process::geteuid;

use crate::agent::process;
use crate::error::{Context, Result};

#[derive(Debug, Clone)]
pub struct Root {
    folder: PathBuf,
    kind: &'static RootKind,
}

/// All that differs between the real machine and a model.
#[derive(Debug)]
struct RootKind {
    is_model: bool,
    is_privileged: fn() -> bool,
    may_run: fn(&Root, &Path) -> bool,
    is_in_memory: fn(&Path) -> bool,
    /// A program in the root that plays the kernel's part in each write: `PROGRAM FILE VALUE`.
    kernel_model: Option<&'static str>,
    sync: fn(),
}

const REAL: RootKind = RootKind {
    is_model: false,
    is_privileged: || geteuid().is_root(),
    may_run: |_, _| true,
    is_in_memory: |path| {
        let found = path.ancestors().find_map(|at| statfs(at).ok());
        found.is_some_and(|found| found.f_type == libc::TMPFS_MAGIC as FsWord)
    },
    kernel_model: None,
    sync: rustix::fs::sync,
};

const MODEL: RootKind = RootKind {
    is_model: true,
    is_privileged: || true,
    // No link may lead to a program that would act on the real machine.
    may_run: |root, program| match (root.folder.canonicalize(), program.canonicalize()) {
        (Ok(folder), Ok(program)) => folder.parent().is_some() && program.starts_with(folder),
        _ => false,
    },
    is_in_memory: |_| false,
    kernel_model: Some("kernel-model"),
    sync: || (),
};

impl Root {
    /// Names a folder that stands in for `/`.
    pub const VARIABLE: &str = "SPECTAX_ROOT";

    pub fn current() -> Self {
        static CURRENT: LazyLock<Root> = LazyLock::new(|| {
            let model = std::env::var_os(Root::VARIABLE).filter(|folder| !folder.is_empty());
            Root::at(model.unwrap_or_else(|| "/".into()))
        });
        CURRENT.clone()
    }

    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let is_real = folder == Path::new("/");
        let kind = if is_real { &REAL } else { &MODEL };
        Self { folder, kind }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// For saying so in the results.
    pub fn is_model(&self) -> bool {
        self.kind.is_model
    }

    /// Whether this process may read and change all of it.
    pub fn is_privileged(&self) -> bool {
        (self.kind.is_privileged)()
    }

    /// Whether this process is root to the kernel that runs its workloads.
    pub fn commands_own_kernel(&self) -> bool {
        self.is_privileged() && !self.kind.is_model
    }

    pub fn may_run(&self, program: &Path) -> bool {
        (self.kind.may_run)(self, program)
    }

    pub fn is_in_memory(&self, path: &Path) -> bool {
        (self.kind.is_in_memory)(path)
    }

    /// Writes dirty pages out first, since only clean ones can be dropped.
    pub fn drop_caches(&self) -> Result<()> {
        (self.kind.sync)();
        self.write("/proc/sys/vm/drop_caches", "3")
    }

    /// Where the machine's absolute `path` is.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.folder.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A file's text, trimmed.
    pub fn read(&self, file: &str) -> Result<String> {
        let bytes = std::fs::read(self.path(file)).cannot(format_args!("read {file}"))?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// Gives `value` to one of the kernel's files, in the single write that they expect.
    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        let action = format!("write {value} to {file}");
        let path = self.path(file);
        let model = self.kind.kernel_model.map(|program| self.path(program));
        if let Some(model) = model.filter(|program| program.exists()) {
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
