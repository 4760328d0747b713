//! Alerts, and their delivery.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::tiny::{MIDNIGHT, Report, report};
use crate::world::{World, assert_has, eventually, free_port, http};

/// The episodes of one alert, with their times in minutes from [`MIDNIGHT`].
fn episodes(world: &World, alert: &str) -> Vec<String> {
    let minutes = |column| format!("(to_unixtime({column}) - {MIDNIGHT}) / 60 as {column}");
    world.sql(&format!(
        "select station, {}, {} from alerts where alert = '{alert}' order by 1, 2",
        minutes("started"),
        minutes("ended")
    ))
}

fn dropping(station: u16, hour: i64, drops: [u16; 4]) -> Report {
    Report { drops, ..report(station, hour) }
}

fn hours_ago(hours: i64) -> i64 {
    (chrono::Utc::now().timestamp() - MIDNIGHT) / 3600 - hours
}

#[test]
fn a_window_slides_across_files_runs_and_midnight() {
    let world = World::tiny();
    world.load("a", &[dropping(1, 24, [10, 10, 10, 10])]);
    assert_eq!(episodes(&world, "dropping"), ["1,1455,"]);
    world.load("b", &[dropping(1, 23, [10, 0, 0, 10]), dropping(1, 26, [10, 10, 0, 0])]);
    assert_eq!(episodes(&world, "dropping"), ["1,1440,1560", "1,1575,1590"]);
    world.load("c", &[dropping(1, 25, [10; 4])]);
    assert_eq!(episodes(&world, "dropping"), ["1,1440,1590"]);
    world.edit("spec/alerts.csv", ">= 10", "> 10");
    world.ok("run");
    assert_eq!(episodes(&world, "dropping"), [""; 0]);
}

#[test]
fn a_station_is_silent_once_the_others_have_moved_on() {
    let world = World::tiny();
    let hour = |hour, stations: &[u16]| {
        stations.iter().map(|&station| report(station, hour)).collect::<Vec<_>>()
    };
    world.load("0", &[hour(0, &[1, 2, 3, 4]), hour(1, &[1, 2, 3])].concat());
    world.load("fast-clock", &hour(5, &[1]));
    assert_eq!(episodes(&world, "silent_station"), [""; 0]);
    world.load("2", &hour(2, &[1, 2, 3]));
    assert_eq!(episodes(&world, "silent_station"), ["4,60,"]);
    world.load("3", &hour(3, &[1, 2, 3, 4]));
    assert_eq!(episodes(&world, "silent_station"), ["4,60,180"]);
    world.load("late", &[hour(1, &[4]), hour(2, &[4])].concat());
    assert_eq!(episodes(&world, "silent_station"), [""; 0]);
    world.load("4", &hour(4, &[1, 2]));
    assert_has(
        &world.ok("status").stdout,
        &["2 received, 4 expected, 2 missing", "missing       3, 4"],
    );
}

#[test]
fn a_cell_sleeps_when_it_is_available_and_far_below_its_usual_traffic() {
    let world = World::tiny();
    world.write(
        "spec/sleeping.csv",
        "alert,traffic,available,min_traffic\nasleep,calls.attempts,calls.load > 0,100\n",
    );
    let cell = |station, hour, attempts, load| Report {
        attempts: [attempts; 4],
        drops: [0; 4],
        load: [load; 4],
        ..report(station, hour)
    };
    world.load(
        "today",
        &[cell(1, 57, 5, 50), cell(1, 58, 90, 50), cell(2, 57, 5, 0), cell(3, 57, 0, 50)],
    );
    let usual = [9, 10, 33, 34]
        .map(|hour| [cell(1, hour, 100, 50), cell(2, hour, 100, 50), cell(3, hour, 10, 50)]);
    world.load("earlier", &usual.concat());
    assert_eq!(episodes(&world, "asleep"), ["1,3420,3480"]);
}

/// A webhook that keeps what it is sent, for as long as the runtime lives.
fn webhook(port: u16) -> (tokio::runtime::Runtime, Arc<Mutex<Vec<Value>>>) {
    let (runtime, told) =
        (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Vec<Value>>>::default());
    let kept = told.clone();
    let routes =
        axum::Router::new().fallback(async move |axum::Json(episodes): axum::Json<Vec<Value>>| {
            kept.lock().unwrap().extend(episodes)
        });
    runtime.spawn(
        axum::serve(
            runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap(),
            routes,
        )
        .into_future(),
    );
    (runtime, told)
}

#[test]
fn a_webhook_is_told_each_change_once_but_not_of_old_episodes() {
    let (world, port) = (World::tiny(), free_port());
    let run = format!("run --webhook http://127.0.0.1:{port}/secret");
    world.deliver(
        "a",
        &[dropping(1, hours_ago(60), [10, 10, 0, 0]), dropping(1, hours_ago(2), [10; 4])],
    );
    let warning = world.ok(&run).stderr;
    assert!(warning.contains("cannot deliver alerts") && !warning.contains("secret"), "{warning}");
    let (_server, told) = webhook(port);
    world.ok(&run);
    world.ok(&run);
    world.deliver("withdrawn", &[report(1, hours_ago(2))]);
    world.ok(&run);
    let told = told.lock().unwrap();
    assert_eq!(
        told.iter().map(|episode| episode["status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["firing", "resolved"]
    );
    assert_eq!(told[0]["alert_id"], told[1]["alert_id"]);
    assert_eq!(episodes(&world, "dropping").len(), 1);
}

#[test]
fn an_episode_between_two_runs_fires_briefly_in_alertmanager_and_only_once() {
    let (world, port) = (World::tiny(), free_port());
    let (_server, told) = webhook(port);
    let run = format!("run --alertmanager http://127.0.0.1:{port}");
    world.deliver(
        "a",
        &[dropping(1, hours_ago(3), [10, 10, 0, 0]), dropping(2, hours_ago(3), [10; 4])],
    );
    world.ok(&run);
    world.deliver("b", &[report(1, hours_ago(2)), report(2, hours_ago(2))]);
    world.ok(&run);
    let state = |alert: &Value| {
        let ends = chrono::DateTime::parse_from_rfc3339(alert["endsAt"].as_str().unwrap()).unwrap();
        let state = match (ends.to_utc() - chrono::Utc::now()).num_minutes() {
            ..=0 => "over",
            1..=10 => "brief",
            _ => "firing",
        };
        format!("{} {state}", alert["labels"]["station"].as_str().unwrap())
    };
    let mut states: Vec<_> = told.lock().unwrap().iter().map(state).collect();
    states.sort();
    assert_eq!(states, ["1 brief", "2 firing", "2 over"]);
}

#[test]
fn an_aggregate_in_a_rule_is_named_as_the_cause() {
    let world = World::tiny();
    world.edit("spec/alerts.csv", "drops >= 10", "sum(drops) >= 10");
    let message = world.exits(78, "run").stderr;
    assert_has(&message, &["alerts.csv", "`sum`", "aggregate"]);
    assert!(!message.contains("AggregateFunction"), "{message}");
}

#[test]
fn watch_outlives_an_outage_and_leaves_an_upload_alone() {
    let (world, port) = (World::tiny(), free_port());
    let (_server, told) = webhook(port);
    std::fs::remove_dir(world.path("inbox")).unwrap();
    let watch = world.start(&format!(
        "watch --poll 0.1 --webhook http://127.0.0.1:{port}/ --metrics-file metrics.prom"
    ));
    eventually("it has met the outage", || world.path("metrics.prom").exists());
    assert_has(&world.read("metrics.prom"), &["ranlake_last_exit_code 75"]);
    let upload = crate::tiny::archive(&[dropping(2, hours_ago(2), [10; 4])]);
    std::fs::create_dir(world.path("inbox")).unwrap();
    std::fs::write(world.path("inbox/slow.tar.gz"), &upload[..upload.len() / 2]).unwrap();
    world.deliver("whole", &[dropping(1, hours_ago(2), [10; 4])]);
    eventually("the first alert arrives", || told.lock().unwrap().len() == 1);
    assert_eq!(world.sql("select archive from archives"), ["whole.tar.gz"]);
    std::fs::write(world.path("inbox/slow.tar.gz"), upload).unwrap();
    eventually("the second alert arrives", || told.lock().unwrap().len() == 2);
    assert_eq!(watch.stop(), Some(0));
}

#[test]
#[ignore = "needs prometheus-alertmanager"]
fn alertmanager_shows_an_episode_until_it_ends() {
    let (world, port) = (World::tiny(), free_port());
    world.write("alertmanager.yml", "route: {receiver: none}\nreceivers: [{name: none}]");
    let options = format!(
        "--config.file=alertmanager.yml --storage.path=data --cluster.listen-address= --web.listen-address=127.0.0.1:{port}"
    );
    let _server = world.server(&format!("prometheus-alertmanager {options}"), port);
    let (run, shown) = (format!("run --alertmanager http://127.0.0.1:{port}"), || {
        http("GET", port, "/api/v2/alerts", &[]).1
    });
    world.deliver(
        "a",
        &[dropping(1, hours_ago(4), [10, 10, 0, 10]), dropping(1, hours_ago(3), [10; 4])],
    );
    assert_eq!(world.ok(&run).stderr, "");
    assert_has(
        &shown(),
        &[r#""alertname":"dropping""#, r#""station":"1""#, r#""severity":"major""#],
    );
    world.deliver("b", &[report(1, hours_ago(2))]);
    assert_eq!(world.ok(&run).stderr, "");
    assert_eq!(shown().trim(), "[]");
}
