//! `init` on exports as people save them, and then the numbers that a run and `kpi` give.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::world::{World, assert_has};

const INIT: &str = "init spec --timezone Europe/Berlin";

fn with_exports(files: &[(&str, &str)]) -> World {
    let world = World::new(&[]);
    files.iter().for_each(|(name, text)| world.write(&format!("inbox/{name}"), text));
    world
}

fn loaded(files: &[(&str, &str)]) -> World {
    let world = with_exports(files);
    world.ok(INIT);
    world.ok("run");
    world
}

fn rows(world: &World, item: &str) -> Vec<String> {
    world.sql(&format!("select ts, period, station, object, calls from {item} order by 1, 3, 4"))
}

#[test]
fn each_way_of_writing_a_time_gives_the_same_rows() {
    for (heading, first, second) in [
        ("Time", "13/03/2025 23:00", "14/03/2025"),
        ("Time", "3/13/25 11:00 PM", "3/14/25 12:00 AM"),
        ("Timestamp", "1741903200", "1741906800"),
        ("DATE_ID,HOUR_ID,MIN_ID", "2025-03-13,23,0", "2025-03-14,0,0"),
        ("End Time", "2025-03-13 24:00 CET", "2025-03-14 01:00 CET"),
        ("Day,Hour", "2025-03-13 00:00:00,23", "2025-03-14 00:00:00,0"),
        ("Start,End", "13-Mar-25 23:00,13-Mar-25 23:59:59", "14-Mar-25 00:00,14-Mar-25 00:59:59"),
    ] {
        let text = format!(
            "Report\n{heading},Site,Cell,Calls\n{first},A,1,5\n{second},A,1,7\nSaved by: admin\n"
        );
        let expected = ["2025-03-13T22:00:00Z,3600,A,1,5.0", "2025-03-13T23:00:00Z,3600,A,1,7.0"];
        assert_eq!(rows(&loaded(&[("cells.csv", &text)]), "cells"), expected, "{text}");
    }
}

#[test]
fn each_kind_of_export_has_its_own_columns_period_and_item() {
    let world = loaded(&[
        ("hourly.csv", "Time;Site;Cell;Calls\n13.03.2025 10:00;A;1;5\n13.03.2025 11:00;A;1;7\n"),
        ("daily.txt", "Day\tSite\tCalls\n03/29/2025\tA\t80\n03/30/2025\tA\t90\n"),
    ]);
    assert_eq!(rows(&world, "hourly")[1], "2025-03-13T10:00:00Z,3600,A,1,7.0");
    assert_eq!(rows(&world, "daily")[1], "2025-03-29T23:00:00Z,82800,A,,90.0");
}

#[test]
fn init_asks_where_a_guess_could_give_wrong_numbers() {
    let hours = "Time,Site,Calls\n2025-03-13 00:00,A,1\n2025-03-13 01:00,A,1\n";
    let days = "Time,Site,Calls\n2025-03-01,A,24\n2025-03-02,A,24\n2025-03-03,A,24\n";
    for (files, advice) in [
        (&[("hours.csv", hours), ("days.csv", days)][..], "could not tell them apart"),
        (&[("a.csv", "Day;Site;Calls\n14.03.2025;A;1.234\n15.03.2025;A;900\n")], "--decimal"),
        (
            &[("a.csv", "Time,Site,Calls\n02.03.2025 10:00,A,1\n02.03.2025 11:00,A,1\n")],
            "'%m.%d.%Y %H:%M'",
        ),
    ] {
        assert_has(&with_exports(files).exits(2, INIT).stderr, &[advice]);
    }
    let world = World::new(&[]);
    world.write("inbox/a.csv", b"Time,Site,Calls\n2025-03-13,K\xf6ln,1\n2025-03-14,K\xf6ln,1\n");
    assert_has(&world.exits(2, INIT).stderr, &["--encoding"]);
    world.ok(&format!("{INIT} --encoding windows-1252"));
    world.ok("run");
    assert_eq!(world.sql("select distinct station from export"), ["Köln"]);
}

#[test]
fn rates_are_averaged_without_their_gaps_and_totals_do_not_count() {
    let text = "Time;Site;Cell;Calls;Success\n2025-03-13 10:00;A;1;5;99,5%\n2025-03-13 10:00;A;2;0;#DIV/0!\n\
                2025-03-13 11:00;A;1;7;98,5%\n;A Total;;12;99%\nGrand Total;;;12;99%\n";
    let world = loaded(&[("cells.csv", text)]);
    assert_has(
        &world.ok("kpi --every day --format csv").stdout,
        &["calls,success,", ",12.0,99.0,"],
    );
}

#[test]
fn every_visible_sheet_of_a_workbook_loads() {
    let (mut book, format) = (Workbook::new(), |code| Format::new().set_num_format(code));
    book.add_worksheet().write(0, 0, "Notes").unwrap();
    for (hour, is_hidden) in [(10, false), (11, false), (12, true)] {
        let time = ExcelDateTime::from_ymd(2025, 3, 2).unwrap().and_hms(hour, 0, 0).unwrap();
        let sheet = book.add_worksheet().set_hidden(is_hidden);
        sheet.write_row(0, 0, ["Time", "Site", "Cell", "Calls"]).unwrap();
        sheet.write_with_format(1, 0, &time, &format("dd/mm/yyyy hh:mm")).unwrap();
        sheet.write_with_format(1, 1, 12, &format("0000")).unwrap();
        sheet.write_row(1, 2, [1.0, 1.024]).unwrap();
    }
    let world = World::new(&[]);
    world.write("inbox/cells.xlsx", book.save_to_buffer().unwrap());
    world.ok(INIT);
    world.ok("run");
    let expected = ["09", "10"].map(|hour| format!("2025-03-02T{hour}:00:00Z,3600,0012,1,1.024"));
    assert_eq!(rows(&world, "cells"), expected);
}

#[test]
fn exports_with_the_same_keys_and_other_counters_stay_apart() {
    let export = |counter, calls| {
        format!(
            "Day;Site;Cell;QCI;Calls;{counter}\n14.03.2025;A;1;1;{calls};0,5\n14.03.2025;A;1;9;1;1\n15.03.2025;A;1;9;1;1\n"
        )
    };
    let world =
        loaded(&[("lte.csv", &export("Drops", "1.234")), ("gsm.csv", &export("Erlang", "7"))]);
    assert_eq!(rows(&world, "lte")[0], r#"2025-03-13T23:00:00Z,86400,A,"Cell=1,QCI=1",1234.0"#);
    assert_eq!(world.sql("select sum(calls) from gsm"), ["9.0"]);
}

#[test]
fn a_later_export_with_another_period_is_set_aside() {
    let export =
        |first, second| format!("Time,Site,Calls\n2025-03-{first},A,1\n2025-03-{second},A,1\n");
    let world = loaded(&[("hours.csv", &export("13 10:00", "13 11:00"))]);
    world.write("inbox/quarters.csv", export("14 10:00", "14 10:15"));
    world.write("inbox/days.csv", export("15", "16"));
    world.exits(65, "run");
    assert_eq!(world.sql("select count(*) from hours"), ["2"]);
}
