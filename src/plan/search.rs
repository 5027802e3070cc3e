//! An experiment as a search: its one ordered factor, and the part of it that a step visits.

use super::{Experiment, Focus};
use crate::agent::factor::{Factor, Kind};
use crate::error::{Error, Result};
use crate::host::cmdline;
use crate::host::mitigation::BootKind;
use crate::prose::list;
use crate::record::{Edit, Levels, Point, Search, Trail};

/// Fewer give no interval.
const FEWEST_ROUNDS: u32 = 2;

/// The one factor that has several levels.
pub fn ordered(factors: &[Factor]) -> Result<&Factor> {
    let varied = Vec::from_iter(factors.iter().filter(|factor| factor.levels.len() > 1));
    match varied[..] {
        [factor] => Ok(factor),
        [] => Err(Error::usage("there is nothing to bisect: no factor has two levels or more").hint(
            "give one in its order, as with --vary kernel=FOLDER or --vary param.BUILD=1..40, or two levels of cmdline",
        )),
        _ => {
            let names = list(varied.iter().map(|factor| &factor.name), 6);
            Err(Error::usage(format!("bisect searches one factor, and {names} are varied"))
                .hint("give each of the others a single level, as with --vary mitigations=off"))
        }
    }
}

/// Whether its levels are of this kind, in a guest or on the machine under it.
pub fn is_of(factor: &Factor, kind: BootKind) -> bool {
    matches!(factor.kind(), Kind::Boot(own) | Kind::HostBoot(own) if own.kind == kind)
}

/// All that leads from one command line to the other, in the order of the second.
fn edits(from: &str, to: &str) -> Vec<Edit> {
    let (from, to) = (cmdline::split(from).0, cmdline::split(to).0);
    let only_in = |these: &[&str], those: &[&str]| {
        let own = these.iter().filter(|word| !those.contains(word));
        crate::prose::distinct(own.map(|word| (*word).to_owned()))
    };
    let mut gone = only_in(&from, &to);
    let edit = |added: String| {
        let replaced = (gone.iter()).position(|old| cmdline::key(old) == cmdline::key(&added));
        Edit {
            removed: replaced.map(|place| gone.remove(place)),
            added: Some(added),
        }
    };
    let mut edits = Vec::from_iter(only_in(&to, &from).into_iter().map(edit));
    edits.extend(gone.into_iter().map(|word| Edit {
        removed: Some(word),
        added: None,
    }));
    edits
}

impl Experiment {
    pub(super) fn new_search(&self, margin: f64) -> Result<Search> {
        let factor = ordered(&self.factors)?;
        let level = |variant: &Levels| variant.get(&factor.name).unwrap_or_default().to_owned();
        let edits = match &self.variants[..] {
            [from, to] if is_of(factor, BootKind::Cmdline) => edits(&level(from), &level(to)),
            _ => Vec::new(),
        };
        if edits.len() > Search::MOST_EDITS {
            let (found, most) = (edits.len(), Search::MOST_EDITS);
            let message = format!("the two lines differ in {found} words, and the limit is {most}");
            return Err(Error::usage(message).hint("put those that cannot matter into both"));
        }
        if self
            .options
            .rounds
            .is_some_and(|rounds| rounds < FEWEST_ROUNDS)
        {
            return Err(Error::usage("one round cannot decide a step")
                .hint("leave out --rounds, and each step takes as many as it needs"));
        }
        Ok(Search {
            factor: factor.name.clone(),
            edits,
            margin,
            rounds: self.options.rounds,
            budget: self.options.budget.map(|budget| budget.as_secs_f64()),
            precision: self.options.precision,
            boots: self.boots(),
        })
    }

    /// The first variant with the edits of `point`. Whatever a results file says, only words of
    /// the experiment's own two lines get into it.
    pub fn subset(&self, point: Point) -> Levels {
        let (Some(search), [first, last, ..]) = (&self.search, &self.variants[..]) else {
            return Levels::default();
        };
        let words =
            |levels| cmdline::split(Levels::get(levels, &search.factor).unwrap_or_default()).0;
        let (from, to) = (words(first), words(last));
        let edits = Vec::from_iter(search.edits_at(point));
        let is_added = |word: &str| edits.iter().any(|it| it.added.as_deref() == Some(word));
        let is_removed = |word: &str| edits.iter().any(|it| it.removed.as_deref() == Some(word));
        // The last of two words may win, so those of the second line keep its order.
        let old = (from.iter()).filter(|word| !to.contains(word) && !is_removed(word));
        let new = (to.iter()).filter(|word| from.contains(word) || is_added(word));
        let mut levels = first.clone();
        levels.set(&search.factor, &crate::prose::join(old.chain(new), " "));
        levels
    }

    /// With every variant that the search has made, of which a round visits those in `focus`.
    pub fn focused(&self, trail: &Trail, focus: Focus) -> Self {
        let made = trail.points.iter().skip(self.variants.len());
        let made = made.map(|point| self.subset(*point));
        Self {
            variants: self.variants.iter().cloned().chain(made).collect(),
            focus: Some(focus),
            ..self.clone()
        }
    }

    /// What has to be sound before the run starts. A search skips any other level that is not.
    pub fn vital(&self) -> Self {
        let mut vital = self.clone();
        if let (Some(_), [first, .., last]) = (&self.search, &self.variants[..]) {
            vital.variants = vec![first.clone(), last.clone()];
            for forms in vital.workloads.iter_mut().map(|spec| &mut spec.forms) {
                if let [first, .., last] = &forms[..] {
                    *forms = vec![first.clone(), last.clone()];
                }
            }
        }
        vital
    }
}

#[cfg(test)]
mod tests {
    use crate::host::HostState;
    use crate::plan::Draft;

    #[test]
    fn a_subset_makes_only_its_own_edits() {
        let mut draft = Draft {
            bisect: Some(0.02),
            ..Draft::default()
        };
        for line in ["quiet nopti mds=off", "audit=0 mds=full quiet"] {
            draft.add_level("cmdline", line).unwrap();
        }
        let experiment = draft.complete(&HostState::default()).unwrap();
        let line = |point| experiment.subset(point).to_string();
        assert_eq!(line(0b001), "cmdline=nopti mds=off audit=0 quiet");
        assert_eq!(line(0b010), "cmdline=nopti mds=full quiet");
        assert_eq!(line(0b100), "cmdline=mds=off quiet");
        assert_eq!(line(0b111), "cmdline=audit=0 mds=full quiet");
    }
}
