//! Inbox and lake in object stores, on servers that the tests start on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::tiny::report;
use crate::world::{World, assert_has, free_port, http};

fn s3(world: &mut World, port: u16) {
    let settings = [
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_MAX_ATTEMPTS", "3"),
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

/// A world whose S3 and Azure give each request's line a status and a body.
fn answering(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> World {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut world, port) = (World::tiny(), listener.local_addr().unwrap().port());
    s3(&mut world, port);
    let azure = format!("AccountName=a;AccountKey=ZHVtbXk=;BlobEndpoint=http://127.0.0.1:{port}/a");
    world.env.push(("AZURE_STORAGE_CONNECTION_STRING", azure));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = answer(request.first().map_or("", String::as_str));
            let (length, last) = (body.len(), body.len().saturating_sub(1));
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\
                 Content-Range: bytes 0-{last}/{length}\r\nETag: t\r\nLast-Modified: {DATE}\r\n\r\n"
            );
            _ = stream.write_all(&[head.as_bytes(), &body].concat());
            // To close with some of the request unread would reset the connection.
            _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    world
}

const DATE: &str = "Mon, 02 Mar 2026 12:00:00 GMT";

#[test]
fn a_store_that_is_down_is_worth_another_try() {
    let mut closed = World::tiny();
    s3(&mut closed, free_port());
    for world in [closed, answering(|_| (503, vec![])), answering(|_| (429, vec![]))] {
        for place in ["inbox", "lake"] {
            let output = world.exits(75, &format!("run --{place} s3://bucket/path"));
            assert_has(&output.stderr, &["unreachable"]);
        }
    }
}

#[test]
fn a_store_that_refuses_needs_a_person() {
    for (scheme, status, code) in [
        ("s3", 403, "AccessDenied"),
        ("s3", 400, "ExpiredToken"),
        ("s3", 404, "NoSuchBucket"),
        ("az", 403, "AuthenticationFailed"),
        ("az", 404, "ContainerNotFound"),
    ] {
        let body = format!("<Error><Code>{code}</Code></Error>");
        let world = answering(move |_| (status, body.clone().into()));
        for command in ["run --inbox", "run --lake", "status --lake"] {
            let output = world.exits(1, &format!("{command} {scheme}://bucket/path"));
            assert_has(&output.stderr, &[code]);
        }
    }
}

#[test]
fn an_odd_key_costs_only_itself() {
    let keys = ["in/", "in//a.bin", "in/a&amp;b.bin", "in/b&#13;.bin", "in/c/", "in/../d.tmp"];
    let file = report(1, 0).bytes();
    let size = file.len();
    let objects = keys.map(|key| {
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size>\
             <LastModified>2026-03-02T12:00:00Z</LastModified></Contents>"
        )
    });
    let blobs = keys.map(|key| {
        format!(
            "<Blob><Name>{key}</Name><Properties><Content-Length>{size}</Content-Length>\
             <Content-Type>x</Content-Type><Last-Modified>{DATE}</Last-Modified></Properties></Blob>"
        )
    });
    for (scheme, listing) in [
        ("s3", format!("<ListBucketResult>{}</ListBucketResult>", objects.concat())),
        (
            "az",
            format!("<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>", blobs.concat()),
        ),
    ] {
        let file = file.clone();
        let world = answering(move |request| {
            if request.contains('?') { (200, listing.clone().into()) } else { (206, file.clone()) }
        });
        let output = world.exits(1, &format!("run --inbox {scheme}://bucket/in"));
        assert_has(&(output.stdout + &output.stderr), &["/a.bin: its key", "b\\r.bin: its key"]);
        assert_eq!(world.sql("select archive, status from archives"), ["a&b.bin,loaded"]);
    }
}
