use insta::assert_snapshot;
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::answer::explain::fixture::{App, explained};
use crate::host::config;
use crate::host::made_up::{skylake, with};

fn raw(format: Format, data: &Dataset) -> String {
    render(format, &explained(data), data, 0).unwrap()
}

#[track_caller]
fn table(data: &Dataset) -> String {
    let text = anstream::adapter::strip_str(&raw(Format::Table, data)).to_string();
    let is_narrow = |line: &str| line.width() <= 80 || line.starts_with("  spectax ");
    assert!(text.lines().all(is_narrow), "{text}");
    text
}

fn update() -> Dataset {
    let app = App::new(&["kernel=6.1", "kernel=6.12"])
        .spends("main;parse", &[150.0, 150.0])
        .spends("main;newfstatat();k:vfs_statx", &[49.0, 61.0])
        .spends("main;newfstatat();k:clear_bhb_loop", &[0.0, 17.0])
        .spends("main;read();k:vfs_read", &[20.0, 40.0])
        .calls("newfstatat", &[12e4, 12e4])
        .calls("read", &[1e4, 2e4])
        .calls("rseq", &[0.0, 1.0]);
    let mut data = app.data(1);
    let sides = [
        ("Mitigation: IBRS", "CONFIG_HZ=250"),
        ("Mitigation: IBRS; BHI: SW loop", "CONFIG_HZ=1000"),
    ];
    for (variant, (text, options)) in data.variants.iter_mut().zip(sides) {
        let mut host = with(skylake(), &[("spectre_v2", text)]);
        host.settings.config = config::parse(options);
        variant.host = Some(host);
    }
    data
}

#[test]
fn a_kernel_update() {
    assert_snapshot!(table(&update()));
}

#[test]
fn a_kernel_update_as_markdown() {
    assert_snapshot!(raw(Format::Markdown, &update()));
}

#[test]
fn a_placebo_has_no_table_of_causes() {
    let app = App::new(&["placebo=a", "placebo=b"]).spends("main;work", &[50.0, 50.0]);
    let text = table(&app.data(2)).replace('\n', " ");
    assert!(text.contains("No cause holds up.") && !text.contains("not attributed"));
}

#[test]
fn crossed_kernels_get_one_sentence() {
    let app = App::crossed_kernels();
    assert_snapshot!(table(&app.data(3)));
}

#[test]
fn names_stay_text() {
    let name = "<script>\"a\" & `b`|\u{1b}[2J</script>";
    let app = App::new(&["env.A=../1", "env.A=2"]).spends(&format!("main;{name}"), &[9.0, 20.0]);
    let data = app.data(4);
    let page = raw(Format::Html, &data);
    assert!(page.contains("class=\"flame\"") && !page.contains("<script"));
    assert!(
        page.contains("title=\"&#60;script&#62;&#34;a&#34;"),
        "{page}"
    );
    assert!(!raw(Format::Markdown, &data).contains("<script"));
    assert!(!raw(Format::Table, &data).contains("\u{1b}[2J"));
    for (file, text) in folded(&explained(&data), &data) {
        assert!(!file.contains('/') && !text.contains('\u{1b}'), "{file}");
    }
}

#[test]
fn folded_stacks_compare_between_files() {
    let data = update();
    let files = folded(&explained(&data), &data);
    let weight = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap();
    let [old, new] = [0, 1].map(|side| files[side].1.lines().map(weight).sum::<f64>());
    assert_eq!(files[1].0, "app-real-2-kernel=6.12.folded");
    assert!(files[1].1.contains("main;newfstatat();clear_bhb_loop_[k] "));
    assert!((new / old - 268.0 / 219.0).abs() < 0.03, "{old} {new}");
}

#[test]
fn a_flame_graphs_boxes_stand_on_their_callers() {
    let found = explained(&update());
    let graph = FlameGraph::new(String::new(), &found.explanations[0].stacks, times::time).unwrap();
    for own in graph.boxes.iter().filter(|own| own.row > 0) {
        let mut below = graph.boxes.iter().filter(|it| it.row + 1 == own.row);
        let end = own.left + own.width - 1e-9;
        assert!(below.any(|it| it.left <= own.left && it.left + it.width >= end));
    }
    let find = |name: &str| graph.boxes.iter().find(|own| own.name == name).unwrap();
    assert_eq!(find("clear_bhb_loop").class, "more kernel");
    assert!(find("clear_bhb_loop").depth > 3.0 * find("parse").depth);
}
