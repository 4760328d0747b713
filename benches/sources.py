"""Measures SFTP and Kafka inboxes on loopback. docs/performance.md has the method.

RANLAKE=target/release/ranlake PYTHONPATH=tests/sources python benches/sources.py sftp|listing|alert|stream [MINUTES]
"""

import getpass
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from commands import RANLAKE, ranlake, report, sql
from servers import Kafka, Sftp, running, wait_until


def timed(command: str) -> float:
    start = time.monotonic()
    subprocess.run(command, shell=True, check=True, capture_output=True)
    return time.monotonic() - start


def deliver(folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.xml").write_bytes(report(f"S{number}", number, padding=4000))
    # A file is read only once its second is over.
    time.sleep(2)
    return folder


def sftp(server: Sftp) -> None:
    """Through the relay, `sftp` takes four round trips for each file, so it gets fewer."""
    server.relay.delay = 0.01
    for count, relayed, runs in (10_000, False, 3), (500, True, 1):
        inbox = deliver(Path(f"inbox-{count}").absolute(), count)
        port = server.relay.port if relayed else server.port
        copy = f"sftp -qr -i {server.key} -o UserKnownHostsFile={server.known_hosts} -P {port}"
        peer = f"{copy} {getpass.getuser()}@127.0.0.1:{inbox} copy && {RANLAKE} run --inbox copy"
        times: dict[str, list[float]] = {peer: [], f"{RANLAKE} run --inbox {server.url(inbox, relayed)}": []}
        for command in runs * list(times):
            timed("rm -rf lake copy && sync")
            times[command].append(timed(command))
            assert sql("select count(*) from cell") == [str(count)]
        theirs, ours = map(statistics.median, times.values())
        print(f"{count} files, {20 * relayed} ms: {ours:.2f} s, {ours / theirs:.2f} times `sftp -r` and a local run")


def listing(server: Sftp) -> None:
    for count in 25_000, 100_000:
        shutil.rmtree("lake", ignore_errors=True)
        run = f"{RANLAKE} run --inbox {server.url(deliver(Path(f'inbox-{count}').absolute(), count), relayed=False)}"
        timed(run)
        print(f"a look at {count} known files: {statistics.median(timed(run) for _ in range(3)):.2f} s")


def alert() -> None:
    kafka, start = Kafka(), datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)
    ranlake("spec", "export", "3gpp", "spec")
    Path("spec/alerts.csv").write_text("alert,item,where\nbusy,cell,att > 5\n")
    with socket.create_server(("127.0.0.1", 0)) as webhook:
        receiver = f"http://127.0.0.1:{webhook.getsockname()[1]}"
        with running([RANLAKE, "watch", "--spec", "spec", "--inbox", kafka.url(), "--webhook", receiver]):
            for number in range(5):
                time.sleep(2 + number / 5)
                sent = time.monotonic()
                kafka.send(f"{number}.xml", report(f"S{number}", 9, start=start))
                with webhook.accept()[0] as request:
                    print(f"an alert arrives {time.monotonic() - sent:.2f} s after its record")
                    request.recv(1 << 16)
                    request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


def members(inbox: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(inbox.rglob("*.tar.gz")):
        with tarfile.open(path) as archive:
            yield from ((member.name, file.read()) for member in archive if (file := archive.extractfile(member)))


def stream(minutes: int, stations: int = 1000, records_a_second: int = 75) -> None:
    """Sends at a steady rate, and to eight topics, since one of the mock's holds only two seconds of it."""
    kafka, count = Kafka(), minutes * 60 * records_a_second
    hours = [f"{datetime(2026, 3, 2) + timedelta(hours=hour):%FT%H}" for hour in range(-(-count // stations))]
    scenario = "--spec", "reference", "--stations", str(stations), "--from", hours[0], "--to", hours[-1]
    ranlake("generate", "--inbox", "inbox", *scenario)
    topics = [f"pm{number}" for number in range(8)]
    inboxes = [f"--inbox={topic}={kafka.url(topic)}" for topic in topics]
    with running([RANLAKE, "watch", "--spec", "reference", *inboxes]) as watch:
        start = time.monotonic() + 2
        for number, (name, content) in zip(range(count), members(Path("inbox")), strict=False):
            time.sleep(max(0, start + number / records_a_second - time.monotonic()))
            kafka.send(name, content, partition=number % 4, topic=topics[number // 4 % 8])
            if (number + 1) % (60 * records_a_second) == 0:
                print(*re.findall(r"Vm(?:RSS|HWM):.*", Path(f"/proc/{watch.pid}/status").read_text()), flush=True)
        wait_until(lambda: sql("select count(*) from files") == [str(count)])
        seconds = time.monotonic() - start
    print(f"{count} records, and {int(sql('select sum(rows) from files')[0]) / seconds:,.0f} rows a second")


def main(name: str, minutes: str = "10") -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        server = Sftp(Path(folder))
        os.environ.update(server.environment, RANLAKE_SPEC="3gpp", RANLAKE_LAKE="lake")
        benches: dict[str, Callable[[], None]] = {
            "sftp": lambda: sftp(server),
            "listing": lambda: listing(server),
            "alert": alert,
            "stream": lambda: stream(int(minutes)),
        }
        with server.serving():
            benches[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
