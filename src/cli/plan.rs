//! What `run --dry-run` prints.

use crate::plan::Experiment;
use crate::plan::schedule::Budget;
use crate::prose::join;
use crate::record::Levels;

pub fn render(experiment: &Experiment, changes: &[String]) -> String {
    let variant = |variant: &Levels| match variant.to_string() {
        levels if levels.is_empty() => "the machine as it is (a baseline)".to_owned(),
        levels => levels,
    };
    let workloads = join(experiment.workloads.iter().map(|spec| &spec.name), ", ");
    let lines = textwrap::Options::new(78).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let changes = match changes {
        [] => indented(["none outside the run's own processes"]),
        changes => indented(changes),
    };
    let heading = match &experiment.search {
        Some(search) if !search.edits.is_empty() => "Lines whose differing words are searched",
        Some(_) => "Levels to search, in their order",
        None => "Variants, shuffled anew in each round",
    };
    format!(
        "{heading}:\n{}Workloads:\n{}Changes and boots:\n{changes}\
         Expected duration: {}\nNothing was measured or changed.\n",
        indented(experiment.variants.iter().map(variant)),
        indented(textwrap::wrap(&workloads, lines)),
        Budget::of(experiment)
    )
}

pub fn indented(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    join(items.into_iter().map(|item| format!("  {item}\n")), "")
}
