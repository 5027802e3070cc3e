//! Imports point one way: between folders in the order of the architecture page's table, and
//! between files never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

type Module = Vec<String>;

/// What one file names and what it passes on, tests aside.
#[derive(Default)]
struct Source {
    paths: Vec<Vec<String>>,
    /// The names that `use` brings in, each with its path. A glob has the name `*`.
    names: Vec<(String, Vec<String>)>,
    children: Vec<String>,
}

impl Source {
    fn add(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        let (name, last) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                return (group.items.iter()).for_each(|tree| self.add(path.clone(), tree));
            }
            syn::UseTree::Name(used) => (used.ident.to_string(), used.ident.to_string()),
            syn::UseTree::Rename(used) => (used.rename.to_string(), used.ident.to_string()),
            syn::UseTree::Glob(_) => ("*".to_owned(), "self".to_owned()),
        };
        path.extend((last != "self").then_some(last));
        self.names.push((name, path.clone()));
        self.paths.push(path);
    }
}

fn only_for_tests(attributes: &[syn::Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|a| a.meta.require_list().ok());
    { lists }.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Visit<'_> for Source {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.content.is_none() && !only_for_tests(&module.attrs) {
            self.children.push(module.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !only_for_tests(&item.attrs) {
            self.add(Vec::new(), &item.tree);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let steps = path.segments.iter().map(|step| step.ident.to_string());
        self.paths.push(steps.collect());
        visit::visit_path(self, path);
    }
}

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn read(module: Module, file: &Path, sources: &mut BTreeMap<Module, Source>) {
    let mut source = Source::default();
    source.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
    for child in &source.children {
        let module = [module.clone(), vec![child.clone()]].concat();
        let path = root().join("src").join(module.join("/"));
        let files = [path.with_extension("rs"), path.join("mod.rs")];
        read(module, files.iter().find(|f| f.exists()).unwrap(), sources);
    }
    sources.insert(module, source);
}

/// The file that defines what `path` names in `from`, following `pub use`.
fn home(sources: &BTreeMap<Module, Source>, from: &Module, path: &[String]) -> Module {
    let mut at = from.clone();
    for (index, step) in path.iter().enumerate() {
        let source = &sources[&at];
        match step.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if source.children.contains(step) => at.push(step.clone()),
            _ => {
                let passed_on = (source.names.iter())
                    .find(|(name, to)| name == step && to.first() != Some(step));
                return match passed_on {
                    Some((_, to)) => home(sources, &at, &[to, &path[index + 1..]].concat()),
                    None => at,
                };
            }
        }
    }
    at
}

/// For each file, the other files that it uses.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut sources = BTreeMap::new();
    read(Vec::new(), &root().join("src/lib.rs"), &mut sources);
    let used = |module: &Module| {
        let homes = (sources[module].paths.iter()).map(|path| home(&sources, module, path));
        homes.filter(|home| home != module).collect()
    };
    sources.keys().map(|m| (m.clone(), used(m))).collect()
}

#[test]
fn each_folder_imports_only_from_those_above_it() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let layers: Vec<&str> = page
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').nth(1).unwrap())
        .collect();
    let layer = |module: &Module| {
        let name = format!("`{}`", module[0]);
        let found = layers.iter().position(|layer| layer.contains(&name));
        found.unwrap_or_else(|| panic!("the architecture page does not list {name}"))
    };
    let mut wrong = Vec::new();
    for (file, used) in imports().iter().filter(|(file, _)| !file.is_empty()) {
        for other in used.iter().filter(|other| !other.is_empty()) {
            if other[0] != file[0] && layer(other) >= layer(file) {
                wrong.push(format!("{} uses {}", file.join("/"), other.join("/")));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let reach = |from: &Module| {
        let mut found = BTreeSet::new();
        let mut next: Vec<&Module> = imports[from].iter().collect();
        while let Some(file) = next.pop() {
            if found.insert(file) {
                next.extend(&imports[file]);
            }
        }
        found
    };
    let mut wrong = Vec::new();
    for (file, used) in &imports {
        for other in used.iter().filter(|other| reach(other).contains(file)) {
            wrong.push(format!("{} uses {}", file.join("/"), other.join("/")));
        }
    }
    assert!(wrong.is_empty(), "in a circle: {wrong:#?}");
}
