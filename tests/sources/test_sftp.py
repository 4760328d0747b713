"""An inbox on OpenSSH keeps the promises of a folder."""

import os
from pathlib import Path

import pytest
from commands import RANLAKE, kill_before_its_commit, loaded, ranlake, report, sql, status
from servers import Sftp, running, wait_until
from stand_ins import PasswordSftp


def deliver(path: Path, content: bytes, modified: int = 1_772_500_000) -> None:
    path.write_bytes(content)
    os.utime(path, (modified, modified))


def test_a_kill_between_fetch_and_commit_loses_and_doubles_nothing(sftp: Sftp, inbox: Path) -> None:
    for number in range(300):
        deliver(inbox / f"{number}.xml", report(f"S{number}", number))
    kill_before_its_commit("--inbox", sftp.url(inbox))
    sftp.relay.connections = 0
    ranlake("run", "--inbox", sftp.url(inbox))
    assert sql("select count(*), sum(att) from cell") == [f"300,{sum(range(300))}.0"]
    assert sftp.relay.connections == 1


def test_a_dropped_connection_quarantines_nothing_and_the_next_run_loads_all(sftp: Sftp, inbox: Path) -> None:
    deliver(inbox / "a.xml", report("A", 1, padding=1 << 20))
    sftp.relay.drop_after = 300_000
    assert "cannot reach" in ranlake("run", "--inbox", sftp.url(inbox), exits=75).stderr
    assert "cannot reach" in status()["inboxes"][0]["error"]
    sftp.relay.drop_after = float("inf")
    ranlake("run", "--inbox", sftp.url(inbox))
    assert loaded() == ["A,1.0"] and not sql("select reason from quarantine")
    assert status()["inboxes"][0]["error"] is None


def test_a_file_that_is_still_being_written_loads_once_it_is_whole(sftp: Sftp, inbox: Path) -> None:
    whole = report("A", 1)
    deliver(inbox / "a.xml", whole[:-40])
    deliver(inbox / "b.xml", report("B", 2))
    with running([RANLAKE, "watch", "--inbox", sftp.url(inbox)]):
        wait_until(Path("lake/items/cell/_delta_log").exists)
        assert loaded() == ["B,2.0"]
        deliver(inbox / "a.xml", whole)
        wait_until(lambda: loaded() == ["A,1.0", "B,2.0"])
    assert not sql("select reason from quarantine")


def test_reprocess_reads_each_file_from_its_own_inbox(sftp: Sftp, inbox: Path) -> None:
    for name, att in ("north", 1), ("south", 2):
        (inbox / name).mkdir()
        deliver(inbox / name / "a.xml", report(name, att))
    inboxes = "--inbox", f"north={sftp.url(inbox / 'north')}", "--inbox", f"south={inbox / 'south'}"
    ranlake("run", *inboxes)
    ranlake("spec", "export", "3gpp", "mended")
    Path("mended/items.csv").write_text("item,source\ncell,Cell\n")
    Path("mended/fields.csv").write_text("item,field,source,type,scale\ncell,att,att,f64,10\n")
    ranlake("reprocess", "--spec", "mended", "--from", "2026-03-02", "--to", "2026-03-02", *inboxes)
    assert loaded() == ["north,10.0", "south,20.0"]


@pytest.mark.parametrize("only_as_a_question", [False, True])
def test_a_password_logs_in(inbox: Path, monkeypatch: pytest.MonkeyPatch, only_as_a_question: bool) -> None:
    server = PasswordSftp(inbox, "opensesame", only_as_a_question)
    deliver(inbox / "a.xml", report("A", 1))
    Path("known").write_text(server.known_host)
    monkeypatch.setenv("RANLAKE_SFTP_KNOWN_HOSTS", "known")
    monkeypatch.setenv("RANLAKE_SFTP_PASSWORD", "another")
    assert "refuses the login" in ranlake("run", "--inbox", server.url, exits=1).stderr
    monkeypatch.setenv("RANLAKE_SFTP_PASSWORD", "opensesame")
    monkeypatch.setenv("RANLAKE_LOG", "trace")
    assert "opensesame" not in ranlake("run", "--inbox", server.url).stderr
    assert loaded() == ["A,1.0"]


def test_a_password_is_never_shown(sftp: Sftp, inbox: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("RANLAKE_SFTP_KEY")
    monkeypatch.setenv("RANLAKE_SFTP_PASSWORD", "opensesame")
    monkeypatch.setenv("RANLAKE_LOG", "trace")
    refused = ranlake("run", "--inbox", sftp.url(inbox), exits=1).stderr
    in_the_url = ranlake("run", "--inbox", sftp.url(inbox).replace("@", ":opensesame@"), exits=2).stderr
    assert "refuses the login" in refused and "opensesame" not in refused + in_the_url + str(status())
