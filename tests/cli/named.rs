//! XML files, which name their own counters.

use crate::tiny::{Report, report};
use crate::world::{World, assert_has};

/// A TS 32.435 file of one station, with these blocks.
pub fn xml(station: &str, blocks: &str) -> String {
    format!(
        r#"<measCollecFile><fileHeader/><measData><managedElement localDn="{station}"/>{blocks}</measData></measCollecFile>"#
    )
}

/// A quarter of an hour that ends at 09:15 UTC.
pub fn block(group: &str, content: &str) -> String {
    format!(
        r#"<measInfo measInfoId="{group}"><granPeriod duration="PT900S" endTime="2026-03-02T10:15:00+01:00"/>{content}</measInfo>"#
    )
}

pub fn built_in() -> World {
    let world = World::new(&[]);
    world.ok("spec export 3gpp spec");
    world
}

#[test]
fn every_dialect_gives_the_same_row() {
    let positions = r#"<measType p="7">b</measType><measType p="3">a</measType><measValue measObjLdn="C"><r p="3">1</r><r p="7">2.5</r></measValue>"#;
    let lists = r#"<measTypes>a b</measTypes><measValue measObjLdn="C"><measResults>1
        2.5</measResults></measValue>"#;
    let files = [
        xml("s0", &block("Cell", positions)),
        xml("s1", &block("Cell", lists)).replace('<', "<pm:").replace("<pm:/", "</pm:"),
        format!(r#"<measDataFile><fileHeader/><measData><measEntity localDn="s2"/>{}</measData></measDataFile>"#, block("Cell", lists)),
        r#"<!DOCTYPE mdc SYSTEM "MeasDataCollection.dtd"><mdc><md><neid><nedn>s3</nedn></neid><mi><mts>20260302091500Z</mts><gp>900</gp>
           <mt>a</mt><mt>b</mt><mv><moid>Cell=C</moid><r>1</r><r>2.5</r></mv></mi></md></mdc>"#.into(),
        r#"<OMeS><PMSetup startTime="2026-03-02T11:00:00.000+02:00:00" interval="15"><PMMOResult><MO><baseId>s4</baseId><localMoid>C</localMoid></MO>
           <NE-WBTS_1.0 measurementType="Cell"><a>1</a><b>2.5</b></NE-WBTS_1.0></PMMOResult></PMSetup></OMeS>"#.into(),
        r#"<PmFile><FileHeader><BeginTime>2026-03-02T09:00:00</BeginTime><EndTime>2026-03-02T09:15:00</EndTime></FileHeader><Measurements><ObjectType>Cell</ObjectType>
           <PmName><N i="1">a</N></PmName><PmData><Pm Dn="C" UserLabel="s5"><V i="1">1</V><CV i="2"><SN>b</SN><SV>2.5</SV></CV></Pm></PmData></Measurements></PmFile>"#.into(),
    ];
    let world = built_in();
    files
        .iter()
        .enumerate()
        .for_each(|(number, file)| world.write(&format!("inbox/{number}.xml"), file));
    let utf16 = format!("\u{feff}{}", xml("s6", &block("Cell", lists)));
    world.write("inbox/6.xml", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    world.ok("run");
    assert_eq!(
        world.sql("select ts, period, a, b, count(distinct station) from cell group by all"),
        ["2026-03-02T09:00:00Z,900,1.0,2.5,7"]
    );
}

#[test]
fn a_value_chooses_its_column_by_its_own_form() {
    let values = ["5", "NIL", "", "1,,3", "n/a", "9007199254740993"].into_iter().enumerate();
    let rows: String = values.map(|(object, value)| format!(r#"<measValue measObjLdn="{object}"><r p="1">{value}</r><suspect>{}</suspect></measValue>"#, object == 1)).collect();
    let world = built_in();
    world.write(
        "inbox/a.xml",
        xml("s", &block("g", &format!(r#"<measType p="1">pm.X</measType>{rows}"#))),
    );
    world.ok("run");
    let expected = [
        "5.0,,,false",
        ",,,true",
        ",,,false",
        r#","[1.0, , 3.0]",,false"#,
        ",,n/a,false",
        "9007199254740992.0,,9007199254740993,false",
    ];
    assert_eq!(
        world.sql("select pm_x, pm_x_list, pm_x_text, suspect from g order by object"),
        expected
    );
}

#[test]
fn names_stay_text_and_never_share_a_column() {
    let world = built_in();
    let content = r#"<measTypes>a.b A_B station ";drop</measTypes><measValue measObjLdn="=1+1"><measResults>1 2 3 4</measResults></measValue>"#;
    world.write(
        "inbox/a.xml",
        xml("s", &[block("../../escape", content), block("files", content)].concat()),
    );
    world.ok("run");
    assert_eq!(std::fs::read_dir(world.path("lake/items")).unwrap().count(), 2);
    assert_eq!(world.sql("select count(*) from files"), ["1"]);
    assert_eq!(
        world.sql("select * except (date, ts, period, file_id, suspect) from escape"),
        ["s,'=1+1,1.0,2.0,3.0,4.0"]
    );
}

#[test]
fn bad_xml_costs_only_its_file() {
    let world = built_in();
    let sound = |value| {
        xml(
            "s",
            &block(
                "g",
                &format!(
                    "\n<measTypes>a</measTypes>\n<measValue><measResults>{value}</measResults></measValue>"
                ),
            ),
        )
    };
    world.write("secret", "42");
    world.write(
        "inbox/entity.xml",
        format!(
            r#"<!DOCTYPE x [<!ENTITY e SYSTEM "file://{}">]>{}"#,
            world.path("secret").display(),
            sound("&e;")
        ),
    );
    world.write("inbox/cut.xml", &sound("1")[..200]);
    world.write("inbox/deep.xml", xml("s", &"<a>".repeat(100)));
    world.write("inbox/ber.xml", [0x30, 0x80, 0xA0, 0x80, 0x80, 0x01]);
    world.write("inbox/other.xml", "<html/>");
    world.write("inbox/sound.xml", sound("7"));
    world.exits(65, "run");
    let expected = [
        "ber.xml,unsupported",
        "cut.xml,bad_syntax",
        "deep.xml,limit",
        "entity.xml,bad_syntax",
        "other.xml,unsupported",
    ];
    assert_eq!(world.sql("select archive, reason from quarantine order by 1"), expected);
    assert_has(
        &world.sql("select detail from quarantine where archive = 'entity.xml'")[0],
        &["line 3"],
    );
    assert_eq!(world.sql("select a from g"), ["7.0"]);
}

#[test]
fn the_same_data_as_xml_and_as_binary_gives_the_same_rows_under_the_same_checks() {
    let data = Report {
        attempts: [10, 20, 30, 40],
        drops: [1, 21, 3, 4],
        load: [5, 6, 101, 255],
        ..report(7, 10)
    };
    let (binary, named) = (World::tiny(), World::tiny());
    binary.deliver("a", &[data]);
    named.write("spec/spec.toml", "format_version = 1\nname = \"tiny\"\ntimezone = \"Europe/Berlin\"\n[source]\nformat = \"3gpp\"");
    named.write("spec/items.csv", "item\ncalls\npower");
    let quarter = |quarter: usize| {
        let results =
            format!("{} {} {}", data.attempts[quarter], data.drops[quarter], data.load[quarter]);
        let content = format!(
            r#"<measTypes>attempts drops load</measTypes><measValue measObjLdn="0"><measResults>{results}</measResults></measValue>"#
        );
        block("calls", &content).replace("10:15", ["10:15", "10:30", "10:45", "11:00"][quarter])
    };
    named.write("inbox/a.xml", xml("7", &(0..4).map(quarter).collect::<String>()));
    for world in [binary, named] {
        world.exits(65, "run");
        let rows = world.sql(
            "select ts, period, station, object, attempts, drops, load from calls order by ts",
        );
        assert_eq!(
            rows,
            ["2026-03-02T09:00:00Z,900,7,0,10,1,5", "2026-03-02T09:45:00Z,900,7,0,40,4,"]
        );
        assert_eq!(
            world.sql("select level, reason, count from quarantine order by 2"),
            ["row,check_failed,1", "row,out_of_range,1"]
        );
    }
}

#[test]
fn source_unknown_decides_what_the_rule_tables_lack() {
    for (unknown, code, columns, entries) in
        [("add", 0, "2", "0"), ("ignore", 0, "1", "0"), ("quarantine", 65, "1", "2")]
    {
        let world = built_in();
        world.append("spec/spec.toml", &format!("unknown = \"{unknown}\"\n"));
        world.write("spec/items.csv", "item,source\ncell,EUtranCell");
        world.write("spec/fields.csv", "item,field,type,source\ncell,tries,u32,pmAtt");
        let content = "<measTypes>pmAtt pmNew</measTypes><measValue><measResults>1 2</measResults></measValue>";
        world.write(
            "inbox/a.xml",
            xml("s", &[block("EUtranCell", content), block("Other", content)].concat()),
        );
        world.exits(code, "run");
        assert_eq!(
            world.sql("select tries, (select count(*) from quarantine) from cell"),
            [format!("1,{entries}")]
        );
        assert_eq!(world.sql("select count(*) from information_schema.columns where table_name = 'cell' and column_name in ('tries', 'pmnew')"), [columns]);
    }
}
