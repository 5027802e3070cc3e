//! Another `malloc`, by `LD_PRELOAD`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::definition::{Assignment, ProcessFactor, SWITCH, Subject};
use super::environment;
use crate::agent::process;
use crate::error::{Error, Result};
use crate::host::Traits;
use crate::suggest;

pub const FACTOR: ProcessFactor = ProcessFactor {
    name: "allocator",
    about: "the program's malloc: glibc, jemalloc, tcmalloc or mimalloc",
    default_levels: &["glibc", "jemalloc"],
    traits: Traits::NONE.inherited(),
    level,
    arrange,
    preloads: |setting| preloaded(setting).is_some(),
    read_back,
    dropped_by,
    how_dropped: "A wrapper such as `env -i` or `sudo` drops LD_PRELOAD: leave it out. A program that is static, \
        set-uid or linked to an allocator of its own ignores it: use a plain, dynamically linked build.",
    ..SWITCH
};

struct Allocator {
    name: &'static str,
    library: &'static str,
    package: &'static str,
}

const OTHERS: [Allocator; 3] = [
    Allocator {
        name: "jemalloc",
        library: "libjemalloc.so.2",
        package: "libjemalloc2",
    },
    Allocator {
        name: "tcmalloc",
        library: "libtcmalloc_minimal.so.4",
        package: "libtcmalloc-minimal4",
    },
    Allocator {
        name: "mimalloc",
        library: "libmimalloc.so.2",
        package: "libmimalloc2.0",
    },
];

fn level(level: &str) -> Result<String> {
    let names = std::iter::once("glibc").chain(OTHERS.iter().map(|other| other.name));
    suggest::one_of("allocator", level, names).map(str::to_owned)
}

fn preloaded(setting: Assignment) -> Option<&'static Allocator> {
    OTHERS.iter().find(|other| other.name == setting.level)
}

fn arrange(setting: Assignment, command: &mut Command) -> Result<()> {
    if let Some(allocator) = preloaded(setting) {
        let inherited = std::env::var("LD_PRELOAD").unwrap_or_default();
        command.env(
            "LD_PRELOAD",
            format!("{} {inherited}", allocator.library).trim_end(),
        );
    }
    Ok(())
}

fn read_back(setting: Assignment, subject: &Subject) -> Result<String> {
    let program = subject
        .program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let libraries = libraries(setting, subject)?;
    let loaded = |name: &str| libraries.contains(&format!("/lib{name}"));
    if let Some(own) = OTHERS
        .iter()
        .find(|other| other.name != setting.level && loaded(other.name))
    {
        return Err(Error::unsupported(format!(
            "`{program}` is linked to {} itself, so allocator={} cannot be had",
            own.name, setting.level
        ))
        .hint("leave the allocator factor out, or use a build of it on the system's malloc"));
    }
    match preloaded(setting) {
        Some(wanted) if !loaded(wanted.name) && (loaded("c.") || loaded("c-")) => Err(
            Error::failed(format!("`{program}` did not load {}", wanted.library))
                .hint(process::install_advice(wanted.package)),
        ),
        Some(wanted) if !loaded(wanted.name) => Err(Error::unsupported(format!(
            "`{program}` is not dynamically linked to glibc, so its allocator cannot be switched"
        ))
        .hint("use a dynamically linked build of it")),
        _ => Ok(setting.level.to_owned()),
    }
}

fn dropped_by(setting: Assignment, pid: u32) -> bool {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let loaded = |name: &str| maps.contains(&format!("/lib{name}"));
    let about_to_load =
        (maps.contains("/ld-linux") || maps.contains("/ld-2.")) && !loaded("c.") && !loaded("c-");
    match preloaded(setting) {
        _ if maps.is_empty() => false,
        Some(wanted) if about_to_load => environment::lacks(pid, "LD_PRELOAD", wanted.library),
        Some(wanted) => !loaded(wanted.name),
        None => OTHERS.iter().any(|other| loaded(other.name)),
    }
}

/// A running process's mappings. One that has exited has none left, so the loader lists what it
/// loads for the same program in the same environment.
fn libraries(setting: Assignment, subject: &Subject) -> Result<String> {
    let maps = std::fs::read(format!("/proc/{}/maps", subject.pid)).unwrap_or_default();
    if !maps.is_empty() {
        return Ok(String::from_utf8_lossy(&maps).into_owned());
    }
    let Some((loader, program)) = loader(subject.program) else {
        return Ok(String::new());
    };
    let mut list = process::command(loader);
    arrange(setting, list.arg("--list").arg(program))?;
    process::run(&mut list, None)
}

/// The dynamic loader of a program, or of a script's interpreter, with that program.
fn loader(program: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut head = Vec::new();
    std::fs::File::open(program)
        .ok()?
        .take(256)
        .read_to_end(&mut head)
        .ok()?;
    let program = match head.strip_prefix(b"#!") {
        Some(line) => String::from_utf8_lossy(line)
            .split_whitespace()
            .next()?
            .into(),
        None => program.to_owned(),
    };
    Some((process::loader(&program)?, program))
}
