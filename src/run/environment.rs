//! The environment that a run began in, which its commands must keep for all their rounds.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The beginnings of names that belong to a login, a terminal or spectax itself. Their old values
/// would point to what has gone.
const OF_THE_SESSION: [&str; 23] = [
    "CLICOLOR",
    "COLORTERM",
    "COLUMNS",
    "DBUS_",
    "DISPLAY",
    "GPG_",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "KRB5CCNAME",
    "LINES",
    "NOTIFY_SOCKET",
    "NO_COLOR",
    "OLDPWD",
    "SHLVL",
    "SPECTAX_",
    "SSH_",
    "STY",
    "SUDO_",
    "TERM",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_",
];

pub type Variables = Vec<(OsString, OsString)>;

pub fn current() -> Variables {
    let of_session = |name: &OsStr| {
        // A whole word, or `TERM` would take `TERMS_FILE` too.
        let matches = |known: &&str| match name.as_bytes().strip_prefix(known.as_bytes()) {
            Some(rest) => known.ends_with('_') || matches!(rest, [] | [b'_', ..]),
            None => false,
        };
        name == "_" || OF_THE_SESSION.iter().any(matches)
    };
    let variables = std::env::vars_os();
    variables.filter(|(name, _)| !of_session(name)).collect()
}

/// Makes `saved` this process's environment, and returns the names of what was different.
pub fn restore(saved: &Variables) -> Vec<String> {
    let mut wanted = BTreeMap::from_iter(current().into_iter().map(|(name, _)| (name, None)));
    wanted.extend((saved.iter().cloned()).map(|(name, value)| (name, Some(value))));
    wanted.retain(|name, value| {
        let is_gone = name == "TMPDIR" && value.as_ref().is_some_and(|it| !Path::new(it).is_dir());
        std::env::var_os(name) != *value && !is_gone
    });
    (wanted.iter()).for_each(|(name, value)| set(name, value.as_deref()));
    let names = wanted.keys().filter(|name| *name != "PWD");
    names.map(|name| name.display().to_string()).collect()
}

pub fn set(name: &OsStr, value: Option<&OsStr>) {
    let has = |text: &OsStr, byte| text.as_bytes().contains(&byte);
    if name.is_empty() || has(name, b'=') || has(name, 0) || value.is_some_and(|it| has(it, 0)) {
        return;
    }
    // SAFETY: a run is resumed before any other thread is started.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
