//! A cost that strikes now and then, which the estimate leaves out and the user pays.

use super::case::Case;

pub fn check(case: &Case) -> Option<String> {
    let tail = case.contrast.tail.filter(|t| t.disagrees(case.margin))?;
    let centre = case.contrast.centre?;
    let percent = |log: f64| format!("{:+.1}%", log.exp_m1() * 100.0).replace('-', "−");
    let [before, after] = case.names();
    Some(format!(
        "From {before} to {after}, {} changes by {} in a typical run, but by {} in the mean, which \
         is what you pay. Some runs lie far from the rest, on one side more than on the other. \
         `--format csv` lists them: find their cause, or put more work into each run so that each \
         holds its share.",
        case.subject(),
        percent(centre),
        percent(tail.mean),
    ))
}
