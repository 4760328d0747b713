//! The commands of the manual print what their pages show.

use std::path::Path;

use crate::world::{RANLAKE, World};

#[test]
fn the_guide_runs() {
    let world = World::new(&[]);
    world.copy(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/guide")), ".");
    follow(include_str!("../../docs/guide.md"), world);
}

#[test]
fn the_binary_walk_through_runs() {
    follow(include_str!("../../docs/walk-through.md"), World::new(&[]));
}

#[test]
fn a_backup_is_made_restored_verified_and_repaired_as_the_manual_says() {
    let page = include_str!("../../docs/operations.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Backups")).unwrap();
    let world = World::pm();
    world.load_xml("a.xml", &[crate::pm::sample("A", "cell", "att=1")]);
    follow(section, world);
}

/// Runs each `sh` block of `page`. The `text` block after it must hold all of its standard output.
/// A `console` block is for the reader alone, such as one that starts a server.
fn follow(page: &str, mut world: World) {
    let binaries = Path::new(RANLAKE).parent().unwrap().display();
    world.env = vec![("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()))];
    let blocks = page.split("```").skip(1).step_by(2);
    let mut blocks = blocks.map(|block| block.split_once('\n').unwrap()).peekable();
    assert!(blocks.peek().is_some(), "the page has no commands");
    while let Some((language, script)) = blocks.next() {
        if language == "console" {
            continue;
        }
        assert_eq!(language, "sh", "this is neither a command nor its output:\n{script}");
        let shown = blocks.next_if(|block| block.0 == "text").map_or("", |block| block.1);
        let output = world.command("bash").args(["-ec", script]).output().unwrap();
        let [printed, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{script}\n{printed}{errors}");
        assert!(
            without_durations(&printed) == without_durations(shown),
            "{script}\nprints:\n{printed}\nbut the page shows:\n{shown}"
        );
    }
}

/// The lines of `text`, with `Read 7.0 KiB in 0.1 s.` cut down to `Read 7.0 KiB`.
fn without_durations(text: &str) -> Vec<&str> {
    text.lines()
        .map(|line| match line.split_once(" in ") {
            Some((size, _)) if line.starts_with("Read ") => size,
            _ => line,
        })
        .collect()
}
