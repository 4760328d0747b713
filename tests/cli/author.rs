//! Writing a spec: its mistakes, its spellings, and the tools for its author.

use crate::named::{block, built_in, xml};
use crate::tiny::{Report, report};
use crate::world::{World, assert_has};

#[test]
fn every_mistake_is_reported_at_once_with_its_place_and_a_suggestion() {
    let world = World::tiny();
    world.edit("spec/items.csv", "calls,1,900\npower,2", "calls,1,700\npower,1");
    world.edit("spec/fields.csv", "u8,255", "u8,256");
    world.edit("spec/fields.csv", "watts,u16", "watts,uint16");
    world.edit("spec/kpis.csv", "calls.load", "calls.laod");
    world.edit("spec/alerts.csv", "calls,", "cals,");
    let places = [
        "items.csv:2",
        "items.csv:3",
        "fields.csv:4",
        "fields.csv:5",
        "kpis.csv:4",
        "did you mean `load`",
        "alerts.csv:2",
        "did you mean `calls`",
    ];
    assert_has(&world.exits(78, "spec check spec").stderr, &places);
    world.exits(78, "run");
    assert!(!world.path("lake").exists());
}

#[test]
fn rule_tables_read_the_same_however_a_spreadsheet_saves_them() {
    let savings: [fn(&str) -> String; 5] = [
        |text| text.replace(',', ";").replace("0.1", "0,1"),
        |text| format!("\u{feff}{}", text.replace(',', "\t").replace('\n', "\r\n")),
        |text| format!("Counters of release 7,,\n\n{}", text.replace('\n', "\n,,\n")),
        |text| text.to_uppercase().replace(',', " , "),
        |text| text.lines().map(|line| format!("\"{}\",,\n", line.replace(',', "\",\""))).collect(),
    ];
    for save in savings {
        let world = World::tiny();
        for table in
            ["items", "fields", "checks", "kpis", "alerts"].map(|table| format!("spec/{table}.csv"))
        {
            world.write(&table, save(&world.read(&table)));
        }
        world.deliver("a", &[Report { drops: [10, 20, 101, 0], ..report(1, 0) }]);
        world.exits(65, "run");
        assert_eq!(world.sql("select watts, (select sum(drops) from calls_hour), (select count(*) from alerts) from power"), ["12.3,30.0,1"]);
    }
}

#[test]
fn another_character_set_must_be_named() {
    let world = World::tiny();
    world.write(
        "spec/items.csv",
        encoding_rs::SHIFT_JIS
            .encode("item,id,interval,description\ncalls,1,900,呼の表\npower,2,,")
            .0,
    );
    assert_has(&world.exits(78, "spec check spec").stderr, &["items.csv", "encoding"]);
    world.edit("spec/spec.toml", "[source]", "encoding = \"shift_jis\"\n[source]");
    world.ok("run");
    assert_has(&world.read("lake/items/calls/_delta_log/00000000000000000000.json"), &["呼の表"]);
}

#[test]
fn check_tries_samples_and_a_lake() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    assert_has(
        &world.ok("spec check spec --sample inbox/a.tar.gz --lake lake").stdout,
        &["It fits the lake", "2 sound records and 5 rows"],
    );
    world.edit("spec/fields.csv", "drops,u16", "drops,f32");
    assert_has(
        &world.exits(65, "spec check spec --sample inbox/a.tar.gz").stdout,
        &["bad_length: 1 record of calls; 1-0.bin at offset 8"],
    );
    assert_has(
        &world.exits(78, "spec check spec --lake lake").stderr,
        &["calls.drops", "reprocess --retype"],
    );
}

#[test]
fn inspect_shows_where_framing_first_goes_wrong() {
    let (world, mut bytes) = (World::tiny(), report(7, 0).bytes());
    bytes[35] = 9;
    world.write("7.bin", crate::tiny::sealed(bytes));
    let lines = [
        "       0  00 07",
        "station = 7",
        "      12  00 64",
        "attempts = 100",
        "      32  02 00 00 09 00 7b",
        "framing goes wrong here",
        "bad_framing",
    ];
    assert_has(&world.ok("inspect 7.bin").stdout, &lines);
    assert_has(&world.exits(2, "inspect 7.bin --item call").stderr, &["did you mean `calls`"]);
}

#[test]
fn an_inferred_spec_loads_the_same_tables() {
    let world = built_in();
    let content = "<measTypes>pmA =pmB pmC</measTypes><measValue><measResults>1 2,3 on</measResults></measValue>";
    world.write("inbox/a.xml", xml("s", &block("@Cell", content)));
    world.ok("run");
    let before = world.sql("select * except (file_id) from cell");
    world.ok("spec infer inbox/a.xml --out inferred");
    assert_has(&world.read("inferred/fields.csv"), &["'=pmB"]);
    world.ok("reprocess --spec inferred --from 2026-03-02 --to 2026-03-02");
    assert_eq!(world.sql("select * except (file_id) from cell"), before);
    assert_eq!(world.sql("select count(*) from quarantine"), ["0"]);
    assert_has(&world.ok("inspect inbox/a.xml --item cell").stdout, &["[2.0, 3.0]"]);
}

#[test]
fn diff_says_what_a_change_means() {
    let world = World::tiny();
    world.copy(&world.path("spec"), "new");
    world.append("new/items.csv", "extra,3,\n");
    world.append("new/fields.csv", "extra,a,u8,,,,,\n");
    world.edit("new/fields.csv", "0.1", "0.2");
    world.edit("new/fields.csv", "drops,u16,,", "drops,u16,,0.5");
    world.append("new/kpis.csv", "lost,calls.drops,,,,\n");
    let said = world.ok("spec diff spec new").stdout;
    for (effect, subject) in [
        ("widens", "kpis.csv"),
        ("needs reprocess", "extra"),
        ("needs reprocess", "power"),
        ("refused", "drops"),
    ] {
        assert!(
            said.lines().any(|line| line.starts_with(effect) && line.contains(subject)),
            "{said}"
        );
    }
}

#[test]
fn the_published_json_schema_is_current() {
    assert_eq!(
        World::new(&[]).ok("spec schema").stdout,
        include_str!("../../docs/spec.schema.json"),
        "write it anew with `ranlake spec schema`"
    );
}
