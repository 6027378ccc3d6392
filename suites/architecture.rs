//! The rules of docs/architecture.md that a program can check.

#[path = "architecture/imports.rs"]
mod imports;

use std::path::{Path, PathBuf};

fn sources(room: &str) -> Vec<(PathBuf, String)> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let patterns = [format!("{root}/src/{room}.rs"), format!("{root}/src/{room}/**/*.rs")];
    let paths =
        patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).map(Result::unwrap);
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        (path, code.collect::<Vec<_>>().join("\n"))
    };
    paths.map(read).collect()
}

/// The modules of lib.rs, in order.
fn rooms() -> Vec<&'static str> {
    let declared = |line: &'static str| {
        line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')
    };
    include_str!("../src/lib.rs").lines().filter_map(declared).collect()
}

fn names_room(code: &str, room: &str) -> bool {
    ["::", ";", " as "].iter().any(|next| code.contains(&format!("crate::{room}{next}")))
}

#[test]
fn a_room_imports_only_from_those_above_it() {
    let rooms = rooms();
    assert!(rooms.len() > 10);
    for (at, room) in rooms.iter().enumerate() {
        let sources = sources(room);
        assert!(!sources.is_empty(), "{room}");
        for (path, code) in sources {
            for later in &rooms[at + 1..] {
                assert!(!names_room(&code, later), "{path:?} imports {later}");
            }
        }
    }
}

#[test]
fn no_two_files_import_each_other() {
    let pairs = imports::mutual();
    assert!(pairs.is_empty(), "move what these files share into a third: {pairs:?}");
}

#[test]
fn every_rule_states_its_basis() {
    for (path, code) in ["ops", "policy", "runner"].into_iter().flat_map(sources) {
        let before_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let is_bare = before_tests.contains("Failure::new(") && !path.ends_with("tests.rs");
        assert!(!is_bare, "{path:?}: use `Failure::of(Rule::ieee(name), ..)`, or another basis");
    }
}

#[test]
fn only_devices_are_unsafe() {
    for room in rooms().into_iter().filter(|&room| room != "device") {
        for (path, code) in sources(room) {
            assert!(!code.contains("unsafe_code"), "{path:?}");
        }
    }
}

#[test]
fn devices_know_no_check_and_the_runner_never_prints() {
    for (path, code) in sources("device") {
        assert!(!names_room(&code, "check") && !names_room(&code, "ops"), "{path:?}");
    }
    for (path, code) in sources("runner") {
        assert!(!code.contains("print!") && !code.contains("println!"), "{path:?}");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let pages = glob::glob(&format!("{root}/docs/**/*.md")).unwrap().map(Result::unwrap);
    for page in pages.chain([Path::new(env!("CARGO_MANIFEST_DIR")).join("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://") && !target.contains(' ')) {
            assert!(page.parent().unwrap().join(target).exists(), "{page:?} links to {target}");
        }
    }
}
