"""A topic on several brokers, one of which fails."""

from ctypes import CDLL, c_char_p, c_void_p

import pytest
from commands import RANLAKE, loaded, ranlake, report, sql, status
from confluent_kafka import Producer, cimpl
from servers import Kafka, running, wait_until

LIBRDKAFKA = CDLL(cimpl.__file__)
LIBRDKAFKA.rd_kafka_new.restype = LIBRDKAFKA.rd_kafka_mock_cluster_new.restype = c_void_p
LIBRDKAFKA.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
PARTITIONS = range(3)


class ThreeBrokers(Kafka):
    """Broker 1 is the one in the URL, and each leads a partition. Only librdkafka's C interface can stop one."""

    def __init__(self) -> None:
        owner = c_void_p(LIBRDKAFKA.rd_kafka_new(0, None, None, 0))
        self.cluster = c_void_p(LIBRDKAFKA.rd_kafka_mock_cluster_new(owner, 3))
        self.mock("topic_create", b"pm", len(PARTITIONS), 3)
        for partition in PARTITIONS:
            self.lead(partition, broker=partition + 1)
        brokers = LIBRDKAFKA.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.broker = brokers.split(",")[0]
        self.producer = Producer({"bootstrap.servers": brokers, "log_level": 0, "enable.idempotence": True})

    def mock(self, function: str, *arguments: int | bytes) -> None:
        assert getattr(LIBRDKAFKA, f"rd_kafka_mock_{function}")(self.cluster, *arguments) == 0

    def lead(self, partition: int, broker: int) -> None:
        self.mock("partition_set_leader", b"pm", partition, broker)

    def stop(self, broker: int) -> None:
        self.mock("broker_set_down", broker)

    def send_to_each_partition(self, prefix: str, att: int) -> None:
        for partition in PARTITIONS:
            self.send(f"{prefix}{partition}.xml", report(f"{prefix}{partition}", att), partition)


BOTH_ROUNDS = ["A0,1.0", "A1,1.0", "A2,1.0", "B0,2.0", "B1,2.0", "B2,2.0"]


def test_a_run_waits_for_a_partition_whose_leader_is_down() -> None:
    kafka = ThreeBrokers()
    url = kafka.url()
    kafka.send_to_each_partition("A", 1)
    ranlake("run", "--inbox", url)
    kafka.send_to_each_partition("B", 2)
    kafka.stop(broker=3)
    assert "cannot reach" in ranlake("run", "--inbox", url, exits=75).stderr
    kafka.lead(partition=2, broker=2)
    ranlake("run", "--inbox", url)
    assert loaded() == BOTH_ROUNDS and not sql("select reason from quarantine")


@pytest.mark.parametrize("failing", [1, 3], ids=["the broker in the URL", "another"])
def test_watch_follows_a_partition_to_its_next_leader(failing: int) -> None:
    kafka = ThreeBrokers()
    url = kafka.url()
    kafka.send_to_each_partition("A", 1)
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
