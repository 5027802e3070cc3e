//! A kernel command line, split as the kernel splits it.

/// Parameters that bear on speed, and whose values name no machine.
const PUBLIC: &str = "mitigations pti nopti kpti nokaslr nopcid noinvpcid nospectre_v1 spectre_v2 \
    nospectre_v2 spectre_v2_user spectre_bhi nospectre_bhb noibrs noibpb nobp ssbd \
    noretpoline nolfence nospec \
    spec_store_bypass_disable nospec_store_bypass_disable no_stf_barrier no_entry_flush \
    no_uaccess_flush no_rfi_flush l1tf l1d_flush mds tsx tsx_async_abort mmio_stale_data \
    reg_file_data_sampling kvm.nx_huge_pages kvm_intel.vmentry_l1d_flush srbds retbleed \
    gather_data_sampling spec_rstack_overflow indirect_target_selection tsa vmscape dis_ucode_ldr \
    clearcpuid nosmt smt maxcpus nr_cpus isolcpus nohz nohz_full rcu_nocbs preempt threadirqs idle \
    intel_idle.max_cstate processor.max_cstate intel_pstate amd_pstate cpufreq.default_governor \
    transparent_hugepage hugepages hugepagesz default_hugepagesz numa_balancing init_on_alloc \
    init_on_free randomize_kstack_offset hardened_usercopy slub_debug iommu iommu.passthrough \
    iommu.strict intel_iommu amd_iommu clocksource tsc audit selinux apparmor nowatchdog \
    nmi_watchdog split_lock_detect vsyscall ibt cfi";

/// The kernel's own words, and those from `--` on, which go to init.
pub fn split(line: &str) -> (Vec<&str>, Vec<&str>) {
    let mut quoted = false;
    let mut kernel: Vec<&str> = line
        .split(|c: char| {
            quoted ^= c == '"';
            c.is_ascii_whitespace() && !quoted
        })
        .filter(|word| !word.is_empty())
        .collect();
    let dashes = kernel.iter().position(|word| *word == "--");
    let init = kernel.split_off(dashes.unwrap_or(kernel.len()));
    (kernel, init)
}

/// A word's name. The kernel reads `-` and `_` in it alike.
pub fn key(word: &str) -> String {
    let key = word.split_once('=').map_or(word, |(key, _)| key);
    key.trim_matches('"').replace('-', "_")
}

/// What follows a word's `=`, or nothing.
pub fn value(word: &str) -> &str {
    word.split_once('=')
        .map_or("", |(_, value)| value.trim_matches('"'))
}

/// Whether the kernel reads two words alike.
pub fn same(a: &str, b: &str) -> bool {
    key(a) == key(b) && value(a) == value(b)
}

/// A yes or a no, which the kernel tells by its first letters.
pub fn boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_bytes() {
        [b'y' | b't' | b'1', ..] | [b'o', b'n', ..] => Some(true),
        [b'n' | b'f' | b'0', ..] | [b'o', b'f', ..] => Some(false),
        _ => None,
    }
}

/// Only the words that bear on speed. The others hold disks' UUIDs, addresses and host names.
pub fn public(line: &str) -> String {
    let (mut words, _) = split(line);
    words.retain(|word| {
        let key = key(word);
        PUBLIC.split(' ').any(|known| known == key)
            && value(word)
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-,".contains(c))
    });
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_hold_a_word_together_and_init_gets_the_tail() {
        let (kernel, init) = split("ro  dyndbg=\"file a.c -- nopti\" pti=off -- single nopti\n");
        assert_eq!(kernel, ["ro", "dyndbg=\"file a.c -- nopti\"", "pti=off"]);
        assert_eq!(init, ["--", "single", "nopti"]);
    }

    #[test]
    fn nothing_that_names_a_machine_is_public() {
        let line = "BOOT_IMAGE=/vmlinuz root=UUID=1234 ip=192.0.2.7::db1 db1 spectre-v2=off \
                    isolcpus=1-3 idle=/home/ann nosmt -- nopti";
        assert_eq!(public(line), "spectre-v2=off isolcpus=1-3 nosmt");
    }
}
