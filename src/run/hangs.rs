//! Telling work that hangs from work that is slow, and saying which rounds were lost.

use std::time::{Duration, Instant};

use super::visit::{Lost, Wait};
use crate::agent::workload::Spec;
use crate::plan::schedule::Budget;
use crate::quantity::about;
use crate::record::{Code, Levels, Warning};

/// A visit that a hard budget cuts off has hung if it took this many times the usual,
/// more than a busy machine may stall it, and longer than any lately.
const OVERDUE: u32 = 4;
const STALL: Duration = Duration::from_millis(250);

/// Where the user set no limit, we are slower to end a command, and more so if it is owed its rounds.
const GIVE_UP: u32 = 10;
const LEAST: Duration = Duration::from_secs(2);
const LEAST_OWED: Duration = Duration::from_secs(15);

/// Nobody wonders about a shorter silence.
const SILENCE: Duration = Duration::from_secs(5);

/// What is known of the time at the start of a visit.
pub struct Timetable {
    pub now: Instant,
    /// The end of a hard budget.
    pub deadline: Option<Instant>,
    /// What the run is expected to take from now on.
    pub left: Duration,
    /// This workload's longest visit, once every variant has had one.
    pub longest: Option<Duration>,
    pub usual: Duration,
    pub slowest: Duration,
}

impl Timetable {
    pub fn wait(&self, spec: &Spec, budget: &Budget) -> Wait {
        let after = |time: Duration| self.now.checked_add(time);
        let mut wait = Wait {
            until: self.deadline,
            overdue: (self.longest)
                .and_then(|_| after((self.usual * OVERDUE).max(self.slowest) + STALL)),
            reminder: None,
        };
        // Built-in workloads have limits of their own.
        if spec.custom.as_ref().is_none_or(|own| own.timeout.is_some()) {
            return wait;
        }
        let name = &spec.name;
        let Some(longest) = self.longest else {
            let silence = self.left.clamp(2 * SILENCE, 6 * SILENCE);
            let server = spec.custom.as_ref().and_then(|own| own.server.as_ref());
            let advice = match server {
                Some(server) => format!(
                    "Is `{}` the right sign that it is ready? --timeout 10s shows where it sticks.",
                    server.ready
                ),
                None => {
                    "Its first round may take any time; if it can hang, give --timeout.".to_owned()
                }
            };
            let text = format!(
                "Still waiting for {name} after {}. {advice}",
                about(silence)
            );
            wait.reminder = after(silence).map(|at| (at, text));
            return wait;
        };
        let least = budget.rounds.map_or(LEAST, |_| LEAST_OWED);
        let limit = (longest * GIVE_UP).max(least).max(self.left);
        wait.until = self.deadline.into_iter().chain(after(limit)).min();
        let silence = (longest * GIVE_UP).max(SILENCE);
        let text = format!(
            "Still waiting for {name} after {}, far longer than in any round so far. After {}, it counts as hung.",
            about(silence),
            about(wait.until.map_or(limit, |until| until - self.now))
        );
        wait.reminder = after(silence).map(|at| (at, text));
        wait
    }
}

/// `under` has the levels that it is known to have happened under. The error's own words stay out,
/// since they may hold paths and output.
pub fn warning(workload: &str, under: Levels, round: u32, lost: &Lost) -> Warning {
    let (what, remedy) = match lost.hung {
        true => (
            "hung",
            "Find out why, or give --timeout if it is only slow at times.",
        ),
        false => ("failed or timed out", "Find out why, and start a new run."),
    };
    let subject = match under.iter().next() {
        Some(_) => format!("{workload} {what} under {under}"),
        None => format!("{workload} {what}"),
    };
    let message =
        format!("{subject} in round {round}, so the other rounds are not a fair sample. {remedy}");
    (Warning::new(Code::LostRounds, message).about(subject))
        .of_workload(workload)
        .of_levels(under)
}
