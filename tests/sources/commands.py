"""ranlake's commands, and files for them."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from servers import free_port, is_open, running, wait_until

RANLAKE = os.environ["RANLAKE"]
START = datetime(2026, 3, 2, 10, tzinfo=UTC)


def ranlake(*words: str, exits: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([RANLAKE, *words], check=False, capture_output=True, text=True, timeout=120)
    assert done.returncode == exits, done.stderr
    return done


def sql(query: str) -> list[str]:
    return ranlake("sql", "--format", "csv", query).stdout.splitlines()[1:]


def loaded() -> list[str]:
    return sql("select station, att from cell order by 1, ts")


def status() -> Any:  # noqa: ANN401
    return json.loads(ranlake("status", "--json").stdout)


@contextmanager
def serving(*more: str) -> Iterator[str]:
    port = free_port()
    with running([RANLAKE, "serve", "--listen", f"127.0.0.1:{free_port()}", "--postgres", f"127.0.0.1:{port}", *more]):
        wait_until(lambda: is_open(port))
        yield f"postgresql://anyone@127.0.0.1:{port}/datafusion"


def kill_before_its_commit(*words: str) -> None:
    """Kills a new lake's run once it has fetched and loaded its files. If it got further, all starts again."""
    logging = {**os.environ, "RANLAKE_LOG": "ranlake=debug"}
    for _ in range(10):
        with subprocess.Popen([RANLAKE, "run", *words], env=logging, stderr=subprocess.PIPE, text=True) as run:
            assert any("loaded a unit" in line for line in run.stderr or [])
            run.kill()
        if b"there is no lake" in subprocess.run([RANLAKE, "sql", "select 1"], check=False, capture_output=True).stderr:
            return
        shutil.rmtree(os.environ["RANLAKE_LAKE"])
    raise AssertionError("each run committed before it was killed")


def report(station: str, att: int, padding: int = 0, start: datetime = START) -> bytes:
    end = start + timedelta(minutes=15)
    return f"""<measCollecFile><fileHeader><measCollec beginTime="{start.isoformat()}"/></fileHeader>
<measData><managedElement localDn="{station}"/><measInfo measInfoId="Cell">
<granPeriod duration="PT900S" endTime="{end.isoformat()}"/><measType p="1">att</measType>
<measValue measObjLdn="Cell=1"><r p="1">{att}</r></measValue></measInfo></measData>
{" " * padding}</measCollecFile>""".encode()
