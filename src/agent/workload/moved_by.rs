//! The mitigations that should move each kind of work.

/// What taxes every entry to the kernel.
pub const ENTRY: &str = "pti, mds, spectre_v2, retbleed, srso, seccomp";
/// What taxes a change of process as well.
pub const SWITCH: &str = "pti, mds, spectre_v2, retbleed, srso, indirect-branch";
/// What taxes page faults and changes to page tables.
pub const PAGING: &str = "pti, pcid, mds, retbleed, srso";
/// What taxes long paths through the kernel, full of indirect calls and returns.
pub const DEEP: &str = "spectre_v2, retbleed, srso, pti, mds, ssbd";
/// What taxes code that stays out of the kernel.
pub const USER: &str = "ssbd";

/// What taxes a server, whose time goes to the network stack.
pub const SERVING: &str = "pti, spectre_v2, retbleed, mds, srso";
