//! A command that returns before its work is done is timed for a part of it.

use super::case::Case;

pub fn check(case: &Case) -> Option<String> {
    case.work().into_iter().zip(case.names()).find_map(|(rounds, name)| {
        let left = Vec::from_iter(rounds.iter().filter_map(|work| work.left_running.as_ref()));
        let program = left.last().filter(|_| 3 * left.len() >= rounds.len())?;
        Some(format!(
            "Under {name}, the command returned while its child `{program}` still worked, in {} of {} rounds, \
             so that work was not timed. Have the command wait for its children: `wait` in a shell, or the \
             program's foreground mode.",
            left.len(),
            rounds.len(),
        ))
    })
}
