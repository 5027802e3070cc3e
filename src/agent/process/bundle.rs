//! The files that this binary needs to run on another machine.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{loader, own_invocation};
use crate::error::Result;

const PROGRAM: &str = "spectax";

/// This binary and, for a dynamic build, its loader and libraries. Copied into one folder, they
/// run there whatever C library the other machine has.
pub struct Bundle {
    /// The name that each takes in the folder, and where it is here. The binary is the first.
    pub files: Vec<(OsString, PathBuf)>,
    /// The path under which the binary asks for its loader. A static build has none.
    pub loader: Option<PathBuf>,
}

impl Bundle {
    pub fn mine() -> Result<Self> {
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
