"""RANLAKE names the binary."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from servers import Kafka, Sftp


@pytest.fixture(autouse=True)
def inbox(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RANLAKE_SPEC", "3gpp")
    monkeypatch.setenv("RANLAKE_LAKE", "lake")
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def sftp(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Sftp]:
    server = Sftp(tmp_path)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    with server.serving():
        yield server


@pytest.fixture
def kafka() -> Kafka:
    return Kafka()
