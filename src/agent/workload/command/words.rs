//! From the user's words to a command.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::agent::factor::process::Treatment;
use crate::agent::process;
use crate::error::{Error, Result};

/// The program that the first of `words` names, on the PATH that `treatment` may vary.
pub fn locate_under(words: &[String], treatment: &Treatment) -> Result<PathBuf> {
    let path = treatment
        .search_path()
        .map(Into::into)
        .or_else(|| std::env::var_os("PATH"));
    let folder = std::env::current_dir().unwrap_or_default();
    let program = words
        .first()
        .ok_or_else(|| Error::usage("the command is empty"))?;
    which::which_in(program, path, folder).map_err(|_| {
        let hint = if program.contains(char::is_whitespace) {
            "a command runs with no shell: give its words apart, or the whole line with -c; a parameter is one word, unless `eval` splits it"
        } else if treatment.search_path().is_some() && !program.contains('/') {
            "each level of env.PATH is a whole PATH, and must hold the program"
        } else {
            "check its spelling, that it is executable, and the PATH on the target"
        };
        Error::failed(format!("cannot find the program `{program}`")).hint(hint)
    })
}

/// The user's own words, as they were given.
pub fn from_words(words: &[String], treatment: &Treatment) -> Result<Command> {
    let mut command = process::command(locate_under(words, treatment)?);
    command.arg0(&words[0]).args(&words[1..]);
    Ok(command)
}
