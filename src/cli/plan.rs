//! What `run --dry-run` prints.

use crate::plan::Experiment;
use crate::plan::schedule::Budget;

pub fn render(experiment: &Experiment, changes: &[String]) -> String {
    let list = |title: &str, items: Vec<String>| {
        format!(
            "{title}:\n{}",
            items
                .iter()
                .map(|item| format!("  {item}\n"))
                .collect::<String>()
        )
    };
    let variants = experiment
        .variants
        .iter()
        .map(|variant| match variant.to_string() {
            levels if levels.is_empty() => "the machine as it is (a baseline)".to_owned(),
            levels => levels,
        });
    let workloads: Vec<&str> = experiment
        .workloads
        .iter()
        .map(|spec| spec.name.as_str())
        .collect();
    let workloads = textwrap::wrap(
        &workloads.join(", "),
        textwrap::Options::new(78).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
    .into_iter()
    .map(String::from)
    .collect();
    let changes = if changes.is_empty() {
        vec!["none outside the run's own processes".to_owned()]
    } else {
        changes.to_vec()
    };
    format!(
        "{}{}{}Expected duration: {}\nNothing was measured or changed.\n",
        list("Variants, shuffled anew in each round", variants.collect()),
        list("Workloads", workloads),
        list("Changes and boots", changes),
        Budget::of(experiment),
    )
}
