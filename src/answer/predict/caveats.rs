//! What a prediction rests on, and what it cannot see.

use indexmap::IndexSet;

use super::costs::{Costs, Prices};
use crate::agent::counters::Usage;
use crate::answer::analysis::Caveat;
use crate::host::HostState;
use crate::prose::list;
use crate::record::Code;

/// The factors whose whole cost is paid on the way into the kernel and back.
const PAID_AT_ENTRY: [&str; 10] = [
    "pti",
    "rhel.pti",
    "pcid",
    "mds",
    "taa",
    "mmio",
    "rfds",
    "seccomp",
    "entry-cost",
    "placebo",
];

fn caveat(code: Code, message: impl Into<String>) -> Caveat {
    Caveat {
        code,
        message: message.into(),
    }
}

/// The results file's warnings on the rows that were used.
pub fn carried(prices: &Prices) -> IndexSet<Caveat> {
    let applies = |warning: &&Caveat| {
        prices
            .changes
            .iter()
            .any(|costs| costs.warnings.contains(&warning.code))
    };
    prices.warnings.iter().filter(applies).cloned().collect()
}

pub fn other_machine(prices: &Prices, here: &HostState) -> Option<Caveat> {
    let hosts = prices
        .changes
        .iter()
        .flat_map(|costs| &costs.hosts)
        .flatten();
    let hosts: Vec<&HostState> = hosts.collect();
    let Some(first) = hosts.first() else {
        let message =
            "The unit costs do not say which CPU they are from. They hold only on that model.";
        return Some(caveat(Code::Note, message));
    };
    let foreign = |what: &&str| {
        let unlike = |host: &&HostState| host.differences(here).iter().any(|d| d.what == *what);
        hosts.iter().all(unlike)
    };
    let foreign: Vec<&str> = ["CPU", "microcode", "kernel", "hypervisor", "PCID"]
        .into_iter()
        .filter(foreign)
        .collect();
    let differences = first.differences(here);
    let named = differences
        .iter()
        .filter(|d| foreign.contains(&d.what.as_str()));
    let list = named
        .map(|d| format!("{} ({} there, {} here)", d.what, d.before, d.after))
        .reduce(|list, next| list + "; " + &next)?;
    let consequence = match foreign.contains(&"CPU") {
        true => "On another CPU they can be several times higher or lower",
        false => "They may be others here",
    };
    Some(caveat(
        Code::HostDiffers,
        format!(
            "The unit costs come from a machine that differs in: {list}. {consequence}: measure them on this machine or a twin."
        ),
    ))
}

pub fn partial_count(usage: &Usage) -> Option<Caveat> {
    let why = usage.partial.as_ref()?;
    Some(caveat(
        Code::LowerBound,
        format!(
            "Only the system calls that read or write were counted, so this is a lower bound. {why}."
        ),
    ))
}

/// Why the cost of this change may lie above the range.
pub fn gaps(costs: &Costs) -> Vec<Caveat> {
    let lacking = [
        (costs.switch.is_none(), "-w pipe", "context switches"),
        (costs.fault.is_none(), "-w page-fault", "page faults"),
        (
            costs.sweep.is_empty(),
            "-w working-set",
            "refilling the TLB",
        ),
    ];
    let (flags, unpriced): (Vec<&str>, Vec<String>) = lacking
        .into_iter()
        .filter(|(lacks, ..)| *lacks)
        .map(|(_, flag, what)| (flag, what.to_owned()))
        .unzip();
    let mut gaps = Vec::new();
    if !flags.is_empty() {
        gaps.push(format!(
            "The results have no cost for {}, so this is a lower bound. Add `{}` to their run for an upper end.",
            list(unpriced, 3),
            flags.join(" ")
        ));
    }
    if costs
        .factors
        .iter()
        .any(|factor| !PAID_AT_ENTRY.contains(&factor.as_str()))
    {
        gaps.push(format!(
            "{} may also slow the code between kernel entries, which no count shows, so this is a lower bound.",
            costs.names[1]
        ));
    }
    if costs.warnings.contains(&Code::Emulated) {
        gaps.push(
            "Under emulation a large program pays far more for an entry than a small loop does, so this is a lower bound.".to_owned(),
        );
    }
    gaps.into_iter()
        .map(|message| caveat(Code::LowerBound, message))
        .collect()
}

pub fn unseen() -> Caveat {
    caveat(
        Code::Note,
        "Counting sees only kernel entries. It cannot see SSBD, STIBP or the Downfall microcode, \
         which slow user code, nor what retpolines and return thunks add to long paths in the kernel.",
    )
}
