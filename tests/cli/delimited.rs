//! Delimited text, as vendors export it and as people save it.

use crate::world::{World, assert_has};

fn delimited(mapping: &str) -> World {
    let spec = "format_version = 1\nname = \"pm\"\ntimezone = \"UTC\"\n\
                [source]\nformat = \"delimited\"\nperiod = 900\n[delimited]\n";
    World::new(&[("spec.toml", &format!("{spec}{mapping}"))])
}

/// Delivers each of `files`, with its number in place of `@` and a time in place of `~`.
fn deliver(world: &World, files: &[&str]) {
    for (number, file) in files.iter().enumerate() {
        let text = file.replace('@', &number.to_string()).replace('~', "2026-03-02 09:00");
        world.write(&format!("inbox/{number}.csv"), text);
    }
}

#[test]
fn delimited_text_loads_however_it_was_saved() {
    let files = [
        "Site,Cell,Start,Calls,Load\nS,1,2026-03-02 09:00,12,0.5\n",
        "\u{feff}SITE;cell; Start ;CALLS;load\r\nS;1;2026-03-02T09:00:00;12;0,5\r\n;;;;\r\n",
        "Export of March\n\nSite\tCell\tStart\tLoad\tCalls\n\nS\t1\t2026/03/02 09:00\t0.5\t12",
        "\"Site\",\"Cell\",\"Start\",\"Calls\",\"Load\",\n\"S\",\"1\",\"202603020900\",\" 12 \",\"0.50\",\n",
    ];
    let world = delimited("station = \"Site\"\nobject = \"Cell\"\ntime = \"Start\"");
    files.iter().enumerate().for_each(|(number, file)| {
        world.write(
            &format!("inbox/{number}.csv"),
            file.replace("\nS", &format!("\n{number}")).replace(&format!("{number}ite"), "Site"),
        )
    });
    world.ok("run");
    assert_eq!(
        world.sql("select ts, object, calls, load, count(*) from pm group by all"),
        ["2026-03-02T09:00:00Z,1,12.0,0.5,4"]
    );
}

#[test]
fn one_value_on_each_line_and_a_bad_line_among_them() {
    let world = delimited(
        "counter = \"name\"\nvalue = \"value\"\ndate = \"day\"\ntime_format = \"%d.%m.%Y %H:%M\"",
    );
    world.write("inbox/a.csv", "station,day,time,item,name,value\nS,02.03.2026,09:00,Cell,a,1\nS,never,09:00,Cell,c,3\nS,02.03.2026,09:00,Cell,b,2\n");
    world.exits(65, "run");
    assert_eq!(world.sql("select ts, a, b from cell"), ["2026-03-02T09:00:00Z,1.0,2.0"]);
    assert_eq!(
        world.sql(r#"select level, reason, "offset" from quarantine"#),
        ["record,bad_value,61"]
    );
}

#[test]
fn typographic_digits_and_signs_are_numbers() {
    let world = delimited("");
    world.write("inbox/a.csv", "station,time,a,b,c\nS,2026-03-02 09:00,１２００,−3.5,٣\n");
    world.ok("run");
    assert_eq!(world.sql("select a, b, c_text from pm"), ["1200.0,-3.5,٣"]);
}

#[test]
fn a_number_that_can_be_read_two_ways_is_named() {
    let world = delimited("");
    world.write("inbox/a.csv", "station;time;a\nS;2026-03-02 09:00;1,234\n");
    world.exits(65, "run");
    assert_has(&world.sql("select detail from quarantine")[0], &["1,234", "delimited.decimal"]);
    world.append("spec/spec.toml", "decimal = \",\"");
    world.ok("run");
    assert_eq!(world.sql("select a from pm"), ["1.234"]);
}

#[test]
fn a_further_header_governs_the_rows_below_it() {
    let files = [
        "station,time,a,b\nA@,~,1,2\nstation,time,b,a\nB@,~,4,3\n",
        "station,time,a,b\nA@,~,1,2\n\nB,Time,c,STATION,a\n4,~,5,B@,3\n",
        "\u{feff}station,time,a,b\r\nA@,~,1,2\r\n\u{feff}\"station\",time,b,a\r\nB@,~,4,3\r\n\x1A",
        "station,time,a,b\nA@,~,1,2\nstation;time;b;a\nB@;~;4;3\n",
        "March\nstation,time,a,b\n,,s,s\nA@,~,1,2\nApril\nstation,time,b,a\n,,s,s\nB@,~,4,3\n",
    ];
    let world = delimited("");
    deliver(&world, &files);
    world.ok("run");
    assert_eq!(
        world.sql("select left(station, 1), a, b, count(*) from pm group by all order by 1"),
        ["A,1.0,2.0,5", "B,3.0,4.0,5"]
    );
}

#[test]
fn data_above_the_first_header_is_no_title() {
    let world = delimited("");
    deliver(&world, &["Made,~,\nA,~,1\nstation,time,a\nB,~,2\n"]);
    world.exits(65, "run");
    assert_eq!(world.sql("select station, a from pm"), ["B,2.0"]);
    assert_eq!(world.sql("select level, reason, count from quarantine"), ["record,bad_value,1"]);
}

#[test]
fn a_further_header_is_found_where_the_name_gives_station_and_time() {
    let world = delimited("");
    world.edit("spec/spec.toml", "period", "name_pattern = '(?<station>.)_(?<time>\\d+)'\nperiod");
    let file = "# by cell, hourly\nobject,7,kind\n,s,\n1,2,object\nobject,kind,7\n3,x,4\n# end\n";
    world.write("inbox/A_202603020900.csv", file);
    world.ok("run");
    assert_eq!(
        world.sql("select * except (date, ts, period, file_id, suspect) from pm order by object"),
        ["A,1,2.0,object", "A,3,4.0,x"]
    );
}

#[test]
fn no_value_goes_to_the_wrong_counter() {
    let files = [
        "station,time,a,b\nA@,~,1,2\nB@,~,4\n",
        "station,time,a,b\nA@,~,1,2\nB@,~,3,5,4\n",
        "station,time,a,,b\nA@,~,1,,2\nB@,~,3,5,4\n",
        "station,time,a,b\nA@,~,1,2\nsite,time,b,a\nB@,~,4,3\n",
        "station,time,a,b\nA@,~,1,2\nOrt,Zeit,b,a\nB@,~,4,3\n",
        "station,time,a,b\nA@,~,1,2\nC@,~,1,2station,time,b,a\nB@,~,4,3\n",
        "station,time,a,b\nB@,,3,4\nA@,~,1,2\n",
        "Title\nstation,time,a,b\nA@,~,1,2\nB@,~,3\nstation,time,a,b\n",
    ];
    let world = delimited("");
    deliver(&world, &files);
    world.exits(65, "run");
    assert_eq!(
        world.sql("select left(station, 1), a, b, count(*) from pm group by all"),
        ["A,1.0,2.0,8"]
    );
    assert_eq!(world.sql("select count(distinct archive) from quarantine"), ["8"]);
}

#[test]
fn an_open_quote_takes_in_no_rows() {
    let world = delimited("");
    deliver(
        &world,
        &[
            "station,time,a\nA,~,\"1\nB,~,2\nC,~,\"3\n",
            "station,time,a\nA,~,1\nB,~,\"2",
            "station,time,a\nA,~,\"two,\nlines\"\n",
        ],
    );
    world.exits(65, "run");
    assert_eq!(
        world.sql("select archive, detail from quarantine order by 1"),
        ["0.csv,line 2: a quote is not closed", "1.csv,line 3: a quote is not closed"]
    );
    assert_eq!(world.sql("select length(a_text) from pm"), ["10"]);
}

#[test]
fn units_go_into_the_metadata_and_comments_nowhere() {
    let world = delimited("");
    deliver(
        &world,
        &[
            "station,time,a,b\n,,kbit/s,1\n#@,~,1,2\n# 1 row, in all",
            "station,time,a,b\nname,UTC+1,kbit/s\n# a,\"b\n#@,~,1,2\n# end,,,\n",
        ],
    );
    world.ok("run");
    assert_eq!(world.sql("select station, a, b from pm order by 1"), ["#0,1.0,2.0", "#1,1.0,2.0"]);
    assert_has(&world.read("lake/items/pm/_delta_log/00000000000000000000.json"), &["kbit/s"]);
}

#[test]
fn a_comma_means_one_thing_in_a_column() {
    let read = |mapping: &str, files: &[&str]| {
        let world = delimited(mapping);
        let anchor = "station;time;a;b\nZ;~;1;1,2,3\nY;~;1,2,3;1\n";
        deliver(&world, &[files, &[anchor]].concat());
        world.ok("run");
        world.sql("select a, a_list, b, b_list from pm where station < 'Y' order by station")
    };
    assert_eq!(
        read(
            "",
            &[
                "station;time;a;b\nA;~;5,120,300;1,250\nB;~;4,17;0,5\n",
                "station;time;a;b\nC;~;1,234;1,234\nD;~;1,234,567;4,NIL\n",
            ]
        ),
        [
            r#","[5.0, 120.0, 300.0]",1.25,"#,
            r#","[4.0, 17.0]",0.5,"#,
            r#"1234.0,,,"[1.0, 234.0]""#,
            r#"1234567.0,,,"[4.0, ]""#,
        ]
    );
    assert_eq!(
        read("decimal = \".\"", &["station;time;a;b\nA;~;4,17;1,234\nB;~;5,120;1.500\n"]),
        [r#","[4.0, 17.0]",1234.0,"#, r#","[5.0, 120.0]",1.5,"#]
    );
    assert_eq!(
        read("decimal = \",\"", &["station;time;a;b\nA;~;5,120,300;1.234\nB;~;7;-1.234,5\n"]),
        [r#","[5.0, 120.0, 300.0]",1234.0,"#, "7.0,,-1234.5,"]
    );
}

#[test]
fn more_groups_than_any_counter_has_are_bins() {
    let world = delimited("");
    deliver(&world, &["station;time;a\nA;~;100,200,300,400,500,600,700,800\n"]);
    world.ok("run");
    assert_eq!(world.sql("select array_length(a_list), a_list[8] from pm"), ["8,800.0"]);
}

#[test]
fn in_the_long_form_each_counter_has_its_own_commas() {
    let world = delimited("counter = \"name\"\nvalue = \"value\"");
    deliver(&world, &["station;time;name;value\nA;~;a;4,0,17\nA;~;b;0,5\nB;~;a;4,1\n"]);
    world.ok("run");
    assert_eq!(
        world.sql("select a_list, b from pm order by station"),
        [r#""[4.0, 0.0, 17.0]",0.5"#, r#""[4.0, 1.0]","#]
    );
}

#[test]
fn a_counter_that_is_called_total_is_no_line_of_totals() {
    let world = delimited("counter = \"name\"\nvalue = \"value\"");
    deliver(&world, &["name,station,time,value\nTotal,A,~,9\nFailed,A,~,2\nTotal,,,11\n"]);
    world.ok("run");
    assert_eq!(world.sql("select total, failed from pm"), ["9.0,2.0"]);
}

#[test]
fn two_bins_beside_a_decimal_point_are_not_guessed_at() {
    let world = delimited("");
    deliver(&world, &["station,time,a,b\nA,~,\"4,17\",0.5\n"]);
    world.exits(65, "run");
    assert_has(&world.sql("select detail from quarantine")[0], &["4,17", "delimited.decimal"]);
}

#[test]
fn the_order_of_rows_tells_a_repeated_hour_apart() {
    let wide = |station: &str, times: &[&str]| {
        let row = |(index, time)| format!("{station},2025-10-26 {time},{index}\n");
        format!("station,time,a\n{}", times.iter().enumerate().map(row).collect::<String>())
    };
    // Before the repeated hour, and long after it.
    for (modified, lone) in [(1_761_430_000, "00:00"), (1_771_000_000, "01:00")] {
        let world = delimited("");
        world.edit("spec/spec.toml", "UTC", "Europe/Berlin");
        let files = [
            wide("A", &["02:00", "02:00", "02:30", "02:30"]),
            wide("B", &["02:00", "02:15", "02:30", "02:00", "02:45"]),
            wide("C", &["02:00+01:00", "02:00+02:00"]),
            wide("D", &["02:00"]) + "station,time,b\nD,2025-10-26 02:00,1\n",
        ];
        for (number, file) in files.iter().enumerate() {
            let path = format!("inbox/{number}.csv");
            world.write(&path, file);
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(modified);
            std::fs::File::open(world.path(&path)).unwrap().set_modified(time).unwrap();
        }
        world.ok("run");
        assert_eq!(
            world.sql(
                "select string_agg(to_char(ts, '%R'), ' ' order by a) from pm group by station order by station"
            ),
            ["00:00 01:00 00:30 01:30", "00:00 00:15 00:30 01:00 01:45", "01:00 00:00", lone]
        );
    }
}

#[test]
fn the_objects_name_may_hold_station_and_item() {
    let world = delimited(
        "object_pattern = '^(?<station>[^/]+)/(?<item>\\w+):(Name=(?<object>.*))?'\n\
         period_unit = \"minutes\"\nsuspect = \"Flag\"\nsuspect_values = [\"bad\", \"?\"]",
    );
    let rows = "A/Cell:Name=1,~,15,BAD,1\nA/Cell:Id=2,~,PT1H,ok,2\nnonsense,~,15,ok,3\n";
    deliver(&world, &[&format!("object,time,period,flag,a\n{rows}")]);
    world.exits(65, "run");
    assert_eq!(
        world.sql("select station, object, period, suspect, a from cell order by a"),
        ["A,1,900,true,1.0", "A,A/Cell:Id=2,3600,false,2.0"]
    );
    assert_has(&world.sql("select detail from quarantine")[0], &["nonsense", "object_pattern"]);

    world.edit("spec/spec.toml", "<station>", "<statoin>");
    world.edit("spec/spec.toml", "suspect = \"Flag\"", "");
    assert_has(&world.exits(78, "spec check spec").stderr, &["mean `station`", "go together"]);
}
