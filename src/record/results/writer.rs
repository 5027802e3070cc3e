//! Appends to a results file, and keeps what it says in memory.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Contents, Header, Record};
use crate::error::{Context, Error, Result};

/// A round of a short command takes less time than a sync, so such rounds share one.
const SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct Writer {
    file: File,
    path: PathBuf,
    contents: Contents,
    /// The length of the whole lines on disk.
    length: u64,
    synced: Instant,
}

impl Writer {
    /// Never overwrites.
    pub fn create(path: &Path, header: Header) -> Result<Self> {
        let file = OpenOptions::new()
            .append(true)
            .create_new(true)
            .open(path)
            .map_err(|cause| match cause.kind() {
                ErrorKind::AlreadyExists => Self::exists(path),
                _ => Error::usage(format!("cannot create {}: {cause}", path.display()))
                    .hint("give -o a file in a folder that you can write to"),
            })?;
        let mut writer = Self::locked(file, path, Contents::new(header.clone()), 0)?;
        if let Err(error) = writer
            .write(&Record::Header(header))
            .and_then(|()| writer.sync())
        {
            // Without its header the file is of no use, and would block a second try.
            let _ = std::fs::remove_file(path);
            return Err(error.hint("free some space, or give -o a file elsewhere"));
        }
        Ok(writer)
    }

    pub fn exists(path: &Path) -> Error {
        let path = path.display();
        Error::usage(format!(
            "{path} exists, and spectax never overwrites results"
        ))
        .hint(format!(
            "give -o another name, or go on with `spectax resume {path}`"
        ))
    }

    /// Opens a file to go on with it, cutting off a torn last line.
    pub fn reopen(path: &Path) -> Result<Self> {
        let action = format!("read {}", path.display());
        let mut file = OpenOptions::new()
            .read(true)
            .append(true)
            .open(path)
            .bad_input(&action)?;
        let mut bytes = Vec::new();
        (&mut file)
            .take(1 << 30)
            .read_to_end(&mut bytes)
            .bad_input(&action)?;
        let whole = bytes
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |last| last + 1);
        let contents = Contents::parse(&String::from_utf8_lossy(&bytes[..whole]))
            .map_err(|error| error.at(path.display()))?;
        let writer = Self::locked(file, path, contents, whole as u64)?;
        writer
            .file
            .set_len(writer.length)
            .cannot(format_args!("mend {}", path.display()))?;
        Ok(writer)
    }

    fn locked(file: File, path: &Path, contents: Contents, length: u64) -> Result<Self> {
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(
                Error::failed(format!("another spectax is writing {}", path.display()))
                    .hint("wait for it to end; `spectax report` can read the file meanwhile"),
            );
        }
        Ok(Self {
            file,
            path: path.to_owned(),
            contents,
            length,
            synced: Instant::now(),
        })
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.write(record)?;
        self.contents.add(record)?;
        match record {
            Record::Round(_) if self.synced.elapsed() >= SYNC_EVERY => self.sync(),
            Record::Batch(_) | Record::Undo { .. } | Record::Done { .. } => self.sync(),
            _ => Ok(()),
        }
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file
            .sync_data()
            .map_err(|cause| self.cannot_write(&cause))?;
        self.synced = Instant::now();
        Ok(())
    }

    fn write(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record).cannot("encode a record")?;
        line.push(b'\n');
        if let Err(cause) = self.file.write_all(&line) {
            // Half a line would damage the file if a later record did fit.
            let _ = self.file.set_len(self.length);
            return Err(self.cannot_write(&cause));
        }
        self.length += line.len() as u64;
        Ok(())
    }

    fn cannot_write(&self, cause: &std::io::Error) -> Error {
        let path = self.path.display();
        Error::failed(format!("cannot write {path}: {cause}")).resume_hint(format!(
            "the completed rounds are safe: free some space, then `spectax resume {path}`"
        ))
    }
}
