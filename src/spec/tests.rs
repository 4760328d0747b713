//! Small spec folders, read through [`Spec::check`].

use super::*;

const SETTINGS: &str = r#"
format_version = 1
name = "small"
timezone = "Europe/Berlin"

[source]
format = "binary"
period = 3600

[binary]
header = [{ name = "station", type = "u8" }, { name = "time", type = "u32", time = "unix_seconds" }]
record = [
  { name = "item", type = "u8" },
  { name = "version", type = "u8" },
  { name = "length", type = "u8" },
]
"#;
const FIELDS: &str = "item,field,type\ncalls,attempts,u16";

/// A spec with the one item `calls`, or else the text of its mistakes.
fn check(settings: &str, fields: &str) -> Result<Spec, String> {
    let files =
        [("spec.toml", settings), ("items.csv", "item,id\ncalls,1"), ("fields.csv", fields)];
    let files = files.map(|(name, text)| (name.into(), text.into())).into();
    Spec::check(&SpecFolder { name: "small".into(), files }).map_err(|error| error.to_string())
}

#[test]
fn an_item_has_a_layout_for_each_range_of_versions() {
    let fields = "item,field,type,versions\ncalls,attempts,u16,1-\ncalls,drops,u8,3-";
    let spec = check(SETTINGS, fields).unwrap();
    let layouts = spec.items[0].layouts.iter();
    let layouts: Vec<_> = layouts.map(|layout| (layout.versions.clone(), layout.width)).collect();
    assert_eq!(layouts, [(1..=2, 2), (3..=u64::MAX, 3)]);
}

#[test]
fn a_table_is_read_as_a_spreadsheet_saved_it() {
    let fields = "Our counters\r\n\r\nItem;Field;Type;Scale\r\nCalls;Load;U8;0,5\r\n;;;\r\n";
    let spec = check(SETTINGS, fields).unwrap();
    assert_eq!(spec.items[0].columns(), [Column::new("load", Kind::Double)]);
    assert_eq!(spec.items[0].fields[0].scale, Scale { times: 1, plus: 0, over: 2 });
}

#[test]
fn every_mistake_in_a_table_is_shown_with_its_place() {
    let fields = "item,field,type\ncalls,attempts,u99\ncals,drops,u8";
    let mistakes = check(SETTINGS, fields).err().unwrap();
    for part in ["2 mistakes", "small/fields.csv:2:16", "unknown type", "did you mean `calls`?"] {
        assert!(mistakes.contains(part), "{mistakes}");
    }
}

#[test]
fn every_wrong_key_of_the_settings_is_shown() {
    let settings = SETTINGS.replace("Berlin", "Berln").replace("period =", "periode =");
    let mistakes = check(&settings, FIELDS).err().unwrap();
    for part in ["did you mean `Europe/Berlin`?", "did you mean `period`?"] {
        assert!(mistakes.contains(part), "{mistakes}");
    }
}

#[test]
fn the_framing_hash_ignores_comments_and_fields() {
    let spec = check(SETTINGS, FIELDS).unwrap();
    let edited = check(&format!("{SETTINGS}# A note."), &FIELDS.replace("u16", "u32")).unwrap();
    let reframed = check(&SETTINGS.replace("3600", "900"), FIELDS).unwrap();
    assert_ne!(edited.hash, spec.hash);
    assert_eq!(edited.framing_hash, spec.framing_hash);
    assert_ne!(reframed.framing_hash, spec.framing_hash);
}

#[test]
fn a_file_s_name_says_how_it_is_packaged() {
    let source = Spec::check(&SpecFolder::built_in("3gpp").unwrap()).unwrap().settings.source;
    for (path, packaging) in [
        ("day/09.tar.gz", Some(Packaging::Archive)),
        ("day/09.tar.gz.part", None),
        ("a.XML.gz", Some(Packaging::Loose)),
        ("A20260302.0900+0900-0915+0900_site1", Some(Packaging::Loose)),
        ("A20260302.0900+0900-0915+0900_site1.md5", None),
        ("day/.a.xml", None),
    ] {
        assert_eq!(source.packaging(path), packaging, "{path}");
    }
}
