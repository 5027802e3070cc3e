//! The factors that reach into a workload: `command` gives it its line, and `param.*` fills its placeholders.

use indexmap::IndexMap;

use crate::agent::factor::Factor;
use crate::agent::factor::process::{COMMAND, PARAMETER, Treatment};
use crate::agent::workload::{Spec, line, places};
use crate::error::{Error, Result};
use crate::record::{Code, Levels, Warning};

fn lines(factors: &[Factor]) -> Option<&[String]> {
    let factor = factors.iter().find(|factor| factor.gives_lines())?;
    Some(&factor.levels)
}

/// A factor of the user's own is a system factor, whatever its name.
pub fn treatment(factors: &[Factor], variant: &Levels) -> Treatment {
    let is_own = |name: &str| factors.iter().any(|it| it.name == name && it.own.is_some());
    Treatment::of(&variant.only(|name| !is_own(name)))
}

/// Tells each workload which forms it takes among `variants`.
pub fn complete(workloads: &mut [Spec], factors: &[Factor], variants: &[Levels]) {
    let form = |variant| treatment(factors, variant).form();
    let forms = variants
        .iter()
        .map(form)
        .map(|form| (form.levels().key(), form));
    let mut forms = Vec::from_iter(IndexMap::<_, _>::from_iter(forms).into_values());
    forms.retain(|form| *form != Treatment::default());
    for spec in workloads {
        spec.forms.clone_from(&forms);
        let (true, Some(custom)) = (spec.awaits_line(), &mut spec.custom) else {
            continue;
        };
        let lines = lines(factors).unwrap_or_default();
        // All or none, or the shell's start would count against some.
        custom.shell = lines.iter().any(|text| line::plain_words(text).is_none());
        let programs = lines.iter().map(|text| line::program(text));
        let shared = programs.reduce(|one, other| one.filter(|one| Some(one) == other.as_ref()));
        if let Some(program) = shared.flatten().filter(|_| spec.name == COMMAND) {
            spec.name = program;
        }
    }
}

/// Refuses a parameter that stands nowhere. Braces that only look like a placeholder get a note,
/// since a program may want them.
pub fn review(workloads: &[Spec], factors: &[Factor]) -> Result<Vec<Warning>> {
    let texts = workloads.iter().flat_map(Spec::texts);
    let texts = Vec::from_iter(texts.chain(lines(factors).unwrap_or_default()));
    let stands = |name: &str| texts.iter().any(|text| places(text, name).next().is_some());
    let is_filled =
        |name: &str| (factors.iter()).any(|it| it.name.strip_prefix(PARAMETER) == Some(name));
    let mut notes = Vec::new();
    for Factor { name: full, .. } in factors.iter().filter(|it| it.own.is_none()) {
        let short = full
            .split_once('.')
            .map_or(full.as_str(), |(_, short)| short);
        let spellings = [short, full, &short.to_lowercase(), &short.to_uppercase()];
        let literal = spellings
            .into_iter()
            .find(|name| stands(name) && !is_filled(name));
        let is_parameter = full.starts_with(PARAMETER);
        let remedy = match full.strip_prefix("env.") {
            _ if is_parameter => format!("The placeholder of {full} is `{{{short}}}`."),
            Some(_) => format!(
                "To put each level in its place, vary `param.{}`; or write `${short}` in a line given with -c.",
                literal.unwrap_or(short).trim_start_matches("env.")
            ),
            None => "Only a factor `param.NAME` fills a placeholder.".to_owned(),
        };
        let note = literal.map(|name| format!("`{{{name}}}` is passed on as it stands. {remedy}"));
        if is_parameter && !stands(short) {
            let hint = format!(
                "write {{{short}}} in the command, a hook or a workload's option; for a variable, vary env.{short}"
            );
            return Err(Error::usage(format!(
                "{full} is varied, but `{{{short}}}` stands nowhere"
            ))
            .hint(note.unwrap_or(hint)));
        }
        notes.extend(note.map(|note| Warning::new(Code::Note, note)));
    }
    Ok(notes)
}
