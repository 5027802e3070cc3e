//! The nearest known name, for a misspelt one.

use crate::error::{Error, Result};

const MOST: usize = 16;
/// What `spectax list` shows.
const LISTED: [&str; 3] = ["factor", "workload", "study"];

/// A usage error for `name`, which is no known `what`, with the nearest name or else all of them.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<&str> = known.into_iter().collect();
    let hint = match nearest(name, &known) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => format!("there is no {what} to give here"),
        None if known.len() <= MOST => format!("choose from: {}", known.join(", ")),
        None if LISTED.iter().any(|kind| what.starts_with(kind)) => {
            "`spectax list` shows them all".to_owned()
        }
        None => format!("choose from: {}, …", known[..MOST].join(", ")),
    };
    Error::usage(format!("unknown {what} `{name}`")).hint(hint)
}

/// The known name that `name` spells, in any letter case.
pub fn one_of<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Result<&'a str> {
    let known: Vec<&str> = known.into_iter().collect();
    let is_it = |known: &&str| known.eq_ignore_ascii_case(name.trim());
    let found = known.iter().copied().find(is_it);
    found.ok_or_else(|| unknown(what, name, known))
}

pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace('_', "-");
    let name = fold(name);
    let distance = |candidate: &&str| strsim::damerau_levenshtein(&name, &fold(candidate));
    let near = |candidate: &&str| distance(candidate) <= candidate.len().div_ceil(3);
    known.iter().copied().filter(near).min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_one_name_and_a_far_one_gets_all() {
        let hint = |name| {
            unknown("factor", name, ["pti", "seccomp", "entry-cost"])
                .hint
                .unwrap()
        };
        assert_eq!(hint("secomp"), "did you mean `seccomp`?");
        assert_eq!(hint("Entry_Cost"), "did you mean `entry-cost`?");
        assert_eq!(hint("pit"), "did you mean `pti`?");
        assert_eq!(hint("governor"), "choose from: pti, seccomp, entry-cost");
    }
}
