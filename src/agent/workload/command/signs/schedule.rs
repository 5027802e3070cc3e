//! When a command is audited. Each audit is one more run, so there are few.

use crate::agent::workload::Visit;
use crate::record::{FailedChild, Work};

/// Where variants should do the same work, the rest of them are audited in this round.
const LATE_ROUND: u32 = 4;

/// Audits that disagree are repeated for this many rounds, to see if they do so steadily.
const REPEATS: u32 = 2;

#[derive(Default)]
pub struct AuditSchedule {
    /// The first audit's failed children, and its errors on stdout.
    first: Option<(Option<Vec<FailedChild>>, Option<u32>)>,
    repeat_until: Option<u32>,
    /// An audit of a long command stands in for its timed run.
    pub is_free: bool,
    /// The command fails when it is followed.
    pub abandoned: bool,
}

impl AuditSchedule {
    /// `cold` says that a warm-up is due, which an audit serves as.
    pub fn is_due(&self, visit: &Visit, cold: bool) -> bool {
        let any = |declares: fn(_) -> bool| visit.treatments.iter().any(|t| t.any(declares));
        let preloads = visit.treatments.iter().any(|t| t.preloading().is_some());
        // With one treatment, what differs is the machine's state from visit to visit.
        let at_once = self.is_free
            || preloads
            || visit.treatments.len() == 1
            || any(|traits| traits.changes_work);
        let planned = match visit.round {
            0 => cold || at_once,
            1 => cold,
            LATE_ROUND => !at_once && any(|traits| traits.inherited),
            _ => false,
        };
        !self.abandoned && (planned || self.repeat_until.is_some_and(|last| visit.round <= last))
    }

    pub fn note(&mut self, round: u32, signs: &Work) {
        let errors = signs.stdout.as_ref().map(|stdout| stdout.errors);
        let found = (signs.failed_children.clone(), errors);
        if *self.first.get_or_insert_with(|| found.clone()) != found {
            self.repeat_until.get_or_insert(round + REPEATS);
        }
    }
}
