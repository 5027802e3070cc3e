//! A machine that asks for a passphrase at boot does not come back by itself.

use crate::agent::machine::Root;
use crate::error::{Error, Result};
use crate::host::cmdline;

pub fn check(root: &Root, line: &str) -> Result<()> {
    let crypttab = root.read("/etc/crypttab").unwrap_or_default();
    match asking(&crypttab, line) {
        Some(place) => Err(Error::failed(format!(
            "this machine asks for a passphrase when it boots ({place})"
        ))),
        None => Ok(()),
    }
}

fn asking(crypttab: &str, line: &str) -> Option<String> {
    let volumes: Vec<Vec<&str>> = (crypttab.lines())
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|fields| fields.len() >= 2 && !fields[0].starts_with('#'))
        .collect();
    let asks = |fields: &&Vec<&str>| {
        let options = fields.get(3).unwrap_or(&"");
        let has = |names: [&str; 2]| {
            let mut own = options
                .split(',')
                .filter_map(|option| option.split('=').next());
            own.any(|name| names.contains(&name))
        };
        let keyless = matches!(fields.get(2), None | Some(&"none" | &"-"));
        // Debian's script for one passphrase to several volumes has a group in the key's place.
        let prompts =
            options.contains("decrypt_keyctl") || keyless && !has(["tpm2-device", "keyscript"]);
        prompts && !has(["noauto", "nofail"])
    };
    if let Some(fields) = volumes.iter().find(asks) {
        return Some(format!("{} in /etc/crypttab", fields[0]));
    }
    let (words, _) = cmdline::split(line);
    let has_key = words.iter().any(|word| {
        matches!(&*cmdline::key(word), "cryptkey" | "rd.luks.key") || word.contains("tpm2-device")
    });
    let listed = |word: &str| {
        let uuid = cmdline::value(word).trim_start_matches("luks-");
        let uuid = uuid.split('=').next().unwrap_or(uuid);
        volumes.iter().any(|fields| fields[1].contains(uuid))
    };
    let unlocks = ["cryptdevice", "rd.luks.uuid", "rd.luks.name", "luks.uuid"];
    let word = (words.iter()).find(|word| unlocks.contains(&&*cmdline::key(word)) && !listed(word));
    let key = cmdline::key(word.filter(|_| !has_key)?);
    Some(format!("{key} on the kernel command line"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_volume_with_no_key_of_its_own_asks() {
        #[rustfmt::skip]
        let cases = [
            ("root UUID=1 none luks,discard", "", true),
            ("root UUID=1", "", true),
            ("root UUID=1 group luks,keyscript=decrypt_keyctl", "", true),
            ("", "cryptdevice=UUID=1:root", true),
            ("swap /dev/b /dev/urandom swap", "rd.luks.uuid=luks-1", true),
            ("# root UUID=1 none luks\n", "ro", false),
            ("root UUID=1 - tpm2-device=auto", "rd.luks.uuid=luks-1", false),
            ("data UUID=2 /etc/key luks\nspare UUID=3 none noauto", "", false),
            ("", "cryptdevice=UUID=1:root cryptkey=rootfs:/key", false),
        ];
        for (crypttab, line, asks) in cases {
            assert_eq!(asking(crypttab, line).is_some(), asks, "{crypttab} {line}");
        }
    }
}
