//! A machine's state from a paste of `lscpu`, or of `grep .` over the vulnerabilities folder.

use std::collections::BTreeMap;

use super::{Arch, HostState, State, Vulnerability, Weakness, cpu, digest};
use crate::error::{Error, Result};
use crate::prose::one_line;

/// lscpu's keys, and `/proc/cpuinfo`'s for the same facts.
const CPU_KEYS: [(&str, &str); 4] = [
    ("Vendor ID", "vendor_id"),
    ("Model name", "model name"),
    ("Flags", "flags"),
    ("microcode", "microcode"),
];
/// The fields whose colon lscpu drops, by file.
const FIELDS: [(&str, &[&str]); 2] = [
    ("spectre_v2", &["IBPB", "STIBP", "PBRSB-eIBRS", "BHI"]),
    ("l1tf", &["VMX"]),
];
const MOST_VULNERABILITIES: usize = 256;
/// Longer than the flags of any CPU.
const LONGEST_LINE: usize = 8192;

impl HostState {
    /// A quick look that spares most texts `from_paste`.
    pub fn may_be_in(text: &str) -> bool {
        ["Mitigation", "ulnerable", "Not affected", "odel name"]
            .iter()
            .any(|sign| text.contains(sign))
    }

    /// From lines with their numbers. `None` if they show neither a CPU nor a vulnerability.
    pub fn from_paste<'a>(lines: impl Iterator<Item = (&'a str, usize)>) -> Result<Option<Self>> {
        let (mut host, mut cpu) = (Self::default(), BTreeMap::new());
        let (mut in_list, mut previous) = (false, String::new());
        for (line, number) in unwrapped(lines) {
            // With `cat`, `tail -n+1` and `head`, a file's name is on the line above.
            let named = previous
                .strip_prefix("==> ")
                .and_then(|name| name.strip_suffix(" <=="))
                .or(previous
                    .split_once("cat ")
                    .map(|(_, path)| path)
                    .filter(|path| {
                        path.contains("vulnerabilities/") && !path.contains(['*', ' '])
                    }));
            let pair = named
                .map(|name| (name, line.as_str()))
                .or(line.split_once(':'));
            let (key, value) = pair.map_or(("", ""), |(key, value)| (key.trim(), value.trim()));
            let found = vulnerability(key, value, in_list)
                .filter(|_| host.vulnerabilities.len() < MOST_VULNERABILITIES);
            in_list = found.is_some() || key == "Vulnerabilities";
            if let Some((name, found)) = found {
                if let Some(other) = host
                    .vulnerabilities
                    .insert(name.clone(), found.clone())
                    .filter(|other| *other != found)
                {
                    return Err(Error::usage(format!(
                        "line {number}: {name} is `{}` here, and was `{}` above", found.text, other.text
                    ))
                    .hint("give each state a file of its own; above results, the headings `Before:` and `After:` do too"));
                }
            } else if let Some((_, name)) =
                CPU_KEYS.iter().find(|keys| [keys.0, keys.1].contains(&key))
            {
                cpu.entry(*name).or_insert_with(|| value.to_owned());
            } else {
                host.take_fact(&line, (key, value), &previous);
            }
            previous = line;
        }
        if host.vulnerabilities.is_empty() && !(cpu.contains_key("model name") && cpu.len() > 1) {
            return Ok(None);
        }
        // A list that was shortened says nothing of the flags that it lacks.
        cpu.retain(|key, value| *key != "flags" || !(value.contains("...") || value.contains('…')));
        let (arch, count) = (host.cpu.arch, host.cpu.count);
        let is_x86 = arch.map_or_else(
            || cpu.get("flags").is_some_and(|flags| flags.contains("fpu")),
            |arch| arch == Arch::X86,
        );
        let line = |(key, value): (&&str, &String)| match *key {
            "flags" if !is_x86 => format!("Features: {value}\n"),
            key => format!("{key}: {value}\n"),
        };
        host.cpu = cpu::parse(&String::from_iter(cpu.iter().map(line)));
        (host.cpu.arch, host.cpu.count) = (arch.or(host.cpu.arch), count);
        host.hypervisor = host.hypervisor.or(host.cpu.has("hypervisor"));
        host.pti_active = host.find_pti();
        Ok(Some(host))
    }

    fn take_fact(&mut self, line: &str, (key, value): (&str, &str), previous: &str) {
        let words = Vec::from_iter(line.split_whitespace().take(4));
        let is_release =
            |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
        match (key, &words[..]) {
            ("Architecture", _) => self.cpu.arch = Arch::named_in(value),
            ("CPU(s)", _) => self.cpu.count = value.parse().ok(),
            ("Hypervisor vendor", _) => self.hypervisor = Some(true),
            ("Thread(s) per core", _) if value != "1" => self.smt = Some("on".to_owned()),
            (_, ["Linux", _, release, _]) if is_release(release) => {
                self.kernel.release = Some(one_line(release))
            }
            (_, [release]) if previous.ends_with("uname -r") && is_release(release) => {
                self.kernel.release = Some(one_line(release))
            }
            _ if key.ends_with("random/boot_id") && !value.is_empty() => {
                self.boot = Some(digest(value))
            }
            (_, [id]) if previous.ends_with("/boot_id") => self.boot = Some(digest(id)),
            _ if line.starts_with("BOOT_IMAGE=") || previous.ends_with("cat /proc/cmdline") => {
                self.kernel.cmdline = Some(one_line(line))
            }
            _ => {}
        }
    }
}

/// A file's name and text, as the kernel has them. A name that is not known counts only in a list.
fn vulnerability(key: &str, value: &str, in_list: bool) -> Option<(String, Vulnerability)> {
    let stated = (key.rsplit_once("vulnerabilities/").map(|(_, name)| name))
        .or(key.strip_prefix("Vulnerability "));
    let name = stated
        .unwrap_or(key.trim_start_matches("./"))
        .to_lowercase()
        .replace(' ', "_");
    let is_name = (1..=40).contains(&name.len())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    // The kernel's log has `MDS:` and `Spectre V2 :`, with other texts than the files'.
    let is_logged = key.chars().skip(1).any(char::is_uppercase);
    if !is_name
        || !(stated.is_some() || (!is_logged && (in_list || Weakness::find(&name).is_some())))
    {
        return None;
    }
    let mut text = one_line(value);
    if let Some(rest) = text.strip_prefix("Mitigation;") {
        text = format!("Mitigation:{rest}");
        let fields = FIELDS.iter().filter(|(file, _)| *file == name);
        for field in fields.flat_map(|(_, fields)| *fields) {
            for mark in [';', ','] {
                text = text.replace(&format!("{mark} {field} "), &format!("{mark} {field}: "));
            }
        }
    }
    let found = Vulnerability::parse(&text);
    (found.state != State::Unknown
        || text.starts_with("Unknown")
        || (stated.is_some() && !text.is_empty()))
    .then_some((name, found))
}

/// Joins what lscpu wrapped on a terminal. It breaks a line at the last column, within a word too.
fn unwrapped<'a>(
    lines: impl Iterator<Item = (&'a str, usize)>,
) -> impl Iterator<Item = (String, usize)> {
    let lines = lines.filter(|(line, _)| line.len() <= LONGEST_LINE && !line.trim().is_empty());
    let mut lines = lines
        .map(|(line, number)| (line.trim_end(), number))
        .peekable();
    let margin = |line: &str| line.len() - line.trim_start_matches([' ', '\t', '>']).len();
    let mut width = 0;
    std::iter::from_fn(move || {
        let (mut last, number) = lines.next()?;
        let mut whole = last[margin(last)..].to_owned();
        let value = last.split_once(":  ").or(last.split_once(": "));
        let column = value.map_or(usize::MAX, |(_, value)| {
            last.len() - value.trim_start().len()
        });
        while let Some((next, _)) = lines.next_if(|(next, _)| column > 16 && margin(next) >= column)
        {
            width = width.max(last.len()).max(next.len());
            if margin(next) > column || last.len() < width || last.ends_with([';', ',']) {
                whole.push(' ');
            }
            whole.push_str(&next[margin(next)..]);
            last = next;
        }
        Some((whole, number))
    })
}
