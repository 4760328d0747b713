"""Servers on loopback that the others cannot be: a broker with TLS or a fault, and SFTP with a password."""

import asyncio
import re
import ssl
import subprocess
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import asyncssh
from crc32c import crc32c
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
        self.change_answer: Callable[[bytes], bytes] = bytes
        self.server = start(asyncio.start_server(self.relay, "127.0.0.1", self.port, ssl=tls))

    async def relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self.broker_port)
        theirs, ours = (b"127.0.0.1" + port.to_bytes(4) for port in (self.broker_port, self.port))
        await asyncio.gather(
            pass_messages(from_client, to_broker, self.change_request),
            pass_messages(from_broker, to_client, lambda answer: self.change_answer(answer).replace(theirs, ours)),
        )


def with_checksums(answer: bytes) -> bytes:
    """The mock cluster leaves the CRC-32C of a transaction's marker at zero."""
    mended = bytearray(answer)
    # The format's version, the checksum, and the flags of a marker. The batch's length comes before.
    for found in re.finditer(rb"(.{4}).{4}\x02(\0{4})\0\x30", answer, re.DOTALL):
        checked = answer[found.end(2) : found.end(1) + int.from_bytes(found[1])]
        mended[found.start(2) : found.end(2)] = crc32c(checked).to_bytes(4)
    return bytes(mended)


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
