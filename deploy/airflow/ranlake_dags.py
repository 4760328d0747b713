"""ranlake in Airflow 3: the hourly run, nightly upkeep, and backfills on demand.

Workers need `ranlake` on their path, and RANLAKE_SPEC, RANLAKE_INBOX and RANLAKE_LAKE in their environment.
"""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException

# After 65, a second run would find nothing new and hide the rejects. 2 and 78 would only happen again.
FINAL_EXITS = {2: "wrong usage", 65: "data was rejected; see `ranlake status`", 78: "the spec needs mending"}
START = datetime(2026, 1, 1, tzinfo=UTC)


@task(retries=3, retry_delay=timedelta(minutes=2))
def ranlake(arguments: list[str]) -> dict[str, Any]:
    """Runs one command, and hands its summary to later tasks."""
    ended = subprocess.run(["ranlake", *map(str, arguments), "--json"], stdout=subprocess.PIPE, text=True, check=False)
    print(ended.stdout)
    if ended.returncode in FINAL_EXITS:
        raise AirflowFailException(f"ranlake exited {ended.returncode}: {FINAL_EXITS[ended.returncode]}")
    ended.check_returncode()
    summary: dict[str, Any] = json.loads(ended.stdout)
    return summary


# `run` takes no hour, so one run makes up for any that were missed.
with DAG("ranlake_hourly", schedule="10 * * * *", start_date=START, catchup=False, max_active_runs=1):
    ranlake(["run"])

with DAG("ranlake_maintain", schedule="30 3 * * *", start_date=START, catchup=False, max_active_runs=1):
    ranlake(["maintain"])

# Another try goes on where the last one stopped.
with DAG(
    "ranlake_backfill",
    schedule=None,
    max_active_runs=1,
    params={"first": Param(type="string", format="date"), "last": Param(type="string", format="date")},
):
    ranlake(["reprocess", "--from", "{{ params.first }}", "--to", "{{ params.last }}"])
