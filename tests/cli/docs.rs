//! The walk-through does what it says.

use std::path::Path;

use crate::world::{RANLAKE, World, assert_has};

/// Runs each `sh` block. A `text` block holds lines that the block before it prints.
#[test]
fn the_walk_through_runs() {
    let mut world = World::new(&[]);
    world.env = vec![(
        "PATH",
        format!(
            "{}:{}",
            Path::new(RANLAKE).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        ),
    )];
    let (mut printed, mut checked) = (String::new(), 0);
    for block in include_str!("../../docs/walk-through.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let output = world.command("bash").args(["-ec", script]).output().unwrap();
                assert!(
                    output.status.success(),
                    "{script}\n{}",
                    String::from_utf8_lossy(&output.stderr)
                );
                printed = String::from_utf8(output.stdout).unwrap();
            }
            (_, lines) => {
                assert_has(&printed, &lines.lines().collect::<Vec<_>>());
                checked += 1;
            }
        }
    }
    assert!(checked >= 4);
}
