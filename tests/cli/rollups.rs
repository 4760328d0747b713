//! What roll-ups and KPIs make of several jobs, several periods and wide groups.

use itertools::Itertools;

use crate::named::{built_in, xml};
use crate::world::World;

/// A block of the item `cell` that starts so many minutes after 2026-03-02 00:00 UTC. Each of
/// `objects` has the `counters`, which are like `a=1 b=2,3`.
pub fn block(minute: i64, period: i64, objects: usize, counters: &str) -> String {
    let end = chrono::DateTime::from_timestamp(1_772_409_600 + 60 * minute + period, 0).unwrap();
    let pairs = counters.split(' ').filter_map(|pair| pair.split_once('='));
    let (names, values): (Vec<_>, Vec<_>) = pairs.unzip();
    let (names, values) = (names.join(" "), values.join(" "));
    let suspect = if counters.ends_with("suspect") { "<suspect>true</suspect>" } else { "" };
    let rows = (0..objects).map(|object| {
        format!(r#"<measValue measObjLdn="{object}"><measResults>{values}</measResults>{suspect}</measValue>"#)
    });
    format!(
        r#"<measInfo measInfoId="cell"><granPeriod duration="PT{period}S" endTime="{}"/><measTypes>{names}</measTypes>{}</measInfo>"#,
        end.to_rfc3339(),
        rows.format("")
    )
}

fn quarters(count: i64, counters: &str) -> String {
    (0..count).map(|quarter| block(15 * quarter, 900, 1, counters)).collect()
}

/// Loads a file for each of `jobs`.
fn loaded(jobs: &[String]) -> World {
    let world = built_in();
    for (number, blocks) in jobs.iter().enumerate() {
        world.write(&format!("inbox/job{number}.xml"), xml("s", blocks));
    }
    world.ok("run");
    world
}

/// The KPIs `a`, `b` and `seconds`, which must be the same from the item's rows and from roll-ups.
#[track_caller]
fn kpis(world: &World, every: &str) -> Vec<String> {
    let ask = || {
        let line = format!("--from 2026-03-02 --to 2026-03-02 --every {every}");
        let cut = |line: &String| line[11..16].to_string() + &line[20..line.rfind(',').unwrap()];
        world.kpi(&line).iter().map(cut).collect_vec()
    };
    world.write("spec/kpis.csv", "kpi,expression\na,cell.a\nb,cell.b\nseconds,cell.period\n");
    let before = ask();
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(ask(), before);
    before
}

#[test]
fn the_rows_of_two_jobs_are_one_sample() {
    let world = loaded(&[quarters(2, "a=10 suspect"), quarters(1, "b=3 suspect")]);
    assert_eq!(world.sql("select count(*) from cell"), ["3"]);
    assert_eq!(kpis(&world, "hour"), ["00:00,20.0,3.0,1800.0"]);
    assert_eq!(kpis(&world, "15m"), ["00:00,10.0,3.0,900.0", "00:15,10.0,,900.0"]);
    assert_eq!(world.sql("select period, suspect from cell_day"), ["1800,2.0"]);

    world.write(
        "spec/alerts.csv",
        "alert,item,where,window,count\nboth,cell,a > 5 and b > 2,,\nthrice,cell,suspect,3600,3\n",
    );
    assert_eq!(world.ok("run").stderr, "");
    assert_eq!(
        world.sql("select alert, started, ended from alerts"),
        ["both,2026-03-02T00:00:00Z,2026-03-02T00:15:00Z"]
    );
}

#[test]
fn an_average_finds_its_weight_in_the_other_job() {
    let world = built_in();
    world.write("spec/items.csv", "item\ncell\n");
    world.write(
        "spec/fields.csv",
        "item,field,over_time,over_objects\ncell,a,avg(b),avg(b)\ncell,b,,\n",
    );
    world.write("inbox/a.xml", xml("s", &(block(0, 900, 1, "a=10") + &block(15, 900, 1, "a=30"))));
    world.write("inbox/b.xml", xml("s", &(block(0, 900, 1, "b=1") + &block(15, 900, 1, "b=3"))));
    world.ok("run");
    assert_eq!(kpis(&world, "day"), ["00:00,25.0,4.0,1800.0"]);
}

#[test]
fn the_period_that_covers_most_of_an_hour_counts_and_the_shorter_of_equals() {
    let hour = block(0, 3600, 1, "a=44 b=7");
    let whole = loaded(&[hour.clone(), quarters(4, "a=10")]);
    assert_eq!(kpis(&whole, "day"), ["00:00,40.0,7.0,3600.0"]);
    assert_eq!(kpis(&whole, "15m")[..2], ["00:00,10.0,7.0,900.0", "00:15,10.0,,900.0"]);

    let half = loaded(&[hour, quarters(2, "a=10"), block(60, 900, 1, "a=1")]);
    assert_eq!(half.sql("select count(*) from cell"), ["4"]);
    assert_eq!(kpis(&half, "hour"), ["00:00,44.0,7.0,3600.0", "01:00,1.0,,900.0"]);
    assert_eq!(kpis(&half, "15m"), ["00:00,44.0,7.0,3600.0", "01:00,1.0,,900.0"]);
}

#[test]
fn a_period_over_an_hour_competes_with_its_whole_day() {
    let hours =
        |range: std::ops::Range<i64>| range.map(|hour| block(60 * hour, 3600, 1, "a=1")).join("");
    let world = loaded(&[hours(0..23)]);
    assert_eq!(kpis(&world, "day"), ["00:00,23.0,,82800.0"]);
    let deliver = |name: &str, blocks: String| {
        world.write(&format!("inbox/{name}.xml"), xml("s", &blocks));
        assert_eq!(world.ok("run").stderr, "");
        kpis(&world, "day")
    };
    assert_eq!(deliver("daily", block(0, 86_400, 1, "a=100 b=9")), ["00:00,100.0,9.0,86400.0"]);
    assert_eq!(kpis(&world, "hour"), ["00:00,100.0,9.0,86400.0"]);
    assert_eq!(deliver("again/daily", block(0, 3600, 1, "b=5")), ["00:00,23.0,5.0,82800.0"]);
    assert_eq!(deliver("other", block(0, 86_400, 1, "a=101")), ["00:00,101.0,5.0,86400.0"]);
    assert_eq!(deliver("last", hours(23..24)), ["00:00,24.0,5.0,86400.0"]);
}

#[test]
fn a_day_follows_further_late_and_corrected_hours() {
    let world = built_in();
    world.write("spec/kpis.csv", "kpi,expression\na,cell.a\n");
    let deliver = |hour: i64, counters: &str| {
        world.write(&format!("inbox/{hour}.xml"), xml("s", &block(60 * hour, 3600, 1, counters)));
        world.ok("run");
        world.sql("select period, a from cell_day order by ts")
    };
    assert_eq!(deliver(0, "a=1"), ["3600,1.0"]);
    assert_eq!(deliver(2, "a=10 b=5"), ["7200,11.0"]);
    assert_eq!(deliver(1, "a=100"), ["10800,111.0"]);
    assert_eq!(deliver(2, "a=20"), ["10800,121.0"]);
    assert_eq!(deliver(24, "a=7"), ["10800,121.0", "3600,7.0"]);
    assert_eq!(deliver(3, "a=1000"), ["14400,1121.0", "3600,7.0"]);
    assert_eq!(deliver(25, "a=70"), ["14400,1121.0", "7200,77.0"]);
}

#[test]
fn histograms_of_different_lengths_add_bin_by_bin() {
    let world = loaded(&[block(0, 900, 1, "a=1 h=1,2") + &block(15, 900, 1, "a=1 h=10,20,30")]);
    kpis(&world, "day");
    assert_eq!(world.sql("select h_list from cell_day"), [r#""[11.0, 22.0, 30.0]""#]);
}

#[test]
fn a_group_of_thousands_of_counters_rolls_up() {
    let counters = (0..5000).map(|number| format!("c{number}={number}")).join(" ");
    let world =
        loaded(&[(0..2).map(|at| block(15 * at, 900, 5, &format!("a=1 {counters}"))).join("")]);
    assert_eq!(kpis(&world, "day"), ["00:00,10.0,,1800.0"]);
    assert_eq!(world.sql("select count(*), sum(c4999) from cell_day"), ["5,49990.0"]);
}

#[test]
fn rows_that_do_not_fit_in_memory_roll_up_alike() {
    let world = built_in();
    world.write("spec/kpis.csv", "kpi,expression\na,cell.a\n");
    let bins = ["1"; 1000].join(",");
    for (station, hour) in itertools::iproduct!(0..30, 0..2) {
        let counters = format!("a={station} h={bins}");
        let blocks = [0, 15].map(|minute| block(60 * hour + minute, 900, 40, &counters)).concat();
        world.write(&format!("inbox/{station}-{hour}.xml"), xml(&station.to_string(), &blocks));
    }
    assert_eq!(world.ok("run --memory 512MiB").stderr, "");
    let sound =
        "select count(*) from cell_day where a = 4 * cast(station as int) and h_list[1000] = 4";
    assert_eq!(world.sql(sound), ["1200"]);
    assert_eq!(world.sql("select count(*), sum(period) from cell_hour"), ["2400,4320000"]);
}
