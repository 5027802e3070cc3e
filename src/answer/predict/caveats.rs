//! What a prediction rests on, and what it cannot see.

use indexmap::IndexSet;

use super::costs::{Costs, PRICED, Prices};
use super::model::batches;
use crate::agent::counters::Usage;
use crate::agent::factor;
use crate::answer::analysis::Caveat;
use crate::host::{Fact, HostState};
use crate::prose::list;
use crate::record::Code;

/// What unit costs depend on.
const BEARING: [Fact; 5] = [
    Fact::Cpu,
    Fact::Microcode,
    Fact::Kernel,
    Fact::Hypervisor,
    Fact::Pcid,
];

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
        return Some(Caveat::new(Code::Note, message));
    };
    let foreign = |fact: &Fact| {
        let unlike = |host: &&HostState| host.differences(here).iter().any(|d| d.is(*fact));
        hosts.iter().all(unlike)
    };
    let foreign = Vec::from_iter(BEARING.into_iter().filter(foreign));
    let differences = first.differences(here);
    let named = (differences.iter()).filter(|d| foreign.iter().any(|fact| d.is(*fact)));
    let list = named
        .map(|d| format!("{} ({} there, {} here)", d.what, d.before, d.after))
        .reduce(|list, next| list + "; " + &next)?;
    let consequence = match foreign.contains(&Fact::Cpu) {
        true => "On another CPU they can be several times higher or lower",
        false => "They may be others here",
    };
    Some(Caveat::new(
        Code::HostDiffers,
        format!(
            "The unit costs come from a machine that differs in: {list}. {consequence}: measure them on this machine or a twin."
        ),
    ))
}

pub fn partial_count(usage: &Usage) -> Option<Caveat> {
    let why = usage.partial.as_ref()?;
    Some(Caveat::new(
        Code::LowerBound,
        format!(
            "Only the system calls that read or write were counted, so this is a lower bound. {why}."
        ),
    ))
}

pub fn bursts(usage: &Usage) -> Option<Caveat> {
    let message = "The system calls come in bursts, and were too many to count throughout, so \
        some bursts may have been missed and this is a lower bound. A longer `--time` meets more.";
    (usage.bursts).then(|| Caveat::new(Code::LowerBound, message))
}

pub fn unproven(costs: &Costs) -> Option<Caveat> {
    let unclear = PRICED
        .iter()
        .filter(|(source, _)| costs.unproven.contains(source));
    let workloads = list(unclear.map(|(_, name)| format!("`{name}`")), PRICED.len());
    (!workloads.is_empty()).then(|| {
        Caveat::new(
            Code::Note,
            format!(
                "What {} does to {workloads} is unclear, so that adds nothing to the estimate. \
                 `spectax report` on the results says what would tell.",
                costs.names[1]
            ),
        )
    })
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
        .any(|factor| !factor::traits(factor).paid_at_entry)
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
        .map(|message| Caveat::new(Code::LowerBound, message))
        .collect()
}

/// Why rates times costs gives no figure for this work, but only a range.
pub fn misfit(costs: &Costs, usage: &Usage) -> Option<Caveat> {
    let why = if costs.warnings.contains(&Code::Emulated) {
        "Emulated unit costs give no figure for a real program, which can pay five times as much."
    } else if batches(usage) {
        "This work often waits for more. Slowed down, it may do more at each wake-up and so enter \
         the kernel less, which its present rates cannot show. So there is no single figure."
    } else {
        return None;
    };
    Some(Caveat::new(Code::Estimated, why))
}

pub fn unseen() -> Caveat {
    Caveat::new(
        Code::Note,
        "Counting sees only kernel entries. It cannot see SSBD, STIBP or the Downfall microcode, \
         which slow user code, nor what retpolines and return thunks add to long paths in the kernel.",
    )
}
