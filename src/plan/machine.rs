//! A real machine's address: this one, or one behind ssh.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

use crate::agent::machine::Pending;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Machine {
    #[default]
    Local,
    Ssh(Ssh),
}

impl Machine {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let forms = "give `local` or `ssh://[user@]host[:port]`";
        match text.split_once("://") {
            None if text.eq_ignore_ascii_case("local") => Ok(Self::Local),
            Some((scheme, address)) if scheme.eq_ignore_ascii_case("ssh") => {
                Ok(Self::Ssh(Ssh::parse(address).map_err(|e| e.hint(forms))?))
            }
            _ => Err(Error::usage(format!("`{text}` is not a host")).hint(
                Ssh::parse(text).map_or(forms.to_owned(), |ssh| format!("did you mean `{ssh}`?")),
            )),
        }
    }

    /// The command that undoes what a run left changed there.
    pub fn restore_command(&self, pending: &Pending) -> String {
        let mut command = "spectax restore".to_owned();
        if let Self::Ssh(ssh) = self {
            command += &format!(" --on {ssh}");
        }
        if pending.needs_switching {
            command += " --allow-system-changes";
        }
        if pending.needs_reboot {
            command += " --allow-reboot";
        }
        command
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("this machine"),
            Self::Ssh(ssh) => ssh.fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ssh {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl Ssh {
    /// Reads `[user@]host[:port]`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.strip_suffix('/').unwrap_or(text);
        let (user, place) = match text.rsplit_once('@') {
            Some((user, place)) => (Some(user), place),
            None => (None, text),
        };
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if !is_ipv6(place) && !place.ends_with(']') => (host, Some(port)),
            _ => (place, None),
        };
        let bracketed = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
        let host = bracketed.unwrap_or(host);
        // ssh may hand both to a ProxyCommand's shell.
        if !is_ipv6(host) && !is_name(host, "") {
            return Err(Error::usage(format!("`{host}` is not a host's name")));
        }
        if user.is_some_and(|user| !is_name(user, "@")) {
            return Err(Error::usage(
                "a user's name has only letters, digits and `._-@`, and no password",
            ));
        }
        let number = |port: &str| {
            let number = port.parse().ok().filter(|number| *number != 0);
            number.ok_or_else(|| Error::usage(format!("`{port}` is not a port")))
        };
        Ok(Self {
            user: user.map(str::to_owned),
            host: host.to_owned(),
            port: port.map(number).transpose()?,
        })
    }
}

impl Display for Ssh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ssh://")?;
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        if self.host.contains(':') {
            write!(f, "[{}]", self.host)?;
        } else {
            f.write_str(&self.host)?;
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

fn is_name(text: &str, also: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "._-+".contains(c) || also.contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(allowed)
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    address.parse::<Ipv6Addr>().is_ok() && is_name(zone, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_reads_back() {
        for (typed, shown) in [
            ("proxy1", "proxy1"),
            ("ann@proxy1.example:2222/", "ann@proxy1.example:2222"),
            ("ann@corp@proxy1", "ann@corp@proxy1"),
            ("[::1]:22", "[::1]:22"),
            ("ann@[fe80::1%eth0]", "ann@[fe80::1%eth0]"),
            ("2001:db8::2", "[2001:db8::2]"),
        ] {
            let parsed = Ssh::parse(typed).unwrap();
            assert_eq!(parsed.to_string(), format!("ssh://{shown}"));
        }
    }

    #[test]
    fn nothing_in_an_address_can_become_an_option_or_a_command() {
        for typed in [
            "", "-v", "-v@host", "@host", "a b", "a;b", "$(a)", "a:0", "a:65536", "a:", "a/b",
            "[::1", "a:pw@b",
        ] {
            assert!(Ssh::parse(typed).is_err(), "{typed}");
        }
    }
}
