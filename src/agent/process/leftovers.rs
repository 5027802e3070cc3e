//! Finding the folders and processes of an agent that was killed before it could end them.
//!
//! Each agent has a number, and holds a locked file of that name that lists where it made folders.
//! The number is in their names. Its processes inherit it as their limit on file locks, which no
//! kernel enforces: a daemon may shed its parent, session, files and environment, but not that.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Signal, geteuid, getrlimit, kill_process, setrlimit};
use tempfile::{NamedTempFile, TempDir};

use super::{Stat, field};
use crate::random;

const PREFIX: &str = "spectax-";
const SUFFIX: &str = ".agent";
/// Puts the number far above any limit that someone would set.
const LIMIT_BASE: u64 = 0x5bec << 32;
/// For a database to shut down cleanly.
const GRACE: Duration = Duration::from_secs(10);

static TRAIL: Mutex<Option<Trail>> = Mutex::new(None);

struct Trail {
    number: u32,
    file: NamedTempFile,
    parents: Vec<PathBuf>,
}

/// Comes before the agent's first workload. Without it, a killed agent only leaves more behind.
pub fn lay_trail() {
    if let Ok(trail @ None) = TRAIL.lock().as_deref_mut() {
        *trail = Trail::new().ok();
    }
}

/// The agent has cleaned up by itself.
pub fn erase_trail() {
    drop(TRAIL.lock().map(|mut trail| trail.take()));
}

impl Trail {
    fn new() -> io::Result<Self> {
        let number = random::number() as u32;
        let file = (tempfile::Builder::new().prefix(&format!("{PREFIX}{number:08x}")))
            .rand_bytes(0)
            .suffix(SUFFIX)
            .tempfile()?;
        file.as_file().lock()?;
        let mut limit = getrlimit(Resource::Locks);
        limit.current = Some(LIMIT_BASE + u64::from(number));
        // A lower hard limit leaves the folders to be found, at least.
        let _ = setrlimit(Resource::Locks, limit);
        Ok(Self {
            number,
            file,
            parents: Vec::new(),
        })
    }
}

/// A new folder in `parent`, which dropping removes, or else `restore`.
pub fn folder_in(parent: &Path) -> io::Result<TempDir> {
    let mut trail = TRAIL.lock();
    let Ok(Some(trail)) = trail.as_deref_mut() else {
        return TempDir::with_prefix_in(PREFIX, parent);
    };
    let parent = std::path::absolute(parent)?;
    if !trail.parents.contains(&parent) {
        (trail.file).write_all(&[parent.as_os_str().as_bytes(), b"\0"].concat())?;
        trail.parents.push(parent.clone());
    }
    TempDir::with_prefix_in(format!("{PREFIX}{:08x}", trail.number), parent)
}

/// What one killed agent of this user has left.
pub struct Leftovers {
    number: u32,
    path: PathBuf,
    parents: Vec<PathBuf>,
    /// So that nobody else clears it meanwhile.
    _locked: File,
}

impl Leftovers {
    pub fn all() -> Vec<Self> {
        Vec::from_iter(entries(&std::env::temp_dir()).filter_map(Self::open))
    }

    fn open(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let number = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
        let number = u32::from_str_radix(number, 16).ok()?;
        let mut options = File::options();
        let options = (options.read(true)).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let mut file = options.open(&path).ok()?;
        // Anyone can write to the temporary folder, and must not choose what we remove.
        if file.metadata().ok()?.uid() != geteuid().as_raw() || file.try_lock().is_err() {
            return None;
        }
        let mut list = Vec::new();
        file.read_to_end(&mut list).ok()?;
        let parents = list.split(|byte| *byte == 0).map(OsStr::from_bytes);
        Some(Self {
            number,
            path,
            parents: parents.map(PathBuf::from).collect(),
            _locked: file,
        })
    }

    /// What is to be done, a line for each.
    pub fn describe(&self) -> Vec<String> {
        let processes = self.processes().into_iter().map(|stat| ending(&stat));
        let folders = self.folders().into_iter().map(|folder| removal(&folder));
        processes.chain(folders).collect()
    }

    /// What was done. Whatever could not be is still found later.
    pub fn clear(&self) -> Vec<String> {
        let before = self.describe();
        self.signal(&[Signal::TERM, Signal::CONT]);
        let began = Instant::now();
        while !self.processes().is_empty() && began.elapsed() < GRACE + Duration::from_secs(1) {
            if began.elapsed() > GRACE {
                self.signal(&[Signal::KILL]);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        for folder in self.folders() {
            let _ = std::fs::remove_dir_all(folder);
        }
        let after = self.describe();
        if after.is_empty() {
            let _ = std::fs::remove_file(&self.path);
        }
        Vec::from_iter(before.into_iter().filter(|line| !after.contains(line)))
    }

    fn signal(&self, signals: &[Signal]) {
        let pids = self.processes().into_iter();
        for pid in pids.filter_map(|stat| Pid::from_raw(stat.identity.0 as i32)) {
            for signal in signals {
                let _ = kill_process(pid, *signal);
            }
        }
    }

    fn processes(&self) -> Vec<Stat> {
        let marked = |folder: PathBuf| {
            let pid = folder.file_name()?.to_str()?.parse().ok()?;
            let limits = std::fs::read_to_string(folder.join("limits")).ok()?;
            let mark = (LIMIT_BASE + u64::from(self.number)) as f64;
            (field(&limits, "Max file locks") == mark).then(|| Stat::read(pid).ok())?
        };
        let marked = entries(Path::new("/proc")).filter_map(marked);
        marked.filter(|stat| !stat.ended).collect()
    }

    /// Without those inside others.
    fn folders(&self) -> Vec<PathBuf> {
        let prefix = format!("{PREFIX}{:08x}", self.number);
        let has_prefix = |name: &OsStr| name.as_bytes().starts_with(prefix.as_bytes());
        let parents = self.parents.iter();
        let parents = parents.filter(|parent| !parent.iter().any(has_prefix));
        (parents.flat_map(|parent| entries(parent)))
            .filter(|path| path.file_name().is_some_and(has_prefix) && path.is_dir())
            .collect()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn ending(process: &Stat) -> String {
    format!("end {} (process {})", process.name, process.identity.0)
}

fn removal(folder: &Path) -> String {
    format!("remove {}", folder.display())
}
