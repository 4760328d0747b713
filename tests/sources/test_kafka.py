"""Records and notices on a topic load once, and alerts go to one."""

import itertools
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from commands import kill_before_its_commit, loaded, ranlake, report, sql, status
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from servers import Kafka, free_port
from stand_ins import Front, self_signed


def notice(file: Path) -> str:
    return json.dumps({"notificationType": "notifyFileReady", "fileInfoList": [{"fileLocation": file.as_uri()}]})


def test_a_kill_between_fetch_and_commit_loses_and_doubles_nothing(kafka: Kafka) -> None:
    for number in range(200):
        kafka.send(f"{number}.xml", report(f"S{number}", number), partition=number % 4)
    kill_before_its_commit("--inbox", kafka.url())
    ranlake("run", "--inbox", kafka.url())
    assert sql("select count(*), sum(att) from cell") == [f"200,{sum(range(200))}.0"]
    assert status()["inboxes"][0]["lag"] == 0


def test_a_notice_may_come_twice_and_before_its_file(kafka: Kafka, inbox: Path) -> None:
    run = "run", "--inbox", kafka.url(), "--fetch-from", str(inbox)
    (inbox / "a.xml").write_bytes(report("A", 1))
    for name in "aab":
        kafka.send(None, notice(inbox / f"{name}.xml"))
    ranlake(*run)
    assert loaded() == ["A,1.0"]
    (inbox / "b.xml").write_bytes(report("B", 2))
    kafka.send(None, notice(inbox / "a.xml"))
    ranlake(*run)
    assert loaded() == ["A,1.0", "B,2.0"]
    assert sql("select count(*) from archives") == ["2"] and not sql("select reason from quarantine")


def test_expired_offsets_are_reported(kafka: Kafka) -> None:
    kafka.send("first.xml", report("first", 1))
    ranlake("run", "--inbox", kafka.url())
    for number in range(20):
        kafka.send(f"{number}.xml", report(f"S{number}", 1, padding=900_000))
    ranlake("run", "--inbox", kafka.url(), exits=65)
    lost = 21 - len(loaded())
    assert 0 < lost < 20
    assert sql("select reason, detail from quarantine") == [
        f"lost_records,partition 0: the records 1 to {lost} expired before they were read"
    ]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_topic_that_was_made_anew_is_read_from_its_start(kafka: Kafka, count: int) -> None:
    for number in range(2):
        kafka.send(f"old{number}.xml", report(f"old{number}", 1))
    ranlake("run", "--inbox", kafka.url())
    anew = Kafka()
    for number in range(count):
        anew.send(f"new{number}.xml", report(f"new{number}", 10))
    ranlake("run", "--inbox", anew.url(), exits=65)
    anew.send("last.xml", report("last", 100))
    ranlake("run", "--inbox", anew.url())
    assert sql("select sum(att) from cell") == [f"{2 + 10 * count + 100}.0"]
    assert sql("select reason from quarantine") == ["lost_records"]


def test_each_compression_is_read(kafka: Kafka) -> None:
    for compression in "gzip", "lz4", "snappy", "zstd":
        producer = Producer({"bootstrap.servers": kafka.broker, "compression.type": compression})
        producer.produce("pm", report(compression, 1, padding=1000), f"{compression}.xml")
        assert producer.flush(10) == 0
    ranlake("run", "--inbox", kafka.url())
    assert loaded() == ["gzip,1.0", "lz4,1.0", "snappy,1.0", "zstd,1.0"]


def test_the_markers_of_transactions_are_passed_over(kafka: Kafka) -> None:
    producer = Producer({"bootstrap.servers": kafka.broker, "transactional.id": "test"})
    producer.init_transactions(30)
    for numbers in range(1), range(1, 5):
        for number in numbers:
            producer.begin_transaction()
            producer.produce("pm", report(f"S{number}", number), f"{number}.xml", partition=0)
            producer.commit_transaction(30)
        ranlake("run", "--inbox", kafka.url())
        assert len(loaded()) == numbers.stop and status()["inboxes"][0]["lag"] == 0


def withholding(kafka: Kafka, is_withheld: Callable[[int], bool]) -> Front:
    """Sends four records, and answers a fetch from a withheld offset with none."""

    def fetch_from_the_end(request: bytes) -> bytes:
        # In version 10, the offset comes before the log's start, a size and the forgotten topics.
        is_fetch, offset = int.from_bytes(request[:2]) == 1, int.from_bytes(request[-24:-16])
        if not (is_fetch and is_withheld(offset)):
            return request
        # The client's name ends the header, and a replica's number comes before the wait.
        wait = request.index(b"ranlake") + len(b"ranlake") + 4
        return request[:wait] + bytes(4) + request[wait + 4 : -24] + (4).to_bytes(8) + request[-16:]

    for name in "ABCD":
        kafka.send(f"{name}.xml", report(name, 1))
    front = Front(kafka.port)
    front.change_request = fetch_from_the_end
    return front


def test_a_broker_that_withholds_records_is_asked_again_by_the_next_run(kafka: Kafka) -> None:
    front = withholding(kafka, lambda offset: offset < 2)
    assert "does not give record 0" in ranlake("run", "--inbox", front.url, exits=75).stderr
    ranlake("run", "--inbox", kafka.url())
    assert loaded() == ["A,1.0", "B,1.0", "C,1.0", "D,1.0"]


def test_a_few_empty_answers_pass_over_no_record(kafka: Kafka) -> None:
    fetches = itertools.count()
    ranlake("run", "--inbox", withholding(kafka, lambda _: next(fetches) < 3).url)
    assert loaded() == ["A,1.0", "B,1.0", "C,1.0", "D,1.0"]


def test_tls_takes_only_a_trusted_broker(kafka: Kafka, monkeypatch: pytest.MonkeyPatch) -> None:
    kafka.send("a.xml", report("A", 1))
    front = Front(kafka.port, self_signed(Path("broker.pem")))
    monkeypatch.setenv("RANLAKE_KAFKA_TLS", "true")
    assert "SSL_CERT_FILE" in ranlake("run", "--inbox", front.url, exits=1).stderr
    monkeypatch.setenv("SSL_CERT_FILE", "broker.pem")
    ranlake("run", "--inbox", front.url)
    assert loaded() == ["A,1.0"]


@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "scram-sha-512"])
def test_sasl_logs_in(kafka: Kafka, mechanism: str, monkeypatch: pytest.MonkeyPatch) -> None:
    kafka.send("a.xml", report("A", 1))
    front = Front(kafka.port)
    front.password = "opensesame"
    assert "SASL" in ranlake("run", "--inbox", front.url, exits=75).stderr
    for name, value in ("SASL", mechanism), ("USER", "pm"), ("PASSWORD", "another"):
        monkeypatch.setenv(f"RANLAKE_KAFKA_{name}", value)
    assert "RANLAKE_KAFKA_PASSWORD" in ranlake("run", "--inbox", front.url, exits=1).stderr
    monkeypatch.setenv("RANLAKE_KAFKA_PASSWORD", "opensesame")
    monkeypatch.setenv("RANLAKE_LOG", "trace")
    assert "opensesame" not in ranlake("run", "--inbox", front.url).stderr
    assert loaded() == ["A,1.0"]


def test_any_broker_of_a_list_will_do(kafka: Kafka) -> None:
    kafka.send("a.xml", report("A", 1))
    ranlake("run", "--inbox", kafka.url().replace("//", f"//127.0.0.1:{free_port()},"))
    assert loaded() == ["A,1.0"]


def test_a_key_that_the_specs_own_patterns_exclude_is_named(kafka: Kafka) -> None:
    ranlake("spec", "export", "3gpp", "spec")
    settings = Path("spec/spec.toml")
    settings.write_text(settings.read_text().replace("[source]", '[source]\nmembers = ["*.xml"]'))
    kafka.send("a.xml", report("A", 1))
    kafka.send("gnb1", report("B", 2))
    ranlake("run", "--spec", "spec", "--inbox", kafka.url(), exits=65)
    assert sql("select archive, reason from quarantine") == ["gnb1,no_match"]
    settings.write_text(settings.read_text().replace('"*.xml"', '"*"'))
    ranlake("reprocess", "--quarantined", "--spec", "spec", "--inbox", kafka.url())
    assert loaded() == ["A,1.0", "B,2.0"] and not sql("select reason from quarantine")


def test_alerts_go_to_a_topic_under_their_ids(kafka: Kafka, inbox: Path) -> None:
    ranlake("spec", "export", "3gpp", "spec")
    Path("spec/alerts.csv").write_text("alert,item,where\nbusy,cell,att > 5\n")
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)
    (inbox / "a.xml").write_bytes(report("A", 9, start=start))
    ranlake("run", "--spec", "spec", "--inbox", "inbox", "--webhook", kafka.url("alerts"))
    consumer = Consumer({"bootstrap.servers": kafka.broker, "group.id": "test"})
    consumer.assign([TopicPartition("alerts", partition, OFFSET_BEGINNING) for partition in range(4)])
    record = consumer.poll(10)
    assert [record.key().decode()] == sql("select alert_id from alerts")
    assert {"alert": "busy", "station": "A", "status": "firing"}.items() <= json.loads(record.value()).items()
