//! Roll-ups and episodes outlive their rows. The files here are months old, so `4d` expires them.

use crate::named::xml;
use crate::rollups::block;
use crate::world::World;

fn deliver(world: &World, path: &str, station: &str, blocks: &str) {
    world.write(&format!("inbox/{path}"), xml(station, blocks));
}

fn link(minute: i64, counters: &str) -> String {
    block(minute, 900, 1, counters).replace("\"cell\"", "\"link\"")
}

/// A lake in which the rows of `link` have expired, and those of `cell` have not.
fn links_expired() -> World {
    let world = World::pm();
    world.append("spec/spec.toml", "unknown = \"add\"\n");
    world.write("spec/items.csv", "item,keep\nlink,4d\n");
    world.write("spec/fields.csv", "item,field,type\nlink,errors,f64\n");
    world.write(
        "spec/measures.csv",
        "measure,item,expression\ntries,cell,att\nfaults,link,errors\n",
    );
    deliver(&world, "A.xml", "A", &(block(0, 900, 1, "att=10") + &link(0, "errors=5")));
    deliver(&world, "B.xml", "B", &block(0, 900, 1, "att=20"));
    world.ok("run");
    world.ok("maintain");
    assert_eq!(world.sql("select count(*) from link"), ["0"]);
    world
}

#[test]
fn the_measures_of_a_kept_item_follow_corrections_beside_those_of_an_expired_one() {
    let world = links_expired();
    deliver(&world, "again/A.xml", "A", &block(0, 900, 1, "att=11"));
    world.write("inbox/again/B.xml", crate::pm::xml(&[crate::pm::sample("B", "", "")]));
    world.ok("run");
    assert_eq!(world.sql("select station, tries, faults from measures_day"), ["A,11.0,5.0"]);
}

#[test]
fn a_mistyped_measure_wipes_nothing_that_cannot_be_computed_again() {
    let world = links_expired();
    for (old, new) in
        [("faults,link", "faults,lnk"), ("tries,cell", "tries,cel"), ("faults,", "other,")]
    {
        world.edit("spec/measures.csv", old, new);
        world.ok("run");
    }
    world.write(
        "spec/measures.csv",
        "measure,item,expression\ntries,cell,att\nfaults,link,errors\n",
    );
    world.ok("run");
    assert_eq!(world.sql("select sum(tries), sum(faults) from measures_day"), ["30.0,5.0"]);
}

#[test]
fn after_keep_is_raised_only_files_that_cover_as_much_replace_a_roll_up() {
    let world = World::pm();
    world.append("spec/spec.toml", "[lake]\nkeep = \"4d\"\n");
    world.write("spec/kpis.csv", "kpi,expression\ncalls,cell.att\n");
    for (station, minute) in [("A", 0), ("A", 15), ("B", 0), ("B", 60)] {
        deliver(
            &world,
            &format!("{station}{minute}.xml"),
            station,
            &block(minute, 900, 1, "att=10"),
        );
    }
    world.ok("run");
    world.ok("maintain");
    world.edit("spec/spec.toml", "4d", "4000d");
    let total_after = |minute| {
        deliver(&world, &format!("again/A{minute}.xml"), "A", &block(minute, 900, 1, "att=11"));
        world.ok("run");
        world.sql("select sum(att) from cell_day")
    };
    assert_eq!(total_after(0), ["40.0"]);
    assert_eq!(total_after(15), ["42.0"]);
    world.append("spec/spec.toml", "[quality]\nsuspect = \"exclude\"\n");
    world.ok("run");
    assert_eq!(world.sql("select sum(att) from cell_day"), ["42.0"]);
}

#[test]
fn an_edited_alert_leaves_no_episode_open_that_began_on_an_expired_day() {
    let world = World::pm();
    world.append("spec/spec.toml", "[lake]\nkeep = \"4d\"\n");
    world.write("spec/alerts.csv", "alert,item,where\nfaulty,cell,errors > 0\n");
    let ended = block(0, 900, 1, "errors=1") + &block(15, 900, 1, "errors=0");
    deliver(&world, "A.xml", "A", &(ended + &block(30, 900, 1, "errors=1") + &link(0, "errors=0")));
    world.ok("run");
    world.ok("maintain");
    let episodes = "select count(*), count(ended) from alerts";
    assert_eq!(world.sql(episodes), ["2,1"]);
    world.edit("spec/alerts.csv", "cell", "link");
    world.ok("run");
    assert_eq!(world.sql(episodes), ["1,1"]);
}
