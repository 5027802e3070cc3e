//! Each distribution's own way to change the command line for good, and to update microcode.

use schemars::JsonSchema;
use serde::Serialize;

use super::advice::Change;
use crate::host::HostState;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distribution {
    Wsl,
    Proxmox,
    RaspberryPi,
    PopOs,
    Debian,
    Ostree,
    RedHat,
    Suse,
    Arch,
    NixOs,
    Unknown,
}

/// Words of its name, and of its kernels' releases. The first match counts.
#[rustfmt::skip]
const MARKS: [(Distribution, &[&str], &[&str]); 10] = [
    (Distribution::Wsl, &[], &["-microsoft-"]),
    (Distribution::Proxmox, &[], &["-pve"]),
    (Distribution::RaspberryPi, &["Raspbian"], &["-rpi", "-raspi"]),
    (Distribution::PopOs, &["Pop!_OS"], &[]),
    (Distribution::Ostree, &["CoreOS", "Silverblue", "Kinoite", "Atomic"], &[]),
    (Distribution::NixOs, &["NixOS"], &[]),
    (Distribution::Debian, &["Debian", "Ubuntu", "Mint"], &["+deb", "-amd64", "-arm64", "-generic", "-aws", "-azure", "-gcp", "-nvidia"]),
    (Distribution::RedHat, &["Red Hat", "Fedora", "CentOS", "Rocky", "Alma", "Oracle", "Amazon"], &[".el", ".fc", ".amzn"]),
    (Distribution::Suse, &["SUSE"], &["-default"]),
    (Distribution::Arch, &["Arch Linux", "Manjaro", "EndeavourOS"], &["-arch", "-MANJARO"]),
];

/// How to make a change last, and how to take it back. spectax does neither.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Steps {
    /// The advised line, or where that is empty the first change that is the user's to decide.
    #[serde(flatten)]
    pub change: Change,
    pub apply: Vec<Step>,
    pub undo: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Something to do by hand.
    Edit(String),
    /// A command for root.
    Run(String),
}

impl Distribution {
    pub fn of(host: &HostState) -> Self {
        let has = |text: &Option<String>, marks: &[&str]| {
            (text.as_ref()).is_some_and(|text| marks.iter().any(|mark| text.contains(mark)))
        };
        let is_it = |(_, names, releases): &&(Self, &[&str], &[&str])| {
            // A kernel that names a platform says more than the name of the system on it.
            let heeds_release = host.distribution.is_none() || names.len() < 2;
            has(&host.distribution, names) || (heeds_release && has(&host.kernel.release, releases))
        };
        (MARKS.iter().find(is_it)).map_or(Self::Unknown, |(distribution, ..)| *distribution)
    }

    /// A sentence without its full stop.
    pub fn update_microcode(self, host: &HostState) -> String {
        let packages = match self {
            Self::Debian | Self::Proxmox | Self::PopOs => {
                Some(["intel-microcode", "amd64-microcode"])
            }
            Self::RedHat | Self::Ostree => Some(["microcode_ctl", "linux-firmware"]),
            Self::Suse => Some(["ucode-intel", "ucode-amd"]),
            Self::Arch => Some(["intel-ucode", "amd-ucode"]),
            _ => None,
        };
        let package = match packages {
            Some([own, _]) if host.cpu.is_intel() => format!("the package `{own}`"),
            Some([_, own]) if host.cpu.is_amd() => format!("the package `{own}`"),
            _ => "the microcode package".to_owned(),
        };
        format!("Update {package} or the firmware, and reboot")
    }

    pub fn steps(self, change: &Change) -> Steps {
        let back = Change {
            add: change.remove.clone(),
            remove: change.add.clone(),
        };
        Steps {
            change: change.clone(),
            apply: self.make(change),
            undo: self.make(&back),
        }
    }

    fn make(self, change: &Change) -> Vec<Step> {
        const GRUB: &str = "In /etc/default/grub, in the lines that start with GRUB_CMDLINE_LINUX";
        let edit = |place: &str| {
            let verbs = [("remove", &change.remove), ("add", &change.add)].into_iter();
            let verbs = verbs.filter(|(_, words)| !words.is_empty());
            let verbs = verbs.map(|(verb, words)| format!("{verb} `{}`", words.join(" ")));
            Step::Edit(format!("{place}, {}.", Vec::from_iter(verbs).join(" and ")))
        };
        let run = |command: &str| Step::Run(command.to_owned());
        // Each list of words goes to a flag whole, or word by word.
        let tool = |command: &str, [remove, add]: [&str; 2], one_by_one: bool| {
            let mut line = command.to_owned();
            for (flag, words) in [(remove, &change.remove), (add, &change.add)] {
                for words in words.chunks(if one_by_one { 1 } else { usize::MAX }) {
                    let words = words.join(" ");
                    line += &format!(" {flag}{}", shlex::try_quote(&words).unwrap_or_default());
                }
            }
            Step::Run(line)
        };
        let mut steps = match self {
            Self::Wsl => {
                let place = r"On Windows, in kernelCommandLine of %UserProfile%\.wslconfig";
                return vec![edit(place), run("wsl.exe --shutdown")];
            }
            Self::Proxmox => vec![
                edit(&format!(
                    "{GRUB} (with systemd-boot, in /etc/kernel/cmdline)"
                )),
                run("update-grub; proxmox-boot-tool refresh"),
            ],
            Self::RaspberryPi => vec![edit("In the one line of /boot/firmware/cmdline.txt")],
            Self::PopOs => vec![tool(
                "kernelstub",
                ["--delete-options ", "--add-options "],
                false,
            )],
            Self::Debian => vec![
                edit(&format!(
                    "{GRUB} (a file in /etc/default/grub.d may set them too)"
                )),
                run("update-grub"),
            ],
            Self::Ostree => vec![tool("rpm-ostree kargs", ["--delete=", "--append="], true)],
            Self::RedHat => {
                vec![tool(
                    "grubby --update-kernel=ALL",
                    ["--remove-args=", "--args="],
                    false,
                )]
            }
            Self::Suse => vec![edit(GRUB), run("grub2-mkconfig -o /boot/grub2/grub.cfg")],
            Self::Arch => vec![
                edit(&format!(
                    "{GRUB} (with systemd-boot, in the entry's options, and skip the next step)"
                )),
                run("grub-mkconfig -o /boot/grub/grub.cfg"),
            ],
            Self::NixOs => vec![
                edit("In boot.kernelParams of configuration.nix"),
                run("nixos-rebuild boot"),
            ],
            Self::Unknown => vec![edit(
                "In the boot loader's command line for the kernel (with GRUB, in /etc/default/grub, \
                 and then regenerate grub.cfg)",
            )],
        };
        steps.push(run("reboot"));
        steps
    }
}
