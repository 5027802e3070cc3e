use schemars::JsonSchema;
use serde::Serialize;

/// Where a part of the cost comes from. More may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(with = "String")]
pub enum Source {
    Syscalls,
    ContextSwitches,
    PageFaults,
    Interrupts,
    /// What an entry costs beyond its price in a loop. It only widens the range.
    ColdCaches,
    /// Refilling the TLB after each entry. It only raises the upper end.
    WorkingSet,
    /// It only lowers the lower end.
    Batching,
    /// All of it, as the most that mitigations add to the kernel's own work.
    KernelTime,
}
