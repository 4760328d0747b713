//! An inbox in a folder, through [`Inboxes`]. `tests/sources` has the inboxes that need a server.

use std::fs;
use std::path::Path;

use ranlake_base::Error;

use super::*;

/// An inbox called `north`, and what it lists.
fn list(folder: &Path) -> Result<(Inboxes, Vec<Delivery>, PassedOver)> {
    let inboxes = Inboxes::new(Locations::parse(&[format!("north={}", folder.display())], &[])?)?;
    let cursor = &TopicCursor::default();
    let request = ListRequest { lake: None, cursor, most_bytes: 0, most_files: 0, now: 0 };
    let (mut deliveries, mut passed_over) = (Vec::new(), PassedOver::default());
    for inbox in inboxes.iter() {
        let mut visit = |delivery| deliveries.push(delivery);
        inbox.list(&Source::default(), &request, &mut passed_over, &mut visit)?;
    }
    Ok((inboxes, deliveries, passed_over))
}

#[test]
fn only_finished_files_that_the_spec_wants_are_listed() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("day")).unwrap();
    for name in ["day/a.xml", "b.xml.part", "run.log"] {
        fs::write(folder.path().join(name), "one").unwrap();
    }
    let (inboxes, deliveries, passed_over) = list(folder.path()).unwrap();
    let [delivery] = &deliveries[..] else { panic!("{deliveries:?}") };
    assert_eq!((delivery.name.as_str(), delivery.size), ("north/day/a.xml", 3));
    assert_eq!(inboxes.for_delivery(delivery).path_of(delivery), "day/a.xml");
    assert_eq!(passed_over.ignored.count(), 2);
}

#[test]
fn a_file_that_is_rewritten_is_no_longer_the_delivery_that_was_listed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.xml"), "one").unwrap();
    let (inboxes, deliveries, _) = list(folder.path()).unwrap();
    let OpenOutcome::Open(opened) = inboxes.open(&deliveries[0]).unwrap() else {
        panic!("the file did not open")
    };
    assert_eq!((opened.bytes(), opened.is_unchanged().unwrap()), (&b"one"[..], true));

    fs::write(folder.path().join("a.xml"), "longer").unwrap();
    assert!(!opened.is_unchanged().unwrap());
    assert!(matches!(inboxes.open(&deliveries[0]), Ok(OpenOutcome::Changed)));
}

#[test]
fn a_missing_folder_may_come_back() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(list(&folder.path().join("unmounted")), Err(Error::TryAgain(_))));
}
