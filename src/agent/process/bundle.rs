//! The files that this binary needs to run on another machine.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::loader::{architecture, loader};
use super::own_invocation;
use crate::error::{Error, Result};
use crate::host::Arch;

const PROGRAM: &str = "spectax";
/// Static builds for other architectures, with colons between them.
const AGENTS: &str = "SPECTAX_AGENT";

/// This binary and, for a dynamic build, its loader and libraries. Copied into one folder, they
/// run there whatever C library the other machine has.
pub struct Bundle {
    /// The name that each takes in the folder, and where it is here. The binary is the first.
    pub files: Vec<(OsString, PathBuf)>,
    /// The path under which the binary asks for its loader. A static build has none.
    pub loader: Option<PathBuf>,
}

impl Bundle {
    /// What runs on a machine of this architecture: this binary, or the one that the user names.
    pub fn of(arch: Arch) -> Result<Self> {
        if arch == Arch::native() {
            return Self::mine();
        }
        let named = std::env::var_os(AGENTS).unwrap_or_default();
        let named = Vec::from_iter(std::env::split_paths(&named));
        let fits = |it: &&PathBuf| architecture(it) == Some(arch) && loader(it).is_none();
        let Some(program) = named.iter().find(fits) else {
            let mut message = format!("it is {arch}, and this spectax is for {}", Arch::native());
            if named.iter().any(|it| !it.as_os_str().is_empty()) {
                message += &format!("; {AGENTS} names no static program for {arch}");
            }
            return Err(Error::failed(message).hint(format!(
                "set {AGENTS} to the spectax in this version's tarball for {arch}, or start spectax on a machine of that kind"
            )));
        };
        Ok(Self {
            files: vec![(PROGRAM.into(), program.clone())],
            loader: None,
        })
    }

    fn mine() -> Result<Self> {
        let (executable, arguments) = own_invocation()?;
        let program = arguments.last().map_or(executable, PathBuf::from);
        let loader = loader(&program);
        let mut files = vec![(PROGRAM.into(), program)];
        let named = |path: PathBuf| Some((path.file_name()?.to_owned(), path));
        files.extend(loaded_objects().into_iter().filter_map(named));
        Ok(Self { files, loader })
    }

    /// The words that start the copy in `folder`. The loader is given the folder as an argument,
    /// because the programs that we start would inherit `LD_LIBRARY_PATH`.
    pub fn invocation(&self, folder: &Path) -> Vec<PathBuf> {
        let program = folder.join(PROGRAM);
        match self.loader.as_deref().and_then(Path::file_name) {
            Some(loader) => vec![
                folder.join(loader),
                "--library-path".into(),
                folder.into(),
                program,
            ],
            None => vec![program],
        }
    }
}

/// The loader and the libraries, under the names that they were asked for by. `/proc/self/maps`
/// would show what those links lead to.
fn loaded_objects() -> Vec<PathBuf> {
    unsafe extern "C" fn note(
        object: *mut libc::dl_phdr_info,
        _size: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library passes a live record whose name is a C string, and `paths` is
        // the vector below, which nothing else uses meanwhile.
        unsafe {
            let name = OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes());
            (*paths.cast::<Vec<PathBuf>>()).push(name.into());
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` treats the pointer as what it is, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    // The first is the binary, and the vDSO has a name but no file.
    let files = paths.into_iter().skip(1);
    files.filter(|path| path.components().count() > 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_runs_from_its_folder() {
        let (bundle, folder) = (Bundle::mine().unwrap(), tempfile::tempdir().unwrap());
        for (name, path) in &bundle.files {
            std::os::unix::fs::symlink(path, folder.path().join(name)).unwrap();
        }
        let words = bundle.invocation(folder.path());
        let mut copy = std::process::Command::new(&words[0]);
        copy.args(&words[1..]).arg("--list").env("LD_DEBUG", "libs");
        let output = copy.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("a_copy_runs_from_its_folder"));
        let log = String::from_utf8_lossy(&output.stderr);
        for line in log.lines().filter(|line| line.contains("calling init:")) {
            assert!(line.contains(folder.path().to_str().unwrap()), "{line}");
        }
    }
}
