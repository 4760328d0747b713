"""The snippets of docs/reading.md run, and every engine finds the same sums in both encodings.

Spark is tried too if pyspark is installed. RANLAKE names the binary.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

PAGE = (Path(__file__).parents[2] / "docs/reading.md").read_text()
SNIPPETS = dict(re.findall(r"^## ([^\n]+)\n(?:(?!^## ).)*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
# A long with NULLs, a double, a 64-bit counter, an array, and a key column.
SUMS = {
    "lte_rrc_setup": "sum(attempts), sum(length(station)), count(distinct ts)",
    "lte_prb_usage": "round(sum(dl_used))",
    "lte_throughput": "sum(dl_bits)",
    "lte_cqi": "sum(bins[2])",
}


def ranlake(*words: str) -> str:
    return subprocess.run([os.environ["RANLAKE"], *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def stored(query: str) -> list[float]:
    return [float(cell) for cell in ranlake("sql", "--lake", "lake", "--format", "csv", query).split()[-1].split(",")]


def load(*more: str) -> None:
    ranlake("generate", "--spec", "spec", "--inbox", "inbox", "--stations", "12", *more)
    ranlake("run", "--spec", "spec", "--inbox", "inbox", "--lake", "lake")


@pytest.fixture(params=["tuned", "compatible"], autouse=True)
def lake(request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Two hours, one of them corrected, so that the folder holds files that the log has removed."""
    monkeypatch.chdir(tmp_path)
    ranlake("spec", "export", "reference", "spec")
    with open("spec/spec.toml", "a") as spec:
        spec.write(f'[lake]\nencoding = "{request.param}"\n')
    load("--from", "2026-03-02T09", "--to", "2026-03-02T10")
    load("--from", "2026-03-02T10", "--seed", "1")


def run(title: str) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(SNIPPETS[title], names)  # noqa: S102 (the snippets are ours)
    return names


@pytest.mark.parametrize("engine", ["delta-rs", "Polars", "DuckDB", "Spark"])
def test_an_engine_finds_the_same_sums(engine: str) -> None:
    import duckdb

    if engine == "Spark":
        pytest.importorskip("pyspark")
    names = run(engine)
    assert [names["attempts"]] == stored("select sum(attempts) from lte_rrc_setup")
    to_arrow = {"delta-rs": "to_table", "Polars": "collect", "DuckDB": "to_arrow_table", "Spark": "toArrow"}[engine]
    for item, sums in SUMS.items():
        rows = getattr(names["table"](f"items/{item}"), to_arrow)()
        (found,) = duckdb.connect().register("rows", rows).sql(f"select {sums} from rows").fetchall()
        assert list(found) == stored(f"select {sums} from {item}")


def test_a_job_downstream_sees_each_change_once() -> None:
    changed_since = run("Following changes")["changed_since"]
    hours, cursor = changed_since(0, "lte_paging")
    assert len(hours) == 2
    assert changed_since(cursor, "lte_paging") == (set(), cursor)
    load("--from", "2026-03-02T09", "--seed", "2")
    assert changed_since(cursor, "lte_paging")[0] == {min(hours)}


def test_another_engine_may_optimize_and_vacuum() -> None:
    from deltalake import DeltaTable

    load("--from", "2026-03-02T11")
    for name in ["items/lte_rrc_setup", "rollups/hour/lte_rrc_setup", "files", "changes", "rollups/reporting"]:
        DeltaTable(f"lake/{name}").optimize.compact()
        DeltaTable(f"lake/{name}").vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    load("--from", "2026-03-02T09", "--seed", "2")
    assert stored("select count(*) from lte_rrc_setup") == [3 * 12 * 3 * 60]
    assert stored("select sum(attempts) from lte_rrc_setup_day") == stored("select sum(attempts) from lte_rrc_setup")
