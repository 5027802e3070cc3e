//! Copies of the source. Every build has one of its own, and none can reach the original.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::project::Project;
use crate::agent::process::{self, Capture, Child};
use crate::agent::workload::timed::explain;
use crate::error::{Context, Error, Result};

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The source as it was when the run began.
pub struct Tree {
    scratch: TempDir,
    pristine: PathBuf,
    /// The user's own folder.
    original: Option<PathBuf>,
}

/// One build's copy. Dropping it removes it.
pub struct BuildCopy<'a> {
    tree: &'a Tree,
    path: PathBuf,
}

pub fn check(source: &Path) -> Result<()> {
    let found = fs::metadata(source).bad_input(reading(source))?;
    if found.is_dir() {
        buildable(source, source)
    } else {
        process::find_optional("tar", "tar").map(drop)
    }
}

fn reading(source: &Path) -> String {
    format!("read the source {}", source.display())
}

fn makefile(folder: &Path) -> Option<PathBuf> {
    let mut paths = MAKEFILES.iter().map(|name| folder.join(name));
    paths.find(|path| path.is_file())
}

fn buildable(folder: &Path, source: &Path) -> Result<()> {
    if folder.join("configure").is_file() || makefile(folder).is_some() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} has neither a `configure` script nor a Makefile",
        source.display()
    ))
    .hint("a checkout may need `autoreconf -i` first; time any other kind of build as a command, with --prepare"))
}

impl Tree {
    pub fn new(source: Option<&Path>, project: Project, scratch: TempDir) -> Result<Self> {
        let mut tree = Self {
            pristine: scratch.path().join("pristine"),
            scratch,
            original: None,
        };
        let prepared =
            fs::create_dir(&tree.pristine).and_then(|()| fs::create_dir(tree.temporary()));
        prepared.map_err(|cause| explain("create a scratch folder", &cause))?;
        match source {
            Some(source) => tree.take(source)?,
            None => project
                .write(&tree.pristine)
                .map_err(|cause| explain("write the project", &cause))?,
        }
        Ok(tree)
    }

    fn temporary(&self) -> PathBuf {
        self.scratch.path().join("tmp")
    }

    fn take(&mut self, source: &Path) -> Result<()> {
        let real = source.canonicalize().bad_input(reading(source))?;
        let scratch = self.scratch.path().canonicalize();
        let scratch = scratch.cannot("find the scratch folder")?;
        if scratch.starts_with(&real) {
            return Err(
                Error::usage("the folder to build in lies inside the source")
                    .hint("name one outside it with the option `dir`"),
            );
        }
        let taken = if real.is_dir() {
            self.original = Some(real.clone());
            copy(&real, &self.pristine)
        } else {
            let mut tar = process::command("tar");
            tar.args(["--no-same-owner", "-xf"]).arg(&real);
            tar.arg("-C").arg(&self.pristine);
            process::run(&mut tar, None).map(drop).map_err(|error| {
                error.hint("`source` is a folder, or an archive that `tar -xf` can unpack here")
            })
        };
        // Also after a failure, or a read-only folder could not be removed.
        let detached = self.detach(&self.pristine, Path::new("."));
        taken?;
        detached.cannot("prepare the copy of the source")?;
        let entries = fs::read_dir(&self.pristine).cannot("list the copy of the source")?;
        if let [only] = &entries.flatten().collect::<Vec<_>>()[..]
            && only.file_type().is_ok_and(|kind| kind.is_dir())
        {
            self.pristine = only.path();
        }
        buildable(&self.pristine, source)
    }

    /// Makes the copy at `path` writable, and turns its links into the original into links
    /// within the copy. `up` leads from what lies in `path` to the top.
    fn detach(&self, path: &Path, up: &Path) -> io::Result<()> {
        let allow = |path: &Path, bits| {
            let mode = fs::metadata(path)?.mode();
            fs::set_permissions(path, Permissions::from_mode(mode | bits))
        };
        allow(path, 0o700)?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            if kind.is_dir() {
                self.detach(&path, &up.join(".."))?;
            } else if !kind.is_symlink() {
                allow(&path, 0o600)?;
            } else if let Some(inside) = self.within_original(&fs::read_link(&path)?) {
                fs::remove_file(&path)?;
                symlink(up.join(inside), &path)?;
            }
        }
        Ok(())
    }

    /// Where an absolute link's target lies in the original. It need not exist yet.
    fn within_original(&self, target: &Path) -> Option<PathBuf> {
        let original = self.original.as_ref().filter(|_| target.is_absolute())?;
        target.ancestors().find_map(|folder| {
            let real = folder.canonicalize().ok()?;
            let inside = real.strip_prefix(original).ok()?;
            let path = inside.join(target.strip_prefix(folder).ok()?);
            Some(path.components().collect())
        })
    }

    /// Always at the same path, which ends up in what is compiled.
    pub fn fresh_copy(&self) -> Result<BuildCopy<'_>> {
        let fresh = BuildCopy {
            tree: self,
            path: self.scratch.path().join("build"),
        };
        copy(&self.pristine, &fresh.path)?;
        Ok(fresh)
    }
}

/// With the files' times, or make would run autoconf again.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut cp = process::command("cp");
    cp.args(["-RP", "--preserve=mode,timestamps"])
        .arg(from.join("."))
        .arg(to);
    process::run(&mut cp, None)
        .map(drop)
        .map_err(|error| error.hint("if space ran out, name another folder with the option `dir`"))
}

impl BuildCopy<'_> {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = process::command(program);
        // Outer makes and compiler caches would change the work; a killed compiler leaves files.
        command
            .current_dir(&self.path)
            .env("PWD", &self.path)
            .env_remove("MAKEFLAGS")
            .env("CCACHE_DISABLE", "1")
            .env("TMPDIR", self.tree.temporary());
        command
    }

    pub fn configure(&self) -> Option<Command> {
        let script = self.path.join("configure");
        if script.metadata().ok().filter(fs::Metadata::is_file)?.mode() & 0o100 != 0 {
            return Some(self.command(&script));
        }
        // Some archives lose the right to execute.
        let mut shell = self.command(Path::new("/bin/sh"));
        shell.arg("./configure");
        Some(shell)
    }

    pub fn make(&self) -> Result<Command> {
        Ok(self.command(&process::find_optional("make", "make")?))
    }

    /// Refuses a copy in which some text names the original by its full path, as `config.mk` may.
    fn check_detached(&self) -> Result<()> {
        let Some(original) = &self.tree.original else {
            return Ok(());
        };
        let original = original.to_string_lossy();
        let hits = Capture::new()?;
        let mut grep = self.command(&process::find_optional("grep", "grep")?);
        grep.args(["-rIlFs", "--exclude-dir=.git", "--exclude=*.log"]);
        grep.args(["-e", &original, "."]);
        Child::start(grep.stdout(hits.stdio()?))?.wait(None)?;
        let names = |file: &&str| {
            fs::read(self.path.join(file))
                .is_ok_and(|text| names_path(&String::from_utf8_lossy(&text), &original))
        };
        match hits.text().lines().find(names) {
            Some(file) => Err(Error::usage(format!(
                "{} names {original} by its full path, so a build of the copy could change the original",
                file.trim_start_matches("./")
            ))
            .hint("give a tree that has not been configured, or a tarball")),
            None => Ok(()),
        }
    }

    /// Removes what an earlier build left in the source, which would leave make less to do.
    pub fn clean(&self, arguments: &[String]) -> Result<()> {
        self.check_detached()?;
        if makefile(&self.tree.pristine).is_none() || makefile(&self.path).is_none() {
            return Ok(());
        }
        let succeeds = |command: &mut Command| -> Result<bool> {
            command.stdout(Stdio::null()).stderr(Stdio::null());
            Ok(Child::start(command)?.wait(None)?.success())
        };
        // Not every Makefile has this target, which matters only if there is something to clean.
        let stale = !succeeds(self.make()?.arg("clean"))? && holds_objects(&self.path);
        if stale || succeeds(self.make()?.arg("-q").args(arguments))? {
            return Err(Error::usage(
                "the source is built already, and `make clean` does not undo that",
            )
            .hint("give a clean tree, or a tarball"));
        }
        Ok(())
    }
}

impl Drop for BuildCopy<'_> {
    fn drop(&mut self) {
        // A build may leave read-only folders. What stays after this goes with the scratch folder.
        let _ = self.tree.detach(&self.path, Path::new("."));
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn holds_objects(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => holds_objects(&entry.path()),
        _ => entry.path().extension() == Some("o".as_ref()),
    })
}

/// Whether `path`, or something in it, appears in `text` as more than a part of another path.
fn names_path(text: &str, path: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    text.match_indices(path).any(|(at, _)| {
        let word = text[..at]
            .rsplit(|c: char| c.is_whitespace() || "=\"':,;".contains(c))
            .next();
        // What may stand before it is an option, such as -I.
        let option = |word: &str| {
            word.strip_prefix('-')
                .is_some_and(|name| name.chars().all(char::is_alphabetic))
        };
        let starts = word.is_none_or(|word| word.is_empty() || option(word));
        starts && !text[at + path.len()..].starts_with(in_name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_path_counts() {
        for text in [
            "DIR = /src",
            "cd /src/lib && cc",
            "-I/src/include",
            "X=\"/src\"",
        ] {
            assert!(names_path(text, "/src"), "{text}");
        }
        for text in ["$(top)/src/a.c", "/usr/src/linux", "/src2", "-I../src"] {
            assert!(!names_path(text, "/src"), "{text}");
        }
    }
}
