//! A machine that cannot unlock its disks alone in a trial does not come back by itself.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::Deserialize;

use crate::agent::machine::Root;
use crate::error::{Error, Result};
use crate::host::cmdline;

/// GRUB measures its commands into 8 and the files that it reads into 9; systemd-boot measures the
/// command line into 12.
const PCRS_OF_LINE: [u8; 3] = [8, 9, 12];
/// The firmware measures the kernel's image into it.
const PCR_OF_KERNEL: u8 = 4;

/// Whether a volume is sealed to the running kernel. Fails if one would stay locked in any trial.
pub fn check(root: &Root, line: &str) -> Result<bool> {
    let crypttab = root.read("/etc/crypttab").unwrap_or_default();
    let mut seals_kernel = false;
    for volume in volumes(&crypttab, line, discovered_root(root)) {
        let place = &volume.place;
        let asks = format!("this machine asks for a passphrase when it boots ({place})");
        if !volume.uses_tpm {
            return Err(Error::failed(asks));
        }
        let Some(seals) = seals(root, &volume.device) else {
            return Err(Error::failed(format!(
                "a TPM unlocks a volume ({place}), and its LUKS2 header cannot be read to see \
                 whether it would in a trial"
            )));
        };
        let mut usable = seals.iter().filter(|it| it.obstacle().is_none()).peekable();
        if usable.peek().is_none() {
            let why = seals.first().and_then(Seal::obstacle);
            let refusal = |why| format!("the TPM that unlocks a volume ({place}) {why}");
            return Err(Error::failed(why.map_or(asks, refusal)));
        }
        seals_kernel |= usable.all(|seal| seal.pcrs.contains(&PCR_OF_KERNEL));
    }
    Ok(seals_kernel)
}

/// One that the boot waits for, and that has no key file.
struct Volume {
    /// Where it is named.
    place: String,
    device: String,
    uses_tpm: bool,
}

fn volumes(crypttab: &str, line: &str, discovered: Option<String>) -> Vec<Volume> {
    let (words, _) = cmdline::split(line);
    let tpm_by_line = words.iter().any(|word| word.contains("tpm2-device"));
    let listed: Vec<Vec<&str>> = (crypttab.lines())
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|fields| fields.len() >= 2 && !fields[0].starts_with('#'))
        .collect();
    let of_crypttab = |fields: &Vec<&str>| {
        let options = fields.get(3).unwrap_or(&"");
        let has = |name| (options.split(',')).any(|option| option.split('=').next() == Some(name));
        let keyless = matches!(fields.get(2), None | Some(&"none" | &"-"));
        // Debian's script for one passphrase to several volumes has a group in the key's place.
        let prompts = options.contains("decrypt_keyctl") || keyless && !has("keyscript");
        (prompts && !has("noauto") && !has("nofail")).then(|| Volume {
            place: format!("{} in /etc/crypttab", fields[0]),
            device: fields[1].to_owned(),
            uses_tpm: has("tpm2-device"),
        })
    };
    let has_key = |word: &&str| matches!(&*cmdline::key(word), "cryptkey" | "rd.luks.key");
    let of_line = |word: &&str| {
        let (key, value) = (cmdline::key(word), cmdline::value(word));
        let uuid = value.trim_start_matches("luks-").split('=').next()?;
        let device = match &*key {
            "cryptdevice" => value.split(':').next()?.to_owned(),
            "rd.luks.uuid" | "rd.luks.name" | "luks.uuid" => format!("UUID={uuid}"),
            _ => return None,
        };
        let is_listed = listed.iter().any(|fields| fields[1].contains(uuid));
        (!is_listed && !words.iter().any(has_key)).then(|| Volume {
            place: format!("{key} on the kernel command line"),
            device,
            uses_tpm: tpm_by_line,
        })
    };
    let mut volumes = Vec::from_iter(listed.iter().filter_map(of_crypttab));
    volumes.extend(words.iter().filter_map(of_line));
    let is_named = listed.iter().any(|fields| fields[0] == "root")
        || (words.iter()).any(|word| word.contains("luks.") || word.starts_with("cryptdevice"));
    volumes.extend(discovered.filter(|_| !is_named).map(|device| Volume {
        place: "the root partition".to_owned(),
        device,
        uses_tpm: true,
    }));
    volumes
}

/// systemd unlocks a root partition that nothing names, and calls it `root`.
fn discovered_root(root: &Root) -> Option<String> {
    let mut devices = std::fs::read_dir(root.path("/sys/block")).ok()?.flatten();
    devices.find_map(|device| {
        let id = std::fs::read_to_string(device.path().join("dm/uuid")).ok()?;
        let (_, name) = id.trim().strip_prefix("CRYPT-LUKS2-")?.split_once('-')?;
        let mut below = std::fs::read_dir(device.path().join("slaves")).ok()?;
        let partition = below.next()?.ok()?.file_name();
        (name == "root").then(|| format!("/dev/{}", partition.display()))
    })
}

/// A token of `systemd-cryptenroll`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Seal {
    #[serde(rename = "tpm2-pcrs")]
    pcrs: Vec<u8>,
    #[serde(rename = "tpm2_pubkey_pcrs")]
    signed_pcrs: Vec<u8>,
    #[serde(rename = "tpm2-pin")]
    has_pin: bool,
    #[serde(rename = "tpm2_pcrlock")]
    is_predicted: bool,
}

impl Seal {
    fn obstacle(&self) -> Option<String> {
        let mut pcrs = self.pcrs.iter().chain(&self.signed_pcrs);
        let locked = "so it would not do that in a trial";
        match pcrs.find(|pcr| PCRS_OF_LINE.contains(pcr)) {
            _ if self.has_pin => Some("asks for a PIN at each boot".to_owned()),
            Some(pcr) => Some(format!("measures the boot's entry (PCR {pcr}), {locked}")),
            None => (self.is_predicted)
                .then(|| format!("knows only the boots that systemd-pcrlock foresaw, {locked}")),
        }
    }
}

/// The header's metadata is JSON, after 4 KiB of binary fields that begin with its size.
fn seals(root: &Root, device: &str) -> Option<Vec<Seal>> {
    const FIELDS: usize = 4096;
    const LARGEST: u64 = 4 << 20;
    let path = match device.split_once('=') {
        Some((by, name)) => format!(
            "/dev/disk/by-{}/{}",
            by.to_lowercase(),
            name.trim_matches('"')
        ),
        None => device.to_owned(),
    };
    let (file, mut start) = (File::open(root.path(path)).ok()?, [0; 16]);
    file.read_exact_at(&mut start, 0).ok()?;
    let size = u64::from_be_bytes(*start.strip_prefix(b"LUKS\xba\xbe\0\x02")?.first_chunk()?);
    let mut header = vec![0; size.min(LARGEST) as usize];
    file.read_exact_at(&mut header, 0).ok()?;
    let json = header.get(FIELDS..)?.split(|byte| *byte == 0).next()?;
    let metadata: serde_json::Value = serde_json::from_slice(json).ok()?;
    let tokens = metadata["tokens"].as_object()?.values();
    let of_tpm = tokens.filter(|token| token["type"] == "systemd-tpm2");
    of_tpm.map(|token| Seal::deserialize(token).ok()).collect()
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
            let found = volumes(crypttab, line, None);
            assert_eq!(
                found.iter().any(|it| !it.uses_tpm),
                asks,
                "{crypttab} {line}"
            );
        }
    }

    #[test]
    fn a_tpms_volume_is_found_wherever_it_is_named() {
        let by_line = "rd.luks.name=1=root rd.luks.options=tpm2-device=auto";
        for (crypttab, line, device) in [
            ("root UUID=1 - tpm2-device=auto", "", "UUID=1"),
            ("", by_line, "UUID=1"),
            ("", "ro", "/dev/vda2"),
        ] {
            let found = volumes(crypttab, line, Some("/dev/vda2".to_owned()));
            let found = Vec::from_iter(found.iter().map(|it| (&*it.device, it.uses_tpm)));
            assert_eq!(found, [(device, true)]);
        }
    }
}
