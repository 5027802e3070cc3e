//! The undo record: what a run has changed on this machine, on disk before the change is made.

use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

use serde::{Deserialize, Serialize};

use super::boot::{Boot, copied_words};
use super::lock::{self, Lock};
use super::{Change, Root};
use crate::agent::process;
use crate::error::{Context, Error, Result};

const FOLDER: &str = "/var/lib/spectax";
const RECORD: &str = "/var/lib/spectax/undo.json";

#[derive(Debug, Default, Serialize, Deserialize)]
struct UndoRecord {
    /// The id of the run that made the changes. While there are any, no other run gets the
    /// machine, which is what keeps it between two boots.
    run: String,
    changes: Vec<JournalEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct JournalEntry {
    boot: String,
    change: Change,
}

impl UndoRecord {
    /// Leaves out what a reboot has undone.
    fn read(root: &Root) -> Result<Self> {
        let bytes = match std::fs::read(root.path(RECORD)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.cannot(format_args!("read {RECORD}"))?,
        };
        let mut record: Self = serde_json::from_slice(&bytes)
            .cannot(format_args!("understand {RECORD}"))
            .map_err(|error| {
                error.hint("the machine may be left changed: use the version of spectax that wrote the file, or undo what it lists and remove it")
            })?;
        let boot = root.boot_id()?;
        record
            .changes
            .retain(|entry| entry.boot == boot || entry.change.outlasts_boot());
        Ok(record)
    }

    fn describe(&self) -> Vec<String> {
        let changes = self.changes.iter();
        changes.map(|entry| entry.change.to_string()).collect()
    }
}

/// What any user can see of the lock and the record.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pending {
    /// A run holds the lock now.
    pub busy: bool,
    /// The id of the run that made the changes.
    pub run: String,
    pub changes: Vec<String>,
    /// Undoing them takes `--allow-system-changes`.
    pub needs_switching: bool,
    /// Undoing them takes `--allow-reboot`.
    pub needs_reboot: bool,
    /// A run on that machine itself goes on after each reboot.
    pub resumes: bool,
}

impl Pending {
    pub fn is_busy(root: &Root) -> bool {
        Lock::is_held(&root.path(FOLDER))
    }

    pub fn read(root: &Root) -> Result<Self> {
        let busy = Self::is_busy(root);
        let record = UndoRecord::read(root)?;
        // A trial boot is a change for as long as it lasts, whatever the record says.
        let in_trial = Boot::read(root).is_ok_and(|boot| boot.nonce().is_some());
        let (mut changes, copied) = (record.describe(), copied_words(root));
        let needs_reboot = in_trial
            || !copied.is_empty()
            || !record.changes.iter().all(|entry| entry.change.is_switch());
        changes.extend((copied.iter()).map(|order| format!("ask you to {order}")));
        changes.extend(in_trial.then(|| "reboot into the default entry".to_owned()));
        Ok(Self {
            busy,
            changes,
            resumes: (record.changes.iter()).any(|entry| entry.change == Change::Resumer),
            needs_switching: record.changes.iter().any(|entry| entry.change.is_switch()),
            needs_reboot,
            run: record.run,
        })
    }

    pub fn busy_error(machine: impl Display) -> Error {
        Error::failed(format!("another spectax run is changing {machine}; this one has changed nothing"))
            .hint("wait for it to end, or stop it; a run that has lost its controller lets go within a minute")
    }
}

/// The lock and the record. Dropping it frees the lock and undoes nothing.
pub struct Journal {
    root: Root,
    record: UndoRecord,
    /// None in a throw-away guest, which sees its host's record and must leave it alone.
    lock: Option<Lock>,
}

impl Journal {
    /// Takes the machine for the run with this id, with whatever that run left on it before.
    pub fn claim(root: &Root, run: &str) -> Result<Self> {
        let mut journal = Self::take_over(root)?;
        if journal.record.run != run && !journal.record.changes.is_empty() {
            return Err(Error::failed(format!(
                "another spectax run has changed the machine, and is between two boots or was killed; this one has changed nothing. Still to undo:\n  {}",
                journal.record.describe().join("\n  ")
            ))
            .hint("wait for that run or resume it; to give it up, use `spectax restore`"));
        }
        journal.record.run = run.to_owned();
        Ok(journal)
    }

    /// Takes the machine whichever run left it changed, in order to restore it.
    pub fn take_over(root: &Root) -> Result<Self> {
        let lock =
            Lock::take(&root.path(FOLDER))?.ok_or_else(|| Pending::busy_error("the machine"))?;
        let path = root.path(RECORD);
        if let Ok(metadata) = path.symlink_metadata() {
            lock::check_owner(&path, &metadata)?;
        }
        let journal = Self {
            root: root.clone(),
            record: UndoRecord::read(root)?,
            lock: Some(lock),
        };
        // Drops what a reboot has undone, and shows early that the record can be written.
        journal.save()?;
        Ok(journal)
    }

    /// For a machine that ends with its agent.
    pub fn in_memory(root: &Root) -> Self {
        Self {
            root: root.clone(),
            record: UndoRecord::default(),
            lock: None,
        }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.record.changes.iter().map(|entry| &entry.change)
    }

    /// Call before making `change`: a kill or a kernel panic runs no destructor.
    pub fn will(&mut self, change: Change) -> Result<()> {
        let boot = self.root.boot_id()?;
        self.record.changes.push(JournalEntry { boot, change });
        self.save().inspect_err(|_| {
            self.record.changes.pop();
        })
    }

    /// Undoes the changes that `chosen` picks, latest first, and says what it did. One that
    /// fails stays in the record and does not hold up the others.
    pub fn undo(&mut self, chosen: impl Fn(&Change) -> bool) -> Result<Vec<String>> {
        let (mut undone, mut left) = (Vec::new(), Vec::new());
        for index in (0..self.record.changes.len()).rev() {
            let change = &self.record.changes[index].change;
            if !chosen(change) {
                continue;
            }
            match process::undisturbed(|| change.undo(&self.root)) {
                Ok(()) => undone.push(self.record.changes.remove(index).change.to_string()),
                Err(error) => left.push(format!("{change}: {error}")),
            }
        }
        let saved = self.save();
        if left.is_empty() {
            return saved.map(|()| undone);
        }
        Err(Error::failed(format!(
            "the machine is STILL CHANGED; spectax could not:\n  {}",
            left.join("\n  ")
        ))
        .hint(format!(
            "remove the cause and use `spectax restore`, or undo it by hand and remove {RECORD}"
        )))
    }

    fn save(&self) -> Result<()> {
        if self.lock.is_none() {
            return Ok(());
        }
        let (folder, path) = (self.root.path(FOLDER), self.root.path(RECORD));
        let save = || {
            if !self.record.changes.is_empty() {
                let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
                draft.write_all(&serde_json::to_vec_pretty(&self.record)?)?;
                let file = draft.as_file();
                file.set_permissions(Permissions::from_mode(0o644))?;
                file.sync_all()?;
                draft.persist(&path)?;
            } else if path.exists() {
                std::fs::remove_file(&path)?;
            }
            File::open(&folder)?.sync_all()
        };
        save().cannot(format_args!("write {RECORD}"))
    }
}
