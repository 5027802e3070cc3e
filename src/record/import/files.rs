//! Reading files, within the limits.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::content;
use crate::error::{Context, Error, Result};
use crate::host::HostState;
use crate::prose::list;

/// For all the files of a report, or of one side, together.
const LIMIT_MIB: u64 = 256;

/// The files of one report or side.
#[derive(Default)]
pub struct Files {
    seen: HashSet<(u64, u64)>,
    announced: u64,
    read: u64,
}

impl Files {
    /// Refuses what can be refused before anything is read.
    pub fn check(&mut self, files: &[PathBuf]) -> Result<()> {
        for file in files {
            let about = fs::metadata(file).bad_input(format_args!("read {}", file.display()))?;
            if !about.is_file() && !about.file_type().is_fifo() {
                return Err(Error::usage(format!(
                    "{}: this is a device or a socket, not a file",
                    file.display()
                ))
                .hint("give a file, a folder or a pipe"));
            }
            if !self.seen.insert((about.dev(), about.ino())) {
                return Err(
                    Error::usage(format!("{}: this file is given twice", file.display()))
                        .hint("name it once: its runs would count double"),
                );
            }
            self.announced += about.len();
            if self.announced > LIMIT_MIB << 20 {
                return Err(too_large(file));
            }
        }
        Ok(())
    }

    pub fn read<T>(&mut self, file: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        let bytes = bytes(file, (LIMIT_MIB << 20) - self.read)?;
        self.read += bytes.len() as u64;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        parse(&text).map_err(|error| error.at(file.display()))
    }
}

/// Reads a machine's state from a paste.
pub fn load_host(file: &Path) -> Result<HostState> {
    let mut files = Files::default();
    files.check(&[file.to_owned()])?;
    files.read(file, content::host)
}

/// The machine that the pastes in a folder show, such as one of `lscpu` and one of sysfs.
pub fn one_host(hosts: Vec<(&PathBuf, HostState)>) -> Result<Option<HostState>> {
    let mut hosts = hosts.into_iter();
    let Some((first, mut host)) = hosts.next() else {
        return Ok(None);
    };
    for (file, other) in hosts {
        let differences = host.differences(&other);
        if !differences.is_empty() {
            let message = format!(
                "{} and {} differ in {}",
                first.display(),
                file.file_name().unwrap_or_default().display(),
                list(differences, 3)
            );
            return Err(Error::usage(message).hint("keep one machine's state in a folder"));
        }
        if host.vulnerabilities.is_empty() {
            (host.vulnerabilities, host.pti_active) = (other.vulnerabilities, other.pti_active);
        }
    }
    Ok(Some(host))
}

/// A folder's files and its subfolders, by name and without the hidden ones.
pub fn entries(folder: &Path) -> Result<[Vec<PathBuf>; 2]> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.bad_input(format_args!("read {}", folder.display()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let paths = || entries.iter().map(fs::DirEntry::path);
    Ok([Path::is_file, Path::is_dir].map(|is| paths().filter(|path| is(path)).collect()))
}

fn too_large(file: &Path) -> Error {
    Error::usage(format!(
        "{}: the input is over the limit of {LIMIT_MIB} MiB",
        file.display()
    ))
    .hint("report one workload at a time, or reduce each round to one value")
}

fn bytes(path: &Path, room: u64) -> Result<Vec<u8>> {
    let read = || -> std::io::Result<Vec<u8>> {
        // A plain open would wait for ever on a FIFO that nobody writes to.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(room) as usize);
        file.take(room + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().bad_input(format_args!("read {}", path.display()))?;
    if bytes.len() as u64 > room {
        return Err(too_large(path));
    }
    Ok(bytes)
}
