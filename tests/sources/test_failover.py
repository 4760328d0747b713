"""A topic on several brokers, one of which fails."""

import pytest
from commands import RANLAKE, loaded, ranlake, report, sql, status
from servers import Kafka, running, wait_until

PARTITIONS = range(3)
BOTH_ROUNDS = ["A0,1.0", "A1,1.0", "A2,1.0", "B0,2.0", "B1,2.0", "B2,2.0"]


@pytest.fixture
def kafka() -> Kafka:
    """Three brokers, each of which leads one partition: broker 1 leads partition 0, and so on."""
    cluster = Kafka(brokers=3)
    cluster.mock("topic_create", b"pm", len(PARTITIONS), 3)
    for partition in PARTITIONS:
        cluster.lead(partition, broker=partition + 1)
    return cluster


def send_to_each_partition(kafka: Kafka, prefix: str, att: int) -> None:
    for partition in PARTITIONS:
        kafka.send(f"{prefix}{partition}.xml", report(f"{prefix}{partition}", att), partition)


def test_a_run_waits_for_a_partition_whose_leader_is_down(kafka: Kafka) -> None:
    url = kafka.url()
    send_to_each_partition(kafka, "A", 1)
    ranlake("run", "--inbox", url)
    send_to_each_partition(kafka, "B", 2)
    kafka.stop(broker=3)
    assert "cannot reach" in ranlake("run", "--inbox", url, exits=75).stderr
    kafka.lead(partition=2, broker=2)
    ranlake("run", "--inbox", url)
    assert loaded() == BOTH_ROUNDS and not sql("select reason from quarantine")


@pytest.mark.parametrize("failing", [1, 3], ids=["the broker in the URL", "another"])
def test_watch_follows_a_partition_to_its_next_leader(kafka: Kafka, failing: int) -> None:
    url = kafka.url()
    send_to_each_partition(kafka, "A", 1)
    ranlake("run", "--inbox", url)
    with running([RANLAKE, "watch", "--inbox", url]):
        kafka.send("B1.xml", report("B1", 2), 1)
        wait_until(lambda: len(loaded()) == 4)
        kafka.stop(failing)
        kafka.lead(partition=failing - 1, broker=2)
        kafka.send("B0.xml", report("B0", 2), 0)
        kafka.send("B2.xml", report("B2", 2), 2)
        wait_until(lambda: len(loaded()) == 6)
    assert loaded() == BOTH_ROUNDS and not sql("select reason from quarantine")
    assert status()["inboxes"][0]["lag"] == 0
