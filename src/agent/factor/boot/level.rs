//! Which levels a boot factor takes. They end up in a boot loader's files, so few are trusted.

use crate::error::{Error, Result};
use crate::host::cmdline;
use crate::host::mitigation::{BootFactor, BootKind, find};
use crate::prose::one_line;
use crate::record::{Level, Levels};

/// Half of what x86 takes, which leaves room for the machine's own words.
const LONGEST_LEVEL: usize = 1024;
/// No shell, boot loader or kernel gives these a meaning inside a word.
const PUNCTUATION: &str = "_-.,=:/+@%~^!";
/// Words that choose what is started, or that a trial boot needs to find its way back.
const RESERVED: &str = "-- init rdinit initrd initrdmem noinitrd root rootflags rootfstype nfsroot \
    resume panic BOOT_IMAGE single emergency rescue break s S -s -b 0 1 2 3 4 5 6";
const RESERVED_PREFIXES: [&str; 3] = ["systemd.", "rd.", "spectax"];

/// The boot factors among `levels`, each with its level.
pub fn chosen(levels: &Levels) -> impl Iterator<Item = (&'static BootFactor, Level<'_>)> {
    (levels.iter()).filter_map(|(name, level)| Some((find(name)?, level.into())))
}

/// In a level of `cmdline`, `-WORD` takes a word out of the machine's own line. Only one that
/// bears on speed can go.
pub fn removed(word: &str) -> Option<&str> {
    (word.strip_prefix('-')).filter(|word| !word.is_empty() && cmdline::public(word) == *word)
}

pub fn check_level(factor: &BootFactor, level: &str) -> Result<()> {
    let refuse = |why: &str, hint: &str| {
        let shown: String = one_line(level).chars().take(60).collect();
        Err(Error::usage(format!("`{shown}` is no level of `{}`: {why}", factor.name)).hint(hint))
    };
    if level.len() > LONGEST_LEVEL {
        return refuse(
            &format!("it is over {LONGEST_LEVEL} bytes long"),
            "shorten it",
        );
    }
    if let Some(odd) = level.chars().find(|c| !allows(factor, *c)) {
        let hint = format!(
            "use letters, digits and {PUNCTUATION}; only a level of `cmdline` may be several words"
        );
        return refuse(&format!("it holds {odd:?}"), &hint);
    }
    if factor.kind == BootKind::Cmdline {
        return match level.split(' ').find(|word| is_reserved(word)) {
            Some(word) => refuse(
                &format!("`{word}` changes what the kernel starts, or how a failed boot ends"),
                "leave it out, and vary only the kernel's own settings",
            ),
            None => Ok(()),
        };
    }
    if level.is_empty() || level.starts_with('-') {
        return refuse("a level is one word that starts with no dash", factor.about);
    }
    if factor.spellings.is_empty() || factor.default_levels.contains(&level) {
        return Ok(());
    }
    let spellings = || factor.spellings.iter();
    let can_force = spellings().any(|spelling| !spelling.force.is_empty());
    let has_values = spellings().any(|spelling| !spelling.key.is_empty());
    if Level::from(level) == Level::Force && !can_force {
        refuse("the kernel cannot force it on", "use `off` and `on`")
    } else if !has_values {
        refuse("the kernel takes no value for it", "use `off` and `on`")
    } else if level.contains('=') {
        refuse(
            "a level is only the value",
            "give whole parameters as levels of `cmdline`",
        )
    } else {
        Ok(())
    }
}

fn allows(factor: &BootFactor, c: char) -> bool {
    c.is_ascii_alphanumeric()
        || PUNCTUATION.contains(c)
        || (factor.kind == BootKind::Cmdline && c == ' ')
        || (factor.kind == BootKind::Kernel && c.is_alphanumeric())
}

fn is_reserved(word: &str) -> bool {
    let key = cmdline::key(word);
    RESERVED
        .split(' ')
        .any(|reserved| cmdline::key(reserved) == key)
        || RESERVED_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes(factor: &str, level: &str) -> bool {
        check_level(find(factor).unwrap(), level).is_ok()
    }

    #[test]
    fn a_level_stays_text() {
        for level in [
            "off init=/bin/sh",
            "a\nb",
            "\"",
            "a'",
            "$x",
            "a;b",
            "--",
            "",
            "init=x",
        ] {
            assert!(!takes("pti", level), "{level}");
        }
        for level in [
            "a -- b",
            "nopti init=/bin/sh",
            "rd.break",
            "a\tb",
            &"a ".repeat(600),
        ] {
            assert!(!takes("cmdline", level), "{level}");
        }
    }

    #[test]
    fn the_kernels_own_values_pass() {
        assert!(takes("spectre-v2", "eibrs,retpoline") && takes("meltdown", "force"));
        assert!(takes("cmdline", "") && takes("cmdline", "isolcpus=1-3 init_on_alloc=0"));
        assert!(takes("kernel", "/boot/vmlinuz-6.1+") && takes("cpu", "Haswell,-pcid"));
        assert!(!takes("mds", "force") && !takes("pcid", "1"));
    }
}
