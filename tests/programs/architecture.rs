//! `docs/architecture.md` against the tree that it describes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../../docs/architecture.md");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The page's first table has a row for each crate, which ends with those that it imports.
fn arrows() -> BTreeSet<String> {
    let lines = PAGE.lines().skip_while(|line| !line.starts_with('|'));
    let (mut arrows, mut above) = (BTreeSet::new(), Vec::new());
    for row in lines.take_while(|line| line.starts_with('|')).skip(2) {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`'])));
        let ["", from, _, imports, ""] = cells[..] else { panic!("not three cells: {row}") };
        above.push(from);
        for to in imports.split(", ").filter(|to| !to.is_empty()) {
            assert!(!above.contains(&to), "{from} imports {to}, which is not below it");
            arrows.insert(format!("{from} --> {to}"));
        }
    }
    arrows
}

/// Those of our crates that a manifest depends on, for any target and feature, but not for tests.
fn imports(manifest: &str) -> Vec<&str> {
    let (mut imports, mut section) = (Vec::new(), "");
    for line in manifest.lines().map(str::trim) {
        let key = if let Some(header) = line.strip_prefix('[') {
            section = header.trim_end_matches(']');
            section.split_once("dependencies.").map_or("", |(_, key)| key)
        } else {
            line
        };
        let is_normal = section.split('.').any(|part| part == "dependencies")
            && !section.starts_with("workspace");
        let ours = key.strip_prefix("imbrex-").filter(|_| is_normal);
        imports.extend(ours.and_then(|rest| rest.split([' ', '.', '=']).next()));
    }
    imports
}

#[test]
fn the_arrows_are_the_dependencies() {
    let crates = Path::new(ROOT).join("crates").read_dir().unwrap().map(Result::unwrap);
    let crates = crates.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    let mut real = BTreeSet::new();
    for (name, folder) in crates.chain([("imbrex".into(), ROOT.into())]) {
        if folder.is_dir() {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
            real.extend(imports(&manifest).iter().map(|to| format!("{name} --> {to}")));
        }
    }
    let drawn = arrows();
    let (missing, unreal) = (&real - &drawn, &drawn - &real);
    assert!(missing.is_empty(), "docs/architecture.md does not allow {missing:?}");
    assert!(unreal.is_empty(), "no manifest has {unreal:?}; correct docs/architecture.md");
}

#[test]
fn every_form_of_a_normal_dependency_counts_and_no_other() {
    let manifest = "[dependencies]\nimbrex-a.workspace = true\nserde = '1'\n\
                    [target.'cfg(unix)'.dependencies]\nimbrex-b = { optional = true }\n\
                    [dependencies.imbrex-c]\npath = '../c'\n\
                    [dev-dependencies]\nimbrex-d = '1'\n\
                    [workspace.dependencies]\nimbrex-e = '1'\n";
    assert_eq!(imports(manifest), ["a", "b", "c"]);
}

#[test]
fn the_source_files_that_it_names_exist() {
    let named = Vec::from_iter(PAGE.split('`').filter(|word| word.contains("/src/")));
    assert!(!named.is_empty());
    for name in named {
        let path = Path::new(ROOT).join("crates").join(name.trim_start_matches("crates/"));
        assert!(path.exists(), "docs/architecture.md names {name}, which does not exist");
    }
}
