"""The database: its migrations, how it follows the run folders, and reading curves from it."""

import sqlite3
from contextlib import closing
from random import Random

import pytest

from engine.errors import InputError
from engine.events import Ended, Evaluated, Queued, Stepped
from rqa_console.lab import Lab
from rqa_console.reports.figure import points_of
from rqa_console.store import database, index
from rqa_console.store.schema import APPLICATION_ID, MIGRATIONS
from tests.support.runs import add, ended_run, queued_run, scores, started, stepped


def connect(workspace):
    return closing(sqlite3.connect(workspace.database, isolation_level=None))


def dump(workspace):
    with connect(workspace) as sql:
        return list(sql.iterdump())


def test_looking_at_an_empty_workspace_creates_nothing(lab, workspace):
    assert lab.runs() == []
    assert list(workspace.root.iterdir()) == []


def test_a_deleted_database_is_rebuilt_whole(lab, workspace):
    ended_run(workspace)
    ended_run(workspace, status="failed", error="No luck.")
    lab.label(1, name="renamed", tag=["a"], note="mine")
    before = sorted(dump(workspace))
    workspace.database.unlink()
    assert [run.name for run in lab.runs()] == ["renamed", "run"]
    assert sorted(dump(workspace)) == before


def test_a_newer_database_is_refused_untouched(lab, workspace, small):
    ended_run(workspace)
    lab.runs()
    with connect(workspace) as sql:
        sql.execute("PRAGMA user_version = 99")
    before = workspace.database.read_bytes()
    for act in (lab.runs, lambda: lab.submit("finetune", **small)):
        with pytest.raises(InputError, match="newer rqa"):
            act()
    assert workspace.database.read_bytes() == before
    assert len(workspace.folder_names()) == 1


def test_another_programs_database_and_a_damaged_one_are_named(lab, workspace):
    with connect(workspace) as sql:
        sql.execute("CREATE TABLE theirs (x)")
    with pytest.raises(InputError, match="another program"):
        lab.runs()
    workspace.database.write_bytes(b"not a database, but long enough to be looked at" * 9)
    with pytest.raises(InputError, match="damaged"):
        lab.runs()


def test_a_migration_is_all_or_nothing(lab, workspace, monkeypatch):
    ended_run(workspace)
    runs = lab.runs()
    before = dump(workspace)

    def add_column(db):
        db.table("runs").add_column("later", str)

    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, add_column, lambda db: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        lab.runs()
    assert dump(workspace) == before
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, add_column])
    assert lab.runs() == runs
    with connect(workspace) as sql:
        assert sql.execute("SELECT later FROM runs").fetchall() == [(None,)]


def test_the_view_steps_has_each_steps_metrics_and_time(lab, workspace):
    steps = Stepped(1, 2.0, 0.1, 100.0, 5.0, meta_val_loss=3.0, time=10), Stepped(2, None, None, 90.0, 4.0, time=11)
    add(queued_run(workspace), *started(), *steps, Ended("done"))
    lab.runs()
    with connect(workspace) as sql:
        cursor = sql.execute("SELECT * FROM steps ORDER BY step")
        columns = [column[0] for column in cursor.description]
        assert columns == ["run_id", "step", "loss", "meta_val_loss", "lr", "tokens_per_second", "time"]
        assert cursor.fetchall() == [(1, 1, 2, 3, 0.1, 100, 10), (1, 2, None, None, None, 90, 11)]


def test_the_table_steps_becomes_a_view_with_the_same_rows(workspace):
    rows = [(1, 1, 2.0, 3.0, 0.1, 100.0, 10.0), (1, 2, None, None, None, 90.0, 11.0), (2, 1, 5.0, None, 0.2, 8.0, 9.0)]
    with closing(database.Store(workspace.database)) as store:
        MIGRATIONS[0](store.tables)
        store.sql.execute("INSERT INTO runs (id, spec) VALUES (1, '{}'), (2, '{}')")
        store.sql.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        store.sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        store.sql.execute("PRAGMA user_version = 1")
        store.migrate()
        assert store.value("SELECT type FROM sqlite_master WHERE name = 'steps'") == "view"
        assert store.tuples("SELECT * FROM steps ORDER BY run_id, step") == rows


def test_a_run_starts_and_finishes_while_the_database_is_locked(lab, workspace, small, warned, monkeypatch):
    monkeypatch.setattr(index, "BUSY_SECONDS", 0.2)
    ended_run(workspace)
    lab.runs()
    with connect(workspace) as sql:
        sql.execute("BEGIN EXCLUSIVE")
        (run,) = lab.wait(lab.submit("finetune", **small, epochs=1))
    assert run.status == "done"
    assert "locked" in warned[0]
    assert Lab(workspace.root).run(run).results == run.results != []


@pytest.mark.parametrize("look_between", [True, False])
def test_an_attempt_supersedes_later_steps_of_earlier_ones(lab, workspace, paused, look_between):
    run = add(queued_run(workspace), *started(), stepped(1, 9), stepped(2, 9), Evaluated(2, scores(9), kept=True))
    with run.journal.open("ab") as file:
        file.write(b'{"event": "stepped", "step": 3, "lo')
    if look_between:
        assert (lab.run(1).status, lab.run(1).step) == ("interrupted", 2)
    add(run, Queued(), *started(step=1), stepped(2, 5), Ended("cancelled"))
    curves = lab.curves(lab.run(1))
    assert curves.metrics["loss"] == [(1, 9), (2, 5)]
    assert (curves.evaluations, lab.run(1).f1) == ([], None)


def test_a_step_whose_loss_overflowed_counts_and_leaves_a_gap(rqa, lab, workspace):
    add(queued_run(workspace), *started(), stepped(1, 2), stepped(2, None), stepped(3, None), Ended("done"))
    assert (lab.run(1).step, lab.curves(1).metrics["loss"]) == (3, [(1, 2)])
    assert [rqa(command, 1).status for command in ("show", "watch", "plot")] == [0, 0, 0]


def test_a_long_curve_keeps_its_spikes(lab, workspace):
    steps = [stepped(step, 50 if step == 777 else 1) for step in range(1, 2001)]
    add(queued_run(workspace), *started(), *steps, Ended("done"))
    loss = lab.curves(lab.run(1), max_points=100).metrics["loss"]
    assert (777, 50) in loss
    assert len(loss) <= 102


@pytest.mark.parametrize("max_points", [40, 5000])
def test_a_curve_read_as_it_grows_equals_one_read_at_once(lab, workspace, paused, max_points):
    folder = add(queued_run(workspace), *started())
    random = Random(0)
    curves = None
    with folder.leased():
        for first, last in [(1, 30), (31, 31), (32, 300), (301, 307), (250, 310), (311, 900)]:
            if first == 250:
                add(folder, *started(step=249))
            add(folder, *(stepped(step, random.random()) for step in range(first, last + 1)))
            curves = lab.curves(lab.run(1), max_points, earlier=curves)
            assert curves == lab.curves(lab.run(1), max_points)


def test_smoothing_a_thinned_curve_is_not_pulled_up_by_its_spikes(lab, workspace):
    steps = [stepped(step, 65 if step % 64 == 0 else 1) for step in range(1, 2048)]
    add(queued_run(workspace), *started(), *steps, Ended("done"))
    assert points_of(lab.curves(lab.run(1), max_points=100), "loss", smoothing=0.5)[-1][1] == pytest.approx(2)


def test_questions_are_stored_once_and_go_with_their_last_run(lab, workspace):
    ended_run(workspace)
    ended_run(workspace)
    for remaining, run in ((1, 1), (0, 2)):
        assert lab.answers(lab.run(run))[0].passage == "Ada built it."
        lab.remove(run)
        with connect(workspace) as sql:
            assert sql.execute("SELECT count(*) FROM passages").fetchone() == (remaining,)


def test_a_workspace_can_be_moved(lab, workspace, tmp_path):
    ended_run(workspace)
    lab.runs()
    moved = workspace.root.rename(tmp_path / "moved")
    assert Lab(moved).run(1).folder == moved / "runs/0001-run"
