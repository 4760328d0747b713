"""Records and notices on a topic load once, and alerts go to one."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from commands import kill_before_its_commit, loaded, ranlake, report, sql, status
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from servers import Kafka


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
