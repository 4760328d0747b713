"""Servers on loopback that the others cannot be: a broker with TLS or a fault, and SFTP with a password."""

import asyncio
import ssl
import subprocess
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import asyncssh
from scramp import ScramException, ScramMechanism
from servers import free_port

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


def start(server: Coroutine[Any, Any, object]) -> object:
    return asyncio.run_coroutine_threadsafe(server, LOOP).result()


class Front:
    """Stands before a broker, and puts its own address where the broker's answers have theirs."""

    def __init__(self, broker_port: int, tls: ssl.SSLContext | None = None) -> None:
        self.broker_port, self.port = broker_port, free_port()
        self.url = f"kafka://127.0.0.1:{self.port}/pm"
        self.change_request: Callable[[bytes], bytes] = bytes
        self.password: str | None = None
        self.server = start(asyncio.start_server(self.relay, "127.0.0.1", self.port, ssl=tls))

    async def relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self.broker_port)
        theirs, ours = (b"127.0.0.1" + port.to_bytes(4) for port in (self.broker_port, self.port))
        if self.password and not await log_in(from_client, to_client, from_broker, to_broker, self.password):
            return to_client.close()
        await asyncio.gather(
            pass_messages(from_client, to_broker, self.change_request),
            pass_messages(from_broker, to_client, lambda answer: answer.replace(theirs, ours)),
        )


async def log_in(
    from_client: asyncio.StreamReader,
    to_client: asyncio.StreamWriter,
    from_broker: asyncio.StreamReader,
    to_broker: asyncio.StreamWriter,
    password: str,
) -> bool:
    """Answers SASL for the user `pm`, which the mock cluster cannot. SCRAM is scramp's."""

    async def read(source: asyncio.StreamReader) -> bytes:
        return await source.readexactly(int.from_bytes(await source.readexactly(4)))

    def sized(data: bytes) -> bytes:
        return len(data).to_bytes(4) + data

    async def exchange(key: int, answer: Callable[[bytes], bytes]) -> None:
        request = await read(from_client)
        if int.from_bytes(request[:2]) != key:
            raise ConnectionError
        to_client.write(sized(request[4:8] + answer(request[10 + int.from_bytes(request[8:10]) :])))

    def step(body: bytes) -> bytes:
        try:
            return bytes(2) + b"\xff\xff" + sized(steps.pop(0)(body[4:].decode()).encode()) + bytes(8)
        except ScramException:
            return (58).to_bytes(2) + b"\xff\xff" + bytes(12)

    def plain(message: str) -> str:
        if message != f"\0pm\0{password}":
            raise ScramException("a wrong password")
        return ""

    def choose(body: bytes) -> bytes:
        if body[2:] == b"PLAIN":
            steps.append(plain)
        else:
            mechanism = ScramMechanism(body[2:].decode())
            scram = mechanism.make_server(lambda _: mechanism.make_auth_info(password, 4096))
            steps.append(lambda message: scram.set_client_first(message) or scram.get_server_first())
            steps.append(lambda message: scram.set_client_final(message) or scram.get_server_final())
        return bytes(6)

    steps: list[Callable[[str], str]] = []
    to_broker.write(sized(await read(from_client)))
    to_client.write(sized(await read(from_broker)))
    with suppress(ConnectionError, asyncio.IncompleteReadError):
        await exchange(17, choose)
        while steps:
            await exchange(36, step)
        return True
    return False


def self_signed(certificate: Path) -> ssl.SSLContext:
    key = certificate.with_suffix(".key")
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return context


async def pass_messages(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, change: Callable[[bytes], bytes]
) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        while length := await source.readexactly(4):
            sink.write(length + change(await source.readexactly(int.from_bytes(length))))
    sink.close()


class PasswordSftp:
    """AsyncSSH, which serves one folder, since OpenSSH takes only the passwords of the system's own users."""

    def __init__(self, folder: Path, password: str, only_as_a_question: bool) -> None:
        class Login(asyncssh.SSHServer):
            def password_auth_supported(self) -> bool:
                return True

            def validate_password(self, username: str, given: str) -> bool:
                return (username, given) == ("pm", password)

        async def listen() -> object:
            return await asyncssh.listen(
                "127.0.0.1",
                port,
                server_factory=Login,
                server_host_keys=[key],
                password_auth=not only_as_a_question,
                kbdint_auth=only_as_a_question,
                sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
            )

        port, key = free_port(), asyncssh.generate_private_key("ssh-ed25519")
        self.url, self.known_host = (
            f"sftp://pm@127.0.0.1:{port}/",
            f"[127.0.0.1]:{port} {key.export_public_key().decode()}",
        )
        self.server = start(listen())
