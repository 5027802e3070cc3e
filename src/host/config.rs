//! The options of a kernel's build that bear on its speed.

use std::collections::{BTreeMap, BTreeSet};

use crate::prose::one_line;

/// By name, without `CONFIG_`. An option that is off is left out.
pub type KernelConfig = BTreeMap<String, String>;

pub struct BuildOption {
    pub name: &'static str,
    about: &'static str,
    /// The boot parameter that turns it off, or nothing.
    pub off: &'static str,
    /// The beginnings of the functions that exist for it alone.
    functions: &'static [&'static str],
}

const fn option(name: &'static str, about: &'static str) -> BuildOption {
    BuildOption {
        name,
        about,
        off: "",
        functions: &[],
    }
}

impl BuildOption {
    const fn off(self, off: &'static str) -> Self {
        Self { off, ..self }
    }

    const fn functions(self, functions: &'static [&'static str]) -> Self {
        Self { functions, ..self }
    }

    pub fn owns(&self, function: &str) -> bool {
        (self.functions.iter()).any(|start| function.starts_with(start))
    }
}

#[rustfmt::skip]
const OPTIONS: &[BuildOption] = &[
    option("X86_KERNEL_IBT", "indirect branch tracking").off("ibt=off"),
    option("CALL_PADDING", "padding before every function"),
    option("CALL_DEPTH_TRACKING", "return stack stuffing is built in"),
    option("PAGE_TABLE_ISOLATION", "PTI is built in"),
    option("RETPOLINE", "retpolines are built in"),
    option("RETHUNK", "return thunks are built in"),
    option("SLS", "a trap after every return"),
    option("CFI", "checks of indirect calls").off("cfi=off"),
    option("FINEIBT", "checks of indirect calls, with IBT").off("cfi=off"),
    option("SHADOW_CALL_STACK", "a second stack for returns"),
    option("ZERO_CALL_USED_REGS", "registers are cleared at each return"),
    option("LIST_HARDENED", "list hardening").functions(&["__list_add_valid", "__list_del_entry_valid"]),
    option("DEBUG_LIST", "list checks").functions(&["__list_add_valid", "__list_del_entry_valid"]),
    option("HARDENED_USERCOPY", "checks of copies to and from users").off("hardened_usercopy=off").functions(&["__check_object_size", "__check_heap_object", "check_heap_object", "check_stack_object"]),
    option("FORTIFY_SOURCE", "checks of string functions"),
    option("STACKPROTECTOR_STRONG", "stack canaries"),
    option("INIT_STACK_ALL_ZERO", "local variables are cleared"),
    option("INIT_ON_ALLOC_DEFAULT_ON", "memory is cleared when it is allocated").off("init_on_alloc=0"),
    option("INIT_ON_FREE_DEFAULT_ON", "memory is cleared when it is freed").off("init_on_free=0"),
    option("RANDOMIZE_KSTACK_OFFSET_DEFAULT", "a random stack offset for each system call").off("randomize_kstack_offset=off"),
    option("KSTACK_ERASE", "the stack is erased after each system call").functions(&["stackleak_"]),
    option("SLAB_FREELIST_HARDENED", "hardened free lists"),
    option("RANDOM_KMALLOC_CACHES", "several caches for each size"),
    option("SLAB_BUCKETS", "caches of their own for users' sizes"),
    option("SLUB_DEBUG_ON", "checks of every allocation"),
    option("KFENCE", "sampled guard pages").off("kfence.sample_interval=0").functions(&["kfence_", "__kfence_"]),
    option("PAGE_TABLE_CHECK_ENFORCED", "checks of page tables").off("page_table_check=off").functions(&["page_table_check", "__page_table_check"]),
    option("KASAN", "the address sanitizer").functions(&["__asan_", "kasan_", "__kasan_"]),
    option("KCSAN", "the concurrency sanitizer").functions(&["__tsan_"]),
    option("UBSAN", "the undefined-behaviour sanitizer"),
    option("KCOV", "coverage for fuzzers").functions(&["__sanitizer_cov"]),
    option("PROVE_LOCKING", "lock checking").functions(&["lock_acquire", "__lock_acquire", "lock_release", "lock_is_held"]),
    option("DEBUG_SPINLOCK", "spinlock checks"),
    option("DEBUG_PREEMPT", "checks of per-CPU data").functions(&["check_preemption_disabled", "debug_smp_processor_id"]),
    option("DEBUG_KMEMLEAK", "the leak detector").off("kmemleak=off").functions(&["kmemleak_"]),
    option("DEBUG_VM", "checks in memory management"),
    option("HZ", "timer ticks a second"),
    option("NO_HZ_FULL", "CPUs can run without ticks"),
    option("PREEMPT_NONE", "no preemption"),
    option("PREEMPT_VOLUNTARY", "voluntary preemption"),
    option("PREEMPT", "full preemption"),
    option("PREEMPT_LAZY", "lazy preemption"),
    option("PREEMPT_RT", "real-time preemption"),
    option("PREEMPT_DYNAMIC", "preemption is chosen at boot"),
    option("IRQ_TIME_ACCOUNTING", "interrupts are timed").functions(&["irqtime_account"]),
    option("PARAVIRT_SPINLOCKS", "spinlocks that yield to a hypervisor").off("nopvspin"),
    option("SCHED_MM_CID", "concurrency ids at each switch").functions(&["mm_cid_", "sched_mm_cid", "task_mm_cid"]),
    option("PSI", "pressure accounting").off("psi=0").functions(&["psi_"]),
    option("AUDITSYSCALL", "auditing of system calls").off("audit=0").functions(&["__audit_", "audit_filter"]),
    option("RCU_LAZY", "RCU callbacks are batched"),
    option("LRU_GEN_ENABLED", "the multi-generation LRU").functions(&["lru_gen_"]),
    option("PER_VMA_LOCK", "page faults lock one mapping").functions(&["lock_vma_under_rcu"]),
    option("TRANSPARENT_HUGEPAGE_ALWAYS", "huge pages by default").off("transparent_hugepage=madvise"),
    option("NUMA_BALANCING_DEFAULT_ENABLED", "pages follow their users").off("numa_balancing=disable"),
    option("IOMMU_DEFAULT_DMA_STRICT", "each DMA unmapping is flushed").off("iommu.strict=0"),
    option("CC_OPTIMIZE_FOR_SIZE", "compiled for size"),
    option("LTO_CLANG", "link-time optimisation"),
    option("GCC_VERSION", "the compiler"),
    option("CLANG_VERSION", "the compiler"),
];

/// Earlier names. Linux 6.9 also put `MITIGATION_` before several.
const RENAMED: [(&str, &str); 2] = [
    ("CFI_CLANG", "CFI"),
    ("GCC_PLUGIN_STACKLEAK", "KSTACK_ERASE"),
];

/// What `CONFIG_NAME` does.
pub fn about(name: &str) -> Option<&'static str> {
    let own = OPTIONS
        .iter()
        .find(|option| Some(option.name) == name.strip_prefix("CONFIG_"));
    own.map(|option| option.about)
}

/// From the text of a `.config`.
pub fn parse(text: &str) -> KernelConfig {
    let wanted = BTreeSet::from_iter(OPTIONS.iter().map(|option| option.name));
    let set = |line: &str| {
        let (name, value) = line.strip_prefix("CONFIG_")?.split_once('=')?;
        let name = name.strip_prefix("MITIGATION_").unwrap_or(name);
        let renamed = RENAMED.iter().find(|(old, _)| *old == name);
        let name = wanted.get(renamed.map_or(name, |(_, new)| new))?;
        let value = one_line(value);
        (!["n", "0"].contains(&value.as_str())).then(|| ((*name).to_owned(), value))
    };
    text.lines().filter_map(set).collect()
}

/// Each option that differs, with its two values. None does unless both configurations are known.
pub fn differences<'a>(
    configs: [&'a KernelConfig; 2],
) -> Vec<(&'static BuildOption, [&'a str; 2])> {
    let value = |config: &'a KernelConfig, name| config.get(name).map_or("n", String::as_str);
    let all = OPTIONS
        .iter()
        .map(|option| (option, configs.map(|config| value(config, option.name))));
    let are_known = configs.iter().all(|config| !config.is_empty());
    all.filter(|(_, [before, after])| are_known && before != after)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_option_is_no_difference() {
        let old = parse(
            "CONFIG_RETPOLINE=y\nCONFIG_HZ=250\n# CONFIG_X86_KERNEL_IBT is not set\nCONFIG_USB=m\n",
        );
        let new =
            parse("CONFIG_MITIGATION_RETPOLINE=y\r\nCONFIG_HZ=1000\r\nCONFIG_X86_KERNEL_IBT=y\r\n");
        let found = Vec::from_iter(
            differences([&old, &new])
                .into_iter()
                .map(|(o, v)| (o.name, v)),
        );
        assert_eq!(
            found,
            [("X86_KERNEL_IBT", ["n", "y"]), ("HZ", ["250", "1000"])]
        );
        assert!(differences([&old, &KernelConfig::new()]).is_empty());
    }
}
