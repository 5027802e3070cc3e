//! The settings that are worth a boot, and what a boot with one must show.

use super::advice::{Advice, Change, Kind, Promise};
use super::advisory::Advisory;
use super::lint::lint;
use crate::host::HostState;
use crate::host::mitigation::{Cause, Exposure, Vector, exposures};
use crate::prose::distinct;

/// The factor whose levels they are, and the name of its first.
pub const CMDLINE: &str = "cmdline";
pub const AS_IT_IS: &str = "as it is";
const ADVISED_LINE: &str = "the advised line";

pub struct Candidate {
    pub name: String,
    pub change: Change,
    pub gives_up: Option<String>,
    /// It adds protection, so it may well cost time.
    pub closes_gap: bool,
    expect: Vec<Promise>,
    opens: Vec<Vector>,
}

/// The advised line, its parts, and each change that is the user's to decide.
pub fn candidates(advisory: &Advisory) -> Vec<Candidate> {
    let acts = |advice: &&Advice| !advice.inert && !advice.change.is_empty();
    let (line, optional): (Vec<_>, Vec<_>) =
        (advisory.advice.iter().filter(acts)).partition(|advice| advice.is_in_line());
    let mut found = Vec::new();
    let has_parts = distinct(line.iter().map(|advice| &advice.change)).len() > 1;
    if !line.is_empty() {
        let mut whole = Candidate::of(&line);
        whole.change = advisory.cmdline.clone();
        if has_parts {
            ADVISED_LINE.clone_into(&mut whole.name);
        }
        found.push(whole);
    }
    // While a word that opens a gap stays, the other parts may have nothing to turn off.
    let reopens = |it: &&Advice| it.kind == Kind::Exposed && !it.change.remove.is_empty();
    let apart = has_parts && !line.iter().any(reopens);
    let singles = Vec::from_iter(line.into_iter().filter(|_| apart).chain(optional));
    for change in distinct(singles.iter().map(|advice| &advice.change)) {
        let alike = singles.iter().filter(|advice| advice.change == *change);
        if found.iter().all(|other| other.change != *change) {
            found.push(Candidate::of(&Vec::from_iter(alike.copied())));
        }
    }
    found
}

impl Candidate {
    fn of(advice: &[&Advice]) -> Self {
        let all = || advice.iter().copied();
        let change = Change::of_all(all());
        let gives_up = distinct(all().filter_map(|advice| advice.gives_up.as_deref()));
        Self {
            name: change.to_string(),
            change,
            gives_up: (!gives_up.is_empty()).then(|| gives_up.join("; ")),
            closes_gap: all().any(|advice| advice.kind == Kind::Exposed),
            expect: distinct(all().flat_map(|advice| advice.expect.iter().cloned())),
            opens: all().flat_map(|advice| advice.opens.clone()).collect(),
        }
    }

    /// Each way in which the boot `after` is not what was promised for the machine `before`.
    pub fn broken(&self, before: &HostState, after: &HostState) -> Vec<String> {
        let reads = |file: &str| format!("{file} reads `{}`", after.text(file).unwrap_or_default());
        let unkept = self.expect.iter().filter(|promise| !promise.holds(after));
        let refused = lint(after)
            .into_iter()
            .filter(|found| self.change.add.contains(&found.about));
        let had = exposures(before);
        let is_new = |gap: &Exposure| {
            let was_open = |vector: &Vector| {
                had.iter().any(|old| {
                    old.file == gap.file && old.open_to.contains(vector) && width(old) >= width(gap)
                })
            };
            (gap.open_to.iter()).any(|vector| !self.opens.contains(vector) && !was_open(vector))
        };
        let opened = exposures(after).into_iter().filter(is_new);
        distinct(
            (unkept.map(|promise| reads(&promise.file)))
                .chain(refused.map(|found| format!("the kernel did not take `{}`", found.about)))
                .chain(opened.map(|gap| reads(gap.file))),
        )
    }
}

/// A mitigation that is off leaves more open than one that lacks microcode, and that more than SMT.
fn width(gap: &Exposure) -> u8 {
    match gap.cause {
        Cause::Words(_) | Cause::Unexplained => 2,
        Cause::Smt => 0,
        _ => 1,
    }
}
