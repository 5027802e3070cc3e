//! What spectax does not know of a machine, and so cannot advise on.

use crate::host::{Arch, HostState, Release};

/// The newest kernel whose source the advice was checked against.
const NEWEST: Release = (7, 2);
/// Older kernels had vendors' own words, and the first of them no vulnerability files.
const OLDEST: Release = (4, 18);

/// Why there is no advice at all.
pub fn unknown(host: &HostState) -> Option<String> {
    let (kernel, (major, minor)) = (&host.kernel, NEWEST);
    let release = kernel.release.as_deref();
    match (host.arch(), release.map(|text| (text, kernel.version()))) {
        (Arch::Other, _) => Some(
            "spectax cannot tell this machine's architecture; the output of `lscpu` would show it."
                .to_owned(),
        ),
        (arch @ (Arch::Ppc64 | Arch::S390x | Arch::Riscv), _) => Some(format!(
            "spectax knows the words of x86 and arm64 kernels, and not those of {arch}."
        )),
        (_, Some((release, version))) if version.is_none_or(|(own, _)| own > major) => {
            Some(format!(
                "spectax does not know Linux {release}: the newest that it knows is {major}.{minor}."
            ))
        }
        (_, Some((release, _))) if is_old(host) && host.vulnerabilities.is_empty() => {
            Some(format!(
                "spectax does not know Linux {release}, and found no vulnerability files. A kernel \
             from before 2018 has none, and no mitigations."
            ))
        }
        _ => None,
    }
}

/// Its gaps can be read, but its words are not known well enough to lint or to advise.
pub fn is_old(host: &HostState) -> bool {
    host.kernel.version().is_some_and(|own| own < OLDEST)
}

/// Neither Intel's nor AMD's, so the cheaper settings may not be what they seem.
pub fn has_unknown_cpu(host: &HostState) -> bool {
    let cpu = &host.cpu;
    host.arch() == Arch::X86 && cpu.vendor.is_some() && !cpu.is_intel() && !cpu.is_amd()
}

/// Where the advice may fall short.
pub fn gaps(host: &HostState) -> Vec<String> {
    let (kernel, (major, minor)) = (&host.kernel, NEWEST);
    let is_unknown =
        |file: &&String| host.says(file, "Host state unknown") || host.says(file, "Unknown");
    let unknown = Vec::from_iter(host.vulnerabilities.keys().filter(is_unknown));
    let unknown = crate::prose::list(&unknown, unknown.len());
    let gaps = [
        (
            kernel.release.is_none(),
            "The kernel's release is not given, so the advice holds only words that every recent \
             kernel takes, or says which it needs. Add the output of `uname -a`."
                .to_owned(),
        ),
        (
            kernel.cmdline.is_none(),
            "The command line is not given, so it was not checked. Add the output of \
             `cat /proc/cmdline`."
                .to_owned(),
        ),
        (
            host.vulnerabilities.is_empty(),
            "No vulnerability files were found, so spectax cannot tell what is exposed. Add the \
             output of `grep . /sys/devices/system/cpu/vulnerabilities/*`."
                .to_owned(),
        ),
        (
            is_old(host),
            "spectax does not know the words of a kernel this old, so it lints none and advises \
             no cheaper setting. Such a kernel may also lack mitigations without reporting it."
                .to_owned(),
        ),
        (
            kernel.version().is_some_and(|own| own > NEWEST),
            format!(
                "This kernel is newer than {major}.{minor}, the newest that spectax knows. Check the vulnerability files after a change."
            ),
        ),
        (
            has_unknown_cpu(host),
            "spectax does not know this maker's CPUs, so it advises no cheaper setting.".to_owned(),
        ),
        (
            !unknown.is_empty(),
            match host.is_guest() {
                true => {
                    format!("Only this guest's host knows whether it is safe from {unknown}.")
                }
                false => {
                    format!("The kernel cannot tell whether this machine is safe from {unknown}.")
                }
            },
        ),
    ];
    let gaps = gaps.into_iter().filter(|(holds, _)| *holds);
    gaps.map(|(_, gap)| gap).collect()
}
