//! The AIM9 suite. Mailers wrap its long lines, so it is read word by word.

use crate::error::Result;
use crate::record::import::runs::Runs;
use crate::record::import::text::{TextLine, lines};
use crate::record::import::unit::KIB;
use crate::record::{Code, Row};

/// Tests of register arithmetic.
const CONTROLS: [&str; 3] = ["add_", "mul_", "div_"];

/// `12 fork_test 30.01 1451 48.35 4835.05 Task Creations/second`
struct Test<'a> {
    name: TextLine<'a>,
    numbers: Vec<Option<f64>>,
    description: Vec<&'a str>,
}

impl Test<'_> {
    /// The last number, if the others are the time, perhaps two of CPU use, the loops and their rate.
    fn rate(&self) -> Option<f64> {
        let (&[time, loops, loop_rate, rate] | &[time, _, _, loops, loop_rate, rate]) =
            self.numbers.as_slice()
        else {
            return None;
        };
        rate.filter(|_| {
            time.zip(loops)
                .zip(loop_rate)
                .is_some_and(|((t, l), r)| (r * t - l).abs() <= 0.02 * l)
        })
    }
}

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let titled = lines(text)
        .find(|line| line.text.starts_with("AIM Independent") || line.text.contains("(loops/sec)"));
    if titled.is_none() && !text.contains("/second") {
        return Ok(());
    }
    let (mut test, mut numbered, mut found) = (None::<Test>, false, false);
    for word in lines(text).flat_map(TextLine::words) {
        match (&mut test, word.value()) {
            (Some(open), Ok(number)) if open.description.is_empty() => open.numbers.push(number),
            (Some(open), Err(_)) if open.numbers.len() >= 4 && open.description.len() < 8 => {
                open.description.push(word.text);
                if word.text.ends_with("/second") {
                    found |= add(open, found || titled.is_some(), runs);
                    test = None;
                }
            }
            (Some(open), _) if open.rate().is_some() => {
                return Err(open.name.cut_off("AIM9", "unit for this test"));
            }
            _ => {
                let is_name = numbered && word.text.starts_with(|c: char| c.is_ascii_lowercase());
                test = is_name.then(|| Test {
                    name: word,
                    numbers: Vec::new(),
                    description: Vec::new(),
                });
            }
        }
        numbered = word.text.parse::<u8>().is_ok();
    }
    match (test.filter(|_| found), titled) {
        (Some(open), _) if !text.contains("Testing over") => {
            Err(open.name.cut_off("AIM9", "result for this test"))
        }
        (_, Some(title)) if !found => Err(title.cut_off("AIM9", "results")),
        _ => Ok(()),
    }
}

/// Whether it was a result.
fn add(test: &Test, is_aim9: bool, runs: &mut Runs) -> bool {
    let name = match test.name.text {
        "fun_cal0" => "fun_cal".to_owned(),
        name => match name.strip_prefix("sync_disk") {
            Some(kind) => format!("sync_disk_{}", kind.trim_start_matches('_')),
            None => name.to_owned(),
        },
    };
    runs.start(&name, test.name);
    let Some(rate) = test.rate() else {
        if is_aim9 {
            runs.gap(Code::Errors, "AIM9's numbers do not add up", "rate");
        }
        return false;
    };
    let (unit, scale) = match test.description.as_slice() {
        ["Thousand", ..] => ("1/s", 1e3),
        [.., "(K)/second"] => ("B/s", KIB),
        _ => ("1/s", 1.0),
    };
    let control = CONTROLS.iter().any(|prefix| name.starts_with(prefix));
    let row = Row {
        control,
        primary: !control,
        ..runs.row("rate", unit)
    };
    runs.add(row, rate * scale);
    true
}
