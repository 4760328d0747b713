"""Real servers on loopback, for the tests and for benches/sources.py."""

import getpass
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import CDLL, c_char_p, c_void_p
from pathlib import Path
from queue import SimpleQueue

from confluent_kafka import Producer, cimpl

# Only librdkafka's C interface can stop a broker of the mock cluster, or move a partition's leader.
LIBRDKAFKA = CDLL(cimpl.__file__)
LIBRDKAFKA.rd_kafka_new.restype = LIBRDKAFKA.rd_kafka_mock_cluster_new.restype = c_void_p
LIBRDKAFKA.rd_kafka_mock_cluster_bootstraps.restype = c_char_p


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(holds: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command: Sequence[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


class Relay:
    """Stands between a client and a server. It can delay each way, and drop a connection after so many bytes."""

    def __init__(self, server_port: int) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = int(self.listener.getsockname()[1])
        self.delay, self.drop_after, self.connections = 0.0, float("inf"), 0
        threading.Thread(target=self.accept, args=[server_port], daemon=True).start()

    def accept(self, server_port: int) -> None:
        while True:
            client, server = self.listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))
            self.connections += 1
            for source, sink in (client, server), (server, client):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                under_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
                threading.Thread(target=self.read, args=[source, under_way], daemon=True).start()
                threading.Thread(target=self.write, args=[sink, under_way], daemon=True).start()

    def read(self, source: socket.socket, under_way: SimpleQueue[tuple[float, bytes]]) -> None:
        passed = 0
        with suppress(OSError):
            while passed < self.drop_after and (piece := source.recv(1 << 16)):
                under_way.put((time.monotonic() + self.delay, piece))
                passed += len(piece)
        under_way.put((0, b""))

    def write(self, sink: socket.socket, under_way: SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            for due, piece in iter(under_way.get, (0, b"")):
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_RDWR)


class Sftp:
    """OpenSSH, which serves this machine's files, directly and through a relay."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.relay = Relay(self.port)
        self.key, self.known_hosts, self.settings = folder / "user", folder / "known", folder / "sshd"
        for key in folder / "host", self.key:
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        host_key = (folder / "host.pub").read_text()
        self.known_hosts.write_text("".join(f"[127.0.0.1]:{port} {host_key}" for port in (self.port, self.relay.port)))
        self.settings.write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {self.key}.pub\n"
            "StrictModes no\nPidFile none\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
        )
        self.environment = {"RANLAKE_SFTP_KEY": str(self.key), "RANLAKE_SFTP_KNOWN_HOSTS": str(self.known_hosts)}

    def url(self, folder: Path, relayed: bool = True) -> str:
        return f"sftp://{getpass.getuser()}@127.0.0.1:{self.relay.port if relayed else self.port}{folder}"

    @contextmanager
    def serving(self) -> Iterator[None]:
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        with running(["/usr/sbin/sshd", "-D", "-f", self.settings]):
            wait_until(lambda: is_open(self.port))
            yield


class Kafka:
    """librdkafka's mock cluster. A topic has four partitions, which keep about 5 MiB each.

    Brokers are numbered from 1, and URLs name broker 1.
    """

    def __init__(self, brokers: int = 1) -> None:
        owner = c_void_p(LIBRDKAFKA.rd_kafka_new(0, None, None, 0))
        self.cluster = c_void_p(LIBRDKAFKA.rd_kafka_mock_cluster_new(owner, brokers))
        addresses: str = LIBRDKAFKA.rd_kafka_mock_cluster_bootstraps(self.cluster).decode()
        self.broker = addresses.split(",")[0]
        self.port = int(self.broker.split(":")[1])
        # A record that is sent again to a new leader must not be stored twice.
        retries = {"enable.idempotence": brokers > 1}
        self.producer = Producer({"bootstrap.servers": addresses, "log_level": 0, "linger.ms": 0, **retries})

    def mock(self, function: str, *arguments: int | bytes) -> None:
        assert getattr(LIBRDKAFKA, f"rd_kafka_mock_{function}")(self.cluster, *arguments) == 0

    def lead(self, partition: int, broker: int) -> None:
        self.mock("partition_set_leader", b"pm", partition, broker)

    def stop(self, broker: int) -> None:
        self.mock("broker_set_down", broker)

    def url(self, topic: str = "pm") -> str:
        self.producer.list_topics(topic, timeout=10)
        return f"kafka://{self.broker}/{topic}"

    def send(self, key: str | None, value: bytes | str, partition: int = 0, topic: str = "pm") -> None:
        self.producer.produce(topic, value, key, partition=partition)
        assert self.producer.flush(10) == 0
