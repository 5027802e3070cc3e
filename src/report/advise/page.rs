//! What advice says, before any format lays it out. Its text is raw: each format escapes it.

use super::answer::answer;
use crate::answer::advise::{Advice, Advisory, Change, Kind, Measured, Saving, Setting, Step};
use crate::host::HostState;
use crate::prose::{distinct, join};
use crate::report::figures::{cell, change, interval};
use crate::report::view::{coded, grouped};
use crate::report::{name, words};

const HEADINGS: [(Kind, &str); 5] = [
    (Kind::Exposed, "Exposed"),
    (Kind::Lint, "Faulty boot words"),
    (Kind::Free, "Free: faster, with nothing given up"),
    (Kind::Unneeded, "Unneeded, given what you trust"),
    (Kind::Trade, "Trades: cheaper and weaker, for you to decide"),
];

pub struct Page {
    pub host: String,
    pub answer: String,
    /// Ranked. Empty unless they were measured.
    pub settings: Vec<Ranked>,
    pub sections: Vec<Section>,
    pub warnings: Vec<(&'static str, String)>,
}

pub struct Ranked {
    pub name: String,
    pub gives_up: String,
    pub rows: Vec<Figures>,
}

/// What one setting saves one workload.
#[derive(Default)]
pub struct Figures {
    pub workload: String,
    pub saving: String,
    pub interval: String,
    pub verdict: &'static str,
    /// What follows the verdict.
    pub aside: String,
    pub point: Option<f64>,
    pub ends: Option<[f64; 2]>,
}

pub struct Section {
    pub heading: String,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Entry {
    pub title: String,
    pub text: String,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub label: &'static str,
    pub value: String,
    /// It is there to be copied, so no format may break or alter it.
    pub is_code: bool,
}

impl Page {
    pub fn new(found: &Measured, host: &HostState) -> Self {
        let (advisory, settings) = (&found.advisory, found.settings.as_deref());
        let of_kind = |(kind, heading): (Kind, &str)| {
            let own = advisory.advice.iter().filter(|advice| advice.kind == kind);
            // One cause, and so one remedy, often lies behind several files.
            let alike = grouped(own.map(|it| ((&it.text, it.change.to_string()), it)));
            let entries = alike.values().map(|alike| entry(alike, settings.is_none()));
            section(heading, entries.collect())
        };
        let ruled_out = advisory.ruled_out.iter().map(|ruled| Entry {
            title: ruled.word.to_owned(),
            text: format!("Not here: {}.", ruled.why),
            fields: Vec::new(),
        });
        let mut sections = Vec::from(HEADINGS.map(of_kind));
        sections.push(section("Settings that would not help", ruled_out.collect()));
        sections.extend(steps(advisory));
        sections.retain(|section| !section.entries.is_empty());
        Self {
            host: host.headline(),
            answer: answer(found, host),
            settings: settings.into_iter().flatten().map(ranked).collect(),
            sections,
            warnings: advisory.warnings.iter().map(coded).collect(),
        }
    }
}

fn section(heading: &str, entries: Vec<Entry>) -> Section {
    let heading = heading.to_owned();
    Section { heading, entries }
}

fn field(label: &'static str, value: String, is_code: bool) -> Option<Field> {
    (!value.is_empty()).then_some(Field {
        label,
        value,
        is_code,
    })
}

fn words_of(change: &Change) -> [Option<Field>; 2] {
    [("remove", &change.remove), ("add", &change.add)]
        .map(|(label, words)| field(label, words.join(" "), true))
}

fn entry(alike: &[&Advice], unmeasured: bool) -> Entry {
    let advice = alike[0];
    let is_optional = !advice.is_in_line();
    let is_lint = advice.kind == Kind::Lint && advice.change.add.is_empty();
    let promises = distinct(alike.iter().flat_map(|it| &it.expect));
    let promises = promises.iter().filter(|_| advice.kind != Kind::Exposed);
    // Whoever weighs a change wants its price, and not that of a gap that has to close anyway.
    let worth_measuring = unmeasured && (is_optional || advice.kind > Kind::Lint);
    let measure = advice.measure.clone().filter(|_| worth_measuring);
    let mut open_to = distinct(alike.iter().flat_map(|it| &it.open_to));
    open_to.sort_by_key(|who| **who == "guests");
    let open_to = field("open to", join(open_to, " and "), false);
    let more = [
        field(
            "gives up",
            advice.gives_up.clone().unwrap_or_default(),
            false,
        ),
        field("after it", join(promises, "; "), false),
        field("measure", measure.unwrap_or_default(), true),
    ];
    let words = words_of(&advice.change).into_iter().filter(|_| !is_lint);
    Entry {
        title: join(distinct(alike.iter().map(|it| &it.about)), ", "),
        text: advice.text.clone(),
        fields: [open_to]
            .into_iter()
            .chain(words)
            .chain(more)
            .flatten()
            .collect(),
    }
}

fn steps(advisory: &Advisory) -> Option<Section> {
    let steps = advisory.steps.as_ref()?;
    let step = |step: &Step| match step {
        Step::Edit(text) => field("edit", text.clone(), false),
        Step::Run(command) => field("run", command.clone(), true),
    };
    let titled = |title: &str, fields| Entry {
        title: title.to_owned(),
        fields,
        ..Entry::default()
    };
    let (heading, title) = match advisory.cmdline.is_empty() {
        true => ("If you decide on a change", "Such as"),
        false => ("The advised line", "Its words"),
    };
    let words = words_of(&steps.change).into_iter().flatten().collect();
    let entries = vec![
        titled(title, words),
        titled(
            "To make it last, as root",
            steps.apply.iter().filter_map(step).collect(),
        ),
        titled("To undo it", steps.undo.iter().filter_map(step).collect()),
    ];
    Some(section(heading, entries))
}

fn ranked(setting: &Setting) -> Ranked {
    let unproven = Figures {
        verdict: "unclear",
        aside: " (not as promised)".to_owned(),
        ..Figures::default()
    };
    let rows = setting.savings.iter().map(figures);
    Ranked {
        name: setting.name.clone(),
        gives_up: setting.gives_up.as_deref().unwrap_or("nothing").to_owned(),
        rows: rows.chain((!setting.proven).then_some(unproven)).collect(),
    }
}

fn figures(saving: &Saving) -> Figures {
    Figures {
        workload: name(&saving.row),
        saving: cell(saving.saving, change),
        interval: cell(saving.interval, interval),
        verdict: saving.verdict.into(),
        aside: cell(words::reason(&saving.outcome), |(brief, _)| {
            format!(" ({brief})")
        }),
        point: saving.saving,
        ends: saving.interval,
    }
}
