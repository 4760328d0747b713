"""The same queries go to ranlake and to a real PostgreSQL with the same rows. The answers are equal, or ours is an error."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from commands import ranlake, report, serving
from servers import free_port

A, B = "SubNetwork=1,MeContext=A", "SubNetwork=1,MeContext=b's"
# Around the night in which Europe's clocks go forward.
START = datetime(2026, 3, 28, 20, tzinfo=UTC)
Clients = tuple[psycopg.Connection, psycopg.Connection]

LINES = (Path(__file__).parent / "same_answers.sql").read_text().splitlines()
REFUSED_FROM = LINES.index("-- Refused")
QUERIES = [(line, place > REFUSED_FROM) for place, line in enumerate(LINES) if line and not line.startswith("--")]


@pytest.fixture(scope="module")
def postgres() -> Iterator[str]:
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent, free_port()
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program: str, *words: str) -> None:
            subprocess.run([programs / program, "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        call("initdb", "--no-sync", "--auth=trust", "--locale=C", "--encoding=UTF8", "--username=anyone")
        call("pg_ctl", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -c timezone=UTC", "start")
        yield f"postgresql://anyone@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def urls(postgres: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[str, str]]:
    folder = tmp_path_factory.mktemp("same")
    (folder / "inbox").mkdir()
    for number in range(14):
        file = report([A, B][number % 2], number * 7 % 11, start=START + timedelta(minutes=135 * number))
        more = b'<r p="2">%d.5</r></measValue>' % number if number % 3 else b"</measValue>"
        file = file.replace(b"<measValue ", b'<measType p="2">succ</measType><measValue ')
        (folder / f"inbox/{number}.xml").write_bytes(file.replace(b"</measValue>", more))
    places = "--spec", "3gpp", "--lake", str(folder / "lake")
    ranlake("run", *places, "--inbox", str(folder / "inbox"))
    with serving(*places) as ours, psycopg.connect(postgres, autocommit=True) as real:
        real.execute(
            "create table cell (date date, ts timestamptz, period bigint, station text, object text, att float8, succ float8)"
        )
        rows = ranlake(
            "sql", *places[2:], "--format", "csv", "select date, ts, period, station, object, att, succ from cell"
        )
        with real.cursor().copy("copy cell from stdin (format csv, header)") as copy:
            copy.write(rows.stdout)
        yield ours, postgres


@pytest.fixture(scope="module", params=["UTC", "Europe/Berlin"])
def clients(urls: tuple[str, str], request: pytest.FixtureRequest) -> Iterator[Clients]:
    """The zone comes with the start-up message."""
    ours, real = (psycopg.connect(url, autocommit=True, options=f"-c timezone={request.param}") for url in urls)
    with ours, real:
        yield ours, real


def comparable(value: object) -> object:
    if isinstance(value, list | tuple):
        return [comparable(part) for part in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return round(float(value), 9) if isinstance(value, float | Decimal) else value


def answer(client: psycopg.Connection, query: str, values: list[object] | None = None, binary: bool = False) -> object:
    try:
        return comparable(client.execute(query, values, binary=binary).fetchall())
    except psycopg.Error as error:
        return error


@pytest.mark.parametrize(("query", "is_refused"), QUERIES)
def test_a_query_gets_the_same_answer_or_is_refused(clients: Clients, query: str, is_refused: bool) -> None:
    ours, real = (answer(client, query) for client in clients)
    assert isinstance(ours, psycopg.Error) if is_refused else ours == real, f"{query}: {ours}, not {real}"


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("select att from cell where station = any(%s) order by ts", [[B, 'x"y', None]]),
        ("select count(*) from cell where station <> all(%s)", [[A]]),
        ("select count(*) from cell where att = any(%s) or att = any(%s)", [[3, 7], []]),
        ("select count(*) from cell where period > %s and att >= %s", [899.5, Decimal("2.5")]),
        ("select ts, date from cell where ts > %s order by ts limit %s", [START + timedelta(hours=5), 2]),
        ("select count(*) from cell where ts > %s", [datetime(2026, 3, 29, 0, 45)]),
        ("select count(*) from cell where ts > %s and date = %s", ["2026-03-29 03:00", date(2026, 3, 29)]),
        ("select min(ts) + %s, %s::text, %s::int from cell", [timedelta(days=1, hours=1), "{a,b}';--", None]),
    ],
)
def test_parameters_have_their_values(clients: Clients, query: str, values: list[object]) -> None:
    for binary in False, True:
        ours, real = (answer(client, query, values, binary) for client in clients)
        assert ours == real


def test_settings_follow_transactions_and_savepoints(urls: tuple[str, str]) -> None:
    script = """set time zone 'Asia/Tokyo'; begin; set timezone to 'GMT+3'; savepoint a; set local timezone = 'UTC';
        select nothing; select 1; rollback to a; release a; release a; commit; begin; set local timezone = 'Etc/GMT-1';
        commit; set timezone = 'nowhere'; begin; set timezone = 'America/Lima'; end; reset all"""
    seen = []
    for url in urls:
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as client:
            seen.append([])
            for statement in script.split(";"):
                try:
                    tag = client.execute(statement).statusmessage
                except psycopg.Error:
                    tag = None
                status = client.info.transaction_status
                hour = answer(client, "select extract(hour from min(ts)) from cell")
                seen[-1].append((statement, tag, status, None if isinstance(hour, psycopg.Error) else hour))
    assert seen[0] == seen[1]


def test_a_statement_timeout_takes_effect(urls: tuple[str, str]) -> None:
    with (
        psycopg.connect(urls[0], options="-c statement_timeout=50") as client,
        pytest.raises(psycopg.errors.QueryCanceled),
    ):
        client.execute("select max(md5(value::text)) from generate_series(1, 100000000)")
