"""psql, a driver and the Grafana dashboard read the demo's lake over PostgreSQL's protocol."""

import csv
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest
from commands import ranlake, report, serving

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/ranlake.json").read_text())
QUERIES = {panel["title"]: panel["targets"][0]["rawSql"] for panel in DASHBOARD["panels"]}
QUERIES |= {variable["name"]: variable["query"] for variable in DASHBOARD["templating"]["list"][1:]}


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> list[str]:
    folder = tmp_path_factory.mktemp("demo") / "demo"
    ranlake("demo", str(folder))
    return ["--spec", str(folder / "xml/spec"), "--lake", str(folder / "xml/lake")]


@pytest.fixture(scope="module")
def url(demo: list[str]) -> Iterator[str]:
    with serving(*demo) as url:
        yield url


def psql(url: str, command: str) -> str:
    done = subprocess.run(
        ["psql", "--no-psqlrc", "--csv", url, "-c", command], check=False, capture_output=True, text=True
    )
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def test_psql_lists_and_describes_the_tables(url: str) -> None:
    assert "public,measures_hour,table" in psql(url, r"\dt")
    assert "lte_rrc_attempts,double precision" in psql(url, r"\d measures_hour")


def test_what_superset_and_grafana_ask_is_answered(url: str) -> None:
    assert "PostgreSQL 16" in psql(url, "select pg_catalog.version()")
    assert psql(url, "select current_setting('server_version_num')::int / 100 as v").split() == ["v", "1600"]
    assert psql(url, "select pg_catalog.pg_type_is_visible(t.oid) as v from pg_type t limit 1").split() == ["v", "t"]
    times = (
        "to_timestamp('2026-03-02 09:15:07.250000', 'YYYY-MM-DD HH24:MI:SS.US'), to_date('02.03.2026', 'DD.MM.YYYY')"
    )
    assert psql(url, f"select {times}").splitlines()[1] == "2026-03-02 09:15:07.250000+00,2026-03-02"


def test_a_boolean_is_compared_with_a_text(url: str) -> None:
    compared = "select b = 't' as c, 'false' = b as d, b <> 'f' as e from (values (true)) as one(b)"
    assert psql(url, compared).split() == ["c,d,e", "t,f,t"]


DESCRIBE = """
import sys, sqlalchemy
table = sqlalchemy.Table("measures_hour", sqlalchemy.MetaData(), autoload_with=sqlalchemy.create_engine(sys.argv[1]))
keys = [*table.primary_key.columns, *table.indexes, *table.foreign_keys]
print(sqlalchemy.__version__[0], table.columns["lte_rrc_attempts"].type.python_type.__name__, len(keys))
"""


@pytest.mark.parametrize(("version", "driver"), [(1, "psycopg2"), (2, "psycopg2"), (2, "psycopg")])
def test_sqlalchemy_describes_a_table(url: str, version: int, driver: str) -> None:
    """Superset uses version 1. SQLALCHEMY_2 names a folder with version 2."""
    path = {"PYTHONPATH": os.environ["SQLALCHEMY_2"]} if version == 2 else {}
    command = [sys.executable, "-c", DESCRIBE, url.replace("postgresql:", f"postgresql+{driver}:")]
    done = subprocess.run(command, env=os.environ | path, check=False, capture_output=True, text=True)
    assert done.stdout == f"{version} float 0\n", done.stderr[-3000:]


@pytest.mark.parametrize("prepare", [False, True])
def test_no_table_has_a_key_and_a_mistake_about_keys_is_an_error(url: str, prepare: bool) -> None:
    with psycopg.connect(url, autocommit=True) as client:
        for keys in "unnest(indkey) from pg_index", "conname from pg_constraint where 1 = any(conkey)":
            assert not client.execute(f"select {keys}", prepare=prepare).fetchall()
        with pytest.raises(psycopg.Error, match="indkeys"):
            client.execute("select indkeys from pg_index", prepare=prepare)


def test_the_printed_query_gives_the_kpis(url: str, demo: list[str]) -> None:
    question = "kpi", *demo, "--from=-3d", "--every", "day", "--by", "region"
    expected = list(csv.DictReader(ranlake(*question, "--format", "csv").stdout.splitlines()))
    found = list(csv.DictReader(psql(url, ranlake(*question, "--print-sql").stdout).splitlines()))
    assert len(found) == len(expected) > 4
    for kpi in "lte_drop_rate", "lte_availability", "lte_mean_users":
        assert [float(row[kpi]) for row in found] == pytest.approx([float(row[kpi]) for row in expected])


@pytest.mark.parametrize("title", QUERIES)
def test_each_query_of_the_dashboard_gives_rows(url: str, title: str) -> None:
    # As Grafana fills them in.
    query = re.sub(
        r"\$__timeFilter\((\w+)\)", r"\1 BETWEEN '2020-01-01T00:00:00Z' AND '2100-01-01T00:00:00Z'", QUERIES[title]
    )
    with psycopg.connect(url) as client:
        rows = client.execute(query.replace("${site:sqlstring}", "'All'")).fetchall()
        of_one_site = client.execute(query.replace("${site:sqlstring}", "'E03'")).fetchall()
    assert rows and None not in rows[0] and of_one_site
    assert (set(rows) != set(of_one_site)) == ("${site" in query)


def test_an_open_connection_sees_new_rows_and_tables(inbox: Path) -> None:
    (inbox / "a.xml").write_bytes(report("A", 1))
    ranlake("run", "--inbox", "inbox")
    with serving() as url, psycopg.connect(url, autocommit=True) as client:
        assert client.execute("select sum(att) from cell", prepare=True).fetchall() == [(1,)]
        (inbox / "b.xml").write_bytes(report("B", 2))
        (inbox / "c.xml").write_bytes(report("C", 4).replace(b'"Cell"', b'"Link"'))
        ranlake("run", "--inbox", "inbox")
        assert client.execute("select sum(att) from cell", prepare=True).fetchall() == [(3,)]
        assert client.execute("select att from link").fetchall() == [(4,)]


def test_the_token_is_the_password(demo: list[str], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RANLAKE_TOKEN", "a long enough secret")
    with serving(*demo) as url:
        for wrong in None, "another":
            with pytest.raises(psycopg.OperationalError):
                psycopg.connect(url, password=wrong)
        with psycopg.connect(url, password="a long enough secret") as client:
            assert client.execute("select count(*) from stations").fetchall() == [(12,)]


@pytest.mark.parametrize("prepare", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "explain analyze select 1 as a into t",
        "create table t as select 1",
        "declare c cursor for select 1 as a into t",
        "set datafusion.runtime.memory_limit = '100G'",
        "select * from generate_series(1, 300000)",
    ],
)
def test_writes_and_queries_past_the_limits_are_refused(url: str, statement: str, prepare: bool) -> None:
    with psycopg.connect(url, autocommit=True) as client:
        with pytest.raises(psycopg.Error, match="only reads|rows"):
            client.execute(statement, prepare=prepare)
        assert client.execute("select 1").fetchall() == [(1,)]
