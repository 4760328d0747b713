//! Inbox and lake in object stores, on servers that the tests start on loopback.

use crate::world::{World, assert_has, free_port, http};

fn s3(world: &mut World, port: u16) {
    let settings = [
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ALLOW_HTTP", "true"),
    ];
    world.env.extend(settings.map(|(name, value)| (name, value.into())));
    world.env.push(("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")));
}

/// Loads, overlaps, corrects, reprocesses and merges.
fn live_in(mut world: World, bucket: &str) {
    world.env.extend([
        ("RANLAKE_INBOX", format!("{bucket}/inbox")),
        ("RANLAKE_LAKE", format!("{bucket}/lake")),
    ]);
    let generate = |more| world.ok(&format!("generate --stations 3 --from 2026-03-02T09 {more}"));
    generate("--to 2026-03-02T11");
    for mut run in [(); 2].map(|()| world.start("run")) {
        assert!(matches!(run.0.wait().unwrap().code(), Some(0 | 75)));
    }
    // Stores keep modification times to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    generate("--seed 1");
    for command in ["run", "reprocess --from 2026-03-02 --to 2026-03-02", "maintain"] {
        assert_eq!(world.ok(command).stderr, "");
    }
    let sums = "select count(*), sum(attempts), (select sum(attempts) from calls_day) from calls";
    let stored = world.sql(sums);
    generate("--to 2026-03-02T11 --inbox inbox");
    generate("--seed 1 --inbox inbox");
    world.env.extend([("RANLAKE_INBOX", "inbox".into()), ("RANLAKE_LAKE", "lake".into())]);
    world.ok("run");
    assert_eq!(stored, world.sql(sums));
    assert!(stored[0].starts_with("108,"));
}

#[test]
#[ignore = "needs moto_server"]
fn s3_holds_inbox_and_lake() {
    let (mut world, port) = (World::tiny(), free_port());
    s3(&mut world, port);
    let _server = world.server(&format!("moto_server -H 127.0.0.1 -p {port}"), port);
    assert_eq!(http("PUT", port, "/bucket", &[]).0, 200);
    live_in(world, "s3://bucket");
}

#[test]
#[ignore = "needs azurite-blob, and azure-storage-blob from PyPI"]
fn azure_holds_inbox_and_lake() {
    let (mut world, port) = (World::tiny(), free_port());
    let endpoint = format!("http://127.0.0.1:{port}/dummy");
    world.env.extend([
        ("AZURITE_ACCOUNTS", "dummy:ZHVtbXk=".into()),
        ("AZURE_STORAGE_ACCOUNT_NAME", "dummy".into()),
        ("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk=".into()),
        ("AZURE_STORAGE_ENDPOINT", endpoint.clone()),
        ("AZURE_ALLOW_HTTP", "true".into()),
    ]);
    let _server = world.server(&format!("azurite-blob --blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --disableTelemetry --skipApiVersionCheck"), port);
    let create = format!(
        "from azure.storage.blob import BlobServiceClient as C; C('{endpoint}', {{'account_name': 'dummy', 'account_key': 'ZHVtbXk='}}).create_container('bucket')"
    );
    assert!(world.command("python3").args(["-c", &create]).status().unwrap().success());
    live_in(world, "az://bucket");
}

#[test]
fn a_store_that_is_down_is_worth_another_try() {
    let mut world = World::tiny();
    s3(&mut world, free_port());
    assert_has(&world.exits(75, "run --lake s3://bucket/lake").stderr, &["unreachable"]);
}
