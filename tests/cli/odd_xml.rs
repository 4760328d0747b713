//! XML that is sound though unusual, and XML whose values cannot be trusted.

use crate::named::{block, built_in, xml};
use crate::world::{World, assert_has};

const NAMES: &str = r#"<measType p="1">a</measType><measType p="2">b</measType>"#;
const SOUND: &str = r#"<measValue measObjLdn="1"><r p="1">1</r><r p="2">2</r></measValue>"#;
const ENTRIES: &str = "select level, reason from quarantine";

fn load(code: i32, file: impl AsRef<[u8]>) -> World {
    let world = built_in();
    world.write("inbox/a.xml", file);
    world.exits(code, "run");
    world
}

fn cell(content: &str) -> String {
    xml("s", &block("cell", &format!("{NAMES}{content}")))
}

fn mdc(elements: &[(&str, &str)]) -> String {
    let element = |(label, objects): &(&str, &str)| {
        format!(
            "<md><neid><neun>{label}</neun><nedn/><nesw>17</nesw></neid>\
             <mi><mts>20260302091500Z</mts><jobid>4</jobid><gp>900</gp><mt>a</mt><mt>b</mt>{objects}</mi></md>"
        )
    };
    let elements: String = elements.iter().map(element).collect();
    format!(
        "<mdc><mfh><ffv>32.401</ffv><sn>manager</sn></mfh>{elements}<mff><ts>20260302091500Z</ts></mff></mdc>"
    )
}

#[test]
fn results_that_do_not_line_up_with_their_names_are_set_aside_whole() {
    let words = |results| {
        format!(r#"<measValue measObjLdn="2"><measResults>{results}</measResults></measValue>"#)
    };
    let files = [
        cell(&(words("7") + SOUND)),
        cell(&(words("7 8 9") + SOUND)),
        cell(&(words("7, 8 9") + SOUND)),
        cell(&format!(r#"<measValue measObjLdn="2"><r>7</r></measValue>{SOUND}"#)),
        mdc(&[(
            "",
            "<mv><moid>Cell=2</moid><r>7</r></mv><mv><moid>Cell=1</moid><r>1</r><r>2</r></mv>",
        )]),
    ];
    for file in files {
        let world = load(65, &file);
        assert_eq!(world.sql("select a, b from cell"), ["1.0,2.0"], "{file}");
        assert_eq!(world.sql(ENTRIES), ["record,bad_length"], "{file}");
    }
    assert_eq!(load(65, cell(&words("7"))).sql(ENTRIES), ["file,bad_length"]);
}

#[test]
fn values_in_an_unknown_place_never_vanish_in_silence() {
    let strays = [
        r#"<measValues measObjLdn="2"><r p="1">7</r><r p="2">8</r></measValues>"#,
        r#"<measValue measObjLdn="2"><R p="1">up</R></measValue>"#,
        r#"<measValue measObjLdn="2"><result p="1" value="7"/></measValue>"#,
        r#"<measValue measObjLdn="2">7 8</measValue>"#,
        r#"<objects><measValue measObjLdn="2"><measResults>7 8</measResults></measValue></objects>"#,
    ];
    for stray in strays {
        assert_eq!(load(65, cell(stray)).sql(ENTRIES), ["file,unsupported"], "{stray}");
        let world = load(65, cell(&format!("{SOUND}{stray}")));
        assert_eq!(world.sql(ENTRIES), ["record,unsupported"], "{stray}");
        assert_eq!(world.sql("select sum(a), sum(b) from cell"), ["1.0,2.0"], "{stray}");
    }
    assert_eq!(load(65, cell(r#"<sample object="x" a="7"/>"#)).sql(ENTRIES), ["file,unsupported"]);
}

#[test]
fn a_vendor_s_remarks_are_no_values() {
    let file = cell(&format!(r#"<job jobId="7"/><note level="2"/><note>checked</note>{SOUND}"#))
        .replace("<fileHeader/>", "<fileHeader><release>17</release></fileHeader>");
    assert_eq!(load(0, file).sql("select a, b from cell"), ["1.0,2.0"]);
}

#[test]
fn labels_keep_the_stations_of_one_sender_apart() {
    let meas = |labels: &[&str]| {
        let element = |label| {
            let block = block("cell", &format!("{NAMES}{SOUND}"));
            format!(r#"<measData><managedElement userLabel="{label}"/>{block}</measData>"#)
        };
        let elements: String = labels.iter().map(element).collect();
        format!(
            r#"<measCollecFile><fileHeader><fileSender localDn="manager"/></fileHeader>{elements}</measCollecFile>"#
        )
    };
    let object = "<mv><moid>Cell=1</moid><r>1</r><r>2</r></mv>";
    let files = [
        (meas(&["x"]), &["manager"][..]),
        (meas(&["x", "x"]), &["manager"]),
        (meas(&["x", "y"]), &["x", "y"]),
        (meas(&["x"]) + &meas(&["y"]), &["x", "y"]),
        (mdc(&[("x", object)]), &["manager"]),
        (mdc(&[("x", object), ("y", object)]), &["x", "y"]),
    ];
    for (file, stations) in files {
        assert_eq!(load(0, &file).sql("select station from cell order by 1"), stations, "{file}");
    }
}

#[test]
fn a_counter_may_be_listed_twice_alike() {
    let again = |name| cell(&format!(r#"<measType p="2">{name}</measType>{SOUND}"#));
    assert_eq!(load(0, again("b")).sql("select a, b from cell"), ["1.0,2.0"]);
    assert_has(&load(65, again("c")).sql("select detail from quarantine")[0], &["both b and c"]);
}

#[test]
fn a_second_job_fills_gaps_and_never_overwrites() {
    let object = |name, results| {
        format!(
            r#"<measValue measObjLdn="{name}"><measResults>{results}</measResults></measValue>"#
        )
    };
    let job = |objects: &[String]| block("cell", &format!("{NAMES}{}", objects.concat()));
    let jobs = [
        job(&[object(1, "NIL 1,2"), object(2, "2.50 NIL"), object(3, "3 x")]),
        job(&[object(3, "4 x"), object(2, "2.5 5,,6"), object(1, "01 1,2")]),
    ];
    let world = load(65, xml("s", &jobs.concat()));
    assert_eq!(
        world.sql("select a, b_list, b_text from cell order by object"),
        [r#"1.0,"[1.0, 2.0]","#, r#"2.5,"[5.0, , 6.0]","#, "3.0,,x"]
    );
    assert_eq!(world.sql("select detail from quarantine"), [r#""a of `3` is 3, and then 4""#]);
}

#[test]
fn a_declared_field_gets_its_value_as_it_was_spelled() {
    let world = built_in();
    world.write("spec/items.csv", "item\ncell");
    world.write(
        "spec/fields.csv",
        "item,field,type,count\ncell,a,text,\ncell,b,u64,\ncell,c,u8,any",
    );
    let object = |results| {
        format!(
            r#"<measValue measObjLdn="{results}"><measResults>{results}</measResults></measValue>"#
        )
    };
    let objects = ["007 9007199254740993 1,2", "1.50 2 3", "4,5 3.0 4,,5", "8 1 256,0"].map(object);
    world.write(
        "inbox/a.xml",
        xml("s", &block("cell", &format!("<measTypes>a b c</measTypes>{}", objects.concat()))),
    );
    world.exits(65, "run");
    assert_eq!(
        world.sql("select a, b, c from cell order by a"),
        [r#"007,9007199254740993,"[1, 2]""#, "1.50,2,[3]", r#""4,5",3,"[4, , 5]""#]
    );
    assert_eq!(world.sql(ENTRIES), ["row,bad_value"]);
}

#[test]
fn a_faulty_file_leaves_nothing_among_its_neighbours() {
    let (world, names) =
        (built_in(), r#"<measType p="1">a</measType><measType p="2">only_here</measType>"#);
    let faulty = xml(
        "t",
        &[block("cell", &format!("{names}{SOUND}")), block("other", &format!("{NAMES}{SOUND}"))]
            .concat(),
    );
    world.write("inbox/a.xml", cell(SOUND));
    world.write("inbox/b.xml", &faulty[..faulty.len() - 3]);
    world.write("inbox/c.xml", cell(SOUND).replace("\"s\"", "\"u\""));
    world.exits(65, "run --memory 512MiB");
    assert_eq!(
        world.sql("select * except (date, ts, period, file_id, suspect) from cell order by 1"),
        ["s,1,1.0,2.0", "u,1,1.0,2.0"]
    );
    assert_eq!(std::fs::read_dir(world.path("lake/items")).unwrap().count(), 1);
}

#[test]
fn messages_name_the_cause() {
    let (world, file) = (built_in(), cell(SOUND));
    for (number, end) in
        ["<measVa", "measObjLdn=\"", "<r p=\"2\">2", "</measIn"].into_iter().enumerate()
    {
        world
            .write(&format!("inbox/cut{number}.xml"), &file[..file.find(end).unwrap() + end.len()]);
    }
    world.write("inbox/le.xml", file.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    world.write("inbox/be.xml", file.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    world.exits(65, "run");
    let count = |cause| {
        world.sql(&format!("select count(*) from quarantine where detail like '%{cause}%'"))
    };
    assert_eq!([count("cut short"), count("UTF-16 without a byte order mark")], [["4"], ["2"]]);
}
