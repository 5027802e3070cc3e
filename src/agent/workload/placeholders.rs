//! A workload as one variant has it: with that variant's line, and its values for `{NAME}`.

use super::{Custom, OwnServer, Spec, line};
use crate::agent::factor::process::Treatment;
use crate::error::Result;

/// `{N}` is a placeholder, and `${N}` a shell's variable.
pub fn places<'a>(text: &'a str, name: &str) -> impl Iterator<Item = usize> + 'a {
    let found = Vec::from_iter(text.match_indices(&format!("{{{name}}}")).map(|(at, _)| at));
    found.into_iter().filter(|at| !text[..*at].ends_with('$'))
}

/// In one pass, so that a value which holds braces stays as it is.
fn fill(
    text: &str,
    treatment: &Treatment,
    mut spell: impl FnMut(usize, &str) -> Result<Option<String>>,
) -> Result<String> {
    let mut all = Vec::new();
    for (name, value) in treatment.parameters() {
        all.extend(places(text, name).map(|at| (at, name.len() + 2, value)));
    }
    all.sort_unstable();
    let (mut filled, mut done) = (String::new(), 0);
    for (at, length, value) in all {
        if let Some((before, value)) = text.get(done..at).zip(spell(at, value)?) {
            filled.extend([before, &value]);
            done = at + length;
        }
    }
    Ok(filled + &text[done..])
}

pub fn in_text(text: &str, treatment: &Treatment) -> Result<String> {
    fill(text, treatment, |_, value| Ok(Some(value.to_owned())))
}

/// A value that a shell could take for more than text is kept in a variable.
fn in_line(text: &str, treatment: &Treatment) -> Result<String> {
    let mut variables = Vec::new();
    let filled = fill(text, treatment, |at, value| {
        let variable = format!("spectax_{}", variables.len());
        let reference = line::reference(text, at, &variable, value)?;
        if reference
            .as_deref()
            .is_some_and(|reference| reference != value)
        {
            variables.push(format!("{variable}='{}'; ", value.replace('\'', r"'\''")));
        }
        Ok(reference)
    })?;
    Ok(variables.concat() + &filled)
}

fn in_words(words: &[String], treatment: &Treatment) -> Result<Vec<String>> {
    let script = line::script_among(words);
    let word = |(index, word): (usize, &String)| match script == Some(index) {
        true => in_line(word, treatment),
        false => in_text(word, treatment),
    };
    words.iter().enumerate().map(word).collect()
}

impl Custom {
    pub fn under(&self, treatment: &Treatment) -> Result<Self> {
        let given = match treatment.line().filter(|_| self.command.is_empty()) {
            Some(text) if self.shell => line::shell_words(text),
            Some(text) => line::words(text),
            None => self.command.clone(),
        };
        let hook =
            |text: &Option<String>| text.as_deref().map(|it| in_line(it, treatment)).transpose();
        let server = |server: &OwnServer| {
            Ok(OwnServer {
                start: in_words(&server.start, treatment)?,
                ready: match server.ready_line() {
                    Some(text) => format!("cmd:{}", in_line(text, treatment)?),
                    None => in_text(&server.ready, treatment)?,
                },
                stop: hook(&server.stop)?,
                ..server.clone()
            })
        };
        Ok(Self {
            command: in_words(&given, treatment)?,
            setup: hook(&self.setup)?,
            prepare: hook(&self.prepare)?,
            cleanup: hook(&self.cleanup)?,
            server: self.server.as_ref().map(server).transpose()?,
            ..self.clone()
        })
    }
}

impl Spec {
    /// Each text in which a placeholder may stand.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let own = self.custom.iter().flat_map(|own| {
            let hooks = [&own.setup, &own.prepare, &own.cleanup]
                .into_iter()
                .flatten();
            let server = (own.server.iter()).flat_map(|server| {
                server
                    .start
                    .iter()
                    .chain([&server.ready])
                    .chain(&server.stop)
            });
            own.command.iter().chain(hooks).chain(server)
        });
        self.options.values().chain(own)
    }

    /// One treatment for each form that the workload takes.
    pub fn forms(&self) -> Vec<Treatment> {
        match self.forms.is_empty() {
            true => vec![Treatment::default()],
            false => self.forms.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::agent::process;
    use crate::record::Levels;

    fn with(value: &str) -> Treatment {
        Treatment::of(&Levels::from_iter([("param.v", value), ("param.n", "2")]))
    }

    fn printed(text: &str, value: &str) -> String {
        let filled = in_line(text, &with(value)).unwrap();
        process::run(&mut process::shell(&filled), None).unwrap()
    }

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn a_value_stays_text_however_the_line_quotes_it(value in r#"([ a'"$`\\;*#(){}\n]|\{n\}){0,6}"#) {
            let text = "# it's\nprintf '[%s]' {v} \"a{v}\" 'b{v}' \"$(printf %s. {v})\" $(({n} + 1))";
            let expected = format!("[{value}][a{value}][b{value}][{value}.][3]");
            prop_assert_eq!(printed(text, &value), expected);
        }
    }

    #[test]
    fn other_braces_are_left_alone() {
        let text = "n=5; printf '%s ' ${n} {} {m} {{n}} \\{n}";
        assert_eq!(printed(text, "x"), "5 {} {m} {2} {n} ");
        assert_eq!(printed("cat <<END\n{n}\nEND", "a b"), "2\n");
        assert!(in_line("cat <<END\n{v}\nEND", &with("a b")).is_err());
    }
}
