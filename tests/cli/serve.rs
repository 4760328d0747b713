//! The page's API. `tests/page` drives the page itself.

use std::time::Duration;

use crate::named::{block, built_in, xml};
use crate::tiny::report;
use crate::world::{Process, RANLAKE, World, assert_has, free_port, http};

fn serve(world: &World, more: &str) -> (Process, u16) {
    let port = free_port();
    (world.server(&format!("{RANLAKE} serve --listen 127.0.0.1:{port}{more}"), port), port)
}

const DAY: &str = "from=2026-03-02&to=2026-03-02";

#[test]
fn every_query_answers_on_an_empty_lake_and_then_shows_a_new_run() {
    let world = World::tiny();
    let (server, port) = serve(&world, "");
    let get = |path: &str| http("GET", port, path, &[]);
    let queries =
        ["completeness", "kpi", "missing", "alerts"].map(|query| format!("/api/{query}?{DAY}"));
    for path in
        queries.iter().map(String::as_str).chain(["/api/runs", "/api/quarantine", "/api/catalog"])
    {
        assert_eq!(get(path), (200, "[]\n".into()), "{path}");
    }
    assert!(!world.path("lake").exists());
    world.load("a", &[report(1, 0)]);
    assert_has(&get(&queries[1]).1, &[r#""ts":"2026-03-02T00:00:00+01:00","drop_rate":1.0"#]);
    assert_has(
        &get(&format!("/api/counter?{DAY}&station=1&item=power&field=watts")).1,
        &[r#""watts":12.3"#],
    );
    assert_has(&get("/metrics").1, &["ranlake_open_alerts 0"]);
    assert_eq!(get("/healthz").0, 200);
    assert_eq!(server.stop(), Some(0));
}

#[test]
fn a_bad_parameter_is_named() {
    let world = World::tiny();
    world.load("a", &[report(1, 0)]);
    let (_server, port) = serve(&world, "");
    let cases = [
        ("kpi?from=soon&to=2026-03-02", "`from`"),
        ("kpi?from=2020-01-01&to=2026-03-02", "`to`"),
        ("kpi?DAY&kpi=nope", "`kpi`"),
        ("kpi?DAY&by=1;drop", "`by`"),
        ("kpi?DAY&worst=-1", "`worst`"),
        ("kpi?DAY&where=true", "`where`"),
        ("kpi?DAY&attribute=region", "`attribute`: there is no such parameter"),
        ("kpi?DAY&attribute=station&value=1", "there is no such parameter"),
        ("counter?DAY&station=1&item=../files&field=a", "`item`"),
        ("counter?DAY&item=calls&field=drops", "`station`"),
        ("runs?format=xls", "`format`"),
    ];
    for (query, name) in cases {
        let (status, body) = http("GET", port, &format!("/api/{}", query.replace("DAY", DAY)), &[]);
        assert!(status == 400 && body.contains(name), "{query}: {status} {body}");
    }
    assert_eq!(http("POST", port, "/api/runs", &[]).0, 405);
}

#[test]
fn names_from_files_stay_text_in_queries_and_downloads() {
    let world = built_in();
    let content = r#"<measTypes>a</measTypes><measValue measObjLdn="=cmd()"><measResults>-1</measResults></measValue>"#;
    world.write("inbox/a.xml", xml("x' or '1'='1", &block("g", content)));
    world.write("inbox/b.xml", xml("x", &block("g", content)));
    world.ok("run");
    let (_server, port) = serve(&world, "");
    let csv = http(
        "GET",
        port,
        &format!("/api/counter?{DAY}&item=g&field=a&format=csv&station=x' or '1'%3D'1"),
        &[],
    )
    .1;
    assert_eq!(csv, "ts,period,object,a\n2026-03-02T09:00:00Z,900,'=cmd(),-1.0\n");
}

#[test]
fn other_hosts_need_a_token() {
    let world = World::tiny();
    assert_has(&world.exits(2, "serve --listen 0.0.0.0:0").stderr, &["RANLAKE_TOKEN"]);
    let ((_open, open), (_guarded, guarded)) =
        (serve(&world, ""), serve(&world, " --token s3cret"));
    let status = |port, header| http("GET", port, "/api/runs", &[header]).0;
    assert_eq!(
        [status(open, ("host", "localhost:1")), status(open, ("host", "localhost.example"))],
        [200, 403]
    );
    let given = ["Bearer s3cret", "Basic dXNlcjpzM2NyZXQ=", "Bearer s3cre", ""];
    assert_eq!(given.map(|value| status(guarded, ("authorization", value))), [200, 200, 401, 401]);
}

#[test]
fn an_edit_of_the_spec_is_noticed_though_it_keeps_the_size_and_the_time() {
    let world = World::tiny();
    let (_server, port) = serve(&world, "");
    let status = || http("GET", port, "/api/status", &[]).1;
    assert_has(&status(), &["Europe/Berlin"]);
    // After two seconds without a change, the server only looks at the files' metadata.
    std::thread::sleep(Duration::from_millis(2100));
    assert_has(&status(), &["Europe/Berlin"]);

    let path = world.path("spec/spec.toml");
    let modified = path.metadata().unwrap().modified().unwrap();
    world.edit("spec/spec.toml", "Europe/Berlin", "Europe/Vienna");
    std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    assert_has(&status(), &["Europe/Vienna", r#""spec_mistake":null"#]);

    world.edit("spec/spec.toml", "Europe/Vienna", "Europe/Nobody");
    for _ in 0..2 {
        assert_has(&status(), &[r#""timezone":"Europe/Vienna""#, r#""spec_mistake":""#]);
    }
}
