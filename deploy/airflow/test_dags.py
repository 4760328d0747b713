"""The DAGs load, and only the exits that are worth it are tried again."""

import os
import subprocess
from pathlib import Path

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.sdk.exceptions import AirflowFailException


@pytest.fixture(scope="module")
def bag() -> DagBag:
    return DagBag(Path(__file__).with_name("ranlake_dags.py"))


def test_the_dags_load(bag: DagBag) -> None:
    assert bag.import_errors == {}
    assert sorted(bag.dags) == ["ranlake_backfill", "ranlake_hourly", "ranlake_maintain"]


@pytest.mark.parametrize(
    ("code", "error"), [(65, AirflowFailException), (78, AirflowFailException), (75, subprocess.CalledProcessError)]
)
def test_exits(bag: DagBag, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, code: int, error: type[Exception]) -> None:
    (tmp_path / "ranlake").write_text(f"#!/bin/sh\nexit {code}\n")
    (tmp_path / "ranlake").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(error):
        bag.dags["ranlake_hourly"].get_task("ranlake").python_callable(["run"])
