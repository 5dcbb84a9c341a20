"""What the console polls: the list of runs, and the load on the GPUs."""

import os
from dataclasses import replace

import pynvml

from rqa_console.lab.reading import watch_runs
from rqa_console.machine.gpus import read_loads
from tests.support.runs import add, ended_run, queued_run, started, stepped


def test_a_watcher_reports_each_change_once(workspace, lab, paused):
    ended_run(workspace)
    running = add(queued_run(workspace), *started())
    watcher = watch_runs(lab)

    def changed():
        """The ids of the runs that two polls report. A third must have nothing to add."""
        ids = set()
        for _ in range(2):
            snapshot = watcher.poll()
            if snapshot:
                ids |= snapshot.changed
        assert watcher.poll(force=True) is None
        return ids

    with running.leased():
        assert changed() == {1, 2}
        add(running, stepped(1))
        assert changed() == {2}
        lab.label(1, note="a note")
        assert changed() == {1}
        lab.remove(1)
        assert changed() == {1}
    assert watcher.poll(force=True).runs[2].status == "interrupted"


def test_a_process_that_stays_open_sees_a_record_that_another_rewrote(workspace, lab, monkeypatch):
    monkeypatch.setattr("rqa_console.store.ingest._MTIME_RESOLUTION_SECONDS", -1)
    run = ended_run(workspace)
    os.utime(workspace.runs, (0, 0))
    for _ in range(2):  # The second read finds that nothing has changed, and stops listing the folders.
        assert lab.run(1).note == ""
    replace(run.record, note="rewritten").write(run.path)
    assert lab.run(1).note == "rewritten"


def test_a_watcher_gives_whole_runs_and_reads_their_results_only_when_asked(workspace, lab, monkeypatch):
    ended_run(workspace)
    expected = lab.run(1)
    with monkeypatch.context() as patch:
        patch.delattr("rqa_console.store.queries.results_by_run")
        listed = watch_runs(lab).poll().runs[1]
    assert listed.as_dict() == expected.as_dict()
    assert list(listed.results) == expected.results != []


def test_a_deleted_database_is_rebuilt_under_a_watcher(workspace, lab):
    ended_run(workspace)
    watcher = watch_runs(lab)
    watcher.poll()
    workspace.database.unlink()
    ended_run(workspace)
    assert list(watcher.poll().runs) == [1, 2]


def test_a_gpu_that_reports_no_utilization_is_still_listed(monkeypatch):
    def utilization(gpu):
        if gpu == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return pynvml.c_nvmlUtilization_t(gpu=87)

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", int)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", utilization)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda _: pynvml.c_nvmlMemory_t(80 << 30, 0, 20 << 30))
    assert read_loads() == [("GPU 0", 87, 20, 80), ("GPU 1", None, 20, 80)]
