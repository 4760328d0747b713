//! Binary layouts as vendors make them. The bytes are written out by hand, and `generate` must fit each spec too.

use crate::world::{World, assert_has};

const PLAIN: &str = r#"
    period = 3600
    [binary]
    header = [{ name = "station", type = "u8" }, { name = "time", type = "u32" }]
    record = [{ name = "item", type = "u8" }, { name = "length", type = "u8" }]"#;
/// Station 7, at 2026-03-02 09:00 UTC.
const HEADER: &str = "07 69a55190";

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()
}

fn load(framing: &str, items: &str, fields: &str, (name, bytes): (&str, &str), code: i32) -> World {
    let toml = format!(
        "format_version = 1\nname = \"vendor\"\ntimezone = \"UTC\"\n[source]\nformat = \"binary\"\n{framing}"
    );
    let world = World::new(&[("spec.toml", &toml), ("items.csv", items), ("fields.csv", fields)]);
    world.ok("generate --inbox generated --stations 2 --from 2026-03-02T09");
    let summary: serde_json::Value = serde_json::from_str(
        &world.ok("run --inbox generated --lake generated-lake --json").stdout,
    )
    .unwrap();
    assert!(
        summary["files"]["loaded"].as_u64() >= Some(2)
            && summary["reasons"] == serde_json::json!({}),
        "{summary}"
    );
    world.write(&format!("inbox/{name}"), hex(bytes));
    world.exits(code, "run");
    world
}

/// One record of the item `m`.
fn record(fields: &str, payload: &str) -> World {
    load(
        PLAIN,
        "item,id,shape\nm,1,list",
        fields,
        ("f", &format!("{HEADER} 01 {:02x} {payload}", hex(payload).len())),
        0,
    )
}

#[test]
fn a_time_of_day_after_midnight_is_on_the_day_after_the_file_started() {
    let spec = r#"format_version = 1
        name = "calls"
        timezone = "UTC"
        source = { format = "binary", period = 1800, name_pattern = '(?<station>.)_(?<time>.*)' }
        binary.record = [{ name = "hour", type = "u8" }, { name = "minute", type = "u8" }, { name = "station", type = "u8" }]"#;
    let fields = "item,field,type,size\ncall,length,u8,\ncall,number,text,length\n";
    let world = World::new(&[
        ("spec.toml", spec),
        ("items.csv", "item,shape\ncall,list\n"),
        ("fields.csv", fields),
    ]);
    assert_has(&world.ok("spec check").stdout, &["`station` has no effect in binary.record"]);
    world.write("inbox/A_20260302T2350", b"\x17\x37\0\x03112\0\x05\0\x0242");
    world.ok("run");
    let expected = ["2026-03-02T23:55:00Z,112", "2026-03-03T00:05:00Z,42"];
    assert_eq!(world.sql("select ts, number from call order by 1"), expected);
}

#[test]
fn odd_widths_byte_orders_and_bit_fields() {
    let fields = "item,field,type,size,byte_order\nm,a,u24,,\nm,b,i24,,\nm,c,u16,,little\nm,d,u3,,\nm,e,i5,,\nm,f,bcd,2,\nm,,skip,1,\nm,g,f32,,";
    let world = record(fields, "010203 fffffe 0102 be 1234 ee 3fc00000");
    assert_eq!(world.sql("select a, b, c, d, e, f, g from m"), ["66051,-2,513,5,-2,1234,1.5"]);
}

#[test]
fn scales_missing_values_validity_bits_and_labels() {
    let fields = "item,field,type,scale,offset,missing,valid,labels\nm,flags,u8,,,,,\nm,a,u8,0.1,,,flags:0,\nm,b,u8,2,-140,,flags:1,\nm,c,i8,,,0x80,,\nm,state,u8,,,,,0=idle|1=busy";
    let world = record(fields, "01 03 05 80 01   02 03 05 ff 00");
    assert_eq!(
        world.sql("select a, b, c, state from m order by flags"),
        ["0.3,,,busy", ",-130,-1,idle"]
    );
}

#[test]
fn groups_and_text_whose_length_is_an_earlier_field() {
    let fields = "item,field,type,size,count,group\nm,n,u8,,,\nm,cell,u16,,n,pairs\nm,level,i8,,n,pairs\nm,size,u8,,,\nm,name,text,size,,\nm,last,u8,,,";
    let world = record(fields, "02 0001 ff 0002 fe 02 6869 09   00 00 08");
    assert_eq!(
        world.sql("select cell, level, name, last from m order by last desc"),
        [r#""[1, 2]","[-1, -2]",hi,9"#, "[],[],,8"]
    );
    let shown = world.ok("inspect inbox/f --item m").stdout;
    crate::world::assert_has(
        &shown,
        &["      11  00 02", "cell[1] = 2", "name = \"hi\"", "last = 8"],
    );
}

#[test]
fn a_series_that_a_restart_cut_short() {
    let (fields, file) =
        ("item,field,type\nshort,a,u8\nwhole,a,u8", format!("{HEADER} 01 02 0506 02 02 0506"));
    let world = load(
        PLAIN,
        "item,id,shape,interval\nshort,1,partial,900\nwhole,2,series,900",
        fields,
        ("f", &file),
        65,
    );
    assert_eq!(
        world.sql("select ts, period, a from short order by 1"),
        ["2026-03-02T09:00:00Z,900,5", "2026-03-02T09:15:00Z,900,6"]
    );
    assert_eq!(
        world.sql(r#"select item, reason, "offset", bytes from quarantine"#),
        ["whole,bad_length,9,02020506"]
    );
}

#[test]
fn sub_items_lengths_in_words_padding_and_a_checksum_for_each_record() {
    let framing = r#"
        period = 3600
        [binary]
        byte_order = "little"
        align = 4
        header = [{ name = "station", type = "text", size = 4 }, { name = "time", type = "bcd", size = 6, byte_order = "big", time = "%Y%m%d%H%M" }]
        record = [{ name = "item", type = "u8" }, { name = "sub_item", type = "u8" }, { name = "length", type = "u8", scale = 2, add = 2 }]
        record_trailer = [{ name = "checksum", type = "u8" }]
        trailer = [{ name = "record_count", type = "u8" }, { name = "end", type = "text", size = 1, equals = "Z" }]
        [binary.record_checksum]
        algorithm = "xor""#;
    let file = "41423100 202603020900  010100 0500 05 0000  010201 07000000 05  010300 0900 00 0000  03 5a";
    let world = load(
        framing,
        "item,id,sub_id\nx,1,1\ny,1,2\nz,1,3",
        "item,field,type\nx,a,u16\ny,a,u32\nz,a,u16",
        ("f", file),
        65,
    );
    assert_eq!(
        world.sql("select station, ts, a from x union all select station, ts, a from y order by a"),
        ["AB1,2026-03-02T09:00:00Z,5", "AB1,2026-03-02T09:00:00Z,7"]
    );
    assert_eq!(world.sql("select level, reason, item from quarantine"), ["record,checksum,z"]);
}

#[test]
fn calendar_times_and_a_station_that_only_the_name_gives() {
    let framing = r#"
        period = 900
        members = "*.dat"
        name_pattern = 'site(?<station>\d{4})-\w+\.dat'
        [binary]
        header = [{ name = "year", type = "bcd", size = 1 }, { name = "month", type = "u8" }, { name = "day", type = "u8" }, { name = "hour", type = "u8" }, { name = "minute", type = "u8" }]
        record = [{ name = "item", type = "u8" }, { name = "length", type = "u8" }]"#;
    let world = load(
        framing,
        "item,id\nm,1",
        "item,field,type\nm,a,u8",
        ("site0042-x.dat", "26 03 02 09 0f  01 01 05"),
        0,
    );
    assert_eq!(
        world.sql("select station, ts, period, a from m"),
        ["42,2026-03-02T09:15:00Z,900,5"]
    );
}

#[test]
fn a_time_that_only_the_name_gives() {
    let framing = r#"
        period = 3600
        name_pattern = '(?<time>\d{10})_(?<station>\d+)'
        name_time = "%Y%m%d%H"
        [binary]
        record = [{ name = "item", type = "u8" }, { name = "length", type = "u8" }]"#;
    let world =
        load(framing, "item,id\nm,1", "item,field,type\nm,a,u8", ("2026030209_5", "01 01 05"), 0);
    assert_eq!(world.sql("select station, ts, a from m"), ["5,2026-03-02T09:00:00Z,5"]);
}
