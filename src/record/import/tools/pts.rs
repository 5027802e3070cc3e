//! The Phoronix Test Suite's `composite.xml`.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use roxmltree::{Document, Node};

use crate::error::Result;
use crate::host::{HostState, Vulnerability};
use crate::record::import::runs::Runs;
use crate::record::import::text::{Places, TextLine};
use crate::record::import::unit;
use crate::record::{Better, Code, Row};

const OPEN: &str = "<PhoronixTestSuite>";
const CLOSE: &str = "</PhoronixTestSuite>";

/// The XML parser recurses, and a real file is five elements deep.
const DEEPEST: usize = 64;

pub fn read(text: &str, runs: &mut Runs) -> Result<()> {
    let mut places = Places::new(text);
    for (offset, _) in text.match_indices(OPEN) {
        let start = places.line(offset);
        let length = text[offset..]
            .find(CLOSE)
            .ok_or_else(|| start.cut_off("Phoronix Test Suite", "closing tag"))?;
        let xml = &text[offset..offset + length + CLOSE.len()];
        if xml[1..].contains(OPEN) || depth(xml) > DEEPEST {
            return Err(start.damaged("the XML is nested too deeply"));
        }
        let document = Document::parse(xml).map_err(|cause| {
            let line = start.below(cause.pos().row as usize);
            line.damaged(format_args!("cannot read the XML: {cause}"))
        })?;
        add(
            document.root_element(),
            |node| places.line(offset + node.range().start),
            runs,
        )?;
    }
    Ok(())
}

/// At least as deep as the elements go.
fn depth(mut xml: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    while let Some((_, tag)) = xml.split_once('<') {
        let ends = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
        let aside = ends
            .into_iter()
            .find_map(|(start, end)| Some((tag.strip_prefix(start)?, end)));
        let (text, end) = aside.unwrap_or((tag, ">"));
        let (inside, rest) = text.split_once(end).unwrap_or_default();
        let is_empty = inside.ends_with('/') && !inside.contains('=');
        if aside.is_none() && !is_empty {
            depth = if inside.starts_with('/') {
                depth.saturating_sub(1)
            } else {
                depth + 1
            };
        }
        (deepest, xml) = (deepest.max(depth), rest);
    }
    deepest
}

fn children<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children()
        .filter(move |child| child.has_tag_name(name))
}

fn field<'a>(node: Node<'a, '_>, name: &'static str) -> &'a str {
    children(node, name)
        .next()
        .and_then(|child| child.text())
        .unwrap_or_default()
        .trim()
}

fn entries<'a, 'x>(result: Node<'a, 'x>) -> impl Iterator<Item = Node<'a, 'x>> {
    children(result, "Data").flat_map(|data| children(data, "Entry"))
}

/// The test with its version, since two versions do different work, and its options in words.
fn names<'a>(result: Node<'a, '_>) -> (&'a str, &'a str) {
    let first = |names: [&'static str; 2]| {
        names
            .map(|name| field(result, name))
            .into_iter()
            .find(|text| !text.is_empty())
    };
    let test = first(["Identifier", "Title"]).unwrap_or("pts");
    (
        test.trim_start_matches("pts/"),
        first(["Description", "Arguments"]).unwrap_or("result"),
    )
}

fn add<'t>(
    root: Node,
    mut line_of: impl FnMut(Node) -> TextLine<'t>,
    runs: &mut Runs,
) -> Result<()> {
    let results = || children(root, "Result");
    let hosts: HashMap<&str, HostState> = children(root, "System")
        .map(|system| (field(system, "Identifier"), host(system)))
        .collect();
    let systems: IndexSet<&str> = results()
        .flat_map(entries)
        .map(|entry| field(entry, "Identifier"))
        .collect();
    let mut kinds: IndexMap<_, [IndexSet<&str>; 2]> = IndexMap::new();
    for result in results() {
        let [arguments, scales] = kinds.entry(names(result)).or_default();
        arguments.insert(field(result, "Arguments"));
        scales.insert(field(result, "Scale"));
    }
    for result in results() {
        let (workload, description) = names(result);
        let mut metric = description.to_owned();
        for (values, name) in kinds[&(workload, description)]
            .iter()
            .zip(["Arguments", "Scale"])
        {
            if values.len() > 1 {
                metric = format!("{metric} ({})", field(result, name));
            }
        }
        let unit = unit::base(field(result, "Scale"));
        let better = match field(result, "Proportion") {
            "HIB" => Some(Better::Higher),
            "LIB" => Some(Better::Lower),
            _ => None,
        };
        let is_series = !["", "BAR_GRAPH"].contains(&field(result, "DisplayFormat"));
        for entry in entries(result) {
            let (line, system) = (line_of(entry), field(entry, "Identifier"));
            runs.start(workload, line);
            let Some(better) = better.filter(|_| !is_series) else {
                runs.gap(
                    Code::Note,
                    "a result is a series or has no better direction",
                    &metric,
                );
                continue;
            };
            let values = [field(entry, "RawString"), field(entry, "Value")];
            let Some(values) = values.into_iter().find(|values| !values.is_empty()) else {
                runs.gap(Code::Errors, "a test failed and left no value", &metric);
                continue;
            };
            // One system's identifier is only the name of that run.
            if systems.len() > 1 {
                runs.level("system", system);
            }
            if let Some(host) = hosts.get(system) {
                runs.host(host.clone());
            }
            runs.setting(
                &format!("command line for {metric}"),
                Some(line.part(field(result, "Arguments"))),
            );
            let row = Row {
                better,
                // Results without a test, such as the time to install one, are by-products.
                primary: !field(result, "Identifier").is_empty(),
                ..runs.row(&metric, &unit.name)
            };
            for value in values.split(':').filter(|value| !value.is_empty()) {
                match line.part(value).scaled(unit.scale)? {
                    Some(value) => runs.add(row.clone(), value),
                    None => runs.gap(Code::Errors, "a test failed and left no value", &metric),
                }
            }
        }
    }
    Ok(())
}

fn host(system: Node) -> HostState {
    let component = |list, name: &str| {
        field(system, list)
            .split(", ")
            .find_map(|item| item.strip_prefix(name))
    };
    let before = |text: &str, end| text.split(end).next().map(str::to_owned);
    let json: serde_json::Value = serde_json::from_str(field(system, "JSON")).unwrap_or_default();
    let detail = |key: &str| json[key].as_str();

    let mut host = HostState::default();
    // The clock rate after the model is as sampled, and varies between runs.
    host.cpu.model =
        component("Hardware", "Processor: ").and_then(|cpu| before(&before(cpu, " @ ")?, " ("));
    host.cpu.microcode = detail("cpu-microcode").map(str::to_owned);
    host.kernel.release = component("Software", "Kernel: ").and_then(|kernel| before(kernel, " ("));
    host.distribution = component("Software", "OS: ").map(str::to_owned);
    host.hypervisor = component("Software", "System Layer: ").map(|_| true);
    host.governor =
        detail("cpu-scaling-governor").and_then(|words| Some(words.split(' ').nth(1)?.to_owned()));
    let thp = detail("kernel-extra-details")
        .and_then(|details| details.split_once("Transparent Huge Pages: "));
    host.thp = thp.and_then(|(_, setting)| before(setting, " "));
    for entry in detail("security").unwrap_or_default().split(" + ") {
        if let Some((name, text)) = entry.split_once(": ") {
            let text = text.replace("Mitigation of ", "Mitigation: ");
            host.vulnerabilities
                .insert(name.to_owned(), Vulnerability::parse(&text));
        }
    }
    host.pti_active = host
        .vulnerabilities
        .get("meltdown")
        .map(|meltdown| meltdown.text.contains("PTI"));
    host
}
