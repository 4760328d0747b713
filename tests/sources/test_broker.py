"""Against a whole broker, with SASL. It takes `cargo install tansu@0.6.0 --locked --features libsql`."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from commands import kill_before_its_commit, loaded, ranlake, report, sql
from confluent_kafka import Producer
from servers import free_port, is_open, running, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("tansu"), reason="tansu is not installed")


class Broker:
    def __init__(self) -> None:
        self.port = free_port()
        self.address, self.url = f"tcp://127.0.0.1:{self.port}", f"kafka://127.0.0.1:{self.port}/pm"

    @contextmanager
    def serving(self, *more: str) -> Iterator[None]:
        places = "--listener-url", self.address, "--advertised-listener-url", self.address
        with running(["tansu", "broker", *places, "--storage-engine", "sqlite://broker.db", *more]):
            wait_until(lambda: is_open(self.port))
            yield

    def manage(self, command: str) -> None:
        subprocess.run(["tansu", *command.split(), "--broker", self.address], check=True)

    def send(self, numbers: range, padding: int = 0) -> None:
        producer = Producer(
            {
                "bootstrap.servers": f"127.0.0.1:{self.port}",
                "message.max.bytes": 10 << 20,
            }
        )
        for number in numbers:
            producer.produce("pm", report(f"S{number}", number, padding), f"{number}.xml")
        assert producer.flush(30) == 0


def test_records_load_once_across_a_kill_and_a_restart() -> None:
    broker = Broker()
    with broker.serving():
        broker.manage("topic create pm --partitions 3")
        broker.send(range(200))
        kill_before_its_commit("--inbox", broker.url)
        ranlake("run", "--inbox", broker.url)
        broker.send(range(200, 300))
    ranlake("run", "--inbox", broker.url, exits=75)
    with broker.serving():
        ranlake("run", "--inbox", broker.url)
    assert sql("select count(*), sum(att) from cell") == [f"300,{sum(range(300))}.0"]
    assert not sql("select reason from quarantine")


def test_a_deleted_and_created_topic_is_read_from_its_start() -> None:
    broker = Broker()
    with broker.serving():
        broker.manage("topic create pm --partitions 1")
        broker.send(range(3))
        ranlake("run", "--inbox", broker.url)
        broker.manage("topic delete pm")
        broker.manage("topic create pm --partitions 1")
        broker.send(range(3, 10))
        ranlake("run", "--inbox", broker.url, exits=65)
    assert len(loaded()) == 10


def test_a_record_that_is_larger_than_a_fetch_loads() -> None:
    broker = Broker()
    with broker.serving():
        broker.manage("topic create pm --partitions 1")
        broker.send(range(2), padding=4_500_000)
        ranlake("run", "--inbox", broker.url)
        broker.send(range(2, 3))
        ranlake("run", "--inbox", broker.url)
    assert loaded() == ["S0,0.0", "S1,1.0", "S2,2.0"]


@pytest.mark.parametrize("bits", [256, 512])
def test_scram_logs_in(bits: int, monkeypatch: pytest.MonkeyPatch) -> None:
    broker = Broker()
    with broker.serving():
        broker.manage("topic create pm")
        broker.manage(f"user create pm opensesame --mechanism scram{bits}")
        broker.send(range(1, 2))
    with broker.serving("--authentication"):
        ranlake("run", "--inbox", broker.url, exits=75)
        for name, value in ("SASL", f"scram-sha-{bits}"), ("USER", "pm"), ("PASSWORD", "another"):
            monkeypatch.setenv(f"RANLAKE_KAFKA_{name}", value)
        assert "RANLAKE_KAFKA_PASSWORD" in ranlake("run", "--inbox", broker.url, exits=1).stderr
        monkeypatch.setenv("RANLAKE_KAFKA_PASSWORD", "opensesame")
        monkeypatch.setenv("RANLAKE_LOG", "trace")
        assert "opensesame" not in ranlake("run", "--inbox", broker.url).stderr
    assert loaded() == ["S1,1.0"]
